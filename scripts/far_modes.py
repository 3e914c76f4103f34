"""How often a narrow, far mode is missed: the figures of docs/validation.md.

    python scripts/far_modes.py 200 [--first 0] [--dimensions 8] [--modes 2] [--ratio 0.333]

Each run has a target of its own. What is not given is drawn for each.
"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from samplers import Tempered
from samplers.base.target import Array, Compiled, State
from samplers.compute.jit import kernel

PRIOR_SD, REACH, WIDEST, TOLERANCE = 4.0, 3.0, 0.5, 0.06


@kernel
def _evaluate(modes: tuple[Array, Array, Array], points: Array) -> State:
    centres, widths, weights = modes
    n, p = points.shape
    prior, density = np.zeros(n), np.full(n, -np.inf)
    for row in range(n):
        for j in range(p):
            prior[row] -= 0.5 * (points[row, j] / PRIOR_SD) ** 2
        for k in range(len(widths)):
            height = np.log(weights[k]) - p * np.log(widths[k])
            for j in range(p):
                height -= 0.5 * ((points[row, j] - centres[k, j]) / widths[k]) ** 2
            density[row] = np.logaddexp(density[row], height)
    return State(points, prior, density - prior)


class FarModes:
    """Normal modes on the corners of a regular simplex. The narrower a mode is, the heavier."""

    def __init__(self, rng: np.random.Generator, options: argparse.Namespace) -> None:
        p = int(options.dimensions or rng.integers(5, 13))
        k = int(options.modes or rng.integers(2, 5))
        ratios = np.sort([1, *rng.uniform(0.25, 1, k - 1)])
        if options.ratio:
            ratios = np.maximum(ratios, options.ratio)
            ratios[0] = options.ratio
        centres = (np.eye(k) - 1 / k) @ np.linalg.qr(rng.standard_normal((p, k)))[0].T
        self.centres = REACH * np.sqrt(p) * centres / np.linalg.norm(centres[0])
        self.ratio, self.weights = ratios[0], -np.sort(-rng.dirichlet(np.full(k, 2.0)))
        self.names = tuple(f"x{j}" for j in range(p))
        self.compiled = Compiled(_evaluate, (self.centres, WIDEST * ratios, self.weights))

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        return rng.normal(0, PRIOR_SD, (n, len(self.names)))

    def log_prior(self, points: Array) -> Array:
        return _evaluate(self.compiled.data, points).log_prior

    def log_likelihood(self, points: Array) -> Array:
        return _evaluate(self.compiled.data, points).log_likelihood


def one_run(number: int, options: argparse.Namespace) -> dict[str, Any]:
    target, began = FarModes(np.random.default_rng(number), options), time.process_time()
    run = Tempered(budget=4_000_000).sample(target, number)
    assert run.diagnosis is not None
    mode = np.argmax(run.draws.points @ target.centres.T, axis=2).ravel()
    weights = np.bincount(mode, minlength=len(target.weights)) / len(mode)
    return {
        "dimensions": len(target.names),
        "modes": len(weights),
        "ratio": target.ratio,
        "error": np.abs(weights - target.weights).max(),
        "converged": run.diagnosis.converged,
        "evaluations": run.evaluations,
        "seconds": time.process_time() - began,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--dimensions", type=int)
    parser.add_argument("--modes", type=int)
    parser.add_argument("--ratio", type=float)
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.runs)
    with threadpool_limits(1):
        runs = pd.DataFrame([one_run(number, options) for number in numbers], index=numbers)
    passed, right = runs["converged"], runs["error"] <= TOLERANCE
    print(runs[~(passed & right)].round(2).to_string())
    print(
        f"Of {len(runs)} runs, {(passed & right).sum()} converged rightly, "
        f"{(passed & ~right).sum()} passed with a wrong weight, and {(~passed).sum()} did not "
        f"converge. Medians: {runs['evaluations'].median():,.0f} evaluations, "
        f"{runs['seconds'].median():.1f} s."
    )


if __name__ == "__main__":
    main()
