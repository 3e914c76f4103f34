"""Parameter recovery over many simulated subjects, and over a sweep of designs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Space
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference.arguments import sampler_or_default
from bayes_aarm.plots import style
from bayes_aarm.reports.page import Picture, Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results
from bayes_aarm.simulation import Design
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from recovery import plots
from recovery.replicates import Replicates, Simulations
from recovery.scores import require_inside
from recovery.truths import Truths
from samplers import InputError
from samplers.run import Sampler

VERDICTS = ("recoverable", "weakly informed", "not identified")
_RULE = (
    "A parameter is recoverable if true and recovered values correlate at 0.8 or more and the "
    "median "
    "contraction is at least 0.5, not identified if either is under 0.25, and otherwise weakly "
    "informed. Correlation, bias, RMSE and contraction are on the unconstrained scale."
)


def recover_many(
    model: Model[Any],
    replicates: int,
    truths: Truths | None = None,
    design: Design | Sequence[Design] | None = None,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate and fit many subjects, and say which parameters can be believed.

    Several designs, which differ in `trials` or `fixation_rate`, make a sweep with the same truths.
    """
    several = isinstance(design, Sequence) and not isinstance(design, str)
    given: Any = design if several else [design]
    designs = [Design.of(each) for each in given]
    if len({(each.trials, each.fixation_rate) for each in designs}) < len(designs):
        raise InputError("The designs of a sweep must differ in their trials or fixation rate.")
    templates = [each.template(model, generator(seed, "example")) for each in designs]
    template = max(templates, key=lambda each: len(model.space(each).names))
    plan = Truths.of(truths).plan(model, template, seed)
    require_inside(model, template, plan.values)
    sampler = sampler_or_default(sampler)
    asked = {
        "model": model,
        "replicates": replicates,
        "truths": Truths.of(truths).anchored(),
        "design": designs,
    }
    with Study(
        "recover-many", out, workers, overwrite, **asked, seed=seed, sampler=sampler
    ) as study:
        done = Simulations(model, designs, plan, replicates, sampler, seed).run(study)
        folder = study.folder
        if done.scores.empty:
            return done.nothing(folder, "recover")
        summary = summarise(done.scores, list(model.flag_meanings))
        overall = summary[summary["replicates"] == "all"]
        pairs = trade_offs(done.correlation)
        shown = ["trials", "fixation_rate"] if len(designs) > 1 else []
        results = Results(
            _verdict(done, overall, pairs),
            {
                "recovery": done.scores,
                "summary": done.summary,
                "recovery_summary": summary,
                "trade_offs": pairs,
            },
            done.failed,
            done.converged,
            overall[
                [
                    *shown,
                    "parameter",
                    "verdict",
                    "correlation",
                    "bias",
                    "rmse",
                    "coverage",
                    "contraction",
                ]
            ],
        )
        caption = f"{_RULE} Typical replicates are those that converged and raised no flag."
        table = summary if shown else summary.drop(columns=["trials", "fixation_rate"])
        sections = [
            Section("Each parameter", [Table(table, caption, latex="recovery_summary")]),
            Section("Figures", _figures(done, overall, model.space(template), folder)),
            Section("Methods", [done.methods()]),
        ]
        return results.write(folder, "recover", f"Parameter recovery: {model.label}", sections)


def summarise(scores: pd.DataFrame, flags: Sequence[str]) -> pd.DataFrame:
    """A row for each design and parameter, from all replicates and from the typical ones."""
    typical = scores["converged"] & ~scores[list(flags)].any(axis=1)
    subsets = {"all": scores} | ({} if typical.all() else {"typical": scores[typical]})
    keys = ["trials", "fixation_rate", "parameter"]
    return pd.DataFrame(
        {"replicates": which, **dict(zip(keys, key, strict=True)), **_measures(rows)}
        for which, subset in subsets.items()
        for key, rows in subset.groupby(keys, sort=False, dropna=False)
    )


def _measures(rows: pd.DataFrame) -> dict[str, Any]:
    truth, mean = rows["truth_unconstrained"], rows["mean_unconstrained"]
    correlation = truth.corr(mean) if len(rows) > 2 and truth.nunique() > 1 else np.nan
    contraction, squares = rows["contraction"].median(), (mean - truth) ** 2
    interval = binomtest(int(rows["covered"].sum()), len(rows)).proportion_ci()
    # With one true value there is no correlation, and contraction alone decides.
    verdict = (
        2
        if contraction < 0.25 or correlation < 0.25
        else 1
        if contraction < 0.5 or correlation < 0.8
        else 0
    )
    return {
        "n": len(rows),
        "verdict": VERDICTS[verdict],
        "correlation": correlation,
        "bias": (mean - truth).mean(),
        "rmse": np.sqrt(squares.mean()),
        "coverage": rows["covered"].mean(),
        "coverage_low": interval.low,
        "coverage_high": interval.high,
        "contraction": contraction,
        # By the delta method, from the standard error of the mean square.
        "rmse_se": squares.sem() / (2 * np.sqrt(squares.mean())),
    }


def trade_offs(correlation: pd.DataFrame) -> pd.DataFrame:
    """Each pair of parameters with its mean posterior correlation, strongest first."""
    names = list(correlation)
    pairs = [(a, b, correlation.loc[a, b]) for n, a in enumerate(names) for b in names[n + 1 :]]
    table = pd.DataFrame(pairs, columns=["first", "second", "correlation"])
    return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)


def _verdict(done: Replicates, overall: pd.DataFrame, pairs: pd.DataFrame) -> Verdict:
    lines = []
    for (trials, rate), rows in overall.groupby(["trials", "fixation_rate"], dropna=False):
        named = {
            verdict: ", ".join(rows["parameter"][rows["verdict"] == verdict])
            for verdict in VERDICTS
        }
        where = f"{trials} trials, {plots.tracking(rate)}. " if len(done.study.designs) > 1 else ""
        lines.append(
            where
            + " ".join(
                f"{verdict.capitalize()}: {names}." for verdict, names in named.items() if names
            )
        )
    details = [*lines[:-1], *done.census()]
    narrow = overall["parameter"][overall["coverage_high"] < 0.95].unique()
    if len(narrow):
        details.append(
            f"The 95% intervals of {', '.join(narrow)} cover the truth less often than they "
            "should. "
            "That is expected where true values lie in the prior's tails. `aarm calibrate` "
            "tests the sampler itself."
        )
    if strong := [
        f"{a} with {b} ({r:+.2f})" for a, b, r in pairs.head(5).to_numpy() if abs(r) >= 0.5
    ]:
        details.append(f"These trade off within a posterior: {', '.join(strong)}.")
    if done.study.n < 30:
        details.append(f"With {done.study.n} replicates, these verdicts are rough.")
    return Verdict(done.converged and not done.failed, lines[-1], details)


def _figures(done: Replicates, overall: pd.DataFrame, space: Space, folder: Path) -> list[Picture]:
    designs = [rows for _, rows in done.scores.groupby(["trials", "fixation_rate"], dropna=False)]
    richest = designs[-1]
    which = (
        f" At {richest['trials'].iloc[0]} trials, "
        f"{plots.tracking(richest['fixation_rate'].iloc[0])}."
        if len(designs) > 1
        else ""
    )
    flags = list(done.study.model.flag_meanings)
    figures = {
        "recovered": (
            plots.recovered_plot(richest, space, flags),
            f"True against recovered values, with 95% HDIs.{which} The numbers are in "
            "recovery.csv.",
        ),
        "contraction": (
            plots.contraction_plot(richest, space, flags),
            f"Good recovery lies to the right, and mostly within 2 of z = 0.{which}",
        ),
        "trade_offs": (
            plots.trade_off_plot(done.correlation, space),
            "Correlations within a posterior, averaged over replicates.",
        ),
    }
    fit, truth = done.example(folder)
    figures["corner"] = fit.plot_corner(truth), "One replicate, as an example."
    if len(designs) > 1:
        figures = {
            "sweep": (
                plots.sweep_plot(overall, space),
                "Error against the design, with its standard error. Lower is better. The numbers "
                "are in recovery_summary.csv.",
            ),
            **figures,
        }
    return [
        picture(style.save(figure, folder / name), caption)
        for name, (figure, caption) in figures.items()
    ]
