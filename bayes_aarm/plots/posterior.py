"""Corner plots and traces."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.stats import gaussian_kde

from bayes_aarm.core.parameters import Parameter, Space
from bayes_aarm.plots import style
from bayes_aarm.plots.contours import draw_contours
from bayes_aarm.plots.style import BLUE, RED
from samplers.base.draws import Draws
from samplers.base.target import Array

Columns = Mapping[str, Array]
_MOST_COLUMNS = 16


def _limits(draws: Array, truth: float | None = None) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.001, 0.999])
    if truth is not None:
        low, high = min(low, truth), max(high, truth)
    margin = 0.08 * (high - low) or 1e-3  # A column can be constant.
    return low - margin, high + margin


def _prior_density(parameter: Parameter, grid: Array, sample: Array, cut: bool) -> Array:
    if cut or parameter.axis != parameter.scale:  # Then there is no formula for it on this axis.
        return gaussian_kde(sample, 0.2)(grid)
    with np.errstate(all="ignore"):
        density = np.exp(parameter.prior.log_density(grid[:, None], parameter.scale))
    return density / parameter.prior.mass_inside(parameter.scale)


@style.styled
def corner_plot(
    space: Space, draws: Columns, prior: Columns, cut: bool, truth: Columns, heading: str
) -> Figure:
    """Columns are as `Space.unbounded` gives them. `cut` says that the prior lost a region."""
    true = {name: float(column[0]) for name, column in truth.items()}
    informed = sorted(draws, key=lambda name: draws[name].var() / prior[name].var())
    names = [name for name in draws if name in informed[:_MOST_COLUMNS]]
    labels, owners, n = style.labels(space), style.owners(space), len(names)
    limits = {name: _limits(draws[name], true.get(name)) for name in names}

    side = max(1.1 * n + 1.1, 5.5)
    figure = style.new_figure(side, side, layout=None)
    grid = figure.add_gridspec(
        n, n, left=0.95 / side, bottom=0.9 / side, right=0.985, top=0.985, wspace=0.07, hspace=0.07
    )
    for row, y in enumerate(names):
        for column, x in enumerate(names[: row + 1]):
            axes: Axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
            if x == y:
                heights, edges = np.histogram(draws[x], 40, limits[x], density=True)
                axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.6)
                places = np.linspace(*limits[x], 120)
                density = _prior_density(owners[x], places, prior[x], cut)
                axes.plot(places, density, "k:")
                axes.set_ylim(bottom=0)
                axes.spines["left"].set_visible(False)
                if true:
                    axes.axvline(true[x], color=RED)
            else:
                draw_contours(axes, draws[x], draws[y], [limits[x], limits[y]])
                if true:
                    axes.plot(true[x], true[y], "x", color="k", markersize=7, markeredgewidth=1.8)
                if column == 0:
                    style.natural_ticks(axes.yaxis, owners[y], *limits[y])
                    axes.set_ylabel(labels[y], fontsize=11)
                    axes.yaxis.set_label_coords(-0.62 / ((side - 1.1) / n), 0.5)
                axes.set_ylim(*limits[y])
            if row == n - 1:
                style.natural_ticks(axes.xaxis, owners[x], *limits[x])
                axes.tick_params(axis="x", labelrotation=45)
                axes.set_xlabel(labels[x], fontsize=11)
                axes.xaxis.set_label_coords(0.5, -0.58 / ((side - 1.1) / n))
            axes.set_xlim(*limits[x])
            # An axis without ticks or a label still takes time to draw.
            axes.xaxis.set_visible(row == n - 1)
            axes.yaxis.set_visible(column == 0 and row > 0)

    key = [
        Patch(color=BLUE, alpha=0.6, label="posterior (contours: 50, 80, 95%)"),
        Line2D([], [], color="k", linestyle=":", label="prior"),
    ]
    if true:
        key.append(
            Line2D(
                [],
                [],
                color=RED,
                marker="x",
                markeredgecolor="k",
                markeredgewidth=1.8,
                label="true value",
            )
        )
    left_out = f"\nThe {n} best informed of {len(draws)} values" if n < len(draws) else ""
    size = 11 if n > 4 else 8
    figure.legend(
        handles=key,
        loc="upper right",
        title=style.literal(heading) + left_out,
        fontsize=size,
        title_fontsize=size + 1,
        alignment="left",
    )
    return figure


@style.styled
def trace_plot(
    space: Space, columns: Columns, draws: Draws, statistics: Mapping[str, Any], heading: str
) -> Figure:
    labels, owners = style.labels(space), style.owners(space)
    series = {name: column.reshape(draws.log_prior.shape) for name, column in columns.items()}
    figure, all_axes = style.panels(len(series) + 1, 2, width=5.0, height=1.35, layout=None)
    height = figure.get_figheight()
    # Automatic layout would take longer than the drawing.
    figure.subplots_adjust(0.08, 0.5 / height, 0.99, 1 - 0.6 / height, wspace=0.2, hspace=0.3)
    shown = np.unique(np.linspace(0, draws.log_prior.shape[1] - 1, 80).astype(int))
    several = len(set(draws.ensemble)) > 1
    colours = [
        style.colour(label if several else chain) for chain, label in enumerate(draws.ensemble)
    ]
    # So that no ensemble is always on top.
    order = np.random.default_rng(0).permutation(len(colours))
    series["log posterior"] = draws.log_prior + draws.log_likelihood
    for axes, (name, chains) in zip(all_axes, series.items(), strict=True):
        lines = [np.column_stack([shown, chains[chain, shown]]) for chain in order]
        axes.add_collection(
            LineCollection(
                lines,
                colors=[colours[c] for c in order],
                linewidths=0.4,
                alpha=0.45,
            )
        )
        axes.autoscale()
        axes.margins(x=0)
        axes.set_ylabel(labels.get(name, name))
        axes.yaxis.set_label_coords(-0.13, 0.5)
        if axes in all_axes[-2:]:
            axes.set_xlabel("Kept draw")
        else:
            axes.set_xticks([])
        if name in owners:
            style.natural_ticks(axes.yaxis, owners[name], *axes.get_ylim())
            row = statistics[name]
            axes.set_title(
                f"R-hat {row['r_hat']:.3f}, ESS {row['ess_bulk']:,.0f}",
                loc="right",
                fontsize=8,
                pad=2,
                y=1,  # Without it, Matplotlib measures the whole panel to place the title.
            )
    figure.suptitle(
        style.literal(heading).replace("\n", ", ")
        + f" (one colour for each {'ensemble' if several else 'chain'})"
    )
    return figure
