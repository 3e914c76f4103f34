"""The compiled AARM likelihood. `plain.py` says the same thing in the words of the equations.

One kernel serves every variant. Each SIMD lane runs a learner with its own parameters through the
same trials, so all branches depend on the data and the variant alone.

Exemplars with the same stimulus and feedback share a slot. Their summed memory strength is
`lasting + fading`, where `fading` shrinks by the recency parameter on each stored trial:

    m_i = [η + (1 - η) εp^i] + [(1 - η)(1 - εp^i) εr^(N - i + 1)]

Activations are summed per category relative to that category's nearest exemplar, so that no
distance can make a sum underflow.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.models.learners.exemplars import (
    Exemplars,
    arrange,
    choose_among_seen,
    weigh_distances,
)
from bayes_aarm.models.learners.kernel import Rule
from bayes_aarm.observations.observer import Observer, observe, wanted
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import LN2, LOG2E, exp, exp2, log, probit, scaled_normal_tail
from samplers.compute.lanes import Buffer, Lanes, filled, fma, if_less, maximum, minimum, skip

# Rows of the parameter table. The starting state follows the last.
SCALING, GAMMA0, BETA, LAMBDA, KAPPA, DELTA, RHO, ETA, PRIMACY, RECENCY, DECAY, START = range(12)

LOG_ATTENTION_CLIP = (-30.0, 10.0)
PROBIT_CLIP = (-8.0, 8.0)

_TINY = 1e-290  # Keeps decaying strengths out of the slow subnormal range.
_FAINTEST = 1e-240  # A sum of activations under this has lost digits.


class Layout(NamedTuple):
    memory: Exemplars
    constrained: bool
    scaled: bool


@helper
def _free_attention(state: Buffer, n_features: int, log_alpha: Buffer, alpha: Buffer) -> None:
    for j in range(n_features):
        log_alpha[j] = state[j]
        alpha[j] = exp(state[j])


@helper
def _constrained_attention(
    state: Buffer,
    n_features: int,
    rho: Lanes,
    log_alpha: Buffer,
    alpha: Buffer,
    take: Buffer,
    leave: Buffer,
) -> None:
    """Break the stick. `take` and `leave` get the slopes of log z_k and -log(1 - z_k) in x_k."""
    log_left = filled(0.0)
    power = 1.0 / rho
    for k in range(n_features - 1):
        x = state[k]
        exponent = -0.5 * x * x
        gauss = exp(exponent)
        tail = scaled_normal_tail(abs(x))
        larger = 1.0 - tail * gauss
        log_smaller, log_larger = exponent + log(tail), log(larger)
        slope_smaller = (1 / math.sqrt(2 * math.pi)) / tail
        slope_larger = (1 / math.sqrt(2 * math.pi)) * gauss / larger
        log_alpha[k] = (log_left + if_less(x, 0.0, log_smaller, log_larger)) * power
        log_left += if_less(x, 0.0, log_larger, log_smaller)
        take[k] = if_less(x, 0.0, slope_smaller, slope_larger)
        leave[k] = if_less(x, 0.0, slope_larger, slope_smaller)
    log_alpha[n_features - 1] = log_left * power
    for j in range(n_features):
        alpha[j] = exp(log_alpha[j])


@helper
def _update_free(
    state: Buffer, n_features: int, gradient: Buffer, alpha: Buffer, table: Buffer
) -> None:
    leak = if_less(0.0, table[KAPPA], table[KAPPA] / table[GAMMA0], 0.0)
    for j in range(n_features):
        gradient[j] = (gradient[j] - table[LAMBDA] - leak * alpha[j]) * alpha[j]
    # The other dimensions are summed from both sides: total minus own would lose digits.
    others = filled(0.0)
    for j in range(n_features):
        alpha[j] = others
        others += gradient[j]
    others = filled(0.0)
    for j in range(n_features - 1, -1, -1):
        moved = state[j] + table[GAMMA0] * gradient[j] - table[BETA] * (alpha[j] + others)
        state[j] = minimum(maximum(moved, LOG_ATTENTION_CLIP[0]), LOG_ATTENTION_CLIP[1])
        others += gradient[j]


@helper
def _update_constrained(
    state: Buffer,
    n_features: int,
    gradient: Buffer,
    alpha: Buffer,
    table: Buffer,
    take: Buffer,
    leave: Buffer,
) -> None:
    rate = table[GAMMA0] / table[RHO]
    later = gradient[n_features - 1] * alpha[n_features - 1]
    for k in range(n_features - 2, -1, -1):
        own = gradient[k] * alpha[k]
        moved = state[k] + rate * (own * take[k] - later * leave[k])
        state[k] = minimum(maximum(moved, PROBIT_CLIP[0]), PROBIT_CLIP[1])
        later += own


@helper
def _add(
    c: int, to: int, weight: float, n_features: int, nearest: Buffer, sums: Buffer, moments: Buffer
) -> None:
    """Add a share of the activations in row c to those in the row `to`."""
    top = maximum(nearest[to], nearest[c])
    old, new = exp2(nearest[to] - top), weight * exp2(nearest[c] - top)
    nearest[to], sums[to] = top, fma(old, sums[to], new * sums[c])
    for j in range(n_features):
        at = to * n_features + j
        moments[at] = fma(old, moments[at], new * moments[c * n_features + j])


@helper
def _merge_possible(
    memory: Exemplars, t: int, n_features: int, nearest: Buffer, sums: Buffer, moments: Buffer
) -> tuple[int, int]:
    """Add the categories that the feedback leaves into the first of them that has an exemplar.

    Returns that one, or -1, and how many have none.
    """
    f, unseen = -1, 0
    for c in range(memory.target.shape[1]):
        if memory.target[t, c] == 0:
            continue
        if not memory.seen[t, c]:
            unseen += 1
        elif f < 0:
            f = c
        else:
            _add(c, f, 1.0, n_features, nearest, sums, moments)
    return f, unseen


@helper
def _learn(
    layout: Layout, table: Buffer, work: Buffer, gaps: Array, observer: Observer
) -> tuple[Lanes, Lanes, Lanes]:
    """Positive where memory is too faint for doubles, and where the lower and upper clip acted."""
    (memory, constrained, scaled), per_feature = layout, observer.per_feature
    _, target, lessons, slot, stimuli, first_slot, stored, seen, log_seen, _ = memory
    n_features, (n_lessons, n_categories), n_slots = (
        len(per_feature),
        lessons.shape,
        stimuli.shape[1],
    )
    n_states = n_features - 1 if constrained else n_features
    zero, log_unseen = filled(0.0), filled(-math.log(n_categories))

    lasting, fading, exponents = work, skip(work, n_slots), skip(work, 2 * n_slots)
    nearest = skip(work, 3 * n_slots)
    sums, log_choice = skip(nearest, n_lessons), skip(nearest, 2 * n_lessons)
    moments = skip(nearest, 3 * n_lessons)
    state = lanes.local(per_feature)
    alpha = lanes.local(per_feature)
    log_alpha = lanes.local(per_feature)
    take = lanes.local(per_feature)
    leave = lanes.local(per_feature)
    decay = lanes.local(per_feature)
    moment = lanes.local(per_feature)

    for i in range(2 * n_slots):
        work[i] = zero
    left = zero
    for j in range(n_features - 1, -1, -1):
        start = table[START + j]
        state[j] = probit(start, left) if constrained and j < n_states else log(start)
        left += start
    primacy, fade = filled(1.0), table[PRIMACY]
    powered = if_less(0.0, fade, exp(table[DECAY] * log(maximum(fade, _TINY))), 0.0)
    fade = if_less(0.0, abs(table[DECAY] - 1.0), powered, fade)  # The paper's, to the last digit.
    faintest, highest, lowest = primacy, state[0], state[0]

    for t in range(len(target)):
        if constrained:
            _constrained_attention(state, n_features, table[RHO], log_alpha, alpha, take, leave)
        else:
            _free_attention(state, n_features, log_alpha, alpha)
        for j in range(n_features):
            decay[j] = alpha[j] * (table[DELTA] * -LOG2E)
            if j < n_states:
                highest, lowest = maximum(highest, state[j]), minimum(lowest, state[j])

        # Activations, summed by lesson and then by category.
        recency = table[RECENCY] if slot[t] >= 0 else filled(1.0)
        top = filled(-np.inf)
        for c in range(n_lessons):
            first, count = np.uintp(first_slot[c]), np.uintp(stored[t, c])
            best = weigh_distances(memory, t, c, n_features, decay, gaps, exponents)
            summed = zero
            for j in range(n_features):
                moment[j] = zero
            for i in range(count):
                faded = fading[first + i]
                activation = exp2(exponents[i] - best) * (lasting[first + i] + faded)
                fading[first + i] = fma(faded, recency, _TINY)
                summed += activation
                for j in range(n_features):
                    moment[j] = fma(activation, gaps[np.uintp(j * n_slots) + i], moment[j])
            nearest[c], sums[c] = best, summed
            for j in range(n_features):
                moments[c * n_features + j] = moment[j]
            if count == 0:
                continue
            top, faintest = maximum(top, best), minimum(faintest, summed)
            for to in range(n_categories if c >= n_categories else 0):
                if lessons[c, to] > 0:
                    _add(c, to, lessons[c, to], n_features, nearest, sums, moments)

        # The categories on one scale: those that the feedback leaves, and their rivals.
        own, rivals = zero, zero
        for j in range(n_features):
            moment[j] = zero
        for c in range(n_categories):
            if not seen[t, c]:
                continue
            scale = exp2(nearest[c] - top)
            if target[t, c] > 0:
                own = fma(scale, sums[c], own)
            else:
                rivals = fma(scale, sums[c], rivals)
                for j in range(n_features):
                    moment[j] = fma(scale, moments[c * n_features + j], moment[j])
        normaliser = 1.0 / (own + rivals)

        for c in range(n_categories) if scaled else wanted(observer, t):
            log_choice[c] = log_unseen
            if seen[t, c]:
                log_choice[c] = fma(nearest[c] - top, LN2, log(sums[c] * normaliser)) + log_seen[t]
        if scaled:
            for c in range(n_categories):
                log_choice[c] *= table[SCALING]
            choose_among_seen(memory, t, log_choice)
        observe(observer, t, log_choice, alpha, log_alpha)
        if slot[t] < 0:
            continue

        # E_all[d] - E_f[d], written over the rivals so that it keeps its digits as P(f) nears 1.
        f, unseen = _merge_possible(memory, t, n_features, nearest, sums, moments)
        if f >= 0:
            odds, gain = rivals / sums[f], table[DELTA] * normaliser
            if unseen:  # Their 1/K in P(f) does not move with attention.
                known = own * normaliser * (n_categories * math.exp(log_seen[t]))
                gain *= known / (known + unseen)
            for j in range(n_features):
                moment[j] = (moment[j] - odds * moments[f * n_features + j]) * gain
        else:
            for j in range(n_features):
                moment[j] = zero
        if constrained:
            _update_constrained(state, n_features, moment, alpha, table, take, leave)
        else:
            _update_free(state, n_features, moment, alpha, table)

        primacy = fma(primacy, fade, _TINY)
        spare = 1.0 - table[ETA]
        lasting[slot[t]] += fma(spare, primacy, table[ETA])
        fading[slot[t]] += spare * (1.0 - primacy) * recency

    low, high = PROBIT_CLIP if constrained else LOG_ATTENTION_CLIP
    return _FAINTEST - faintest, if_less(low, lowest, 0.0, 1.0), if_less(highest, high, 0.0, 1.0)


def rule(trials: Trials, places: Mapping[str, Any], memory: str, scaled: bool) -> Rule:
    exemplars = arrange(trials.features, trials.target, trials.reach)
    (n_features, n_slots), constrained = exemplars.stimuli.shape, "share0" in places
    absent = {"scaling": 1.0, "gamma0": 0.0, "beta": 0.0, "lambda": 0.0, "kappa": 0.0}
    absent |= {"delta": 1.0, "rho": 1.0, "eta": 1.0}
    for end in ("primacy", "recency"):
        absent["epsilon" if memory == end else f"epsilon_{end}"] = 0.0
    absent["primacy_decay"] = 1.0
    rows = [(places.get(name, -1), value) for name, value in absent.items()]
    if memory == "both":
        rows[PRIMACY] = rows[RECENCY] = places["epsilon"], 0.0
    start = np.broadcast_to(np.r_[places["share0" if constrained else "alpha0"]], n_features)
    rows += [(column, 0.0) for column in start.tolist()]
    n_work = 3 * n_slots + len(exemplars.lessons) * (3 + n_features)
    return Rule(
        _learn, Layout(exemplars, constrained, scaled), rows, n_work, exemplars.stimuli.size
    )
