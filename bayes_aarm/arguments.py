"""Checks of the kinds of argument that many public functions take."""

from typing import Any

from bayes_aarm.model import Model
from bayes_aarm.tasks import Workers
from samplers import Tempered
from samplers.errors import require_kind
from samplers.run import Sampler


def require_model(model: Model[Any]) -> None:
    require_kind("A model", model, Model, "ba.AARM('lasso') or ba.Decoy()")


def sampler_or_default(sampler: Sampler | None) -> Sampler:
    sampler = Tempered() if sampler is None else sampler
    require_kind("sampler", sampler, Sampler, "ba.Tempered() or ba.DEMCMC()")
    return sampler


def workers_or_default(workers: Workers | None) -> Workers:
    workers = Workers() if workers is None else workers
    require_kind("workers", workers, Workers, "ba.Workers(jobs=2)")
    return workers
