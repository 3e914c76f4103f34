"""What every sampler gives: a sequence of snapshots, any of which can be stored and resumed."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from samplers.analysis.diagnostics import MIN_ESS, Diagnosis, diagnose
from samplers.base.draws import Draws
from samplers.base.target import Array, Target


@dataclass(frozen=True)
class Snapshot:
    """A run at one moment."""

    draws: Draws
    evaluations: int
    n_nan: int
    """Proposals rejected because their density was NaN."""
    finished: bool
    state: Mapping[str, Array] = field(repr=False)
    """Whatever else the sampler needs in order to go on."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What a reader should know of the run, as JSON values."""
    activity: str = "sampling"
    fraction: float | None = None
    """How much of the work is done, where that can be known."""
    diagnosis: Diagnosis | None = field(default=None, repr=False)


Judge = Callable[[Draws], Diagnosis]


@dataclass(frozen=True, kw_only=True)
class Sampler(ABC):
    """The settings of a sampling method."""

    name: ClassVar[str]
    limits: ClassVar[tuple[str, ...]]
    """The settings that say when to stop. A stored run can be resumed with others."""
    independent_chains: ClassVar[bool] = False
    remedy: ClassVar[str]
    """What to try when a run has not converged."""

    @abstractmethod
    def snapshots(
        self,
        target: Target,
        seed: int,
        *,
        resume: Snapshot | None = None,
        judge: Judge | None = None,
        threads: int = 1,
    ) -> Iterator[Snapshot]:
        """Run, yielding at least the finished snapshot. Draws do not depend on `threads`.

        `judge` says whether draws have converged, by default from their unconstrained values.
        """

    @abstractmethod
    def describe(self) -> str:
        """For a methods section, to follow "sampled with"."""

    def check(self, p: int) -> None:  # noqa: B027
        """Raise an `InputError` if these settings do not suit p parameters."""

    def sample(self, target: Target, seed: int = 0, *, threads: int = 1) -> Snapshot:
        """Run to the end on any `Target`. The result's `draws.points` is (chains, draws, p)."""
        return deque(self.snapshots(target, seed, threads=threads), maxlen=1)[0]

    def settings(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def diagnose(self, columns: Mapping[str, Array], draws: Draws, threads: int = 1) -> Diagnosis:
        """Diagnostics of quantities, each (chains, draws), that were computed from `draws`."""

        min_ess = getattr(self, "min_ess", MIN_ESS)
        return diagnose(
            columns,
            draws.ensemble,
            independent=self.independent_chains,
            min_ess=min_ess,
            threads=threads,
        )
