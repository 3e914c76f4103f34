"""The hierarchical models of a comparison: each model with each set of effects."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.pooling.structure import GroupModel
from samplers.base.errors import InputError, require_kind, require_one_of


def candidates(
    models: Mapping[str, Model[Any]],
    people: Mapping[str, Dataset],
    *,
    effects: Any,
    shared: Any,
    correlated: Any,
    hyperpriors: Any,
) -> dict[str, GroupModel]:
    """By label. Each model takes what names its own parameters, and nothing may go unused."""
    sets = [effects] if isinstance(effects, Mapping) else effects or [{}]
    require_kind("effects", sets, Sequence, "[{}, {'gamma0': 'C(type)'}]")
    for each in sets:
        require_kind("Each set of effects", each, Mapping, "{'gamma0': 'C(type)'}")
    require_kind("hyperpriors", hyperpriors or {}, Mapping, "{'sd': 'halfcauchy(1)'}")
    shared, blocks = _listed("shared", shared), _listed("correlated", correlated)
    if blocks and all(isinstance(each, str) for each in blocks):
        blocks = [blocks]
    blocks = [_listed("Each correlated block", block) for block in blocks]
    names = {label: _parameter_names(model, people) for label, model in models.items()}
    known = dict.fromkeys(name for own in names.values() for name in own)
    for name in [*shared, *(name for each in [*sets, *blocks] for name in each)]:
        require_one_of("parameter of any of the models:", name, known)

    found = {}
    used: set[str] = set()
    for label, model in models.items():
        own = names[label]
        kept = [[name for name in block if name in own] for block in blocks]
        options: dict[str, Any] = {
            "shared": [name for name in shared if name in own],
            "correlated": [block for block in kept if len(block) > 1 or block == ["all"]],
        }
        for each in sets:
            options["effects"] = {name: formula for name, formula in each.items() if name in own}
            plain = GroupModel(model, people, **options)
            priors = {k: v for k, v in (hyperpriors or {}).items() if _applies(k, plain)}
            used |= priors.keys()
            formulas = "; ".join(f"{name} ~ {text}" for name, text in options["effects"].items())
            found[f"{label}: {formulas}" if formulas else label] = (
                GroupModel(model, people, **options, hyperpriors=priors) if priors else plain
            )
    if unused := [key for key in hyperpriors or {} if key not in used]:
        raise InputError(f"None of the models has a quantity for the hyperprior {unused[0]!r}.")
    return found


def _listed(what: str, given: Any) -> list[Any]:
    require_kind(what, given or (), Collection, "['gamma0', 'theta']")
    return [given] if isinstance(given, str) else list(given or ())


def _parameter_names(model: Model[Any], people: Mapping[str, Dataset]) -> Collection[str]:
    spaces = map(model.space, people.values())
    return {"all": None} | {n: None for space in spaces for n in [*space.coordinates, *space.names]}


def _applies(key: str, structure: GroupModel) -> bool:
    """Whether a hyperprior's key, such as `sd` or `effect[alpha0, age]`, names any quantity."""
    wanted = str(key).replace(" ", "")
    for q in structure.quantities:
        names = (q.parameter, re.sub(r"\[.*", "", q.parameter))
        endings = ("", f",{q.term}", f",{q.column}")
        keys = [q.statistic, *(f"{q.statistic}[{n}{e}]" for n in names for e in endings)]
        if wanted in (each.replace(" ", "") for each in keys):
            return True
    return False
