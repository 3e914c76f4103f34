"""From a learner's state to what is observed: docs/observations.md, written for reading.

`observer.py` is the compiled version, and is tested against this file. A term that `parameters`
leaves out is at its neutral value.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, log_softmax, xlogy

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.parameters import Parameter
from bayes_aarm.core.priors import Prior
from bayes_aarm.core.transforms import Log, Logit, Transform
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array

LINKS = ("power", "softmax")


class Term(NamedTuple):
    parameter: Parameter
    needs: tuple[str, ...]
    """The data must have one of these fields of `Trials`."""
    meaning: str


def _term(
    name: str, scale: Transform, mean: float, sd: float, neutral: float | None, symbol: str = ""
) -> Parameter:
    return Parameter(
        name,
        scale,
        Prior("normal", (mean, sd)),
        symbol,
        fixed=None if neutral is None else (neutral,),
        hidden=neutral is not None,
        open_below=name in ("nu", "looks"),
    )


MOST_NU = 1e8
"""A larger ν counts as this. It would magnify rounding until a probability exceeded 1."""
_GAZE = ("fixations", "dwell")
TERMS = {
    term.parameter.name: term
    for term in (
        Term(_term("theta", Log(), 0.0, 1.0, None, r"\theta"), _GAZE, ""),
        Term(_term("scaling", Log(), 0.0, 0.75, 1.0), ("choice",), "response scaling"),
        Term(_term("lapse", Logit(), -3.0, 1.25, 0.0), ("choice",), "a share of random choices"),
        Term(_term("gaze_lag", Logit(), 1.5, 1.5, 0.0), _GAZE, "gaze that lags behind attention"),
        Term(_term("gaze_lapse", Logit(), -3.0, 1.25, 0.0), _GAZE, "a share of random gaze"),
        Term(
            _term("nu", Log(), 0.5, 1.25, 1.0, r"\nu"),
            ("fixations",),
            "Conway-Maxwell-multinomial fixation counts",
        ),
        Term(_term("looks", Log(), 0.5, 1.0, None), ("dwell",), "a chance to skip a feature"),
        Term(_term("precision", Log(), 2.5, 1.0, None), ("dwell",), "Dirichlet dwell shares"),
    )
}
NEUTRAL = {name: term.parameter.fixed[0] for name, term in TERMS.items() if term.parameter.fixed}


class Path(NamedTuple):
    """What a learner does on each trial, before learning from it."""

    log_choice: Array  # (T, K)
    log_fixation_share: Array  # (T, D)
    attention: Array  # (T, D)


def with_lapse(log_p: Array, lapse: float) -> Array:
    """p ← (1 - lapse) p + lapse / n, over the n columns."""
    return np.logaddexp(np.log1p(-lapse) + log_p, np.log(lapse / log_p.shape[1]))


def lagged(log_alpha: Array, lag: float) -> Array:
    """log g, where g_t = lag g_(t-1) + (1 - lag) α_t and g_1 = α_1."""
    log_g = log_alpha.copy()
    for t in range(1, len(log_g)):
        log_g[t] = np.logaddexp(np.log(lag) + log_g[t - 1], np.log1p(-lag) + log_alpha[t])
    return log_g


def log_fixation_share(log_g: Array, theta: float, link: str) -> Array:
    """Shares in proportion to g^θ, or to exp(θ g). They are uniform where every g is 0."""
    drive = log_g if link == "power" else np.exp(log_g)
    uniform = np.isneginf(drive).all(axis=1, keepdims=True) | (theta == 0)
    return log_softmax(theta * np.where(uniform, 0.0, drive), axis=1)


def path(log_choice: Array, log_alpha: Array, parameters: Mapping[str, Any], link: str) -> Path:
    """What is seen of a learner with these log choice probabilities and this log attention."""
    given = NEUTRAL | {"theta": 1.0} | dict(parameters)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_share = log_fixation_share(lagged(log_alpha, given["gaze_lag"]), given["theta"], link)
        return Path(
            with_lapse(log_choice, given["lapse"]),
            with_lapse(log_share, given["gaze_lapse"]),
            np.exp(log_alpha),
        )


def log_multinomial_coefficient(counts: Array) -> Array:
    return gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)


def _times(counts: Array, logs: Array) -> Array:
    """The product, with 0 log 0 = 0."""
    return counts * np.where(counts > 0, logs, 0.0)


def _log_sum(logs: Array) -> Array:
    top = np.nan_to_num(logs.max(axis=-1), neginf=0.0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


def count_series(log_share: Array, nu: Array, n: int) -> tuple[Array, Array]:
    """What the Conway-Maxwell-multinomial is built from, for rows of shares with n fixations.

    `own[row, j, k]` is log (s_j^k / k!)^ν. `rest[row, j, m]` is the log of the sum of the products
    of those, over every way to split m fixations among the features from j on. Of the first
    feature's sums, only that for m = n is needed.
    """
    k = np.arange(n + 1)
    nu = np.minimum(nu, MOST_NU)
    own = np.reshape(nu, (-1, 1, 1)) * (_times(k, log_share[..., None]) - gammaln(k + 1))
    rest = own.copy()
    for j in reversed(range(own.shape[1] - 1)):
        for m in k if j else [n]:
            rest[:, j, m] = _log_sum(own[:, j, : m + 1] + rest[:, j + 1, m::-1])
    return own, rest


def by_total(totals: Array, n_features: int) -> Iterator[tuple[int, Array]]:
    """Each total above 0 with its rows, in pieces for which `count_series` needs little memory."""
    for n in np.unique(totals[totals > 0]).astype(int).tolist():
        rows = np.flatnonzero(totals == n)
        size = max(1, 2**18 // (n_features * (n + 1)))
        for first in range(0, len(rows), size):
            yield n, rows[first : first + size]


def log_counts(counts: Array, log_share: Array, nu: float) -> Array:
    """P(counts) ∝ multinomial(counts; n, s)^ν, normalised over every way to split the n."""
    nu = min(nu, MOST_NU)
    log_p = nu * (log_multinomial_coefficient(counts) + _times(counts, log_share).sum(axis=1))
    if nu != 1:
        for n, rows in by_total(counts.sum(axis=1), counts.shape[1]):
            _, rest = count_series(log_share[rows], np.array(nu), n)
            log_p[rows] -= nu * gammaln(n + 1) + rest[:, 0, n]
    return log_p


def log_dwell(dwell: Array, log_share: Array, looks: float, precision: float) -> Array:
    """The log density of which features were looked at, and of their shares of the time.

    Feature j is looked at with probability 1 - exp(-looks D s_j), given that at least one is. The
    time is split among those by a Dirichlet with concentrations 1 + precision s_j.
    """
    seen, rate = dwell > 0, looks * dwell.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        log_rate = np.log(rate) + log_share
        log_looked = np.where(log_rate < -40, log_rate, np.log(-np.expm1(-np.exp(log_rate))))
        which = np.where(seen, log_looked, -np.exp(log_rate)).sum(axis=1) - np.log(-np.expm1(-rate))
        weight = 1 + precision * np.exp(log_share)
        each = xlogy(weight - 1, dwell / dwell.sum(axis=1, keepdims=True)) - gammaln(weight)
        return which + np.sum(each, axis=1, where=seen) + gammaln(np.sum(weight * seen, axis=1))


def by_kind(choices: Array, gaze: Array, trials: Trials) -> dict[str, Array]:
    """Each trial's log-likelihoods under their names, with NaN where nothing was observed."""
    parts = {"choices": np.where(trials.choice != BLANK, choices, np.nan)}
    if trials.gaze is not None:
        kind = "fixations" if trials.dwell is None else "dwell"
        parts[kind] = np.where(trials.gaze.any(axis=1), gaze, np.nan)
    return parts


def scores(path: Path, parameters: Mapping[str, Any], trials: Trials) -> Array:
    """(2, T): the log-likelihood of each choice and of each trial's gaze, 0 where there is none."""
    choices, gaze = path.log_choice[np.arange(len(trials)), trials.choice], np.zeros(len(trials))
    if trials.fixations is not None:
        gaze = log_counts(trials.fixations, path.log_fixation_share, parameters.get("nu", 1.0))
    elif trials.dwell is not None:
        looks, precision = parameters["looks"], parameters["precision"]
        density = log_dwell(trials.dwell, path.log_fixation_share, looks, precision)
        gaze = np.where(trials.dwell.any(axis=1), density, 0.0)
    return np.array([np.where(trials.choice != BLANK, choices, 0.0), gaze])
