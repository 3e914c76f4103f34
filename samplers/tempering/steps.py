"""The inner loop of the tempered sampler: propose, evaluate, accept, swap.

The loop is written once. It is compiled together with a target that offers a kernel, and runs as
Python for any other, with the same draws either way.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from samplers.base.metropolis import accept, swap
from samplers.base.target import Array, State, Target, evaluate
from samplers.compute.jit import kernel, specialise
from samplers.tempering.moves import WEIGHTS, Proposals, propose


def _loop(
    target: Any,
    chains: State,
    betas: Array,
    proposals: Proposals,
    weights: Array,
    rng: Generator,
    history: State,
    made: Array,
    moved: Array,
) -> int:
    n_chains, n_nan = len(betas) // len(proposals.archive), 0
    for step in range(len(made)):
        points, threshold = propose(rng, chains.points, proposals, weights, made[step])
        n_nan += accept(chains, evaluate(target, points), betas, threshold, moved[step])
        swap(chains, betas, n_chains, step, rng)
        _record(chains, history, step)
    return n_nan


@kernel
def _record(chains: State, history: State, step: int) -> None:
    for row in range(len(chains.points)):
        history.log_prior[step, row] = chains.log_prior[row]
        history.log_likelihood[step, row] = chains.log_likelihood[row]
        for j in range(chains.points.shape[1]):
            history.points[step, row, j] = chains.points[row, j]


def run(
    target: Target,
    chains: State,
    betas: Array,
    proposals: Proposals,
    n_steps: int,
    rng: Generator,
    weights: Array = WEIGHTS,
) -> tuple[State, Array, Array, int]:
    """Move `chains`, which go rung by rung, in place.

    Returns the states visited, the moves made and which were accepted, all with leading axes
    (steps, rows), and the number of NaN proposals.
    """
    n_rows = len(chains.points)
    history = State(*(np.empty((n_steps, *part.shape)) for part in chains))
    made, moved = np.empty((n_steps, n_rows), np.int64), np.empty((n_steps, n_rows), bool)
    rest = (
        chains,
        np.repeat(betas, n_rows // len(betas)),
        proposals,
        weights[None],
        rng,
        history,
        made,
        moved,
    )
    if compiled := getattr(target, "compiled", None):
        n_nan = specialise(_loop, evaluate=compiled.function)(compiled.data, *rest)
    else:
        n_nan = _loop(target, *rest)
    return history, made, moved, n_nan
