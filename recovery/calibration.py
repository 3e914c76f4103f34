"""Simulation-based calibration (Talts et al. 2018).

If truths come from the prior and the sampler is right, the truth's rank among posterior draws is
uniform. That is tested as in Säilynoja, Bürkner & Vehtari (2022).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayes_aarm.plots import style
from bayes_aarm.reports.page import Section, Table, Verdict, saved
from recovery import loop, plots
from samplers.base.target import Array

_BINS = 32
_FALSE_ALARMS = 0.05  # Over all quantities together.
_SIMULATIONS = 40_000


class Uniformity(NamedTuple):
    """A test of ranks, with what is needed to draw it. Curves are ECDFs less the uniform one."""

    p_values: dict[str, float]
    limit: float
    grid: Array
    curves: dict[str, Array]
    low: Array
    high: Array

    @property
    def failures(self) -> list[str]:
        return [name for name, p in self.p_values.items() if p < self.limit]


def uniformity(ranks: Mapping[Any, Any], n_draws: int) -> Uniformity:
    """Test each quantity's ranks, from 0 to `n_draws`, at all points of its ECDF at once."""
    n = len(next(iter(ranks.values())))
    edges = np.unique(np.arange(1, _BINS) * (n_draws + 1) // _BINS)
    grid, counts = edges / (n_draws + 1), np.arange(n + 1)[:, None]
    tails = np.minimum(binom.cdf(counts, n, grid), binom.sf(counts - 1, n, grid))

    def extremity(below: Array) -> Array:
        return tails[below, np.arange(len(grid))].min(axis=-1)

    widths = np.diff(grid, prepend=0, append=1)
    uniform = np.random.default_rng(0).multinomial(n, widths, _SIMULATIONS)
    null = np.sort(extremity(np.cumsum(uniform, axis=1)[:, :-1]))
    limit = _FALSE_ALARMS / len(ranks)
    below = {name: np.sum(np.c_[each] < edges, axis=0) for name, each in ranks.items()}
    p_values = {name: float(np.mean(null <= extremity(each))) for name, each in below.items()}
    inside = tails >= null[int(limit * len(null))]
    low, high = inside.argmax(axis=0), n - inside[::-1].argmax(axis=0)
    curves = {name: each / n - grid for name, each in below.items()}
    return Uniformity(p_values, limit, grid, curves, low / n - grid, high / n - grid)


def judge(scored: loop.Scored) -> loop.Findings:
    ranks, scores = scored.table("ranks"), scored.table("scores")
    by_quantity = dict(list(ranks.groupby("parameter", sort=False)["rank"]))
    test = uniformity(by_quantity, int(ranks["n_draws"].max()))
    table = pd.DataFrame(test.p_values.items(), columns=["parameter", "p_value"])
    table["passed"] = table["p_value"] >= test.limit
    covered = scores.groupby("quantity" if "quantity" in scores else "parameter")["covered"]
    table["coverage"] = table["parameter"].map(covered.mean())

    details = scored.census()
    headline = (
        f"Calibration passed: the ranks of all {len(table)} quantities are consistent with uniform."
    )
    if test.failures:
        headline = f"CALIBRATION FAILED for {', '.join(test.failures)}."
        details.append(
            "A curve that stays above or below zero means bias, and an S shape means intervals of "
            "the wrong width. Look first at fits that did not converge, then at whether simulation "
            "and likelihood agree."
        )
    details.append(
        f"With {len(scored.replicates)} replicates, an error of up to {test.high.max():.2f} in a "
        "posterior probability can go unseen. A correct sampler fails this test "
        f"{_FALSE_ALARMS:.0%} of the time."
    )
    figure = plots.rank_plot(test, style.labels(scored.sources[0].example.space))
    caption = "Rank ECDFs less the uniform one, in simultaneous 95% bands."
    picture = saved(figure, scored.folder / "ranks", caption)
    rule = f"A quantity fails if p is under {test.limit:.4f}. Coverage is of the 95% HDI."
    tested = "Ranks were tested as in Säilynoja, Bürkner & Vehtari (2022)."
    return loop.Findings(
        Verdict(not test.failures, headline, details),
        {"ranks": ranks, "calibration": table},
        table,
        [Section("Ranks", [picture, Table(table, rule)])],
        f"{scored.methods(scored.sources)} {tested}",
        passed=not (test.failures or scored.failed),
    )
