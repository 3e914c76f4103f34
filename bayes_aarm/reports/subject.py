"""What a report says of one subject. It is made beside the draws, and is small to send."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

from bayes_aarm.core import tallies
from bayes_aarm.inference.person_fit import PersonFit
from bayes_aarm.plots import style
from bayes_aarm.reports import methods
from bayes_aarm.reports.checks import STIMULI, TIMES, Checked, check_person
from bayes_aarm.reports.page import Picture, Section, Table, picture
from samplers.store import write_atomically

_CAPTIONS = {
    "corner": "Posterior (blue) against the prior (dotted). Axes are logarithmic or probit, and "
    "labelled in natural units.",
    "traces": "Traces of the kept draws. Converged chains form one even band.",
    "predictive": "Predictive check: the data against simulations from the posterior. The numbers "
    "are in predictive.csv.",
    "times": f"{TIMES} The numbers are in predictive.csv.",
    "stimuli": STIMULI,
}
_EDITION = b"5"  # Of the figures. Raise it when they change, so that stored ones are drawn again.
_SHOWN = [
    *("parameter", "median", "q025", "q975", "contraction", "mean", "sd", "hdi_low", "hdi_high"),
    *("mcse_mean", "r_hat", "ess_bulk", "ess_tail", "r_hat_classic", "ensemble_z"),
]
_FIT_CAPTION = (
    "Checks of fit. chance: the gain over guessing, in log units. dispersion: χ² per degree of "
    "freedom. curve: the typical gap from the model's curve. quantiles: the same for the logs of "
    "times. stimuli: the mean χ² of transfer choices. outlier: the least likely trial's "
    "log-likelihood. Expected values and p come from simulations of the posterior."
)


class SubjectReport(NamedTuple):
    status: dict[str, Any]
    """The subject's row of `convergence.csv`."""
    summary: pd.DataFrame
    checked: Checked
    parts: list[str | Table | Picture]
    cautions: list[str]
    caveats: list[str]
    """The cautions that come with the model, whatever the draws."""
    methods: tuple[str, str, str]
    """On the model, the sampler and the software."""
    described: str
    """The model as it applies to this subject's data, without its priors."""
    axes: dict[str, tuple[str, Any]]
    """Each column's label and parameter."""
    overview: dict[str, Any]
    predictive: pd.DataFrame | None
    sensitivity: pd.DataFrame

    def pictures(self, without: Collection[str] = ()) -> list[Picture]:
        """Those of someone who did not converge are never left out."""
        skipped = without if self.status["converged"] else ()
        return [p for p in self.parts if isinstance(p, Picture) and p.png.stem not in skipped]

    def section(self, anchor: str, without: Collection[str] = ()) -> Section:
        faults = {
            "not converged": not self.status["converged"],
            "poor fit": self.checked.adequacy is not None
            and self.checked.adequacy["flagged"].any(),
        }
        mark = "".join(f" ({fault})" for fault, found in faults.items() if found)
        parts: list[str | Table | Picture] = [p for p in self.parts if not isinstance(p, Picture)]
        parts += self.pictures(without)
        if len(parts) < len(self.parts):
            folder = self.pictures()[0].png.parent.name
            parts.append(
                f"To keep this page small, the other figures are only in figures/{folder}."
            )
        return Section(f"Subject {self.status['subject']}{mark}", parts, anchor)


def status_of(result: PersonFit) -> dict[str, Any]:
    column = result.diagnosis.column
    return {
        "subject": result.data.subject,
        "converged": result.converged,
        "trials": len(result.data),
        "r_hat": column("r_hat").max(),
        "r_hat_classic": column("r_hat_classic").max(),
        "ess_bulk": column("ess_bulk").min(),
        "ess_tail": column("ess_tail").min(),
        "acceptance": result.snapshot.draws.acceptance.mean(),
        "stuck_chains": len(result.diagnosis.stuck_chains),
        "modes": len(result.modes),
        **result.flags,
        "evaluations": result.snapshot.evaluations,
        "verdict": result.verdict(),
    }


def _figures(
    result: PersonFit,
    check: tallies.Check | None,
    folder: Path,
    width: int | None,
    truth: Mapping[str, Any] | None,
    redraw: bool,
) -> list[Picture]:
    drawers: dict[str, Any] = {
        "corner": lambda: result.plot_corner(truth),
        "traces": result.plot_traces,
    }
    captions = dict(_CAPTIONS)
    if check:
        drawers["predictive"] = result.plot_predictive
        captions["predictive"] += f" Points outside their 95% band: {tallies.misses(check)}."
        if check.times and check.times.tallies:
            drawers["times"] = result.plot_times
        if check.stimuli is not None:
            drawers["stimuli"] = result.plot_stimuli
    shown = repr((result.converged, truth, result.data.to_frame().to_csv(), list(result.draws)))
    stamp = hashlib.sha256(result.points().tobytes() + shown.encode() + _EDITION).hexdigest()
    stamp_file = folder / ".drawn"
    current = stamp_file.exists() and stamp_file.read_bytes() == stamp.encode()
    if width is None:
        for name in () if current else drawers:  # They show other draws.
            for kind in ("png", "pdf"):
                (folder / f"{name}.{kind}").unlink(missing_ok=True)
        return []
    pictures = []
    for name, draw in drawers.items():
        if current and not redraw and (png := folder / f"{name}.png").exists():
            with Image.open(png) as stored:
                image = stored.convert("RGB")
        else:
            image = style.save(draw(), folder / name)
        pictures.append(picture(image, folder / name, captions[name], width))
    write_atomically(stamp_file, stamp.encode())
    return pictures


def report_subject(
    result: PersonFit,
    figures: Path,
    *,
    width: int | None,
    truth: Mapping[str, Any] | None = None,
    redraw: bool = False,
) -> SubjectReport:
    """Draw the subject's figures into a folder, unless it has them already, and gather the rest.

    `width` is that of the pictures in the page. With None, there are none.
    """
    checked, summary, cautions = check_person(result.person()), result.summary(), result.cautions()
    chains, draws = result.snapshot.draws.log_prior.shape
    caption = (
        f"{chains} chains of {draws:,} kept draws. Contraction is 1 less the ratio of "
        "posterior to prior variance."
    )
    parts: list[str | Table | Picture] = [result.verdict(), *cautions]
    parts.append(Table(summary[_SHOWN].dropna(axis=1, how="all"), caption))
    if len(result.modes) > 1:
        caption = "The separate modes: weights and medians."
        parts.append(Table(result.modes, caption, own_names=[*result.draws]))
    if checked.adequacy is not None:
        parts.insert(1, result.fit_verdict())
        parts.append(Table(checked.adequacy.drop(columns=["subject", "advice"]), _FIT_CAPTION))
    labels = style.labels(result.space)
    return SubjectReport(
        status_of(result),
        summary,
        checked,
        [*parts, *_figures(result, checked.check, figures, width, truth, redraw)],
        cautions,
        result.caveats(),
        (
            methods.model_sentences(result.joint),
            methods.sampler_sentences(result.sampler),
            methods.software_sentence(result.versions, result.seed),
        ),
        result.model.describe(result.data),
        {name: (labels[name], owner) for name, owner in result.space.owners.items()},
        result.data.overview(),
        checked.check and tallies.numbers(checked.check).assign(subject=checked.subject),
        result.sensitivity(),
    )
