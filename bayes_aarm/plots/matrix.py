"""A table of numbers as coloured cells."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes


def draw_matrix(axes: Axes, table: pd.DataFrame, meaning: str, form: str, **colours: Any) -> None:
    """Labels are used as they stand, so users' text must have been through `style.literal`."""
    image = axes.imshow(table.to_numpy(float), aspect="auto", **colours)
    axes.figure.colorbar(image, ax=axes, label=meaning, shrink=0.8)
    axes.set_xticks(
        range(table.shape[1]), list(table.columns), rotation=40, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(table.shape[0]), list(table.index))
    for (row, column), value in np.ndenumerate(table.to_numpy(float)):
        if np.isfinite(value) and table.shape[1] <= 20:
            dark = np.dot(image.cmap(image.norm(value))[:3], [0.3, 0.6, 0.1]) < 0.5
            axes.text(
                column,
                row,
                f"{value:{form}}",
                ha="center",
                va="center",
                fontsize=8,
                color="w" if dark else "k",
            )
