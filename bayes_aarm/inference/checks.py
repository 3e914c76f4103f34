"""Predictive checks of a group by condition, for the people who were tested and for new ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core import tallies
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.tallies import Check
from bayes_aarm.inference import adequacy, predictive
from bayes_aarm.inference.curves import Curves
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.pooling.predictors import as_labels, values_of
from bayes_aarm.pooling.structure import GroupModel
from samplers.base.errors import InputError

THESE, NEW = "These people", "New people"
_MOST_VALUES = 4
"""A covariate with no more values than this splits the checks, as a factor does."""


class NewPeople(NamedTuple):
    check: Check
    undefined: float
    """The share of the population at whose values the model is not defined. It is left out."""


def by_condition(structure: GroupModel) -> list[Dataset]:
    """Each sequence, with its levels of the predictors added to any condition that it has."""
    predictors = {
        p.name: p
        for effects in structure.effects.values()
        for p in effects.predictors
        if p.levels or len(np.unique(p.columns)) <= _MOST_VALUES
    }
    labelled = []
    for data in structure.sequences:
        levels = [f"{name} = {as_labels(values_of(data, name)[:1])[0]}" for name in predictors]
        if not levels and data.sequence is not None:
            levels = [str(data.sequence[0])]
        if levels and data.condition is not None:
            condition = np.char.add(f"{', '.join(levels)}, ", data.condition.astype(str))
            data = replace(data, condition=condition)
        elif levels:
            data = replace(data, condition=np.full(len(data), ", ".join(levels)))
        labelled.append(data)
    return labelled


def _pooled(pooled: Check | None, check: Check) -> Check:
    """Replicate k of every sequence comes from one draw of the group, so none is shuffled."""
    return check if pooled is None else tallies.pool(pooled, check, check.title)


def these_people(fit: GroupFit) -> tuple[Check, dict[str, pd.DataFrame]]:
    """From each person's own posterior, with the tables `adequacy` and, of learners, `curves`."""
    structure, pooled, tables, curves = fit.structure, None, [], Curves()
    for s, data in enumerate(by_condition(structure)):
        values, rng = fit.values(s, predictive.REPLICATES), generator(fit.seed, "these people", s)
        check, table = adequacy.examine(structure.model, data, values, rng, THESE, shuffle=False)
        if data.sequence is not None:
            table["sequence"] = data.sequence[0]
        pooled = _pooled(pooled, check)
        tables.append(table)
        curves.add(check)
    assert pooled is not None
    found = {"adequacy": pd.concat(tables, ignore_index=True), "curves": curves.table()}
    return pooled, {name: table for name, table in found.items() if table is not None}


def new_people(fit: GroupFit) -> NewPeople:
    """People drawn afresh from the group, who see the same trials."""
    structure, rng = fit.structure, generator(fit.seed, "new people")
    vectors = structure.sample_people(fit.group(predictive.REPLICATES), rng)
    pooled, undefined = None, []
    for s, data in enumerate(by_condition(structure)):
        drawn = structure.values(s, structure.points(vectors, s))
        defined = structure.model.defined(drawn, data)
        if not defined.any():
            raise InputError(f"{structure.model.label} is not defined for any new person.")
        stand_ins = rng.choice(np.flatnonzero(defined), len(defined))
        values = drawn.take(np.where(defined, np.arange(len(defined)), stand_ins))
        check = predictive.check(structure.model, data, values, rng, NEW, shuffle=False)
        pooled = _pooled(pooled, check)
        undefined.append(1 - defined.mean())
    assert pooled is not None
    return NewPeople(pooled, float(np.mean(undefined)))


def totals(check: Check) -> pd.DataFrame:
    """Each observed series over all trials of a condition, beside its simulations."""
    rows = []
    for (condition, panel, series), tally in sorted(check.tallies.items()):
        if tally.weight[0].any():
            observed, low, middle, high = (
                float(part[0]) for part in tallies.curve(tally, check.places, 1)[1:]
            )
            rows.append(
                {"people": check.title.split()[0].lower(), "condition": condition}
                | {"measure": panel, "series": series, "observed": observed}
                | {"predicted": middle, "q025": low, "q975": high}
            )
    return pd.DataFrame(rows)
