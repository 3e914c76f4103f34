"""Leave-one-trial-out cross-validation by Pareto smoothing (Vehtari, Gelman & Gabry 2017)."""

import numpy as np
from scipy.special import logsumexp

from bayes_aarm.inference.posterior import Fit
from samplers.analysis import arviz_calls
from samplers.base.target import Array

MAX_PARETO_K = 0.7
_DRAWS = 4000


def psis_loo(log_likelihood: Array) -> dict[str, float]:
    """From pointwise log-likelihoods, (draws, observations)."""
    pointwise = log_likelihood.T
    elpd, shapes = pointwise[:, 0].copy(), np.zeros(len(pointwise))
    # A learner's first trial is the same for every draw, and has no tail to fit.
    varies = np.ptp(pointwise, axis=1) > 1e-9
    if varies.any():
        weights, shapes[varies] = arviz_calls.smooth_importance_weights(-pointwise[varies])
        elpd[varies] = logsumexp(weights + pointwise[varies], axis=1)
    fitted = logsumexp(pointwise, axis=1) - np.log(pointwise.shape[1])
    return {
        "elpd_loo": float(elpd.sum()),
        "elpd_loo_se": float(np.sqrt(len(elpd) * elpd.var())),
        "p_loo": float(np.sum(fitted - elpd)),
        "pareto_k_max": float(shapes.max()),
        "pareto_k_high": int(np.sum(~(shapes <= MAX_PARETO_K))),
    }


def loo_by_kind(result: Fit) -> dict[str, dict[str, float]]:
    """Scores for each kind of observation alone, and under `both` for whole trials.

    Leaving out a response is exact even for a learner, whose state depends on the stimuli and
    feedback but not on its own responses.
    """
    values = result.values(_DRAWS)
    batches = [
        result.model.pointwise(values.take(slice(first, first + 500)), result.data)
        for first in range(0, len(values.matrix), 500)
    ]
    parts = {kind: np.concatenate([batch[kind] for batch in batches]) for kind in batches[0]}
    seen = {kind: ~np.isnan(part).all(axis=0) for kind, part in parts.items()}
    parts["both"], seen["both"] = (
        np.nansum(list(parts.values()), axis=0),
        np.any(list(seen.values()), axis=0),
    )
    return {kind: psis_loo(part[:, seen[kind]]) for kind, part in parts.items() if seen[kind].any()}
