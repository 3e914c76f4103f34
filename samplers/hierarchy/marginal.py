"""A person's likelihood with their own vector integrated out, by importance sampling."""

from typing import Any

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.jit import kernel
from samplers.compute.lanes import WIDTH
from samplers.hierarchy.conditional import Normal
from samplers.hierarchy.learning import Learner, references_from
from samplers.hierarchy.person_moves import Scratch, bound, prepare, propose, scratch
from samplers.hierarchy.sites import Sites
from samplers.hierarchy.target import Hierarchy, floored, log_likelihood

_PARTICLES = 2048  # For a site that has to be learned.


@kernel()
def _weigh(found: Array, count: int, log_mass: Array, work: Scratch, out: Array) -> None:
    for lane in range(WIDTH):
        out[lane] = found[lane] + log_mass[lane] - work.shares[1, count, lane]


def _loop(
    likelihoods: Any,
    person: int,
    normal: Normal,
    site: Sites,
    noise: Array,
    uniform: Array,
    work: Scratch,
    out: Array,
) -> None:
    row = np.int64(0)
    prepare(site, row, normal, row, work)
    log_mass = work.gaussians.gap[0].copy()
    for step in range(len(out)):
        propose(site, row, normal.means[0], noise[step], uniform[step], work)
        found = log_likelihood(likelihoods, person, work.rows)
        _weigh(found, site.count[0], log_mass, work, out[step])


def log_marginal_likelihood(
    hierarchy: Hierarchy,
    person: int,
    group: Array,
    site: Sites | None,
    particles: int,
    rng: Generator,
) -> Array:
    """(n, G) -> (n,). Before the log it is unbiased. Without the person's site, one is learned."""
    n, q = len(group), len(hierarchy.sd_of)
    means = group[:, : hierarchy.n_coefficients] @ hierarchy.design[person].T
    if q == 0:
        values = log_likelihood(hierarchy.likelihoods, person, means)
        return np.where(np.isfinite(values), values, -np.inf)
    if site is None:
        reference = references_from(hierarchy, group)[person]
        learner = Learner(hierarchy.likelihoods, person, reference, rng)
        site = learner.refine(learner.anneal(_PARTICLES), _PARTICLES, 5)[0]
    precision = np.linalg.inv(hierarchy.covariance(group))
    log_height = np.linalg.slogdet(precision)[1] / 2
    loop, data = bound(_loop, hierarchy.likelihoods)
    result, weights = np.empty(n), np.empty((particles, WIDTH))
    for first in range(0, n, WIDTH):
        rows = np.minimum(np.arange(first, first + WIDTH), n - 1)
        parts = means[rows, None], precision[rows], log_height[rows]
        normal = Normal(*(np.array(np.moveaxis(part, 0, -1), order="C") for part in parts))
        # Zeros ask for jumps, and evenly spaced numbers give each component its due share of them.
        uniform = np.zeros((particles, WIDTH, 3))
        uniform[..., 1] = (np.arange(particles)[:, None] + rng.random(WIDTH)) / particles
        noise = rng.standard_normal((particles, WIDTH, q))
        loop(data, person, normal, site, noise, uniform, scratch(site, normal), weights)
        logs = floored(weights)
        top = logs.max(axis=0)
        total = top + np.log(np.exp(logs - top).mean(axis=0))
        result[rows] = np.where(np.isfinite(weights).any(axis=0), total, -np.inf)
    return result
