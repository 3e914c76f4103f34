"""Elementary functions of `lanes` vectors, as branch-free polynomials.

Numba calls `math.exp` one value at a time, which would be most of a likelihood's cost.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from samplers.compute.jit import helper
from samplers.compute.lanes import (
    Lanes,
    add_to_exponent,
    exponent_field,
    filled,
    fma,
    if_less,
    mantissa,
    maximum,
    minimum,
)

LN2 = math.log(2)
LOG2E = 1 / LN2
SMALLEST_POWER = -900.0
"""`exp2` goes no lower, so that products of its results stay clear of slow subnormal numbers."""

LOG_ZERO = -1e200
"""Stands for the log of 0. Unlike -inf, it can be multiplied by 0 and taken from itself."""

# Adding this rounds to an integer and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52


def _economised(taylor: list[float], radius: float, degree: int) -> tuple[float, ...]:
    """The near-minimax polynomial on [-radius, radius] that a long Taylor series reduces to."""
    series = Polynomial(taylor).convert(kind=Chebyshev, domain=[-radius, radius])
    return tuple(map(float, series.cutdeg(degree).convert(kind=Polynomial).coef))


_EXP2, _QUICK_EXP2 = (
    (1.0, *_economised([LN2**n / math.factorial(n) for n in range(20)], 0.5, degree)[1:])
    for degree in (10, 8)
)
_ATANH = tuple(2 / (2 * n + 1) for n in range(10))

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)

# The normal tail is exp(-x²/2) / (x + 4) times a function that is smooth in (x - 4) / (x + 4).
_TAIL = tuple(
    Chebyshev.interpolate(
        lambda t: erfcx(4 * (1 + t) / (1 - t) / np.sqrt(2)) * 4 / (1 - t), 22
    ).coef.tolist()
)


@helper
def _power_of_two(x: Lanes, series: tuple[float, ...]) -> Lanes:
    x, degree = maximum(x, SMALLEST_POWER), len(series) - 1
    shifted = x + _ROUNDER
    r = x - (shifted - _ROUNDER)
    square = r * r
    even, odd = filled(series[degree]), filled(series[degree - 1])
    for n in range(degree - 2, 0, -2):  # Two interleaved Horner chains halve the latency.
        even, odd = fma(even, square, series[n]), fma(odd, square, series[n - 1])
    return add_to_exponent(fma(fma(even, r, odd), r, 1.0), shifted)


@helper
def exp2(x: Lanes) -> Lanes:
    """2**x to about 5e-16 relative, for x under 1024, and never below 2**SMALLEST_POWER."""
    return _power_of_two(x, _EXP2)


@helper
def quick_exp2(x: Lanes) -> Lanes:
    """As `exp2`, to 2e-12 relative. That is enough for the terms of a sum of positive numbers."""
    return _power_of_two(x, _QUICK_EXP2)


@helper
def exp(x: Lanes) -> Lanes:
    """e**x, with the limits of `exp2`."""
    return exp2(x * LOG2E)


@helper
def exprel(x: Lanes) -> Lanes:
    """(e**x - 1) / x, which keeps its digits near 0."""
    series = filled(1.0)
    for n in range(10, 1, -1):
        series = fma(series, x * (1 / n), 1.0)
    return if_less(abs(x), 0.1, series, (exp(x) - 1.0) / x)


@helper
def log(x: Lanes) -> Lanes:
    """The natural logarithm of a positive, normal x, and NaN for one that is not finite."""
    fraction = mantissa(x)
    power = exponent_field(x) - fma(x, 0.0, 2.0**52 + 1023)
    power = if_less(fraction, math.sqrt(2.0), power, power + 1.0)
    fraction = if_less(fraction, math.sqrt(2.0), fraction, fraction * 0.5)
    s = (fraction - 1.0) / (fraction + 1.0)
    square = s * s
    fourth, even, odd = square * square, filled(_ATANH[8]), filled(_ATANH[9])
    for n in range(6, -1, -2):
        even, odd = fma(even, fourth, _ATANH[n]), fma(odd, fourth, _ATANH[n + 1])
    return fma(power, LN2, fma(odd, square, even) * s)


@helper
def log_or_zero(x: Lanes) -> Lanes:
    """The logarithm, with LOG_ZERO for 0, and NaN for an x that is negative or not finite."""
    scale = if_less(x, 1e-300, 2.0**100, 1.0)  # `log` cannot take subnormal numbers.
    result = log(x * scale) - if_less(x, 1e-300, 100 * LN2, 0.0)
    return if_less(0.0, x, result, if_less(x, 0.0, np.nan, x + LOG_ZERO))


@helper
def log_add(a: Lanes, b: Lanes) -> Lanes:
    """log(e**a + e**b), for finite a and b. A NaN in the first is kept."""
    return maximum(a, b) + log(1.0 + exp(-abs(a - b)))


@helper
def log_gamma(x: Lanes) -> Lanes:
    """log Γ(x) for x from 1 to 1e40, to about 1e-14, by Stirling's series at x + 7."""
    product = x
    for n in range(1, 7):
        product *= x + n
    z = x + 7.0
    inverse = 1.0 / z
    series = filled(_STIRLING[6])
    for n in range(5, -1, -1):
        series = fma(series, inverse * inverse, _STIRLING[n])
    rest = fma(series, inverse, 0.5 * math.log(2 * math.pi)) - z
    return fma(z - 0.5, log(z), rest) - log(product)


@helper
def scaled_normal_tail(x: Lanes) -> Lanes:
    """Φ(-x) exp(x²/2) for x ≥ 0, to about 1e-14 relative."""
    reciprocal = 1.0 / (x + 4.0)
    t = (x - 4.0) * reciprocal
    twice = t + t
    current = following = filled(0.0)
    for n in range(22, 0, -1):  # Clenshaw's recurrence.
        current, following = fma(twice, current, _TAIL[n] - following), current
    return fma(t, current, _TAIL[0] - following) * reciprocal


@helper
def probit(below: Lanes, above: Lanes) -> Lanes:
    """The x at which Φ(x) : Φ(-x) is `below` : `above`, by Newton's method on the smaller tail."""
    log_tail = log(maximum(minimum(below, above) / (below + above), 1e-300))
    x = exp(0.5 * log(-2.0 * log_tail)) - 1.0
    for _ in range(6):
        tail = scaled_normal_tail(x)
        x += (log(tail) - 0.5 * x * x - log_tail) * tail * math.sqrt(2 * math.pi)
    return if_less(below, above, -x, x)
