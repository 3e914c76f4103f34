"""The data beside simulations of them, as sums that can be pooled and drawn."""

import warnings
from typing import NamedTuple

import numpy as np

from samplers.base.target import Array


class Tally(NamedTuple):
    """Sums at each place on the axis. Row 0 is the data, and the others are replicates."""

    total: Array  # (1 + replicates, places)
    weight: Array  # (1 + replicates, places)


class Check(NamedTuple):
    """Sums rather than means, so that subjects with different numbers of trials can be pooled."""

    title: str
    axis: dict[str, str]
    """What each condition is drawn against."""
    places: Array
    tallies: dict[tuple[str, str, str], Tally]
    """By condition, panel and series. A hidden state has no weight in the data's row."""
    step: int = 1
    """A power of two: how many positions each place stands for, in a very long session."""


def gather(tally: Tally, positions: Array, places: Array) -> Tally:
    """Add each column into the last of `places` that is not beyond its position."""
    sums = np.zeros((2, len(places), len(tally.total)))
    for part, into in zip(tally, sums, strict=True):
        np.add.at(into, np.searchsorted(places, positions, side="right") - 1, part.T)
    return Tally(sums[0].T, sums[1].T)


def pool(first: Check, second: Check, title: str) -> Check:
    """Two checks as one, in which every trial counts alike."""
    step = max(first.step, second.step)
    places = np.union1d(*(each.places[:: step // each.step] for each in (first, second)))
    tallies: dict[tuple[str, str, str], Tally] = {}
    for each in (first, second):
        for key, tally in each.tallies.items():
            moved = gather(tally, each.places, places)
            tallies[key] = Tally(*np.add(moved, tallies[key])) if key in tallies else moved
    return Check(title, first.axis | second.axis, places, tallies, step)


class Curve(NamedTuple):
    """A series in bins. `observed` is all NaN for a hidden state."""

    places: Array
    observed: Array
    low: Array
    middle: Array
    high: Array


def binned(tally: Tally, places: Array, bins: int) -> tuple[Array, Array, Array]:
    """The middles of up to `bins` bins, and the totals and weights in them."""
    used = tally.weight.any(axis=0)
    places, width = places[used], -(-used.sum() // bins)
    starts = np.arange(0, len(places), width)
    total, weight = (np.add.reduceat(part[:, used], starts, axis=1) for part in tally)
    return np.add.reduceat(places, starts) / np.diff(starts, append=len(places)), total, weight


def curve(tally: Tally, places: Array, bins: int) -> Curve:
    """The data beside the replicates' median and central 95%, in up to `bins` bins."""
    if not tally.weight.any():
        return Curve(*np.empty((5, 0)))
    middles, total, weight = binned(tally, places, bins)
    with np.errstate(invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        ratio = total / weight
        band = np.nanquantile(ratio[1:], [0.025, 0.5, 0.975], axis=0)
    return Curve(middles, ratio[0], *band)


def bins_for(result: Check) -> int:
    """About eight observations a bin, and no more bins than can be read."""
    typical = max(
        np.median([np.count_nonzero(t.weight.any(axis=0)) for t in result.tallies.values()]), 1
    )
    pooled = next(iter(result.tallies.values())).weight[0].sum()
    return int(np.clip(pooled // 8, min(4, typical), 24))


def misses(result: Check) -> dict[str, tuple[int, int]]:
    """For each panel of data, the plotted points outside their 95% band, and all points."""
    found: dict[str, tuple[int, int]] = {}
    for (_, panel, _), tally in result.tallies.items():
        drawn = curve(tally, result.places, bins_for(result))
        if seen := int(np.isfinite(drawn.observed).sum()):
            outside = int(np.sum((drawn.observed < drawn.low) | (drawn.observed > drawn.high)))
            before = found.get(panel, (0, 0))
            found[panel] = before[0] + outside, before[1] + seen
    return found
