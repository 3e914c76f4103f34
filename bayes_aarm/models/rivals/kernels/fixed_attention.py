"""The GCM, the prototype model and guessing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_aarm.models.learners.exemplars import (
    Exemplars,
    Probe,
    Strengths,
    Sum,
    arrange,
    choose_among_seen,
    compare,
    summed_for,
)
from bayes_aarm.models.learners.kernel import Rule
from bayes_aarm.observations.observer import Observer, observe, take_logs
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import LN2, LOG2E, log
from samplers.compute.lanes import Buffer, Lanes, filled, fma, skip

C, GAMMA, SHARE = range(3)  # Rows of the parameter table. The shares run on from the last.


@helper
def _gcm(
    memory: Exemplars, table: Buffer, work: Buffer, gaps: Array, observer: Observer
) -> tuple[Lanes, Lanes, Lanes]:
    n_slots, share = memory.shares.shape[1], skip(table, SHARE)
    repeats, evidence, zero = work, skip(work, 2 * n_slots), filled(0.0)
    strengths = Strengths(repeats, repeats, zero)
    per_feature = observer.per_feature
    decay, mismatch = lanes.local(per_feature), lanes.local(per_feature)
    probe = Probe(per_feature, memory, gaps, decay, mismatch, skip(work, n_slots))
    log_share = lanes.local(per_feature)
    for i in range(n_slots):
        repeats[i] = filled(0.0)
    for j in range(len(observer.per_feature)):
        decay[j] = share[j] * (table[C] * -LOG2E)
    take_logs(observer, share, log_share)
    for t in range(len(memory.target)):
        compare(probe, t)
        for c in range(memory.seen.shape[1]):
            if memory.seen[t, c]:
                power, summed = summed_for(probe, t, c, strengths, Sum(zero, zero), False)
                evidence[c] = fma(power, LN2, log(summed)) * table[GAMMA]
        choose_among_seen(memory, t, evidence)
        observe(observer, t, evidence, share, log_share)
        if memory.slot[t] >= 0:
            repeats[memory.slot[t]] += 1.0
    return filled(0.0), filled(0.0), filled(0.0)


@helper
def _prototype(
    memory: Exemplars, table: Buffer, evidence: Buffer, numbers: Array, observer: Observer
) -> tuple[Lanes, Lanes, Lanes]:
    """`numbers` holds, for each category, the sum of each feature and then the count."""
    n_features, n_categories = len(observer.per_feature), memory.target.shape[1]
    share, log_share = skip(table, SHARE), lanes.local(observer.per_feature)
    for i in range(len(numbers)):
        numbers[i] = 0.0
    take_logs(observer, share, log_share)
    for t in range(len(memory.target)):
        for c in range(n_categories):
            first, distance = c * (n_features + 1), filled(0.0)
            for j in range(n_features):
                mean = numbers[first + j] / numbers[first + n_features]
                distance = fma(share[j], abs(memory.features[t, j] - mean), distance)
            evidence[c] = -table[C] * distance
        choose_among_seen(memory, t, evidence)
        observe(observer, t, evidence, share, log_share)
        for c in range(n_categories):
            first, weight = c * (n_features + 1), memory.target[t, c]
            for j in range(n_features):
                numbers[first + j] += weight * memory.features[t, j]
            numbers[first + n_features] += weight
    return filled(0.0), filled(0.0), filled(0.0)


@helper
def _guessing(
    n_trials: int, table: Buffer, log_choice: Buffer, numbers: Array, observer: Observer
) -> tuple[Lanes, Lanes, Lanes]:
    n_features, n_categories = len(observer.per_feature), observer.responses.n_categories
    share, log_share = lanes.local(observer.per_feature), lanes.local(observer.per_feature)
    for j in range(n_features):
        share[j], log_share[j] = filled(1 / n_features), filled(-math.log(n_features))
    for c in range(n_categories):
        log_choice[c] = filled(-math.log(n_categories))
    for t in range(n_trials):
        observe(observer, t, log_choice, share, log_share)
    return filled(0.0), filled(0.0), filled(0.0)


def _rows(places: Mapping[str, Any]) -> list[tuple[int, float]]:
    columns = [places["c"], places.get("gamma", -1), *np.r_[places["share"]].tolist()]
    return [(column, 1.0) for column in columns]


def gcm(trials: Trials, places: Mapping[str, Any]) -> Rule:
    memory = arrange(trials.features, trials.target, trials.reach)
    n_work = len(trials.categories) + 2 * memory.shares.shape[1]
    return Rule(_gcm, memory, _rows(places), n_work, 2 * memory.stimuli.size)


def prototype(trials: Trials, places: Mapping[str, Any]) -> Rule:
    memory = arrange(trials.features, trials.target, trials.reach)
    n_categories = len(trials.categories)
    n_numbers = n_categories * (len(trials.feature_names) + 1)
    return Rule(_prototype, memory, _rows(places), n_categories, n_numbers)


def guessing(trials: Trials) -> Rule:
    return Rule(_guessing, len(trials), [], len(trials.categories))
