"""An exemplar memory for kernels, in which repeats of a stimulus and its category share a slot."""

import math
from typing import NamedTuple

import numpy as np

from bayes_aarm.core.data import BLANK
from bayes_aarm.observations.observer import normalise
from samplers.base.target import Array
from samplers.compute.jit import helper
from samplers.compute.lane_math import LOG_ZERO
from samplers.compute.lanes import WIDTH, Buffer, Lanes, filled, fma, load, maximum, store


class Exemplars(NamedTuple):
    features: Array  # (T, D)
    feedback: Array  # (T,) category, or -1
    slot: Array  # (T,) where the trial is stored
    stimuli: Array  # (D, slots + WIDTH), by category, each in order of first appearance
    first_slot: Array  # (K,)
    stored: Array  # (T, K) how many of a category's slots are in use before each trial
    log_seen: Array  # (T,) log of the share of the categories that have an exemplar


def arrange(features: Array, feedback: Array) -> Exemplars:
    features, feedback = np.array(features, float, order="C"), feedback.astype(np.int64)
    n_categories = int(feedback.max()) + 1
    taught = np.flatnonzero(feedback != BLANK)
    pairs = np.column_stack([feedback, features + 0.0])[taught]
    distinct, first_seen, inverse = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    order = np.lexsort([first_seen, distinct[:, 0]])
    slot = np.zeros(len(features), np.int64)
    slot[taught] = np.argsort(order)[inverse.ravel()]
    stimuli = np.zeros((features.shape[1], len(order) + WIDTH))
    stimuli[:, : len(order)] = distinct[order, 1:].T
    new = np.zeros((len(features), n_categories), np.uint32)
    new[taught[first_seen], feedback[taught[first_seen]]] = 1
    stored = np.cumsum(new, axis=0, dtype=np.uint32) - new
    first_slot = np.searchsorted(distinct[order, 0], np.arange(n_categories))
    log_seen = np.log(np.maximum(np.count_nonzero(stored, axis=1), 1) / n_categories)
    return Exemplars(features, feedback, slot, stimuli, first_slot, stored, log_seen)


@helper
def weigh_distances(
    memory: Exemplars, t: int, c: int, n_features: int, decay: Buffer, gaps: Array, out: Buffer
) -> Lanes:
    """Σ_j decay_j |e_j - x_ij| for each slot i of category c, and the largest of them.

    `gaps[j * slots + i]` is left holding |e_j - x_ij|.
    """
    n_slots, first = memory.stimuli.shape[1], memory.first_slot[c]
    for i in range(0, memory.stored[t, c], WIDTH):
        for j in range(n_features):
            gap = load(memory.stimuli, j * n_slots + first + i) - memory.features[t, j]
            store(gaps, j * n_slots + i, abs(gap))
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
    n_categories = len(memory.first_slot)
    for c in range(n_categories):
        if memory.stored[t, c] == 0:
            evidence[c] = filled(LOG_ZERO)
    normalise(evidence, n_categories)
    for c in range(n_categories):
        if memory.stored[t, c] == 0:
            evidence[c] = filled(-math.log(n_categories))
        else:
            evidence[c] += memory.log_seen[t]
