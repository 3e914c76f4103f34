"""What fitting, comparison and reports need of one subject's data, whatever the task."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from samplers.base.errors import InputError
from samplers.base.target import Array

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_TRIALS = 50_000
BLANK = -1
"""The code for no response, or for no feedback."""


class Counts(NamedTuple):
    """A proportion over trials, kept as counts so that trials and subjects can be pooled."""

    hits: Array  # (T,)
    out_of: Array  # (T,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(ABC):
    """One subject's trials, in the order that they happened."""

    subject: str
    trial: Array
    """(T,) the trial numbers."""
    condition: Array | None = None
    """(T,) text that splits the predictive checks. No model reads it."""

    dimensions: ClassVar[dict[str, tuple[str, ...]]]
    """The dimensions of each array that a subclass adds. Its other fields are tuples of text."""
    usual_fixation_rate: ClassVar[float | None] = None

    def __len__(self) -> int:
        return len(self.trial)

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """The trials as a table that the reader takes back."""

    @abstractmethod
    def proportions(self) -> dict[str, dict[str, Counts]]:
        """What predictive checks compare: panel title -> series -> counts."""

    @abstractmethod
    def overview(self) -> dict[str, Any]:
        """A few facts that show whether the file was understood."""

    @abstractmethod
    def only(self, kept: Array) -> Self:
        """With the responses of all other trials blank. Those trials are still shown."""

    def layout(self) -> list[str]:
        """Sentences on how the columns were understood, which hold for every subject."""
        return []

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
        for name, dimensions in self.dimensions.items():
            array, shape = (
                getattr(self, name),
                tuple({"trial": len(self), **sizes}[d] for d in dimensions),
            )
            if array is not None and (np.shape(array) != shape or 0 in shape):
                raise InputError(
                    f"{name} has shape {np.shape(array)}; expected {shape}, not empty."
                )

    def renamed(self, subject: str) -> Self:
        return replace(self, subject=subject)

    def resized(self, n: int) -> Self:
        """The first n trials, going round again if there are fewer."""
        rows = np.arange(n) % len(self)
        arrays = {name: getattr(self, name) for name in [*self.dimensions, "condition"]}
        cut = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, trial=np.arange(1, n + 1), **cut)

    def tracked(self, rate: float, rng: np.random.Generator) -> Self:
        """As a template for simulation, with a Poisson number of fixations on each trial."""
        raise InputError("This task has no fixations, so a fixation rate does not apply.")

    def fingerprint(self) -> str:
        """A hash of everything that a model can read."""
        digest = hashlib.sha256()
        for name in self.dimensions:
            if (array := getattr(self, name)) is not None:
                digest.update(f"{name}{array.shape}".encode())
                digest.update((np.ascontiguousarray(array, dtype="<f8") + 0.0).tobytes())
        return digest.hexdigest()

    def to_xarray(self) -> "xr.Dataset":
        import xarray as xr

        shapes = {**self.dimensions, "condition": ("trial",)}
        arrays = {name: getattr(self, name) for name in shapes}
        text = {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in {*shapes, "trial"}
        }
        return xr.Dataset(
            {name: (shapes[name], array) for name, array in arrays.items() if array is not None},
            coords={"trial": self.trial},
            attrs={"kind": type(self).__name__, "labels": json.dumps(text)},
        )

    @classmethod
    def from_xarray(cls, stored: "xr.Dataset") -> Self:
        text = json.loads(stored.attrs["labels"])
        arguments: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in text.items()
        }
        arguments |= {str(name): stored[name].to_numpy() for name in [*stored.data_vars, "trial"]}
        return cls(**arguments)
