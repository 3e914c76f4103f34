"""One parameter's intervals across subjects."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_aarm.core.parameters import Parameter
from bayes_aarm.plots import style


@style.styled
def forest_plot(summary: pd.DataFrame, axes_of: dict[str, tuple[str, Parameter]]) -> Figure:
    """A panel for each parameter, with subjects in the order of their posterior means."""
    n = summary["subject"].nunique()
    named = n <= 30
    figure, all_axes = style.panels(
        len(axes_of), 3, width=3.4, height=1.0 + 0.14 * n if named else 3.6
    )
    for axes, (name, (label, parameter)) in zip(all_axes, axes_of.items(), strict=True):
        rows = summary[summary["parameter"] == name].sort_values("mean")
        places = np.arange(len(rows))
        mean, low, high = (rows[column].to_numpy() for column in ("mean", "hdi_low", "hdi_high"))
        for converged, colour, marker in [(True, style.BLUE, "o"), (False, style.RED, "x")]:
            chosen = (rows["converged"] == converged).to_numpy()
            axes.hlines(
                places[chosen],
                low[chosen],
                high[chosen],
                color=colour,
                linewidth=1.2 if named else 0.6,
            )
            axes.plot(
                mean[chosen], places[chosen], marker, color=colour, markersize=4 if named else 2.5
            )
        if (
            parameter.transform.low == 0
            and parameter.transform.high == np.inf
            and high.max() > 30 * low.min() > 0
        ):
            axes.set_xscale("log")
        axes.set_yticks(
            places if named else [],
            [style.literal(s[:16]) for s in rows["subject"]] if named else [],
            fontsize=7,
        )
        axes.set(xlabel=label, ylabel="" if named else "Subjects, sorted")
    crossed = "" if summary["converged"].all() else " Orange crosses did not converge."
    figure.suptitle(f"Posterior means and 95% HDIs.{crossed}")
    return figure
