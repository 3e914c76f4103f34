"""Metropolis steps for each person, given the normal that they are drawn from.

The normal times the surrogate is a Gaussian mixture, whose components are given Student t tails. A
step either *jumps* to a fresh draw from that mixture, or takes a Crank-Nicolson step within the
component that the person is in. Both leave the mixture invariant, so they are accepted alike.

The loop is written once. It is compiled together with likelihoods that offer a kernel, and runs as
Python for any others, with the same draws either way.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.jit import kernel, specialise
from samplers.compute.lane_math import log
from samplers.compute.lanes import WIDTH, filled, fma
from samplers.hierarchy.conditional import (
    Gaussians,
    Normal,
    choose,
    get,
    log_density,
    multiply,
    normalise,
    put,
    room,
)
from samplers.hierarchy.sharing import share_out
from samplers.hierarchy.surrogates import Surrogates
from samplers.hierarchy.target import IMPOSSIBLE, Likelihoods, log_likelihood

JUMPS = 0.7
"""The share of steps that are jumps."""
_EASY_JUMPS, _FEW_STEPS = 0.92, 2  # That share for someone whom warm-up gave so few steps.
_SMALLEST_STEP = 0.03
_DEGREES = 10
_KIND, _COMPONENT, _THRESHOLD = range(3)


class People(NamedTuple):
    """A slot holds one person in every chain, or while learning, some of one person's particles."""

    vectors: Array  # (slots, Q, WIDTH)
    log_likelihood: Array  # (slots, WIDTH)
    waiting: Array  # (slots, WIDTH) steps since the last accepted jump


class Outcome(NamedTuple):
    """What a move leaves beside the people. A weight is likelihood times normal over mixture."""

    offer: Array  # (slots, Q, WIDTH) the first vector that was proposed
    log_likelihood: Array  # (slots, WIDTH) of the offer
    log_weights: Array  # (slots, 3, WIDTH) of the offer, the vector reached, and that left
    n_nan: Array  # (slots,)


class Plan(NamedTuple):
    person: Array  # (slots,)
    surrogate: Array  # (slots,) the row of `Surrogates`
    first_step: Array  # (slots + 1,) where each slot's random numbers begin
    noise: Array  # (steps, WIDTH, q)
    uniform: Array  # (steps, WIDTH, 3)
    squares: Array  # (steps, WIDTH, 2) chi-squared with the t's degrees of freedom, and with q
    power: float  # Of the likelihood.


class Scratch(NamedTuple):
    gaussians: Gaussians
    shares: Array  # (2, K + 1, WIDTH) at the current vectors and the proposed: see `weigh`
    reach: Array  # (2, K, WIDTH) the degrees of freedom plus each squared distance
    proposed: Array  # (Q, WIDTH)
    rows: Array  # (WIDTH, Q) the same, as a likelihood takes them


def scratch(surrogates: Surrogates, normal: Normal) -> Scratch:
    size, d = surrogates.height.shape[1], normal.means.shape[1]
    shapes = (2, size + 1, WIDTH), (2, size, WIDTH), (d, WIDTH), (WIDTH, d)
    return Scratch(room(size, normal), *map(np.empty, shapes))


@kernel
def prepare(surrogates: Surrogates, row: int, normal: Normal, slot: int, work: Scratch) -> None:
    """Form the mixture, with its weights in `log_mass` and each weighted t's in `log_height`."""
    gaussians, count, q = work.gaussians, surrogates.size[row], len(normal.precision)
    log_height = gaussians.log_height
    # The t's constant, over the normal's.
    constant = math.lgamma((_DEGREES + q) / 2) - math.lgamma(_DEGREES / 2) + q / 2 * math.log(2)
    constant += _DEGREES / 2 * math.log(_DEGREES)
    for c in range(count):
        multiply(surrogates, row, c, normal, slot, gaussians, c)
        put(log_height, c, get(log_height, c) + get(gaussians.log_mass, c))
    total = normalise(gaussians.log_mass, count)
    for c in range(count):
        put(log_height, c, get(log_height, c) - total + constant)


@kernel
def weigh(normal: Normal, slot: int, count: int, vector: Array, work: Scratch, side: int) -> None:
    """Each component's share of the mixture at `vector`, then log(normal / mixture)."""
    factor, mean, _, log_height, gap = work.gaussians
    d, q, shares, reach = len(vector), len(normal.precision), work.shares[side], work.reach[side]
    for c in range(count):
        total = filled(_DEGREES)
        for i in range(q - 1, -1, -1):
            put(gap, i, get(vector, i) - get(mean, c * d + i))
            white = get(gap, i) / get(factor, (c * q + i) * q + i)
            for j in range(i + 1, q):
                white = fma(get(factor, (c * q + j) * q + i), get(gap, j), white)
            total = fma(white, white, total)
        put(reach, c, total)
        put(shares, c, fma(log(total), -(_DEGREES + q) / 2, get(log_height, c)))
    put(shares, count, log_density(normal, slot, vector) - normalise(shares, count))


@kernel
def propose(
    normal: Normal, slot: int, count: int, current: Array, plan: Plan, step: int, work: Scratch
) -> None:
    factor, mean, weights, _, gap = work.gaussians
    q, shares, proposed, uniform = (
        len(normal.precision),
        work.shares[0],
        work.proposed,
        plan.uniform,
    )
    for lane in range(WIDTH):
        kind, squares = uniform[step, lane, _KIND], plan.squares[step, lane, 0]
        if kind < JUMPS:
            c = choose(weights, count, lane, uniform[step, lane, _COMPONENT])
            size, kept = math.sqrt(_DEGREES / squares), 0.0
        else:
            c = choose(shares, count, lane, uniform[step, lane, _COMPONENT])
            size = _SMALLEST_STEP ** (((kind - JUMPS) / (1 - JUMPS)) ** 1.5)
            kept = math.sqrt(1 - size * size)
            size *= math.sqrt(work.reach[0, c, lane] / (squares + plan.squares[step, lane, 1]))
        for i in range(q - 1, -1, -1):
            solved = plan.noise[step, lane, i]
            for j in range(i + 1, q):
                solved -= factor[c, j, i, lane] * gap[j, lane]
            gap[i, lane] = solved * factor[c, i, i, lane]
        for i in range(len(current)):
            value = current[i, lane]
            if i < q:
                value = mean[c, i, lane] + kept * (value - mean[c, i, lane]) + size * gap[i, lane]
            proposed[i, lane] = work.rows[lane, i] = value
    weigh(normal, slot, count, proposed, work, np.int64(1))


@kernel
def _accept(
    people: People,
    slot: int,
    count: int,
    found: Array,
    plan: Plan,
    step: int,
    work: Scratch,
    out: Outcome,
) -> None:
    shares = work.shares
    for lane in range(WIDTH):
        value = found[lane]
        out.n_nan[slot] += not value < np.inf
        if step == plan.first_step[slot]:
            out.log_likelihood[slot, lane] = value
            out.log_weights[slot, 0, lane] = value + shares[1, count, lane]
            out.log_weights[slot, 2, lane] = (
                people.log_likelihood[slot, lane] + shares[0, count, lane]
            )
            for i in range(len(work.proposed)):
                out.offer[slot, i, lane] = work.proposed[i, lane]
        people.waiting[slot, lane] += 1
        ratio = plan.power * (value - people.log_likelihood[slot, lane])
        ratio += shares[1, count, lane] - shares[0, count, lane]
        if IMPOSSIBLE < value < np.inf and math.log(plan.uniform[step, lane, _THRESHOLD]) < ratio:
            people.log_likelihood[slot, lane] = value
            for i in range(len(work.proposed)):
                people.vectors[slot, i, lane] = work.proposed[i, lane]
            shares[0, count, lane] = shares[1, count, lane]
            for c in range(count):
                shares[0, c, lane], work.reach[0, c, lane] = (
                    shares[1, c, lane],
                    work.reach[1, c, lane],
                )
            if plan.uniform[step, lane, _KIND] < JUMPS:
                people.waiting[slot, lane] = 0
        out.log_weights[slot, 1, lane] = people.log_likelihood[slot, lane] + shares[0, count, lane]


def _loop(
    likelihoods: Any,
    first: int,
    last: int,
    people: People,
    normal: Normal,
    surrogates: Surrogates,
    plan: Plan,
    work: Scratch,
    out: Outcome,
) -> None:
    for slot in range(first, last):
        count, current = surrogates.size[plan.surrogate[slot]], people.vectors[slot]
        prepare(surrogates, plan.surrogate[slot], normal, slot, work)
        weigh(normal, slot, count, current, work, np.int64(0))
        for step in range(plan.first_step[slot], plan.first_step[slot + 1]):
            propose(normal, slot, count, current, plan, step, work)
            found = log_likelihood(likelihoods, plan.person[slot], work.rows)
            _accept(people, slot, count, found, plan, step, work, out)


def plan_of(steps: Array, q: int, rng: Generator, person: int | None, power: float = 1.0) -> Plan:
    """With `person`, every slot is theirs, and their surrogate is the only one."""
    n = len(steps)
    first_step = np.zeros(n + 1, np.int64)
    steps.cumsum(out=first_step[1:])
    rows, shape = np.arange(n) if person is None else np.zeros(n, np.int64), (first_step[-1], WIDTH)
    squares = np.empty((*shape, 2))
    squares[..., 0], squares[..., 1] = rng.chisquare(_DEGREES, shape), rng.chisquare(q, shape)
    return Plan(
        rows if person is None else rows + person,
        rows,
        first_step,
        rng.standard_normal((*shape, q)),
        1 - rng.random((*shape, 3)),
        squares,
        float(power),
    )


def log_weights(people: People, normal: Normal, surrogate: Surrogates) -> Array:
    """log(posterior / mixture) less a constant, where every slot is one person's."""
    work, count, logs = scratch(surrogate, normal), surrogate.size[0], people.log_likelihood.copy()
    prepare(surrogate, 0, normal, 0, work)
    for slot, vector in enumerate(people.vectors):
        weigh(normal, slot, count, vector, work, 0)
        logs[slot] += work.shares[0, count]
    return logs


def bound(loop: Any, likelihoods: Likelihoods) -> tuple[Any, Any]:
    """A loop that calls `log_likelihood`, compiled if it can be, and its first argument."""
    if compiled := likelihoods.compiled:
        return specialise(loop, log_likelihood=compiled.function), compiled.data
    return loop, likelihoods


def move(
    likelihoods: Likelihoods,
    people: People,
    normal: Normal,
    surrogates: Surrogates,
    steps: Array,
    rng: Generator,
    *,
    person: int | None = None,
    power: float = 1.0,
    jumping: Array | bool = False,
    threads: int = 1,
) -> Outcome:
    """Take `steps[slot]` steps in each slot, in place. Where `jumping`, the first is a jump."""
    plan = plan_of(steps, len(normal.precision), rng, person, power)
    kinds, easy = plan.uniform[..., _KIND], np.repeat(steps <= _FEW_STEPS, steps)
    kinds[easy] = np.interp(kinds[easy], [0, _EASY_JUMPS, 1], [0, JUMPS, 1])
    kinds[plan.first_step[:-1]] *= np.logical_not(jumping)
    loop, data = bound(_loop, likelihoods)
    shapes = people.vectors.shape, (len(steps), WIDTH), (len(steps), 3, WIDTH)
    out = Outcome._make([*map(np.empty, shapes), np.zeros(len(steps), np.int64)])
    share_out(
        lambda first, last: loop(
            data, first, last, people, normal, surrogates, plan, scratch(surrogates, normal), out
        ),
        steps * likelihoods.costs[plan.person],
        threads,
    )
    return out
