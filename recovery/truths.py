"""Where the true values of many simulated subjects come from."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayes_aarm import catalog
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Parameter
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.transforms import StickBreaking
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.inference.soundness import require_sound
from bayes_aarm.io.table import Table
from bayes_aarm.simulation import overruled
from bayes_aarm.studies.fitted import draws_files, stored_fits
from bayes_aarm.studies.request import OwnModel
from samplers.base.errors import InputError, require_kind, require_one_of

_INSIDE = 5e-4  # A table with three decimals prints anything nearer a bound as the bound.


@dataclass(frozen=True)
class Truths:
    """True values for replicates. A parameter that is not mentioned is drawn from its prior.

    Args:
        values: The same for every replicate, by name.
        ranges: (low, high) by name, for uniform draws on the natural scale.
        table: A file or DataFrame with a row for each subject and columns such as `theta` and
            `alpha0_1`, or the folder of an earlier fit, of which one posterior draw for each
            converged subject is used. Rows are used in turn.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    table: str | Path | pd.DataFrame | None = None

    @classmethod
    def of(cls, given: "Truths | None") -> "Truths":
        given = cls() if given is None else given
        require_kind("truths", given, cls, "recovery.Truths(values={'theta': 1})")
        return given

    def anchored(self) -> "Truths":
        """With a table's path made absolute, so that a record of it can be read from anywhere."""
        if isinstance(self.table, str | Path):
            return Truths(self.values, self.ranges, Path(os.path.expanduser(self.table)).absolute())
        return self

    def only(self, names: Collection[str]) -> "Truths":
        values, ranges = (
            {k: v for k, v in part.items() if k in names} for part in (self.values, self.ranges)
        )
        return Truths(values, ranges, self.table)

    def describe(self) -> str:
        parts = [f"{name} = {value}" for name, value in self.values.items()]
        parts += [
            f"{name} uniform from {low:g} to {high:g}" for name, (low, high) in self.ranges.items()
        ]
        source = "the prior" if self.table is None else "a table of subjects"
        return (
            f"{', '.join(parts)}, and any others from {source}" if parts else f"drawn from {source}"
        )

    def plan(self, model: Model[Any], template: Dataset, seed: int) -> "Plan":
        """Read and check everything once, before any replicate starts."""
        require_sound(model, template)
        space = model.space(template)
        for name in space.used([*self.values, *self.ranges]):
            parameter = space.parameters[name]
            if name in self.values and name in self.ranges:
                raise InputError(f"{name} has both a true value and a range. Give it one of them.")
            if parameter.fixed and name in self.ranges:
                raise InputError(f"The model has {parameter.describe()}, so it can have no range.")
            if name in self.values:
                parameter.checked(self.values[name])
                continue
            ends = self.ranges[name]
            if (
                isinstance(parameter.transform, StickBreaking)
                or len(ends) != 2
                or not ends[0] < ends[1]
            ):
                raise InputError(
                    f"The range of {name} must be LOW:HIGH, in that order, and shares can have "
                    "none."
                )
            for end in ends:
                parameter.checked(end)
        rows: list[dict[str, Any]] = []
        notes: list[str] = []
        if is_results_folder(self.table):
            own = [] if catalog.is_built_in(model) else [model]
            rows = list(fitted_people(Path(str(self.table)), own, seed).values.values())
        elif self.table is not None:
            rows, notes = read_truths(self.table, space.free, model.label)
        if rows and (
            rest := [
                p.name for p in space.free if p.name not in {*rows[0], *self.values, *self.ranges}
            ]
        ):
            notes.append(
                f"The table has no {', '.join(rest)}, so those true values come from the prior."
            )
        notes += [*overruled(space, self.values), *model.caveats(template)]
        return Plan(dict(self.values), dict(self.ranges), rows, notes, self.describe())


@dataclass(frozen=True)
class Plan:
    """`Truths`, read and checked."""

    values: dict[str, Any]
    ranges: dict[str, Sequence[float]]
    rows: list[dict[str, Any]]
    notes: list[str]
    description: str

    def draw(
        self, model: Model[Any], template: Dataset, seed: int, replicate: int
    ) -> dict[str, Any]:
        """Each parameter has its own stream, so the designs of a sweep share their truths."""
        space = model.space(template)
        row = self.rows[(replicate - 1) % len(self.rows)] if self.rows else {}
        for attempt in range(200):
            truth = {}
            for p in space.free:
                rng = generator(seed, "truth", replicate, p.name, attempt)
                if p.name in self.ranges:
                    low, high = self.ranges[p.name]
                    truth[p.name] = rng.uniform(low, high, p.size)
                else:
                    truth[p.name] = row.get(
                        p.name, p.scale.constrain(p.prior.sample(rng, 1, p.n_free, p.scale))[0]
                    )
            truth |= self.values
            if _is_possible(model, template, truth, generator(seed, "screen", replicate, attempt)):
                return truth
        raise InputError(f"{model.name} is not defined at the true values that were asked for.")


def _is_possible(
    model: Model[Any], template: Dataset, truth: Mapping[str, Any], rng: Generator
) -> bool:
    """Whether a subject can have these values. Where none can, no posterior has any mass either.

    The template's own responses are placeholders, which a sound model may well rule out.
    """
    space = model.space(template)
    values = space.values(truth)
    if not model.defined(values, template)[0]:
        return False
    try:
        with np.errstate(all="ignore"):
            (simulated,) = model.respond(values, template, rng)
    except ValueError:  # Such as from probabilities that are NaN.
        return False
    return bool(model.likelihood(simulated, space)(values)[0] > -np.inf)


def is_results_folder(source: Any) -> bool:
    return (
        isinstance(source, str | Path) and Path(source).is_dir() and bool(draws_files(Path(source)))
    )


class FittedPeople(NamedTuple):
    values: dict[str, dict[str, Any]]
    """One posterior draw for each person whose fit converged."""
    models: list[Model[Any]]
    left_out: list[str]


def fitted_people(folder: Path, own: Sequence[OwnModel], seed: int) -> FittedPeople:
    found = FittedPeople({}, [], [])
    for path, fit in stored_fits(folder, own):
        rng = generator(seed, "draw", path.stem)
        if isinstance(fit, Fit):
            model, sequences = fit.model, [(fit.data.subject, fit.values)]
        else:
            model, sequences = fit.structure.model, _sequences_of(fit)
        if not fit.converged:
            found.left_out.extend(name for name, _ in sequences)
            continue
        row = int(rng.integers(len(sequences[0][1]().matrix)))  # One draw serves a whole group.
        found.values.update({name: values().row(row) for name, values in sequences})
        found.models.append(model)
    if not found.values:
        raise InputError(f"{folder} holds no converged fit to take true values from.")
    return found


def _sequences_of(fit: GroupFit) -> list[tuple[str, Any]]:
    """Each person, or each of their sequences where effects tell those apart."""
    structure = fit.structure
    apart = any(p.within for own in structure.effects.values() for p in own.predictors)
    named = {}
    for s, data in enumerate(structure.sequences):
        suffix = f"-{data.sequence[0]}" if apart and data.sequence is not None else ""
        named[structure.subjects[structure.person_of[s]] + suffix] = partial(fit.values, s)
    return list(named.items())


def read_truths(
    source: Any, parameters: Sequence[Parameter], label: str
) -> tuple[list[dict[str, Any]], list[str]]:
    # `parameter` and `mean` keep a row of a fit's summary from being taken for its header.
    table = Table.read(source, ["parameter", "mean", *(p.name for p in parameters)])
    if table.has("label") and table.has("at_bound"):  # A comparison's estimates of many models.
        require_one_of(f"model in {table.name}:", label, dict.fromkeys(table.text("label")))
        table = table.only(table.text("label") == label)
    found, moved = {}, 0
    for p in parameters:
        spellings = [p.columns, [f"{p.name}_{n + 1}" for n in range(p.size)], [p.name]]
        if not (
            columns := next((names for names in spellings if all(map(table.has, names))), None)
        ):
            continue
        values = np.column_stack(
            [table.numbers(column, "Expected a number.") for column in columns]
        )
        low, high = p.transform.low, p.transform.high
        for column, each in zip(columns, values.T, strict=True):
            table.complain((each < low) | (each > high), column, f"Expected {low:g} to {high:g}.")
        moved += int(np.sum((values == low) | (values == high)))
        values = np.select([values == low, values == high], [low + _INSIDE, high - _INSIDE], values)
        found[p.name] = values / values.sum(axis=1, keepdims=True) if p.n_free < p.size else values
    table.check()
    if not found:
        raise InputError(
            f"{table.name} has no column named after a parameter, such as {parameters[0].name}. "
            "To use an earlier fit, name its folder."
        )
    notes = (
        [f"{moved} values of the table lay on a bound, and were moved {_INSIDE} inside it."]
        if moved
        else []
    )
    return [
        {name: values[row] for name, values in found.items()} for row in range(len(table))
    ], notes
