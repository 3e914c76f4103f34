"""A search for the modes that annealing missed.

A narrow mode can drain so little of the prior that no particle ever visits its slopes, and those
slopes are no higher than their surroundings. But they lean the wrong way: from most points, the
density rises steadily towards a known mode. The optimiser climbs only from the draws of the prior
where it does not. Such draws can be as rare as one in 200,000, so screening must be cheap: a
quadratic fitted to each known basin predicts a draw's density, and only the draws that may exceed
the prediction have their slope tested.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base import mixture
from samplers.base.target import Array, State, Target, concatenate, evaluate
from samplers.maximise import Box, climb
from samplers.tempering import annealing, steps
from samplers.tempering.ensemble import Ensemble

_BATCH = 2048
_MOST_STARTS = 2**18
_SECOND_PASS = 6  # Times as many starts.
_PREDICTED = 0.995  # The share of draws in basins with a quadratic, before any is used.
_MARGIN = 15.0  # A draw whose log density is this far above the known modes' is always tested.
_NEAREST = 4  # Peaks that a point is tested against.
_STEP, _LONG_STEP = 1e-3, 0.02  # Of the way to a peak.
_STEADY = 1.0, 3.0  # The first slope over the average one. On a normal mode, it is 2.
_MOST_BEND = 0.1  # The fall in that ratio over the long step. On a normal mode, it is 0.02.
_ENOUGH_CANDIDATES = 128
_RARE = 1e-4  # Candidates this rare are stray points on the border of two basins.
_CLIMBERS, _MOST_CLIMBS, _GENERATIONS = 12, 6, 60
_MOST_PEAKS = 8
_TRIAL_CHAINS, _TRIAL_STEPS = 64, 64
_NEGLIGIBLE = 8.0  # A mode with less than exp(-this) of the mass, by a rough estimate.
_UNCOVERED = 5.0  # A point that the mixture proposes exp(-this) times as often as it should.
_MOST_UNCOVERED = 0.02  # The share of such points that a sample may have.


class Findings(NamedTuple):
    samples: list[State]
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


def _highest_particles(ensemble: Ensemble) -> State:
    """The highest particle in each component of the mixture."""
    particles = ensemble.chains.take(np.argsort(-_height(ensemble.chains), kind="stable"))
    shares = mixture.log_density(ensemble.proposals.mixtures, particles.points)[1]
    return particles.take(np.unique(shares.argmax(axis=1), return_index=True)[1])


def _trimmed_regression(terms: Array, values: Array) -> Array:
    """Least squares without the worst quarter, since some draws are put in the wrong basin."""
    kept = np.arange(len(values))
    for _ in range(5):
        coefficients = np.linalg.lstsq(terms[kept], values[kept], rcond=None)[0]
        kept = np.argsort(np.abs(values - terms @ coefficients))[: 3 * len(values) // 4]
    return coefficients


class _Quadratics:
    """Predicts the log density far from the peaks, as the highest of a quadratic for each basin."""

    def __init__(self, centre: Array, scale: Array) -> None:
        self.centre, self.scale = centre, scale
        self.pairs = np.triu_indices(len(scale) + 1)
        self.seen: list[tuple[Array, Array, Array]] = []
        self.forms: list[Array] = []

    def _standardised(self, points: Array) -> Array:
        return np.column_stack([np.ones(len(points)), (points - self.centre) / self.scale])

    def learn(self, state: State, basins: Array) -> None:
        """Collect draws until nearly all are in basins with enough for a regression, then fit."""
        needed = 3 * len(self.pairs[0])
        if self.forms or needed > _BATCH:
            return
        self.seen.append((state.points, _height(state), basins))
        points, heights, basins = map(np.concatenate, zip(*self.seen, strict=True))
        counts = np.bincount(basins[basins >= 0])
        if counts[counts >= needed].sum() < _PREDICTED * len(basins):
            return
        for basin in np.flatnonzero(counts >= needed):
            rows = np.flatnonzero(basins == basin)[:_BATCH]
            z = self._standardised(points[rows])
            form = np.zeros((z.shape[1], z.shape[1]))
            terms = z[:, self.pairs[0]] * z[:, self.pairs[1]]
            form[self.pairs] = _trimmed_regression(terms, heights[rows])
            self.forms.append(form)

    def worth_testing(self, state: State) -> State:
        """The draws that may exceed the prediction. Where that is poor or missing, all may."""
        if not self.forms or not len(state.points):
            return state
        z = self._standardised(state.points)
        predicted = np.max([np.einsum("ni,ni->n", z @ form, z) for form in self.forms], axis=0)
        excess = _height(state) - predicted
        return state.take(excess > _MARGIN - 3 * np.median(np.abs(excess)))


class _Survey:
    def __init__(self, target: Target, ensembles: list[Ensemble], rng: Generator) -> None:
        self.target, self.ensemble, self.rng = target, ensembles[0], rng
        self.evaluations = self.n_nan = 0
        self.samples: list[State] = []
        self.scale = np.subtract(*np.quantile(target.sample_prior(rng, 512), [0.84, 0.16], 0)) / 2
        self.log_evidence = max(map(_log_evidence, ensembles))
        highest = concatenate([_highest_particles(each) for each in ensembles])
        self.peaks = highest.take(slice(0))
        self.add_peaks(highest)

    def evaluate(self, points: Array) -> State:
        points = np.array(points, order="C")
        compiled = getattr(self.target, "compiled", None)
        state = compiled.function(compiled.data, points) if compiled else None
        state = state or evaluate(self.target, points)
        self.evaluations += len(points)
        self.n_nan += int(np.sum(np.isnan(state.log_likelihood) & (state.log_prior > -np.inf)))
        return state

    def _beyond_a_valley(self, state: State, peak: State) -> Array:
        shares = np.array([0.25, 0.5, 0.75])[:, None, None]
        between = state.points + shares * (peak.points - state.points)
        floor = _height(self.evaluate(np.concatenate(between))).reshape(len(shares), -1).min(axis=0)
        return floor < np.minimum(_height(state), _height(peak)) - 1

    def add_peaks(self, found: State) -> State:
        """Keep, and return, the highest of these points in each mode that is not yet known."""
        found, known = found.take(np.argsort(-_height(found), kind="stable")), len(self.peaks[0])
        for k in range(known + _MOST_PEAKS):
            if not len(found.points):
                break
            if k >= known:
                self.peaks = concatenate([self.peaks, found.take(slice(1))])
            found = found.take(self._beyond_a_valley(found, self.peaks.take(slice(k, k + 1))))
        if len(self.peaks.points) > known:
            self.quadratics = _Quadratics(self.peaks.points[0], self.scale)
        return self.peaks.take(slice(known, None))

    def _slope(self, state: State, peaks: State, step: float) -> Array:
        """The slope over a step from each point towards its peak, relative to the average slope."""
        moved = self.evaluate(state.points + step * (peaks.points - state.points))
        rise, whole = _height(moved) - _height(state), _height(peaks) - _height(state)
        return np.divide(rise, step * whole, out=np.zeros(len(rise)), where=whole > 0)

    def basins(self, state: State, peaks: State) -> Array:
        """For each point, the peak towards which the density rises steadily, or -1.

        On the side of a narrower mode, a third of the slopes towards a peak look steady by chance.
        They soon flatten, so a longer step tells them apart.
        """
        basins = np.full(len(state.points), -1)
        if not len(basins) or not len(peaks.points):
            return basins
        distances = np.sum(((peaks.points - state.points[:, None]) / self.scale) ** 2, axis=2)
        nearest = np.argsort(distances, axis=1)[:, :_NEAREST]
        slopes = np.column_stack([self._slope(state, peaks.take(to), _STEP) for to in nearest.T])
        for column in np.argsort(np.abs(slopes - np.mean(_STEADY)), axis=1).T:
            to, slope = (each[np.arange(len(basins)), column] for each in (nearest, slopes))
            rows = np.flatnonzero((basins < 0) & (_STEADY[0] < slope) & (slope < _STEADY[1]))
            if len(rows):
                bend = slope[rows] - self._slope(state.take(rows), peaks.take(to[rows]), _LONG_STEP)
                basins[rows] = np.where(bend < _MOST_BEND, to[rows], -1)
        return basins

    def draw_candidates(self) -> State:
        """Those of a batch of draws from the prior that are found to be in no known basin."""
        drawn = self.evaluate(self.target.sample_prior(self.rng, _BATCH))
        drawn = self.quadratics.worth_testing(drawn.take(_height(drawn) > -np.inf))
        basins = self.basins(drawn, self.peaks)
        self.quadratics.learn(drawn, basins)
        return drawn.take(basins < 0)

    def climb(self, candidates: State) -> State:
        """The new peaks above the highest candidates. Steps start small, to stay on their slope."""
        starts = candidates.points[np.argsort(-_height(candidates), kind="stable")[:_CLIMBERS]]
        box = Box(-np.inf * self.scale, np.inf * self.scale, self.scale)
        best = climb(lambda x: _height(self.evaluate(x)), starts, box, 0.03, _GENERATIONS, self.rng)
        return self.add_peaks(self.evaluate(best))

    def sample_around(self, peak: State) -> State | None:
        """A rough sample around a peak, unless a normal fit to it has next to no mass."""
        p = len(self.scale)
        if _height(peak)[0] + np.log(2.5 * self.scale).sum() < self.log_evidence - _NEGLIGIBLE:
            return None  # Even if it were as wide as the prior.
        chains, proposals = peak.take(np.zeros(_TRIAL_CHAINS, int)), self.ensemble.proposals
        history, _, _, n_nan = steps.run(
            self.target,
            chains,
            np.ones(1),
            proposals,
            _TRIAL_STEPS,
            self.rng,
            annealing.LOCAL_MOVES,
        )
        self.evaluations, self.n_nan = (
            self.evaluations + _TRIAL_CHAINS * _TRIAL_STEPS,
            self.n_nan + n_nan,
        )
        late = concatenate([State(*(part[step] for part in history)) for step in (-17, -9, -1)])
        spread = np.linalg.slogdet(np.atleast_2d(np.cov(late.points.T)))[1] / 2
        log_mass = _height(late).mean() + spread + p / 2 * np.log(2 * np.pi * np.e)
        outranks = _height(peak)[0] > _height(self.ensemble.chains).max()
        return late if outranks or log_mass > self.log_evidence - _NEGLIGIBLE else None

    def keep_samples(self, peaks: State) -> bool:
        """Keep a sample for each peak that may matter, and say whether any does."""
        samples = [
            self.sample_around(peaks.take(slice(k, k + 1))) for k in range(len(peaks.points))
        ]
        self.samples += filter(None, samples)
        return any(samples)


def _screen(search: _Survey, starts: int, allowance: float) -> bool:
    """Screen so many draws from the prior, and say whether the peaks explain nearly all.

    On a rugged landscape most points are candidates, and screening more of them would not help. So
    it goes on only while its climbs find something that matters, or explain the candidates.
    """
    candidates, climbs = search.peaks.take(slice(0)), 0
    batches = max(1, starts // _BATCH)
    for batch in range(1, batches + 1):
        if search.evaluations >= allowance or climbs >= _MOST_CLIMBS:
            break
        candidates = concatenate([candidates, search.draw_candidates()])
        last = batch == batches or search.evaluations >= allowance
        while (
            len(candidates.points) >= (1 if last else _ENOUGH_CANDIDATES) and climbs < _MOST_CLIMBS
        ):
            new, before, climbs = search.climb(candidates), len(candidates.points), climbs + 1
            mattered = search.keep_samples(new)
            candidates = candidates.take(search.basins(candidates, new) < 0)
            if not mattered and len(candidates.points) > before / 2:
                return len(candidates.points) < _RARE * batch * _BATCH
    return len(candidates.points) < _RARE * batch * _BATCH


def survey(target: Target, ensembles: list[Ensemble], allowance: float, rng: Generator) -> Findings:
    """Look beyond the modes of annealed ensembles, for about `allowance` evaluations at most.

    Several clean modes are a sign that there may be more, and earn three times that allowance.
    """
    search = _Survey(target, ensembles, rng)
    # A mode that a few particles have only just entered is as easily lost as one that none has.
    uncovered = [
        _excess(each, search.peaks) > _log_evidence(each) + _UNCOVERED for each in ensembles
    ]
    search.keep_samples(search.peaks.take(np.any(uncovered, axis=0)))
    # The share of the prior that drains into a narrow mode about halves with each dimension.
    starts = min(2 ** (len(target.names) + 7), _MOST_STARTS)
    if _screen(search, starts, allowance) and len(search.peaks.points) > 1:
        _screen(search, _SECOND_PASS * starts, 3 * allowance)
    return Findings(search.samples, search.evaluations, search.n_nan)


def adopt(ensemble: Ensemble, target: Target, samples: list[State], rng: Generator) -> Ensemble:
    """Start local chains in any mode that the samples hold and the ensemble lacks."""
    limit, missing = _log_evidence(ensemble) + _UNCOVERED, []
    for sample in samples:
        uncovered = np.flatnonzero(_excess(ensemble, sample) > limit)
        if len(uncovered) > _MOST_UNCOVERED * len(sample.points):
            missing.append(sample.take(rng.choice(uncovered, annealing.LOCAL_CHAINS)))
    if not missing:
        return ensemble
    found = concatenate(missing)
    local_chains = found.take(rng.permutation(len(found.points))[: annealing.LOCAL_CHAINS])
    return annealing.equilibrate(ensemble, target, local_chains, rng)
