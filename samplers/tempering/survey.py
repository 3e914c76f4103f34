"""A search for the modes that annealing missed.

A narrow mode can drain so little of the prior that no particle ever visits its slopes, and those
slopes are no higher than their surroundings. But they lean the wrong way: from most points, the
density rises steadily towards a known mode. Two evaluations test that, so many draws from the prior
can be screened, and the optimiser climbs only from those that no known mode explains.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base import mixture
from samplers.base.target import Array, State, Target, concatenate, evaluate
from samplers.maximise import Box, race
from samplers.tempering import annealing, steps
from samplers.tempering.ensemble import Ensemble

_BATCH = 2048
_MOST_STARTS = 2**18
_SECOND_LOOK = 4  # Times as many starts.
_NUDGE = 1e-3  # Of the way to a summit.
_STEADY = 1.0, 3.0  # The first slope over the average one. On a normal mode, it is 2.
_ENOUGH_SUSPECTS = 128
_RARE = 1e-4  # Suspects this rare are the odd points on a watershed.
_CLIMBERS, _MOST_CLIMBS, _GENERATIONS = 12, 6, 20
_MOST_SUMMITS = 8
_CLOUD, _CLOUD_STEPS = 64, 64
_NEGLIGIBLE = 8.0  # A mode with less than exp(-this) of the mass, by a rough estimate.
_STRANGE = 5.0  # A point that the mixture proposes exp(-this) times as often as it should.
_TOO_MANY_STRANGERS = 0.02


class Findings(NamedTuple):
    clouds: list[State]
    """A rough sample from each new mode that may matter."""
    evaluations: int
    n_nan: int


def _height(state: State) -> Array:
    with np.errstate(invalid="ignore"):
        total = state.log_prior + state.log_likelihood
    return np.where(total < np.inf, total, -np.inf)


def _excess(ensemble: Ensemble, state: State) -> Array:
    """The log of the density over the ensemble's mixture. Where that fits, it is the evidence."""
    return _height(state) - mixture.log_density(ensemble.proposals.mixtures, state.points)[0]


def _log_evidence(ensemble: Ensemble) -> float:
    return float(np.median(_excess(ensemble, ensemble.chains)))


def _tops(ensemble: Ensemble) -> State:
    """The highest particle in each component of the mixture."""
    particles = ensemble.chains.take(np.argsort(-_height(ensemble.chains), kind="stable"))
    shares = mixture.log_density(ensemble.proposals.mixtures, particles.points)[1]
    return particles.take(np.unique(shares.argmax(axis=1), return_index=True)[1])


class _Survey:
    def __init__(self, target: Target, ensembles: list[Ensemble], rng: Generator) -> None:
        self.target, self.ensemble, self.rng = target, ensembles[0], rng
        self.evaluations = self.n_nan = 0
        self.clouds: list[State] = []
        self.scale = np.subtract(*np.quantile(target.sample_prior(rng, 512), [0.84, 0.16], 0)) / 2
        self.log_evidence = max(map(_log_evidence, ensembles))
        tops = concatenate([_tops(each) for each in ensembles])
        self.summits = tops.take(slice(0))
        self.add_summits(tops)

    def look(self, points: Array) -> State:
        points = np.array(points, order="C")
        compiled = getattr(self.target, "compiled", None)
        state = compiled.function(compiled.data, points) if compiled else None
        state = state or evaluate(self.target, points)
        self.evaluations += len(points)
        self.n_nan += int(np.sum(np.isnan(state.log_likelihood) & (state.log_prior > -np.inf)))
        return state

    def _beyond_a_valley(self, state: State, summit: State) -> Array:
        shares = np.array([0.25, 0.5, 0.75])[:, None, None]
        between = state.points + shares * (summit.points - state.points)
        floor = _height(self.look(np.concatenate(between))).reshape(len(shares), -1).min(axis=0)
        return floor < np.minimum(_height(state), _height(summit)) - 1

    def add_summits(self, found: State) -> State:
        """Keep, and return, the highest of these points on each hill that is not yet known."""
        found, known = found.take(np.argsort(-_height(found), kind="stable")), len(self.summits[0])
        for k in range(known + _MOST_SUMMITS):
            if not len(found.points):
                break
            if k >= known:
                self.summits = concatenate([self.summits, found.take(slice(1))])
            found = found.take(self._beyond_a_valley(found, self.summits.take(slice(k, k + 1))))
        return self.summits.take(slice(known, None))

    def unexplained(self, state: State, summits: State) -> State:
        """The points from which the density does not rise steadily towards any of the summits."""
        state = state.take(_height(state) > -np.inf)
        ways = summits.points - state.points[:, None]
        nearest = np.argsort(np.sum((ways / self.scale) ** 2, axis=2), axis=1)
        rows, heights = np.arange(len(ways)), _height(state)
        for rank in range(min(len(summits.points), 4)):
            if not len(rows):
                break
            to = nearest[rows, rank]
            rise = _height(self.look(state.points[rows] + _NUDGE * ways[rows, to])) - heights[rows]
            average = _NUDGE * (_height(summits)[to] - heights[rows])
            rows = rows[~((_STEADY[0] * average < rise) & (rise < _STEADY[1] * average))]
        return state.take(rows)

    def climb(self, suspects: State) -> State:
        """The new summits above the highest suspects. Steps start small, to stay on their slope."""
        starts = suspects.points[np.argsort(-_height(suspects), kind="stable")[:_CLIMBERS]]
        box = Box(-np.inf * self.scale, np.inf * self.scale, self.scale)
        best = race(
            lambda x: _height(self.look(x)), starts, box, 0.03, _GENERATIONS, self.rng, _CLIMBERS
        )
        return self.add_summits(self.look(best.points))

    def weigh(self, summit: State) -> State | None:
        """A cloud of points around a summit, unless a normal fit to it has next to no mass."""
        p = len(self.scale)
        if _height(summit)[0] + np.log(2.5 * self.scale).sum() < self.log_evidence - _NEGLIGIBLE:
            return None  # Even if it were as wide as the prior.
        cloud, proposals = summit.take(np.zeros(_CLOUD, int)), self.ensemble.proposals
        history, _, _, n_nan = steps.run(
            self.target, cloud, np.ones(1), proposals, _CLOUD_STEPS, self.rng, annealing.LOCAL_MOVES
        )
        self.evaluations, self.n_nan = self.evaluations + _CLOUD * _CLOUD_STEPS, self.n_nan + n_nan
        late = concatenate([State(*(part[step] for part in history)) for step in (-17, -9, -1)])
        spread = np.linalg.slogdet(np.atleast_2d(np.cov(late.points.T)))[1] / 2
        log_mass = _height(late).mean() + spread + p / 2 * np.log(2 * np.pi * np.e)
        outranks = _height(summit)[0] > _height(self.ensemble.chains).max()
        return late if outranks or log_mass > self.log_evidence - _NEGLIGIBLE else None

    def keep_clouds(self, summits: State) -> bool:
        """Keep a cloud for each summit that may matter, and say whether any does."""
        weighed = [self.weigh(summits.take(slice(k, k + 1))) for k in range(len(summits.points))]
        self.clouds += filter(None, weighed)
        return any(weighed)


def _screen(search: _Survey, starts: int, allowance: float, rng: Generator) -> bool:
    """Screen so many draws from the prior, and say whether the summits explain nearly all.

    On a rugged landscape most points are suspects, and screening more of them would not help. So
    it goes on only while its climbs find something that matters, or explain the suspects.
    """
    suspects, climbs = search.summits.take(slice(0)), 0
    batches = max(1, starts // _BATCH)
    for batch in range(1, batches + 1):
        if search.evaluations >= allowance or climbs >= _MOST_CLIMBS:
            break
        drawn = search.look(search.target.sample_prior(rng, _BATCH))
        suspects = concatenate([suspects, search.unexplained(drawn, search.summits)])
        last = batch == batches or search.evaluations >= allowance
        while len(suspects.points) >= (1 if last else _ENOUGH_SUSPECTS) and climbs < _MOST_CLIMBS:
            new, before, climbs = search.climb(suspects), len(suspects.points), climbs + 1
            mattered = search.keep_clouds(new)
            suspects = search.unexplained(suspects, new)
            if not mattered and len(suspects.points) > before / 2:
                return len(suspects.points) < _RARE * batch * _BATCH
    return len(suspects.points) < _RARE * batch * _BATCH


def survey(target: Target, ensembles: list[Ensemble], allowance: float, rng: Generator) -> Findings:
    """Look beyond the modes of annealed ensembles, for about `allowance` evaluations at most.

    Several clean modes are a sign that there may be more, and earn three times that allowance.
    """
    search = _Survey(target, ensembles, rng)
    # A mode that a few particles have only just entered is as easily lost as one that none has.
    strange = [_excess(each, search.summits) > _log_evidence(each) + _STRANGE for each in ensembles]
    search.keep_clouds(search.summits.take(np.any(strange, axis=0)))
    # The share of the prior that drains into a narrow mode about halves with each dimension.
    starts = min(2 ** (len(target.names) + 7), _MOST_STARTS)
    if _screen(search, starts, allowance, rng) and len(search.summits.points) > 1:
        _screen(search, _SECOND_LOOK * starts, 3 * allowance, rng)
    return Findings(search.clouds, search.evaluations, search.n_nan)


def adopt(ensemble: Ensemble, target: Target, samples: list[State], rng: Generator) -> Ensemble:
    """Send scouts to whatever the samples hold and the ensemble lacks. Its particles weigh it."""
    limit, strangers = _log_evidence(ensemble) + _STRANGE, []
    for sample in samples:
        strange = np.flatnonzero(_excess(ensemble, sample) > limit)
        if len(strange) > _TOO_MANY_STRANGERS * len(sample.points):
            strangers.append(sample.take(rng.choice(strange, annealing.SCOUTS)))
    if not strangers:
        return ensemble
    found = concatenate(strangers)
    scouts = found.take(rng.permutation(len(found.points))[: annealing.SCOUTS])
    return annealing.settle(ensemble, target, scouts, rng)
