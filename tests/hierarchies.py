"""Hierarchies whose posteriors are known by quadrature, and the harness that compares with them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from samplers.base.priors import Prior
from samplers.base.target import Compiled
from samplers.compute.jit import kernel
from samplers.hierarchy import Hierarchy, rounds

Z_LIMIT = 4.5
"""With 20 checks and errors that are themselves estimated, chance exceeds it once in 2,000 runs."""
SCHOOLS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@kernel
def _bumps(data, person, vectors):
    centres, whiten, log_height = data
    total = np.empty(len(vectors))
    for row in range(len(vectors)):
        total[row] = -np.inf
        for c in range(centres.shape[1]):
            term = log_height[person, c]
            for i in range(whiten.shape[2]):
                white = 0.0
                for j in range(vectors.shape[1]):
                    white += whiten[person, c, i, j] * (vectors[row, j] - centres[person, c, j])
                term -= white * white / 2
            total[row] = np.logaddexp(total[row], term)
    return total


@dataclass
class Bumps:
    """Each person's likelihood is a weighted sum of normal densities."""

    centres: np.ndarray  # (people, bumps, Q)
    covariances: np.ndarray  # (people, bumps, Q, Q)
    weights: np.ndarray  # (people, bumps)
    offer_kernel: bool = True
    cost: float = 1.0

    def __post_init__(self):
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariances))
        height = np.log(self.weights) - np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2
        self.data = tuple(np.array(a, float, order="C") for a in (self.centres, whiten, height))
        self.costs = np.full(len(self.centres), self.cost)

    @property
    def compiled(self):
        return Compiled(_bumps, self.data) if self.offer_kernel else None

    def log_likelihood(self, person, vectors):
        return _bumps(self.data, person, np.ascontiguousarray(vectors))


def build(priors, design, sd_of, likelihoods, correlated=()):
    parsed = tuple(map(Prior.parse, priors.values()))
    return Hierarchy(tuple(priors), parsed, design, sd_of, likelihoods, correlated)


def eight_schools(**options):
    effect, error = SCHOOLS
    bumps = Bumps(
        effect[:, None, None], error[:, None, None, None] ** 2, np.ones((8, 1)), **options
    )
    return build({"mean": "normal(0, 5)", "sd": "halfcauchy(5)"}, np.ones((8, 1, 1)), (1,), bumps)


def fail_rounds(monkeypatch, last):
    """Give up every round up to the `last`, so that the ensembles search together."""
    plan = rounds.Run.plan

    def failing(run, *given):
        plan(run, *given)
        run.counters = run.counters._replace(give_up=run.counters.round <= last)

    monkeypatch.setattr(rounds.Run, "plan", failing)


def exact_log_marginals(hierarchy, group):
    """(n, G) -> (n, people), in closed form, and with none of the sampler's own algebra."""
    bumps, (_, d, m), q = hierarchy.likelihoods, hierarchy.design.shape, len(hierarchy.sd_of)
    sd = np.zeros((len(group), d))
    sd[:, :q] = group[:, list(hierarchy.sd_of)]
    correlation = np.tile(np.eye(d), (len(group), 1, 1))
    if hierarchy.correlated:
        ((i, j),) = hierarchy.correlated
        correlation[:, i, j] = correlation[:, j, i] = group[:, -1]
    total = (correlation * sd[:, None] * sd[:, :, None])[:, None, None] + bumps.covariances
    gaps = bumps.centres - np.einsum("ga,pda->gpd", group[:, :m], hierarchy.design)[:, :, None]
    squares = np.sum(gaps * np.linalg.solve(total, gaps[..., None])[..., 0], axis=-1)
    terms = np.log(bumps.weights) - (squares + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    return logsumexp(terms, axis=2)


def quadrature(hierarchy, n):
    """Gauss-Legendre nodes in each prior's quantiles, and the log of their prior weights."""
    nodes, weights = np.polynomial.legendre.leggauss(n)
    index = np.array(list(product(range(n), repeat=len(hierarchy.priors))))
    axes = np.array([prior.quantile((nodes + 1) / 2) for prior in hierarchy.priors])
    return axes[np.arange(len(axes)), index], np.log(weights / 2)[index].sum(axis=1)


def exact_moments(hierarchy, n):
    """The posterior mean and variance of each quantity."""
    group, log_weight = quadrature(hierarchy, n)
    log_weight = log_weight + exact_log_marginals(hierarchy, group).sum(axis=1)
    weight = np.exp(log_weight - logsumexp(log_weight))
    mean = weight @ group
    return mean, weight @ (group - mean) ** 2


def worst_z(series):
    """How far (chains, draws, checks) are from a mean of zero, in errors from batch means."""
    batches = np.concatenate([part.mean(axis=1) for part in np.array_split(series, 4, axis=1)])
    return np.max(np.abs(batches.mean(axis=0)) / stats.sem(batches))


def moment_z(draws, mean, variance):
    return worst_z(np.concatenate([draws - mean, (draws - mean) ** 2 - variance], axis=2))
