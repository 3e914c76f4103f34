"""The terms of `terms.py` for SIMD lanes. A rule's kernel calls `observe` once on each trial.

The terms beyond the multinomial are compiled only for a model that has one of them: `extras` is
otherwise None, and Numba drops the branches that would read it.
"""

import math
from typing import NamedTuple

from bayes_aarm.observations import count_kernel
from bayes_aarm.observations.terms import MOST_NU
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import exp, exprel, log, log_add, log_gamma, log_or_zero
from samplers.compute.lanes import (
    WIDTH,
    Buffer,
    Lanes,
    any_less,
    filled,
    fma,
    if_less,
    maximum,
    skip,
    store,
)

ROWS = ("theta", "lapse", "gaze_lag", "gaze_lapse", "nu", "looks", "precision")
"""The table of terms."""
THETA, LAPSE, GAZE_LAG, GAZE_LAPSE, NU, LOOKS, PRECISION, N_TERMS = range(len(ROWS) + 1)

# Rows of the scratch space: logs that hold for all trials, then gaze, then what `nu` needs.
_KEPT, _GUESSED, _OLD, _NEW, _RATE, _ANY_LOOK, _GAZE = range(7)

_NO_LAPSE = 1e-250  # A smaller lapse would be lost in the floor of `exp`, and counts as 0.

SCORES = 2
"""A trace this wide gets each trial's two log-likelihoods. A wider one gets its `Path`."""


class Responses(NamedTuple):
    choice: Array  # (T,) category, or -1
    gaze: Array  # (T, D) counts, or the logs of dwell shares with NaN for a feature not seen
    looked: Array  # (T,) the total count, or 1 for any dwell
    log_coefficient: Array  # (T,) of the multinomial
    n_categories: int
    power_link: bool
    tracked: bool  # Whether any trial has gaze.


class Extras(NamedTuple):
    """Which terms are away from their neutral values."""

    lapse: bool
    gaze_lag: bool
    gaze_lapse: bool
    nu: bool
    dwell: bool
    log_factorial: Array  # Up to the largest total.


class Observer(NamedTuple):
    """Scores one block of learners."""

    per_feature: tuple[int, ...]
    responses: Responses
    extras: Extras | None
    terms: Buffer
    work: Buffer
    total: Buffer  # One vector: the log-likelihood so far.
    trace: Array  # (T, columns, WIDTH), or empty
    n_lanes: int  # The lanes beyond these repeat the last.


def n_work(n_features: int, extras: Extras | None) -> int:
    """How many vectors of scratch space an observer needs."""
    if extras is None:
        return 0
    return _GAZE + n_features + count_kernel.n_work(len(extras.log_factorial) - 1)


@helper
def _nu(observer: Observer) -> Lanes:
    return if_less(MOST_NU, observer.terms[NU], MOST_NU, observer.terms[NU])


@helper
def prepare(observer: Observer, extras: Extras | None) -> None:
    """Work out what holds for all trials."""
    if extras is None:
        return
    terms, work, n_features = observer.terms, observer.work, len(observer.per_feature)
    rate = terms[LOOKS] * n_features
    work[_KEPT], work[_GUESSED] = 1.0 - terms[LAPSE], terms[LAPSE] / observer.responses.n_categories
    work[_OLD], work[_NEW] = terms[GAZE_LAG], 1.0 - terms[GAZE_LAG]
    work[_RATE], work[_ANY_LOOK] = rate, rate * exprel(-rate)
    for row in range(_GAZE):
        work[row] = log_or_zero(work[row])
    count_kernel.prepare(_nu(observer), extras.log_factorial, skip(work, _GAZE + n_features))


@helper
def wanted(observer: Observer, t: int) -> range:
    """The categories whose log probability `observe` will read."""
    chosen = observer.responses.choice[t]
    if observer.trace.shape[1] > SCORES:
        return range(observer.responses.n_categories)
    return range(max(chosen, 0), chosen + 1)


@helper
def take_logs(observer: Observer, alpha: Buffer, log_alpha: Buffer) -> None:
    """Fill in `log_alpha`, if `observe` will read it."""
    if observer.responses.tracked or observer.trace.size:
        for j in range(len(observer.per_feature)):
            log_alpha[j] = log_or_zero(alpha[j])


@helper
def _with_lapse(log_p: Lanes, work: Buffer, extras: Extras | None) -> Lanes:
    if extras is not None and extras.lapse:
        return log_add(log_p + work[_KEPT], work[_GUESSED])
    return log_p


@helper
def _lag(observer: Observer, extras: Extras | None, t: int, drive: Buffer) -> None:
    if extras is None or not extras.gaze_lag:
        return
    lag, work = observer.terms[GAZE_LAG], observer.work
    for j in range(len(observer.per_feature)):
        if t > 0 and observer.responses.power_link:
            drive[j] = log_add(work[_OLD] + work[_GAZE + j], work[_NEW] + drive[j])
        elif t > 0:
            drive[j] = fma(lag, work[_GAZE + j], (1.0 - lag) * drive[j])
        work[_GAZE + j] = drive[j]


@helper
def _share_out(observer: Observer, extras: Extras | None, drive: Buffer) -> None:
    """Turn what drives gaze into log shares."""
    n_features, terms = len(observer.per_feature), observer.terms
    weight, top, summed = lanes.local(observer.per_feature), drive[0], filled(0.0)
    for j in range(1, n_features):
        top = maximum(top, drive[j])
    for j in range(n_features):
        drive[j] = terms[THETA] * (drive[j] - top)
        weight[j] = exp(drive[j])
        summed += weight[j]
    if extras is not None and extras.gaze_lapse:
        kept, stray = (1.0 - terms[GAZE_LAPSE]) / summed, terms[GAZE_LAPSE] * (1 / n_features)
        log_summed = log(summed) if any_less(stray, _NO_LAPSE) else summed
        for j in range(n_features):
            mixed = fma(drive[j], 0.0, log(fma(kept, weight[j], stray)))
            drive[j] = if_less(stray, _NO_LAPSE, drive[j] - log_summed, mixed)
        return
    log_summed = log(summed)
    for j in range(n_features):
        drive[j] -= log_summed


@helper
def _log_dwell(observer: Observer, t: int, log_share: Buffer) -> Lanes:
    terms, work, n_features = observer.terms, observer.work, len(observer.per_feature)
    total, weights = -work[_ANY_LOOK], filled(0.0)
    for j in range(n_features):
        share, log_time = exp(log_share[j]), observer.responses.gaze[t, j]
        rate = terms[LOOKS] * n_features * share
        if math.isnan(log_time):
            total -= rate
        else:
            excess = terms[PRECISION] * share
            total += work[_RATE] + log_share[j] + log(exprel(-rate))
            total += excess * log_time - log_gamma(1.0 + excess)
            weights += 1.0 + excess
    return total + log_gamma(weights)


@helper
def _log_gaze(observer: Observer, extras: Extras | None, t: int, log_share: Buffer) -> Lanes:
    per_feature, responses = observer.per_feature, observer.responses
    if extras is not None and extras.dwell:
        return _log_dwell(observer, t, log_share)
    log_p = filled(responses.log_coefficient[t])
    for j in range(len(per_feature)):
        log_p = fma(log_share[j], responses.gaze[t, j], log_p)
    if extras is not None and extras.nu:
        nu, work = _nu(observer), skip(observer.work, _GAZE + len(per_feature))
        return nu * log_p - count_kernel.log_normaliser(
            responses.looked[t], per_feature, log_share, nu, extras.log_factorial, work
        )
    return log_p


@helper
def observe(
    observer: Observer, t: int, log_choice: Buffer, alpha: Buffer, log_alpha: Buffer
) -> None:
    """Score trial t, given the learner's log choice probabilities and attention before it."""
    per_feature, responses, extras, _, work, total, trace, _ = observer
    n_features, n_categories = len(per_feature), responses.n_categories
    log_share, choice, gaze = lanes.local(per_feature), filled(0.0), filled(0.0)
    if responses.choice[t] >= 0:
        choice = _with_lapse(log_choice[responses.choice[t]], work, extras)
    if responses.tracked or trace.size:
        for j in range(n_features):
            log_share[j] = log_alpha[j] if responses.power_link else alpha[j]
        _lag(observer, extras, t, log_share)
        _share_out(observer, extras, log_share)
        if responses.looked[t]:
            gaze = _log_gaze(observer, extras, t, log_share)
    total[0] += choice + gaze

    row = t * trace.shape[1]
    if trace.shape[1] == SCORES:
        store(trace, row * WIDTH, choice)
        store(trace, (row + 1) * WIDTH, gaze)
    elif trace.size:
        for c in range(n_categories):
            store(trace, (row + c) * WIDTH, _with_lapse(log_choice[c], work, extras))
        for j in range(n_features):
            store(trace, (row + n_categories + j) * WIDTH, log_share[j])
            store(trace, (row + n_categories + n_features + j) * WIDTH, alpha[j])


@helper
def normalise(evidence: Buffer, n_categories: int) -> None:
    """Turn evidence for each category into log probabilities, by a softmax."""
    top, summed = evidence[0], filled(0.0)
    for c in range(1, n_categories):
        top = maximum(top, evidence[c])
    for c in range(n_categories):
        evidence[c] -= top
        summed += exp(evidence[c])
    log_summed = fma(summed, 0.0, log(summed))  # Keeps a NaN.
    for c in range(n_categories):
        evidence[c] -= log_summed
