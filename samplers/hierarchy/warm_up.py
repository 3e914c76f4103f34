"""Starting an ensemble, and learning its moves from what its chains have done."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute import parallel
from samplers.hierarchy import joint_moves, lattice, population_moves, surrogates, transport
from samplers.hierarchy.ensemble import CHAINS, Ensemble, Record, offer
from samplers.hierarchy.joint_moves import Proposals
from samplers.hierarchy.learning import Learner, Particles
from samplers.hierarchy.person_moves import People
from samplers.hierarchy.search import (
    PARTICLES,
    Learned,
    learned_by,
    learners_after,
    learners_for,
    prior_references,
    settled_in,
    with_visited,
)
from samplers.hierarchy.surrogates import APPROXIMATIONS, Surrogates
from samplers.hierarchy.target import IMPOSSIBLE, Hierarchy, Impossible, floored, log_likelihood

_MOST_STEPS = 128
_LEFT_BEHIND = 50  # Times the wait of a person's median chain.
_PRECAUTION = 4  # The most steps that are taken for waits from before the first search.
_EFFORT = 0.6  # A person's steps grow with this power of their wait for a jump.
# Few trials miss rare disasters, so the approximations that fail in those must win clearly: a flat
# one where the likelihood falls away, and staying where an sd is small.
_HANDICAPS = dict(enumerate([1.0, 1.0, 1.2, 1.5])) | {transport.STAY: 2.0}


def _stacked(learned: list[Learned]) -> tuple[Surrogates, Surrogates]:
    own, approximations, _ = zip(*learned, strict=True)
    return surrogates.stack(own), surrogates.stack(approximations)


def begin(hierarchy: Hierarchy, rng: Generator, threads: int) -> Ensemble:
    """Each chain starts at its own draw of each person, fitted alone under the prior."""
    (n, _, m), q = hierarchy.design.shape, len(hierarchy.sd_of)
    middle, width = hierarchy.prior_width()
    priors = prior_references(hierarchy)
    learners = learners_for(hierarchy, priors, rng)

    def learn(learner: Learner) -> tuple[Learned, Particles]:
        particles = learner.anneal(PARTICLES // 2)
        return learned_by(learner, learner.refine(particles, PARTICLES, 1)), particles

    learned = parallel.run(learn, learners, threads)
    vectors = np.array([particles.vectors[:CHAINS].T for _, particles in learned], order="C")

    # Coefficients by least squares, weighted by the references and drawn in by the prior.
    scale = np.array([np.linalg.norm(reference.root, axis=1) for reference in priors])
    rows = (hierarchy.design * width[:m] / scale[:, :, None]).reshape(-1, m)
    gaps = (vectors - (hierarchy.design @ middle[:m])[:, :, None]) / scale[:, :, None]
    spread = np.linalg.inv(rows.T @ rows + 0.1 * np.eye(m))
    fitted = middle[:m] + (spread @ rows.T @ gaps.reshape(-1, CHAINS)).T * width[:m]
    free = hierarchy.sample_free(rng, CHAINS)
    low, high = np.transpose([prior.support for prior in hierarchy.priors[:m]])
    free[:, :m] = np.where((low < fitted) & (fitted < high), fitted, free[:, :m])
    sds = slice(m, hierarchy.layout.first_correlation)
    free[:, sds], free[:, sds.stop :] = np.sqrt(middle[sds]), 0.0
    vectors[:, q:] = population_moves.normal_of(hierarchy.layout, free)[0].means[:, q:]
    totals = [log_likelihood(hierarchy.likelihoods, i, vectors[i].T.copy()) for i in range(n)]

    member = joint_moves.blocks(hierarchy.layout)
    width[sds] = np.sqrt(width[sds])
    approximation = APPROXIMATIONS.index(
        "correlated" if hierarchy.layout.reaches_shared.any() else "separate"
    )
    ones, unset = np.ones(len(member)), np.empty(0)
    proposals = Proposals(
        member,
        unset,
        unset,
        unset,
        ones / 2,
        ones / len(member),
        np.full((len(member), n), approximation),
    )
    return Ensemble(
        free,
        People(vectors, floored(np.array(totals)), np.zeros((n, CHAINS))),
        *_stacked([each for each, _ in learned]),
        np.full(n, 1 if q else 0),
        np.ones(n),
        joint_moves.shaped(proposals, free.mean(axis=0), np.diag(width**2 / n)),
        1 if q else 2,
        sum(learner.evaluations for learner in learners) + n * CHAINS,
        0,
        lattice.Lines(np.empty((0, q)), unset, unset, unset),
        np.zeros(n, np.int64),
    )


def _steps_for(hierarchy: Hierarchy, past: Record) -> Array:
    costs = hierarchy.likelihoods.costs + 0.1
    return np.asarray((past.waiting.mean(axis=0) / 1.5) ** _EFFORT * np.sqrt(costs.mean() / costs))


def relearn(
    hierarchy: Hierarchy, ensemble: Ensemble, past: Record, rng: Generator, threads: int
) -> Ensemble:
    """Small surrogates, which are all that most groups need."""

    def learn(learner: Learner) -> Learned:
        particles = with_visited(learner, learner.anneal(PARTICLES // 2), past)
        old = surrogates.row_of(ensemble.surrogates, learner.person)
        return learned_by(learner, learner.refine(particles, 2 * PARTICLES, 2, old))

    if not hierarchy.sd_of:
        return ensemble
    learned = parallel.run(learn, learners_after(hierarchy, past, rng), threads)
    spent = ensemble.evaluations + sum(each.evaluations for each in learned)
    return adopt(hierarchy, ensemble._replace(evaluations=spent), past, 1, learned)


def with_repairs(ensemble: Ensemble, repairs: Mapping[int, Learned]) -> Ensemble:
    """The joint moves keep the approximations with which they were tuned."""
    own = [
        repairs[i].surrogate if i in repairs else surrogates.row_of(ensemble.surrogates, i)
        for i in range(len(ensemble.steps))
    ]
    repaired = np.isin(np.arange(len(own)), [*repairs])
    return ensemble._replace(
        surrogates=surrogates.stack(own),
        people=ensemble.people._replace(waiting=ensemble.people.waiting * ~repaired[:, None]),
        repairs=ensemble.repairs + repaired,
    )


def adopt(
    hierarchy: Hierarchy, ensemble: Ensemble, past: Record, level: int, learned: list[Learned]
) -> Ensemble:
    own, approximations = _stacked(learned)
    fewest = np.maximum(_steps_for(hierarchy, past) / 3, ensemble.fewest_steps / 2)
    if level > 1:
        ensemble = ensemble._replace(
            lines=lattice.lines_from(hierarchy, settled_in(hierarchy, past))
        )
    return ensemble._replace(
        surrogates=own,
        approximations=approximations,
        repairs=ensemble.repairs * (level % 2),
        fewest_steps=fewest if level > 2 else np.minimum(fewest, _PRECAUTION),
        people=ensemble.people._replace(waiting=np.zeros_like(ensemble.people.waiting)),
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


def _freed(hierarchy: Hierarchy, ensemble: Ensemble) -> Ensemble:
    """Someone who is stuck in a few chains, where the search saw no mass, joins another chain."""
    vectors, totals, waiting = people = People(*(part.copy() for part in ensemble.people))
    stuck = waiting > _LEFT_BEHIND * (1 + np.median(waiting, axis=1, keepdims=True))
    q, which = len(hierarchy.sd_of), np.flatnonzero(stuck.any(axis=1)).tolist()
    for person in which:
        trial = vectors[person].T.copy()
        trial[:, :q] = trial[waiting[person].argmin(), :q]
        found = floored(log_likelihood(hierarchy.likelihoods, person, trial))
        chains = stuck[person] & (found > IMPOSSIBLE)
        vectors[person][:, chains], totals[person, chains] = trial[chains].T, found[chains]
        waiting[person, chains] = 0
    return ensemble._replace(people=people, evaluations=ensemble.evaluations + CHAINS * len(which))


def choose_approximations(
    hierarchy: Hierarchy, ensemble: Ensemble, trials: int, rng: Generator, threads: int
) -> Ensemble:
    """For each block and person, the approximation that disturbed trial moves least."""
    if not hierarchy.sd_of:
        return ensemble
    proposals, people, n = ensemble.proposals, ensemble.people, hierarchy.n_people
    old = population_moves.normal_of(hierarchy.layout, ensemble.free)[0]
    follows, repeats = proposals.follows.copy(), np.ceil(trials * proposals.chance).astype(int)
    spent = 0
    for block, member in enumerate(proposals.member):
        shared = hierarchy.layout.reaches_shared[member[: hierarchy.n_coefficients]].any()
        options = [k for k in _HANDICAPS if k != transport.STAY or not shared]
        spent += repeats[block] * len(APPROXIMATIONS) * n * CHAINS
        noise = np.zeros((len(options), n))
        for _ in range(repeats[block]):
            new = offer(hierarchy, proposals, ensemble.free, block, rng)[1]
            for k, option in enumerate(options):
                carried = transport.carry(
                    hierarchy.likelihoods,
                    people,
                    old,
                    new,
                    ensemble.approximations,
                    np.full(n, option),
                    threads,
                )
                ratio = transport.gain(people, carried)
                noise[k] += np.fmin(ratio**2, 4).sum(axis=1) * _HANDICAPS[option]
        follows[block] = np.array(options)[noise.argmin(axis=0)]
    return ensemble._replace(
        proposals=proposals._replace(follows=follows), evaluations=ensemble.evaluations + int(spent)
    )


def _reshaped(proposals: Proposals, recent: Array) -> Proposals:
    """From recent free forms, (chains, draws, G). Blocks that mix slowly are tried more often."""
    centre, (chains, draws, size) = recent.mean(axis=(0, 1)), recent.shape
    centred = (recent - centre).reshape(-1, size)
    covariance = centred.T @ centred / len(centred)
    # A trace of the last step keeps a quantity that has not moved from freezing.
    last = np.sum(proposals.root[0] ** 2, axis=1) * min(proposals.size[0], 1) ** 2
    covariance += np.diag(1e-3 * last)

    lag = max(draws // 16, 1)
    travel = np.mean((recent[:, lag:] - recent[:, :-lag]) ** 2, axis=(0, 1)) / np.diag(covariance)
    slowness = 1 / -np.log1p(-np.clip(travel / 2, 0.01, 0.9))
    effective = chains * (1 + draws / (2 * lag * slowness))
    # Few effective draws make up correlations, which would shrink a block's conditional steps.
    parts = proposals.member[1:] if len(proposals.member) > 1 else proposals.member
    together = parts.T @ parts
    simpler = _blend(
        covariance * together, np.diag(np.diag(covariance)), effective, together.sum(1)
    )
    covariance = _blend(covariance, simpler, effective, 4 * size)

    worst = (proposals.member * slowness).max(axis=1)
    worst[0] = slowness.mean()
    chance = np.sqrt(proposals.chance) * worst**0.75
    chance = 0.8 * chance / chance.sum() + 0.2 / len(chance)
    return joint_moves.shaped(proposals, centre, 1.2 * covariance)._replace(chance=chance)


def _blend(full: Array, simpler: Array, effective: Array, needed: Array | int) -> Array:
    trust = effective / (effective + needed)
    return (
        np.sqrt(np.outer(trust, trust)) * full + np.sqrt(np.outer(1 - trust, 1 - trust)) * simpler
    )


def tune(hierarchy: Hierarchy, ensemble: Ensemble, past: Record, level: int) -> Ensemble:
    """Shape the joint moves, and spend the most on the people and blocks that mix worst."""
    ensemble, good = _rescued(ensemble, past)
    recent = past.free[good, past.free.shape[1] // 4 :]
    ensemble = ensemble._replace(proposals=_reshaped(ensemble.proposals, recent))
    if not hierarchy.sd_of:
        return ensemble

    costs = hierarchy.likelihoods.costs + 0.1
    fewest, most = ensemble.fewest_steps, _MOST_STEPS
    if level > 1:
        ensemble = _freed(hierarchy, ensemble)
        # After a search most people move easily, and what the population lacks is many sweeps. So
        # the few who still stick are no reason to make a sweep dear.
        fewest = fewest / 2 if level == 2 else fewest
        most = min(most, max(hierarchy.n_people // 2, 16) * (level - 1))
    steps = np.clip(np.round(np.maximum(_steps_for(hierarchy, past), fewest)), 1, most)
    usual = np.median(steps) if level > 1 else steps @ costs / costs.sum()
    return ensemble._replace(steps=steps.astype(np.int64), joint=max(1, round(0.75 * float(usual))))


def require_possible(ensemble: Ensemble, members: Array) -> None:
    impossible = ensemble.people.log_likelihood <= IMPOSSIBLE
    if (stuck := np.flatnonzero((impossible & members).any(axis=1) | impossible.all(axis=1))).size:
        raise Impossible(int(stuck[0]))
