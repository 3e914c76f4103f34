"""How well a group's fit predicts a person whom it has not seen.

A person's own parameters are integrated out under each draw of the group. The draws are then
reweighted to forget that person, by Pareto smoothing (Vehtari, Simpson, Gelman, Yao & Gabry 2024).
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayes_aarm.groups.result import GroupFit
from samplers.analysis.pareto import smooth_importance_weights
from samplers.base.target import Array
from samplers.compute import parallel

MAX_NOISE = 0.1
"""The variance of a log integral's error. A person's score is too low by about as much."""
_DRAWS = 2400  # Fewer cannot tell a Pareto k of 0.7.
_REFIT_DRAWS = 1200
_PILOT_DRAWS = 96
_PARTICLES = (16, 64, 256)


def _integrals(fit: GroupFit, subject: str, group: Array, particles: int) -> tuple[Array, Array]:
    """The log marginal likelihood at each draw, and its squared error, from two estimates."""
    twice = np.concatenate([group, group])
    first, second = fit.log_marginal_likelihoods(twice, particles, subjects=[subject]).reshape(
        2, -1
    )
    with np.errstate(invalid="ignore"):
        squares = np.where(first == second, 0.0, ((first - second) / 2) ** 2)
    return np.logaddexp(first, second) - np.log(2), np.minimum(squares, 100.0)


def _settled_integrals(fit: GroupFit, subject: str, n: int) -> tuple[Array, Array]:
    """With as many particles as a pilot shows this person to need."""
    pilot = fit.group(_PILOT_DRAWS)
    enough = (
        particles
        for particles in _PARTICLES[:-1]
        if _integrals(fit, subject, pilot, particles)[1].mean() < MAX_NOISE / 4
    )
    return _integrals(fit, subject, fit.group(n), next(enough, _PARTICLES[-1]))


def _reweighted(fit: GroupFit, subject: str) -> dict[str, Any]:
    logs, squares = _settled_integrals(fit, subject, _DRAWS)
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
    logs, _ = _settled_integrals(refit, subject, _REFIT_DRAWS)
    total = logsumexp(logs)
    if not np.isfinite(total):
        return {"elpd": -np.inf, "noise": np.inf}
    weights = np.exp(logs - total)
    # Errors in the integrals average out here. What counts is how few draws carry the sum.
    return {"elpd": float(total - np.log(len(logs))), "noise": float(weights @ weights)}
