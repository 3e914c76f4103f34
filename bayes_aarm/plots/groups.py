"""Figures of a group's fit."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from bayes_aarm.core.parameters import Parameter
from bayes_aarm.plots import style
from bayes_aarm.plots.style import BLUE
from samplers.base.target import Array


class People(NamedTuple):
    """Everyone's estimate of one parameter, on its unconstrained scale."""

    label: str
    parameter: Parameter | None
    quantiles: Array
    """(3, people) at 2.5, 50 and 97.5%."""
    expected: Array
    """(people,) what the group's mean and effects predict."""
    sd: float
    shrinkage: Array
    """(people,) from 0, for their own data alone, to 1, for the group alone."""
    cells: Array
    """(people,) the label of each one's condition, which may be empty."""


@style.styled
def shrinkage_plot(panels: Sequence[People], heading: str) -> Figure:
    """Each person's interval over the group's distribution, coloured by how much they borrow."""
    figure, all_axes = style.panels(len(panels), 3, width=3.5, height=3.0)
    colours = ScalarMappable(Normalize(0, 1), "viridis")
    for axes, people in zip(all_axes, panels, strict=True):
        # A covariate gives everyone an expected value of their own, and a factor a few.
        order = np.lexsort([people.quantiles[1], people.expected.round(9), people.cells])
        (low, middle, high), expected = people.quantiles[:, order], people.expected[order]
        places, reach = np.arange(len(order)), 1.96 * people.sd
        edges, stepped = np.repeat(places, 2) + np.tile([-0.5, 0.5], len(order)), expected.repeat(2)
        axes.fill_between(edges, stepped - reach, stepped + reach, color="0.92", linewidth=0)
        axes.plot(edges, stepped, color="k", linewidth=0.8)
        own = colours.to_rgba(people.shrinkage[order])
        axes.vlines(
            places, low, high, colors=list(own), linewidth=min(60 / len(order), 1.5), alpha=0.7
        )
        axes.scatter(places, middle, c=own, s=min(600 / len(order), 14), zorder=3)
        if people.parameter:
            style.natural_ticks(axes.yaxis, people.parameter, *axes.get_ylim(), n=4)
        cells = [cell for cell in np.unique(people.cells) if cell]
        middles = [places[people.cells[order] == cell].mean() for cell in cells]
        slant = 30 if sum(map(len, cells)) > 36 else 0
        axes.set_xticks(middles, [style.literal(cell[:16]) for cell in cells], rotation=slant)
        axes.set(xlabel="People, sorted", ylabel=people.label)
    figure.colorbar(colours, ax=all_axes, label="Shrinkage", shrink=min(1, 4 / len(panels)))
    figure.suptitle(
        f"{style.literal(heading)}\nMedians and 95% intervals. Grey: 95% of the population",
        fontsize=9,
    )
    return figure


@style.styled
def contrasts_plot(table: pd.DataFrame, labels: Mapping[str, str], heading: str) -> Figure:
    """The rows of `contrasts.csv`, with a panel for each parameter."""
    groups = list(table.groupby("parameter", sort=False))
    most = max(len(rows) for _, rows in groups)
    figure, all_axes = style.panels(len(groups), 2, width=5.2, height=1.2 + 0.24 * min(most, 100))
    for axes, (name, rows) in zip(all_axes, groups, strict=True):
        places = np.arange(len(rows))
        axes.axvline(0, color="k", linewidth=0.8, linestyle=":")
        axes.hlines(places, rows["hdi_low"], rows["hdi_high"], color=BLUE)
        axes.plot(rows["mean"], places, "o", color=BLUE, markersize=4)
        names = rows["predictor"] + ": " + rows["contrast"]
        axes.set_yticks(places, [style.literal(each[:48]) for each in names])
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=labels[str(name)])
    figure.suptitle(f"{style.literal(heading)}\nPosterior means and 95% HDIs", fontsize=9)
    return figure


@style.styled
def classes_plot(
    chances: pd.DataFrame, shares: pd.DataFrame, conditions: Sequence[str], heading: str
) -> Figure:
    """Each person's classes as a stacked bar, by their condition, and the rows of `shares.csv`."""
    figure = Figure(figsize=(10, 3.4 + 0.2 * min(len(shares), 60)), layout="constrained")
    people, below = figure.subplots(2, 1, height_ratios=[2, 0.4 + 0.2 * min(len(shares), 60)])
    colours = {name: f"C{k}" for k, name in enumerate(chances)}
    cells, labels = pd.factorize(np.array(conditions), sort=True)
    order = np.lexsort([*(-chances.to_numpy().round(1).T[::-1]), cells])
    sorted_, edges = chances.iloc[order], np.arange(len(order) + 1) - 0.5
    for name, top in sorted_.cumsum(axis=1).items():
        own = {"color": colours[name], "label": style.literal(textwrap.fill(str(name)[:120], 32))}
        people.stairs(top, edges, baseline=top - sorted_[name], fill=True, **own)
    for edge in np.flatnonzero(np.diff(cells[order])):
        people.axvline(edge + 0.5, color="k", linewidth=1)
    ids = [style.literal(each[:12]) for each in sorted_.index] * (len(order) <= 80)
    people.set_xticks(range(len(ids)), ids, rotation=90, fontsize=6)
    people.set(xlim=edges[[0, -1]], ylim=(0, 1), xlabel="People", ylabel="Probability")
    middles = [np.flatnonzero(cells[order] == k).mean() for k in range(len(labels))]
    named = [style.literal(label[:30]) for label in labels]
    people.secondary_xaxis("top").set_xticks(middles, named, fontsize=7)
    people.legend(loc="upper left", bbox_to_anchor=(1, 1))
    places, own = np.arange(len(shares)), shares["class"].map(colours).tolist()
    below.hlines(places, shares["q025"], shares["q975"], colors=own)
    below.scatter(shares["mean"], places, c=own, s=16)
    names = shares["class"].str[:70] + ", " + shares["condition"].replace("", "everyone").str[:30]
    below.set_yticks(places, list(map(style.literal, names)))
    below.set(xlim=(0, 1), ylim=(len(places) - 0.4, -0.6), xlabel="Share, with 95% interval")
    figure.suptitle(style.literal(heading), fontsize=9)
    return figure
