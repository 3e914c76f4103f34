"""Simulation-based calibration of a group's fit (Talts et al. 2018)."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.plots import style
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.group_fit import group_sampler
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from recovery import plots
from recovery.groups.experiment import Experiment
from recovery.groups.replicates import Replicates, Simulations
from recovery.ranks import FALSE_ALARMS, uniformity
from recovery.replicates import RANKED_DRAWS
from samplers.hierarchy import Hierarchical


def calibrate_group(
    model: Model[Any],
    replicates: int = 200,
    design: Any = None,
    out: str | Path | None = None,
    *,
    people: int = 12,
    effects: Sequence[str] = (),
    within: bool = False,
    criterion: int | None = None,
    shared: str | Iterable[str] = (),
    correlated: str | Iterable[Any] = (),
    hyperpriors: Mapping[str, str] | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Check that a group's posterior means what it says. `verdict.good` is whether it passed.

    Each group is drawn from the prior. `effects` names the parameters in which conditions A and B
    may differ. The other arguments are as in `power` and `fit_group`.
    """
    experiment, sampler = Experiment.of(design, people, within, criterion), group_sampler(sampler)
    effects = [effects] if isinstance(effects, str) else list(effects)
    options = {"shared": shared, "correlated": correlated, "hyperpriors": hyperpriors}
    simulations = Simulations(model, experiment, None, effects, options, sampler, seed)
    jobs = simulations.jobs(replicates)
    asked = experiment.arguments() | options | {"effects": effects, "replicates": replicates}
    with Study(
        "calibrate-group", out, workers, overwrite, **asked, model=model, seed=seed, sampler=sampler
    ) as study:
        done = Replicates.run(study, jobs)
        if not done.records:
            return done.nothing(study, "calibrate-group")
        return _report(done, simulations, study.folder)


def _report(done: Replicates, simulations: Simulations, folder: Path) -> Results:
    ranks = pd.DataFrame(
        {"replicate": name, "parameter": quantity, "rank": rank}
        | {"n_draws": RANKED_DRAWS, "converged": record["converged"]}
        for name, record in done.records.items()
        for quantity, rank in [
            *((row["quantity"], row["rank"]) for row in record["quantities"]),
            *record["ranks"].items(),
        ]
    )
    groups = ranks.groupby("parameter", sort=False)["rank"]
    test = uniformity({str(name): rows.to_numpy() for name, rows in groups}, RANKED_DRAWS)
    table = pd.DataFrame(test.p_values.items(), columns=["parameter", "p_value"])
    table["passed"] = table["p_value"] >= test.limit
    coverage = done.quantities().groupby("quantity")["covered"].mean()
    table["coverage"] = table["parameter"].map(coverage)
    headline = (
        f"CALIBRATION FAILED for {', '.join(test.failures)}."
        if test.failures
        else f"Calibration passed: the ranks of all {len(table)} quantities are consistent with "
        "uniform."
    )
    limits = (
        f"With {len(done.records)} replicates, an error of up to {test.high.max():.2f} in a "
        f"posterior probability can go unseen. A correct sampler fails this test "
        f"{FALSE_ALARMS:.0%} of the time."
    )
    verdict = Verdict(not test.failures and not done.failed, headline, [*done.census(), limits])
    figure = plots.rank_plot(test, {name: style.literal(name) for name in test.curves})
    parts: list[Any] = [
        picture(
            style.save(figure, folder / "ranks"),
            "Rank ECDFs less the uniform one, in simultaneous 95% bands.",
        ),
        Table(
            table, f"A quantity fails if p is under {test.limit:.4f}. Coverage is of the 95% HDI."
        ),
    ]
    paragraph = (
        f"{simulations.methods(len(done.records))} Ranks were tested as in Säilynoja, Bürkner & "
        "Vehtari (2022)."
    )
    tables = {"ranks": ranks, "calibration": table}
    return Results(verdict, tables, done.failed, done.converged and verdict.good, table).write(
        folder,
        "calibrate-group",
        f"Calibration of a group: {simulations.model.label}",
        [Section("Ranks", parts), Section("Methods", [paragraph])],
    )
