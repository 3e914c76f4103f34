"""The parts of a report, and how they become one HTML file that needs no network."""

import base64
import io
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from bayes_aarm.plots import style
from bayes_aarm.reports.glossary import Glossary
from bayes_aarm.reports.headings import heading
from samplers.store import write_atomically


class Picture(NamedTuple):
    caption: str
    webp: bytes
    width: int
    height: int
    png: Path


class Table(NamedTuple):
    frame: pd.DataFrame
    caption: str = ""
    links: Mapping[str, str] = {}
    """Anchors for the texts in the first column."""
    latex: str = ""
    """A main table is also written to a `.tex` file of this name."""
    own_names: Collection[str] = ()
    """Columns that keep their names, such as parameters."""

    def headings(self) -> list[str]:
        return [str(c) if c in self.own_names else heading(str(c)) for c in self.frame.columns]

    def cells(self) -> list[list[str]]:
        columns = list(map(str, self.frame.columns))
        return [list(map(format_cell, row, columns)) for row in self.frame.itertuples(index=False)]


class Section(NamedTuple):
    title: str
    parts: Sequence[str | Table | Picture]
    anchor: str = ""
    """A section with an anchor starts folded."""


class Verdict(NamedTuple):
    good: bool
    headline: str
    details: Sequence[str] = ()
    on_fit: Sequence[str] = ()
    """The second verdict, on whether the model fits, and then each finding with its remedy."""
    fits: bool | None = None
    """None if some kind of observation was not checked, and no other was found to misfit."""

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.on_fit, *self.details])


def picture(image: Image.Image, stem: Path, caption: str, width: int) -> Picture:
    """A saved figure, shrunk for embedding."""
    image.thumbnail((width, 16_000), Image.Resampling.HAMMING)
    content = io.BytesIO()
    image.save(content, "WEBP", quality=70 if width > 1000 else 40, method=2)
    return Picture(caption, content.getvalue(), *image.size, stem.with_name(f"{stem.name}.png"))


def saved(figure: Figure, stem: Path, caption: str, width: int = 1300) -> Picture:
    return picture(style.save(figure, stem), stem, caption, width)


def format_cell(value: Any, column: str = "") -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        if "r_hat" in column:
            return f"{value:.3f}"
        if column.startswith("ess") or 1e4 <= abs(value) < 1e9:
            return f"{value:,.0f}"
        return f"{value:.1f}" if 100 <= abs(value) < 1e4 else f"{value:.3g}"
    return "" if value is None or value is pd.NA else str(value)


def write(
    path: Path, title: str, found: str, verdict: Verdict, sections: Sequence[Section]
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_aarm.reports"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda raw: base64.b64encode(raw).decode()
    environment.tests |= {"table": lambda part: isinstance(part, Table)}
    page = environment.get_template("report.html").render(
        title=title, found=found, verdict=verdict, sections=sections, glossary=Glossary()
    )
    write_atomically(path, page.encode())
