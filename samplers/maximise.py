"""A global optimiser for batched functions with many local optima.

Many small CMA-ES searches (Hansen 2016) run side by side, and the worse half drops out at
intervals. They need no gradient and follow narrow ridges, and their proposals form one batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array

Function = Callable[[Array], Array]
_OFFSPRING = 16
_WEIGHTS = np.log(_OFFSPRING / 2 + 0.5) - np.log(np.arange(1, _OFFSPRING // 2 + 1))
_WEIGHTS /= _WEIGHTS.sum()
_EFFECTIVE_PARENTS = 1 / np.sum(_WEIGHTS**2)
_GENERATIONS = 12  # Between one halving and the next. Eventual winners nearly all lead by then.
_FINAL_GENERATIONS, _MOST_FINALS = 25, 10  # The last searches go on for blocks of this length,
_STALLED = 0.02  # until a block gains less than this.


class Box(NamedTuple):
    """Where to search. Each array is (p,)."""

    low: Array
    high: Array
    scale: Array
    """A typical distance between two guesses."""
    covariance: Array | None = None
    """The shape of a search's first steps, (p, p), if not that of `scale`."""


class Best(NamedTuple):
    points: Array  # (n, p), best first
    values: Array  # (n,)


class Maximum(NamedTuple):
    point: Array
    runner_up: float
    """The second-best value among the searches that were independent of each other."""


def _values(function: Function, points: Array) -> Array:
    values = function(points)
    return np.where(values < np.inf, values, -np.inf)


class _Searches:
    """The state of each search, along the first axis."""

    def __init__(self, function: Function, starts: Array, box: Box, step: Array | float) -> None:
        n, p = starts.shape
        self.function, self.box = function, box
        self.mean = np.clip(starts, box.low, box.high)
        self.best, self.value = self.mean.copy(), _values(function, self.mean)
        self.step = np.broadcast_to(step, n).astype(float)
        shape = np.diag(box.scale**2) if box.covariance is None else box.covariance
        self.covariance = np.tile(shape, (n, 1, 1))
        self.step_path, self.shape_path = np.zeros((2, n, p))

    def keep(self, rows: Array) -> None:
        for name in ("mean", "best", "value", "step", "covariance", "step_path", "shape_path"):
            setattr(self, name, getattr(self, name)[rows])

    def run(self, generations: int, rng: Generator) -> None:
        n, p = self.mean.shape
        rows = np.arange(n)[:, None]
        for _ in range(generations):
            floor = 1e-13 * np.einsum("nii->n", self.covariance)[:, None, None] * np.eye(p)
            white = rng.standard_normal((n, _OFFSPRING, p))
            moves = white @ np.linalg.cholesky(self.covariance + floor).transpose(0, 2, 1)
            order = self._select(self.mean[:, None] + self.step[:, None, None] * moves)
            self._adapt(moves[rows, order], white[rows, order])

    def _select(self, wanted: Array) -> Array:
        """Evaluate the offspring, note any new best, and return the better half in order."""
        n, _, p = wanted.shape
        points = np.clip(wanted, self.box.low, self.box.high)
        values = _values(self.function, points.reshape(-1, p)).reshape(n, -1)
        top = np.arange(n), values.argmax(axis=1)
        better = values[top] > self.value
        self.best[better], self.value[better] = points[top][better], values[top][better]
        outside = np.sum((wanted - points) ** 2, axis=2)
        return np.argsort(outside - values, axis=1)[:, : len(_WEIGHTS)]

    def _adapt(self, moves: Array, white: Array) -> None:
        """Update each mean, covariance and step size from the selected moves."""
        p, mass = self.mean.shape[1], _EFFECTIVE_PARENTS
        step_rate, path_rate = (mass + 2) / (p + mass + 5), (4 + mass / p) / (p + 4 + 2 * mass / p)
        rank_one = 2 / ((p + 1.3) ** 2 + mass)
        rank_many = min(0.9 - rank_one, 2 * (mass - 1.75 + 1 / mass) / ((p + 2) ** 2 + mass))
        usual_length = np.sqrt(p) * (1 - 1 / (4 * p) + 1 / (21 * p**2))
        move = _WEIGHTS @ moves
        self.mean = self.mean + self.step[:, None] * move
        self.step_path += (
            np.sqrt(step_rate * (2 - step_rate) * mass) * (_WEIGHTS @ white)
            - step_rate * self.step_path
        )
        self.shape_path += (
            np.sqrt(path_rate * (2 - path_rate) * mass) * move - path_rate * self.shape_path
        )
        self.covariance *= 1 - rank_one - rank_many
        self.covariance += rank_one * self.shape_path[:, :, None] * self.shape_path[:, None]
        self.covariance += rank_many * (moves.transpose(0, 2, 1) * _WEIGHTS) @ moves
        length = np.linalg.norm(self.step_path, axis=1) / usual_length
        growth = np.exp(np.minimum(step_rate / (1 + step_rate) * (length - 1), 1))
        self.step = np.clip(self.step * growth, 1e-9, 10)


def climb(
    function: Function, starts: Array, box: Box, step: float, generations: int, rng: Generator
) -> Array:
    """The best point of a search from each start."""
    searches = _Searches(function, starts, box, step)
    searches.run(generations, rng)
    return searches.best


def successive_halving(
    function: Function, starts: Array, box: Box, step: Array, rng: Generator, final: int = 2
) -> Best:
    """Search from every start, halving their number down to `final`. Those run to a stall."""
    searches = _Searches(function, starts, box, step)
    points, values = searches.best[:0], searches.value[:0]
    while len(searches.value) > final:
        searches.run(_GENERATIONS, rng)
        order = np.argsort(-searches.value, kind="stable")
        kept, out = np.split(order, [max(final, len(order) // 2)])
        points, values = np.r_[searches.best[out], points], np.r_[searches.value[out], values]
        searches.keep(kept)
    for _ in range(_MOST_FINALS):
        before = searches.value.copy()
        searches.run(_FINAL_GENERATIONS, rng)
        if not np.any(searches.value > before + _STALLED):
            break
    searches.keep(np.argsort(-searches.value, kind="stable"))
    return Best(np.r_[searches.best, points], np.r_[searches.value, values])


def maximise(
    function: Function, guesses: Array, box: Box, rng: Generator, n_searches: int
) -> Maximum:
    """Search from the best of many `guesses`, then again around the best points found."""
    guesses = np.clip(guesses, box.low, box.high)
    starts = guesses[np.argsort(-_values(function, guesses), kind="stable")[:n_searches]]
    first = successive_halving(function, starts, box, 0.06 * 10 ** rng.random(len(starts)), rng)
    # Redrawing some coordinates escapes the plateaus where a parameter has no effect.
    n = n_searches // 2
    starts = first.points[rng.integers(min(8, len(first.points)), size=n)]
    starts = np.where(rng.random(starts.shape) < 0.3, rng.choice(guesses, n), starts)
    second = successive_halving(function, starts, box, 0.03 * 16 ** rng.random(n), rng)
    winner = first if first.values[0] >= second.values[0] else second
    return Maximum(winner.points[0], float(first.values[1]))
