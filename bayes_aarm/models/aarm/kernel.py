"""The compiled AARM likelihood. `plain.py` says the same thing in the words of the equations.

One kernel serves every variant. Each SIMD lane runs a learner with its own parameters through the
same trials, so all branches depend on the data and the variant alone.

Exemplars with the same stimulus and feedback share a slot. Their summed memory strength has a
lasting part, and a part that shrinks by the recency parameter on each stored trial:

    m_i = [η + (1 - η) εp^i] + [(1 - η)(1 - εp^i) εr^(N - i + 1)]
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.models.learners.exemplars import (
    FAINTEST,
    Exemplars,
    Probe,
    Strengths,
    arrange,
    choose_among_seen,
    compare,
    summed_for,
    summed_products,
    summed_where_faint,
)
from bayes_aarm.models.learners.kernel import Rule
from bayes_aarm.observations.observer import Observer, observe, wanted
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import (
    LN2,
    LOG2E,
    LOG_ZERO,
    exp,
    exp2,
    log,
    probit,
    scaled_normal_tail,
)
from samplers.compute.lanes import (
    Buffer,
    Lanes,
    any_less,
    filled,
    fma,
    if_less,
    maximum,
    minimum,
    skip,
)

# Rows of the parameter table. The starting state follows the last.
SCALING, GAMMA0, BETA, LAMBDA, KAPPA, DELTA, RHO, ETA, PRIMACY, RECENCY, DECAY, START = range(12)

LOG_ATTENTION_CLIP = (-30.0, 10.0)
PROBIT_CLIP = (-8.0, 8.0)

_TINY = 1e-290  # Keeps decaying strengths out of the slow subnormal range.
_LEAST_SCALE = 1e-100
_TIE = 2.0**-50  # A difference this small is rounding, which runaway attention would magnify.


class Layout(NamedTuple):
    memory: Exemplars
    n_seen: Array  # (T,) of the categories that the feedback leaves, how many have an exemplar
    n_unseen: Array  # (T,)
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
    state: Buffer, n_features: int, gradient: Buffer, alpha: Buffer, table: Buffer, before: Buffer
) -> None:
    leak = if_less(0.0, table[KAPPA], table[KAPPA] / table[GAMMA0], 0.0)
    for j in range(n_features):
        gradient[j] = (gradient[j] - table[LAMBDA] - leak * alpha[j]) * alpha[j]
    # The other dimensions are summed from both sides: total minus own would lose digits.
    others = size = filled(0.0)
    for j in range(n_features):
        size += abs(gradient[j])
        before[j] = others
        others += gradient[j]
    others = filled(0.0)
    for j in range(n_features - 1, -1, -1):
        rest = before[j] + others
        rest = if_less(abs(rest), _TIE * size, 0.0, rest)
        moved = state[j] + table[GAMMA0] * gradient[j] - table[BETA] * rest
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
def _forget(strengths: Strengths, n_slots: int, rate: Lanes) -> Strengths:
    """Shrink the scale, and pass it on to the slots before it can underflow."""
    lasting, fading, scale = strengths
    scale *= rate
    if any_less(scale, _LEAST_SCALE):
        factor = if_less(scale, _LEAST_SCALE, scale, 1.0)
        for i in range(n_slots):
            fading[i] = if_less(fading[i] * factor, _TINY, 0.0, fading[i] * factor)
        scale = if_less(scale, _LEAST_SCALE, 1.0, scale)
    return Strengths(lasting, fading, scale)


@helper
def _learn(
    layout: Layout, table: Buffer, work: Buffer, gaps: Array, observer: Observer
) -> tuple[Lanes, Lanes, Lanes]:
    """Positive where memory is too faint for doubles, and where the lower and upper clip acted."""
    (memory, n_seen, n_unseen, constrained, scaled), per_feature = layout, observer.per_feature
    slot, log_seen, n_slots = memory.slot, memory.log_seen, memory.shares.shape[1]
    n_features, n_categories = len(per_feature), memory.seen.shape[1]
    n_states = n_features - 1 if constrained else n_features
    zero, log_unseen = filled(0.0), filled(-math.log(n_categories))

    strengths = Strengths(work, skip(work, n_slots), filled(1.0))
    log_choice = skip(work, 3 * n_slots)
    decay, mismatch = lanes.local(per_feature), lanes.local(per_feature)
    probe = Probe(per_feature, memory, gaps, decay, mismatch, skip(work, 2 * n_slots))
    state = lanes.local(per_feature)
    alpha = lanes.local(per_feature)
    log_alpha = lanes.local(per_feature)
    take = lanes.local(per_feature)
    leave = lanes.local(per_feature)
    moment = lanes.local(per_feature)
    own_moment = lanes.local(per_feature)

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
    recency = if_less(0.0, table[RECENCY], table[RECENCY], 1.0)  # At 0, nothing is left to fade.

    for t in range(np.uintp(len(slot))):
        if constrained:
            _constrained_attention(state, n_features, table[RHO], log_alpha, alpha, take, leave)
        else:
            _free_attention(state, n_features, log_alpha, alpha)
        for j in range(n_features):
            decay[j] = alpha[j] * (table[DELTA] * -LOG2E)
            if j < n_states:
                highest, lowest = maximum(highest, state[j]), minimum(lowest, state[j])

        # Activations of the categories that the feedback leaves, and of their rivals.
        compare(probe, t)
        lesson = memory.lesson[t]
        row = np.uintp(2 * lesson)
        other, top = row + np.uintp(1), zero
        own_sum = summed_products(probe, t, row, strengths, own_moment)
        rival_sum = summed_products(probe, t, other, strengths, moment)
        own, rivals = own_sum.factor, rival_sum.factor
        odds, total, test = rivals / own, own + rivals, own if n_seen[t] else rivals
        if memory.stored[t] and any_less(test, FAINTEST):
            own_sum = summed_where_faint(probe, t, row, strengths, test, own_sum, own_moment)
            rival_sum = summed_where_faint(probe, t, other, strengths, test, rival_sum, moment)
            (near, own), (far, rivals) = own_sum, rival_sum
            least = minimum(if_less(LOG_ZERO, near, own, 1.0), if_less(LOG_ZERO, far, rivals, 1.0))
            faintest = minimum(faintest, if_less(test, FAINTEST, least, 1.0))
            top = maximum(near, far)
            scale = exp2(far - top)
            odds, own = scale * rivals / own, own * exp2(near - top)
            total = own + scale * rivals
            for j in range(n_features):
                moment[j] *= scale
        normaliser = 1.0 / total

        if slot[t] >= 0:
            # E_all[d] - E_f[d], written over the rivals to keep its digits as P(f) nears 1.
            if n_seen[t]:
                gain = table[DELTA] * normaliser
                if n_unseen[t]:  # Their 1/K in P(f) does not move with attention.
                    known = own * normaliser * (n_categories * math.exp(log_seen[t]))
                    gain *= known / (known + n_unseen[t])
                for j in range(n_features):
                    apart = moment[j] - odds * own_moment[j]
                    moment[j] = if_less(abs(apart), _TIE * moment[j], 0.0, apart * gain)
            else:
                for j in range(n_features):
                    moment[j] = zero
            if constrained:
                _update_constrained(state, n_features, moment, alpha, table, take, leave)
            else:
                _update_free(state, n_features, moment, alpha, table, take)

        # Scoring comes last, since the next trial need not wait for it.
        for c in range(n_categories) if scaled else wanted(observer, t):
            log_choice[c] = log_unseen
            if memory.seen[t, c]:
                is_summed = c == lesson or (n_categories == 2 and lesson < 2)
                so_far = own_sum if c == lesson else rival_sum
                power, factor = summed_for(probe, t, c, strengths, so_far, is_summed)
                faintest = minimum(faintest, factor)
                log_choice[c] = fma(power - top, LN2, log(factor * normaliser)) + log_seen[t]
        if scaled:
            for c in range(n_categories):
                log_choice[c] *= table[SCALING]
            choose_among_seen(memory, t, log_choice)
        observe(observer, t, log_choice, alpha, log_alpha)

        if slot[t] >= 0:
            primacy = fma(primacy, fade, _TINY)
            kept = fma(1.0 - table[ETA], primacy, table[ETA])
            strengths.lasting[slot[t]] += kept
            fading = if_less(0.0, table[RECENCY], (1.0 - kept) / strengths.scale, 0.0)
            strengths.fading[slot[t]] += fading
            strengths = _forget(strengths, n_slots, recency)

    low, high = PROBIT_CLIP if constrained else LOG_ATTENTION_CLIP
    return FAINTEST - faintest, if_less(low, lowest, 0.0, 1.0), if_less(highest, high, 0.0, 1.0)


def rule(trials: Trials, places: Mapping[str, Any], memory: str, scaled: bool) -> Rule:
    exemplars = arrange(trials.features, trials.target, trials.reach)
    n_features, possible = len(exemplars.stimuli), exemplars.target > 0
    absent = {"scaling": 1.0, "gamma0": 0.0, "beta": 0.0, "lambda": 0.0, "kappa": 0.0}
    absent |= {"delta": 1.0, "rho": 1.0, "eta": 1.0}
    for end in ("primacy", "recency"):
        absent["epsilon" if memory == end else f"epsilon_{end}"] = 0.0
    absent["primacy_decay"] = 1.0
    rows = [(places.get(name, -1), value) for name, value in absent.items()]
    if memory == "both":
        rows[PRIMACY] = rows[RECENCY] = places["epsilon"], 0.0
    start = np.broadcast_to(np.r_[places["share0" if "share0" in places else "alpha0"]], n_features)
    rows += [(column, 0.0) for column in start.tolist()]
    counts = (np.sum(possible & seen, axis=1) for seen in (exemplars.seen, ~exemplars.seen))
    layout = Layout(exemplars, next(counts), next(counts), "share0" in places, scaled)
    n_work = 3 * exemplars.shares.shape[1] + possible.shape[1]
    return Rule(_learn, layout, rows, n_work, 2 * exemplars.stimuli.size)
