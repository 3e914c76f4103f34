"""What all figures share: colours, labels, axes in natural units, and saving."""

import io
import math
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from bayes_aarm.core.parameters import Parameter, Space
from bayes_aarm.core.transforms import Identity
from bayes_aarm.plots import fonts
from samplers.store import write_atomically

# Okabe & Ito's palette, which stays distinct with colour-blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#000000")
BLUE, RED = COLOURS[:2]
DPI = 150

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.w_pad": 0.1,  # It is laid out for a PDF, whose text is narrower.
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
    "text.usetex": False,
}
_DRAWING = threading.RLock()  # Matplotlib is not thread-safe, and a dask worker may have threads.
Arguments = ParamSpec("Arguments")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show this even if pyplot was never imported."""
        return as_png(pixels(self))


class _Triangle(_Figure):
    grid: Any = None

    @property  # type: ignore[misc]
    def axes(self) -> list[Axes]:  # type: ignore[override]
        """All n² places, which is how `corner` and its users find a panel."""
        return super().axes if self.grid is None else list(self.grid.flat)


@contextmanager
def _drawing() -> Iterator[None]:
    with (
        _DRAWING,
        mpl.rc_context(_STYLE | {"font.family": fonts.families()}),
        warnings.catch_warnings(),
    ):
        # A report says it once, with the remedy.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @wraps(draw)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with _drawing():
            return draw(*args, **kwargs)

    return wrapper


def new_figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    return _Figure(figsize=(width, height), layout=layout)


def triangle(n: int, side: float) -> tuple[Figure, Any]:
    """A figure and its grid of n by n panels. Those above the diagonal are one hidden panel.

    Making a panel takes longer than drawing in it.
    """
    figure, grid = _Triangle(figsize=(side, side)), np.empty((n, n), object)
    figure.set_layout_engine("none")
    places = figure.add_gridspec(n, n)
    if n > 1:
        grid.fill(figure.add_subplot(places[0, -1], visible=False))
    for row, column in np.argwhere(np.tri(n)).tolist():
        grid[row, column] = figure.add_subplot(places[row, column])
    figure.grid = grid
    return figure, grid


def panels(
    n: int, columns: int, width: float = 3.2, height: float = 2.5, layout: Any = "constrained"
) -> tuple[Figure, list[Axes]]:
    """A figure with n axes in rows of up to `columns`."""
    columns = min(n, columns)
    rows = math.ceil(n / columns)
    figure = new_figure(width * columns, height * rows + 0.3, layout)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(n)]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: object) -> str:
    """Users' text, which Matplotlib must not read as mathematics or hide from a legend."""
    return str(text).replace("$", r"\$").replace("_", "\u200b_", str(text).startswith("_"))


def labels(space: Space) -> dict[str, str]:
    """The label of each column of `Space.columns`."""
    found: dict[str, str] = {}
    for p in space.free:
        symbol = (
            f"${p.symbol}$" if p.symbol and all(map(fonts.is_plain, p.labels)) else literal(p.name)
        )
        names = [f"{symbol} ({literal(label)})" for label in p.labels] or [symbol]
        found |= dict(zip(p.columns, names, strict=True))
    return found


def natural_ticks(axis: Axis, parameter: Parameter, low: float, high: float, n: int = 3) -> None:
    """Label an axis on the parameter's unconstrained scale with round natural values."""
    scale = parameter.axis
    if isinstance(scale, Identity):
        axis.set_major_locator(MaxNLocator(n))
        return
    reach = (high - low) / n
    ticks = {}
    for wanted in low + reach * (np.arange(n) + 0.5):
        value = float(scale.constrain(np.array(wanted)))
        edge = scale.high if scale.high - value < 0.25 * (value - scale.low) else scale.low
        for digits in range(1, 8):  # The roundest value that lands near the wanted place.
            rounded = edge + float(f"{value - edge:.{digits}g}")
            place = float(parameter.unbounded(np.array(rounded)))
            if abs(place - wanted) < 0.3 * reach:
                ticks[place] = (
                    f"{rounded:.{digits + 6 * (edge != 0)}g}" if rounded < 1 else f"{rounded:.7g}"
                )
                break
    axis.set_ticks(list(ticks), list(ticks.values()))


def legend_above(axes: Axes, columns: int = 4) -> None:
    """Outside the panel, where it covers no data."""
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "borderpad": 0.1}
    spacing: Any = {
        "handlelength": 1.2,
        "handletextpad": 0.4,
        "columnspacing": 0.9,
        "labelspacing": 0.1,
    }
    axes.legend(ncols=columns, fontsize=8, **place | spacing)


def as_pdf(figure: Figure) -> bytes:
    content = io.BytesIO()
    with _drawing(), fonts.without_layout_tables():
        figure.savefig(content, format="pdf", dpi=DPI)
    return content.getvalue()


def pixels(figure: Figure) -> Image.Image:
    with _drawing():
        figure.set_dpi(DPI)
        content, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGB", size, content, "raw", "RGBX")


def as_png(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.save(content, "PNG", dpi=(DPI, DPI), compress_type=zlib.Z_RLE)
    return content.getvalue()


def save(figure: Figure, stem: Path) -> Image.Image:
    """Write a PDF and a PNG, and return what the PNG shows."""
    write_atomically(stem.with_name(f"{stem.name}.pdf"), as_pdf(figure))
    figure.set_layout_engine("none")  # Once is enough, and it is slow.
    image = pixels(figure)
    write_atomically(stem.with_name(f"{stem.name}.png"), as_png(image))
    return image
