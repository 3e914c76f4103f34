"""One parameter's intervals across subjects."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_aarm.core.files import natural_order
from bayes_aarm.core.parameters import Parameter
from bayes_aarm.plots import style

_MOST_CONDITIONS = 12


@style.styled
def forest_plot(summary: pd.DataFrame, axes_of: dict[str, tuple[str, Parameter]]) -> Figure:
    """A panel for each parameter, all with one order of subjects, grouped by condition."""
    people = summary.drop_duplicates("subject").sort_values(
        "condition", kind="stable", key=lambda names: names.map(lambda n: tuple(natural_order(n)))
    )
    conditions = people.groupby("condition", sort=False).size()
    grouped, named = 1 < len(conditions) <= _MOST_CONDITIONS, len(people) <= 30
    figure, all_axes = style.panels(
        len(axes_of), 3, width=3.4, height=1.0 + 0.14 * len(people) if named else 3.6
    )
    places, ends = np.arange(len(people)), conditions.cumsum().to_numpy()
    for index, (axes, (name, (label, parameter))) in enumerate(
        zip(all_axes, axes_of.items(), strict=True)
    ):
        rows = summary[summary["parameter"] == name].set_index("subject").reindex(people["subject"])
        middle, low, high = (rows[column].to_numpy() for column in ("median", "q025", "q975"))
        for converged, colour, marker in [(True, style.BLUE, "o"), (False, style.RED, "x")]:
            chosen = (rows["converged"] == converged).to_numpy()
            width, size = (1.2, 4) if named else (0.6, 2.5)
            axes.hlines(places[chosen], low[chosen], high[chosen], color=colour, linewidth=width)
            axes.plot(middle[chosen], places[chosen], marker, color=colour, markersize=size)
        positive = (parameter.transform.low, parameter.transform.high) == (0, np.inf)
        if positive and np.nanmax(high) > 30 * np.nanmin(low) > 0:
            axes.set_xscale("log")
        names = [style.literal(s[:16]) for s in people["subject"]] if named else []
        axes.set_yticks(places[: len(names)], names, fontsize=7)
        axes.set(xlabel=label, ylabel="" if named else "Subjects", ylim=(len(people) - 0.5, -0.5))
        if grouped:
            for end in ends[:-1]:
                axes.axhline(end - 0.5, color="0.6", linewidth=0.6)
            if index % 3 == 2 or index == len(axes_of) - 1:
                side = axes.secondary_yaxis("right")
                titles = [style.literal(condition[:20]) for condition in conditions.index]
                side.set_ticks(ends - conditions.to_numpy() / 2 - 0.5, titles, fontsize=8)
    crossed = "" if summary["converged"].all() else " Orange crosses did not converge."
    by = ", by condition" if grouped else ""
    figure.suptitle(f"Posterior medians and central 95% intervals{by}.{crossed}")
    return figure
