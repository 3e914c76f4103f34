"""Calibration, false alarms and the gain from pooling, on small groups. See docs/validation.md.

python scripts/group_studies.py OUT STUDY REPLICATES [BUDGET]
"""

import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import bayes_aarm as ba
import recovery
from samplers.hierarchy import Hierarchy

MODEL = ba.AARM("unconstrained", "none", shared_alpha0=True, fixed={"theta": 1, "nu": 1})
SHORT, USUAL, LONG = (ba.Design("shepard-1", trials, 4) for trials in (16, 32, 96))
# The mean lies far from the prior's middle, where a prior pulls hardest.
NULL: dict[str, Any] = {"means": {"gamma0": 0.1}, "effects": {"gamma0": 0}}


def calibration(replicates: int, **running: Any) -> Any:
    return recovery.calibrate_group(
        MODEL, replicates, USUAL, people=6, effects=["gamma0"], **running
    )


def planted(replicates: int, **running: Any) -> Any:
    """People are simulated with each sd taken for a variance, and fitted as usual."""
    right = Hierarchy.sample_people

    def wrong(hierarchy: Hierarchy, population: Any, rng: Any) -> Any:
        powers = [0.5 if name.startswith("sd[") else 1 for name in hierarchy.names]
        return right(hierarchy, population**powers, rng)

    with patch.object(Hierarchy, "sample_people", wrong):
        return calibration(replicates, **running | {"workers": ba.Workers(jobs=1)})


def null(replicates: int, **running: Any) -> Any:
    population = recovery.Population(**NULL)
    return recovery.power(MODEL, population, USUAL, people=8, replicates=replicates, **running)


def null_unequal(replicates: int, **running: Any) -> Any:
    population, designs = recovery.Population(**NULL), (SHORT, LONG)
    return recovery.power(MODEL, population, designs, people=8, replicates=replicates, **running)


def null_within(replicates: int, **running: Any) -> Any:
    population = recovery.Population(**NULL, taus={"gamma0": 0.75})
    return recovery.power(
        MODEL, population, USUAL, people=6, within=True, replicates=replicates, **running
    )


def pooling(replicates: int, **running: Any) -> Any:
    return recovery.recover_group(
        MODEL, replicates, None, USUAL, people=12, separate=True, **running
    )


STUDIES = {f.__name__: f for f in (calibration, planted, null, null_unequal, null_within, pooling)}


def main(out: str, study: str, replicates: str, budget: str = "10000000") -> None:
    sampler = ba.Hierarchical(budget=int(budget))
    results = STUDIES[study](int(replicates), out=Path(out, study), sampler=sampler)
    print(study, results.highlights.round(3).to_string(index=False), results.verdict, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
