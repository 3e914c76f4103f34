"""AARM written for reading, one function for each equation of docs/models/aarm.md.

The compiled kernel is tested against this file. `parameters` are on their natural scale, and those
that a variant lacks are simply left out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_ndtr, log_softmax, logsumexp, softmax, xlogy

from bayes_aarm.core.transforms import LOG_SQRT_2PI, StickBreaking
from bayes_aarm.observations import links
from bayes_aarm.observations.base import Latent
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array

Parameters = Mapping[str, Any]


def log_memory_strength(n: int, eta: float, primacy: float, recency: float) -> Array:
    """log m_i for i = 1..n, where m_i = [1 - (1 - εp^i)(1 - εr^(n-i+1))](1 - η) + η."""
    i = np.arange(1, n + 1)
    log_p, log_r = xlogy(i, primacy), xlogy(n - i + 1, recency)
    with np.errstate(divide="ignore"):
        log_bracket = np.logaddexp(log_p, log_r + np.log1p(-np.exp(log_p)))  # p + r(1 - p)
        return np.logaddexp(log_bracket + np.log1p(-eta), np.log(eta))


def log_activation(log_strength: Array, distance: Array, alpha: Array, delta: float) -> Array:
    """log a_i = log m_i - δ Σ_j α_j |e_j - x_ij|."""
    return log_strength - delta * distance @ alpha


def log_choice_probability(
    log_a: Array, labels: Array, n_categories: int, scaling: float = 1.0
) -> Array:
    """A category with no exemplar gets 1/K. The others share the rest by summed activation."""
    log_p = np.full(n_categories, -np.log(n_categories))
    seen = np.unique(labels)
    if len(seen):
        log_sums = [logsumexp(log_a[labels == category] - log_a.max()) for category in seen]
        log_p[seen] = log_softmax(scaling * np.array(log_sums)) + np.log(len(seen) / n_categories)
    return log_p


def gradient(log_a: Array, distance: Array, correct: Array, delta: float) -> Array:
    """∂ log P(f) / ∂α_j = δ (E_all[d_j] - E_f[d_j]), where `correct` marks exemplars of f.

    After an error with right/wrong feedback, f is the union of the categories that are left.

    With E_all = P(f) E_f + P(not f) E_not_f, the difference is P(not f) (E_not_f - E_f), which
    keeps its digits when P(f) is nearly 1.
    """
    if correct.all() or not correct.any():
        return np.zeros(distance.shape[1])
    expected_f = softmax(log_a[correct]) @ distance[correct]
    expected_not_f = softmax(log_a[~correct]) @ distance[~correct]
    return delta * softmax(log_a)[~correct].sum() * (expected_not_f - expected_f)


def moving_share(log_p: Array, possible: Array, labels: Array) -> float:
    """The part of Σ P(c), over the possible categories, that attention can move.

    An unseen category's 1/K is fixed. With one possible category that is seen, this is 1.
    """
    seen = np.isin(np.arange(len(log_p)), labels)
    return float(softmax(log_p[possible]) @ seen[possible]) if np.any(possible & ~seen) else 1.0


def update_free(upsilon: Array, g: Array, parameters: Parameters) -> Array:
    """One step of υ = log α, with regularisation and competition."""
    alpha, gamma0 = np.exp(upsilon), parameters["gamma0"]
    ridge = parameters["kappa"] / gamma0 if parameters.get("kappa") else 0.0
    h = (g - parameters.get("lambda", 0.0) - ridge * alpha) * alpha
    others = (1 - np.eye(len(h))) @ h
    return np.clip(upsilon + gamma0 * h - parameters.get("beta", 0.0) * others, -30, 10)


def log_constrained_attention(x: Array, rho: float) -> Array:
    """log α_j, where α_j^ρ = z_j Π_{k<j} (1 - z_k), z = Φ(x), and the last takes what is left."""
    log_taken = np.append(log_ndtr(x), 0.0)
    log_left = np.append(0.0, np.cumsum(log_ndtr(-x)))
    return (log_taken + log_left) / rho


def attention_jacobian(x: Array, rho: float) -> Array:
    """∂α_j/∂x_k, (D, D - 1): α_j/ρ times φ/z_k where j = k, and times -φ/(1 - z_k) where j > k."""
    log_phi = -0.5 * x**2 - LOG_SQRT_2PI
    j, k = np.indices((len(x) + 1, len(x)))
    slope = (j == k) * np.exp(log_phi - log_ndtr(x)) - (j > k) * np.exp(log_phi - log_ndtr(-x))
    return np.exp(log_constrained_attention(x, rho))[:, None] / rho * slope


def update_constrained(x: Array, g: Array, parameters: Parameters) -> Array:
    jacobian = attention_jacobian(x, parameters.get("rho", 1.0))
    return np.clip(x + parameters["gamma0"] * g @ jacobian, -8, 8)


def memory_parameters(parameters: Parameters, memory: str) -> tuple[float, float, float]:
    """η, εp and εr under a memory setting."""
    if memory == "none":
        return 1.0, 0.0, 0.0
    if memory == "separate":
        return parameters["eta"], parameters["epsilon_primacy"], parameters["epsilon_recency"]
    epsilon = parameters["epsilon"]
    primacy = 0.0 if memory == "recency" else epsilon ** parameters.get("primacy_decay", 1.0)
    return parameters["eta"], primacy, 0.0 if memory == "primacy" else epsilon


def learn(parameters: Parameters, trials: Trials, memory: str, link: str) -> Latent:
    """Run one learner through the trials."""
    constrained = "share0" in parameters
    delta, rho = parameters.get("delta", 1.0), parameters.get("rho", 1.0)
    scaling = parameters.get("scaling", 1.0)
    if constrained:
        state = StickBreaking().unconstrain(np.array([parameters["share0"]]))[0]
    else:
        state = np.log(parameters["alpha0"]) + np.zeros(trials.features.shape[1])
    stored: list[int] = []
    rows = []
    for t, (stimulus, possible) in enumerate(zip(trials.features, trials.target > 0, strict=True)):
        log_alpha = log_constrained_attention(state, rho) if constrained else state
        # A stored trial is an exemplar of each category that it left possible.
        alpha, weights = np.exp(log_alpha), trials.target[stored]
        i, labels = np.nonzero(weights)
        distance = np.minimum(np.abs(stimulus - trials.features[stored][i]), trials.reach)
        log_strength = log_memory_strength(len(stored), *memory_parameters(parameters, memory))
        log_a = log_activation(log_strength[i] + np.log(weights[i, labels]), distance, alpha, delta)
        log_p = log_choice_probability(log_a, labels, len(trials.categories), scaling)
        rows.append((log_p, log_alpha))
        if possible.any():
            unscaled = log_choice_probability(log_a, labels, len(possible))
            g = gradient(log_a, distance, possible[labels], delta)
            g *= moving_share(unscaled, possible, labels)
            state = (update_constrained if constrained else update_free)(state, g, parameters)
            stored.append(t)
    log_choice, log_attention = map(np.array, zip(*rows, strict=True))
    return links.latent(log_choice, log_attention, parameters, link)
