"""The plain implementation against the equations as printed, finite differences and a hand case."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.models.aarm import plain
from tests.support import random_trials

seeds = st.integers(0, 2**32)


def slope(function, x, step=1e-6):
    return np.array(
        [(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))]
    ).T


@given(st.integers(1, 30), *[st.floats(0.001, 1)] * 3)
def test_memory_strength_is_the_printed_formula(n, eta, primacy, recency):
    i = np.arange(1, n + 1)
    printed = (1 - (1 - primacy**i) * (1 - recency ** (n - i + 1))) * (1 - eta) + eta
    np.testing.assert_allclose(np.exp(plain.log_memory_strength(n, eta, primacy, recency)), printed)


@given(seeds, st.integers(1, 5))
def test_gradient_by_finite_differences(seed, d):
    rng = np.random.default_rng(seed)
    labels, distance, strength = (
        np.arange(12) % 3,
        rng.exponential(size=(12, d)),
        rng.normal(size=12),
    )
    alpha, delta = rng.exponential(size=d), rng.uniform(0.5, 2)

    def log_p(alpha):
        return plain.log_choice_probability(
            plain.log_activation(strength, distance, alpha, delta), labels, 4
        )[1]

    gradient = plain.gradient(
        plain.log_activation(strength, distance, alpha, delta), distance, labels == 1, delta
    )
    np.testing.assert_allclose(gradient, slope(log_p, alpha), atol=1e-6)


@given(seeds, st.integers(2, 6), st.floats(0.2, 5))
def test_attention_jacobian_by_finite_differences(seed, d, rho):
    x = np.random.default_rng(seed).normal(0, 1.5, d - 1)

    def alpha(x):
        return np.exp(plain.log_constrained_attention(x, rho))

    assert np.sum(alpha(x) ** rho) == pytest.approx(1)
    np.testing.assert_allclose(plain.attention_jacobian(x, rho), slope(alpha, x), atol=1e-7)


def test_three_trials_by_hand():
    trials = ba.Trials(
        subject="s",
        trial=np.arange(3),
        features=np.array([[0.0, 0], [1, 2], [0, 1]]),
        feedback=np.array([0, 1, 0]),
        choice=np.array([1, 0, 1]),
        fixations=np.array([[2, 1], [0, 0], [0, 3]]),
        feature_names=("a", "b"),
        categories=("A", "B"),
    )
    values = {"theta": 2.0, "gamma0": 0.5, "alpha0": [1.0, 0.5], "beta": 0.1, "lambda": 0.2}
    alpha = np.array(values["alpha0"])
    for _ in range(2):  # Each category is new when it is taught, so only the penalty acts.
        alpha = alpha * np.exp(-0.5 * 0.2 * alpha + 0.1 * 0.2 * alpha[::-1])
    activations = np.exp([-alpha[1], -alpha[0] - alpha[1]])
    expected = 2 * np.log(0.5) + np.log(activations[1] / activations.sum())
    expected += stats.binom.logpmf(2, 3, 1 / 1.25) + 3 * np.log(alpha[1] ** 2 / np.sum(alpha**2))
    model = ba.AARM(memory="none")
    parts = model.plain_pointwise(model.space(trials).values(values), trials)
    assert np.nansum(list(parts.values())) == pytest.approx(expected, rel=1e-12)
    assert model.log_likelihood(values, trials) == pytest.approx(expected, rel=1e-12)


def test_a_transfer_trial_is_scored_but_changes_nothing():
    trials = random_trials(np.random.default_rng(1), 40)
    taught = trials.feedback >= 0
    arrays = trials.fields_at(taught)
    values = ba.AARM().example(trials)
    assert not taught.all()
    np.testing.assert_allclose(
        plain.learn(values, trials, "both", "power").log_choice[taught],
        plain.learn(values, replace(trials, **arrays), "both", "power").log_choice,
    )
