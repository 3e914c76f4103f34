"""What fitting, comparison and reports need of one subject's data, whatever the task."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_TRIALS = 50_000
BLANK = -1
"""The code for no response, or for no feedback."""
_NAMED = {"predictors": "predictor", "measures": "measure"}
"""The fields that hold columns by name, and what a file calls each column."""


class Counts(NamedTuple):
    """A proportion over trials, kept as counts so that trials and subjects can be pooled."""

    hits: Array  # (T,)
    out_of: Array  # (T,)


def usual_time(times: Array) -> float | None:
    """The median to one digit, so that a few more subjects seldom change it."""
    known = times[times > 0]
    return float(f"{np.median(known):.1g}") if len(known) else None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Dataset(ABC):
    """One subject's trials, in the order that they happened."""

    subject: str
    """The id."""
    trial: Array
    """(T,) the trial numbers."""
    condition: Array | None = None
    """(T,) text that splits the predictive checks. No model reads it."""
    block: Array | None = None
    """(T,) text: the file's own blocks."""
    file_trial: Array | None = None
    """(T,) the file's own trial numbers, where `trial` had to run on through its blocks."""
    sequence: Array | None = None
    """(T,) text that names each trial's sequence: a run of trials that a learner starts afresh."""
    predictors: Mapping[str, Array] = field(default_factory=dict)
    """(T,) numbers or text by name, for the effects in a group's fit. No model reads them."""
    measures: Mapping[str, Array] = field(default_factory=dict)
    """(T,) further responses by name, with NaN for a blank, which an `Observation` may score."""
    rt: Array | None = None
    """(T,) response times in any one unit, with NaN for a blank. Only a race scores them."""
    usual_rt: float | None = None
    """The whole study's median time, which the priors follow. By default, this subject's."""
    deadline: Array | None = None
    """(T,) the time that a trial without a choice is known to have outlasted, or else NaN."""

    dimensions: ClassVar[dict[str, tuple[str, ...]]]
    """The dimensions of each array that a subclass adds. Its other fields are tuples of text."""
    responses: ClassVar[tuple[str, ...]] = ("choice",)
    """The arrays that a model simulates."""
    learning_curves: ClassVar[bool] = False
    """Whether reports average people's responses block by block."""
    usual_fixation_rate: ClassVar[float | None] = None

    def __len__(self) -> int:
        return len(self.trial)

    def __repr__(self) -> str:
        facts = ", ".join(
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in self.overview().items()
        )
        return f"<{type(self).__name__} of subject {self.subject}: {facts}>"

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """The trials as a table that the reader takes back."""

    @abstractmethod
    def proportions(self) -> dict[str, dict[str, Counts]]:
        """What predictive checks of choices compare: panel title -> series -> counts."""

    @abstractmethod
    def overview(self) -> dict[str, Any]:
        """A few facts that show whether the file was understood."""

    @abstractmethod
    def guessed(self) -> float:
        """The log-likelihood of the choices, if each were made at random."""

    def only(self, kept: Array) -> Self:
        """With the responses of all other trials blank. Those trials are still shown."""
        blanked = {name: np.where(kept, v, np.nan) for name, v in self.measures.items()}
        for name in self.responses:
            if (array := getattr(self, name)) is not None:  # Rows of amounts are blank at 0.
                blanked[name] = (
                    array * kept[:, None] if array.ndim > 1 else np.where(kept, array, BLANK)
                )
        timed = {n: np.where(kept, v, np.nan) for n, v in self._times().items()}
        return self.with_arrays(blanked, **timed)

    def _times(self) -> dict[str, Array]:
        return {n: v for n in ("rt", "deadline") if (v := getattr(self, n)) is not None}

    @property
    def places(self) -> Array:
        """(T,) each trial's place in its sequence, from 1."""
        places = np.empty(len(self))
        for rows in self.sequence_rows:
            places[rows] = np.arange(1, len(rows) + 1)
        return places

    def timed(self, wanted: bool, deadline: float | None = None) -> Self:
        """As a template for simulation: with times, in seconds if it had none, or else without."""
        if not wanted:
            return self if "rt" in self.dimensions else replace(self, rt=None, deadline=None)
        timed = self if self.usual_rt else replace(self, rt=np.ones(len(self)))
        if deadline is None or self.deadline is not None:
            return timed
        return replace(timed, deadline=np.where(np.isnan(timed.rt), np.nan, deadline))  # type: ignore[arg-type]

    def outcomes(self) -> dict[str, Array]:
        """(T,) masks of the kinds of response whose times are checked apart."""
        return {"all responses": np.ones(len(self), bool)}

    def array(self, name: str) -> Array | None:
        """A field or a measure, if there is one."""
        return getattr(self, name) if name in self.dimensions else self.measures.get(name)

    def with_arrays(self, arrays: Mapping[str, Any], **more: Any) -> Self:
        """With these arrays and measures replaced, and any `more` fields."""
        own = {name: array for name, array in arrays.items() if name in self.dimensions}
        others = {name: array for name, array in arrays.items() if name not in own}
        return replace(self, **own | more, measures={**self.measures, **others})

    @cached_property
    def sequence_rows(self) -> list[Array]:
        """The rows of each sequence, in the order in which the sequences begin."""
        if self.sequence is None:
            return [np.arange(len(self))]
        labels, first = np.unique(self.sequence, return_index=True)
        return [np.flatnonzero(self.sequence == label) for label in labels[np.argsort(first)]]

    def sequences(self) -> list[Self]:
        """One dataset for each sequence, in the order of `sequence_rows`."""
        return self._sequences if len(self.sequence_rows) > 1 else [self]

    @cached_property
    def _sequences(self) -> list[Self]:
        return [self.take(rows) for rows in self.sequence_rows]

    def take(self, rows: Array) -> Self:
        """These trials alone, as if there had been no others."""
        return replace(self, **self.fields_at(rows))

    def fields_at(self, rows: Array) -> dict[str, Any]:
        """Every field that has a value for each trial, at these rows."""
        arrays = {name: getattr(self, name) for name in ["trial", *self._stored_shapes()]}
        cut = {name: np.asarray(array)[rows] for name, array in arrays.items() if array is not None}
        return cut | {part: {n: v[rows] for n, v in getattr(self, part).items()} for part in _NAMED}

    def with_responses(self, parts: Sequence[Self]) -> Self:
        """The inverse of `sequences`, for parts whose responses have been replaced."""
        times = [part.rt for part in parts if part.rt is not None]
        rt = (
            np.concatenate(times)[np.argsort(np.concatenate(self.sequence_rows))] if times else None
        )
        return self.with_arrays(self.joined(parts), rt=rt)

    def joined(self, parts: Sequence[Self]) -> dict[str, Any]:
        """The arrays of one dataset for each sequence, in the order of this one's trials."""
        order = np.argsort(np.concatenate(self.sequence_rows))
        arrays: Any = {
            n: [part.array(n) for part in parts] for n in [*self.dimensions, *self.measures]
        }
        return {
            name: None if each[0] is None else np.concatenate(each)[order]
            for name, each in arrays.items()
        }

    def with_labels(self, columns: Mapping[str, Any]) -> "pd.DataFrame":
        """`columns` as a table, followed by any times, measures, labels and predictors."""
        import pandas as pd

        labels = {"rt": self.rt, **self.measures}
        labels |= {"condition": self.condition, "sequence": self.sequence}
        table = {
            name: column for name, column in {**columns, **labels}.items() if column is not None
        }
        return pd.DataFrame(table | {n: v for n, v in self.predictors.items() if n not in table})

    @property
    def names(self) -> list[str]:
        """Those that results are labelled with, such as the features'."""
        return []

    def layout(self) -> list[str]:
        """Sentences on how the columns were understood, which hold for every subject."""
        return []

    def origins(self) -> dict[str, Array]:
        """The columns by which a row of results joins back to the lab's own file."""
        own = self.trial if self.file_trial is None else self.file_trial
        found = {"file_trial": own, "block": self.block, "condition": self.condition}
        return {name: column for name, column in found.items() if column is not None}

    def check_conditions(self) -> Array:
        """(T,) text. Predictive checks have a row for each."""
        return np.full(len(self), "") if self.condition is None else self.condition.astype(str)

    def check_axis(self, rows: Array) -> tuple[str, Array]:
        """What predictive checks are drawn against: its name, and the places of these trials."""
        return "Trial" if self.condition is None else "Trial within condition", np.arange(
            1, len(rows) + 1
        )

    def stimuli(self) -> tuple[dict[str, Array], Array]:
        """For a scatter plot of the design: coordinates by name, and each point's group."""
        return {}, np.empty(0)

    def check_shapes(self, sizes: dict[str, int]) -> None:
        """Compiled likelihoods do not check their indices, so nothing ill-formed may reach them."""
        for part in _NAMED:
            object.__setattr__(
                self, part, {n: np.asarray(v) for n, v in getattr(self, part).items()}
            )
        if self.sequence is not None:
            object.__setattr__(self, "sequence", np.asarray(self.sequence).astype(str))
        for name, times in self._times().items():
            object.__setattr__(self, name, np.asarray(times, float))
        if self.rt is None or self.usual_rt is None:
            object.__setattr__(self, "usual_rt", None if self.rt is None else usual_time(self.rt))
        for name, array in [
            ("sequence", self.sequence),
            *self.predictors.items(),
            *self.measures.items(),
            *self._times().items(),
        ]:
            if array is not None and array.shape != (len(self),):
                raise InputError(f"{name} needs one value for each of the {len(self)} trials.")
        for name, dimensions in self.dimensions.items():
            array = getattr(self, name)
            shape = tuple({"trial": len(self), **sizes}[d] for d in dimensions)
            if array is not None and (np.shape(array) != shape or 0 in shape):
                raise InputError(
                    f"{name} has shape {np.shape(array)}; expected {shape}, not empty."
                )

    def renamed(self, subject: str) -> Self:
        return replace(self, subject=subject)

    def resized(self, n: int) -> Self:
        """The first n trials, going round again if there are fewer. Sequences keep their shares."""
        rows = np.arange(n)
        if n != len(self):
            ends = np.cumsum([len(own) for own in self.sequence_rows]) * n // len(self)
            sizes = np.diff(ends, prepend=0)
            rows = np.concatenate(list(map(np.resize, self.sequence_rows, sizes)))
        cut = self.fields_at(rows)
        cut |= {"trial": np.arange(1, n + 1), "block": None, "file_trial": None}
        return replace(self, **cut)

    def tracked(self, rate: float, rng: np.random.Generator) -> Self:
        """As a template for simulation, with a Poisson number of fixations on each trial."""
        raise InputError("This task has no fixations, so a fixation rate does not apply.")

    @property
    def needs_target(self) -> bool:
        """Whether a model that learned the right answers would know more than the person did."""
        return False

    def with_feedback(self, kind: str) -> Self:
        """The same trials, on which people are shown the `label`, or only told `right-wrong`."""
        raise InputError("This task has no categories, so --feedback does not apply.")

    def fingerprint(self) -> str:
        """A hash of everything that a model can read, but for what `time_fingerprint` adds."""
        digest = hashlib.sha256()
        for name in [*self.dimensions, *self.measures]:
            if (array := self.array(name)) is not None:
                digest.update(f"{name}{array.shape}".encode())
                digest.update((np.ascontiguousarray(array, dtype="<f8") + 0.0).tobytes())
        if len(self.sequence_rows) > 1:
            for rows in self.sequence_rows:
                digest.update(b"sequence" + rows.astype("<i8").tobytes())
        return digest.hexdigest()

    def time_fingerprint(self) -> bytes:
        """Apart, so that a run of choices alone does not depend on a column of times."""
        arrays = [np.nan_to_num(times, nan=-1) for times in self._times().values()]
        return hashlib.sha256(np.array(arrays, "<f8").tobytes()).digest()

    @classmethod
    def _stored_shapes(cls) -> dict[str, tuple[str, ...]]:
        labels = ("condition", "sequence", "block", "file_trial", "rt", "deadline")
        return {**cls.dimensions, **dict.fromkeys(labels, ("trial",))}

    def to_xarray(self) -> "xr.Dataset":
        import xarray as xr

        shapes = self._stored_shapes()
        arrays = {name: (shape, getattr(self, name)) for name, shape in shapes.items()}
        skipped = {*shapes, "trial", *_NAMED}
        text = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in skipped}
        attributes = {"kind": type(self).__name__, "labels": json.dumps(text)}
        for part, prefix in _NAMED.items():  # They go by number: HDF5 does not allow every name.
            for k, column in enumerate(getattr(self, part).values()):
                attributes[part] = json.dumps(list(getattr(self, part)))
                arrays[f"{prefix}_{k}"] = (("trial",), column)
        return xr.Dataset(
            {name: entry for name, entry in arrays.items() if entry[1] is not None},
            coords={"trial": self.trial},
            attrs=attributes,
        )


def from_xarray(stored: "xr.Dataset") -> Dataset:
    """The dataset that `to_xarray` made this from. Its class must have been imported."""
    kinds: list[Any] = [Dataset]
    for kind in kinds:
        kinds += kind.__subclasses__()
    named = {kind.__name__: kind for kind in reversed(kinds)}
    require_one_of("kind of data", stored.attrs["kind"], named)
    text = json.loads(stored.attrs["labels"])
    arguments: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in text.items()}
    arguments |= {str(name): stored[name].to_numpy() for name in [*stored.data_vars, "trial"]}
    for part, prefix in _NAMED.items():
        names = json.loads(stored.attrs.get(part, "[]"))
        arguments[part] = {name: arguments.pop(f"{prefix}_{k}") for k, name in enumerate(names)}
    return named[stored.attrs["kind"]](**arguments)
