"""From a rule's choice tendencies and attention to the probabilities that observations use.

This is docs/models/observations.md, written for reading. `observer.py` is the compiled version,
and is tested against it. A term that `parameters` leaves out is at its neutral value.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.parameters import Parameter, Values
from bayes_aarm.core.transforms import Log, Logit, Transform
from bayes_aarm.observations.base import Finding, Latent, Proportions
from samplers.base.priors import Prior
from samplers.base.target import Array

LINKS = ("power", "softmax")
STEADY_GAZE = "steady gaze"
"""Among a guesser's values, the logs of their shares of gaze, less a constant."""


def term(name: str, scale: Transform, prior: str, meaning: str, **options: Any) -> Parameter:
    return Parameter(name, scale, Prior.parse(prior), meaning=meaning, **options)


THETA = term("theta", Log(), "normal(0, 1)", "how sharply gaze follows attention", symbol=r"\theta")
LAPSE = term("lapse", Logit(), "normal(-3, 1.25)", "the share of random choices", neutral=0.0)
CHOICE_TERMS = (term("scaling", Log(), "normal(0, 0.75)", "response scaling", neutral=1.0), LAPSE)
GAZE_TERMS = (
    term("gaze_lag", Logit(), "normal(1.5, 1.5)", "the lag of gaze behind attention", neutral=0.0),
    term("gaze_lapse", Logit(), "normal(-3, 1.25)", "the share of random gaze", neutral=0.0),
)


def with_lapse(log_p: Array, lapse: float) -> Array:
    """p ← (1 - lapse) p + lapse / n, over the n columns."""
    return np.logaddexp(np.log1p(-lapse) + log_p, np.log(lapse / log_p.shape[1]))


def lagged(log_alpha: Array, lag: float) -> Array:
    """log g, where g_t = lag g_(t-1) + (1 - lag) α_t and g_1 = α_1."""
    log_g = log_alpha.copy()
    for t in range(1, len(log_g)):
        log_g[t] = np.logaddexp(np.log(lag) + log_g[t - 1], np.log1p(-lag) + log_alpha[t])
    return log_g


def log_gaze_share(log_g: Array, theta: float, link: str) -> Array:
    """Shares in proportion to g^θ, or to exp(θ g). They are uniform where every g is 0."""
    drive = log_g if link == "power" else np.exp(log_g)
    uniform = np.isneginf(drive).all(axis=1, keepdims=True) | (theta == 0)
    return log_softmax(theta * np.where(uniform, 0.0, drive), axis=1)


def latent(log_choice: Array, log_alpha: Array, parameters: Mapping[str, Any], link: str) -> Latent:
    """Of one learner with these log choice probabilities and this log attention."""
    given = {"theta": 1.0, "lapse": 0.0, "gaze_lag": 0.0, "gaze_lapse": 0.0, **parameters}
    with np.errstate(divide="ignore", invalid="ignore"):
        log_gaze = log_gaze_share(lagged(log_alpha, given["gaze_lag"]), given["theta"], link)
        return Latent(
            with_lapse(log_choice, given["lapse"]),
            with_lapse(log_gaze, given["gaze_lapse"]),
            np.exp(log_alpha),
        )


def multinomial(totals: Array, log_share: Array, rng: Generator) -> Array:
    shares = np.exp(log_share)
    return rng.multinomial(totals, shares / shares.sum(axis=2, keepdims=True))


class Gaze(Proportions):
    """An amount of looking at each feature, (T, D), which follows `Latent.log_gaze`."""

    least_gain = -3.0  # Even gaze is what attending to every feature predicts.
    findings: ClassVar = {
        "chance": Finding(
            "worse than even gaze",
            "the model predicts gaze worse than even looking does. Check that the gaze columns "
            "are in the features' order, or try --free gaze_lapse",
        ),
        "curve": Finding(
            "gaze curve missed",
            "the model misses the course of gaze. Look at the predictive check, and compare other "
            "models",
        ),
        "outlier": Finding(
            "unlikely gaze",
            "one trial's gaze is far less likely than any that the model makes, and can move the "
            "estimates. Check that trial in adequacy.csv, or use --free gaze_lapse",
        ),
    }

    def present(self, data: Dataset) -> Array:
        return self.of(data).any(axis=1)

    def steady(self, values: Values, data: Dataset) -> Array:
        """(n, D) the log shares of a guesser. They are even unless `values` has them."""
        even = np.zeros((len(values.matrix), self.of(data).shape[1]))
        return log_softmax(values.get(STEADY_GAZE, even), axis=1)
