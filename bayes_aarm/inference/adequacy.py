"""The second verdict: whether the model describes the person. See docs/diagnostics.md."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import bdtr, logsumexp

from bayes_aarm.core import tallies
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.subjects import counted, some
from bayes_aarm.core.tallies import Check
from bayes_aarm.inference import chance, predictive
from bayes_aarm.inference.soundness import observed_trials
from samplers.base.target import Array

_RARE = 0.01  # Of each check against simulations.
_LEAST_GAIN = 3.0  # Over guessing, in log units: odds of 20 to 1.
_UNDER_CHANCE = 0.001
_BLOCK = 8  # Trials within which gaze is taken to be steady.
_OUTSIZED = 10  # Times the count that nine trials in ten stay within.


class Row(NamedTuple):
    check: str
    kind: str
    observed: float
    expected: float
    p: float
    flagged: bool
    finding: str
    """A key of `FINDINGS`, where flagged."""
    trial: Any = None


FINDINGS = {
    "no better than guessing": "the model predicts the choices no better than guessing does. Look "
    "at the accuracy: someone who did not learn says little about a model's parameters, so "
    "consider leaving them out",
    "under chance": "accuracy is far under chance. Check that choices and categories are coded "
    "alike, and that the response keys were not swapped",
    "worse than even gaze": "the model predicts gaze worse than even looking does. Check that the "
    "gaze columns are in the features' order, or try --free gaze_lapse",
    "too steady": "fixation counts are steadier than the model allows, which distorts how far gaze "
    "counts against choices. Use --free nu",
    "too scattered": "fixation counts are more scattered than the model allows, so the intervals "
    "are too narrow. Use --free nu",
    "choice curve missed": "the model misses the course of the choices. Look at the predictive "
    "check, and compare other models; for AARM, try --free scaling or another --memory",
    "gaze curve missed": "the model misses the course of gaze. Look at the predictive check, and "
    "try --free gaze_lag or other models",
    "unlikely choice": "one choice is far less likely than any that the model makes, and can move "
    "the estimates. Check that trial in adequacy.csv; a category model can use --free lapse",
    "unlikely gaze": "one trial's gaze is far less likely than any that the model makes, and can "
    "move the estimates. Check that trial in adequacy.csv, or use --free gaze_lapse",
    "outsized count": "one trial has many times the fixations of the others, and outweighs them. "
    "If that is a code such as 999, leave its cells blank; adequacy.csv names the trial",
    "unlikely observation": "one observation is far less likely than any that the model makes. "
    "Check that trial in adequacy.csv",
}
_GAZE = ("fixations", "dwell")


class _Statistics:
    """What the checks need of each simulation, gathered a batch at a time."""

    def __init__(self, model: Model[Any], data: Dataset) -> None:
        self.model, self.data, self.trials = model, data, observed_trials(model, data)
        self.terms: dict[str, list[Array]] = defaultdict(list)
        self.guessed: dict[str, list[Array]] = defaultdict(list)
        self.worst_simulated: dict[str, list[float]] = defaultdict(list)
        self.dispersions: list[float] = []

    def add(self, batch: Values, simulated: list[Any]) -> None:
        terms = self.model.pointwise(batch, self.data)
        for kind, trials in self.trials.items():
            self.terms[kind].append(terms[kind][:, trials])
        for kind, totals in chance.guessed(self.model, self.data, batch).items():
            self.guessed[kind].append(totals)
        for row, each in enumerate(simulated):
            terms = self.model.pointwise(batch.take(slice(row, row + 1)), each)
            for kind in self.trials:
                self.worst_simulated[kind].append(np.nanmin(terms[kind]))
            if "fixations" in self.trials:
                self.dispersions.append(dispersion(each.fixations))


def dispersion(counts: Array) -> float:
    """Pearson's χ² per degree of freedom, of (trials, features) within blocks. 1 if multinomial."""
    counts = counts[counts.any(axis=1)]
    blocks = np.pad(counts, ((0, -len(counts) % _BLOCK), (0, 0))).reshape(
        -1, _BLOCK, counts.shape[1]
    )
    rows, columns = blocks.sum(axis=2, keepdims=True), blocks.sum(axis=1, keepdims=True)
    expected = rows * columns / rows.sum(axis=1, keepdims=True)
    squares = np.sum((blocks - expected) ** 2 / np.where(expected > 0, expected, 1))
    freedom = np.sum((np.count_nonzero(rows, axis=1) - 1) * (np.count_nonzero(columns, axis=2) - 1))
    return float(squares / freedom) if freedom else np.nan


def _share_beyond(simulated: Array, observed: Array | float) -> float:
    """The share of simulations at or above the data, who count as one of them."""
    return float((1 + np.sum(simulated >= observed - 1e-9)) / (1 + len(simulated)))


def _chance(found: _Statistics) -> Iterator[Row]:
    for kind in [kind for kind in found.trials if kind in found.guessed]:
        terms = np.concatenate(found.terms[kind])
        # The variance of each term allows for the parameters fitted (Watanabe 2010).
        expected = np.sum(logsumexp(terms, axis=0) - np.log(len(terms)) - terms.var(axis=0))
        gain = float(expected - np.concatenate(found.guessed[kind]).mean())
        # Even gaze is what attending to every feature predicts, so only a loss counts against it.
        flagged = not gain > (-_LEAST_GAIN if kind in _GAZE else _LEAST_GAIN)
        finding = "worse than even gaze" if kind in _GAZE else "no better than guessing"
        if kind == "choices" and (accuracy := found.data.proportions().get("Accuracy")):
            hits, scored = (int(part.sum()) for part in accuracy["correct"])
            most = max(len(getattr(part, "categories", "ab")) for part in found.data.sequences())
            if bdtr(hits, scored, 1 / most) < _UNDER_CHANCE:
                flagged, finding = True, "under chance"
        yield Row("chance", kind, gain, 0.0, float(np.exp(-max(gain, 0))), flagged, finding)


def _dispersion(found: _Statistics) -> Iterator[Row]:
    simulated = np.array(found.dispersions)[np.isfinite(found.dispersions)]
    if len(simulated) and np.isfinite(observed := dispersion(getattr(found.data, "fixations"))):  # noqa: B009
        above, below = _share_beyond(simulated, observed), _share_beyond(-simulated, -observed)
        p, finding = (
            min(2 * above, 2 * below, 1),
            "too steady" if below < above else "too scattered",
        )
        yield Row(
            "dispersion", "fixations", observed, float(np.median(simulated)), p, p < _RARE, finding
        )


def _curves(found: _Statistics, check: Check) -> Iterator[Row]:
    """Gaps are on the arcsine scale, where a miss near the ceiling counts as one in the middle."""
    responses = next((kind for kind in ("choices", "pairs") if kind in found.trials), "")
    sums: dict[str, Any] = defaultdict(float)
    for (_, panel, _), tally in check.tallies.items():
        kind = {"Fixation share": "fixations", "Dwell share": "dwell"}.get(panel, responses)
        if kind in found.trials and tally.weight[0].any():
            _, total, weight = tallies.binned(tally, check.places, tallies.bins_for(check))
            angles = np.arcsin(np.sqrt(np.clip(total / np.maximum(weight, 1e-300), 0, 1)))
            centre = np.sum(angles * weight, axis=0) / weight.sum(axis=0)
            sums[kind] += np.array(
                [np.sum(weight * (angles - centre) ** 2, axis=1), weight.sum(axis=1)]
            )
    for kind, (squares, weights) in sums.items():
        misfit = np.sqrt(squares / weights)
        p = _share_beyond(misfit[1:], misfit[0])
        finding = "gaze curve missed" if kind in _GAZE else "choice curve missed"
        yield Row("curve", kind, misfit[0], float(np.median(misfit[1:])), p, p < _RARE, finding)


def _outliers(found: _Statistics) -> Iterator[Row]:
    names = dict.fromkeys(_GAZE, "gaze") | dict.fromkeys(("choices", "pairs"), "choice")
    for kind, trials in found.trials.items():
        terms, simulated = np.concatenate(found.terms[kind]), np.array(found.worst_simulated[kind])
        p = _share_beyond(-simulated, -terms.min(axis=1))
        means = terms.mean(axis=0)
        at, flagged, finding = (
            means.argmin(),
            p < _RARE,
            f"unlikely {names.get(kind, 'observation')}",
        )
        if kind == "fixations":
            # The estimates can follow such a trial so far that it no longer looks unlikely.
            totals = getattr(found.data, "fixations").sum(axis=1)[trials]  # noqa: B009
            if totals.max() > _OUTSIZED * max(np.quantile(totals, 0.9, method="lower"), 3):
                at, flagged, finding = totals.argmax(), True, "outsized count"
        trial = found.data.trial[trials][at]
        yield Row(
            "outlier", kind, means[at], float(np.median(simulated)), p, flagged, finding, trial
        )


def examine(
    model: Model[Any],
    data: Dataset,
    values: Values,
    rng: Generator,
    title: str = "",
    shuffle: bool = True,
) -> tuple[Check, pd.DataFrame]:
    """The predictive check and the rows of `adequacy.csv`, from one set of simulations."""
    found = _Statistics(model, data)
    check = predictive.check(model, data, values, rng, title, found.add, shuffle)
    with np.errstate(invalid="ignore"):
        rows = [*_chance(found), *_dispersion(found), *_curves(found, check), *_outliers(found)]
    table = pd.DataFrame(rows, columns=Row._fields)
    table["finding"] = table["finding"].where(table["flagged"], "")
    table["trial"] = pd.Series([row.trial for row in rows], dtype=object)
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


def headline(table: pd.DataFrame) -> str:
    """The verdict on fit, for the rows of any number of subjects."""
    flagged, n = table[table["flagged"]], table["subject"].nunique()
    if flagged.empty:
        whom = "" if n == 1 else f" for any of the {n} subjects"
        return f"Fits: no check found the model at odds with the data{whom}."
    checks = ", ".join(dict.fromkeys(flagged["check"]))
    whom = "" if n == 1 else f" for {flagged['subject'].nunique()} of {n} subjects"
    return f"POOR FIT{whom}. Flagged: {checks}."


def sentences(table: pd.DataFrame) -> list[str]:
    """Each finding with its remedy, the commonest first."""
    flagged, several = table[table["flagged"]], table["subject"].nunique() > 1
    said = []
    for finding in flagged["finding"].value_counts().index:
        names = list(dict.fromkeys(flagged["subject"][flagged["finding"] == finding]))
        text = FINDINGS[str(finding)]
        whom = f"For {counted(len(names), 'subject')} ({some(names)}), "
        said.append(f"{whom}{text}." if several else f"{text[0].upper()}{text[1:]}.")
    return said
