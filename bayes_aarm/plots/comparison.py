"""Figures of a model comparison."""

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from bayes_aarm.plots import style
from bayes_aarm.plots.matrix import draw_matrix


@style.styled
def totals_plot(totals: pd.DataFrame, column: str, meaning: str) -> Figure:
    """Summed scores as distances from the best, with a panel for each memory if all have one."""
    memories = totals["memory"].fillna("")  # A rival has none.
    crossed = memories.nunique() > 1 and memories.ne("").all()
    crossed = crossed and not totals.duplicated(["model", "memory"]).any()
    groups = list(totals.groupby("memory", sort=False)) if crossed else [("", totals)]
    names = list(dict.fromkeys(totals["model" if crossed else "label"]))
    figure, all_axes = style.panels(
        len(groups), 2, width=4.8 if crossed else 6.5, height=0.27 * len(names) + 1.0
    )
    widest = totals[column][np.isfinite(totals[column])].max() or 1.0
    for axes, (memory, rows) in zip(all_axes, groups, strict=True):
        places = [names.index(name) for name in rows["model" if crossed else "label"]]
        bars = axes.barh(places, rows[column].clip(upper=widest), color=style.BLUE)
        axes.bar_label(
            bars,
            [
                "0 (best)" if value == 0 else f"{value:,.{int(value < 100)}f}"
                for value in rows[column]
            ],
            padding=3,
            fontsize=8,
        )
        axes.set_yticks(range(len(names)), map(style.literal, names))
        axes.set(
            xlim=(0, 1.17 * widest),
            ylim=(len(names) - 0.4, -0.6),
            xlabel=meaning,
            title=f"Memory: {memory}" if memory else "",
        )
    return figure


@style.styled
def subjects_plot(distances: pd.DataFrame, meaning: str) -> Figure:
    """Each subject's distance from their own best model, (subjects, models)."""
    table = distances.loc[distances.apply(np.argmin, axis=1).sort_values(kind="stable").index].T
    figure = style.new_figure(9, 0.17 * len(table) + 1.6)
    axes = figure.add_subplot()
    image = axes.imshow(
        table.clip(upper=20),
        aspect="auto",
        cmap="viridis_r",
        norm=PowerNorm(0.6, 0, 20),
        interpolation="nearest",
    )
    figure.colorbar(image, label=meaning, extend="max")
    axes.set_yticks(range(len(table)), map(style.literal, table.index), fontsize=8)
    named = table.shape[1] <= 80
    axes.set_xticks(
        range(table.shape[1] * named),
        [style.literal(s[:12]) for s in table.columns if named],
        rotation=90,
        fontsize=6,
    )
    axes.set_xlabel("Subjects, grouped by their best model")
    return figure


@style.styled
def confusion_plot(shares: pd.DataFrame) -> Figure:
    """How often each model won, (true models, fitted models)."""
    size = min(0.6 * len(shares), 9)
    figure = style.new_figure(size + 4.0, size + 2.6)
    axes = figure.add_subplot()
    table = shares.rename(index=style.literal, columns=style.literal)
    draw_matrix(axes, table, "Share of simulated subjects", ".2f", cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Best model", ylabel="True model")
    return figure
