"""Searching a person's likelihood for the places that their surrogate must cover."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute import parallel
from samplers.hierarchy import surrogates
from samplers.hierarchy.ensemble import CHAINS, Ensemble, Record
from samplers.hierarchy.learning import Learner, Particles, joined, references, references_from
from samplers.hierarchy.surrogates import Reference, Surrogates
from samplers.hierarchy.target import Hierarchy

PARTICLES = 256
_SEARCH = 80_000  # Evaluations, at most, for a person whose waits are short.
_SHORT_WAIT = 20  # Steps.
_THOROUGH = 80_000  # Evaluations a person, once spent, after which a dear search is affordable.
_RECENT = 4  # Draws.
_WORST = 8  # One draw in so many.
_EXTREME, _WIDENS = 2.0, 1 / 12  # A squared z, and a share of the group's, that make an sd wider.
_NARROWED, _WIDENED = 0.35, 2.0  # Factors of an sd, and of a variance.


def prior_references(hierarchy: Hierarchy) -> list[Reference]:
    (middle, width), m = hierarchy.prior_width(), hierarchy.n_coefficients
    within = np.diag(middle[list(hierarchy.sd_of)] ** 2)
    return references(hierarchy, middle[:m], np.diag(width[:m] ** 2), within)


def learners_for(hierarchy: Hierarchy, normals: list[Reference], rng: Generator) -> list[Learner]:
    """Each has a generator of its own, so that threads can take them in any order."""
    pairs = enumerate(zip(normals, rng.spawn(len(normals)), strict=True))
    return [Learner(hierarchy.likelihoods, person, *pair) for person, pair in pairs]


class Learned(NamedTuple):
    """Of one person."""

    surrogate: Surrogates
    approximations: Surrogates
    evaluations: int


def learned_by(learner: Learner, surrogate: Surrogates) -> Learned:
    approximations = surrogates.approximations_from(surrogate, learner.reference)
    return Learned(surrogate, approximations, learner.evaluations)


def settled_in(hierarchy: Hierarchy, past: Record) -> Array:
    """The populations that the chains have found, (n, G)."""
    free = past.free[:, past.free.shape[1] // 4 :].reshape(-1, len(hierarchy.names))
    return hierarchy.to_population(free)


def learners_after(hierarchy: Hierarchy, past: Record, rng: Generator) -> list[Learner]:
    return learners_for(hierarchy, references_from(hierarchy, settled_in(hierarchy, past)), rng)


def with_visited(learner: Learner, fresh: Particles, past: Record) -> Particles:
    visited = past.vectors[:, past.vectors.shape[1] // 4 :, learner.person]
    known = learner.evaluate(visited.reshape(-1, visited.shape[2]))
    return joined(known.some(2 * len(fresh.vectors), learner.rng), fresh)


def _widened(learner: Learner, prior: Reference) -> Learner:
    """Under a population as wide as the prior, and well beyond the found one in every direction."""
    mean, root = learner.reference
    root = np.linalg.cholesky(_WIDENED * root @ root.T + prior.root @ prior.root.T)
    return Learner(learner.likelihoods, learner.person, Reference(mean, root), learner.rng)


def _narrowed(learner: Learner, past: Record, hierarchy: Hierarchy) -> Learner | None:
    """For someone who makes an sd wider, a learner under a population in which it is narrow.

    A few such people may each have a faint mode among the others. In those modes together they let
    the sd shrink, and that can be as likely as the population that was found.
    """
    (mean, root), person, q = learner.reference, learner.person, len(hierarchy.sd_of)
    z = ((past.vectors[:, :, person].mean(axis=(0, 1)) - mean) / np.linalg.norm(root, axis=1))[:q]
    if np.max(z**2) < max(_EXTREME, _WIDENS * hierarchy.n_people):
        return None
    narrow = root.copy()
    narrow[np.abs(z).argmax()] *= _NARROWED
    return Learner(learner.likelihoods, person, Reference(mean, narrow), learner.rng)


def _extended(
    old: Surrogates, learner: Learner, fresh: Particles, visited: Particles, usual: Reference
) -> Surrogates:
    """With what is learned under a reference that is not the `usual` one."""
    new, particles = learner.pursue(fresh, old, _SEARCH)
    pair = surrogates.levelled(new, *particles), surrogates.levelled(old, *visited)
    return surrogates.merged(*pair, visited.vectors, usual)


def search(
    ensembles: list[Ensemble],
    past: Record,
    level: int,
    hierarchy: Hierarchy,
    people: Array,
    rng: Generator,
    threads: int,
) -> list[Learned]:
    """Surrogates for some people, from where the chains of every ensemble have been.

    The effort follows what the run has spent. Every other search is only for those who stuck and
    have had no `repair`.
    """
    spent = sum(each.evaluations for each in ensembles) // hierarchy.n_people
    wide = prior_references(hierarchy)

    def learn(learner: Learner) -> Learned:
        waiting = past.waiting[:, learner.person]
        best = ensembles[waiting.reshape(-1, CHAINS).mean(axis=1).argmin()]
        old = surrogates.row_of(best.surrogates, learner.person)
        if level % 2 and (waiting.max() < _SHORT_WAIT or best.repairs[learner.person]):
            return learned_by(learner, old)
        thorough = spent > _THOROUGH and (level > 2 or waiting.max() >= _SHORT_WAIT)
        fresh = learner.explore() if thorough else learner.anneal(PARTICLES)
        if spent > _THOROUGH:
            # A mode far outside the population that was found may be worth widening it for, and
            # someone whose chains move freely can have one too.
            alone = _widened(learner, wide[learner.person])
            fresh = joined(fresh, alone.explore().some(len(fresh.vectors), learner.rng))
            learner.evaluations += alone.evaluations
        need = np.clip(np.sqrt(waiting.mean() / _SHORT_WAIT), 0.5, 5)
        least = int(min(spent // 2, _SEARCH) * need)
        found = learner.pursue(with_visited(learner, fresh, past), old, least)[0]
        if spent > _THOROUGH and (narrow := _narrowed(learner, past, hierarchy)):
            visited = learner.evaluate(np.concatenate(past.vectors[:, :, learner.person]))
            found = _extended(found, narrow, narrow.explore(), visited, learner.reference)
            learner.evaluations += narrow.evaluations
        return learned_by(learner, found)

    learners = learners_after(hierarchy, past, rng)
    return parallel.run(learn, [learners[person] for person in people], threads)


def repair(
    ensembles: list[Ensemble],
    past: Record,
    stuck: Array,
    hierarchy: Hierarchy,
    people: Array,
    rng: Generator,
    threads: int,
) -> list[Learned]:
    """Surrogates that also cover where people are `stuck` in some chain, or with -1 in its place,
    the kept draws that were covered worst. `past.free` has the draws that go with `past.vectors`.

    The new part is learned under the population of those draws. If the group has several modes,
    such a place can have hardly any mass under the average population.
    """
    now = np.concatenate([each.people.vectors for each in ensembles], axis=2)
    settled, m, sds = settled_in(hierarchy, past), hierarchy.n_coefficients, [*hierarchy.sd_of]
    usual, overall = settled.mean(axis=0), references_from(hierarchy, settled)
    streams = rng.spawn(hierarchy.n_people)

    def learn(person: int) -> Learned:
        old, own = surrogates.row_of(ensembles[0].surrogates, person), streams[person]
        visitor = Learner(hierarchy.likelihoods, person, overall[person], own)
        visited = visitor.evaluate(np.concatenate(past.vectors[:, :, person]))
        if (chain := stuck[person]) >= 0:
            free = past.free[chain, -_RECENT:]
            here = visitor.evaluate(now[person].T[[chain]]).some(PARTICLES, own)
        else:
            worst = np.argsort(-surrogates.shortfall(old, *visited))[: len(visited[0]) // _WORST]
            free = past.free.reshape(-1, len(usual))[worst]
            here = visited.take(worst).some(4 * PARTICLES, own)
        recent, near = hierarchy.to_population(free).mean(axis=0), settled.copy()
        near[:, :m] += recent[:m] - usual[:m]
        near[:, sds] = np.maximum(recent, usual / 2)[sds]  # A surrogate is poor far beyond them.
        reference = references_from(hierarchy, near)[person]
        spare = max(threads // len(people), 1)  # Often only one person needs a repair.
        learner = Learner(hierarchy.likelihoods, person, reference, own, spare)
        learner.evaluations = visitor.evaluations
        fresh = joined(visited.some(4 * PARTICLES, own), learner.anneal(2 * PARTICLES), here)
        return learned_by(learner, _extended(old, learner, fresh, visited, overall[person]))

    return parallel.run(learn, people.tolist(), threads)
