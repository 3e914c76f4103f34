"""An exemplar memory for kernels, in which repeats of a stimulus and its lesson share a slot.

A *lesson* is what the feedback told: a category, or after an error with right/wrong feedback, the
categories that are left.

Similarities are summed relative to the nearest exemplar, so that no distance makes a sum underflow.
Where each feature either matches or not, they are products and need no exponential. They are then
summed as they are, except in the rare lane where that sum is too faint to keep its digits.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_aarm.observations.observer import normalise
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import LOG_ZERO, exp2, quick_exp2
from samplers.compute.lanes import (
    WIDTH,
    Buffer,
    Lanes,
    any_less,
    filled,
    fma,
    if_equal,
    if_less,
    load,
    maximum,
    minimum,
    store,
)

FAINTEST = 1e-240
"""A sum of activations under this has lost digits."""


class Exemplars(NamedTuple):
    features: Array  # (T, D)
    target: Array  # (T, K) how much the trial counts towards each category
    lesson: Array  # (T,) numbered so that each category by itself comes first
    slot: Array  # (T,) where the trial is stored, or -1 without feedback
    stimuli: Array  # (D, slots + WIDTH) in order of first appearance
    members: Array  # (rows, slots) those in a lesson's categories, and in the next row the others
    shares: Array  # (rows, slots) each member's part in the row's categories
    n_members: Array  # (rows, T) how many are in use before each trial
    stored: Array  # (T,) how many slots are in use before each trial
    seen: Array  # (T, K) whether the category has an exemplar before each trial
    log_seen: Array  # (T,) log of the share of the categories that have one
    reach: Array  # (D,) the largest distance on each feature
    step: Array  # (D,) each feature's only distance besides 0. Empty if some feature has more.


class Probe(NamedTuple):
    """One trial's stimulus, beside those in memory."""

    per_feature: tuple[int, ...]
    memory: Exemplars
    gaps: Array  # (2 * stimuli.size,) each slot's distance on each feature, then whether it is 0
    decay: Buffer  # For each feature, log2 of the similarity at a distance of 1.
    mismatch: Buffer  # For each feature, the similarity at a distance of its `step`.
    scratch: Buffer  # A vector for each slot.


class Sum(NamedTuple):
    """Activations that add up to factor × 2**power."""

    power: Lanes
    factor: Lanes


class Strengths(NamedTuple):
    """A slot's strength is lasting + scale × fading, so forgetting need only change the scale."""

    lasting: Buffer
    fading: Buffer
    scale: Lanes


def _numbered(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first is, and each row's number, in order of first appearance."""
    packed = rows.view(f"V{8 * rows.shape[1]}").ravel()  # Far quicker to sort than by axis.
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    firsts = np.sort(first)
    return firsts, np.searchsorted(firsts, first)[inverse]


def arrange(features: Array, target: Array, reach: Array) -> Exemplars:
    """The last is kept, since a predictive check asks for it again with each simulation."""
    return _arranged(
        *(
            (np.add(each, 0.0, dtype=float).tobytes(), each.shape)
            for each in (features, target, reach)
        )
    )


@lru_cache(maxsize=1)
def _arranged(*packed: tuple[bytes, tuple[int, ...]]) -> Exemplars:
    features, target, reach = (np.frombuffer(raw).reshape(shape).copy() for raw, shape in packed)
    n_categories, trial = target.shape[1], np.flatnonzero(target.any(axis=1))
    rows = np.vstack([np.eye(n_categories), target])
    distinct, lesson = _numbered(rows)
    lesson, slot = lesson[n_categories:], np.full(len(target), -1)
    firsts, slot[trial] = _numbered(np.column_stack([features, lesson])[trial])
    stimuli = np.zeros((features.shape[1], len(firsts) + WIDTH))
    stimuli[:, : len(firsts)] = features[trial[firsts]].T
    sides = np.stack([rows[distinct] > 0, rows[distinct] == 0], axis=1).reshape(-1, n_categories)
    seen = np.cumsum(target > 0, axis=0) - (target > 0) > 0
    low, high = features.min(axis=0), features.max(axis=0)
    stepped = np.all((features == low) | (features == high) | (reach == 1))
    shares = sides @ target[trial[firsts]].T
    members = np.argsort(shares == 0, axis=1, kind="stable")
    stored = np.searchsorted(trial[firsts], np.arange(len(target)))
    counts = np.zeros((len(shares), len(firsts) + 1), np.uintp)
    counts[:, 1:] = np.cumsum(shares > 0, axis=1)
    return Exemplars(
        features,
        target,
        lesson,
        slot,
        stimuli,
        members.astype(np.uintp, order="C"),
        np.ascontiguousarray(np.take_along_axis(shares, members, axis=1)),
        counts.take(stored, axis=1),
        stored.astype(np.uintp),
        seen,
        np.log(np.maximum(seen.sum(axis=1), 1) / n_categories),
        reach,
        np.minimum(high - low, reach) if stepped else np.empty(0),
    )


@helper
def gap_to(probe: Probe, i: int, j: int) -> float:
    return probe.gaps[np.uintp(j * probe.memory.stimuli.shape[1]) + i]


@helper
def _exponent(probe: Probe, i: int) -> Lanes:
    total = filled(0.0)
    for j in range(len(probe.per_feature)):
        total = fma(probe.decay[j], gap_to(probe, i, j), total)
    return total


@helper
def compare(probe: Probe, t: int) -> None:
    """Hold trial t's stimulus against each slot, once the probe's `decay` is set."""
    per_feature, memory, gaps, decay, mismatch, _ = probe
    n_features, n_slots = len(per_feature), memory.stimuli.shape[1]
    for i in range(0, np.intp(memory.stored[t]), WIDTH):
        for j in range(n_features):
            gap = load(memory.stimuli, j * n_slots + i) - memory.features[t, j]
            store(gaps, j * n_slots + i, minimum(abs(gap), filled(memory.reach[j])))
            if len(memory.step):
                store(gaps, (n_features + j) * n_slots + i, if_equal(gap, 0.0, 1.0, 0.0))
    for j in range(n_features):
        mismatch[j] = exp2(decay[j] * memory.step[j]) if len(memory.step) else filled(0.0)


@helper
def _product(probe: Probe, i: int) -> Lanes:
    product, n_features = filled(1.0), len(probe.per_feature)
    for j in range(n_features):
        product *= maximum(probe.mismatch[j], gap_to(probe, i, n_features + j))
    return product


@helper
def similarities(probe: Probe, t: int) -> None:
    """Leave each slot's similarity in `probe.scratch`."""
    n_slots, each = probe.memory.stored[t], probe.scratch
    if len(probe.memory.step):
        for i in range(n_slots):
            each[i] = _product(probe, i)
        return
    for i in range(n_slots):
        each[i] = _exponent(probe, i)
    for i in range(n_slots):
        each[i] = exp2(each[i])


@helper
def _weight(memory: Exemplars, row: int, k: int, strengths: Strengths) -> Lanes:
    i = memory.members[row, k]
    return fma(strengths.fading[i], strengths.scale, strengths.lasting[i]) * memory.shares[row, k]


@helper
def summed_products(probe: Probe, t: int, row: int, strengths: Strengths, moment: Buffer) -> Sum:
    """A row's sum of activations, or 0 unless each feature either matches or not.

    `moment` gets their sum times the gaps, for each feature.
    """
    memory, n_features, total = probe.memory, len(probe.per_feature), filled(0.0)
    for j in range(n_features):
        moment[j] = total
    if len(memory.step):
        for k in range(memory.n_members[row, t]):
            i = memory.members[row, k]
            activation = _product(probe, i) * _weight(memory, row, k, strengths)
            total += activation
            for j in range(n_features):
                moment[j] = fma(activation, gap_to(probe, i, j), moment[j])
    return Sum(filled(0.0), total)


@helper
def summed_where_faint(
    probe: Probe, t: int, row: int, strengths: Strengths, test: Lanes, known: Sum, moment: Buffer
) -> Sum:
    """A row's sum and `moment` for any features, relative to its nearest exemplar.

    The lanes in which `test` is not faint keep the `known` sum and the `moment` that they have.
    """
    memory, n_features, exponents = probe.memory, len(probe.per_feature), probe.scratch
    nearest, total, weighted = filled(LOG_ZERO), filled(0.0), lanes.local(probe.per_feature)
    for k in range(memory.n_members[row, t]):
        exponents[k] = exponent = _exponent(probe, memory.members[row, k])
        nearest = maximum(nearest, exponent)
    for j in range(n_features):
        weighted[j] = total
    for k in range(memory.n_members[row, t]):
        activation = quick_exp2(exponents[k] - nearest) * _weight(memory, row, k, strengths)
        total += activation
        for j in range(n_features):
            weighted[j] = fma(activation, gap_to(probe, memory.members[row, k], j), weighted[j])
    for j in range(n_features):
        moment[j] = if_less(test, FAINTEST, weighted[j], moment[j])
    return Sum(
        if_less(test, FAINTEST, nearest, known.power), if_less(test, FAINTEST, total, known.factor)
    )


@helper
def summed_for(probe: Probe, t: int, c: int, strengths: Strengths, total: Sum, known: bool) -> Sum:
    """A seen category's activation. Its `total` may be `known`, though faint."""
    row, moment = np.uintp(2 * c), lanes.local(probe.per_feature)
    if not known:
        total = summed_products(probe, t, row, strengths, moment)
    if any_less(total.factor, FAINTEST):
        return summed_where_faint(probe, t, row, strengths, total.factor, total, moment)
    return total


@helper
def choose_among_seen(memory: Exemplars, t: int, evidence: Buffer) -> None:
    """Turn evidence into log probabilities. Unseen categories get 1/K; the rest share a softmax."""
    n_categories = memory.seen.shape[1]
    for c in range(n_categories):
        if not memory.seen[t, c]:
            evidence[c] = filled(LOG_ZERO)
    normalise(evidence, n_categories)
    for c in range(n_categories):
        if not memory.seen[t, c]:
            evidence[c] = filled(-math.log(n_categories))
        else:
            evidence[c] += memory.log_seen[t]
