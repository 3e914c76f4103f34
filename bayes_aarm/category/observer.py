"""The terms of `terms.py` for SIMD lanes. A rule's kernel calls `observe` once on each trial."""

from typing import NamedTuple

from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, Buffer, filled, fma, maximum, store

THETA, N_TERMS = range(2)  # Rows of the table of terms.


class Responses(NamedTuple):
    choice: Array  # (T,) category, or -1
    gaze: Array  # (T, D) counts, zeros when there are none
    looked: Array  # (T,) their totals
    n_categories: int
    power_link: bool


class Observer(NamedTuple):
    """Scores one block of learners."""

    per_feature: tuple[int, ...]
    responses: Responses
    terms: Buffer
    total: Buffer  # One vector: the log-likelihood so far, less its constants.
    trace: Array  # (T, K + 2 D, WIDTH) for each trial's `Path`, or empty


@helper
def wanted(observer: Observer, t: int) -> range:
    """The categories whose log probability `observe` will read."""
    chosen = observer.responses.choice[t]
    if observer.trace.size:
        return range(observer.responses.n_categories)
    return range(max(chosen, 0), chosen + 1)


@helper
def observe(
    observer: Observer, t: int, log_choice: Buffer, alpha: Buffer, log_alpha: Buffer
) -> None:
    per_feature, responses, terms, total, trace = observer
    n_features, n_categories = len(per_feature), responses.n_categories
    if responses.choice[t] >= 0:
        total[0] += log_choice[responses.choice[t]]
    if not (responses.looked[t] or trace.size):
        return
    log_share, top, summed = lanes.local(per_feature), filled(-1e308), filled(0.0)
    for j in range(n_features):
        log_share[j] = log_alpha[j] if responses.power_link else alpha[j]
        top = maximum(log_share[j], top)
    for j in range(n_features):
        log_share[j] = terms[THETA] * (log_share[j] - top)
        summed += exp(log_share[j])
    log_summed = log(summed)
    for j in range(n_features):
        log_share[j] -= log_summed
        total[0] = fma(log_share[j], responses.gaze[t, j], total[0])
    if trace.size:
        row = t * trace.shape[1]
        for c in range(n_categories):
            store(trace, (row + c) * WIDTH, log_choice[c])
        for j in range(n_features):
            store(trace, (row + n_categories + j) * WIDTH, log_share[j])
            store(trace, (row + n_categories + n_features + j) * WIDTH, alpha[j])
