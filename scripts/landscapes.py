"""Attention paths over the objective's landscape, still and animated."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import animation
from matplotlib.axes import Axes

from bayes_aarm.aarm.supplement import Learner, landscape
from bayes_aarm.plots import style


def draw_landscape(
    axes: Axes,
    learners: Sequence[Learner],
    trial: int,
    reach: float,
    path: bool = True,
    **penalties: Any,
) -> None:
    """The first learner's landscape, with a star at its top, under every path so far."""
    grid = np.linspace(0, reach, 41)
    surface = landscape(learners[0], trial, grid, grid, **penalties)
    floor = np.quantile(surface, 0.1)
    axes.contourf(
        grid,
        grid,
        np.maximum(surface, floor),
        np.linspace(floor, surface.max() + 1e-9, 20),
        cmap="summer",
    )
    if np.ptp(surface) > 1e-9:
        axes.plot(
            *grid[np.array(np.unravel_index(surface.argmax(), surface.shape))[::-1]],
            "k*",
            markersize=9,
            clip_on=False,
        )
    for learner, dashes in zip(learners if path else (), ["-", "--", ":"], strict=False):
        x, y = learner.attention[: trial + 1, :2].T
        axes.plot(
            x,
            y,
            dashes,
            color="w" if dashes == "-" else "k",
            linewidth=1.2,
            label=learner.model.variant,
        )
        axes.scatter(
            x,
            y,
            c=np.arange(trial + 1),
            vmin=0,
            vmax=len(learner.trials),
            cmap="plasma",
            s=9,
            zorder=3,
        )
    names = learners[0].trials.feature_names
    axes.set(
        xlim=(0, reach),
        ylim=(0, reach),
        xlabel=f"Attention to {names[0]}",
        ylabel=f"Attention to {names[1]}",
    )


def animate(draw: Callable[[Axes, int], None], frames: int, stem: Path) -> Path:
    """Write an MP4 if ffmpeg is installed, and otherwise a GIF."""
    video = animation.FFMpegWriter.isAvailable()
    path = stem.with_suffix(".mp4" if video else ".gif")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure = style.new_figure(4.4, 4.0, layout=None)
    axes = figure.add_axes((0.15, 0.13, 0.8, 0.78))
    writer = (animation.FFMpegWriter if video else animation.PillowWriter)(fps=8)
    with writer.saving(figure, str(path), dpi=100):
        for frame in range(frames):
            axes.clear()
            draw(axes, frame)
            writer.grab_frame()
    return path
