"""One kind of data, and how a learner's state becomes it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.parameters import Parameter, Values
from samplers.base.target import Array


class Latent(NamedTuple):
    """What learners do on each trial, before learning from it. One learner has no first axis."""

    log_choice: Array  # (n, T, K)
    log_gaze: Array  # (n, T, D) each feature's share of gaze
    attention: Array  # (n, T, D)


class Tuned(NamedTuple):
    """An observation's density for SIMD lanes, which is inlined into the model's kernel.

    `terms` has a vector for each of the observation's parameters, and `work` is its scratch space.
    """

    score: Any
    """A helper of (own, t, observer, terms, work, log_choice, log_gaze) that gives a vector."""
    own: Any
    """The data, in whatever form `score` reads."""
    prepare: Any = None
    """A helper of (own, observer, terms, work) that works out what holds for all trials."""
    n_work: int = 0
    needs_shares: bool = True
    """False if `score` is the same when a constant is added to every entry of `log_gaze`."""


class Finding(NamedTuple):
    name: str
    advice: str


class Observation:
    """Subclass it, set `kind` and `field`, and write `log_density` and `simulate`.

    Add an instance to the `observations` of any learner. `latent` has the learner's `log_choice`,
    `log_gaze` and `attention` before each trial, as (n, T, ...) for n parameter sets. Commands read
    the column `field` by themselves, and in Python you name it in the reader's `measures`. Its
    course and its outliers are then checked and drawn. With `guessed`, it is also checked against
    chance, and a group has a class of guessers. It runs in NumPy, so a fit is slower than with the
    built-in observations alone.
    """

    kind: str
    """Its name in tables, such as `choices`."""
    field: str
    """The dataset's array that it scores. One that the task lacks is a column of the file."""
    parameters: ClassVar[Sequence[Parameter]] = ()
    """The parameters that the model gains."""
    least_gain: ClassVar[float] = 3.0
    """Over guessing, in log units, which a model that fits must reach: odds of 20 to 1."""
    findings: ClassVar[Mapping[str, Finding]] = {
        "curve": Finding(
            "curve missed", "the model misses the course of the data. Look at the predictive check"
        ),
        "outlier": Finding(
            "unlikely observation",
            "one observation is far less likely than any that the model makes. Check that trial "
            "in adequacy.csv",
        ),
    }
    """What to say when each check fails."""
    checked_as: ClassVar[Mapping[str, str]] = {}
    """The kind of data that a check is of, where that is not `kind`."""

    def of(self, data: Dataset) -> Any:
        """Its array, or None if these data have none."""
        return data.array(self.field)

    def present(self, data: Dataset) -> Array:
        """(T,) the trials that have one."""
        return np.asarray(~np.isnan(self.of(data)))

    def log_density(self, latent: Latent, values: Values, data: Any) -> Array:
        """(n, T). Trials that have none may hold anything."""
        raise NotImplementedError

    def simulate(self, latent: Latent, values: Values, data: Any, rng: Generator) -> Array:
        """For each learner, an array like the data's, and blank where that is blank."""
        raise NotImplementedError

    def responses(
        self, latent: Latent, values: Values, data: Any, rng: Generator
    ) -> dict[str, Array]:
        """What `simulate` draws, by name. Override it instead to draw several arrays at once."""
        drawn = self.simulate(latent, values, data, rng)
        blanked = self.field in data.measures
        return {self.field: np.where(self.present(data), drawn, np.nan) if blanked else drawn}

    def tuned(self, data: Any, active: Collection[str]) -> Tuned | None:
        """The same density as a kernel. Terms that are not `active` are at their neutral values."""
        return None

    def curves(self, data: Dataset) -> dict[str, dict[str, Any]]:
        """What predictive checks test and plot: panel -> series -> each trial's sum and weight."""
        present = self.present(data)
        return {self.kind.capitalize(): {"mean": (np.where(present, self.of(data), 0), present)}}

    def on_even_scale(self, means: Array) -> Array:
        """Points of those curves, on a scale where a gap counts alike everywhere."""
        return means

    def guessed(self, values: Values, data: Any) -> Array | None:
        """(n,) the log-likelihood of someone who learns nothing, with the model's own terms."""
        return None

    def dispersion(self, data: Any) -> float:
        """A measure of scatter, to set against that of simulations."""
        return np.nan

    def absorbs_outliers(self, values: Values) -> bool:
        """Whether no one observation can move the estimates, so that none is worth a flag."""
        return False

    def fault(self, check: str, data: Any) -> tuple[Finding, int | None] | None:
        """What fails a check whatever the model, and the row at which it lies."""
        return None


class Proportions(Observation):
    """One whose curves lie between 0 and 1."""

    def on_even_scale(self, means: Array) -> Array:
        """The arcsine, on which a miss near the ceiling counts as one in the middle."""
        return np.arcsin(np.sqrt(np.clip(means, 0, 1)))


def draw(log_weights: Array, rng: Generator) -> Array:
    """An index along the last axis, in proportion to the weights."""
    return np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1)
