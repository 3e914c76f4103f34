"""The rivals on the classic designs: the tables of docs/validation.md.

    python scripts/rival_designs.py [--errors FILE]

FILE has the columns type, block and error, for the six types over 16 blocks of 16 trials (Nosofsky
et al. 1994, Table 1). With it, each model gets a sum of squared errors, and is also fitted to them.
"""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayes_aarm as ba
from bayes_aarm.core.parameters import Values
from bayes_aarm.tasks.category.designs import DESIGNS
from samplers.base.target import Array
from samplers.maximise import Box, maximise


def orders(design: str, n: int, trials: int | None = None, seed: int = 0) -> list[ba.Trials]:
    build, usual = DESIGNS[design]
    rng = np.random.default_rng(seed)
    return [build(trials or usual, rng) for _ in range(n)]


def accuracy(model: Any, values: Values, runs: list[ba.Trials]) -> Array:
    """(orders, parameter sets, trials): the probability of a correct choice."""
    taught = [model.pointwise(values, replace(run, choice=run.feedback)) for run in runs]
    return np.exp([each["choices"] for each in taught])


def at(model: Any, data: ba.Trials, given: Mapping[str, Any]) -> Values:
    """The model's example, with c for features from 0 to 1 whatever their spread."""
    typical = {name: v for name, v in getattr(model, "typical", {}).items() if name == "c"}
    return model.space(data).values(model.example(data) | typical | dict(given))


def six_types(model: Any, values: Values, types: list[list[ba.Trials]]) -> Array:
    """(parameter sets, 6, 16): the error in each block."""
    means = np.stack([accuracy(model, values, runs).mean(axis=0) for runs in types], axis=1)
    return 1 - means.reshape(len(means), 6, 16, 16).mean(axis=3)


def best_fit(model: Any, people: Array) -> Values:
    """The least squares over 6 orders of each type. It is scored on other orders."""
    types = [orders(f"shepard-{kind}", 6, 256, seed=1) for kind in range(1, 7)]
    space, rng = model.space(types[0][0]), np.random.default_rng(0)

    def closeness(points: Array) -> Array:
        errors = six_types(model, space.constrain(points), types)
        return -100 * np.sum((errors - people) ** 2, axis=(1, 2))

    guesses = space.sample_prior(rng, 512)
    middle, spread = np.median(guesses, axis=0), guesses.std(axis=0)
    box = Box(middle - 5 * spread, middle + 5 * spread, spread)
    return space.constrain(maximise(closeness, guesses, box, rng, 4).point[None])


def show_six_types(path: str | None) -> None:
    types = [orders(f"shepard-{kind}", 400, 256) for kind in range(1, 7)]
    people = None
    if path:
        table = pd.read_csv(path).pivot(index="type", columns="block", values="error")
        people = table.to_numpy()[:, :16]

    def row(name: str, errors: Array, note: str = "") -> None:
        means = " | ".join(f"{error:.3f}" for error in errors.mean(axis=1))
        squares = "" if people is None else f"{np.sum((errors - people) ** 2):.3f}"
        print(f"| {name} | {means} | {squares} | {note}", flush=True)

    print("| six types | I | II | III | IV | V | VI | SSE |")
    for model in (ba.ALCOVE(nodes="all"), ba.ALCOVE(), ba.SUSTAIN(), ba.GCM(), ba.Prototype()):
        row(model.label, six_types(model, at(model, types[0][0], {}), types)[0])
    if people is None:
        return
    row("people", people)
    fitted: list[Any] = [ba.ALCOVE(), ba.SUSTAIN()]
    # With separate memories, these four contain all of the paper's 36 models.
    for variant in ("competitive-lasso", "competitive-ridge", "norm-below-one", "norm-above-one"):
        # People differed in which feature played which part, so no feature starts ahead.
        even = {"share0": [1 / 3] * 3} if variant.startswith("norm") else {}
        fitted.append(ba.AARM(variant, "separate", shared_alpha0=True, fixed=even))
    fitted.append(fitted[2].freeing(["scaling"]))
    for model in fitted:
        values = best_fit(model, people)
        estimates = model.space(types[0][0]).columns(values)
        note = ", ".join(f"{name} {value[0]:.3g}" for name, value in estimates.items())
        row(f"{model.label}, fitted", six_types(model, values, types)[0], note)


def show_five_four() -> None:
    runs = orders("five-four", 100)
    print("| 5-4 | 1110 | 1010 |")
    for model in (ba.GCM(), ba.Prototype(), ba.SUSTAIN(), ba.ALCOVE()):
        correct = accuracy(model, at(model, runs[0], {}), runs)[:, 0]
        shown = np.array([run.features for run in runs])
        means = [correct[(shown == x).all(axis=2)].mean() for x in ([1, 1, 1, 0], [1, 0, 1, 0])]
        print(f"| {model.label} | {means[0]:.2f} | {means[1]:.2f} |")


def show_filtration() -> None:
    designs = [orders(name, 100) for name in ("filtration", "condensation")]
    cases: list[tuple[Any, dict[str, float]]] = [
        (ba.ALCOVE(), {}),
        (ba.SUSTAIN(), {}),
        (ba.ALCOVE(), {"lambda_alpha": 0}),
        (ba.GCM(), {}),
    ]
    print("| | filtration | condensation |")
    for model, given in cases:
        means = [accuracy(model, at(model, runs[0], given), runs).mean() for runs in designs]
        print(f"| {model.label} {given or ''} | {means[0]:.2f} | {means[1]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--errors")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        show_five_four()
        show_filtration()
        show_six_types(arguments.errors)


if __name__ == "__main__":
    main()
