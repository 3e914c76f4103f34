"""Measures how the default sampler does on real people. docs/validation.md has the figures.

    python scripts/convergence_study.py converge A.csv B.csv C.csv:30   # `:30` takes the first 30
    python scripts/convergence_study.py effort A.csv --people 72
    python scripts/convergence_study.py repeat A.csv B.csv C.csv:30
    python scripts/convergence_study.py units A.csv B.csv C.csv:30

All but `converge` use `--people` of them, evenly spaced through the files. Category data get
the default AARM, and decoy data get adaptive gain.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from loky import get_reusable_executor
from scipy.stats import ks_2samp

import bayes_aarm as ba
from bayes_aarm import catalog

MOST_EFFORT = 30_000_000
"""Evaluations. Someone whose usual fit takes over a tenth of this gets fewer extra ensembles."""


def _fit(job: tuple[str, Any, int]) -> pd.DataFrame:
    source, trials, seed = job
    model = ba.AARM() if isinstance(trials, ba.Trials) else ba.Decoy()
    began = time.perf_counter()
    fit = ba.fit(model, trials, seed=seed, threads=1)
    seconds = time.perf_counter() - began
    rungs = max(map(len, fit.snapshot.facts["ladders"]))
    facts = {"evaluations": fit.snapshot.evaluations, "rungs": rungs, "modes": len(fit.modes)}
    return fit.summary().assign(
        source=source, seed=seed, seconds=seconds, **facts, runaway=fit.flags.get("runaway", 0)
    )


def fit_each(people: list[tuple[str, Any]], seeds: range) -> pd.DataFrame:
    jobs = [(source, trials, seed) for source, trials in people for seed in seeds]
    table = pd.concat(get_reusable_executor().map(_fit, jobs))
    return table.set_index(["source", "subject", "parameter"])


def converge(people: list[tuple[str, Any]]) -> None:
    fits = fit_each(people, range(1, 2)).groupby(["source", "subject"]).first()
    fits = fits.assign(
        one_rung=fits["rungs"] == 1, multimodal=fits["modes"] > 1, runaway=fits["runaway"] > 0.5
    )
    by_source = fits.groupby("source")
    print(
        by_source[["converged", "one_rung", "multimodal", "runaway"]]
        .sum()
        .assign(of=by_source.size())
    )
    print(by_source[["seconds", "evaluations"]].agg(["median", "max"]).round(1))
    print("Not converged:", list(fits.index[~fits["converged"]]))


def repeat(people: list[tuple[str, Any]]) -> None:
    """The spread of posterior means over five seeds, against the error that the fits report."""
    table = fit_each(people, range(1, 6))
    by_parameter = table.groupby(["source", "subject", "parameter"])
    squared = by_parameter["mean"].var() / by_parameter["mcse_mean"].agg(
        lambda error: np.mean(error**2)
    )
    print(np.sqrt(squared.groupby(["source", "subject"]).mean()).round(2).to_string())
    print(
        f"Spread / MCSE: root mean square {np.sqrt(squared.mean()):.2f}, largest "
        f"{np.sqrt(squared.max()):.2f}"
    )
    # With five seeds, an exact MCSE gives a ratio over 1.5 for 6.1% of parameters.
    print(
        f"Over 1.5: {(squared > 2.25).sum()} of {len(squared)}. All converged: "
        f"{table['converged'].all()}"
    )


def _against_more_effort(person: tuple[str, Any]) -> dict[str, Any]:
    usual = ba.fit(ba.AARM(), person[1], seed=1, threads=1)
    times = int(np.clip(MOST_EFFORT // usual.snapshot.evaluations, 2, 10))
    sampler = ba.Tempered(ensembles=2 * times, budget=3 * times * usual.snapshot.evaluations // 2)
    long = ba.fit(ba.AARM(), person[1], seed=2, sampler=sampler, threads=1)
    gaps = [
        ks_2samp(usual.draws[n].ravel(), long.draws[n].ravel(), method="asymp") for n in long.draws
    ]
    found = {
        "subject": person[1].subject,
        "converged": usual.converged,
        "long_converged": long.converged,
        "ensembles": sampler.ensembles,
        "effort": round(long.snapshot.evaluations / usual.snapshot.evaluations, 1),
        "gap": round(float(max(each.statistic for each in gaps)), 3),
    }
    print(found, flush=True)
    return found


def effort(people: list[tuple[str, Any]]) -> None:
    """The largest gap in any parameter's distribution function, from ten times the ensembles."""
    table = pd.DataFrame(get_reusable_executor().map(_against_more_effort, people))
    print(f"Over 0.06: {(table['gap'] > 0.06).sum()} of {len(table)}")
    print(table.describe().round(3))


def _contrast(first: pd.DataFrame, second: pd.DataFrame) -> None:
    gap = (first["mean"] - second["mean"]).dropna()
    table = pd.DataFrame(
        {"z": gap / np.hypot(first["mcse_mean"], second["mcse_mean"]), "in_sd": gap / second["sd"]}
    )
    worst = table.abs().groupby(["source", "subject"]).max()
    print(
        worst.join(second.groupby(["source", "subject"])[["runaway", "converged"]].first())
        .round(2)
        .to_string()
    )
    print(
        f"z: root mean square {np.sqrt((table['z'] ** 2).mean()):.2f}. Largest gap: "
        f"{worst['in_sd'].max():.2f} sd"
    )


def units(people: list[tuple[str, Any]]) -> None:
    """The unit-free parameters, before and after multiplying all features by 90."""
    scaled = [(source, replace(trials, features=90 * trials.features)) for source, trials in people]
    tables = fit_each(scaled, range(1, 2)), fit_each(people, range(1))
    _contrast(
        *(table[table.index.isin(["theta", "gamma0", "beta"], "parameter")] for table in tables)
    )


def main() -> None:
    studies = {study.__name__: study for study in (converge, effort, repeat, units)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--people", type=int, default=10)
    arguments = parser.parse_args()
    people = []
    for argument in arguments.files:
        path, _, first = argument.rpartition(":") if argument[-1].isdigit() else (argument, "", "")
        subjects = list(catalog.read(path, None, {})[0].values())[: int(first) if first else None]
        people += [(Path(path).stem, trials) for trials in subjects]
    if arguments.study != "converge":
        people = [people[int(place)] for place in np.linspace(0, len(people) - 1, arguments.people)]
    studies[arguments.study](people)


if __name__ == "__main__":
    main()
