"""Carrying people along with a change in the population's values.

A person who follows a Gaussian approximation of their likelihood keeps their standardised place in
that approximation times the normal. So they move with the population in the directions that their
data leave open, and hold still in those that their data fix. Others stay where they are.

No one approximation suits a person whose modes differ in width: in a narrow mode, any carrying
vetoes the move. Such a person *chooses* between following and staying, by how well each turns out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.jit import kernel
from samplers.compute.lanes import WIDTH, fma
from samplers.hierarchy import local_transport
from samplers.hierarchy.conditional import Gaussians, Normal, get, log_density, multiply, put, room
from samplers.hierarchy.person_moves import People, bound, scratch
from samplers.hierarchy.sharing import share_out
from samplers.hierarchy.surrogates import APPROXIMATIONS, Surrogates
from samplers.hierarchy.target import Likelihoods, floored, log_likelihood

STAY = -1
"""In place of an approximation's number."""
CHOOSE = len(APPROXIMATIONS)
"""Added to an approximation's number, for someone who chooses between it and staying."""
LOCAL = 2 * CHOOSE
"""In place of an approximation's number, for someone whom `local_transport` carries."""
_STAYING = np.log(0.2)  # The odds of staying, where both would do equally well.


class Carried(NamedTuple):
    vectors: Array  # (people, Q, WIDTH)
    log_likelihood: Array  # (people, WIDTH) as the likelihood gave it
    log_ratio: Array  # (people, WIDTH) of the normals' densities, with the Jacobian


@kernel
def _carry_one(
    person: int,
    approximation: int,
    old: Normal,
    new: Normal,
    approximations: Surrogates,
    work: Gaussians,
    out: Carried,
    rows: Array,
) -> None:
    factor, mean, _, log_height, gap = work
    vector = out.vectors[person]
    d, q, log_ratio = len(vector), len(old.precision), -log_density(old, person, vector)
    if approximation != STAY:
        for k in range(2):
            multiply(approximations, person, approximation, new if k else old, person, work, k)
        log_ratio += get(log_height, 0) - get(log_height, 1)
        for i in range(q):
            white = (get(vector, i) - get(mean, i)) / get(factor, i * q + i)
            for j in range(i + 1, q):
                white = fma(get(factor, j * q + i), get(vector, j) - get(mean, j), white)
            put(gap, i, white)
        for i in range(q - 1, -1, -1):
            solved = get(gap, i)
            for j in range(i + 1, q):
                solved -= get(factor, (q + j) * q + i) * get(gap, j)
            put(gap, i, solved * get(factor, (q + i) * q + i))
        for i in range(d):
            put(vector, i, get(mean, d + i) + get(gap, i) if i < q else get(mean, d + i))
            for lane in range(WIDTH):
                rows[lane, i] = vector[i, lane]
    put(out.log_ratio, person, log_ratio + log_density(new, person, vector))


def _loop(
    likelihoods: Any,
    first: int,
    last: int,
    follows: Array,
    old: Normal,
    new: Normal,
    approximations: Surrogates,
    work: Gaussians,
    out: Carried,
) -> None:
    rows = np.empty((WIDTH, out.vectors.shape[1]))
    for person in range(first, last):
        _carry_one(person, follows[person], old, new, approximations, work, out, rows)
        if follows[person] != STAY:
            found = log_likelihood(likelihoods, person, rows)
            for lane in range(WIDTH):
                out.log_likelihood[person, lane] = found[lane]


def _follow(
    likelihoods: Likelihoods,
    people: People,
    old: Normal,
    new: Normal,
    approximations: Surrogates,
    follows: Array,
    threads: int,
) -> Carried:
    totals = people.log_likelihood
    out = Carried(people.vectors.copy(), totals.copy(), np.empty(totals.shape))
    loop, data = bound(_loop, likelihoods)
    share_out(
        lambda first, last: loop(
            data, first, last, follows, old, new, approximations, room(2, old), out
        ),
        (follows != STAY) * likelihoods.costs,
        threads,
    )
    return out


def gain(people: People, carried: Carried) -> Array:
    """Each person's term in the log of the acceptance ratio."""
    return floored(carried.log_likelihood) - people.log_likelihood + carried.log_ratio


def _log_total(staying: Array, following: Array) -> Array:
    """Of the two options' weights. Each is its chance of passing a Metropolis test alone."""
    return np.logaddexp(_STAYING + np.minimum(staying, 0), np.minimum(following, 0))


def carry(
    likelihoods: Likelihoods,
    people: People,
    old: Normal,
    new: Normal,
    approximations: Surrogates,
    follows: Array,
    surrogates: Surrogates,
    rng: Generator,
    threads: int = 1,
) -> tuple[Carried, int]:
    """Where all go if one normal becomes another, and the evaluations that it took.

    Nobody may stay or choose if a shared value moves.
    """
    local, follows = np.flatnonzero(follows == LOCAL), np.where(follows == LOCAL, STAY, follows)
    out, spent = _carry(likelihoods, people, old, new, approximations, follows, rng, threads)
    if len(local):
        loop, data = bound(local_transport.loop, likelihoods)
        uniform = rng.random(out.log_ratio.shape)
        share_out(
            lambda first, last: loop(
                data,
                local[first:last],
                old,
                new,
                surrogates,
                uniform,
                scratch(surrogates, old),
                out,
            ),
            likelihoods.costs[local],
            threads,
        )
    return out, spent + WIDTH * len(local)


def _carry(
    likelihoods: Likelihoods,
    people: People,
    old: Normal,
    new: Normal,
    approximations: Surrogates,
    follows: Array,
    rng: Generator,
    threads: int,
) -> tuple[Carried, int]:
    """Those who follow, stay or choose. With these weights, a chooser's Hastings term is the total
    weight of their options over that of the reverse move's (Zanella 2020).
    """
    choosing, nobody = follows >= CHOOSE, np.full_like(follows, STAY)
    follows = follows - CHOOSE * choosing

    def go(start: People, first: Normal, second: Normal, which: Array) -> Carried:
        return _follow(likelihoods, start, first, second, approximations, which, threads)

    out, spent = go(people, old, new, follows), np.count_nonzero(follows != STAY)
    if not choosing.any():
        return out, WIDTH * int(spent)
    following, staying = gain(people, out), go(people, old, new, nobody).log_ratio
    forward = _log_total(staying, following)
    stays = _STAYING + np.minimum(staying, 0) - forward > -rng.standard_exponential(forward.shape)
    stays &= choosing[:, None]
    chosen = people._replace(
        vectors=np.where(stays[:, None], people.vectors, out.vectors),
        log_likelihood=np.where(stays, people.log_likelihood, floored(out.log_likelihood)),
    )
    # The way back from following is known. From staying, it leads to a new place.
    asked = stays.any(axis=1)
    returning = gain(chosen, go(chosen, new, old, np.where(asked, follows, STAY)))
    backward = _log_total(
        go(chosen, new, old, nobody).log_ratio, np.where(stays, returning, -following)
    )
    rest = forward - backward - (chosen.log_likelihood - people.log_likelihood)
    return Carried(
        chosen.vectors,
        np.where(stays, people.log_likelihood, out.log_likelihood),
        np.where(choosing[:, None], rest, out.log_ratio),
    ), WIDTH * int(spent + asked.sum())
