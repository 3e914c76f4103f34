"""Figures of a group's fit."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayes_aarm.core.parameters import Parameter
from bayes_aarm.plots import style
from bayes_aarm.plots.contours import draw_contours
from bayes_aarm.plots.style import BLUE
from samplers.base.target import Array


class Marginal(NamedTuple):
    """One quantity of a corner plot."""

    label: str
    draws: Array
    log_prior: Callable[[Array], Array] | None
    support: tuple[float, float] = (-np.inf, np.inf)
    parameter: Parameter | None = None
    """With one, the axis is labelled in its natural units."""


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


def _limits(marginal: Marginal) -> tuple[float, float]:
    low, high = np.quantile(marginal.draws, [0.001, 0.999])
    margin = 0.25 * (high - low) or 1e-3
    return max(low - margin, marginal.support[0]), min(high + margin, marginal.support[1])


def _ticks(axes: Axes, which: str, marginal: Marginal) -> None:
    axis = axes.xaxis if which == "x" else axes.yaxis
    if marginal.parameter is None:
        axis.set_major_locator(MaxNLocator(3, prune="both"))
    else:
        style.natural_ticks(axis, marginal.parameter, *_limits(marginal))
    axis.set_label_text(marginal.label)


@style.styled
def group_corner_plot(marginals: Sequence[Marginal], heading: str) -> Figure:
    n = len(marginals)
    side = max(1.15 * n + 1.2, 5.5)
    figure = style.new_figure(side, side, layout=None)
    top = 0.985 if n > 1 else 0.8
    grid = figure.add_gridspec(
        n, n, left=1.1 / side, bottom=1.05 / side, right=0.985, top=top, wspace=0.07, hspace=0.07
    )
    for row, y in enumerate(marginals):
        for column, x in enumerate(marginals[: row + 1]):
            axes = figure.add_subplot(grid[row, column])
            if row == column:
                heights, edges = np.histogram(x.draws, 40, _limits(x), density=True)
                axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.6)
                places = np.linspace(*_limits(x), 120)[1:-1]
                if x.log_prior:
                    axes.plot(places, np.exp(x.log_prior(places)), "k:")
                axes.set_ylim(bottom=0)
                axes.spines["left"].set_visible(False)
            else:
                draw_contours(axes, x.draws, y.draws, [_limits(x), _limits(y)])
            axes.set(xticks=[], yticks=[])
            axes.xaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_major_formatter("{x:g}")
            if column == 0 < row:
                _ticks(axes, "y", y)
                axes.set_ylim(*_limits(y))
            if row == n - 1:
                _ticks(axes, "x", x)
                axes.tick_params(axis="x", labelrotation=45)
            axes.set_xlim(*_limits(x))
    figure.align_labels()
    key = [
        Patch(color=BLUE, alpha=0.6, label="posterior (contours: 50, 80, 95%)"),
        Line2D([], [], color="k", linestyle=":", label="prior"),
    ]
    size = 11 if n > 4 else 8
    figure.legend(
        handles=key,
        loc="upper right",
        title=style.literal(heading),
        fontsize=size,
        title_fontsize=size + 1,
        alignment="left",
    )
    return figure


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
def left_out_plot(ranking: pd.DataFrame) -> Figure:
    """Each candidate's distance from the best, with one and two standard errors."""
    figure = style.new_figure(8, 1.3 + 0.36 * len(ranking))
    axes, places = figure.add_subplot(), np.arange(len(ranking))
    delta, error = ranking["delta_elpd"], ranking["delta_se"]
    axes.axvline(0, color="k", linewidth=0.8, linestyle=":")
    for reach, width in [(2, 1.0), (1, 3.0)]:
        axes.hlines(places, delta - reach * error, delta + reach * error, BLUE, linewidth=width)
    axes.plot(delta, places, "o", color="k", markersize=4)
    marks = np.select(
        [~ranking["converged"], ranking["unreliable"] > 0], ["\nNOT CONVERGED", "\nUNRELIABLE"], ""
    )
    labels = zip(ranking["label"], marks, strict=True)
    axes.set_yticks(places, [style.literal(label[:70]) + mark for label, mark in labels])
    axes.set(
        ylim=(len(ranking) - 0.4, -0.6), xlabel="elpd behind the best, ± 1 and 2 standard errors"
    )
    return figure
