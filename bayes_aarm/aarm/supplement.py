"""The simulations of section 1 of the AARM supplement."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayes_aarm.core.data import BLANK
from bayes_aarm.models.aarm import plain
from bayes_aarm.models.aarm.model import AARM
from bayes_aarm.simulation import Design, simulate
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array

# The supplement gives no values. These reproduce the orderings that it describes.
SWITCH_LEARNER = {"gamma0": 0.5, "alpha0": 1.0, "lambda": 0.02}
SWITCH_MEMORY = {"eta": 0.01, "epsilon": 0.9}


def memory_profile(
    memory: str, n: int = 100, eta: float = 0.01, epsilon: float = 0.9
) -> tuple[Array, Array]:
    """Figure 1: summed strength after each of n trials, and all strengths after the last."""
    settings = plain.memory_parameters({"eta": eta, "epsilon": epsilon}, memory)
    strengths = [np.exp(plain.log_memory_strength(stored, *settings)) for stored in range(1, n + 1)]
    return np.array([each.sum() for each in strengths]), strengths[-1]


class Learner(NamedTuple):
    """One simulated learner with free attention."""

    model: AARM
    parameters: dict[str, Any]
    trials: Trials
    attention: Array  # (T, D)
    p_correct: Array  # (T,)


def run_learner(
    model: AARM, parameters: Mapping[str, Any], design: Design, seed: int = 0
) -> Learner:
    run = simulate(model, parameters, design, seed=seed)
    attention = run.latent[[f"attention[{name}]" for name in run.data.feature_names]].to_numpy()
    return Learner(model, run.parameters, run.data, attention, run.latent["p_correct"].to_numpy())


def switch_learner(environment: str, memory: str, seed: int = 0) -> Learner:
    """A LASSO learner in `dip-switch` or `hierarchical-switch`."""
    parameters = SWITCH_LEARNER | (SWITCH_MEMORY if memory != "none" else {})
    return run_learner(
        AARM("lasso", memory), parameters, Design(environment, fixation_rate=0), seed
    )


def switch_accuracy(environment: str, memory: str, runs: int = 100) -> Array:
    """Figure 2: the chance of being correct on each trial, averaged over stimulus orders."""
    return np.mean(
        [switch_learner(environment, memory, seed).p_correct for seed in range(runs)], axis=0
    )


def landscape(
    learner: Learner, trial: int, first: Array, second: Array, window: int = 20, **penalties: float
) -> Array:
    """Figures 3 and 4: the objective that attention climbs, (second, first), on a trial from 0.

    It is log P(feedback) less the LASSO and ridge penalties, with the memory of that trial and the
    given attention to the first two features. One probe gives a ragged surface, so the last
    `window` stimuli each probe the other exemplars, and their values are averaged.
    """
    trials, values = learner.trials, learner.parameters | penalties
    stored = np.flatnonzero(trials.feedback[: trial + 1] != BLANK)
    strength = plain.log_memory_strength(
        len(stored), *plain.memory_parameters(values, learner.model.memory)
    )
    alpha = np.tile(learner.attention[trial], (len(second), len(first), 1))
    alpha[..., 0], alpha[..., 1] = np.meshgrid(first, second)
    surfaces = []
    for probe in stored[-window:]:
        others = stored != probe
        correct = trials.feedback[stored[others]] == trials.feedback[probe]
        if correct.any():
            distance = np.abs(trials.features[stored[others]] - trials.features[probe])
            log_a = strength[others] - values["delta"] * alpha @ distance.T
            surfaces.append(logsumexp(log_a[..., correct], axis=2) - logsumexp(log_a, axis=2))
    penalty = (
        values.get("lambda", 0) * alpha + values.get("kappa", 0) / values["gamma0"] / 2 * alpha**2
    )
    return np.mean(surfaces or [0.0], axis=0) - penalty.sum(axis=2)
