"""Plain DE-MCMC (ter Braak 2006; Turner et al. 2013), and emcee's version as a cross-check."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.analysis.diagnostics import FEWEST_DRAWS
from samplers.base.draws import Draws
from samplers.base.errors import InputError, SamplingError, require_count
from samplers.base.target import Array, State, Target, evaluate, start_from_prior, stream
from samplers.run import Judge, Sampler, Snapshot

_BLOCK = 100


class _Run(NamedTuple):
    """A run between two blocks of iterations."""

    chains: State
    accepted: Array  # (chains,)
    draws: Draws
    done: int  # Iterations.
    evaluations: int
    n_nan: int

    def state(self) -> dict[str, Array]:
        counters = np.array([self.done, self.evaluations, self.n_nan, self.draws.points.shape[1]])
        return self.chains._asdict() | {"accepted": self.accepted, "counters": counters}

    @classmethod
    def restored(cls, snapshot: Snapshot) -> "_Run":
        done, evaluations, n_nan, kept = snapshot.state["counters"].tolist()
        chains = State(*(snapshot.state[name] for name in State._fields))
        draws = snapshot.draws._replace(
            **{name: getattr(snapshot.draws, name)[:, :kept] for name in State._fields}
        )
        return cls(chains, snapshot.state["accepted"], draws, done, evaluations, n_nan)


@dataclass(frozen=True, kw_only=True)
class _Population(Sampler):
    """One ensemble of interacting chains, run for a set number of iterations."""

    chains: int | None = None
    iterations: int = 4000
    burn_in: int = 1000
    thin: int = 1
    start: tuple[float, ...] | None = None

    method: ClassVar[str]
    limits: ClassVar = ("iterations",)
    remedy: ClassVar = (
        "Use the default sampler, which runs until it converges, or raise the number of "
        "iterations (--iterations) to extend this run."
    )

    def __post_init__(self) -> None:
        require_count("burn-in", self.burn_in, 0)
        require_count("thin", self.thin, 1)
        require_count(
            f"With a burn-in of {self.burn_in}, iterations", self.iterations, self.burn_in + 1
        )
        if self.chains is not None:
            require_count("chains", self.chains, 4)
        if self.start is not None:
            object.__setattr__(self, "start", tuple(map(float, self.start)))

    def check(self, p: int) -> None:
        self._check_chains(p)
        if (kept := len(range(self.burn_in, self.iterations, self.thin))) < FEWEST_DRAWS:
            raise InputError(
                f"These iterations, burn-in and thinning keep {kept} draws a chain, and a summary "
                f"needs at least {FEWEST_DRAWS}. Raise --iterations."
            )

    def _check_chains(self, p: int) -> None:
        # With too few chains, their differences stay in a subspace.
        if self.chains is not None and self.chains < 2 * p:
            raise InputError(f"{p} parameters need at least {2 * p} chains, not {self.chains}.")

    def describe(self) -> str:
        return (
            f"{self.method}: {self.chains or 'at least 19'} chains started "
            f"{'from the prior' if self.start is None else 'at given values'}, {self.iterations:,} "
            f"iterations, the first {self.burn_in:,} discarded, thinned by {self.thin}"
        )

    @abstractmethod
    def _iterate(
        self, target: Target, chains: State, first: int, rng: Generator
    ) -> Iterator[tuple[State, Array, int]]:
        """From iteration `first` on: the chains, which of them moved, and the NaN proposals."""

    def _begin(self, target: Target, rng: Generator) -> tuple[State, int, int]:
        self._check_chains(len(target.names))
        n = self.chains or max(19, 2 * len(target.names) + 1)
        if self.start is None:
            return start_from_prior(target, rng, n)
        chains = evaluate(target, np.tile(self.start, (n, 1)))
        if not np.isfinite(chains.log_prior + chains.log_likelihood).all():
            raise SamplingError("The posterior density is zero or undefined at the starting point.")
        return chains, n, 0

    def snapshots(
        self,
        target: Target,
        seed: int,
        *,
        resume: Snapshot | None = None,
        judge: Judge | None = None,
        threads: int = 1,
    ) -> Iterator[Snapshot]:
        if resume is None:
            run = self._begin_run(target, stream(seed, 0))
        elif resume.facts["iterations"] > self.iterations:
            raise InputError(f"The stored run already has {resume.facts['iterations']} iterations.")
        elif resume.facts["iterations"] == self.iterations:
            yield replace(resume, finished=True)
            return
        else:
            run = _Run.restored(resume)
        while run.done < self.iterations:
            before, run = run, self._run_block(run, target, stream(seed, 1, run.done))
            yield Snapshot(
                run.draws._replace(acceptance=run.accepted / max(run.done - self.burn_in, 1)),
                run.evaluations,
                run.n_nan,
                finished=run.done == self.iterations,
                # The state is always the start of a block, so that a run which stopped part of the
                # way through one can be extended to exactly the draws of a longer run.
                state=(before if run.done % _BLOCK else run).state(),
                facts={"iterations": run.done, "thin": self.thin},
                activity="burn-in" if run.done <= self.burn_in else "sampling",
                fraction=run.done / self.iterations,
            )

    def _begin_run(self, target: Target, rng: Generator) -> _Run:
        chains, evaluations, n_nan = self._begin(target, rng)
        n = len(chains.points)
        draws = Draws.empty(np.zeros(n, int), len(target.names))
        return _Run(chains, np.zeros(n), draws, 0, evaluations, n_nan)

    def _run_block(self, run: _Run, target: Target, rng: Generator) -> _Run:
        chains, accepted, draws, done, evaluations, n_nan = run
        block, history = range(done, min(done + _BLOCK, self.iterations)), []
        for iteration, step in zip(block, self._iterate(target, chains, done, rng), strict=False):
            chains, moved, nans = step
            n_nan += nans
            if iteration >= self.burn_in:
                accepted = accepted + moved
                if (iteration - self.burn_in) % self.thin == 0:
                    history.append(chains)
        if history:
            draws = draws.extended(State(*map(np.array, zip(*history, strict=True))))
        evaluations += len(block) * len(accepted)
        return _Run(chains, accepted, draws, block.stop, evaluations, n_nan)


@dataclass(frozen=True, kw_only=True)
class DEMCMC(_Population):
    """Differential-evolution MCMC, as in the AARM paper.

    Args:
        chains: By default 19, or 2p + 1 for p parameters if that is more.
        iterations: For each chain, burn-in included.
        burn_in: Iterations to discard.
        thin: Keep every so many iterations.
        start: An unconstrained point for all chains. By default they start from the prior.
        jitter: Half the width of the uniform noise added to each proposal.
        full_jumps: The share of proposals that use the whole difference, to cross between modes.
        migration: The chance of a migration step on each iteration of the burn-in's first half.
    """

    jitter: float = 1e-3
    full_jumps: float = 0.1
    migration: float = 0.1

    name: ClassVar = "de"
    method: ClassVar = "DE-MCMC (ter Braak 2006; Turner, Sederberg, Brown & Steyvers 2013)"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            0 < self.jitter < math.inf and 0 <= self.full_jumps <= 1 and 0 <= self.migration <= 1
        ):
            raise InputError("jitter must be positive, and full_jumps and migration from 0 to 1.")

    def propose(self, points: Array, others: Array, rng: Generator) -> tuple[Array, Array | float]:
        """Proposals for `points`, with their log Hastings factors."""
        from samplers.de_move import propose  # Loads Numba.

        return propose(rng, points, others, float(self.full_jumps), float(self.jitter)), 0.0

    def _iterate(
        self, target: Target, chains: State, first: int, rng: Generator
    ) -> Iterator[tuple[State, Array, int]]:
        from samplers.base.metropolis import accept  # Loads Numba.

        n = len(chains.points)
        cold, halves = np.ones(n), (slice(n // 2), slice(n // 2, n))

        def decide(rows: slice, points: Array, log_hastings: Any) -> int:
            threshold = -log_hastings - rng.standard_exponential(len(points))
            return accept(
                shuffled.take(rows), evaluate(target, points), cold[rows], threshold, moved[rows]
            )

        for iteration in range(first, self.iterations):
            order = rng.permutation(n)
            shuffled, moved = chains.take(order), np.zeros(n, bool)
            if self.migration and iteration < self.burn_in / 2 and rng.random() < self.migration:
                # A ring of chains, each offered its neighbour's place. This rescues strays but
                # breaks detailed balance, so it ends well before draws are kept.
                ring = slice(int(rng.integers(2, n + 1)))
                places = np.roll(shuffled.points[ring], 1, axis=0)
                n_nan = decide(
                    ring, places + rng.uniform(-self.jitter, self.jitter, places.shape), 0.0
                )
            else:
                # Moving all chains at once from each other's places would break it too.
                n_nan = sum(
                    decide(
                        moving, *self.propose(shuffled.points[moving], shuffled.points[still], rng)
                    )
                    for moving, still in (halves, halves[::-1])
                )
            back = order.argsort()
            chains = shuffled.take(back)
            yield chains, moved[back], n_nan


@dataclass(frozen=True, kw_only=True)
class Emcee(_Population):
    """emcee's ensemble sampler with its `DEMove`. Takes the first five arguments of `DEMCMC`."""

    name: ClassVar = "emcee"
    method: ClassVar = "the DE move of emcee (Foreman-Mackey, Hogg, Lang & Goodman 2013)"

    def _begin(self, target: Target, rng: Generator) -> tuple[State, int, int]:
        chains, evaluations, n_nan = super()._begin(target, rng)
        if self.start is not None:  # emcee's noise is relative, so chains at one point never part.
            chains = evaluate(
                target, chains.points + 1e-3 * rng.standard_normal(chains.points.shape)
            )
        return chains, evaluations, n_nan

    def _iterate(
        self, target: Target, chains: State, first: int, rng: Generator
    ) -> Iterator[tuple[State, Array, int]]:
        import emcee

        n_nan = 0

        def density(points: Array) -> Array:
            nonlocal n_nan
            _, log_prior, log_likelihood = evaluate(target, points)
            total = log_prior + log_likelihood
            n_nan += int(np.sum(np.isnan(total) & (log_prior > -np.inf)))
            return np.column_stack(
                [np.where(total < np.inf, total, -np.inf), log_prior, log_likelihood]
            )

        # DESnookerMove is left out: in emcee 3.1.6 it samples the wrong distribution.
        sampler = emcee.EnsembleSampler(
            *chains.points.shape, density, moves=emcee.moves.DEMove(), vectorize=True
        )
        state = emcee.State(
            chains.points,
            log_prob=chains.log_prior + chains.log_likelihood,
            blobs=np.column_stack(chains[1:]),
            random_state=np.random.RandomState(rng.integers(2**32)).get_state(),
        )
        for step in sampler.sample(
            state, iterations=_BLOCK, store=False, skip_initial_state_check=True
        ):
            moved = np.any(step.coords != chains.points, axis=1)
            chains = State(step.coords.copy(), *step.blobs.T.copy())
            yield chains, moved, n_nan
            n_nan = 0
