"""Finding the posterior from the prior, by sequential Monte Carlo.

A narrow mode can hold a thousandth of the mass while the target is hot, and most of it in the end.
Resampling would lose its few particles on the way. So further chains are kept wherever the density
is high and the particles are few. These local chains make no jumps, and the mixture that the
particles draw from is fitted to them too, so particles enter the mode as soon as it has mass.
"""

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import softmax

from samplers.base import mixture
from samplers.base.target import Array, State, Target, concatenate, start_from_prior
from samplers.tempering import ladder, moves, steps
from samplers.tempering.ensemble import POOL, Ensemble
from samplers.tempering.ladder import Pool

# With fewer particles or fresh draws, or longer stages, annealing lost modes of real people.
_PARTICLES = POOL // 2
_FRESH_DRAWS = 1.6  # A particle's average at each stage, unless that takes too many steps.
_FEWEST_STEPS, _MOST_STEPS = 3, 24
_KEPT_EACH_STAGE = 0.5  # Of the particles' effective number.
_EASY = 0.3  # If this share of draws from the mixture is accepted, no hotter rung is needed.

LOCAL_CHAINS, _LOCAL_STEPS = 256, 12
LOCAL_MOVES = np.array([0.3, 0.35, 0.0, 0.35])
_POPULATED = 0.02  # A component with this share of the particles needs no local chains.
_MOST_EXTRA_STAGES = 6
_PATCH_CHAINS, _PATCH_STEPS = 128, 48
_SMALL_SHIFT = 0.1  # Of the mean, in sd. It ends the extra stages.

STAGE_COST = _MOST_STEPS * _PARTICLES + _LOCAL_STEPS * LOCAL_CHAINS
"""The most evaluations that a stage takes."""


def _layer(beta: float, state: State) -> Pool:
    return Pool(np.array([beta]), state.points[None], state.log_likelihood[None])


def begin(target: Target, rng: Generator) -> Ensemble:
    state, evaluations, n_nan = start_from_prior(target, rng, POOL)
    pool = _layer(0.0, state)
    proposals = moves.learn([state], pool.betas, 16, rng)
    return Ensemble(
        state, state.take(slice(0)), pool.betas, proposals, pool, 0.0, 0, evaluations, n_nan
    )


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


def _place_local_chains(ensemble: Ensemble, sample: Array, beta: float) -> State:
    """Two chains at each of the points that the populated components explain worst.

    `sample` indexes the particles that resampling kept.
    """
    known = concatenate([ensemble.chains, ensemble.local_chains])
    log_q, shares, _ = mixture.log_density(ensemble.proposals.mixtures, known.points)
    populated = shares[sample].mean(axis=0) > _POPULATED
    excess = (
        known.log_prior + beta * known.log_likelihood - log_q - np.log(shares @ populated + 1e-300)
    )
    return _at_the_highest(known, excess, LOCAL_CHAINS)


def _at_the_highest(state: State, excess: Array, n_chains: int) -> State:
    distinct = np.unique(excess, return_index=True)[1]
    return state.take(np.resize(distinct[-n_chains // 2 :], n_chains))


def patch(ensemble: Ensemble, target: Target, seen: State, turns: int, rng: Generator) -> Ensemble:
    """Send local chains to explore those of the `seen` points at which a chain would stick.

    They give the next mixture enough points to find the shape of a thin ridge or a small mode.
    """
    sample, cold, n_nan = ensemble.pool.state(0, target), np.ones(1), ensemble.n_nan
    local = ensemble.local_chains
    local = local.take(rng.permutation(len(local.points))[:_PATCH_CHAINS])
    for _ in range(turns):
        proposals = moves.learn([sample], cold, 32, rng, local)
        log_q = mixture.log_density(proposals.mixtures, seen.points)[0]
        more = _at_the_highest(seen, seen.log_prior + seen.log_likelihood - log_q, _PATCH_CHAINS)
        n_nan += steps.run(target, more, cold, proposals, _PATCH_STEPS, rng, LOCAL_MOVES)[3]
        local = concatenate([local, more])
    evaluations = ensemble.evaluations + turns * _PATCH_STEPS * _PATCH_CHAINS
    return ensemble._replace(local_chains=local, evaluations=evaluations, n_nan=n_nan)


def anneal(ensemble: Ensemble, target: Target, rng: Generator, cut_short: bool = False) -> Ensemble:
    """One stage: reweight, resample, place the local chains, learn the moves, and move.

    With `cut_short`, the stage goes straight to the posterior and takes few steps.
    """
    before, previous = ensemble.chains, float(ensemble.betas[0])
    beta = 1.0 if cut_short else _next_beta(previous, before.log_likelihood)
    kept = ladder.resample((beta - previous) * before.log_likelihood, POOL, rng)
    local_chains = _place_local_chains(ensemble, kept, beta)
    return _move(ensemble, target, beta, before.take(kept), local_chains, rng, cut_short)


def equilibrate(
    ensemble: Ensemble, target: Target, local_chains: State, rng: Generator
) -> Ensemble:
    """Stages at the posterior, in which the particles spread to the local chains."""
    for stage in range(_MOST_EXTRA_STAGES):
        sample = ensemble.chains.take(rng.permutation(POOL))
        ensemble = _move(ensemble, target, 1.0, sample, local_chains, rng)
        now = ensemble.chains.points
        shift = np.abs(now.mean(axis=0) - sample.points.mean(axis=0)) / now.std(axis=0)
        if stage and shift.max() < _SMALL_SHIFT:
            break
    return ensemble


def _move(
    ensemble: Ensemble,
    target: Target,
    beta: float,
    sample: State,
    local_chains: State,
    rng: Generator,
    cut_short: bool = False,
) -> Ensemble:
    previous, betas = float(ensemble.betas[0]), np.array([beta])
    n_nan = steps.run(
        target, local_chains, betas, ensemble.proposals, _LOCAL_STEPS, rng, LOCAL_MOVES
    )[3]
    proposals = moves.learn([sample], betas, 16, rng, local_chains)

    particles = sample.take(np.arange(_PARTICLES))
    history: list[State] = []
    fresh = offered = 0
    while len(history) < (
        _MOST_STEPS if fresh < _FRESH_DRAWS * _PARTICLES and not cut_short else _FEWEST_STEPS
    ):
        weights = moves.weights_for(fresh / offered if offered else _EASY)
        visited, made, moved, nans = steps.run(target, particles, betas, proposals, 1, rng, weights)
        history.append(State(*(part[0] for part in visited)))
        fresh += int(np.sum(moved[made == moves.MIXTURE]))
        offered += int(np.sum(made == moves.MIXTURE))
        n_nan += nans
    after = concatenate([history[-1], history[(len(history) - 1) // 2]])
    easy = previous == 0 or (ensemble.hottest == previous and fresh > _EASY * offered)
    pool = _layer(betas[0], after)
    return ensemble._replace(
        chains=after,
        local_chains=local_chains,
        betas=betas,
        proposals=proposals,
        pool=pool if previous == 0 else pool.above(ensemble.pool),
        hottest=float(betas[0]) if easy else ensemble.hottest,
        evaluations=ensemble.evaluations + len(history) * _PARTICLES + _LOCAL_STEPS * LOCAL_CHAINS,
        n_nan=ensemble.n_nan + n_nan,
    )
