"""Against a normal measurement of the contrast, whose Bayes factor has a closed form."""

import numpy as np
import pytest
from scipy.stats import norm

from bayes_aarm.inference.savage_dickey import Normals, bayes_factor


def exact(measured, error, prior_sd):
    return norm.logpdf(measured, 0, np.hypot(error, prior_sd)) - norm.logpdf(measured, 0, error)


def estimate(measured, error, explained=None):
    """`explained` is the share of the posterior's variance that the conditional normals hold."""
    rng, variance = np.random.default_rng(0), 1 / (1 + error**-2)
    middle, sd = measured * variance / error**2, np.sqrt(variance)
    conditional = explained and Normals(
        rng.normal(middle, sd * np.sqrt(1 - explained), 2000), np.full(2000, sd * explained**0.5)
    )
    return bayes_factor(rng.normal(middle, sd, 8000), norm.logpdf, conditional)


@pytest.mark.parametrize("explained", [None, 0.7, 1e-6])
@pytest.mark.parametrize("measured", [0.0, 0.4, -0.8])
def test_the_factor_and_its_sensitivity(measured, explained):
    found = estimate(measured, 0.4, explained)
    assert found[:3] == pytest.approx([exact(measured, 0.4, sd) for sd in (1, 0.5, 2)], abs=0.12)
    assert not found.is_bound


@pytest.mark.parametrize("explained", [None, 0.5])
def test_beyond_the_draws_it_is_a_bound_that_holds(explained):
    found = estimate(1.5, 0.2, explained)
    assert found.is_bound
    assert 3 < found.value < exact(1.5, 0.2, 1)


def test_a_prior_that_the_draws_cannot_reach_gives_no_number():
    draws = np.random.default_rng(0).normal(2, 1, 8000)
    assert np.isnan(bayes_factor(draws, norm.logpdf).doubled)
