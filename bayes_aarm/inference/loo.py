"""Leave-one-trial-out cross-validation by Pareto smoothing (Vehtari, Gelman & Gabry 2017)."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.inference.predictive import batch_size
from bayes_aarm.inference.soundness import observed_trials
from samplers.analysis.pareto import pareto_k_limit, smooth_tail, tail_length
from samplers.base.target import Array

DRAWS = 4000


class LeaveOneOut:
    """Takes pointwise log-likelihoods a batch of draws at a time.

    A ratio is one over a likelihood. Smoothing changes only the largest, so of the rest, which
    would fill gigabytes for a long session, a sum is enough.
    """

    def __init__(self, n_draws: int, n_observations: int) -> None:
        self._n_draws = n_draws
        self._largest = np.empty((n_observations, 0))
        self._other_ratios, self._likelihoods = np.full((2, n_observations), -np.inf)
        self._highest = np.full(n_observations, -np.inf)

    def add(self, log_likelihood: Array) -> None:
        """(draws, observations)."""
        self._likelihoods = np.logaddexp(self._likelihoods, logsumexp(log_likelihood, axis=0))
        self._highest = np.maximum(self._highest, log_likelihood.max(axis=0))
        ratios = np.hstack([self._largest, -log_likelihood.T])
        if (surplus := ratios.shape[1] - tail_length(self._n_draws)) > 0:
            ratios.partition(surplus, axis=1)
            dropped, ratios = logsumexp(ratios[:, :surplus], axis=1), ratios[:, surplus:].copy()
            self._other_ratios = np.logaddexp(self._other_ratios, dropped)
        self._largest = ratios

    def scores(self) -> dict[str, float]:
        ratios = np.sort(self._largest, axis=1)
        smoothed, shapes = ratios.copy(), np.zeros(len(ratios))
        # A learner's first trial is the same for every draw, and has no tail to fit.
        for row in np.flatnonzero(self._highest + ratios[:, -1] > 1e-9):
            smoothed[row], shapes[row] = smooth_tail(ratios[row])
        unsmoothed = np.log(self._n_draws - ratios.shape[1])  # Each has weight × likelihood = 1.
        weighted = np.logaddexp(unsmoothed, logsumexp(smoothed - ratios, axis=1))
        elpd = weighted - np.logaddexp(self._other_ratios, logsumexp(smoothed, axis=1))
        return {
            "elpd_loo": float(elpd.sum()),
            "elpd_loo_se": float(np.sqrt(len(elpd) * elpd.var(ddof=int(len(elpd) > 1)))),
            "p_loo": float(np.sum(self._likelihoods - np.log(self._n_draws) - elpd)),
            "pareto_k_max": float(shapes.max()),
            "pareto_k_high": int(np.sum(~(shapes <= pareto_k_limit(self._n_draws)))),
        }


def loo_by_kind(model: Model[Any], data: Dataset, values: Values) -> dict[str, dict[str, float]]:
    """Scores for each kind of observation alone, and under `both` for whole trials.

    A trial's term is left out. A learner who is told their choices still learns from that one.
    """
    seen = observed_trials(model, data)
    seen["both"] = np.any(list(seen.values()), axis=0)
    tallies = {kind: LeaveOneOut(len(values.matrix), rows.sum()) for kind, rows in seen.items()}
    for batch in values.batches(batch_size(data)):
        parts = dict(model.pointwise(batch, data))
        parts["both"] = np.nansum(list(parts.values()), axis=0)
        for kind, tally in tallies.items():
            tally.add(parts[kind][:, seen[kind]])
    return {kind: tally.scores() for kind, tally in tallies.items()}
