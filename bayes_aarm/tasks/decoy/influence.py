"""Influence maps: how the decoy's place shifts the preference between A and B."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.ndimage import uniform_filter

from bayes_aarm.core.data import BLANK, Counts
from bayes_aarm.tasks.decoy.choices import A, B, Choices, D
from samplers.base.target import Array

SIZE = 10
TARGETS = np.array([[0.8, 0.3], [0.3, 0.8]])
BOXES = {
    "attraction": np.s_[2:7, 0:2],
    "compromise": np.s_[7:10, 0:2],
    "similarity": np.s_[2:5, 5:8],
    "repulsion": np.s_[8:10, 3:8],
}
"""The cells, by attribute 1 and attribute 2, whose decoys define each effect for A."""
_ON_TARGET = 0.95  # Of the trials, which leaves room for a few catch trials.
ALIKE = 0.99 / SIZE  # Options count as the same if they are less than a cell apart.


def grid_design(ranked: bool, n: int, rng: Generator) -> Choices:
    """A and B as in the paper, and a decoy that visits each cell once in every hundred trials."""
    cells = rng.permuted(np.tile(np.arange(SIZE**2), (-(-n // SIZE**2), 1)), axis=1).ravel()[:n]
    options = np.empty((n, 3, 2))
    options[:, :D], options[:, D] = TARGETS, (np.column_stack(np.divmod(cells, SIZE)) + 1) / SIZE
    return Choices(
        subject="simulated",
        trial=np.arange(1, n + 1),
        options=options,
        available=np.ones((n, 3), int),
        choice=np.full(n, A),
        second=np.full(n, B if ranked else BLANK),
    )


def oriented(data: Choices) -> tuple[Choices, Array]:
    """The data with A as the better on attribute 1 wherever A and B trade off, and those changed.

    Labs often use a and b for places on the screen. A map would then pool opposite trials.
    """
    lead = data.options[:, A] - data.options[:, B]
    swapped = (lead[:, 0] < 0) & (lead[:, 1] > 0)
    order = np.where(swapped[:, None], [B, A, D], [A, B, D])
    trials = np.arange(len(data))

    def renamed(responses: Array) -> Array:
        return np.where(responses == BLANK, BLANK, order[trials, responses])

    return replace(
        data,
        options=data.options[trials[:, None], order],
        available=data.available[trials[:, None], order],
        choice=renamed(data.choice),
        second=renamed(data.second),
        target=None if data.target is None else renamed(data.target),
    ), swapped


def cell_sums(data: Choices, values: Array) -> Array:
    """The sum of the trials' values in each cell of the decoy, by attribute 1 and 2."""
    places = SIZE * data.options[data.has_decoy, D]
    cells = np.clip(np.floor(places + 0.5 + 1e-9).astype(int) - 1, 0, SIZE - 1)
    return np.bincount(cells @ [SIZE, 1], values[data.has_decoy], SIZE**2).reshape(SIZE, SIZE)


def cell_shares(data: Choices, counts: Counts) -> Array:
    """The share in each cell of the decoy. NaN where it is empty."""
    hits, total = (cell_sums(data, part) for part in counts)
    return np.divide(hits, total, out=np.full((SIZE, SIZE), np.nan), where=total > 0)


def pairs_vary(people: list[Choices]) -> bool:
    """Whether a cell of a plain map would pool trials with different options A and B."""
    pairs = np.concatenate([data.options[data.has_decoy, :D] for data in people])
    usual = np.abs(pairs - np.median(pairs, axis=0)).max(axis=(1, 2)) < ALIKE
    return bool(usual.mean() < _ON_TARGET)


def relative_to_pair(data: Choices) -> Choices:
    """Each trial stretched so that A and B lie at `TARGETS`. They must be `oriented`.

    A trial on which they do not trade off cannot be placed, and loses its decoy.
    """
    a, b, decoy = data.options.transpose(1, 0, 2)
    placed = data.has_decoy & (np.prod(a - b, axis=1) < 0)
    options = np.full(data.options.shape, np.nan)
    options[:, :D] = TARGETS
    along = (decoy - b)[placed] / (a - b)[placed]
    options[placed, D] = np.clip(TARGETS[B] + along * (TARGETS[A] - TARGETS[B]), 1 / SIZE, 1)
    return replace(data, options=options, available=data.available * ~np.isnan(options[..., 0]))


def group_mean(maps: Array) -> Array:
    return np.ma.masked_invalid(maps).mean(axis=0).filled(np.nan)


def smoothed(maps: Array) -> Array:
    """As for the published statistics: empty cells take the group's mean, then a 3 × 3 box.

    The box leaves out cells that are empty for everyone, as some are in half of a small study.
    """
    filled = np.where(np.isnan(maps), group_mean(maps), maps)
    total, share = (
        uniform_filter(part, size=(1, 3, 3), mode="nearest")
        for part in (np.nan_to_num(filled), 1.0 - np.isnan(filled))
    )
    return np.divide(total, share, out=np.full(maps.shape, np.nan), where=share > 0.05)


def fits_the_grid(subjects: list[Choices], maps: Array) -> str | None:
    """Why the published statistics cannot be computed, or None if they can."""
    if empty := int(np.isnan(group_mean(maps)).sum()):
        return f"{empty} of the grid's {SIZE**2} cells have no decoy"
    pairs = np.concatenate(
        [data.options[~np.isnan(data.options[:, D, 0]), :D] for data in subjects]
    )
    on_target = np.isclose(pairs, TARGETS, atol=0.5 / SIZE).all(axis=(1, 2)).mean()
    if on_target < _ON_TARGET:
        return f"A and B are not at (0.8, 0.3) and (0.3, 0.8) on {1 - on_target:.0%} of the trials"
    return None


def box_effects(maps: Array) -> pd.DataFrame:
    """For each map, the mean in each effect's box less the mean in the transposed box."""
    gaps = maps - maps.transpose(0, 2, 1)
    return pd.DataFrame(
        {name: gaps[(slice(None), *box)].mean(axis=(1, 2)) for name, box in BOXES.items()}
    )


def decoy_kinds(target: Array, rival: Array, decoy: Array) -> dict[str, Array]:
    """The trials whose decoy is of each kind for `target`, by the geometry of the boxes."""

    def dominates(better: Array, worse: Array) -> Array:
        return np.all(better >= worse, axis=1) & np.any(better > worse, axis=1)

    trade_off = np.prod(target - rival, axis=1) < 0
    direction = np.sign(target - rival)
    unranked = ~np.any(
        [dominates(one, decoy) | dominates(decoy, one) for one in (target, rival)], axis=0
    )
    between = np.all(direction * (decoy - rival) > 0, axis=1) & np.all(
        direction * (target - decoy) > 0, axis=1
    )
    with np.errstate(all="ignore"):
        near_rival = np.sum((decoy - rival) / (target - rival), axis=1) < 1
    kinds = {
        "attraction": dominates(target, decoy) & ~dominates(rival, decoy),
        "compromise": unranked & np.all(direction * (decoy - target) > 0, axis=1),
        "similarity": between & near_rival,
        "repulsion": dominates(decoy, target) & ~dominates(decoy, rival),
    }
    return {name: trials & trade_off for name, trials in kinds.items()}


class Components(NamedTuple):
    explained: Array
    maps: Array


def components(maps: Array, centred: bool) -> Components:
    """The SVD of people's maps. Centring removes each person's overall lean to A or B."""
    rows = maps.reshape(len(maps), -1)
    rows = rows - centred * rows.mean(axis=1, keepdims=True)
    loadings, sizes, patterns = np.linalg.svd(rows, full_matrices=False)
    patterns *= np.where(loadings.sum(axis=0) < 0, -1, 1)[
        :, None
    ]  # So that the typical person loads positively.
    return Components(sizes**2 / (np.sum(sizes**2) or np.nan), patterns.reshape(-1, SIZE, SIZE))
