"""A person's likelihood with their own vector integrated out, by importance sampling."""

from typing import Any

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.lanes import WIDTH
from samplers.hierarchy.conditional import Normal
from samplers.hierarchy.learning import Learner, references_from
from samplers.hierarchy.person_moves import Plan, Scratch, bound, plan_of, prepare, propose, scratch
from samplers.hierarchy.surrogates import Surrogates
from samplers.hierarchy.target import Hierarchy, floored, log_likelihood

_PARTICLES = 2048  # For a surrogate that has to be learned.


def _loop(
    likelihoods: Any, normal: Normal, surrogate: Surrogates, plan: Plan, work: Scratch, out: Array
) -> None:
    slot, count = plan.surrogate[0], surrogate.size[0]
    prepare(surrogate, slot, normal, slot, work)
    for step in range(len(out)):
        propose(normal, slot, count, normal.means[0], plan, step, work)
        found = log_likelihood(likelihoods, plan.person[0], work.rows)
        for lane in range(WIDTH):
            out[step, lane] = found[lane] + work.shares[1, count, lane]


def log_marginal_likelihood(
    hierarchy: Hierarchy,
    person: int,
    population: Array,
    surrogate: Surrogates | None,
    particles: int,
    rng: Generator,
) -> Array:
    """(n, G) -> (n,). Before the log it is unbiased. A missing `surrogate` is learned."""
    n, q = len(population), len(hierarchy.sd_of)
    means = population[:, : hierarchy.n_coefficients] @ hierarchy.design[person].T
    if q == 0:
        values = log_likelihood(hierarchy.likelihoods, person, means)
        return np.where(np.isfinite(values), values, -np.inf)
    if surrogate is None:
        reference = references_from(hierarchy, population)[person]
        learner = Learner(hierarchy.likelihoods, person, reference, rng)
        surrogate = learner.refine(learner.anneal(_PARTICLES), _PARTICLES, 6)
    precision = np.linalg.inv(hierarchy.covariance(population))
    log_height = np.linalg.slogdet(precision)[1] / 2
    loop, data = bound(_loop, hierarchy.likelihoods)
    result, weights = np.empty(n), np.empty((particles, WIDTH))
    for first in range(0, n, WIDTH):
        rows = np.minimum(np.arange(first, first + WIDTH), n - 1)
        parts = means[rows, None], precision[rows], log_height[rows]
        normal = Normal(*(np.array(np.moveaxis(part, 0, -1), order="C") for part in parts))
        plan = plan_of(np.array([particles]), q, rng, person)
        # Zeros ask for jumps, and evenly spaced numbers give each component its due share of them.
        plan.uniform[..., 0] = 0
        plan.uniform[..., 1] = (np.arange(particles)[:, None] + rng.random(WIDTH)) / particles
        loop(data, normal, surrogate, plan, scratch(surrogate, normal), weights)
        logs = floored(weights)
        top = logs.max(axis=0)
        total = top + np.log(np.exp(logs - top).mean(axis=0))
        result[rows] = np.where(np.isfinite(weights).any(axis=0), total, -np.inf)
    return result
