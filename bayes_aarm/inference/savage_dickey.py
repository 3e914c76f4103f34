"""Bayes factors for one contrast, by the Savage-Dickey ratio (Dickey & Lientz 1970).

The factor in favour of an effect is the prior density at 0 over the posterior density there.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import gaussian_kde, norm

from samplers.analysis.pareto import pareto_k_limit, smooth_importance_weights
from samplers.base.target import Array

_FEWEST_TERMS = 30
"""A density is believed where about this many draws contribute to it."""
_STEPS = 40


class Normals(NamedTuple):
    """A density, as the average of a normal for each draw."""

    mean: Array
    sd: Array

    def log_density(self, place: float) -> float | None:
        """None where it would rest on too few draws."""
        terms = norm.logpdf(place, self.mean, self.sd)
        total = logsumexp(terms)
        contributing = np.exp(2 * total - logsumexp(2 * terms))
        return float(total - np.log(len(terms))) if contributing >= _FEWEST_TERMS else None


class BayesFactor(NamedTuple):
    """Natural logs, in favour of an effect. NaN stands for one that the draws cannot give."""

    value: float = np.nan
    halved: float = np.nan
    """With the contrast's prior half as wide."""
    doubled: float = np.nan
    is_bound: bool = False
    """Whether 0 lies beyond the draws, so that all three are lower bounds."""


def bayes_factor(
    draws: Array, log_prior: Callable[[Array], Array], conditional: Normals | None = None
) -> BayesFactor:
    """`conditional` is the contrast's distribution given each draw of everything else."""
    estimates = [each for each in (conditional, _smoothed(draws)) if each is not None]
    at_zero = float(log_prior(np.zeros(1))[0])
    if not np.isfinite(at_zero):
        return BayesFactor()
    # The density falls from the middle outwards, so the last that can be believed is a bound.
    for place in np.linspace(0, np.median(draws), _STEPS):
        believed = [d for each in estimates if (d := each.log_density(place)) is not None]
        if believed:
            value = at_zero - (believed[0] if place == 0 else min(believed[0], _ceiling(draws)))
            halved, doubled = (value + _log_gain(draws, log_prior, by) for by in (0.5, 2.0))
            return BayesFactor(value, halved, doubled, bool(place != 0))
    return BayesFactor()


def _ceiling(draws: Array) -> float:
    """The log of the average density between 0 and the nearest draws, which that at 0 is under."""
    share = min(_FEWEST_TERMS / len(draws), 0.5)
    edge = np.quantile(draws * np.sign(np.median(draws)), share)
    return float(np.log(share / edge)) if edge > 0 else np.inf


def _smoothed(draws: Array) -> Normals:
    """A kernel estimate, drawn in to keep the draws' variance: exact if they are normal."""
    width = min(1.5 * len(draws) ** -0.2, 0.5)
    mean = draws.mean() + np.sqrt(1 - width**2) * (draws - draws.mean())
    return Normals(mean, np.full(len(draws), width * draws.std()))


def smoothed_log_density(draws: Array) -> Callable[[Array], Array]:
    """For a prior that is known only by its draws. Beyond them it is not to be believed."""
    kernel = gaussian_kde(draws, 0.1)
    grid = np.linspace(draws.min(), draws.max(), 400)
    heights = kernel.logpdf(grid)
    return lambda values: np.interp(values, grid, heights, left=-np.inf, right=-np.inf)


def _log_gain(draws: Array, log_prior: Callable[[Array], Array], stretch: float) -> float:
    """How the log evidence changes when the prior is stretched. The null's stays as it is."""
    log_ratios = log_prior(draws / stretch) - np.log(stretch) - log_prior(draws)
    if not np.isfinite(log_ratios).all():
        return np.nan
    _, (shape,) = smooth_importance_weights(log_ratios[None])
    return (
        float(logsumexp(log_ratios) - np.log(len(draws)))
        if shape <= pareto_k_limit(len(draws))
        else np.nan
    )
