"""The influence-map analysis of a whole study, behind `aarm decoy-map`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bayes_aarm.core.data import Counts
from bayes_aarm.core.model import Model
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.models.decoy.model import Decoy
from bayes_aarm.reports.decoy import report_decoys
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.fits import check_subjects
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.models import as_stored
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.choices import Choices
from bayes_aarm.tasks.decoy.views import Analysis
from samplers.base.errors import InputError
from samplers.base.target import Array


def _predict(model: Model[Any], data: Choices, scorer: Scorer, place: Workplace) -> Array:
    estimates = scorer.score(model, data, threads=place.threads)["parameters"]
    ahead = model.predictions(model.space(data).values(estimates), data)["p_a_above_b"][0]
    return np.where(influence.oriented(data)[1], 1 - ahead, ahead)


def _by_speed(data: Choices, fast: bool) -> Counts:
    rt = np.full(len(data), np.nan) if data.rt is None else data.rt
    median = np.nanmedian(rt) if np.isfinite(rt).any() else np.nan
    chosen = rt <= median if fast else rt > median
    return Counts(*(part & chosen for part in data.a_above_b))


def decoy_map(
    subjects: Mapping[str, Choices],
    out: str | Path | None = None,
    *,
    model: Model[Any] | None = None,
    seed: int = 0,
    workers: Workers | None = None,
) -> Results:
    """Influence maps and decoy effects, observed and as a model predicts them.

    Predictions are at each subject's maximum-likelihood estimates, by default of adaptive gain.

    **Effects.** Each is A's share of choices with a kind of decoy aimed at A, less its share with
    that kind aimed at B. A is the option that is better on attribute 1, whichever the file calls
    `a`. Your own columns `effect` and `target` can say what kind each decoy is. Unless you name
    them, they are used only if each person has one target for each effect. Otherwise the decoy's
    place decides, by a box of the paper's grid (attribute 1 × attribute 2) or by a rule:

    - An attraction decoy (3–7 × 1–2) is dominated by the target alone.
    - A compromise decoy (8–10 × 1–2) lies beyond the target on both attributes.
    - A similarity decoy (3–5 × 6–8) lies between the two, nearer the rival.
    - A repulsion decoy (9–10 × 4–8) dominates the target alone.

    The first author's thesis appears to swap the first two boxes.

    **Designs.** The design of each effect is recognised and named. If none fits, the report says
    what is lacking.

    - The paper's grid has A at (0.8, 0.3) and B at (0.3, 0.8) on 95% of trials, and a decoy in
      every cell. The effect is the mean of a box in each smoothed map, less that of the transposed
      box.
    - In a binary baseline, most pairs are also shown to the person without a decoy. Each share is
      taken less the person's own for that pair alone.
    - Within people, trials have partners with the other target, and comparing people would use at
      most twice as many. The effect is averaged over partners with the same A and B.
    - Between people, some pair is shown with each target. The test is Welch's, or pair by pair with
      a jackknife over people if targets are counterbalanced or the groups saw other pairs.

    Off the grid, pairs are matched exactly if that keeps the design and half of an effect's trials.
    Otherwise pairs that differ by under 0.1 count as the same. To check that such differences are
    jitter, the contrast is applied to the attributes of A and B in place of the choices. If it
    finds a gap over 0.02, or over 0.005 with p < 0.001, only exact matches are used.

    **Maps.** A cell of the 10 × 10 grid holds the share of trials with the decoy there on which A
    was ranked above B. With an `rt` column, trials are also split at each subject's median. On the
    paper's grid, empty cells take the group's mean, maps are smoothed by a 3 × 3 box, and a
    singular value decomposition is given. Where A and B vary, each decoy is placed relative to its
    own pair, and any baseline is subtracted. Without a baseline, a cell also shows which pairs fell
    in it, and the report warns of that.
    """
    model = as_stored(model or Decoy(), out)
    subjects = check_subjects(subjects, [model])
    if not all(isinstance(data, Choices) for data in subjects.values()):
        raise InputError(
            f"Influence maps are for decoy choices, and {model.name} is not a model of them."
        )
    scorer, analysis = Scorer(seed=seed, searches=8), Analysis(list(subjects.values()))
    people, observed = analysis.trials.people, analysis.trials.observed
    with Study("decoy-map", out, workers, subjects=subjects, model=model, seed=seed) as study:
        jobs = (Job(name, partial(_predict, model, d, scorer)) for name, d in subjects.items())
        ahead = dict(study.run(jobs))
        predicted = [
            Counts(np.where(told, ahead.get(name, 0.0), 0.0), told & (name in ahead))
            for name, (_, told) in zip(subjects, observed, strict=True)
        ]
        views = {"observed": analysis.view(observed), "predicted": analysis.view(predicted)}
        if any(data.rt is not None and np.isfinite(data.rt).any() for data in people):
            for name in ("fast", "slow"):
                halves = [_by_speed(data, name == "fast") for data in people]
                views[name] = analysis.view(halves)
        return report_decoys(subjects, analysis, views, model, seed, study.failed, study.folder)
