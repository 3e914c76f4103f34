"""The data beside simulations of them, as sums that can be pooled and drawn."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from samplers.base.target import Array

_HIDDEN_BINS = 64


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
    blocks: "Blocks | None" = None
    """Of one learner. A pool has none."""
    logs: bool = False
    """Whether the sums are of logarithms, so that what is shown are geometric means."""
    times: "Check | None" = None
    """The quantiles of response times, if the model scores them."""
    stimuli: pd.DataFrame | None = None
    """The counts of `inference/transfer.py`, if there are transfer trials."""


class Blocks(NamedTuple):
    starts: dict[str, Array]
    """For each condition, the position of each block's first trial."""
    size: int | None
    """In trials, unless they are the file's own blocks."""


def gather(tally: Tally, positions: Array, places: Array) -> Tally:
    """Add each column into the last of `places` that is not beyond its position."""
    n, place = len(positions), np.searchsorted(places, positions, side="right") - 1
    adding = sparse.csc_array((np.ones(n), place, np.arange(n + 1)), (len(places), n))
    return Tally(*((adding @ part.T).T for part in tally))


def pool(first: Check | None, second: Check) -> Check:
    """Two checks as one, in which every trial counts alike."""
    if first is None:
        return second
    step = max(first.step, second.step)
    places = np.union1d(*(each.places[:: step // each.step] for each in (first, second)))
    tallies: dict[tuple[str, str, str], Tally] = {}
    for each in (first, second):
        for key, tally in each.tallies.items():
            moved = gather(tally, each.places, places)
            tallies[key] = Tally(*np.add(moved, tallies[key])) if key in tallies else moved
    times = pool(first.times, second.times) if second.times else first.times
    counts = [each.stimuli for each in (first, second) if each.stimuli is not None]
    axis, stimuli = first.axis | second.axis, _added(counts) if counts else None
    return Check(first.title, axis, places, tallies, step, None, first.logs, times, stimuli)


def _added(counts: list[pd.DataFrame]) -> pd.DataFrame:
    """Rows with the same labels are summed. A feature that some people lack is blank for them."""
    rows = pd.concat([each.reset_index() for each in counts])
    features = dict.fromkeys(name for each in counts for name in each.index.names[:-1])
    return rows.groupby([*features, "category"], dropna=False).sum()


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


def curve(tally: Tally, places: Array, bins: int, logs: bool = False) -> Curve:
    """The data beside the replicates' median and central 95%, in up to `bins` bins."""
    if not tally.weight.any():
        return Curve(*np.empty((5, 0)))
    middles, total, weight = binned(tally, places, bins)
    with np.errstate(invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        ratio = np.exp(total / weight) if logs else total / weight
        quantile = np.nanquantile if np.isnan(ratio[1:]).any() else np.quantile  # It is slow.
        band = quantile(ratio[1:], [0.025, 0.5, 0.975], axis=0)
    return Curve(middles, ratio[0], *band)


def bins_for(result: Check) -> int:
    """About eight observations a bin, and no more bins than can be read."""
    if not result.tallies:
        return 1
    typical = max(
        np.median([np.count_nonzero(t.weight.any(axis=0)) for t in result.tallies.values()]), 1
    )
    pooled = next(iter(result.tallies.values())).weight[0].sum()
    return int(np.clip(pooled // 8, min(4, typical), 24))


def drawn(result: Check) -> dict[tuple[str, str, str], Curve]:
    """Every series as a figure shows it."""
    bins, places, logs = bins_for(result), result.places, result.logs
    return {
        key: curve(tally, places, bins if logs or tally.weight[0].any() else _HIDDEN_BINS, logs)
        for key, tally in result.tallies.items()
    }


def numbers(result: Check) -> pd.DataFrame:
    """The rows of `predictive.csv`: a figure's points, lines and bands."""
    columns = ("x", "observed", "q025", "predicted", "q975")
    tables = [
        pd.DataFrame(
            {"condition": condition, "measure": panel, "series": series}
            | dict(zip(columns, each, strict=True))
        )
        for (condition, panel, series), each in sorted(drawn(result).items())
    ]
    tables = tables or [pd.DataFrame(columns=["condition", "measure", "series", *columns])]
    tables += [numbers(result.times)] if result.times and result.times.tallies else []
    # Rounding hides the order in which subjects were pooled.
    return pd.concat(tables, ignore_index=True).round(6)


def totals(result: Check) -> pd.DataFrame:
    """The rows of `checks.csv`: each observed series over all trials of a condition."""
    columns = ["condition", "measure", "series", "observed", "q025", "predicted", "q975"]
    rows = [
        (*key, *np.ravel(curve(tally, each.places, 1, each.logs)[1:]))
        for each in filter(None, (result, result.times))
        for key, tally in sorted(each.tallies.items())
        if tally.weight[0].any()
    ]
    return pd.DataFrame(rows, columns=columns)[[*columns[:4], "predicted", "q025", "q975"]]


def misses(result: Check) -> str:
    """For each panel of data, how many of the plotted points lie outside their 95% band."""
    found: dict[str, Array] = {}
    for (_, panel, _), each in drawn(result).items():
        if seen := np.isfinite(each.observed).sum():
            outside = np.sum((each.observed < each.low) | (each.observed > each.high))
            found[panel] = found.get(panel, 0) + np.array([outside, seen])
    return "; ".join(f"{panel.lower()} {n} of {total}" for panel, (n, total) in found.items())
