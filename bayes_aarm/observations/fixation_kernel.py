"""The density of `fixations.py` for SIMD lanes. The terms are ν and the perseveration."""

from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.observations import count_kernel
from bayes_aarm.observations.observer import Observer
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper, kernel
from samplers.compute.lanes import WIDTH, Buffer, Lanes, filled, fma, if_less, skip, store

MOST_NU = 1e8
"""A larger ν counts as this. It would magnify rounding until a probability exceeded 1."""


class Arranged(NamedTuple):
    counts: Array  # (T, D)
    totals: Array  # (T,)
    log_coefficient: Array  # (T,) of the multinomial
    log_factorial: Array  # Up to the largest total, or empty where both terms are neutral.
    usual: count_kernel.Usual
    last: int  # The last trial with a fixation.
    recent: Array  # (T, D) and
    weight: Array  # (T,) from `recent_gaze`.


@helper
def _multinomial(own: Arranged, t: int, n_features: int, log_gaze: Buffer) -> Lanes:
    log_p = filled(own.log_coefficient[t])
    if own.totals[t]:
        for j in range(n_features):
            log_p = fma(log_gaze[j], own.counts[t, j], log_p)
    return log_p


@helper
def score_multinomial(
    own: Arranged, t: int, observer: Observer, _: Any, __: Any, ___: Any, log_gaze: Buffer
) -> Lanes:
    return _multinomial(own, t, len(observer.per_feature), log_gaze)


@helper
def prepare(own: Arranged, _: Any, terms: Buffer, work: Buffer) -> None:
    terms[0] = if_less(MOST_NU, terms[0], MOST_NU, terms[0])
    count_kernel.prepare(terms[0], own.log_factorial, own.usual, work)


@helper
def _with_terms(
    own: Arranged,
    t: int,
    per_feature: tuple[int, ...],
    terms: Buffer,
    work: Buffer,
    log_gaze: Buffer,
    traced: bool,
) -> Lanes:
    if not (own.totals[t] and len(own.log_factorial)):
        return _multinomial(own, t, len(per_feature), log_gaze)
    nu, strength, shares = terms[0], terms[1], lanes.local(per_feature)
    for j in range(len(per_feature)):
        shares[j] = fma(strength, own.recent[t, j] - own.weight[t] * log_gaze[j], log_gaze[j])
    settle = traced or t == own.last
    return nu * _multinomial(own, t, len(per_feature), shares) - count_kernel.log_normaliser(
        own.totals[t], per_feature, shares, nu, own.log_factorial, own.usual, work, settle
    )


@helper
def score(
    own: Arranged, t: int, observer: Observer, terms: Buffer, work: Buffer, _: Any, log_gaze: Buffer
) -> Lanes:
    traced = observer.trace.size > 0
    return _with_terms(own, t, observer.per_feature, terms, work, log_gaze, traced)


@kernel
def steady(own: Arranged, per_feature: tuple[int, ...], values: Array, room: Array) -> Array:
    """The log-likelihood for each row of `values`: the two terms, then constant log shares."""
    out, terms = np.empty(len(values) + WIDTH), lanes.buffer(room, 0)
    work = skip(terms, values.shape[1])
    for start in range(0, len(values), WIDTH):
        for column in range(values.shape[1]):
            terms[column] = lanes.gather(values, start, column)
        prepare(own, None, terms, work)
        total = filled(0.0)
        for t in range(len(own.totals)):
            total += _with_terms(own, t, per_feature, terms, work, skip(terms, 2), False)
        store(out, start, total)
    return out[: len(values)]
