"""`links.py` for SIMD lanes. A rule's kernel calls `observe` once on each trial.

Lapses and lags are compiled only for a model that has some term: `extras` is otherwise None, and
Numba drops the branches that would read it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper, specialise_helper
from samplers.compute.lane_math import exp, log, log_add, log_or_zero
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

ROWS = {"theta": 1.0, "lapse": 0.0, "gaze_lag": 0.0, "gaze_lapse": 0.0}
"""The first rows of the table of terms, with their values in a model that lacks them."""
THETA, LAPSE, GAZE_LAG, GAZE_LAPSE, N_TERMS = range(len(ROWS) + 1)

# Rows of the scratch space: logs that hold for all trials, and then the lagged gaze.
_KEPT, _GUESSED, _OLD, _NEW, GAZE = range(5)

_NO_LAPSE = 1e-250  # A smaller lapse would be lost in the floor of `exp`, and counts as 0.


class Responses(NamedTuple):
    choice: Array  # (T,) category, or -1
    n_categories: int
    power_link: bool
    tracked: bool  # Whether any trial has gaze.
    timed: bool  # Whether a race needs every category's probability.
    needs_shares: bool  # Whether some part needs the shares of gaze to sum to 1.


class Extras(NamedTuple):
    """Which terms are away from their neutral values."""

    lapse: bool
    gaze_lag: bool
    gaze_lapse: bool


class Observer(NamedTuple):
    """Scores one block of learners."""

    per_feature: tuple[int, ...]
    responses: Responses
    extras: Extras | None
    parts: Any  # For each tuned observation: its data, and where its terms and its work begin.
    terms: Buffer
    work: Buffer
    total: Buffer  # One vector: the log-likelihood so far.
    trace: Array  # (T, columns, WIDTH): each part's log-likelihood, then any `Latent`. Or empty.
    n_lanes: int  # The lanes beyond these repeat the last.


@helper
def prepare_links(observer: Observer, extras: Extras | None) -> None:
    """Work out what holds for all trials."""
    if extras is None:
        return
    terms, work = observer.terms, observer.work
    work[_KEPT], work[_GUESSED] = 1.0 - terms[LAPSE], terms[LAPSE] / observer.responses.n_categories
    work[_OLD], work[_NEW] = terms[GAZE_LAG], 1.0 - terms[GAZE_LAG]
    for row in range(GAZE):
        work[row] = log_or_zero(work[row])


@helper
def wanted(observer: Observer, t: int) -> range:
    """The categories whose log probability `observe` will read."""
    chosen = observer.responses.choice[t]
    if observer.responses.timed or observer.trace.shape[1] > len(observer.parts):
        return range(observer.responses.n_categories)
    return range(max(chosen, 0), chosen + 1)


@helper
def take_logs(observer: Observer, alpha: Buffer, log_alpha: Buffer) -> None:
    """Fill in `log_alpha`, if `observe` will read it."""
    if observer.responses.tracked or observer.trace.size:
        for j in range(len(observer.per_feature)):
            log_alpha[j] = log_or_zero(alpha[j])


@helper
def with_lapse(log_p: Lanes, work: Buffer, extras: Extras | None) -> Lanes:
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
            drive[j] = log_add(work[_OLD] + work[GAZE + j], work[_NEW] + drive[j])
        elif t > 0:
            drive[j] = fma(lag, work[GAZE + j], (1.0 - lag) * drive[j])
        work[GAZE + j] = drive[j]


@helper
def _share_out(observer: Observer, extras: Extras | None, drive: Buffer) -> None:
    """Turn what drives gaze into log shares."""
    n_features, terms = len(observer.per_feature), observer.terms
    weight, top, summed = lanes.local(observer.per_feature), drive[0], filled(0.0)
    for j in range(1, n_features):
        top = maximum(top, drive[j])
    for j in range(n_features):
        drive[j] = terms[THETA] * (drive[j] - top)
    if extras is not None and not (
        extras.gaze_lapse or observer.responses.needs_shares or observer.trace.size
    ):
        return
    for j in range(n_features):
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


score_parts: Any = None  # `combined` puts the observations' helpers in its place.


@helper
def observe(
    observer: Observer, t: int, log_choice: Buffer, alpha: Buffer, log_alpha: Buffer
) -> None:
    """Score trial t, given the learner's log choice probabilities and attention before it."""
    per_feature, responses, extras, parts, _, work, total, trace, _ = observer
    n_features, n_categories = len(per_feature), responses.n_categories
    log_gaze = lanes.local(per_feature)
    if responses.tracked or trace.size:
        for j in range(n_features):
            log_gaze[j] = log_alpha[j] if responses.power_link else alpha[j]
        _lag(observer, extras, t, log_gaze)
        _share_out(observer, extras, log_gaze)
    total[0] += score_parts(observer, t, log_choice, log_gaze)
    if trace.shape[1] > len(parts):
        row = t * trace.shape[1] + len(parts)
        for c in range(n_categories):
            store(trace, (row + c) * WIDTH, with_lapse(log_choice[c], work, extras))
        for j in range(n_features):
            store(trace, (row + n_categories + j) * WIDTH, log_gaze[j])
            store(trace, (row + n_categories + n_features + j) * WIDTH, alpha[j])


def _with_part(k: int, prepare: Any, score: Any, prepare_rest: Any, score_rest: Any) -> Any:
    @helper
    def prepare_all(observer: Observer, extras: Extras | None) -> None:
        prepare_rest(observer, extras)
        own, terms, work = observer.parts[k]
        prepare(own, observer, skip(observer.terms, terms), skip(observer.work, work))

    @helper
    def score_all(observer: Observer, t: int, log_choice: Buffer, log_gaze: Buffer) -> Lanes:
        rest, trace = score_rest(observer, t, log_choice, log_gaze), observer.trace
        own, first_term, first_work = observer.parts[k]
        terms, work = skip(observer.terms, first_term), skip(observer.work, first_work)
        value = score(own, t, observer, terms, work, log_choice, log_gaze)
        if trace.size:
            store(trace, (t * trace.shape[1] + k) * WIDTH, value)
        return rest + value

    return prepare_all, score_all


@helper
def _nothing(first: Any, second: Any, third: Any, fourth: Any) -> Lanes:
    return filled(0.0)


@cache
def combined(parts: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    """From each part's `prepare` and `score`: a helper that prepares all, and their `observe`."""
    helpers = prepare_links, _nothing
    for k, (prepare, score) in enumerate(parts):
        helpers = _with_part(k, prepare or _nothing, score, *helpers)
    return helpers[0], specialise_helper(observe, score_parts=helpers[1])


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
