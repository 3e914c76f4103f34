"""An exemplar memory for kernels, in which repeats of a stimulus and its lesson share a slot.

A *lesson* is what the feedback told: a category, or after an error with right/wrong feedback, the
categories that are left. Kernels sum over a lesson's slots once, and share the sum among those.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_aarm.observations.observer import normalise
from samplers.base.target import Array
from samplers.compute.jit import helper
from samplers.compute.lane_math import LOG_ZERO
from samplers.compute.lanes import WIDTH, Buffer, Lanes, filled, fma, load, maximum, minimum, store


class Exemplars(NamedTuple):
    features: Array  # (T, D)
    target: Array  # (T, K) how much the trial counts towards each category
    lessons: Array  # (L, K) each category by itself, and then the other rows of `target`
    slot: Array  # (T,) where the trial is stored, or -1 without feedback
    stimuli: Array  # (D, slots + WIDTH), by lesson, each in order of first appearance
    first_slot: Array  # (L,)
    stored: Array  # (T, L) how many of a lesson's slots are in use before each trial
    seen: Array  # (T, K) whether the category has an exemplar before each trial
    log_seen: Array  # (T,) log of the share of the categories that have one
    reach: Array  # (D,) the largest distance on each feature


def _numbered(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first is, and each row's number, in order of first appearance."""
    packed = rows.view(f"V{8 * rows.shape[1]}").ravel()  # Far quicker to sort than by axis.
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    firsts = np.sort(first)
    return firsts, np.searchsorted(firsts, first)[inverse]


def arrange(features: Array, target: Array, reach: Array) -> Exemplars:
    features, target = (np.array(each + 0.0, float, order="C") for each in (features, target))
    n_categories, trial = target.shape[1], np.flatnonzero(target.any(axis=1))
    rows = np.vstack([np.eye(n_categories), target[trial]])
    distinct, lesson = _numbered(rows)
    order = np.argsort(lesson[n_categories:], kind="stable")
    lesson, trial, slot = lesson[n_categories:][order], trial[order], np.full(len(target), -1)
    firsts, slot[trial] = _numbered(np.column_stack([features[trial], lesson]))
    stimuli = np.zeros((features.shape[1], len(firsts) + WIDTH))
    stimuli[:, : len(firsts)] = features[trial[firsts]].T
    new = np.zeros((len(target), len(distinct)), np.uint32)
    new[trial[firsts], lesson[firsts]] = 1
    stored = np.cumsum(new, axis=0, dtype=np.uint32) - new
    first_slot = np.searchsorted(lesson[firsts], np.arange(len(distinct)))
    seen = stored @ rows[distinct] > 0
    log_seen = np.log(np.maximum(seen.sum(axis=1), 1) / n_categories)
    return Exemplars(
        features, target, rows[distinct], slot, stimuli, first_slot, stored, seen, log_seen, reach
    )


@helper
def weigh_distances(
    memory: Exemplars, t: int, c: int, n_features: int, decay: Buffer, gaps: Array, out: Buffer
) -> Lanes:
    """Σ_j decay_j |e_j - x_ij| for each slot i of lesson c, and the largest of them.

    `gaps[j * slots + i]` is left holding |e_j - x_ij|.
    """
    n_slots, first = memory.stimuli.shape[1], memory.first_slot[c]
    for i in range(0, memory.stored[t, c], WIDTH):
        for j in range(n_features):
            gap = load(memory.stimuli, j * n_slots + first + i) - memory.features[t, j]
            store(gaps, j * n_slots + i, minimum(abs(gap), filled(memory.reach[j])))
    best = filled(-np.inf)
    for i in range(np.uintp(memory.stored[t, c])):
        exponent = decay[0] * gaps[i]
        for j in range(1, n_features):
            exponent = fma(decay[j], gaps[np.uintp(j * n_slots) + i], exponent)
        out[i] = exponent
        best = maximum(best, exponent)
    return best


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
