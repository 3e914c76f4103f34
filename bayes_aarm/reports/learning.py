"""The section of a report that shows a group's learning curves."""

from pathlib import Path

import pandas as pd

from bayes_aarm.plots import style
from bayes_aarm.plots.curves import curves_plot
from bayes_aarm.reports.page import Section, Table, picture

_CAPTION = (
    "Means over subjects. Someone who has stopped keeps the value of their last block, in the data "
    "and in the simulations. If they stopped at a criterion, that block was chosen for being "
    "good, so late points can lie above a true model's band. The numbers are in curves.csv."
)


def curve_sections(
    curves: pd.DataFrame | None, heading: str, folder: Path, drawn: bool = True
) -> list[Section]:
    if curves is None:
        return []
    numbers = Table(curves.dropna(axis=1, how="all"))
    sections = [Section("The numbers of the learning curves", [numbers], "curves")]
    if drawn:
        figure = style.save(curves_plot(curves, heading), folder / "figures" / "group.curves")
        sections.insert(0, Section("Learning curves", [picture(figure, _CAPTION)]))
    return sections
