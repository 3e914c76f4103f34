"""Decoy influence maps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from bayes_aarm.plots import style
from samplers.base.target import Array


def draw_map(
    axes: Axes, values: Array, targets: Array, centre: float, reach: float, share: bool = False
) -> Any:
    """Attribute 1 runs across and attribute 2 up. Empty cells are grey."""
    low, high = centre - reach, centre + reach
    if share:  # The colours keep their meaning, and those beyond 0 and 1 go.
        low, high = max(low, 0), min(high, 1)
    used = 0.5 + (np.linspace(low, high, 256) - centre) / (2 * reach)
    colours = ListedColormap(colormaps["RdBu_r"](used)).with_extremes(bad="0.75")
    image = axes.imshow(
        values.T,
        origin="lower",
        extent=(0.05, 1.05, 0.05, 1.05),
        cmap=colours,
        vmin=low,
        vmax=high,
    )
    for name, (x, y) in zip("AB", targets, strict=True):
        axes.text(
            x,
            y,
            name,
            ha="center",
            va="center",
            fontsize=7,
            bbox={"boxstyle": "circle,pad=0.1", "fc": "w", "lw": 0.4},
        )
    return image


def _reach(deviations: Array) -> float:
    finite = np.abs(deviations[np.isfinite(deviations)])
    return max(float(np.quantile(finite, 0.99)), 1e-6) if len(finite) else 1.0


@style.styled
def maps_plot(
    maps: Mapping[str, Array],
    targets: Array,
    meaning: str,
    *,
    columns: int = 4,
    centre: float | None = None,
    size: float = 2.9,
    share: bool = False,
    place: str = "",
) -> Figure:
    """Maps on one colour scale, which is white at `centre`, by default their mean."""
    stacked = np.array(list(maps.values()))
    if centre is None:
        centre = float(stacked[np.isfinite(stacked)].mean()) if np.isfinite(stacked).any() else 0.5
    figure, all_axes = style.panels(len(maps), columns, width=size, height=size)
    figure.set_figwidth(figure.get_figwidth() + 1)
    ticks = [0.2, 0.6, 1.0] if size > 2 else []
    for axes, (title, values) in zip(all_axes, maps.items(), strict=True):
        image = draw_map(axes, values, targets, centre, _reach(stacked - centre), share)
        axes.set_title(title, fontsize=9 if size > 2 else 7)
        axes.set(xticks=ticks, yticks=ticks)
    figure.supxlabel(f"Decoy's attribute 1 {place}".strip(), fontsize=10)
    figure.supylabel(f"Decoy's attribute 2 {place}".strip(), fontsize=10)
    figure.colorbar(image, ax=all_axes, label=meaning, shrink=min(0.85, 4 / figure.get_figheight()))
    return figure


@style.styled
def effects_plot(effects: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]]) -> Figure:
    """For each source, a table of effects with their intervals, and one of each person's own."""
    names = list(next(iter(effects.values()))[0]["effect"])
    figure, (axes,) = style.panels(1, 1, width=7, height=3.4)
    rng, width = np.random.default_rng(0), 0.7 / len(effects)
    for index, (source, (overall, own)) in enumerate(effects.items()):
        table, overall = own.reindex(columns=names), overall.set_index("effect").reindex(names)
        places = np.arange(len(names)) + width * (index - (len(effects) - 1) / 2)
        scatter = places + rng.uniform(-0.3, 0.3, (len(table), 1)) * width
        axes.plot(scatter, table[names], ".", color=style.colour(index), alpha=0.3, markersize=3)
        look: dict[str, Any] = {
            "marker": "osD^"[index % 4],
            "color": style.colour(index),
            "ecolor": "k",
            "markeredgecolor": "k",
            "linestyle": "",
        }
        axes.errorbar(
            places,
            overall["mean"],
            (overall["high"] - overall["mean"]).astype(float).fillna(0),
            label=source,
            capsize=3,
            zorder=3,
            **look,
        )
    axes.axhline(0, color="k", linewidth=0.6)
    axes.set_xticks(range(len(names)), map(style.literal, names))
    axes.set_ylabel("Shift in preference for the target")
    figure.legend(loc="outside upper center", ncols=len(effects))
    return figure
