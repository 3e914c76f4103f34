"""Checks of the kinds of argument that many public functions take."""

from typing import Any

from bayes_aarm.core.model import Model, require_initialised
from samplers import Tempered
from samplers.base.errors import require_kind
from samplers.run import Sampler


def require_model(model: Model[Any]) -> None:
    require_kind("A model", model, Model, "ba.AARM('lasso') or ba.Decoy()")
    require_initialised(model)


def sampler_or_default(sampler: Sampler | None) -> Sampler:
    sampler = Tempered() if sampler is None else sampler
    require_kind("sampler", sampler, Sampler, "ba.Tempered() or ba.DEMCMC()")
    return sampler
