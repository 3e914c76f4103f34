"""Simulation-based calibration (Talts et al. 2018).

If truths come from the prior and the sampler is right, the truth's rank among posterior draws is
uniform.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference.arguments import sampler_or_default
from bayes_aarm.plots import style
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results
from bayes_aarm.simulation import Design
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from recovery import plots
from recovery.ranks import FALSE_ALARMS, uniformity
from recovery.replicates import Simulations
from recovery.truths import Truths
from samplers.run import Sampler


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
    sampler = sampler_or_default(sampler)
    asked = {"model": model, "replicates": replicates, "design": design}
    with Study("calibrate", out, workers, overwrite, **asked, seed=seed, sampler=sampler) as study:
        done = Simulations(model, [design], plan, replicates, sampler, seed).run(study)
        folder = study.folder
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
            f"probability can go unseen. A correct sampler fails this test {FALSE_ALARMS:.0%} "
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
