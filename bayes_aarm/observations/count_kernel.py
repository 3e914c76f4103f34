"""The Conway-Maxwell-multinomial for SIMD lanes.

P(k) = Π_j a_j(k_j) / Z, where a_j(k) = ((λ s_j)^k / k!)^ν for any λ, and Z is entry n of the
convolution of the D series a_j. There are two ways to choose λ, and each lane takes its own, so
that its result does not depend on its neighbours.
"""

from typing import NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import LN2, exp, log
from samplers.compute.lanes import (
    Buffer,
    Lanes,
    any_less,
    exponent_field,
    filled,
    floor,
    fma,
    if_less,
    mantissa,
    maximum,
    minimum,
    skip,
)

FEW = 48
"""Totals up to this may go by products."""
_RANGE = 550.0  # Products need every term that matters to lie within exp(±_RANGE).
_NEGLIGIBLE = -40.0  # The log of an entry, relative to its series' peak, that counts as 0.
_MARGIN = 3  # `_convolve` reaches this far beyond the entries that matter.
_OWED, _TABLE = 0, 1 + _MARGIN  # Places in the scratch space.


class Usual(NamedTuple):
    """A count c for each feature. Any will do, but products reach the largest ν near the mean."""

    log_count: float
    total: float  # D c


def usual_count(totals: Array, n_features: int) -> Usual:
    few = totals[(totals > 0) & (totals <= FEW)]
    count = max(few.sum() / max(few.size, 1) / n_features, 1.0)
    return Usual(float(np.log(count)), float(count * n_features))


def n_work(most: int) -> int:
    """How many vectors of scratch space totals up to `most` need."""
    return _TABLE + FEW + 1 + 2 * (most + 1) + 2 * _MARGIN


@helper
def _rooms(work: Buffer, log_factorial: Array) -> tuple[Buffer, Buffer, Buffer]:
    """The table, one feature's series, and the convolution so far, which has room for margins."""
    series = skip(work, _TABLE + FEW + 1)
    return skip(work, _TABLE), series, skip(series, len(log_factorial) + _MARGIN)


@helper
def prepare(nu: Lanes, log_factorial: Array, usual: Usual, work: Buffer) -> None:
    """Tabulate (c^k / k!)^ν, once for all trials."""
    table, _, summed = _rooms(work, log_factorial)
    for k in range(min(len(log_factorial), FEW + 1)):
        table[k] = exp(minimum(nu * (k * usual.log_count - log_factorial[k]), _RANGE))
    for k in range(-_MARGIN, 0):
        table[k] = summed[k] = filled(0.0)
    work[_OWED] = filled(1.0)


@helper
def _convolve(series: Buffer, low: int, high: int, other: Buffer, m: int, out: Buffer) -> None:
    """Entries m - 3 to m of the convolution, from `series[low : high + 1]`. `out` may be `other`.

    Four sums at once share their loads, and none waits for the one before.
    """
    first = second = third = fourth = filled(0.0)
    a, b, c = other[m - low], other[m - low - 1], other[m - low - 2]
    for k in range(low, high + 1):
        term, d = series[k], other[m - k - 3]
        first, second = fma(term, a, first), fma(term, b, second)
        third, fourth = fma(term, c, third), fma(term, d, fourth)
        a, b, c = b, c, d
    out[m], out[m - 1], out[m - 2], out[m - 3] = first, second, third, fourth


@helper
def _by_products(
    n: int, n_features: int, ratio: Buffer, table: Buffer, series: Buffer, summed: Buffer
) -> Lanes:
    """Z for λ = c / max(s), from ratio_j = (s_j / max(s))^ν of all the shares but the largest."""
    so_far = table
    for j in range(2, n_features):
        power = filled(1.0)
        for k in range(n + 1):
            series[k] = power * table[k]
            power *= ratio[j]
        for m in range(n, -1, -4):
            _convolve(series, np.intp(0), m, so_far, m, summed)
        so_far = summed
    if n_features == 1:
        return table[n]
    total = table[n]
    for m in range(1, n + 1):
        total = fma(total, ratio[1], table[n - m] * so_far[m])
    return total


@helper
def _log_scale(n: int, per_feature: tuple[int, ...], log_share: Buffer) -> Lanes:
    """log λ at which the series' peaks sum to n, by D'Hondt's way of apportioning n seats.

    λ = n comes close, but a large ν would make the difference underflow.
    """
    share, seats = lanes.local(per_feature), lanes.local(per_feature)
    left, price = filled(n), filled(0.0)
    for j in range(len(per_feature)):
        share[j] = exp(log_share[j])
        price += share[j] / n
    for j in range(len(per_feature)):
        seats[j] = floor(share[j] / price)
        left -= seats[j]
    while any_less(0.0, left):
        bid = filled(0.0)
        for j in range(len(per_feature)):
            bid = maximum(bid, share[j] / (seats[j] + 1.0))
        price = if_less(0.0, left, bid, price)
        for j in range(len(per_feature)):
            won = if_less(share[j] / (seats[j] + 1.0), bid, 0.0, 1.0)
            seats[j] += won
            left -= won
    return -log(price)


@helper
def _by_peaks(
    n: int,
    per_feature: tuple[int, ...],
    log_share: Buffer,
    nu: Lanes,
    log_factorial: Array,
    series: Buffer,
    summed: Buffer,
) -> tuple[Lanes, Lanes]:
    """Z for λ = 1, as the log of one factor and the other factor.

    Each series is scaled to a peak of 1, and convolved where it matters.
    """
    log_scale = _log_scale(n, per_feature, log_share)
    peaks, summed[0] = log_scale * -n, filled(1.0)
    start = end = 0  # Where `summed` is not 0.
    for j in range(len(per_feature)):
        slope, peak = log_share[j] + log_scale, filled(0.0)
        for k in range(1, n + 1):
            peak = maximum(peak, fma(slope, k, -log_factorial[k]))
        peaks += peak
        low, high = n, 0
        for k in range(n + 1):
            exponent = nu * (fma(slope, k, -log_factorial[k]) - peak)
            series[k] = filled(0.0)
            if any_less(_NEGLIGIBLE, exponent):
                series[k] = if_less(_NEGLIGIBLE, exponent, exp(exponent), 0.0)
                low, high = min(low, k), k
        for k in range(1, _MARGIN + 1):
            summed[start - k] = summed[end + k] = filled(0.0)
        least = n if j == len(per_feature) - 1 else start + low
        for m in range(min(end + high, n), least - 1, -4):
            _convolve(series, max(low, m - 3 - end), min(high, m - start), summed, m, summed)
        start, end = min(start + low, n), min(end + high, n)
    return nu * peaks, summed[n]


@helper
def log_normaliser(
    n: int,
    per_feature: tuple[int, ...],
    log_share: Buffer,
    nu: Lanes,
    log_factorial: Array,
    usual: Usual,
    work: Buffer,
    settle: bool,
) -> Lanes:
    """log Σ multinomial(k; n, s)^ν, over every way k to split n fixations.

    The shares need not sum to 1, if the largest is not far from it. To save a logarithm, part
    of the result is owed until a call that is told to `settle`.
    """
    table, series, summed = _rooms(work, log_factorial)
    # Z is at least table[n], and no partial sum is far above exp(ν D c).
    fall = log_factorial[n] - n * usual.log_count
    span = nu * (usual.total + max(fall, 0.0))
    limit = _RANGE if n <= FEW else -1.0
    result, factor = filled(0.0), filled(1.0)
    if any_less(span, limit):
        ratio, top = lanes.local(per_feature), log_share[0]
        for j in range(1, len(per_feature)):
            ratio[j], top = minimum(top, log_share[j]), maximum(top, log_share[j])
        for j in range(1, len(per_feature)):
            ratio[j] = exp(nu * (ratio[j] - top))
        result = nu * fma(top, n, fall)
        factor = _by_products(n, len(per_feature), ratio, table, series, summed)
    if any_less(limit - 1.0, span):
        general = _by_peaks(n, per_feature, log_share, nu, log_factorial, series, summed)
        result = if_less(span, limit, result, fma(nu, log_factorial[n], general[0]))
        factor = if_less(span, limit, factor, general[1])
    factor *= work[_OWED]
    if settle:
        work[_OWED] = filled(1.0)
        return result + log(factor)
    work[_OWED] = mantissa(factor)
    return fma(exponent_field(factor) - (2.0**52 + 1023), LN2, result)
