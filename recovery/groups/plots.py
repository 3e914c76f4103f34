"""Figures of studies with many simulated groups."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_aarm.plots import style


@style.styled
def recovered_plot(scores: pd.DataFrame) -> Figure:
    groups = list(scores.groupby("quantity", sort=False))
    figure, all_axes = style.panels(len(groups), 4, width=2.8, height=2.2)
    for axes, (name, unsorted) in zip(all_axes, groups, strict=True):
        rows = unsorted.sort_values("mean")
        places, colours = np.arange(len(rows)), np.where(rows["covered"], style.BLUE, style.RED)
        axes.vlines(places, rows["hdi_low"], rows["hdi_high"], list(colours), linewidth=0.9)
        axes.scatter(places, rows["mean"], c=colours, s=8)
        axes.axhline(rows["truth"].mean(), color="k", linewidth=0.9)
        axes.set(xticks=[], xlabel="Simulated groups", title=style.literal(name))
    figure.suptitle("Orange intervals miss the truth", fontsize=9)
    return figure


@style.styled
def power_plot(table: pd.DataFrame) -> Figure:
    groups = list(table.groupby("parameter", sort=False))
    figure, all_axes = style.panels(len(groups), 2, width=5.0, height=3.4)
    sizes = table["people"].unique()
    for axes, (name, rows) in zip(all_axes, groups, strict=True):
        effect, lines = rows["effect"].iloc[0], list(rows.groupby("trials"))
        axes.axhline(0.8 if effect else 0.05, color="k", linestyle=":", linewidth=0.8)
        for k, (trials, line) in enumerate(lines):
            aside = 0.012 * (np.ptp(sizes) or 1) * (k - (len(lines) - 1) / 2)
            axes.errorbar(
                line["people"] + aside,
                line["power"],
                [line["power"] - line["power_low"], line["power_high"] - line["power"]],
                marker="os^Dv"[k % 5],
                color=style.colour(k),
                capsize=2,
                label=f"{trials} trials",
            )
        axes.set(
            xticks=sizes,
            ylim=(-0.03, 1.03),
            xlabel="People, in all",
            ylabel="Chance of detection" if effect else "Chance of a false alarm",
            title=style.literal(f"An effect of {effect:g} on {name}"),
        )
        axes.legend()
    return figure
