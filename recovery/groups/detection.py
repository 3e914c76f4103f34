"""The chance of detecting an effect, by the number of people and of trials."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import binomtest

from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator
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
from samplers.base.errors import InputError, require_kind
from samplers.hierarchy import Hierarchical

_WANTED = 0.8
_CAPTION = (
    "power is the share of simulated experiments whose 95% HDI excludes 0 on the side of the true "
    "effect, with its exact 95% interval. For a true effect of 0, either side counts, and is a "
    "false alarm. bf_over_3 is the share with a Bayes factor over 3 for an effect, and "
    "bf_under_third the share with one as strong against. mean_trials allows for any criterion."
)


def power(
    model: Model[Any],
    population: Population,
    design: Any = None,
    out: str | Path | None = None,
    *,
    people: int | Sequence[int] = (10, 20, 40),
    trials: int | Sequence[int] = (),
    replicates: int = 100,
    within: bool = False,
    criterion: int | None = None,
    shared: str | Iterable[str] = (),
    hyperpriors: Mapping[str, str] | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate experiments with conditions A and B, fit each, and count the effects found.

    Args:
        population: The true values, with the size of each effect.
        design: A `Design`, or a pair of them for A and B.
        people: The sizes to try. Each counts both conditions together.
        trials: The numbers to try, for a person in a condition. By default, the design's own.
        replicates: Experiments for each combination of those.
        within: Everyone is in both conditions, and starts afresh in each.
        criterion: A learner stops after this many correct choices in a row.
    """
    require_kind("population", population, Population, "recovery.Population(effects={'gamma0': 1})")
    if not population.effects:
        raise InputError("Power is for an effect. Give its size, as in --effect gamma0=0.5.")
    people, trials = (
        list(dict.fromkeys(each)) if isinstance(each, Iterable) else [each]
        for each in (people, trials)
    )
    if not people:
        raise InputError("Give at least one number of people.")
    first, sampler = Experiment.of(design, people[0], within, criterion), group_sampler(sampler)
    lengths = [first.with_trials(n) for n in trials] or [first]
    options = {"shared": shared, "hyperpriors": hyperpriors}
    cells = [
        Simulations(
            model,
            replace(each, people=n),
            population,
            list(population.effects),
            options,
            sampler,
            seed,
        )
        for each in lengths
        for n in people
    ]
    jobs = [cell.jobs(replicates) for cell in cells]
    asked = first.arguments() | options | {"people": people, "trials": trials, "model": model}
    asked |= {"population": population, "replicates": replicates, "seed": seed, "sampler": sampler}
    with Study("power", out, workers, overwrite, **asked) as study:
        done = Replicates.run(study, [job for same in zip(*jobs, strict=True) for job in same])
        if not done.records:
            return done.nothing(study, "power")
        return _report(done, cells, replicates, study.folder)


def _measures(rows: pd.DataFrame) -> dict[str, Any]:
    effect, above, below = rows["truth"].iloc[0], rows["hdi_low"] > 0, rows["hdi_high"] < 0
    detected = above if effect > 0 else below if effect < 0 else above | below
    interval = binomtest(int(detected.sum()), len(rows)).proportion_ci()
    return {
        "effect": effect,
        "replicates": len(rows),
        "power": detected.mean(),
        "power_low": interval.low,
        "power_high": interval.high,
        "bf_over_3": (rows["log_bayes_factor"] > math.log(3)).mean(),
        "bf_under_third": (rows["log_bayes_factor"] < -math.log(3)).mean(),
        "mean_estimate": rows["mean"].mean(),
        "interval_width": (rows["hdi_high"] - rows["hdi_low"]).median(),
        "mean_trials": rows["trials"].mean(),
        "converged": int(rows["converged"].sum()),
    }


def _report(done: Replicates, cells: Sequence[Simulations], n: int, folder: Path) -> Results:
    scores = done.quantities().drop(columns="rank")
    effects, rows = scores[scores["statistic"] == "effect"], []
    for cell in cells:
        own = effects[effects["replicate"].str.startswith(f"{cell.tag}replicate")]
        template = cell.experiment.designs[0].template(cell.model, generator(cell.seed))
        where = {"people": cell.experiment.people, "trials": len(template)}
        rows += [
            {"parameter": name, **where, **_measures(each)}
            for name, each in own.groupby("parameter", sort=False)
        ]
    table = pd.DataFrame(rows).sort_values(["parameter", "trials", "people"], ignore_index=True)
    headline, *others = (_finding(own) for _, own in table.groupby(["parameter", "trials"]))
    caveat = (
        "This holds for the true means and sds in the report's methods, and if the model is right."
    )
    verdict = Verdict(
        done.converged and not done.failed, headline, [*others, *done.census(), caveat]
    )
    figure = picture(style.save(plots.power_plot(table), folder / "power"), "With 95% intervals.")
    paragraph = (
        f"{cells[0].methods(n)} The same was done for each number of people and trials in the "
        "table. An effect counted as detected if its 95% highest-density interval excluded 0 on "
        "the true side."
    )
    sections = [
        Section("Power", [figure, Table(table, _CAPTION, latex="power")]),
        Section("Methods", [paragraph]),
    ]
    shown = table.drop(columns=["bf_under_third", "interval_width", "replicates"])
    return Results(
        verdict, {"power": table, "recovery": scores}, done.failed, done.converged, shown
    ).write(folder, "power", f"Power: {cells[0].model.label}", sections)


def _finding(rows: pd.DataFrame) -> str:
    enough = rows[rows["power"] >= _WANTED]
    row = enough.iloc[0] if len(enough) else rows.iloc[-1]
    chance = f"{row['power']:.0%} ({row['power_low']:.0%} to {row['power_high']:.0%})"
    setting = f"{row['people']} people and {row['trials']} trials"
    if row["effect"] == 0:
        return f"With {setting}, a false alarm for {row['parameter']} has a chance of {chance}."
    reach = "the fewest tried that reach" if len(enough) else "and no number tried reaches"
    return (
        f"With {setting}, an effect of {row['effect']:g} on {row['parameter']} is detected with a "
        f"chance of {chance}, {reach} {_WANTED:.0%}."
    )
