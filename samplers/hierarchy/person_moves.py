"""Metropolis steps for each person, given the normal that they are drawn from.

A step either *jumps* to a fresh draw from the normal times the site, or takes a Crank-Nicolson step
within the component that the person is in. Both leave that mixture invariant, so both are accepted
by the ratio of likelihood to site.

The loop is written once. It is compiled together with likelihoods that offer a kernel, and runs as
Python for any others, with the same draws either way.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.jit import kernel, specialise
from samplers.compute.lanes import WIDTH
from samplers.hierarchy.conditional import (
    Gaussians,
    Normal,
    choose,
    multiply,
    normalise,
    put,
    room,
    site_shares,
    take_component,
)
from samplers.hierarchy.sharing import share_out
from samplers.hierarchy.sites import Sites
from samplers.hierarchy.target import IMPOSSIBLE, Likelihoods, log_likelihood

JUMPS = 0.7
"""The share of steps that are jumps."""
_SMALLEST_STEP = 0.03
_KIND, _COMPONENT, _THRESHOLD = range(3)


class People(NamedTuple):
    """A slot holds one person in every chain, or while learning, some of one person's particles."""

    vectors: Array  # (slots, Q, WIDTH)
    log_likelihood: Array  # (slots, WIDTH)
    waiting: Array  # (slots, WIDTH) steps since the last accepted jump


class Plan(NamedTuple):
    person: Array  # (slots,)
    site: Array  # (slots,) the row of `Sites`
    first_step: Array  # (slots + 1,) where each slot's random numbers begin
    noise: Array  # (steps, WIDTH, q)
    uniform: Array  # (steps, WIDTH, 3)
    power: float  # Of the likelihood.
    n_nan: Array  # (slots,)


class Scratch(NamedTuple):
    gaussians: Gaussians
    shares: Array  # (2, K + 1, WIDTH) `site_shares` at the current vectors and at the proposed
    proposed: Array  # (Q, WIDTH)
    rows: Array  # (WIDTH, Q) the same, as a likelihood takes them


def scratch(sites: Sites, normal: Normal) -> Scratch:
    size, d = max(sites.height.shape[1], 2), normal.means.shape[1]
    return Scratch(
        room(size, normal),
        np.empty((2, size + 1, WIDTH)),
        np.empty((d, WIDTH)),
        np.empty((WIDTH, d)),
    )


@kernel()
def prepare(sites: Sites, row: int, normal: Normal, slot: int, work: Scratch) -> None:
    """Form the mixture: its shares go in `log_mass`, and its log mass in the first of `gap`."""
    gaussians, count = work.gaussians, sites.count[row]
    for c in range(count):
        take_component(sites, row, c, np.int64(-1), gaussians.site)
        multiply(normal, slot, gaussians, c)
    put(gaussians.gap, 0, normalise(gaussians.log_mass, count))


@kernel()
def propose(
    sites: Sites, row: int, current: Array, noise: Array, uniform: Array, work: Scratch
) -> None:
    factor, mean, weights, gap, _ = work.gaussians
    count, q, shares, proposed = sites.count[row], noise.shape[1], work.shares[0], work.proposed
    for lane in range(WIDTH):
        kind, size, kept = uniform[lane, _KIND], 1.0, 0.0
        if kind < JUMPS:
            c = choose(weights, count, lane, uniform[lane, _COMPONENT])
        else:
            c = choose(shares, count, lane, uniform[lane, _COMPONENT])
            size = _SMALLEST_STEP ** (((kind - JUMPS) / (1 - JUMPS)) ** 2)
            kept = math.sqrt(1 - size * size)
        for i in range(q - 1, -1, -1):
            solved = noise[lane, i]
            for j in range(i + 1, q):
                solved -= factor[c, j, i, lane] * gap[j, lane]
            gap[i, lane] = solved * factor[c, i, i, lane]
        for i in range(len(current)):
            value = current[i, lane]
            if i < q:
                value = mean[c, i, lane] + kept * (value - mean[c, i, lane]) + size * gap[i, lane]
            proposed[i, lane] = work.rows[lane, i] = value
    site_shares(sites, row, count, proposed, gap, work.shares[1])


@kernel()
def _accept(
    people: People, slot: int, count: int, found: Array, plan: Plan, step: int, work: Scratch
) -> None:
    shares = work.shares
    for lane in range(WIDTH):
        value, jump = found[lane], plan.uniform[step, lane, _KIND] < JUMPS
        plan.n_nan[slot] += not value < np.inf
        people.waiting[slot, lane] += 1
        ratio = plan.power * (value - people.log_likelihood[slot, lane])
        ratio += shares[0, count, lane] - shares[1, count, lane]
        if IMPOSSIBLE < value < np.inf and math.log(plan.uniform[step, lane, _THRESHOLD]) < ratio:
            people.log_likelihood[slot, lane] = value
            for i in range(len(work.proposed)):
                people.vectors[slot, i, lane] = work.proposed[i, lane]
            for c in range(count + 1):
                shares[0, c, lane] = shares[1, c, lane]
            if jump:
                people.waiting[slot, lane] = 0


def _loop(
    likelihoods: Any,
    first: int,
    last: int,
    people: People,
    normal: Normal,
    sites: Sites,
    plan: Plan,
    work: Scratch,
) -> None:
    for slot in range(first, last):
        row, current = plan.site[slot], people.vectors[slot]
        prepare(sites, row, normal, slot, work)
        site_shares(sites, row, sites.count[row], current, work.gaussians.gap, work.shares[0])
        for step in range(plan.first_step[slot], plan.first_step[slot + 1]):
            propose(sites, row, current, plan.noise[step], plan.uniform[step], work)
            found = log_likelihood(likelihoods, plan.person[slot], work.rows)
            _accept(people, slot, sites.count[row], found, plan, step, work)


def bound(loop: Any, likelihoods: Likelihoods) -> tuple[Any, Any]:
    """A loop that calls `log_likelihood`, compiled if it can be, and its first argument."""
    if compiled := likelihoods.compiled:
        return specialise(loop, log_likelihood=compiled.function), compiled.data
    return loop, likelihoods


def move(
    likelihoods: Likelihoods,
    people: People,
    normal: Normal,
    sites: Sites,
    steps: Array,
    rng: Generator,
    *,
    person: int | None = None,
    power: float = 1.0,
    threads: int = 1,
) -> int:
    """Take `steps[slot]` steps in each slot, in place, and return the number of NaN proposals.

    With `person`, every slot is theirs, and `sites` holds their site alone.
    """
    n = len(steps)
    first_step = np.zeros(n + 1, np.int64)
    np.cumsum(steps, out=first_step[1:])
    rows = np.arange(n) if person is None else np.zeros(n, np.int64)
    plan = Plan(
        rows if person is None else rows + person,
        rows,
        first_step,
        rng.standard_normal((first_step[-1], WIDTH, len(normal.precision))),
        1 - rng.random((first_step[-1], WIDTH, 3)),
        float(power),
        np.zeros(n, np.int64),
    )
    loop, data = bound(_loop, likelihoods)
    share_out(
        lambda first, last: loop(
            data, first, last, people, normal, sites, plan, scratch(sites, normal)
        ),
        steps * likelihoods.costs[plan.person],
        threads,
    )
    return int(plan.n_nan.sum())
