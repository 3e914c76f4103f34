"""A simulated subject's stimuli and behaviour (the AARM supplement's Figures 11 and 12)."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_aarm.core.data import Dataset
from bayes_aarm.plots import style
from samplers.base.target import Array

_MARKERS = "o^sDvP"


@style.styled
def stimulus_plot(data: Dataset) -> Figure:
    """The first three coordinates in space, and each pair of them. Areas grow with repeats."""
    coordinates, groups = data.stimuli()
    names = list(coordinates)[:3]
    if len(names) == 1:
        coordinates, names = {"trial": data.trial, **coordinates}, ["trial", *names]
    views = [names] if len(names) == 2 else [names, names[:2], names[::2], names[:0:-1]]
    figure = style.new_figure(3.4 * len(views) + 1.2, 3.7)
    for place, view in enumerate(views, 1):
        axes: Any = figure.add_subplot(
            1, len(views), place, projection="3d" if len(view) == 3 else None
        )
        for index, group in enumerate(np.unique(groups)):
            points = np.column_stack([coordinates[name][groups == group] for name in view])
            distinct, repeats = np.unique(points, axis=0, return_counts=True)
            look: dict[str, Any] = {
                "color": style.colour(index),
                "marker": _MARKERS[index % 6],
                "alpha": 0.6,
                "linewidths": 0,
            }
            axes.scatter(*distinct.T, s=14 * np.sqrt(repeats), label=style.literal(group), **look)
        axes.set(
            **{f"{axis}label": style.literal(name) for axis, name in zip("xyz", view, strict=False)}
        )
        if len(view) == 3:
            axes.set_box_aspect(None, zoom=0.85)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


@style.styled
def behaviour_plot(data: Dataset, latent: dict[str, dict[str, Array]]) -> Figure:
    """Moving averages of what the subject did, beside the hidden states, which are each (1, T)."""
    window = np.ones(max(1, min(20, len(data) // 5)))
    observed = data.proportions()
    figure, all_axes = style.panels(len(observed) + len(latent), 3, width=3.6, height=3.0)
    trials = np.arange(1, len(data) + 1)
    for axes, title in zip(all_axes, [*observed, *latent], strict=True):
        if title in observed:
            with np.errstate(invalid="ignore"):
                curves = {
                    n: np.convolve(c.hits, window, "same") / np.convolve(c.out_of, window, "same")
                    for n, c in observed[title].items()
                }
            axes.set_ylim(-0.03, 1.03)
            axes.set_title(f"Moving average of {len(window)} trials", pad=16)
        else:
            curves = {name: series[0] for name, series in latent[title].items()}
            axes.set_title("Hidden state", pad=16)
            if max(curve.max() for curve in curves.values()) > 100 * max(
                curve[0] for curve in curves.values()
            ):
                axes.set_yscale("log")
        for index, (name, curve) in enumerate(curves.items()):
            look: dict[str, Any] = (
                {"color": "#555555", "linestyle": "--"}
                if name == "total"
                else {"color": style.colour(index)}
            )
            axes.plot(trials, curve, label=style.literal(name), **look)
        axes.set(xlabel="Trial", ylabel=title)
        if 1 < len(curves) <= 10:
            style.legend_above(axes, 5)
    return figure
