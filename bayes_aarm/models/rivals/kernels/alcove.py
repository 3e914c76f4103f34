"""ALCOVE. With two categories, the second's weights are minus the first's, and are not kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_aarm.models.learners.exemplars import (
    Exemplars,
    Probe,
    arrange,
    compare,
    gap_to,
    similarities,
)
from bayes_aarm.models.learners.kernel import Rule
from bayes_aarm.observations.observer import Observer, normalise, observe, take_logs
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import LOG2E
from samplers.compute.lanes import Buffer, Lanes, filled, fma, if_less, maximum, minimum, skip

NAMES = ("c", "phi", "lambda_w", "lambda_alpha")
C, PHI, LAMBDA_W, LAMBDA_ALPHA, BOUND = range(len(NAMES) + 1)


@helper
def _learn(
    nodes: Exemplars, table: Buffer, work: Buffer, gaps: Array, observer: Observer
) -> tuple[Lanes, Lanes, Lanes]:
    per_feature, n_categories = observer.per_feature, observer.responses.n_categories
    n_features, n_slots = len(per_feature), nodes.stimuli.shape[1]
    n_kept = 1 if n_categories == 2 else n_categories
    output, evidence = work, skip(work, n_categories)
    activation = skip(work, 2 * n_categories)
    blame, weights = skip(activation, n_slots), skip(activation, 2 * n_slots)
    alpha, log_alpha = lanes.local(per_feature), lanes.local(per_feature)
    decay, mismatch = lanes.local(per_feature), lanes.local(per_feature)
    probe = Probe(per_feature, nodes, gaps, decay, mismatch, activation)
    slope = lanes.local(per_feature)
    zero, bound = filled(0.0), table[BOUND]
    step, largest = table[LAMBDA_ALPHA] * table[C] * (2.0 if n_kept == 1 else 1.0), zero
    for j in range(n_features):
        alpha[j] = filled(1 / n_features)
    for i in range(n_kept * n_slots):
        weights[i] = zero

    for t in range(len(nodes.target)):
        n_nodes = nodes.stored[t]
        for j in range(n_features):
            decay[j] = alpha[j] * (table[C] * -LOG2E)
        compare(probe, t)
        similarities(probe, t)
        summed = zero
        for i in range(n_nodes):
            summed = fma(weights[i], activation[i], summed)
        output[0], output[1] = summed, -summed
        for k in range(1, n_kept):
            own, summed = skip(weights, k * n_slots), zero
            for i in range(n_nodes):
                summed = fma(own[i], activation[i], summed)
            output[k] = summed
        for k in range(n_categories):
            evidence[k] = table[PHI] * output[k]
        normalise(evidence, n_categories)
        take_logs(observer, alpha, log_alpha)
        observe(observer, t, evidence, alpha, log_alpha)
        if nodes.slot[t] < 0:
            continue

        for k in range(n_kept):
            error = minimum(-1.0 - output[k], 0.0) if nodes.target[t, k] == 0 else zero
            error = maximum(1.0 - output[k], 0.0) if nodes.target[t, k] == 1 else error
            own, change = skip(weights, k * n_slots), table[LAMBDA_W] * error
            for i in range(n_nodes):
                blame[i] = fma(error, own[i], blame[i] if k else zero)
                moved = fma(change, activation[i], own[i])
                own[i] = minimum(maximum(moved, -bound), bound)
                largest = maximum(largest, abs(moved))
        for j in range(n_features):
            slope[j] = zero
        for i in range(n_nodes):
            weighted = blame[i] * activation[i]
            for j in range(n_features):
                slope[j] = fma(weighted, gap_to(probe, i, j), slope[j])
        for j in range(n_features):
            alpha[j] = minimum(maximum(alpha[j] - step * slope[j], 0.0), bound)
            largest = maximum(largest, alpha[j])
    return zero, if_less(largest, bound, 0.0, 1.0), zero


def rule(trials: Trials, places: Mapping[str, Any], nodes: str, bound: float) -> Rule:
    # Nodes belong to no category, so they are laid out as the exemplars of a single one.
    taught = trials.target.any(axis=1, keepdims=True)
    layout = arrange(trials.features, taught, trials.reach)
    born = np.maximum.accumulate(layout.slot + 1).astype(np.uintp)
    if nodes == "all":
        born[:] = born[-1]
    layout = layout._replace(target=trials.target, stored=born)
    n_categories, n_slots = len(trials.categories), layout.stimuli.shape[1]
    rows = [*((places[name], 0.0) for name in NAMES), (-1, bound)]
    n_work = 2 * n_categories + (2 + n_categories) * n_slots
    return Rule(_learn, layout, rows, n_work, 2 * layout.stimuli.size)
