"""The panel of a corner plot that shows two quantities together."""

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from scipy.ndimage import gaussian_filter

from bayes_aarm.plots.style import BLUE
from samplers.base.target import Array

SHARES = (0.95, 0.8, 0.5)
_FILLS = ("#BFDCEC", "#80B8D8", BLUE)
_BINS = 28


def draw_contours(axes: Axes, x: Array, y: Array, limits: list[tuple[float, float]]) -> None:
    """Fill the densest regions that hold `SHARES` of the draws. `contourf` takes much longer."""
    counts, *edges = np.histogram2d(x, y, _BINS, limits)
    density = gaussian_filter(counts, 0.9)
    ordered = np.sort(density, axis=None)[::-1]
    levels = ordered[np.searchsorted(ordered.cumsum(), np.multiply(SHARES, ordered.sum()))]
    # A rim of empty bins outside the limits closes every contour.
    middles = [each[0] + (each[1] - each[0]) * np.arange(-0.5, _BINS + 1) for each in edges]
    rimmed = np.pad(density.T, 1)
    generator = contour_generator(middles[0], middles[1], rimmed, fill_type="ChunkCombinedCode")
    paths = []
    for level in levels:
        points, codes = (part[0] for part in generator.filled(0.999 * level, np.inf)[:2])
        paths.append(Path(np.empty((0, 2))) if points is None else Path(points, codes))
    regions = PathCollection(paths, facecolors=_FILLS, edgecolors=BLUE, linewidths=0.5)
    axes.add_collection(regions, autolim=False)
    axes.set(xlim=limits[0], ylim=limits[1])
