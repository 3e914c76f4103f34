"""Carrying people along with a change in the group's values.

A person who *follows* is assigned to a component of their site, and keeps their standardised place
in that component times the normal. So they move with the group in the directions that their data
leave open, and hold still in those that their data fix. Anyone else stays where they are.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.jit import kernel
from samplers.compute.lanes import WIDTH, filled, fma
from samplers.hierarchy.conditional import (
    Normal,
    choose,
    get,
    multiply,
    put,
    site_shares,
    take_component,
)
from samplers.hierarchy.person_moves import People, Scratch, bound, scratch
from samplers.hierarchy.sharing import share_out
from samplers.hierarchy.sites import SAFEGUARDS, Sites
from samplers.hierarchy.target import Likelihoods, log_likelihood


class Carried(NamedTuple):
    vectors: Array  # (people, Q, WIDTH)
    log_likelihood: Array  # (people, WIDTH) as the likelihood gave it
    log_ratio: Array  # (people, WIDTH) the rest of each person's part in the acceptance ratio


@kernel()
def _stay(person: int, people: People, old: Normal, new: Normal, out: Carried) -> None:
    d, q = people.vectors.shape[1], len(old.precision)
    total = get(new.log_height, 0) - get(old.log_height, 0)
    for sign, normal in ((0.5, old), (-0.5, new)):
        for i in range(q):
            pull = filled(0.0)
            for j in range(q):
                gap = get(people.vectors, person * d + j) - get(normal.means, person * d + j)
                pull = fma(get(normal.precision, i * q + j), gap, pull)
            gap = get(people.vectors, person * d + i) - get(normal.means, person * d + i)
            total = fma(gap * sign, pull, total)
    put(out.log_ratio, person, total)


@kernel()
def _follow(
    person: int, old: Normal, new: Normal, sites: Sites, uniform: Array, work: Scratch, out: Carried
) -> None:
    factor, mean, log_mass, gap, site = work.gaussians
    vector, count = out.vectors[person], sites.count[person] - SAFEGUARDS
    d, q, shares = len(vector), len(old.precision), work.shares[0]
    site_shares(sites, person, count, vector, gap, shares)
    before = get(shares, count)
    for lane in range(-1 if count == 1 else 0, 0 if count == 1 else WIDTH):
        take_component(
            sites, person, choose(shares, count, lane, uniform[person, lane]), lane, site
        )
    multiply(old, person, work.gaussians, np.int64(0))
    multiply(new, person, work.gaussians, np.int64(1))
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
            work.rows[lane, i] = vector[i, lane]
    site_shares(sites, person, count, vector, gap, shares)
    put(out.log_ratio, person, get(log_mass, 1) - get(log_mass, 0) + (before - get(shares, count)))


def _loop(
    likelihoods: Any,
    first: int,
    last: int,
    follows: Array,
    people: People,
    normals: tuple[Normal, Normal],
    sites: Sites,
    uniform: Array,
    work: Scratch,
    out: Carried,
) -> None:
    for person in range(first, last):
        if follows[person]:
            _follow(person, normals[0], normals[1], sites, uniform, work, out)
            found = log_likelihood(likelihoods, person, work.rows)
            for lane in range(WIDTH):
                out.log_likelihood[person, lane] = found[lane]
        else:
            _stay(person, people, normals[0], normals[1], out)


def carry(
    likelihoods: Likelihoods,
    people: People,
    normals: tuple[Normal, Normal],
    sites: Sites,
    follows: Array,
    rng: Generator,
    threads: int = 1,
) -> Carried:
    """Where everyone goes if the first normal becomes the second.

    Everyone must follow if a shared dimension changes.
    """
    uniform = rng.random(people.log_likelihood.shape)
    out = Carried(people.vectors.copy(), people.log_likelihood.copy(), np.empty(uniform.shape))
    loop, data = bound(_loop, likelihoods)

    def work(first: int, last: int) -> None:
        room = scratch(sites, normals[0])
        loop(data, first, last, follows, people, normals, sites, uniform, room, out)

    share_out(work, follows * likelihoods.costs, threads)
    return out
