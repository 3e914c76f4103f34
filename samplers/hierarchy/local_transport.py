"""Carrying a person by the component of their mixture that they are in.

Someone on a curved ridge has to slide along it when the population moves, and only a Gaussian that
was fitted to that part of the ridge knows the way. The component is drawn by its share of the
mixture at the person's place, so the ratio of its shares after and before is the Hastings term.
"""

import math
from typing import Any

import numpy as np

from samplers.base.target import Array
from samplers.compute.jit import kernel
from samplers.compute.lanes import WIDTH
from samplers.hierarchy.conditional import Normal, choose, get, log_density, put
from samplers.hierarchy.person_moves import Scratch, prepare, weigh
from samplers.hierarchy.surrogates import Surrogates
from samplers.hierarchy.target import log_likelihood


@kernel
def _carry_one(
    person: int,
    old: Normal,
    new: Normal,
    surrogates: Surrogates,
    uniform: Array,
    work: Scratch,
    out: Any,
) -> None:
    factor, mean = work.gaussians.factor, work.gaussians.mean
    vector, count, q = out.vectors[person], surrogates.size[person], len(old.precision)
    white, shares, log_ratio = work.proposed, work.shares, out.log_ratio
    before = log_density(old, person, vector)
    prepare(surrogates, person, old, person, work)
    weigh(old, person, count, vector, work, np.int64(0))
    for lane in range(WIDTH):
        c = choose(shares[0], count, lane, uniform[person, lane])
        log_ratio[person, lane] = -math.log(shares[0, c, lane])
        for i in range(q):
            log_ratio[person, lane] -= math.log(factor[c, i, i, lane])
            white[i, lane] = (vector[i, lane] - mean[c, i, lane]) / factor[c, i, i, lane]
            for j in range(i + 1, q):
                white[i, lane] += factor[c, j, i, lane] * (vector[j, lane] - mean[c, j, lane])
    prepare(surrogates, person, new, person, work)
    for lane in range(WIDTH):
        c = choose(shares[0], count, lane, uniform[person, lane])
        for i in range(q - 1, -1, -1):
            log_ratio[person, lane] += math.log(factor[c, i, i, lane])
            for j in range(i + 1, q):
                white[i, lane] -= factor[c, j, i, lane] * white[j, lane]
            white[i, lane] *= factor[c, i, i, lane]
        for i in range(len(vector)):
            value = mean[c, i, lane] + (white[i, lane] if i < q else 0.0)
            vector[i, lane] = work.rows[lane, i] = value
    weigh(new, person, count, vector, work, np.int64(1))
    for lane in range(WIDTH):
        c = choose(shares[0], count, lane, uniform[person, lane])
        log_ratio[person, lane] += math.log(shares[1, c, lane])
    put(log_ratio, person, get(log_ratio, person) + log_density(new, person, vector) - before)


def loop(
    likelihoods: Any,
    people: Array,
    old: Normal,
    new: Normal,
    surrogates: Surrogates,
    uniform: Array,
    work: Scratch,
    out: Any,
) -> None:
    """Move these people in `out`, a `Carried` that holds them where they are."""
    for person in people:
        _carry_one(person, old, new, surrogates, uniform, work, out)
        found = log_likelihood(likelihoods, person, work.rows)
        for lane in range(WIDTH):
            out.log_likelihood[person, lane] = found[lane]
