"""One ensemble of the tempered sampler: annealing from the prior, tuning, and blocks of steps.

Each function takes an ensemble and a random generator and returns a new ensemble.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import softmax

from samplers import ladder, moves, steps
from samplers.ladder import Pool
from samplers.target import Array, State, Target, concatenate, evaluate, start_from_prior

BLOCK = 128
"""Steps between one look at the chains and the next."""

# Annealing is what finds the modes. With a quarter of this effort, it lost one for several people.
_PARTICLES = 2048
_KEPT_EACH_STAGE = 0.5  # Of the particles' effective number.
_FRESH_DRAWS = 2  # For each particle at each stage, on average, unless that takes too many steps.
_STEPS_A_STAGE = (4, 24)

_POOL = 2 * _PARTICLES
_PACKED_POOL = 512
_EASY = 0.3  # If this share of draws from the mixture is accepted, no hotter rung is needed.


class Ensemble(NamedTuple):
    """Everything that carries forward."""

    chains: State  # Rung by rung, coldest first. While annealing, the particles.
    betas: Array  # (rungs,)
    past: moves.Past
    pool: Pool
    hottest: float
    """The coldest temperature at which annealing found the mixture a good stand-in for the target."""
    blocks: int
    evaluations: int
    n_nan: int


class Block(NamedTuple):
    """What the coldest rung did during some steps."""

    history: State  # With leading axes (steps, chains).
    acceptance: Array  # (chains,)


def _layer(beta: float, state: State) -> Pool:
    return Pool(np.array([beta]), state.points[None], state.log_likelihood[None])


def begin(target: Target, rng: Generator) -> Ensemble:
    state, evaluations, n_nan = start_from_prior(target, rng, _POOL)
    pool = _layer(0.0, state)
    past = moves.learn(pool.points, 16, rng)
    return Ensemble(state, pool.betas, past, pool, 0.0, 0, evaluations, n_nan)


def _next_beta(beta: float, log_likelihood: Array) -> float:
    """The coldest temperature whose importance weights keep half of the sample's worth."""

    def surplus(log_step: float) -> float:
        weights = softmax(np.exp(log_step) * log_likelihood)
        return float(1 / np.sum(weights**2) / len(weights) - _KEPT_EACH_STAGE)

    if surplus(np.log(1 - beta)) >= 0:
        return 1.0
    if surplus(-600.0) <= 0:
        return beta + np.exp(-600.0)
    return float(beta + np.exp(brentq(surplus, -600.0, np.log(1 - beta), xtol=1e-3)))


def anneal(ensemble: Ensemble, target: Target, rng: Generator, hurry: bool = False) -> Ensemble:
    """One stage of sequential Monte Carlo: reweight, resample, learn the moves, and move.

    With `hurry`, the stage goes straight to the posterior and takes few steps.
    """
    before, previous = ensemble.chains, float(ensemble.betas[0])
    betas = np.array([1.0 if hurry else _next_beta(previous, before.log_likelihood)])
    sample = before.take(ladder.resample((betas[0] - previous) * before.log_likelihood, _POOL, rng))
    past = moves.learn(sample.points[None], 16, rng)
    particles = sample.take(np.arange(_PARTICLES))
    history: list[State] = []
    fresh, offered, n_nan = 0, 0, 0
    fewest, most = _STEPS_A_STAGE
    while len(history) < fewest or (
        len(history) < most and fresh < _FRESH_DRAWS * _PARTICLES and not hurry
    ):
        visited, made, moved, nans = steps.run(target, particles, betas, past, 1, rng)
        history.append(State(*(part[0] for part in visited)))
        fresh += int(np.sum(moved[made == moves.MIXTURE]))
        offered += int(np.sum(made == moves.MIXTURE))
        n_nan += nans
    after = concatenate([history[-1], history[(len(history) - 1) // 2]])
    easy = previous == 0 or (ensemble.hottest == previous and fresh > _EASY * offered)
    pool = _layer(betas[0], after)
    return ensemble._replace(
        chains=after,
        betas=betas,
        past=past,
        pool=pool if previous == 0 else pool.above(ensemble.pool),
        hottest=float(betas[0]) if easy else ensemble.hottest,
        evaluations=ensemble.evaluations + len(history) * _PARTICLES,
        n_nan=ensemble.n_nan + n_nan,
    )


def tune(
    ensemble: Ensemble, target: Target, n_chains: int, hottest: float, rng: Generator
) -> Ensemble:
    """Choose the ladder and learn each rung's moves, which then stay as they are."""
    betas = ladder.tune(ensemble.pool, hottest, rng)
    layers = ladder.regrid(ensemble.pool, betas, rng)
    chains = evaluate(target, np.concatenate(layers.points[:, np.arange(n_chains) % _POOL]))
    return ensemble._replace(
        chains=chains,
        betas=betas,
        past=moves.learn(layers.points, 32 if ensemble.blocks else 16, rng),
        pool=layers.above(ensemble.pool),
        evaluations=ensemble.evaluations + len(chains.points),
    )


def advance(ensemble: Ensemble, target: Target, rng: Generator) -> tuple[Ensemble, Block]:
    """A block of steps on every rung. The pool takes in a share of what the rungs visit."""
    chains = State(*(part.copy() for part in ensemble.chains))
    n_rows, n_rungs = len(chains.points), len(ensemble.betas)
    n_chains = n_rows // n_rungs
    history, _, moved, n_nan = steps.run(target, chains, ensemble.betas, ensemble.past, BLOCK, rng)

    # Later blocks count for more, so that the pool forgets where the chains began.
    pool = Pool(*(part.copy() for part in ensemble.pool))
    places = np.flatnonzero(rng.random(_POOL) < 2 / (ensemble.blocks + 16))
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
    return ensemble, Block(
        State(*(part[:, :n_chains] for part in history)), moved[:, :n_chains].mean(axis=0)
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
    return _with_pool_of(ensemble, _POOL)
