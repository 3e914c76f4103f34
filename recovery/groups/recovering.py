"""How well a group's fit recovers the values that the group was simulated from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from bayes_aarm.core.model import Model
from bayes_aarm.plots import style
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.group_fit import group_sampler
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from recovery.groups import plots
from recovery.groups.experiment import Experiment
from recovery.groups.population import Population
from recovery.groups.replicates import Replicates, Simulations
from samplers.base.errors import require_kind
from samplers.hierarchy import Hierarchical


def recover_group(
    model: Model[Any],
    replicates: int = 20,
    population: Population | None = None,
    design: Any = None,
    out: str | Path | None = None,
    *,
    people: int = 20,
    within: bool = False,
    criterion: int | None = None,
    separate: bool = False,
    shared: str | Iterable[str] = (),
    hyperpriors: Mapping[str, str] | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate and fit many groups, and compare the estimates with the truth.

    With `separate`, each person is also fitted alone, to show what pooling gains. The other
    arguments are as in `power` and `fit_group`.
    """
    population = Population() if population is None else population
    require_kind("population", population, Population, "recovery.Population(sds={'gamma0': 0.5})")
    experiment, sampler = Experiment.of(design, people, within, criterion), group_sampler(sampler)
    options = {"shared": shared, "hyperpriors": hyperpriors}
    simulations = Simulations(
        model, experiment, population, list(population.effects), options, sampler, seed, separate
    )
    jobs = simulations.jobs(replicates)
    asked = experiment.arguments() | options | {"population": population, "separate": separate}
    asked |= {"model": model, "replicates": replicates, "seed": seed, "sampler": sampler}
    with Study("recover-group", out, workers, overwrite, **asked) as study:
        done = Replicates.run(study, jobs)
        if not done.records:
            return done.nothing(study, "recover-group")
        return _report(done, simulations, study.folder)


def _measures(rows: pd.DataFrame) -> dict[str, Any]:
    error = rows["mean"] - rows["truth"]
    interval = binomtest(int(rows["covered"].sum()), len(rows)).proportion_ci()
    return {
        "truth": rows["truth"].mean(),
        "bias": error.mean(),
        "bias_se": error.sem(),
        "rmse": np.sqrt((error**2).mean()),
        "coverage": rows["covered"].mean(),
        "coverage_low": interval.low,
        "coverage_high": interval.high,
        "contraction": rows["contraction"].median(),
    }


def _people(done: Replicates) -> pd.DataFrame:
    """The error of people's posterior means. Standard errors are across the groups."""
    errors = [record["squared_errors"] for record in done.records.values()]
    pooled = pd.DataFrame(each["hierarchical"] for each in errors)
    table = {"rmse": np.sqrt(pooled.mean())}
    if "separate" in errors[0]:
        alone = pd.DataFrame(each["separate"] for each in errors)
        ratio = pooled.mean() / alone.mean()
        error = (pooled - ratio * alone).sem() / alone.mean()  # By the delta method.
        table |= {
            "rmse_separate": np.sqrt(alone.mean()),
            "ratio": np.sqrt(ratio),
            "ratio_se": error / (2 * np.sqrt(ratio)),
        }
    return pd.DataFrame(table).rename_axis("parameter").reset_index()


def _report(done: Replicates, simulations: Simulations, folder: Path) -> Results:
    scores, people = done.quantities().drop(columns="rank"), _people(done)
    summary = pd.DataFrame(
        {"quantity": name, **_measures(rows)}
        for name, rows in scores.groupby("quantity", sort=False)
    )
    details = done.census()
    if narrow := list(summary["quantity"][summary["coverage_high"] < 0.95]):
        details.append(
            f"The 95% intervals of {', '.join(narrow)} cover the truth less often than they "
            "should. That is expected where it lies in the prior's tails, or an sd is 0. "
            "`aarm calibrate-group` tests the sampler itself."
        )
    if weak := list(summary["quantity"][summary["contraction"] < 0.25]):
        details.append(f"This design barely informs {', '.join(weak)}.")
    if simulations.separate:
        ratios = ", ".join(f"{row.parameter} {row.ratio:.2f}" for row in people.itertuples())
        settled = sum(record["separate_converged"] for record in done.records.values())
        details.append(
            f"The error of people's estimates, as a share of that of separate fits: {ratios}. "
            f"{settled} of {simulations.experiment.people * len(done.records)} of those converged."
        )
    headline = (
        f"Over {len(done.records)} simulated groups, {scores['covered'].mean():.0%} of the 95% "
        "intervals of the group's quantities held the truth."
    )
    verdict = Verdict(done.converged and not done.failed, headline, details)
    figure = style.save(plots.recovered_plot(scores), folder / "recovered")
    sections = [
        Section(
            "The group",
            [
                Table(summary, "On the unconstrained scale."),
                picture(figure, "Each group's mean and 95% HDI, sorted. The line is the truth."),
            ],
        ),
        Section("The people", [Table(people, "The error of posterior means, unconstrained.")]),
        Section("Methods", [simulations.methods(len(done.records))]),
    ]
    tables = {"recovery": scores, "recovery_summary": summary, "recovery_people": people}
    shown = summary.drop(columns=["coverage_low", "coverage_high"])
    return Results(verdict, tables, done.failed, done.converged, shown).write(
        folder, "recover-group", f"Recovery of a group: {simulations.model.label}", sections
    )
