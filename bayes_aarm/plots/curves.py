"""Learning curves, with the conditions overlaid."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_aarm.plots import style

_MARKERS = "os^DvP<>"
_MOST_FEATURES = 8


def _overlay(axes: Axes, rows: pd.DataFrame, conditions: list[str], size: float) -> None:
    for index, condition in enumerate(conditions):
        own, colour = rows[rows["condition"] == condition], style.colour(index)
        axes.fill_between(own["block"], own["q025"], own["q975"], color=colour, alpha=0.18, lw=0)
        axes.plot(own["block"], own["predicted"], color=colour)
        if own["observed"].notna().any():
            axes.errorbar(
                own["block"],
                own["observed"],
                own["observed_se"].fillna(0),
                fmt=_MARKERS[index],
                color=colour,
                markersize=size,
                elinewidth=0.6,
                label=f"{style.literal(condition or 'everyone')} (n = {own['n_subjects'].max()})",
            )
    trials = rows["block_trials"].iloc[0]
    axes.set(xlabel=f"Block of {trials:.0f} trials" if pd.notna(trials) else "Block")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


@style.styled
def curves_plot(table: pd.DataFrame, heading: str) -> Figure:
    """From the rows of `curves.csv`: accuracy on top, then a row of panels for each measure."""
    every = list(dict.fromkeys(table["condition"]))
    conditions = every[: len(_MARKERS)]
    # What was observed comes before hidden states.
    seen = table.groupby("measure", sort=False)["observed"].count() > 0
    measures = list(seen.sort_values(ascending=False, kind="stable").index)
    heights = [3.6, *[2.1] * (len(measures) - 1)]
    figure = style.new_figure(8.5, sum(heights) + 0.5)
    grid = figure.add_gridspec(len(measures), 1, height_ratios=heights)
    for row, measure in enumerate(measures):
        rows = table[table["measure"] == measure]
        names = list(dict.fromkeys(rows["series"]))[:_MOST_FEATURES]
        panels = grid[row].subgridspec(1, len(names)).subplots(sharey=True, squeeze=False)[0]
        for axes, name in zip(panels, names, strict=True):
            _overlay(axes, rows[rows["series"] == name], conditions, 2.5 if row else 4)
            if len(names) > 1:
                axes.set_title(style.literal(name))
        panels[0].set_ylabel(measure)
        if measure.endswith(" share"):
            panels[0].set_ylim(-0.03, 1.03)
    if figure.axes[0].get_legend_handles_labels()[0]:
        style.legend_above(figure.axes[0])
    more = f" (the first {len(conditions)} of {len(every)} conditions)" if every[8:] else ""
    figure.suptitle(
        f"{style.literal(heading)}{more}\npoints: data, with standard errors; lines and bands: "
        "the model's median and 95% interval",
        fontsize=9,
    )
    return figure
