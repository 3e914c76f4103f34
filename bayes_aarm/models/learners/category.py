"""Learners of categories, whose attention also drives their gaze."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.parameters import Parameter, Values
from bayes_aarm.models.learners import rules
from bayes_aarm.models.learners.model import Learner
from bayes_aarm.observations import BUILT_IN
from bayes_aarm.observations.base import Latent
from bayes_aarm.observations.links import LINKS
from bayes_aarm.tasks.category.task import CATEGORY
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array

_RIGHT_WRONG = (
    ". Feedback only said right or wrong, so by a rule that is bayes-aarm's own, an error ruled "
    "out only the chosen category"
)


class CategoryModel(Learner):
    """A rule that learns categories. Subclass it and write `parameters` and `learn`.

    `learn(features, feedback, log_choice, attention, ...)` is a static method in plain loops.
    `features` is (T, D), and `feedback` (T,) is a category or -1. It fills in each trial's row of
    `log_choice` (T, K), up to a constant, and of `attention` (T, D), from before that trial's
    feedback. Both start as zeros. Further arguments are named for parameters or attributes, or are
    `chosen` or `target`. A rule needs `target` (T, K) to learn from right/wrong feedback: it is
    1/n for each of the n categories that are still possible, and else 0.

    Args:
        fixation_link: How attention becomes gaze: `power` or `softmax`.
        times: `lognormal-race` or `racing-diffusion`, to score response times with the choices.
        priors: Replacements by parameter name, such as `{"theta": "normal(0, 0.5)"}`.
        fixed: Values on the natural scale by parameter name, such as `{"lapse": 0.02}`.
        free: Parameters to estimate that are fixed by default, such as `["lapse"]`.

    `features`, `feedback` and `target` are read-only. Attention may not be negative, and a row of
    zeros means uniform gaze. The rules under `Learner` apply too.
    """

    task = CATEGORY
    observations = tuple(BUILT_IN[kind] for kind in ("choices", "fixations", "dwell"))
    given = ("features", "feedback", "log_choice", "attention")

    def __init__(
        self,
        fixation_link: str = "power",
        *,
        times: str | None = None,
        priors: Mapping[str, str] | None = None,
        fixed: Mapping[str, Any] | None = None,
        free: Iterable[str] | None = None,
    ) -> None:
        super().__init__(times=times, priors=priors, fixed=fixed, free=free)
        require_one_of("fixation link", fixation_link, LINKS)
        self.fixation_link = fixation_link

    def _variations(self) -> list[str]:
        return [] if self.fixation_link == "power" else [self.fixation_link]

    def options(self) -> dict[str, Any]:
        return {} if self.fixation_link == "power" else {"fixation_link": self.fixation_link}

    def describe(self, data: Trials) -> str:
        return f"{self.name}, with {self._describe_observations(data)}"

    def _describe_observations(self, data: Trials) -> str:
        link = f"the {self.fixation_link} link for "
        link += "fixations" if data.dwell is None else "dwell times"
        said = link if data.gaze is not None else "no gaze" if self.times else "choices alone"
        return said + self._describe_terms(data) + _RIGHT_WRONG * data.right_wrong

    def advice(self, finding: str, data: Trials, values: Values) -> str:
        spread = dict(BUILT_IN["fixations"].findings[side] for side in ("low", "high"))
        if finding not in spread or "nu" in self.free_terms:
            return ""
        remedy = "Leave out --fix nu" if "nu" in self.fixed else "Use --free nu"
        return f"{spread[finding]}. {remedy}"

    def _predictions(self, latent: Latent, data: Trials) -> dict[str, Array]:
        correct = np.exp(latent.log_choice[:, np.arange(len(data)), data.feedback])
        columns = {"p_correct": np.where(data.feedback != BLANK, correct, np.nan)}
        columns |= super()._predictions(latent, data)
        share = "fixation_share" if data.dwell is None else "gaze_share"
        for j, name in enumerate(data.feature_names):
            columns[f"attention[{name}]"] = latent.attention[..., j]
            if data.gaze is not None:
                columns[f"{share}[{name}]"] = np.exp(latent.log_gaze[..., j])
        return columns | {"attention_total": latent.attention.sum(axis=2)}

    def latent_curves(self, values: Values, data: Trials) -> dict[str, dict[str, Array]]:
        attention = self.latent(values, data).attention
        curves = {name: attention[..., j] for j, name in enumerate(data.feature_names)}
        total = {} if "total" in curves else {"total": attention.sum(axis=2)}
        return {"Attention": curves | total}

    def _learns_from_errors(self, parameters: Sequence[Parameter]) -> bool:
        tuned = type(self)._rule is not Learner._rule
        return tuned or rules.takes(self, "target", [p.name for p in parameters])

    def _all_parameters(self, data: Trials) -> Sequence[Parameter]:
        parameters = super()._all_parameters(data)
        partial = data.right_wrong and any(len(part.categories) > 2 for part in data.sequences())
        if partial and not self._learns_from_errors(parameters):
            raise InputError(
                f"{self.name} cannot learn from right/wrong feedback among more than two "
                "categories, since its learn is only given a trial's category. Add the argument "
                "target, whose row for each trial is 1/n for the n categories that are still "
                "possible, and else 0. See docs/how-to/own-model.md."
            )
        asked = "nu" in (*self.free, *self.priors) or self.fixed.get("nu", 1) != 1
        if asked and data.dwell is not None:
            raise InputError("nu is for fixation counts. For dwell times, precision does its job.")
        return parameters
