"""Comparing models, for people alone or as a group. Each score is stored once it is known."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import file_stems, hashed_stem
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.inference import left_out
from bayes_aarm.inference.group_fit import PARTICLES
from bayes_aarm.inference.scoring import Record, Scorer, baseline, with_search_gap
from bayes_aarm.pooling.joint import sampler_for
from bayes_aarm.pooling.kinds import PartialPooling
from bayes_aarm.pooling.population import GroupModel
from bayes_aarm.reports.comparison_of_groups import OfGroups, too_heavy
from bayes_aarm.reports.comparison_of_people import OfPeople
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.fits import check_subjects, fit_in
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.models import Models, labelled
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import DrawsFile, ScoresFile
from bayes_aarm.studies.workers import Workers
from samplers.base.errors import InputError, require_count
from samplers.run import Sampler


def _checked(
    scorer: Scorer, models: Mapping[str, Model[Any]], people: Mapping[str, Dataset]
) -> Subjects[Any]:
    people = check_subjects(people, list(models.values()))
    for data in people.values():
        scorer.check(models, data)
    return people


def _folder(stem: str, model: Model[Any]) -> str:
    """Adding a model can free a term in the others, whose earlier scores then stay as they are."""
    return "models/" + "+".join([stem, *model.free_terms])


def compare(
    models: Models,
    subjects: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    method: str = "aic",
    observed: str = "both",
    searches: int = Scorer.searches,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Score every model for every subject, and rank the models. Stored scores are reused.

    Args:
        models: A list, or a dict that names them. They may be of different classes. An
            observation term that is free in one is freed in all, except where it is fixed.
        method: `aic` (with BIC), `evidence`, `loo`, `cv`, or `transfer`, which fits the
            training trials and scores the transfer trials.
        observed: For `loo`: `choices`, `fixations` or `both`.
        searches: For `aic` and `cv`: how many local searches each maximisation starts with.
        sampler: For `evidence`, `loo` and `transfer`.

    **Methods.** Models are ranked only on the same data and kinds of observation, and a subject who
    lacks any score is left out of every sum.

    - `aic` is AIC and BIC at the maximum likelihood. BIC counts the trials with any response.
    - `evidence` is the log marginal likelihood, by bridge sampling. Its standard error includes the
      disagreement between ensembles. It shares its draws with `loo`.
    - `loo` is Pareto-smoothed leave-one-trial-out. It warns when Pareto k is over 0.7, or over 1 -
      1/log10(draws) if that is less.
    - `cv` maximises the likelihood of a random half of the trials and scores the other half, both
      ways round. Held-out trials are still shown to the learner, so it is refused for one that
      learns from its own choices.
    - `transfer` sums the log of each transfer trial's mean likelihood under the posterior from the
      training trials.

    **Contenders.** A model is a contender if its summed score is within 2 log units of the best (4
    in AIC), or inside the 95% interval of that gap. The interval is that of a paired t test across
    subjects, widened by the scores' own error. Under `aic`, the model with the best BIC is a
    contender too. `hinges_on` names any one person without whom a model would pass the leader.

    **Families** are compared before their variants. AARM's variants are one family, and each rival
    is another. A family's evidence is the mean of its members' evidence for everyone, and its
    standard error and wins are those of its leading variant. `families.csv` also groups models by
    memory, competition and regularisation, with each person's evidence averaged over the members.
    `frequency` and the exceedances are those of `select_models`, which takes -AIC/2 or the score
    itself as the log evidence.

    **Columns.** Those ending in `_choices` and `_fixations` give the two kinds apart, and
    `over_guessing` is the gain over uniform responses. `search_gap` is the distance between the two
    best maxima that a fit found independently. `search_se` adds those up over subjects, as an error
    of each model's distance from the best. In it, no gap counts for less than the root mean square
    of that subject's gaps. In `estimates.csv`, `at_bound` names each estimate that fits as well at
    a limit. That is common, and AIC's penalty is then only a rough guide.

    **Limits of the search.** A positive parameter is searched from exp(-40) to exp(12) times the
    median of the model's own prior, and a probit within ±8. An unbounded one is searched within 4
    standard deviations of that prior, or of a wider one that you give.
    """
    scorer = Scorer(method, seed, sampler, searches, observed)
    named = labelled(models, out, overwrite)
    subjects = _checked(scorer, named, subjects)
    guesser, stems = baseline(named.values(), subjects.values()), subjects.file_stems()
    listed = next((label for label, model in named.items() if type(model) is type(guesser)), None)
    guesser = named[listed] if listed else guesser
    own = listed or ("guessing, as the baseline" if "guessing" in named else "guessing")
    asked = {"models": named, "subjects": subjects, **vars(scorer)}
    with Study("compare", out, workers, overwrite, **asked) as study:
        jobs = {
            (name, label): _scoring_job(scorer, label, model, data, stems[name])
            for name, data in subjects.items()
            for label, model in named.items()
        }
        guesses = {
            name: _scoring_job(scorer, own, guesser, data, stems[name])
            for name, data in subjects.items()
            if guesser and guesser.space(data).names
        }
        found = dict(study.run([*jobs.values(), *guesses.values()]))
        records: dict[str, dict[str, Record]] = defaultdict(dict)
        for (name, label), job in jobs.items():
            if job.name in found:
                records[name][label] = found[job.name]
        guessed = {name: found[job.name] for name, job in guesses.items() if job.name in found}
        if guesser:  # With nothing to fit, it needs no job.
            guessed |= {
                n: scorer.score(guesser, d) for n, d in subjects.items() if n not in guesses
            }
        if method == "aic":
            records = _polished(study, scorer, named, subjects, records)
        report = OfPeople(scorer, named, subjects, records, guesser, guessed)
        return report.write(subjects, seed, study.failed, study.folder)


def compare_groups(
    models: Models,
    people: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    effects: Sequence[Mapping[str, str]] = ({},),
    shared: str | Iterable[str] = (),
    correlated: str | Iterable[Any] = (),
    hyperpriors: Mapping[str, str] | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    outsiders: bool | None = None,
    mixture: bool = False,
    max_refits: int | None = None,
    particles: int = PARTICLES,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Rank each model with each set of effects by how well it predicts a person whom it left out.

    Each model takes the parts of `effects`, `shared`, `correlated` and `hyperpriors` that name
    its own parameters. They are written as for `fit_group`.

    Args:
        models: A list, or a dict that names them.
        effects: The sets to compare, such as `[{}, {"gamma0": "C(type)"}]`.
        mixture: Whether to rank too the fit in which each person follows one of the models.
        max_refits: For each candidate, the most people to refit without, of those whose Pareto k
            is too high. By default, all of them.
        particles: The most draws with which a person's own parameters are integrated out.

    The score, `elpd`, is the log probability of each person's data under the fit to all the others.
    Their own parameters are integrated out under each draw of the group, and the draws are
    reweighted by Pareto smoothing. Where Pareto k is over 0.7, or over 1 - 1/log10(draws) if that
    is lower, the group is fitted again without that person. A score is called unreliable if it
    needed a refit and had none, if its fit did not converge, or if its Monte Carlo `noise` is over
    0.1.
    """
    named, sampler = labelled(models, out, overwrite), sampler_for(True, sampler)
    people = _checked(Scorer(seed=seed), named, people)
    require_count("max_refits", 0 if max_refits is None else max_refits, 0)
    require_count("particles", particles, 16)
    pooling = PartialPooling(effects, shared, correlated, hyperpriors, levels, outsiders)
    if mixture and len(named) < 2:
        raise InputError("A mixture needs two models or more. Give --model twice.")
    joints = pooling.candidates(named, people, mixture)
    asked: Any = {
        "models": named,
        "people": people,
        "max_refits": max_refits,
        "particles": particles,
        "mixture": mixture,
    }
    asked |= {"seed": seed, "sampler": sampler, **vars(pooling)}
    with Study("compare-groups", out, workers, overwrite, **asked) as study:
        job = partial(_group_job, people.file_stems(), sampler, seed, particles)
        found = dict(study.run(job(label, each) for label, each in joints.items()))
        records = {label: found[label] for label in joints if label in found}
        refits = {
            (label, subject): job(label, joints[label].without(subject))
            for label, record in records.items()
            for subject in too_heavy(record)[:max_refits]
        }
        found = dict(study.run(refits.values()))
        for (label, subject), refit in refits.items():
            if refit.name in found:
                records[label]["people"][subject] |= found[refit.name] | {"refitted": True}
        report = OfGroups(joints, records, sampler, particles)
        return report.write(people, seed, study.failed, study.folder)


def _scoring_job(scorer: Scorer, label: str, model: Model[Any], data: Dataset, stem: str) -> Job:
    plain = label.replace("/", "_")
    own = file_stems([plain])[plain] if plain.islower() and "_" not in label else hashed_stem(label)
    run, folder = scorer.identity(model, data), _folder(own, model)
    fitted = scorer.identity(model, scorer.fitted(data))
    kept = "training-draws" if scorer.method == "transfer" else "draws"
    draws = DrawsFile(f"{folder}/{kept}/{stem}.h5", lambda: fitted)
    return Job(
        f"{label} for subject {data.subject}",
        partial(_score, scorer, model, data, draws.path),
        draws if run.sampler else None,
        ScoresFile(f"{folder}/{scorer.method}/{stem}.json", lambda: {label: run}),
    )


def _score(scorer: Scorer, model: Model[Any], data: Dataset, path: str, place: Workplace) -> Record:
    return scorer.score(
        model, data, place.folder / path, threads=place.threads, progress=place.progress
    )


def _group_job(
    stems: Mapping[str, str],
    sampler: Sampler,
    seed: int,
    particles: int,
    label: str,
    joint: GroupModel,
) -> Job:
    folder, run = _folder(hashed_stem(label), joint.model), joint.identity(sampler, seed)
    name, stem = label, f"{folder}/group"
    for subject in joint.left_out:
        name, stem = f"{label} without subject {subject}", f"{folder}/without/{stems[subject]}"
    more = {"particles": None if particles == PARTICLES else particles}
    return Job(
        name,
        partial(_score_group, joint, sampler, seed, f"{stem}.h5", particles),
        DrawsFile(f"{stem}.h5", lambda: run),
        ScoresFile(f"{stem}.json", lambda: {label: run}, more),
    )


def _score_group(
    joint: GroupModel, sampler: Sampler, seed: int, path: str, particles: int, place: Workplace
) -> Record:
    return left_out.score(fit_in(place, joint, sampler, seed, path), particles, place.threads)


def _polished(
    study: Study, scorer: Scorer, models: Any, subjects: Subjects[Any], searched: Mapping[str, Any]
) -> dict[str, dict[str, Record]]:
    """Each subject's maxima, after every model has gained from the others' estimates."""
    records, stems = searched, subjects.file_stems()
    if len(models) > 1:
        jobs = {
            name: _polishing_job(scorer, models, subjects[name], each, stems[name])
            for name, each in searched.items()
        }
        found = dict(study.run(jobs.values()))
        records = {name: found[job.name] for name, job in jobs.items() if job.name in found}
    return {
        name: {label: with_search_gap(searched[name][label], own) for label, own in each.items()}
        for name, each in records.items()
    }


def _polishing_job(
    scorer: Scorer, models: Any, data: Dataset, records: Mapping[str, Record], stem: str
) -> Job:
    """It is done again when any of the subject's scores is new."""
    scores = json.dumps([data.fingerprint(), records], sort_keys=True).encode()
    file = ScoresFile(
        f"polished/{stem}.json", inputs={"scores": hashlib.sha256(scores).hexdigest()}
    )
    work = partial(_polish, scorer, models, data, records)
    return Job(f"the polish of {data.subject}'s maxima", work, scores=file)


def _polish(scorer: Scorer, models: Any, data: Dataset, records: Any, _: Workplace) -> Any:
    return scorer.reconcile(models, data, records)
