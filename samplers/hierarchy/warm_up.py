"""Starting an ensemble, and learning its moves from what its chains have done."""

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute import parallel
from samplers.hierarchy import group_moves, joint_moves, sites, transport
from samplers.hierarchy.ensemble import CHAINS, Ensemble, Record, offer
from samplers.hierarchy.joint_moves import Proposals
from samplers.hierarchy.learning import Learner, Particles, joined, references, references_from
from samplers.hierarchy.person_moves import People
from samplers.hierarchy.sites import Reference, Sites
from samplers.hierarchy.target import IMPOSSIBLE, Hierarchy, Impossible, floored, log_likelihood

_PARTICLES = 256  # At the start. Each round doubles them.
_MOST_PARTICLES = 8192
_MOST_STEPS = 64
_EFFORT = 0.6


def _prior_width(hierarchy: Hierarchy) -> tuple[Array, Array]:
    """Each quantity's prior median, and what would be its sd if it were normal."""
    levels = np.array([0.16, 0.5, 0.84])
    low, middle, high = np.transpose([prior.quantile(levels) for prior in hierarchy.priors])
    return middle, (high - low) / 2


def _learners(hierarchy: Hierarchy, normals: list[Reference], rng: Generator) -> list[Learner]:
    """Each has a generator of its own, so that threads can take them in any order."""
    pairs = enumerate(zip(normals, rng.spawn(len(normals)), strict=True))
    return [Learner(hierarchy.likelihoods, person, *pair) for person, pair in pairs]


def begin(hierarchy: Hierarchy, rng: Generator, threads: int) -> Ensemble:
    """Each chain starts at its own draw of each person, fitted alone under the prior."""
    (n, _, m), q = hierarchy.design.shape, len(hierarchy.sd_of)
    middle, width = _prior_width(hierarchy)
    within = np.diag(middle[list(hierarchy.sd_of)] ** 2)
    priors = references(hierarchy, middle[:m], np.diag(width[:m] ** 2), within)
    learners = _learners(hierarchy, priors, rng)

    def learn(learner: Learner) -> tuple[Sites, Particles]:
        return learner.refine(learner.anneal(_PARTICLES), _PARTICLES, 1)

    learned = parallel.run(learn, learners, threads)
    vectors = np.array([particles.vectors[:CHAINS].T for _, particles in learned], order="C")

    # Coefficients by least squares, weighted by the references and drawn in by the prior.
    scale = np.array([np.linalg.norm(reference.colour, axis=1) for reference in priors])
    rows = (hierarchy.design * width[:m] / scale[:, :, None]).reshape(-1, m)
    gaps = (vectors - (hierarchy.design @ middle[:m])[:, :, None]) / scale[:, :, None]
    spread = np.linalg.inv(rows.T @ rows + 0.1 * np.eye(m))
    fitted = middle[:m] + (spread @ rows.T @ gaps.reshape(-1, CHAINS)).T * width[:m]
    free = hierarchy.sample_free(rng, CHAINS)
    low, high = np.transpose([prior.support for prior in hierarchy.priors[:m]])
    free[:, :m] = np.where((low < fitted) & (fitted < high), fitted, free[:, :m])
    sds = slice(m, hierarchy.layout.first_correlation)
    free[:, sds], free[:, sds.stop :] = np.sqrt(middle[sds]), 0.0
    vectors[:, q:] = group_moves.normal_of(hierarchy.layout, free)[0].means[:, q:]
    totals = [log_likelihood(hierarchy.likelihoods, i, vectors[i].T.copy()) for i in range(n)]

    member = joint_moves.blocks(hierarchy.layout)
    width[sds] = np.sqrt(width[sds])
    ones, unset = np.ones(len(member)), np.empty(0)
    proposals = Proposals(
        member, unset, unset, unset, ones / 2, ones / len(member), np.ones((len(member), n), bool)
    )
    return Ensemble(
        free,
        People(vectors, floored(np.array(totals)), np.zeros((n, CHAINS))),
        sites.stack([site for site, _ in learned]),
        np.full(n, 1 if q else 0),
        joint_moves.shaped(proposals, free.mean(axis=0), np.diag(width**2 / n)),
        1 if q else 2,
        sum(learner.evaluations for learner in learners) + n * CHAINS,
        0,
    )


def relearn(
    hierarchy: Hierarchy, ensemble: Ensemble, past: Record, level: int, rng: Generator, threads: int
) -> Ensemble:
    """New sites, under the group that the chains have found. Those who wait longest get most."""
    if not hierarchy.sd_of:
        return ensemble
    n, d, _ = hierarchy.design.shape
    free = past.free[:, past.free.shape[1] // 4 :].reshape(-1, len(hierarchy.names))
    learners = _learners(hierarchy, references_from(hierarchy, hierarchy.to_group(free)), rng)

    def learn(learner: Learner) -> Sites:
        need = np.clip(past.waiting[:, learner.person].mean() / 4, 1, 2**level)
        size = min(int(_PARTICLES * 2 ** min(level, 2) * need) // 32 * 32, _MOST_PARTICLES)
        visited = past.vectors[:, past.vectors.shape[1] // 4 :, learner.person].reshape(-1, d)
        known = learner.evaluate(visited)
        known = known.take(np.resize(learner.rng.permutation(len(visited)), size * 3 // 4))
        return learner.refine(joined(known, learner.anneal(size // 4)), size, min(1 + level, 5))[0]

    learned = sites.stack(parallel.run(learn, learners, threads))
    return ensemble._replace(
        sites=learned,
        people=ensemble.people._replace(waiting=np.zeros((n, CHAINS))),
        evaluations=ensemble.evaluations + sum(learner.evaluations for learner in learners),
    )


def _rescued(ensemble: Ensemble, past: Record) -> tuple[Ensemble, Array]:
    """With copies of the others in place of chains that fit far worse, and the chains that stay."""
    recent = past.log_likelihood[:, past.log_likelihood.shape[1] // 2 :]
    level = recent.mean(axis=1)
    good = np.flatnonzero(level >= level.max() - 10 - 6 * recent[level.argmax()].std())
    source = np.resize(good, CHAINS)
    source[good] = good
    people = People(*(np.ascontiguousarray(part[..., source]) for part in ensemble.people))
    return ensemble._replace(free=ensemble.free[source], people=people), good


def _followers(
    hierarchy: Hierarchy, ensemble: Ensemble, trials: int, rng: Generator, threads: int
) -> Array:
    """Who disturbs each block's acceptance ratio less by following than by staying."""
    member, people, m = ensemble.proposals.member, ensemble.people, hierarchy.n_coefficients
    normal = group_moves.normal_of(hierarchy.layout, ensemble.free)[0]
    everyone = np.ones(hierarchy.n_people, bool)
    balance = np.zeros((len(member), hierarchy.n_people))
    for block in np.flatnonzero(~(member[:, :m] & hierarchy.layout.reaches_shared).any(axis=1)):
        for _ in range(trials):
            normals = normal, offer(hierarchy, ensemble, block, rng)[1]
            for sign, follows in (1, everyone), (-1, ~everyone):
                carried = transport.carry(
                    hierarchy.likelihoods, people, normals, ensemble.sites, follows, rng, threads
                )
                ratio = floored(carried.log_likelihood) - people.log_likelihood + carried.log_ratio
                balance[block] += sign * np.fmin(ratio**2, 4).sum(axis=1)
    return balance <= 0


def tune(
    hierarchy: Hierarchy, ensemble: Ensemble, past: Record, level: int, rng: Generator, threads: int
) -> Ensemble:
    """Shape the joint moves, and spend the most on the people and blocks that mix worst."""
    ensemble, good = _rescued(ensemble, past)
    recent = past.free[good, past.free.shape[1] // 4 :]
    centre, proposals = recent.mean(axis=(0, 1)), ensemble.proposals
    centred = (recent - centre).reshape(-1, len(centre))
    covariance = centred.T @ centred / len(centred)
    # A trace of the last step keeps a quantity that has not moved from freezing.
    last = np.sum(proposals.colour[0] ** 2, axis=1) * min(proposals.size[0], 1) ** 2
    variance = np.diag(covariance) + 1e-3 * last
    trust = len(centred) / (len(centred) + 10 * len(centre))
    covariance *= trust
    np.fill_diagonal(covariance, variance)
    proposals = joint_moves.shaped(proposals, centre, covariance)

    lag = max(recent.shape[1] // 16, 1)
    travel = np.mean((recent[:, lag:] - recent[:, :-lag]) ** 2, axis=(0, 1)) / (2 * variance)
    slowness = 1 / -np.log1p(-np.clip(travel, 0.01, 0.9))
    worst = (proposals.member * slowness).max(axis=1)
    worst[0] = slowness.mean()
    chance = proposals.chance * worst
    chance = 0.9 * chance / chance.sum() + 0.1 / len(chance)
    ensemble = ensemble._replace(proposals=proposals._replace(chance=chance))
    if not hierarchy.sd_of:
        return ensemble

    costs = hierarchy.likelihoods.costs + 0.1
    steps = (past.waiting.mean(axis=0) / 2) ** _EFFORT * np.sqrt(costs.mean() / costs)
    steps = np.clip(np.round(steps), 1, _MOST_STEPS).astype(np.int64)
    trials = 2 ** min(level + 1, 4)
    follows = _followers(hierarchy, ensemble, trials, rng, threads)
    return ensemble._replace(
        steps=steps,
        joint=max(1, round(float(steps @ costs / costs.sum()))),
        proposals=ensemble.proposals._replace(follows=follows),
        evaluations=ensemble.evaluations + follows.size * trials * CHAINS,
    )


def require_possible(ensemble: Ensemble) -> None:
    if (stuck := np.flatnonzero((ensemble.people.log_likelihood <= IMPOSSIBLE).any(axis=1))).size:
        raise Impossible(int(stuck[0]))
