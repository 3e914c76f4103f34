"""How well a group's fit predicts a person whom it has not seen.

A person's own parameters are integrated out under each draw of the group. The draws are then
reweighted to forget that person, by Pareto smoothing (Vehtari, Simpson, Gelman, Yao & Gabry 2024).
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayes_aarm.inference.result import GroupFit
from samplers.analysis.pareto import MAX_PARETO_K, smooth_importance_weights
from samplers.compute import parallel

_DRAWS = 2400  # Fewer cannot tell a Pareto k of 0.7.
_REFIT_DRAWS = 4800
_EVEN = 0.01  # With a hundred draws' worth in a sum, its tail does not matter.


def _reweighted(fit: GroupFit, subject: str) -> dict[str, Any]:
    logs, squares = fit.integrals(subject, fit.group(_DRAWS))
    if not np.isfinite(logs).all():
        return {"elpd": np.nan, "pareto_k": np.inf, "noise": float(squares.mean())}
    if np.ptp(logs) < 1e-9:  # There is no tail to fit.
        return {"elpd": float(logs[0]), "pareto_k": 0.0, "noise": 0.0}
    (weights,), (shape,) = smooth_importance_weights(-logs[None])
    return {
        "elpd": float(logsumexp(weights + logs)),
        "pareto_k": float(shape),
        "noise": float(np.exp(weights) @ squares),
    }


def leave_each_out(fit: GroupFit, threads: int = 1) -> dict[str, dict[str, Any]]:
    """For each subject, the log predictive density `elpd`, with its `pareto_k` and `noise`."""
    subjects = fit.structure.subjects
    scores = parallel.run(lambda subject: _reweighted(fit, subject), subjects, threads)
    return dict(zip(subjects, scores, strict=True))


def score_unseen(refit: GroupFit) -> dict[str, Any]:
    """The `elpd` of the one person whom this fit left out, and its `noise`."""
    (subject,) = refit.structure.left_out
    logs, _ = refit.integrals(subject, refit.group(_REFIT_DRAWS))
    total = logsumexp(logs)
    if not np.isfinite(total):
        return {"elpd": -np.inf, "noise": np.inf}
    weights = np.exp(logs - total)
    # Errors in the integrals average out here. What counts is how few draws carry the sum.
    noise = float(weights @ weights)
    if noise > _EVEN and smooth_importance_weights(logs[None])[1][0] > MAX_PARETO_K:
        noise = np.inf  # Under so heavy a tail, the draws that would matter most were not seen.
    return {"elpd": float(total - np.log(len(logs))), "noise": noise}
