"""Whether draws can be trusted, in numbers and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from samplers.analysis import arviz_calls
from samplers.base.target import Array
from samplers.compute import parallel

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_ENSEMBLE_Z = 4.0
"""Standard errors by which an ensemble's mean may differ from the others'."""
STATISTICS = (
    "mean",
    "sd",
    "hdi_low",
    "hdi_high",
    "mcse_mean",
    "r_hat",
    "ess_bulk",
    "ess_tail",
    "r_hat_classic",
    "ensemble_z",
)
FEWEST_DRAWS = 8


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` finds."""

    table: dict[str, dict[str, float]]
    """For each quantity, its mean, R-hat, effective sample sizes and other statistics."""
    stuck_chains: tuple[int, ...]
    problems: tuple[str, ...]
    """One sentence for each check that failed."""
    mixed: bool = False
    """Whether nothing is wrong but, at most, the number of effective draws."""

    @property
    def converged(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def with_problems(self, more: Sequence[str]) -> "Diagnosis":
        """With problems of the run that its draws cannot show."""
        return replace(self, problems=(*self.problems, *more))

    def column(self, statistic: str) -> Array:
        return np.array([row[statistic] for row in self.table.values()])


def gelman_rubin(draws: Array) -> Array:
    """The classic R-hat (Gelman & Rubin 1992, without the factor for degrees of freedom).

    The first two axes are (chains, draws).
    """
    n = draws.shape[1]
    within, between = draws.var(axis=1, ddof=1).mean(axis=0), draws.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((n - 1) / n + between / within)


def _rough_scores(split: Array) -> Array:
    """Each coordinate's normal scores, interpolated between a few of its quantiles."""
    knots = np.linspace(-3, 3, 40)
    scores = np.empty_like(split)
    for j, column in enumerate(np.moveaxis(split, 2, 0)):
        ordered = np.sort(column[:, ::4], axis=None)
        scores[..., j] = np.interp(column, ordered[(ndtr(knots) * len(ordered)).astype(int)], knots)
    return scores


def quick_r_hat(points: Array) -> float:
    """The largest split R-hat of the coordinates and their distances from the middle.

    It ranks only roughly, so a sampler can afford it often, to see if `diagnose` is worth calling.
    """
    half = points.shape[1] // 2
    # Draws are contiguous in memory, which NumPy sums several times faster.
    split = points[:, : 2 * half].reshape(-1, half, points.shape[2]).swapaxes(1, 2).copy()
    split = split.swapaxes(1, 2)
    folded = np.abs(split - np.median(split[:, ::8], axis=(0, 1)))
    r_hats = [gelman_rubin(_rough_scores(each)) for each in (split, folded)]
    return float(np.nan_to_num(r_hats, nan=np.inf).max())


def ensemble_z(draws: Array, ensemble: Array) -> float:
    """The largest gap between one ensemble's mean and the rest, in standard errors.

    R-hat over all chains stays under 1.01 while two ensembles sit 0.25 sd apart, so this is checked
    on its own. The error comes from the spread of chain means within ensembles, and the draws are
    first cut to their central 90% so that a heavy tail cannot hide a gap.
    """
    labels, sizes = np.unique(ensemble, return_counts=True)
    if len(labels) < 2 or sizes.min() < 2:
        return np.nan
    means = np.clip(draws, *np.quantile(draws, [0.05, 0.95])).mean(axis=1)
    variance = np.average([means[ensemble == e].var(ddof=1) for e in labels], weights=sizes - 1)
    gaps = np.array([means[ensemble == e].mean() - means[ensemble != e].mean() for e in labels])
    return float(np.max(np.abs(gaps) / np.sqrt(variance * (1 / sizes + 1 / (len(means) - sizes)))))


def stuck_chains(values: Array) -> tuple[int, ...]:
    """Of (chains, draws, quantities), those that barely move or long stay at one point."""
    spread = values.std(axis=1)
    narrow = np.all(spread <= 0.02 * np.median(spread, axis=0), axis=1)
    longest = np.array(
        [np.unique(chain, return_counts=True)[1].max() for chain in values.sum(axis=2)]
    )
    return tuple(np.flatnonzero(narrow | (longest > max(values.shape[1] / 4, 4))).tolist())


def _statistics(
    draws: Array, ensemble: Array, independent: bool, labelled: bool
) -> dict[str, float]:
    row = dict.fromkeys(STATISTICS, np.nan)
    if draws.shape[1] < FEWEST_DRAWS:
        return row
    with np.errstate(all="ignore"):
        row |= {"mean": float(draws.mean()), "sd": float(draws.std(ddof=1))}
        row["hdi_low"], row["hdi_high"] = arviz_calls.hdi(draws)
        if np.ptp(draws) == 0:  # ArviZ would count every draw of a constant as effective.
            return row
        row |= arviz_calls.convergence(draws, ensemble if labelled and not independent else None)
        row["mcse_mean"] = arviz_calls.mcse_mean((draws - row["mean"]) / row["sd"]) * row["sd"]
        row["r_hat_classic"] = float(gelman_rubin(draws)) if len(draws) > 1 else np.nan
        if independent:
            row["ensemble_z"] = ensemble_z(draws, ensemble)
        else:
            # Chains that interact err together, which only the path of their average shows.
            averages = np.array([draws[ensemble == e].mean(axis=0) for e in np.unique(ensemble)])
            row["mcse_mean"] = max(row["mcse_mean"], arviz_calls.mcse_mean(averages))
    return row


def diagnose(
    columns: Mapping[str, Array],
    ensemble: Array | None = None,
    *,
    independent: bool = False,
    min_ess: float = MIN_ESS,
    threads: int = 1,
) -> Diagnosis:
    """Summarise and check quantities that are each (chains, draws).

    `ensemble` labels the chains, and `independent` says that they did not interact. Effective
    sample sizes allow for interaction within the ensembles that are labelled.
    """
    values = np.stack(list(columns.values()), axis=2)
    labels = np.zeros(len(values), int) if ensemble is None else np.asarray(ensemble)
    arviz_calls.load()
    rows = parallel.run(
        lambda draws: _statistics(draws, labels, independent, ensemble is not None),
        list(columns.values()),
        threads,
    )
    table = dict(zip(columns, rows, strict=True))
    if values.shape[1] < FEWEST_DRAWS:
        return Diagnosis(table, (), ("There are too few draws to judge.",))

    def listed(found: dict[str, float], form: str, worst_is_high: bool = True) -> str:
        worst = sorted(found, key=lambda name: found[name], reverse=worst_is_high)[:3]
        more = f" and {len(found) - 3} more" if len(found) > 3 else ""
        return ", ".join(f"{name} ({found[name]:{form}})" for name in worst) + more

    problems = []
    if high := {name: row["r_hat"] for name, row in table.items() if not row["r_hat"] < MAX_R_HAT}:
        problems.append(
            f"The chains disagree: R-hat is not under {MAX_R_HAT} for {listed(high, '.3f')}."
        )
    ess = {name: float(np.min([row["ess_bulk"], row["ess_tail"]])) for name, row in table.items()}
    if low := {name: value for name, value in ess.items() if not value >= min_ess}:
        problems.append(
            f"There are fewer than {min_ess:g} effective draws of {listed(low, '.0f', False)}."
        )
    if apart := {
        name: row["ensemble_z"] for name, row in table.items() if row["ensemble_z"] > MAX_ENSEMBLE_Z
    }:
        problems.append(
            "Independent ensembles gave different answers, so one may have missed a mode. "
            f"In standard errors, they differ on {listed(apart, '.0f')}."
        )
    if stuck := stuck_chains(values):
        problems.append(
            f"Stuck: {len(stuck)} of {len(values)} chains (number {', '.join(map(str, stuck))})."
        )
    return Diagnosis(table, stuck, tuple(problems), mixed=not (high or apart or stuck))
