"""Figures of studies with many replicates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_aarm.core.parameters import Space
from bayes_aarm.plots import style
from bayes_aarm.plots.matrix import draw_matrix
from recovery.ranks import Uniformity


def tracking(rate: float) -> str:
    return (
        "the usual fixations"
        if np.isnan(rate)
        else f"{rate:g} fixations a trial"
        if rate
        else "no eye tracking"
    )


def _panels(
    table: pd.DataFrame, space: Space
) -> tuple[Figure, list[tuple[Axes, str, pd.DataFrame]]]:
    labels = {
        name: label
        for name, label in style.labels(space).items()
        if name in set(table["parameter"])
    }
    figure, all_axes = style.panels(len(labels), 3, width=3.2, height=2.8)
    for axes, label in zip(all_axes, labels.values(), strict=True):
        axes.set_title(label)
    return figure, [
        (axes, name, table[table["parameter"] == name])
        for axes, name in zip(all_axes, labels, strict=True)
    ]


def _kinds(
    rows: pd.DataFrame, flags: Sequence[str]
) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Replicates by how they are drawn. Those that are not typical stand out."""
    flagged, settled = rows[list(flags)].any(axis=1), rows["converged"]
    for chosen, label, colour, marker in [
        (settled & ~flagged, "typical", style.BLUE, "o"),
        (settled & flagged, " or ".join(flags), style.COLOURS[4], "^"),
        (~settled, "not converged", "k", "x"),
    ]:
        if chosen.any():
            yield (
                rows[chosen],
                {
                    "label": f"{label} ({chosen.sum()})",
                    "color": colour,
                    "marker": marker,
                    "markersize": 3.5,
                    "linestyle": "",
                },
            )


def _key(figure: Figure) -> Figure:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 4))
    return figure


@style.styled
def recovered_plot(scores: pd.DataFrame, space: Space, flags: Sequence[str]) -> Figure:
    figure, panels = _panels(scores, space)
    for axes, name, rows in panels:
        parameter = style.owners(space)[name]
        for kind, look in _kinds(rows, flags):
            low, high = (
                parameter.unbounded(kind[end].to_numpy()) for end in ("hdi_low", "hdi_high")
            )
            axes.vlines(
                kind["truth_unconstrained"],
                low,
                high,
                color=look["color"],
                alpha=0.25,
                linewidth=0.8,
            )
            axes.plot(kind["truth_unconstrained"], kind["mean_unconstrained"], **look)
        both = rows[["truth_unconstrained", "mean_unconstrained"]].to_numpy()
        margin = 0.15 * np.ptp(both) + 0.1
        limits = both.min() - margin, both.max() + margin
        axes.plot(limits, limits, "k:", linewidth=0.8)
        for axis in (axes.xaxis, axes.yaxis):
            style.natural_ticks(axis, parameter, *limits, n=4)
        axes.set(xlim=limits, ylim=limits, xlabel="True", ylabel="Recovered")
    return _key(figure)


@style.styled
def contraction_plot(scores: pd.DataFrame, space: Space, flags: Sequence[str]) -> Figure:
    figure, panels = _panels(scores, space)
    for axes, _, rows in panels:
        axes.axhspan(-2, 2, color="0.93")
        for kind, look in _kinds(rows, flags):
            axes.plot(kind["contraction"].clip(lower=-0.5), kind["z"].clip(-6, 6), **look)
        axes.set(
            xlim=(-0.55, 1.05), ylim=(-6.3, 6.3), xlabel="Contraction", ylabel="z-score (cut at ±6)"
        )
    return _key(figure)


@style.styled
def trade_off_plot(correlation: pd.DataFrame, space: Space) -> Figure:
    labels = {name: label for name, label in style.labels(space).items() if name in correlation}
    table = correlation.loc[list(labels), list(labels)].rename(index=labels, columns=labels)
    figure = style.new_figure(0.5 * len(table) + 2.8, 0.5 * len(table) + 1.6)
    draw_matrix(
        figure.add_subplot(),
        table.where(np.tri(len(table), k=-1, dtype=bool)),
        "Posterior correlation",
        ".2f",
        cmap="RdBu_r",
        vmin=-1,
        vmax=1,
    )
    return figure


@style.styled
def sweep_plot(summary: pd.DataFrame, space: Space) -> Figure:
    figure, panels = _panels(summary, space)
    rates = [tracking(rate) for rate in np.unique(summary["fixation_rate"])]
    for axes, _, rows in panels:
        for rate, line in rows.groupby("fixation_rate", dropna=False):
            index = rates.index(tracking(rate))
            axes.errorbar(
                line["trials"],
                line["rmse"],
                line["rmse_se"].fillna(0),
                capsize=2,
                marker="os^Dv"[index % 5],
                color=style.colour(index),
                label=rates[index],
            )
        axes.set(
            xlabel="Trials",
            ylabel="RMSE (unconstrained)",
            xticks=rows["trials"].unique(),
            ylim=(0, 1.1 * (rows["rmse"] + rows["rmse_se"].fillna(0)).max()),
        )
    return _key(figure)


@style.styled
def rank_plot(test: Uniformity, labels: dict[str, str]) -> Figure:
    figure, all_axes = style.panels(len(test.curves), 4, width=2.7, height=2.2)
    grid = np.pad(test.grid, 1, constant_values=(0, 1))
    for axes, (name, curve) in zip(all_axes, test.curves.items(), strict=True):
        failed = name in test.failures
        axes.fill_between(grid, np.pad(test.low, 1), np.pad(test.high, 1), color="0.88")
        axes.plot(grid, np.pad(curve, 1), color=style.RED if failed else style.BLUE)
        axes.set(xlabel="Fractional rank", ylabel="ECDF difference")
        axes.set_title(labels.get(name, "log-likelihood") + (": FAILED" if failed else ""))
    return figure
