"""Simulation-based calibration (Talts et al. 2018).

If truths come from the prior and the sampler is right, the truth's rank among posterior draws is
uniform. The test and its bands are those of Säilynoja, Bürkner & Vehtari (2022).
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayes_aarm.arguments import sampler_or_default, workers_or_default
from bayes_aarm.model import Model
from bayes_aarm.plots import style
from bayes_aarm.reports.group import Results
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.seeds import generator
from bayes_aarm.simulation import Design
from bayes_aarm.tasks import Workers, output_folder
from recovery import plots
from recovery.replicates import Study
from recovery.truths import Truths
from samplers.run import Sampler
from samplers.target import Array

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


def uniformity(ranks: dict[str, Array], n_draws: int) -> Uniformity:
    """Test each quantity's ranks, from 0 to `n_draws`, at all points of its ECDF at once."""
    n = len(next(iter(ranks.values())))
    edges = np.unique(np.arange(1, _BINS) * (n_draws + 1) // _BINS)
    grid, counts = edges / (n_draws + 1), np.arange(n + 1)[:, None]
    tails = np.minimum(binom.cdf(counts, n, grid), binom.sf(counts - 1, n, grid))

    def extremity(below: Array) -> Array:
        return tails[below, np.arange(len(grid))].min(axis=-1)

    uniform = np.random.default_rng(0).multinomial(
        n, np.diff(grid, prepend=0, append=1), _SIMULATIONS
    )
    null = np.sort(extremity(np.cumsum(uniform, axis=1)[:, :-1]))
    limit = _FALSE_ALARMS / len(ranks)
    below = {
        name: np.sum(np.asarray(each)[:, None] < edges, axis=0) for name, each in ranks.items()
    }
    p_values = {name: float(np.mean(null <= extremity(each))) for name, each in below.items()}
    inside = tails >= null[int(limit * len(null))]
    low, high = inside.argmax(axis=0), n - inside[::-1].argmax(axis=0)
    curves = {name: each / n - grid for name, each in below.items()}
    return Uniformity(p_values, limit, grid, curves, low / n - grid, high / n - grid)


def calibrate(
    model: Model[Any],
    replicates: int = 200,
    design: Design | None = None,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Check that posteriors mean what they say. `verdict.good` is whether they passed."""
    design = Design.of(design)
    template = design.template(model, generator(seed, "example"))
    plan = Truths().plan(model, template, seed)
    with output_folder(out) as folder:
        study = Study(
            model, [design], plan, replicates, sampler_or_default(sampler), seed, overwrite
        )
        done = study.run(folder, workers_or_default(workers))
        if done.ranks.empty:
            return done.nothing(folder, "calibrate")
        ranks = done.ranks.drop(columns=["trials", "fixation_rate"])
        by_quantity = {
            str(name): rows["rank"].to_numpy()
            for name, rows in ranks.groupby("parameter", sort=False)
        }
        test = uniformity(by_quantity, int(ranks["n_draws"].max()))
        table = pd.DataFrame(
            {"parameter": list(test.p_values), "p_value": list(test.p_values.values())}
        )
        table["passed"] = table["p_value"] >= test.limit
        table["coverage"] = table["parameter"].map(
            done.scores.groupby("parameter")["covered"].mean()
        )

        details = done.census()
        if test.failures:
            headline = f"CALIBRATION FAILED for {', '.join(test.failures)}."
            details.append(
                "A curve that stays above or below zero means bias, and an S shape means "
                "intervals of the wrong "
                "width. Look first at fits that did not converge, then at whether simulation "
                "and likelihood agree."
            )
        else:
            headline = (
                f"Calibration passed: the ranks of all {len(table)} quantities are consistent "
                "with uniform."
            )
        details.append(
            f"With {ranks['replicate'].nunique()} replicates, an error of up to "
            f"{test.high.max():.2f} in a posterior "
            f"probability can go unseen. A correct sampler fails this test {_FALSE_ALARMS:.0%} "
            "of the time."
        )
        verdict = Verdict(not test.failures and not done.failed, headline, details)
        figure = style.save(
            plots.rank_plot(test, style.labels(model.space(template))), folder / "ranks"
        )
        caption = f"A quantity fails if p is under {test.limit:.4f}. Coverage is of the 95% HDI."
        sections = [
            Section(
                "Ranks",
                [
                    picture(figure, "Rank ECDFs less the uniform one, in simultaneous 95% bands."),
                    Table(table, caption),
                ],
            ),
            Section(
                "Methods",
                [f"{done.methods()} Ranks were tested as in Säilynoja, Bürkner & Vehtari (2022)."],
            ),
        ]
        results = Results(
            verdict,
            {"ranks": ranks, "calibration": table},
            done.failed,
            done.converged and verdict.good,
            table,
        )
        return results.write(folder, "calibrate", f"Calibration: {model.label}", sections)
