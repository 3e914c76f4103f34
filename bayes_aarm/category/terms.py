"""From a learner's state to what is observed, written for reading. `observer.py` is faster."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, log_softmax

from bayes_aarm.category.trials import Trials
from bayes_aarm.core.data import BLANK
from samplers.base.target import Array

LINKS = ("power", "softmax")


class Path(NamedTuple):
    """What a learner does on each trial, before learning from it."""

    log_choice: Array  # (T, K)
    log_fixation_share: Array  # (T, D)
    attention: Array  # (T, D)


def log_fixation_share(log_alpha: Array, theta: float, link: str) -> Array:
    return log_softmax(theta * (log_alpha if link == "power" else np.exp(log_alpha)))


def log_multinomial_coefficient(counts: Array) -> Array:
    return gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)


def pointwise(path: Path, trials: Trials) -> dict[str, Array]:
    """Each trial's log-likelihoods, with NaN where nothing was observed."""
    chosen = path.log_choice[..., np.arange(len(trials)), trials.choice]
    parts = {"choices": np.where(trials.choice != BLANK, chosen, np.nan)}
    if trials.fixations is not None:
        looked = np.sum(trials.fixations * path.log_fixation_share, axis=-1)
        looked += log_multinomial_coefficient(trials.fixations)
        parts["fixations"] = np.where(trials.fixations.any(axis=1), looked, np.nan)
    return parts


def total(path: Path, trials: Trials) -> float:
    parts = pointwise(path, trials)
    return float(parts.pop("choices")[trials.choice != BLANK].sum() + np.nansum([*parts.values()]))
