"""The Conway-Maxwell-multinomial for SIMD lanes.

P(k) = Π_j a_j(k_j) / Z, where a_j(k) = ((λ s_j)^k / k!)^ν for any λ, and Z is entry n of the
convolution of the D series a_j. There are two ways to choose λ, and each lane takes its own, so
that its result does not depend on its neighbours.
"""

from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import helper
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import (
    Buffer,
    Lanes,
    any_less,
    filled,
    floor,
    fma,
    if_less,
    maximum,
    skip,
)

FEW = 48
"""Totals up to this may go by products."""
_RANGE = 550.0  # Products need 1 / n!^ν to be above exp(-_RANGE).
_NEGLIGIBLE = -100.0  # The log of an entry, relative to its series' peak, that counts as 0.


def n_work(most: int) -> int:
    """How many vectors of scratch space totals up to `most` need."""
    return FEW + 1 + 2 * (most + 1)


@helper
def prepare(nu: Lanes, log_factorial: Array, work: Buffer) -> None:
    """Tabulate 1 / k!^ν, once for all trials."""
    for k in range(min(len(log_factorial), FEW + 1)):
        work[k] = exp(nu * -log_factorial[k])


@helper
def _by_products(
    n: int, n_features: int, ratio: Buffer, table: Buffer, series: Buffer, summed: Buffer
) -> Lanes:
    """Z for λ = 1 / max(s), from ratio_j = (λ s_j)^ν. It takes no exponential."""
    power = filled(1.0)
    for k in range(n + 1):
        summed[k] = power * table[k]
        power *= ratio[0]
    for j in range(1, n_features):
        power = ratio[j]
        for k in range(1, n + 1):
            series[k] = power * table[k]
            power *= ratio[j]
        for m in range(n, n - 1 if j == n_features - 1 else 0, -1):
            entry = summed[m]
            for k in range(1, m + 1):
                entry = fma(series[k], summed[m - k], entry)
            summed[m] = entry
    return summed[n]


@helper
def _log_scale(n: int, per_feature: tuple[int, ...], log_share: Buffer) -> Lanes:
    """log λ at which the series' peaks sum to n, by D'Hondt's way of apportioning n seats.

    λ = n comes close, but a large ν would make the difference underflow.
    """
    share, seats = lanes.local(per_feature), lanes.local(per_feature)
    left, price = filled(n), filled(1 / n)
    for j in range(len(per_feature)):
        share[j] = exp(log_share[j])
        seats[j] = floor(share[j] * n)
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
) -> Lanes:
    """log Z for λ = 1. Each series is scaled to a peak of 1, and convolved where it matters."""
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
        last = j == len(per_feature) - 1
        for m in range(n if last else min(end + high, n), (n if last else start + low) - 1, -1):
            entry = filled(0.0)
            for k in range(max(low, m - end), min(high, m - start) + 1):
                entry = fma(series[k], summed[m - k], entry)
            summed[m] = entry
        start, end = start + low, min(end + high, n)
    return fma(nu, peaks, log(summed[n]))


@helper
def log_normaliser(
    n: int,
    per_feature: tuple[int, ...],
    log_share: Buffer,
    nu: Lanes,
    log_factorial: Array,
    work: Buffer,
) -> Lanes:
    """log Σ multinomial(k; n, s)^ν, over every way k to split n fixations."""
    series = skip(work, FEW + 1)
    summed = skip(series, len(log_factorial))
    span = nu * log_factorial[n]
    limit = _RANGE if n <= FEW else -1.0
    result = filled(0.0)
    if any_less(span, limit):
        ratio, top = lanes.local(per_feature), log_share[0]
        for j in range(1, len(per_feature)):
            top = maximum(top, log_share[j])
        for j in range(len(per_feature)):
            ratio[j] = exp(nu * (log_share[j] - top))
        total = _by_products(n, len(per_feature), ratio, work, series, summed)
        result = fma(nu * n, top, log(total))
    if any_less(limit - 1.0, span):
        general = _by_peaks(n, per_feature, log_share, nu, log_factorial, series, summed)
        result = if_less(span, limit, result, general)
    return result + span
