"""Draws choices and gaze from the distributions of `terms.py`, for a batch of learners."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.parameters import Values
from bayes_aarm.observations import terms
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array


def draw(path: terms.Path, values: Values, data: Trials, rng: Generator) -> list[Trials]:
    """Responses wherever `data` has them. Each trial keeps its total of fixations or of time."""
    choices = _pick(path.log_choice, rng)
    choices[:, data.choice == BLANK] = BLANK
    if data.gaze is None:
        return [replace(data, choice=choice) for choice in choices]
    log_share, totals = path.log_fixation_share, data.gaze.sum(axis=1)
    if data.dwell is not None:
        times = totals[:, None] * dwell_shares(log_share, values["looks"], values["precision"], rng)
        return [replace(data, choice=c, dwell=d) for c, d in zip(choices, times, strict=True)]
    nu = values["nu"] if "nu" in values else np.ones(len(choices))
    drawn = counts(log_share, totals.astype(int), nu, rng)
    return [replace(data, choice=c, fixations=n) for c, n in zip(choices, drawn, strict=True)]


def _pick(log_weights: Array, rng: Generator) -> Array:
    return np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1)


def _multinomial(totals: Array, log_share: Array, rng: Generator) -> Array:
    shares = np.exp(log_share)
    return rng.multinomial(totals, shares / shares.sum(axis=2, keepdims=True))


def counts(log_share: Array, totals: Array, nu: Array, rng: Generator) -> Array:
    """(n, T, D). Each feature takes its count in turn, given how many fixations are left."""
    if np.all(nu == 1):
        return _multinomial(totals, log_share, rng)
    n_features = log_share.shape[2]
    flat, nu = log_share.reshape(-1, n_features), np.repeat(nu, len(totals))
    drawn = np.zeros(flat.shape, int)
    for n, rows in terms.by_total(np.tile(totals, len(log_share)), n_features):
        own, rest = terms.count_series(flat[rows], nu[rows], n)
        left = np.full(len(rows), n)
        for j in range(n_features - 1):
            after = left[:, None] - np.arange(n + 1)
            weights = own[:, j] + np.take_along_axis(rest[:, j + 1], after, axis=1)
            drawn[rows, j] = _pick(np.where(after >= 0, weights, -np.inf), rng)
            left -= drawn[rows, j]
        drawn[rows, -1] = left
    return drawn.reshape(log_share.shape)


def dwell_shares(log_share: Array, looks: Array, precision: Array, rng: Generator) -> Array:
    """(n, T, D). Looks arrive as a Poisson process, of which the first is made to come in time."""
    rate = np.minimum(looks[:, None] * log_share.shape[2], 1e15)
    first = -np.log1p(rng.random(log_share.shape[:2]) * np.expm1(-rate))
    seen = _multinomial(1 + rng.poisson(np.maximum(rate - first, 0)), log_share, rng) > 0
    times = seen * rng.gamma(1 + precision[:, None, None] * np.exp(log_share))
    return times / times.sum(axis=2, keepdims=True)
