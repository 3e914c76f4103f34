"""Corner plots and traces."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from bayes_aarm.core.parameters import Parameter, Space
from bayes_aarm.plots import style
from bayes_aarm.plots.style import BLUE, RED
from samplers.analysis import arviz_calls
from samplers.base.draws import Draws
from samplers.base.target import Array

Columns = Mapping[str, Array]
_CORNER: dict[str, Any] = {
    "bins": 30,
    "color": BLUE,
    "truth_color": RED,
    "levels": (0.5, 0.8, 0.95),
    "smooth": 0.7,
    "fill_contours": True,
    "plot_datapoints": False,
    "plot_density": False,
    "quiet": True,
    "max_n_ticks": 0,  # Ours are in natural units.
}


class Marginal(NamedTuple):
    """One quantity of a corner plot."""

    label: str
    draws: Array
    log_prior: Callable[[Array], Array] | None
    support: tuple[float, float] = (-np.inf, np.inf)
    parameter: Parameter | None = None
    """With one, the axis is labelled in its natural units."""
    truth: float | None = None

    @property
    def limits(self) -> tuple[float, float]:
        ends = [
            *np.quantile(self.draws, [0.001, 0.999]),
            *([] if self.truth is None else [self.truth]),
        ]
        margin = 0.12 * (max(ends) - min(ends)) or 1e-3  # A column can be constant.
        return max(min(ends) - margin, self.support[0]), min(max(ends) + margin, self.support[1])

    def mark(self, axis: Axis) -> None:
        if self.parameter is None:
            axis.set_major_locator(MaxNLocator(3, prune="both"))
            axis.set_major_formatter(ScalarFormatter())
        else:
            style.natural_ticks(axis, self.parameter, *self.limits)
        axis.set_tick_params(labelrotation=45)
        axis.set_visible(True)

    def overlay_prior(self, axes: Axes) -> None:
        """On the scale of the histogram that is there, whatever its bins."""
        if self.log_prior:
            outline = axes.patches[0].get_path().vertices if axes.patches else None
            x, y = (axes.lines[0].get_xydata() if outline is None else outline).T  # type: ignore[union-attr]
            places = np.linspace(*self.limits, 120)[1:-1]
            with np.errstate(all="ignore"):
                heights = np.trapezoid(y, x) * np.exp(self.log_prior(places))
            axes.plot(places, heights, "k:", scaley=False)


@style.styled
def corner_plot(marginals: Sequence[Marginal], heading: str, **options: Any) -> Figure:
    """Drawn by `corner.corner`, which takes the `options`, with each prior overlaid."""
    arviz_calls.load()  # corner imports it, and less carefully.
    import corner

    n, known = len(marginals), any(each.truth is not None for each in marginals)
    side = max(1.15 * n + 1.2, 5.5)
    figure, grid = style.triangle(n, side)
    given: dict[str, Any] = {
        "no_fill_contours": not options,  # A white layer, which only hides what options may add.
        "range": [each.limits for each in marginals],
        "labels": [each.label for each in marginals],
        "truths": [each.truth for each in marginals] if known else None,
    }
    options = _CORNER | given | options
    draws, truths = np.column_stack([each.draws for each in marginals]), options["truths"]
    corner.corner(draws, fig=figure, **options | {"truths": truths if n > 1 else None})
    if n == 1 and truths is not None:  # corner fails to mark a lone parameter.
        grid[0, 0].axvline(truths[0], color=options["truth_color"])
    top = 1 - (1.1 if n == 1 else 0.4 if options.get("show_titles") else 0.1) / side
    figure.subplots_adjust(1.2 / side, 1.2 / side, 0.985, top)
    for axes in grid.flat:  # An axis without ticks or a label still takes time to draw.
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
    offset = -0.62 * n / (side - 1.3)
    for k, marginal in enumerate(marginals):
        marginal.overlay_prior(grid[k, k])
        marginal.mark(grid[-1, k].xaxis)
        grid[-1, k].xaxis.set_label_coords(0.5, offset)
        if k:
            marginal.mark(grid[k, 0].yaxis)
            grid[k, 0].yaxis.set_label_coords(offset, 0.5)
    _add_key(figure, heading, options, 11 if n > 4 else 8)
    return figure


def _add_key(figure: Figure, heading: str, options: Mapping[str, Any], size: int) -> None:
    levels = ", ".join(f"{level:.0%}" for level in options["levels"])
    key = [
        Patch(color=options["color"], alpha=0.6, label=f"posterior (contours: {levels})"),
        Line2D([], [], color="k", linestyle=":", label="prior"),
    ]
    if options["truths"] is not None:
        key.append(Line2D([], [], color=options["truth_color"], marker="s", label="true value"))
    heading = "\n".join(
        textwrap.fill(line, 3 * size, break_long_words=False) for line in heading.splitlines()
    )
    title = {"title": style.literal(heading), "title_fontsize": size + 1, "alignment": "left"}
    figure.legend(handles=key, loc="upper right", fontsize=size, **title)


@style.styled
def trace_plot(
    space: Space, columns: Columns, draws: Draws, statistics: Mapping[str, Any], heading: str
) -> Figure:
    labels, owners = style.labels(space), space.owners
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
        if axes in all_axes[-2:]:
            axes.set_xlabel("Kept draw")
        else:
            axes.set_xticks([])
        title = name  # The log posterior's ticks can be too long to leave room for a label.
        if name in owners:
            axes.set_ylabel(labels.get(name, name))
            axes.yaxis.set_label_coords(-0.13, 0.5)
            style.natural_ticks(axes.yaxis, owners[name], *axes.get_ylim())
            title = "R-hat {r_hat:.3f}, ESS {ess_bulk:,.0f}".format_map(statistics[name])
        # Without y, Matplotlib measures the whole panel to place the title.
        axes.set_title(title, loc="right", fontsize=8, pad=2, y=1)
    figure.suptitle(
        style.literal(heading).replace("\n", ", ")
        + f" (one colour for each {'ensemble' if several else 'chain'})"
    )
    return figure
