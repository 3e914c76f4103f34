"""Which option was chosen."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import bdtr

from bayes_aarm.core.data import BLANK, Dataset
from bayes_aarm.core.parameters import Values
from bayes_aarm.observations.base import Finding, Latent, Proportions, Tuned, draw
from bayes_aarm.observations.observer import Observer, with_lapse
from samplers.base.target import Array
from samplers.compute.jit import helper
from samplers.compute.lanes import Buffer, Lanes, filled

_UNDER_CHANCE = 0.001


@helper
def _score(
    choice: Array, t: int, observer: Observer, _: Any, __: Any, log_choice: Buffer, ___: Any
) -> Lanes:
    if choice[t] < 0:
        return filled(0.0)
    return with_lapse(log_choice[choice[t]], observer.work, observer.extras)


class ChoiceObservation(Proportions):
    kind, field = "choices", "choice"
    findings: ClassVar = {
        "chance": Finding(
            "no better than guessing",
            "the model predicts the choices no better than guessing does. Look at the accuracy: "
            "someone who did not learn says little about a model's parameters",
        ),
        "swapped": Finding(
            "under chance",
            "accuracy is far under chance. Check that choices and categories are coded alike, and "
            "that the response keys were not swapped",
        ),
        "curve": Finding(
            "choice curve missed",
            "the model misses the course of the choices. Look at the predictive check, and "
            "compare other models",
        ),
        "stimuli": Finding(
            "transfer missed",
            "the model misses the choices for some transfer stimuli. Look at them in stimuli.csv, "
            "and compare other models with --method transfer",
        ),
        "outlier": Finding(
            "unlikely choice",
            "one choice is far less likely than any that the model makes, and can move the "
            "estimates. Check that trial in adequacy.csv; a built-in model can use --free lapse",
        ),
    }

    def present(self, data: Dataset) -> Array:
        return self.of(data) != BLANK

    def log_density(self, latent: Latent, values: Values, data: Any) -> Array:
        return latent.log_choice[:, np.arange(len(data)), data.choice]

    def simulate(self, latent: Latent, values: Values, data: Any, rng: Generator) -> Array:
        return np.where(self.present(data), draw(latent.log_choice, rng), BLANK)

    def tuned(self, data: Any, active: Collection[str]) -> Tuned:
        return Tuned(_score, data.choice.astype(np.int64), needs_shares=False)

    def curves(self, data: Dataset) -> dict[str, dict[str, Any]]:
        return data.proportions()

    def guessed(self, values: Values, data: Any) -> Array:
        return np.full(len(values.matrix), data.guessed())

    def fault(self, check: str, data: Any) -> tuple[Finding, None] | None:
        if check != "chance" or not (accuracy := data.proportions().get("Accuracy")):
            return None
        hits, scored = (int(part.sum()) for part in accuracy["correct"])
        most = max(len(part.categories) for part in data.sequences())
        swapped = bdtr(hits, scored, 1 / most) < _UNDER_CHANCE
        return (self.findings["swapped"], None) if swapped else None


class RankedPairs(ChoiceObservation):
    """A ranking of three, scored as three pairs."""

    kind = "pairs"

    def guessed(self, values: Values, data: Any) -> Array:
        # Three even pairs take the place of one order in six.
        return super().guessed(values, data) + np.sum(data.second != BLANK) * np.log(6 / 8)
