"""Figures of a model comparison."""

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from bayes_aarm.plots import style
from bayes_aarm.plots.matrix import draw_matrix


@style.styled
def ranking_plot(ranking: pd.DataFrame, delta: str, score: str) -> Figure:
    """Each model's distance from the best, with one and two standard errors."""
    figure = style.new_figure(8, 1.3 + 0.24 * len(ranking))
    axes, places = figure.add_subplot(), np.arange(len(ranking))
    gap = ranking[delta]
    error = np.hypot(ranking["delta_se"].fillna(0), ranking.get("search_se", 0))
    colours = [style.BLUE if close else "0.6" for close in ranking["contender"]]
    axes.axvline(0, color="k", linewidth=0.8, linestyle=":")
    for reach, width in [(2, 1.0), (1, 3.0)]:
        axes.hlines(places, gap - reach * error, gap + reach * error, colours, linewidth=width)
    axes.plot(gap, places, "o", color="k", markersize=4)
    labels = [
        style.literal(row["label"][:70])
        + (
            " (UNRELIABLE)" * bool(row.get("unreliable"))
            if row.get("converged", True)
            else " (NOT CONVERGED)"
        )
        for row in ranking.to_dict("records")
    ]
    axes.set_yticks(places, labels)
    axes.set_ylim(len(ranking) - 0.4, -0.6)
    axes.set_xlabel(f"{score} behind the best, ± 1 and 2 standard errors")
    axes.set_title("Blue: the best, and those that cannot be told from it")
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
