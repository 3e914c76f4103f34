"""The compiled AARM likelihood. `plain.py` says the same thing in the words of the equations.

One kernel serves every variant. Each SIMD lane runs a learner with its own parameters through the
same trials, so all branches depend on the data and the variant alone. The number of features is
part of the argument types, which lets LLVM keep per-feature values in registers.

Exemplars with the same stimulus and category share a slot. Their summed memory strength is
`lasting + fading`, where `fading` shrinks by the recency parameter on each stored trial:

    m_i = [η + (1 - η) εp^i] + [(1 - η)(1 - εp^i) εr^(N - i + 1)]

Activations are summed per category relative to that category's nearest exemplar, so that no
distance can make a sum underflow.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.compute import lane_math, lanes
from samplers.compute.jit import helper, kernel
from samplers.compute.lane_math import LN2, LOG2E, exp, exp2, log, scaled_normal_tail
from samplers.compute.lanes import (
    WIDTH,
    Buffer,
    Lanes,
    filled,
    fma,
    if_less,
    load,
    maximum,
    minimum,
    store,
)

# Rows of the parameter table. The starting state follows the last.
THETA, GAMMA0, BETA, LAMBDA, KAPPA, DELTA, RHO, ETA, PRIMACY, RECENCY, START = range(11)

LOG_ATTENTION_CLIP = (-30.0, 10.0)
PROBIT_CLIP = (-8.0, 8.0)

_TINY = 1e-290  # Keeps decaying strengths out of the slow subnormal range.
_FAINTEST = 1e-240  # A sum of activations under this has lost digits.


class Layout(NamedTuple):
    """One subject's trials and the model's switches, as the kernel reads them."""

    features: Array  # (T, D)
    fixations: Array  # (T, D), zeros when there are none
    feedback: Array  # (T,) category, or -1
    choice: Array  # (T,) category, or -1
    slot: Array  # (T,) where the trial is stored
    exemplars: Array  # (D, slots + WIDTH), by category, each in order of first appearance
    first_slot: Array  # (K,)
    constrained: bool
    power_link: bool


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
def _fixation_log_shares(drive: Buffer, n_features: int, theta: Lanes, out: Buffer) -> None:
    top = drive[0]
    for j in range(1, n_features):
        top = maximum(top, drive[j])
    total = filled(0.0)
    for j in range(n_features):
        out[j] = theta * (drive[j] - top)
        total += exp(out[j])
    log_total = log(total)
    for j in range(n_features):
        out[j] = out[j] - log_total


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
def _run_learners(
    per_feature: tuple[int, ...],
    layout: Layout,
    table: Buffer,
    work: Array,
    distances: Array,
    stored: Array,
    trace: Array,
    cursor: int,
) -> tuple[Lanes, Lanes, Lanes]:
    """The log-likelihood less its constants, and the highest and lowest state that was used."""
    features, fixations, feedback, choice, slot, exemplars, first_slot, constrained, power_link = (
        layout
    )
    n_features, n_categories, n_slots = len(per_feature), len(first_slot), exemplars.shape[1]
    n_states = n_features - 1 if constrained else n_features
    recording = trace.size > 0
    zero = filled(0.0)

    skip = START + n_features
    lasting = lanes.buffer(work, skip)
    fading = lanes.buffer(work, skip + n_slots)
    exponents = lanes.buffer(work, skip + 2 * n_slots)
    nearest = lanes.buffer(work, skip + 3 * n_slots)
    sums = lanes.buffer(work, skip + 3 * n_slots + n_categories)
    moments = lanes.buffer(work, skip + 3 * n_slots + 2 * n_categories)
    state = lanes.local(per_feature)
    alpha = lanes.local(per_feature)
    log_alpha = lanes.local(per_feature)
    take = lanes.local(per_feature)
    leave = lanes.local(per_feature)
    log_share = lanes.local(per_feature)
    decay = lanes.local(per_feature)
    moment = lanes.local(per_feature)

    for j in range(n_features):
        state[j] = table[START + j] if constrained else log(table[START + j])
    stored[:] = 0
    total, primacy = zero, filled(1.0)
    faintest, highest, lowest = primacy, state[0], state[0]

    for t in range(len(feedback)):
        taught, chosen = feedback[t], choice[t]
        if constrained:
            _constrained_attention(state, n_features, table[RHO], log_alpha, alpha, take, leave)
        else:
            _free_attention(state, n_features, log_alpha, alpha)
        n_fixations = 0.0
        for j in range(n_features):
            decay[j] = alpha[j] * (table[DELTA] * -LOG2E)
            n_fixations += fixations[t, j]
            if j < n_states:
                highest, lowest = maximum(highest, state[j]), minimum(lowest, state[j])

        # Activations, summed by category.
        recency = table[RECENCY] if taught >= 0 else filled(1.0)
        top = filled(-np.inf)
        for c in range(n_categories):
            first, count = np.uintp(first_slot[c]), np.uintp(stored[c])
            if count == 0:
                continue
            for i in range(first_slot[c], first_slot[c] + stored[c], WIDTH):
                for j in range(n_features):
                    gap = load(exemplars, j * n_slots + i) - features[t, j]
                    store(distances, j * n_slots + i, abs(gap))
            best = filled(-np.inf)
            for i in range(count):
                exponent = decay[0] * distances[0, first + i]
                for j in range(1, n_features):
                    exponent = fma(decay[j], distances[j, first + i], exponent)
                exponents[i] = exponent
                best = maximum(best, exponent)
            summed = zero
            for j in range(n_features):
                moment[j] = zero
            for i in range(count):
                faded = fading[first + i]
                activation = exp2(exponents[i] - best) * (lasting[first + i] + faded)
                fading[first + i] = fma(faded, recency, _TINY)
                summed += activation
                for j in range(n_features):
                    moment[j] = fma(activation, distances[j, first + i], moment[j])
            nearest[c], sums[c] = best, summed
            for j in range(n_features):
                moments[c * n_features + j] = moment[j]
            top, faintest = maximum(top, best), minimum(faintest, summed)

        # The categories on one scale: the one taught, and its rivals.
        own, rivals = zero, zero
        for j in range(n_features):
            moment[j] = zero
        for c in range(n_categories):
            if stored[c] == 0:
                continue
            scale = exp2(nearest[c] - top)
            if c == taught:
                own = scale * sums[c]
            else:
                rivals = fma(scale, sums[c], rivals)
                for j in range(n_features):
                    moment[j] = fma(scale, moments[c * n_features + j], moment[j])
        normaliser = 1.0 / (own + rivals)

        if chosen >= 0 and stored[chosen] > 0:
            total += fma(nearest[chosen] - top, LN2, log(sums[chosen] * normaliser))
        if n_fixations > 0 or recording:
            for j in range(n_features):
                log_share[j] = log_alpha[j] if power_link else alpha[j]
            _fixation_log_shares(log_share, n_features, table[THETA], log_share)
            for j in range(n_features):
                total = fma(log_share[j], fixations[t, j], total)
        if recording:
            for c in range(n_categories):
                if stored[c] > 0:
                    store(trace, cursor, fma(nearest[c] - top, LN2, log(sums[c] * normaliser)))
                cursor += WIDTH
            for j in range(n_features):
                store(trace, cursor + j * WIDTH, log_share[j])
                store(trace, cursor + (n_features + j) * WIDTH, alpha[j])
            cursor += 2 * n_features * WIDTH
        if taught < 0:
            continue

        # E_all[d] - E_f[d], written over the rivals so that it keeps its digits as P(f) nears 1.
        if stored[taught] > 0:
            odds, gain = rivals / sums[taught], table[DELTA] * normaliser
            for j in range(n_features):
                moment[j] = (moment[j] - odds * moments[taught * n_features + j]) * gain
        else:
            for j in range(n_features):
                moment[j] = zero
        if constrained:
            _update_constrained(state, n_features, moment, alpha, table, take, leave)
        else:
            _update_free(state, n_features, moment, alpha, table)

        place = slot[t]
        if place == first_slot[taught] + stored[taught]:
            stored[taught] += 1
            lasting[place] = fading[place] = zero
        primacy = fma(primacy, table[PRIMACY], _TINY)
        spare = 1.0 - table[ETA]
        lasting[place] += fma(spare, primacy, table[ETA])
        fading[place] += spare * (1.0 - primacy) * recency

    return if_less(faintest, _FAINTEST, np.inf, total), highest, lowest


@helper
def work_size(layout: Layout) -> int:
    """How many doubles of scratch space `evaluate` needs."""
    n_features, n_slots = layout.exemplars.shape
    vectors = START + n_features + 3 * n_slots + len(layout.first_slot) * (2 + n_features)
    return vectors * WIDTH + lanes.ALIGNMENT


@kernel(lanes, lane_math)
def evaluate(
    per_feature: tuple[int, ...],
    layout: Layout,
    values: Array,
    columns: Array,
    defaults: Array,
    work: Array,
    trace: Array,
) -> Array:
    """Run a learner for each row of `values`.

    Row r of the parameter table is column `columns[r]` of `values`, or `defaults[r]` where that is
    -1. Returns (3, n): the log-likelihood less its constants, and the highest and lowest state. The
    log-likelihood is +inf where memory is too faint for doubles, and NaN for a parameter that is
    not finite.

    A non-empty `trace`, (blocks, T, K + 2 D, WIDTH), receives each trial's log choice probability
    among the stored categories, log fixation shares and attention.
    """
    n = len(values)
    padded = (n + WIDTH - 1) // WIDTH * WIDTH
    out = np.empty((3, padded))
    distances = np.empty(layout.exemplars.shape)
    stored = np.empty(len(layout.first_slot), np.int64)
    table = lanes.buffer(work, 0)
    for start in range(0, n, WIDTH):
        poison = filled(0.0)
        for row in range(len(columns)):
            column = columns[row]
            table[row] = (
                lanes.gather(values, start, column) if column >= 0 else filled(defaults[row])
            )
            poison = fma(table[row], 0.0, poison)
        cursor = start * trace.shape[1] * trace.shape[2]
        total, highest, lowest = _run_learners(
            per_feature, layout, table, work, distances, stored, trace, cursor
        )
        store(out, start, total + poison)
        store(out, padded + start, highest)
        store(out, 2 * padded + start, lowest)
    return out[:, :n]


@kernel(lanes, lane_math)
def log_likelihood(prepared: Any, values: Array) -> Array:
    """`evaluate` in the form that compiled samplers call."""
    per_feature, layout, columns, defaults, constant = prepared
    work, no_trace = np.empty(work_size(layout)), np.empty((0, 0, 0, 0))
    total = evaluate(per_feature, layout, values, columns, defaults, work, no_trace)[0].copy()
    for row in range(len(total)):
        total[row] += constant
    return total
