"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao & Gabry 2024).

It is done here because ArviZ 0.23 and 1.x disagree on tied tails, which rejected proposals and
clipped states make common. As in 0.23, only ratios strictly above the cutoff are in the tail.
"""

import math

import numpy as np
from scipy.special import exprel, logsumexp, softmax

from samplers.base.target import Array

_FEWEST_IN_TAIL = 5
_LOG_TINY = math.log(np.finfo(float).tiny)


def pareto_k_limit(n_draws: int) -> float:
    """The largest k at which an estimate from this many draws can be trusted."""
    return min(1 - 1 / math.log10(max(n_draws, 2)), 0.7)


def tail_length(n_draws: int) -> int:
    """How many of the largest ratios smoothing reads: the tail, and the cutoff below it."""
    return min(math.ceil(min(n_draws / 5, 3 * math.sqrt(n_draws))) + 1, n_draws)


def _fit_pareto(excess: Array) -> tuple[float, float]:
    """The shape and scale for sorted excesses (Zhang & Stephens 2009), with k shrunk to 0.5."""
    n, n_grid = len(excess), 30 + math.isqrt(len(excess))
    quartile = excess[int(n / 4 + 0.5) - 1]
    rates = 1 / excess[-1] + (1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = softmax(n * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = np.log1p(-rate * excess).mean()
    return (n * shape + 5) / (n + 10), -shape / rate


def smooth_tail(largest: Array) -> tuple[Array, float]:
    """The `tail_length` largest log ratios, in rising order, smoothed. And their Pareto k."""
    relative = largest - largest[-1]
    cutoff = max(relative[0], _LOG_TINY)
    tail = relative > cutoff
    if tail.sum() < _FEWEST_IN_TAIL:
        return largest, np.inf
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(np.exp(relative[tail]) - np.exp(cutoff))
        if not np.isfinite(shape):
            return largest, np.inf
        depth = -np.log1p(-(np.arange(tail.sum()) + 0.5) / tail.sum())
        quantiles = scale * depth * exprel(shape * depth)
    relative[tail] = np.minimum(np.log(quantiles + np.exp(cutoff)), 0)
    return relative + largest[-1], float(shape)


def smooth_importance_weights(log_ratios: Array) -> tuple[Array, Array]:
    """Pareto-smoothed, normalised log weights, (n, draws), and each row's Pareto k."""
    weights, shapes = np.array(log_ratios, float), np.empty(len(log_ratios))
    for n, row in enumerate(weights):
        largest = np.argsort(row, kind="stable")[-tail_length(len(row)) :]
        row[largest], shapes[n] = smooth_tail(row[largest])
    return weights - logsumexp(weights, axis=1, keepdims=True), shapes
