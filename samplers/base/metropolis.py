"""The Metropolis-Hastings decisions, written once for every move and sampler."""

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array, State
from samplers.compute.jit import kernel


@kernel
def accept(current: State, proposed: State, betas: Array, threshold: Array, moved: Array) -> int:
    """Overwrite the rows of `current` whose proposal is accepted.

    Row i targets prior × likelihood ** betas[i]. `threshold` is log(uniform) less the log of the
    Hastings factor. `moved` receives which rows moved. Returns how many proposals were NaN,
    and so rejected.
    """
    n_nan = 0
    for i in range(len(betas)):
        moved[i] = False
        if proposed.log_prior[i] == -np.inf:
            continue
        gain = proposed.log_prior[i] - current.log_prior[i]
        gain += betas[i] * (proposed.log_likelihood[i] - current.log_likelihood[i])
        if not gain < np.inf:
            n_nan += 1
        elif threshold[i] < gain:
            moved[i] = True
            for j in range(current.points.shape[1]):
                current.points[i, j] = proposed.points[i, j]
            current.log_prior[i] = proposed.log_prior[i]
            current.log_likelihood[i] = proposed.log_likelihood[i]
    return n_nan


@kernel
def swap(state: State, betas: Array, n_chains: int, step: int, rng: Generator) -> None:
    """Offer exchanges between neighbouring rungs, even and odd pairs in turn (Syed et al. 2022).

    Rows go rung by rung. A chain exchanges only with its own hotter and colder selves, so chains
    stay independent and their diagnostics mean what they say.
    """
    points, log_prior, log_likelihood = state
    for rung in range(step % 2, len(betas) // n_chains - 1, 2):
        for cold in range(rung * n_chains, (rung + 1) * n_chains):
            hot = cold + n_chains
            gain = (betas[cold] - betas[hot]) * (log_likelihood[hot] - log_likelihood[cold])
            if -rng.standard_exponential() < gain:
                for j in range(points.shape[1]):
                    points[cold, j], points[hot, j] = points[hot, j], points[cold, j]
                log_prior[cold], log_prior[hot] = log_prior[hot], log_prior[cold]
                log_likelihood[cold], log_likelihood[hot] = (
                    log_likelihood[hot],
                    log_likelihood[cold],
                )
