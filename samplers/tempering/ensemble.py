"""One ensemble of the tempered sampler: its state, its tuning, and blocks of steps.

Each function takes an ensemble and a random generator and returns a new ensemble.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array, State, Target, evaluate
from samplers.tempering import ladder, moves, steps
from samplers.tempering.ladder import Pool

BLOCK = 128
"""Steps between one look at the chains and the next."""
POOL = 4096
"""Points in the sample at each temperature."""
_PACKED_POOL = 512
_MOST_ACCEPTANCE = 0.3  # Local moves keep a third of the steps, since only they follow thin ridges.


class Ensemble(NamedTuple):
    """Everything that carries forward."""

    chains: State  # Rung by rung, coldest first. While annealing, the particles.
    local_chains: State  # See `annealing`.
    betas: Array  # (rungs,)
    proposals: moves.Proposals
    pool: Pool
    hottest: float
    """The coldest temperature down to which the mixture was a good stand-in for the target."""
    blocks: int
    evaluations: int
    n_nan: int
    weights: Array = moves.WEIGHTS
    """The chance of each move."""


class Block(NamedTuple):
    """What the coldest rung did during some steps."""

    history: State  # With leading axes (steps, chains).
    acceptance: Array  # (chains,)
    fresh: float
    """The share of draws from the mixture that were accepted."""


def tune(
    ensemble: Ensemble, target: Target, n_chains: int, hottest: float, rng: Generator
) -> Ensemble:
    """Choose the ladder, learn each rung's moves and try them out. They then stay as they are."""
    betas = ladder.tune(ensemble.pool, hottest, rng)
    layers = ladder.regrid(ensemble.pool, betas, rng)
    samples = [layers.state(rung, target) for rung in range(len(betas))]
    chains = evaluate(target, np.concatenate(layers.points[:, np.arange(n_chains) % POOL]))
    ensemble = ensemble._replace(
        chains=chains,
        betas=betas,
        proposals=moves.learn(
            samples, betas, 32 if ensemble.blocks else 16, rng, ensemble.local_chains, lasting=True
        ),
        pool=layers.above(ensemble.pool),
        evaluations=ensemble.evaluations + len(chains.points),
        weights=moves.WEIGHTS,
    )
    ensemble, trial = advance(ensemble, target, rng)
    return ensemble._replace(weights=moves.weights_for(min(trial.fresh, _MOST_ACCEPTANCE)))


def advance(ensemble: Ensemble, target: Target, rng: Generator) -> tuple[Ensemble, Block]:
    """A block of steps on every rung. The pool takes in a share of what the rungs visit."""
    chains = State(*(part.copy() for part in ensemble.chains))
    n_rows, n_rungs = len(chains.points), len(ensemble.betas)
    n_chains = n_rows // n_rungs
    history, made, moved, n_nan = steps.run(
        target, chains, ensemble.betas, ensemble.proposals, BLOCK, rng, ensemble.weights
    )

    # Later blocks count for more, so that the pool forgets where the chains began.
    pool = Pool(*(part.copy() for part in ensemble.pool))
    places = np.flatnonzero(rng.random(POOL) < 2 / (ensemble.blocks + 16))
    times, columns = rng.integers(BLOCK, size=len(places)), rng.integers(n_chains, size=len(places))
    rows = np.arange(n_rungs)[:, None] * n_chains + columns
    pool.points[:n_rungs, places] = history.points[times, rows]
    pool.log_likelihood[:n_rungs, places] = history.log_likelihood[times, rows]

    ensemble = ensemble._replace(
        chains=chains,
        pool=pool,
        blocks=ensemble.blocks + 1,
        evaluations=ensemble.evaluations + BLOCK * n_rows,
        n_nan=ensemble.n_nan + n_nan,
    )
    made, moved = made[:, :n_chains], moved[:, :n_chains]
    return ensemble, Block(
        State(*(part[:, :n_chains] for part in history)),
        moved.mean(axis=0),
        float(moved[made == moves.MIXTURE].mean()),
    )


def _with_pool_of(ensemble: Ensemble, size: int) -> Ensemble:
    betas, points, log_likelihood = ensemble.pool
    if points.shape[1] == size:
        return ensemble
    rows = np.arange(size) % points.shape[1]
    return ensemble._replace(pool=Pool(betas, points[:, rows], log_likelihood[:, rows]))


def packed(ensemble: Ensemble) -> Ensemble:
    """A converged ensemble with most of its pool dropped, which would fill most of its file."""
    return _with_pool_of(ensemble, _PACKED_POOL)


def unpacked(ensemble: Ensemble) -> Ensemble:
    return _with_pool_of(ensemble, POOL)
