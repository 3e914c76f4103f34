"""Where the true values of many simulated subjects come from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Parameter, Space, Values
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.subjects import counted, some
from bayes_aarm.inference.group_checks import new_people
from bayes_aarm.inference.posterior import Person
from bayes_aarm.inference.soundness import require_sound
from bayes_aarm.io.table import Table
from bayes_aarm.simulation import overruled
from bayes_aarm.studies.fitted import draws_files, stored_fits
from samplers.base.errors import InputError, require_kind, require_one_of

_INSIDE = 5e-4  # A table with three decimals prints anything nearer a bound as the bound.
_OTHER_UNIT = 2.0  # A ratio between the spreads of two sets of stimuli.


@dataclass(frozen=True)
class Truths:
    """True values for replicates. A parameter that is not mentioned is drawn from its prior.

    Args:
        values: The same for every replicate, by name.
        ranges: (low, high) by name, for uniform draws on the natural scale.
        table: A file or DataFrame with a row for each subject and columns such as `theta` and
            `alpha0_1`, or the folder of an earlier fit, of which one posterior draw for each
            converged subject is used. Rows are used in turn.

    A value may not lie on a bound, which no interval can cover. One in a table is moved 0.0005
    inside it. A comparison's `estimates.csv` gives this model's rows. A term that is free by
    default, such as `nu`, takes its neutral value wherever a table or an earlier fit lacks it.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    table: str | Path | pd.DataFrame | None = None

    @classmethod
    def of(cls, given: "Truths | None") -> "Truths":
        given = cls() if given is None else given
        require_kind("truths", given, cls, "ba.Truths(values={'theta': 1})")
        return given

    def anchored(self) -> "Truths":
        """With a table's path made absolute, so that a record of it can be read from anywhere."""
        if isinstance(self.table, str | Path):
            return replace(self, table=Path(self.table).expanduser().absolute())
        return self

    def only(self, names: Collection[str]) -> "Truths":
        values = {name: value for name, value in self.values.items() if name in names}
        ranges = {name: ends for name, ends in self.ranges.items() if name in names}
        return replace(self, values=values, ranges=ranges)

    def describe(self) -> str:
        parts = [f"{name} = {value}" for name, value in self.values.items()]
        parts += [f"{name} uniform from {a:g} to {b:g}" for name, (a, b) in self.ranges.items()]
        rest = f"from {self._origin()}"
        return f"{', '.join(parts)}, and any others {rest}" if parts else f"drawn {rest}"

    def _origin(self) -> str:
        return "the prior" if self.table is None else "a table of subjects"

    def doubts(self, template: Dataset) -> list[str]:
        """Why these values may not suit these trials."""
        return []

    def plan(self, model: Model[Any], template: Dataset, seed: int) -> "Plan":
        """Read and check everything once, before any replicate starts."""
        require_sound(model, template)
        space = model.space(template)
        for name in space.used([*self.values, *self.ranges]):
            self._check(space.parameters[name])
        rows, notes = self._rows(model, space, seed)
        stated = {*self.values, *self.ranges, *rows[0]} if rows else space.parameters
        lacking = [p for p in space.free if p.name not in stated]
        # The example has a term at its neutral value unless the user asked to estimate it.
        example = model.example(template) if lacking else {}
        neutral = {p.name: p.neutral for p in lacking if example.get(p.name, ()) == p.neutral}
        notes += [f"The table has no {n}, so it is at its neutral {v}." for n, v in neutral.items()]
        if rest := ", ".join(p.name for p in lacking if p.name not in neutral):
            notes.append(f"The table has no {rest}, so those true values come from the prior.")
        notes += [*overruled(space, self.values), *model.caveats(template)]
        rows = [neutral | row for row in rows]
        return Plan(dict(self.values), dict(self.ranges), rows, notes, self.describe())

    def _rows(self, model: Model[Any], space: Space, seed: int) -> tuple[list[Any], list[str]]:
        if is_results_folder(self.table):
            fitted = fitted_people(Path(str(self.table)), [type(model)], seed)
            return list(fitted.values.values()), []
        return ([], []) if self.table is None else read_truths(self.table, space.free, model.label)

    def _check(self, p: Parameter) -> None:
        if p.name not in self.ranges:
            p.checked(self.values[p.name])
            return
        if p.name in self.values:
            raise InputError(f"{p.name} has both a true value and a range. Give it one of them.")
        if p.fixed:
            raise InputError(f"The model has {p.describe()}, so it can have no range.")
        ends = self.ranges[p.name]
        if p.is_shares or len(ends) != 2 or not ends[0] < ends[1]:
            raise InputError(
                f"The range of {p.name} must be LOW:HIGH, in that order, and shares can have none."
            )
        for end in ends:
            p.checked(end)


@dataclass(frozen=True)
class Fitted(Truths):
    """Its table holds draws from an earlier fit."""

    origin: str = ""
    spread: float | None = None
    """That of the fitted stimuli, which sets the unit of attention and sensitivity."""

    def _origin(self) -> str:
        return self.origin

    def doubts(self, template: Dataset) -> list[str]:
        ratio = getattr(template, "spread", 1) / self.spread if self.spread else 1
        said = (
            f"the features spread {ratio:.2g} times as widely as those that were fitted. The "
            "fitted values hold only for features in the same unit."
        )
        return [] if 1 / _OTHER_UNIT < ratio < _OTHER_UNIT else [said]


def fitted_truths(
    fits: Iterable[Any], name: str, n: int, seed: int
) -> Iterator[tuple[Model[Any], Fitted]]:
    """For each model, n draws: of people who were fitted alone, or of new people from a group."""
    rng, left_out, found = generator(seed, "fitted"), [], defaultdict(list)
    for fit in fits:
        if not fit.converged:
            left_out += fit.joint.people
            continue
        groups = map(new_people, fit.strategies.values()) if fit.joint.pooled else [[fit.person()]]
        for person in chain.from_iterable(groups):
            drawn = _table_of(person)
            drawn = drawn.sample(n, replace=len(drawn) < n, random_state=rng, ignore_index=True)
            found[repr(person.model)].append(
                (replace(person, values=person.values.spread(1)), drawn)
            )
    if not found:
        raise InputError(f"{name} holds no converged fit to take values from.")
    for people, tables in (zip(*own, strict=True) for own in found.values()):
        turns = pd.concat(tables).sort_index(kind="stable", ignore_index=True)
        table = turns[: max(n, len(people))].dropna(axis=1)
        origin = f"the posteriors of {counted(len(people), 'subject')} in {name}"
        if people[0].pooled:
            origin = f"the population in {name} that follows it, over all conditions"
        origin += f" (without {some(left_out)}, whose fits did not converge)" * bool(left_out)
        spread = float(np.median([getattr(person.data, "spread", 0) for person in people]))
        # A parameter that some designs leave at its neutral value keeps the one that was fitted.
        model = copy(people[0].model)
        kept = {*model.defaults.get("free", ())} - {*getattr(model, "terms", ())}
        model.free = tuple(dict.fromkeys([*model.free, *sorted(kept & {*table})]))
        yield model, Fitted(table=table, origin=origin, spread=spread)


def _table_of(person: Person) -> pd.DataFrame:
    """What was estimated. A vector's values go by their places, to suit features of any name."""
    parts = person.values.by_sequence or [person.values]
    columns: dict[str, Any] = {}
    for p in person.model.space(person.data).free:
        if own := [part[p.name].reshape(-1, p.size) for part in parts if p.name in part]:
            names = [f"{p.name}_{k + 1}" for k in range(p.size)] if p.labels else [p.name]
            columns |= dict(zip(names, np.vstack(own).T, strict=True))
    return pd.DataFrame({name: pd.Series(own) for name, own in columns.items()})


def require_inside(space: Space, truth: Mapping[str, Any]) -> None:
    """A true value on a bound is infinitely far off on the scale where errors are measured."""
    for p in (space.parameters[name] for name in space.used(truth)):
        values, low, high = p.checked(truth[p.name]), p.axis.low, p.axis.high
        if p.n_free and not np.all((low < values) & (values < high)):
            raise InputError(
                f"The true {p.name} must lie between {low:g} and {high:g}, and not on either, or "
                "no interval can cover it. Move it just inside, or --fix it. To ask whether a "
                "parameter is needed at all, use recover-models."
            )


class Plan(NamedTuple):
    """`Truths`, read and checked."""

    values: dict[str, Any]
    ranges: Mapping[str, Sequence[float]] = {}
    rows: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()
    description: str = ""

    def sample(self, space: Space, numbers: range, rng: Generator) -> Values:
        """Of many subjects at once, who are not screened."""
        values = space.constrain(space.sample_prior(rng, len(numbers)))
        for own, number in zip(values.matrix, numbers, strict=True):
            row = dict(self.rows[number % len(self.rows)] if self.rows else {})
            row = {name: value for name, value in row.items() if name in space.coordinates}
            for name in space.used(self.ranges):
                low, high = self.ranges[name]
                row[name] = rng.uniform(low, high, space.parameters[name].size)
            for name in space.used(row := row | self.values):
                own[space.places[name]] = space.parameters[name].checked(row[name]).squeeze()
        return values

    def draw(self, model: Model[Any], template: Dataset, seed: int, number: int) -> dict[str, Any]:
        """Each parameter has its own stream, so the designs of a sweep share their truths."""
        space = model.space(template)
        row = self.rows[(number - 1) % len(self.rows)] if self.rows else {}
        for attempt in range(200):
            truth = {}
            for p in space.free:
                rng = generator(seed, "truth", number, p.name, attempt)
                if p.name in self.ranges:
                    low, high = self.ranges[p.name]
                    truth[p.name] = rng.uniform(low, high, p.size)
                else:
                    truth[p.name] = row.get(p.name, p.scale.constrain(p.sample_prior(rng, 1))[0])
            truth |= self.values
            if _is_possible(model, template, truth, generator(seed, "screen", number, attempt)):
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
    folder = isinstance(source, str | Path) and Path(source).is_dir()
    return folder and bool(draws_files(Path(source)))


class FittedPeople(NamedTuple):
    values: dict[str, dict[str, Any]]
    """One posterior draw for each person whose fit converged."""
    models: list[Model[Any]]
    left_out: list[str]


def fitted_people(folder: Path, own: Sequence[Any], seed: int) -> FittedPeople:
    found = FittedPeople({}, [], [])
    for path, fit in stored_fits(folder, own):
        if not fit.converged:
            found.left_out.extend(fit.joint.people)
            continue
        if len(labels := [*getattr(fit, "strategies", ())]) > 1:
            raise InputError(
                f"In {folder}, people may follow {' or '.join(labels)}. To take true values from a "
                "group, fit it with one model."
            )
        people = _draws_of(fit)
        n = len(next(iter(people.values())).matrix)
        row = int(generator(seed, "draw", path.stem).integers(n))  # One draw serves a whole group.
        found.values.update({name: values.row(row) for name, values in people.items()})
        found.models.append(fit.model)
    if not found.values:
        raise InputError(f"{folder} holds no converged fit to take true values from.")
    return found


def _draws_of(fit: Any) -> dict[str, Any]:
    """Each person's, or those of each of their sequences where effects tell those apart."""
    joint = fit.joint
    if not (joint.pooled and any(p.within for p in joint.predictors)):
        return {subject: fit.person(subject).values for subject in joint.people}
    labels = ["" if data.sequence is None else f"-{data.sequence[0]}" for data in joint.sequences]
    return {joint.subjects[joint.person_of[s]] + end: fit.values(s) for s, end in enumerate(labels)}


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
        columns = next((names for names in spellings if all(map(table.has, names))), None)
        if table.has(f"{p.name}_1") and (not columns or table.has(f"{p.name}_{p.size + 1}")):
            raise InputError(
                f"In this design {p.name} has {counted(p.size, 'value')}, and the earlier values "
                "are for another number of features."
            )
        if not columns:
            continue
        values = np.column_stack([table.numbers(name, "Expected a number.") for name in columns])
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
    note = f"{moved} values of the table lay on a bound, and were moved {_INSIDE} inside it."
    rows = [{name: values[row] for name, values in found.items()} for row in range(len(table))]
    return rows, [note] if moved else []
