"""What makes two runs the same run. Draws files, stored scores and reports all ask here."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model, is_own_code, model_settings
from bayes_aarm.core.parameters import Parameter, Space
from samplers.base.errors import InputError
from samplers.base.target import Array
from samplers.run import Sampler

REMEDY = "Pass --overwrite (overwrite=True) to replace it, or write elsewhere."
_RESOLVED = ("priors", "fixed", "free", "own_code")  # These are not compared as options.
FIRST_RELEASE_CLASSES = ("AARM", "Decoy")
"""It did not say whose code a class was. Any other was a user's."""
_PROBES = 24


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=lambda number: number.tolist()))


def names_in(data: Dataset) -> list[str]:
    """The names that results are labelled with."""
    return [*getattr(data, "feature_names", ()), *getattr(data, "categories", ())]


@dataclass(frozen=True)
class Identity:
    """The data, the model with its priors as they apply to those data, the seed and the method."""

    model: Model[Any]
    data: Dataset
    seed: int
    sampler: Sampler | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Of the method, beside the sampler's."""

    @cached_property
    def _space(self) -> Space:
        return self.model.space(self.data)

    @property
    def limits(self) -> dict[str, Any]:
        """What may differ in a stored run, which is then extended or labelled afresh."""
        stop = self.sampler.limits if self.sampler else ()
        names = [*self._space.names, *names_in(self.data)]
        return {name: getattr(self.sampler, name) for name in stop} | {"names": names}

    def record(self) -> dict[str, Any]:
        """What to store with a result, as JSON values."""
        record = {
            "subject": self.data.subject,
            "data": self.data.fingerprint(),
            "model": model_settings(self.model),
            "seed": self.seed,
            "settings": self._method(),
            "parameters": {p.name: _exactly(p) for p in self._space.shown},
        }
        if is_own_code(self.model):
            rng = np.random.default_rng(0)
            points = self._space.sample_prior(rng, 4 * _PROBES)
            values = self._likelihood(points)
            nudged = self._likelihood(points + 1e-13 * rng.standard_normal(points.shape))
            # Where a model is chaotic or simulated, the same code can give another total.
            steady = np.isfinite(values) & np.isclose(values, nudged, rtol=1e-10, atol=1e-10)
            record["probes"] = {
                "points": points[steady][:_PROBES],
                "values": values[steady][:_PROBES],
            }
        return as_json(record)

    def differences(self, stored: Mapping[str, Any]) -> list[str]:
        """How a `record` differs from this run, in phrases. What it lacks is not compared."""
        found = ["other data"] if stored["data"] != self.data.fingerprint() else []
        found += _changes("", stored, {"subject": self.data.subject, "seed": self.seed})
        kind = type(self.sampler) if self.sampler else None
        found += _changes("sampler " if kind else "", stored["settings"], self._method(), kind)
        return found or self.model_differences(stored)

    def model_differences(self, stored: Mapping[str, Any]) -> list[str]:
        options = {k: v for k, v in model_settings(self.model).items() if k not in _RESOLVED}
        old = {k: v for k, v in stored["model"].items() if k not in _RESOLVED}
        own = stored["model"].get("own_code", False)
        if "parameters" not in stored:
            own = is_own_code(self.model) or old["class"] not in FIRST_RELEASE_CLASSES
        if own != is_own_code(self.model) and old["class"] == options["class"]:
            return [f"{'your own' if own else 'the built-in'} model class {old['class']}"]
        defaults = _defaults(type(self.model))
        options = {name: defaults.get(name) for name in old} | options
        return (
            list(_changes("model ", old, options, type(self.model)))
            or self._prior_differences(stored)
            or self._code_differences(stored)
        )

    def _method(self) -> dict[str, Any]:
        settings = self.sampler.settings() if self.sampler else {}
        return {k: v for k, v in settings.items() if k not in self.limits} | dict(self.settings)

    def _likelihood(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.model.likelihood(self.data, self._space)(self._space.constrain(points))

    def _prior_differences(self, stored: Mapping[str, Any]) -> list[str]:
        now = {p.name: _exactly(p) for p in self._space.shown}
        if "parameters" in stored:
            before = stored["parameters"]
        else:  # The first release kept the user's choices, and in draws files all priors, rounded.
            described = [p.describe() for p in self._space.shown]
            if changed := [text for text in stored.get("priors", ()) if text not in described]:
                return [f"model priors or fixed values such as {changed[0]}"]
            if len(stored.get("priors", described)) != len(described):
                return ["other parameters"]
            old = copy(self.model)
            Model.__init__(old, priors=stored["model"]["priors"], fixed=stored["model"]["fixed"])
            try:
                before = {p.name: _exactly(p) for p in old.space(self.data).shown}
            except InputError:
                return ["priors or fixed values for other parameters"]
        if list(before) == list(now) and all(_agree(before[name], now[name]) for name in now):
            return []
        changed = [n for n in before | now if not _agree(before.get(n), now.get(n))]
        return [
            f"model fixed values or priors that differ for {', '.join(changed) or 'their order'}"
        ]

    def _code_differences(self, stored: Mapping[str, Any]) -> list[str]:
        probes = stored.get("probes", {})
        if not probes.get("values") or not is_own_code(self.model):
            return []
        if np.allclose(self._likelihood(np.array(probes["points"])), probes["values"], rtol=1e-7):
            return []
        return [f"another likelihood, since the code of {self.model.label} has changed"]


def _exactly(p: Parameter) -> dict[str, Any]:
    if p.fixed:
        return {"kind": "fixed", "numbers": list(p.fixed)}
    bounds = [bound for bound in (p.scale.low, p.scale.high) if np.isfinite(bound)]
    numbers = [p.size, *p.prior.arguments, p.prior.unit, *bounds]
    return {"kind": f"{type(p.scale).__name__} {p.prior.family}", "numbers": numbers}


def _agree(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> bool:
    """Priors that follow the data's spread can differ between machines in their last digits."""
    if not old or not new or old["kind"] != new["kind"]:
        return False
    first, second = old["numbers"], new["numbers"]
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-11, atol=1e-14)


def _defaults(kind: Callable[..., Any] | None) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values() if kind else ()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _changes(
    part: str,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    kind: Callable[..., Any] | None = None,
) -> Iterator[str]:
    """An option that `old` lacks was at the default of the constructor `kind`."""
    before = {**_defaults(kind), **old}
    for name, value in new.items():
        if name in before and as_json(before[name]) != as_json(value):
            yield f"{part}{name} {before[name]!r}, not {value!r}"
            if name in ("name", "class"):  # The other options are then of something else.
                return
