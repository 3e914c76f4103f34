"""The second verdict: whether the model describes the person. See docs/how-to/check-fit.md."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import logsumexp

from bayes_aarm.core import tallies
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.sequences import by_sequence
from bayes_aarm.core.subjects import counted, listed, some
from bayes_aarm.core.tallies import Check
from bayes_aarm.inference import predictive, transfer
from bayes_aarm.inference.soundness import observed_trials
from bayes_aarm.observations import observations_of
from bayes_aarm.observations.base import Finding, Observation
from samplers.base.target import Array

_RARE = 0.01  # Of each check against simulations.


class Row(NamedTuple):
    check: str
    observed: float
    expected: float
    p: float
    finding: Finding | None
    """What is wrong, if anything is."""
    at: int | None = None
    """The row of the data that the check points to."""


class _Evidence:
    """What the checks of one kind of observation need, gathered a batch at a time."""

    def __init__(self, observation: Observation | None, data: Dataset, trials: Array) -> None:
        self.known, self.observation = observation is not None, observation or Observation()
        self.data, self.trials = data, trials
        self.parts: dict[str, list[Any]] = defaultdict(list)

    def add(self, batch: Values, terms: Array, simulated: list[Any], worst: list[float]) -> None:
        self.parts["terms"].append(terms[:, self.trials])
        self.parts["worst"] += worst
        self.parts["absorbed"].append(self.observation.absorbs_outliers(batch))
        self.parts["dispersion"] += map(self.observation.dispersion, simulated)
        guessed = by_sequence(self.observation.guessed, batch, self.data)
        if guessed[0] is not None:
            self.parts["guessed"].append(np.sum(guessed, axis=0))

    def _finding(self, name: str, flagged: Any) -> Finding | None:
        return self.observation.findings.get(name, Finding(name, "")) if flagged else None

    def chance(self, _: Check) -> Iterator[Row]:
        if self.parts["guessed"]:
            terms = np.concatenate(self.parts["terms"])
            # The variance of each term allows for the parameters fitted (Watanabe 2010).
            expected = np.sum(logsumexp(terms, axis=0) - np.log(len(terms)) - terms.var(axis=0))
            gain = float(expected - np.concatenate(self.parts["guessed"]).mean())
            finding = self._finding("chance", not gain > self.observation.least_gain)
            yield Row("chance", gain, 0.0, float(np.exp(-max(gain, 0))), finding)

    def dispersion(self, _: Check) -> Iterator[Row]:
        simulated = np.array([each for each in self.parts["dispersion"] if np.isfinite(each)])
        if len(simulated) and np.isfinite(observed := self.observation.dispersion(self.data)):
            above, below = _share_beyond(simulated, observed), _share_beyond(-simulated, -observed)
            p = min(2 * above, 2 * below, 1)
            finding = self._finding("low" if below < above else "high", p < _RARE)
            yield Row("dispersion", observed, float(np.median(simulated)), p, finding)

    def curve(self, check: Check) -> Iterator[Row]:
        panels = self.observation.curves(self.data) if self.known else ()
        yield from self._against("curve", _gaps(check, panels, self.observation.on_even_scale))

    def quantiles(self, check: Check) -> Iterator[Row]:
        if check.times and "quantiles" in self.observation.findings:
            panels = {panel for _, panel, _ in check.times.tallies}
            yield from self._against("quantiles", _gaps(check.times, panels, np.asarray))

    def stimuli(self, check: Check) -> Iterator[Row]:
        if check.stimuli is not None and "stimuli" in self.observation.findings:
            yield from self._against("stimuli", transfer.misfit(check.stimuli))

    def _against(self, name: str, misfit: Array | None) -> Iterator[Row]:
        """From the misfit of the data, and then of each replicate."""
        if misfit is not None:
            p = _share_beyond(misfit[1:], misfit[0])
            finding = self._finding(name, p < _RARE)
            yield Row(name, misfit[0], float(np.median(misfit[1:])), p, finding)

    def outlier(self, _: Check) -> Iterator[Row]:
        if all(self.parts["absorbed"]):
            return
        terms, simulated = np.concatenate(self.parts["terms"]), np.array(self.parts["worst"])
        p, means = _share_beyond(-simulated, -terms.min(axis=1)), terms.mean(axis=0)
        at = np.flatnonzero(self.trials)[means.argmin()]
        finding = self._finding("outlier", p < _RARE)
        yield Row("outlier", means.min(), float(np.median(simulated)), p, finding, at)


def _gaps(check: Check, panels: Collection[str], scale: Callable[[Array], Array]) -> Array | None:
    """The typical gap from the mean curves of these panels, of the data and of each replicate."""
    sums = []
    for (_, panel, _), tally in check.tallies.items():
        if panel in panels and tally.weight[0].any():
            _, total, weight = tallies.binned(tally, check.places, tallies.bins_for(check))
            points = scale(total / np.maximum(weight, 1e-300))
            centre = np.sum(points * weight, axis=0) / weight.sum(axis=0)
            sums.append([np.sum(weight * (points - centre) ** 2, axis=1), weight.sum(axis=1)])
    return np.sqrt(np.divide(*np.sum(sums, axis=0))) if sums else None


def pooled_stimuli(counts: pd.DataFrame) -> tuple[bool, str]:
    """Whether everyone's choices for each transfer stimulus pass, and a sentence that says so."""
    misfit = transfer.misfit(counts)
    p = _share_beyond(misfit[1:], misfit[0])
    return p >= _RARE, (
        f"Over everyone, the model {'misses' if p < _RARE else 'is not at odds with'} the choices "
        f"for each transfer stimulus: their misfit is {misfit[0]:.3g}, against "
        f"{np.median(misfit[1:]):.3g} in simulations (p = {p:.3f}). See stimuli.csv."
    )


def _share_beyond(simulated: Array, observed: Array | float) -> float:
    """The share of simulations at or above the data, who count as one of them."""
    return float((1 + np.sum(simulated >= observed - 1e-9)) / (1 + len(simulated)))


def examine(
    model: Model[Any],
    data: Dataset,
    values: Values,
    rng: Generator,
    title: str = "",
    shuffle: bool = True,
) -> tuple[Check, pd.DataFrame]:
    """The predictive check and the rows of `adequacy.csv`, from one set of simulations."""
    known, scored = observations_of(model), observed_trials(model, data)
    found = {kind: _Evidence(known.get(kind), data, trials) for kind, trials in scored.items()}

    def watch(batch: Values, simulated: list[Any]) -> None:
        terms = model.pointwise(batch, data)
        again = map(model.pointwise, batch.batches(1), simulated)
        worst = [{kind: np.nanmin(each[kind]) for kind in found} for each in again]
        for kind, evidence in found.items():
            evidence.add(batch, terms[kind], simulated, [each[kind] for each in worst])

    check, rows = predictive.check(model, data, values, rng, title, watch, shuffle), []
    for name in ("chance", "dispersion", "curve", "quantiles", "stimuli", "outlier"):
        for kind, evidence in found.items():
            with np.errstate(invalid="ignore"):
                own = list(getattr(evidence, name)(check))
            for _, observed, expected, p, *rest in own:
                finding, at = evidence.observation.fault(name, data) or rest
                what, advice = finding or ("", "")
                advice = model.advice(what, data, values) or advice
                trial = None if at is None else data.trial[at]
                of = evidence.observation.checked_as.get(name, kind)
                rows.append((name, of, observed, expected, p, bool(finding), what, trial, advice))
    columns = [
        "check",
        "kind",
        "observed",
        "expected",
        "p",
        "flagged",
        "finding",
        "trial",
        "advice",
    ]
    table = pd.DataFrame(rows, columns=columns)
    table["trial"] = pd.Series([row[-2] for row in rows], dtype=object)
    table.insert(0, "subject", data.subject)
    return check, table


def counts(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each check, over subjects."""
    over = table.groupby(["check", "kind"], sort=False).agg(
        checked=("flagged", "size"),
        flagged=("flagged", "sum"),
        median_observed=("observed", "median"),
        median_expected=("expected", "median"),
    )
    return over.reset_index()


def kinds(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The kinds of observation whose course was checked, and the others."""
    checked = list(table["kind"][table["check"].isin(("curve", "quantiles"))].unique())
    return checked, [kind for kind in table["kind"].unique() if kind not in checked]


def verdict(table: pd.DataFrame) -> list[str]:
    """The verdict on fit for any number of subjects, then each finding with its remedy."""
    flagged, n, (checked, others) = (
        table[table["flagged"]],
        table["subject"].nunique(),
        kinds(table),
    )
    whom = f" for any of the {n} subjects" * (n > 1)
    passed = f"no check of the {listed(checked)} found the model at odds with the data{whom}"
    if len(flagged):
        whom = f" for {flagged['subject'].nunique()} of {n} subjects" * (n > 1)
        said = [f"POOR FIT{whom}. Flagged: {', '.join(flagged['check'].unique())}."]
    elif others:
        said = [f"PARTLY CHECKED: {passed}." if checked else "FIT NOT CHECKED."]
    else:
        said = [f"Fits: {passed}."]
    for text in flagged["advice"].value_counts().index:
        names = list(flagged["subject"][flagged["advice"] == text].unique())
        whom = f"For {counted(len(names), 'subject')} ({some(names)}), "
        said.append(f"{whom}{text}." if n > 1 else f"{text[:1].upper()}{text[1:]}.")
    if others:
        said.append(
            f"The {listed(others)} were not checked, except for one outlying trial. To have them "
            "checked and drawn, describe them with a ba.Observation."
        )
    return said
