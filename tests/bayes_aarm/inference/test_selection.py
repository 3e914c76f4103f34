import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, gammaln, logsumexp, softmax

import bayes_aarm as ba
from bayes_aarm.inference.selection import exceedance


def select(scores):
    return ba.select_models(pd.DataFrame(scores))


def by_enumeration(scores):
    """Frequencies, exceedances and the omnibus risk, summed over every assignment of people."""
    n, k = scores.shape
    models = np.array(list(itertools.product(range(k), repeat=n)))
    counts = 1 + np.sum(models[..., None] == np.arange(k), axis=1)
    joint = scores[np.arange(n), models].sum(axis=1) + gammaln(counts).sum(axis=1)
    joint += gammaln(k) - gammaln(n + k)
    distinct, which = np.unique(counts, axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), softmax(joint))
    risk = expit(np.sum(logsumexp(scores, axis=1) - np.log(k)) - logsumexp(joint))
    return weights @ distinct / (n + k), weights @ [exceedance(1.0 * c) for c in distinct], risk


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from([0.1, 1, 5]))
def test_selection_matches_enumeration(seed, spread):
    scores = spread * np.random.default_rng(seed).normal(size=(6, 3))
    scores[range(3), range(3)] = scores[:3].max(axis=1) + 0.1  # Each is best for somebody.
    table, (frequency, chances, risk) = select(scores), by_enumeration(scores)
    np.testing.assert_allclose(table["frequency"], frequency, atol=0.01)
    np.testing.assert_allclose(table["exceedance"], chances, atol=0.02)
    np.testing.assert_allclose(table["omnibus_risk"], risk, atol=0.02)


@pytest.mark.parametrize(
    ("n", "lead", "spread"), [(72, 0.02, 0.02), (72, 0.2, 2), (300, 0.01, 0.3)]
)
def test_nearly_tied_models_match_quadrature(n, lead, spread):
    gaps = np.random.default_rng(0).normal(lead, spread, n)
    share = (np.arange(4000) + 0.5) / 4000
    density = softmax(np.log(share[:, None] * np.exp(gaps) + 1 - share[:, None]).sum(axis=1))
    table = select(np.column_stack([gaps, 0 * gaps]))
    assert table["exceedance"][0] == pytest.approx(density[share > 0.5].sum(), abs=0.02)


@pytest.mark.parametrize("behind", [1, 50])
def test_hopeless_models_leave_the_protection_in_place(behind):
    two = np.repeat([[0.0, -8], [-8, 0]], [16, 7], axis=0)
    alone, crowded = select(two), select(np.column_stack([two, np.full((23, 2), -8.0 - behind)]))
    assert alone["exceedance"][0] > 0.95 > alone["protected_exceedance"][0]
    np.testing.assert_allclose(
        crowded["protected_exceedance"], [*alone["protected_exceedance"], 0, 0], atol=0.01
    )


def test_one_model_for_everybody_is_not_called_a_tie():
    table = select(np.where(np.arange(36) == 5, 0, np.full((23, 36), -40.0)))
    assert table["protected_exceedance"][5] > 0.999
    assert table["frequency"][5] == pytest.approx(24 / 59)


def test_a_close_second_for_everybody_is_a_contender():
    table = select(np.repeat([[0, -20, -0.3], [-20, 0, -0.3]], 20, axis=0))
    assert table["protected_exceedance"][2] == pytest.approx(table["exceedance"][2], abs=0.05)
    assert table["exceedance"][2] > 0.9
