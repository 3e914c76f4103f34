"""Everything that the commands print. Users' text is never read as markup."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from bayes_aarm.reports.results import Results

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)
_COLOURS = {True: "bold green", False: "bold red", None: "bold yellow"}


def say(text: str, style: str = "", to: Console = console) -> None:
    to.print(Text(text, style), soft_wrap=True)


def warn(text: str) -> None:
    say(text, "yellow", errors)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


_WARNINGS = _Warnings()


def show_warnings() -> None:
    for package in ("bayes_aarm", "samplers"):
        logging.getLogger(package).addHandler(_WARNINGS)
        logging.getLogger(package).propagate = False


def show_table(frame: "pd.DataFrame", most: int | None = 40) -> None:
    from bayes_aarm.reports.page import format_cell

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in frame:
        table.add_column(
            Text(str(name)),
            justify="right" if frame[name].dtype.kind in "fiub" else "left",
            overflow="fold",
        )
    for row in frame[:most].itertuples(index=False):
        table.add_row(
            *(Text(format_cell(value, str(name))) for name, value in zip(frame, row, strict=True))
        )
    # A number that is folded or cut to fit is worse than a long line.
    wide: Any = console.options.update(width=10_000)
    Console(width=console.measure(table, options=wide).maximum).print(table)
    if most is not None and len(frame) > most:
        say(f"... and {len(frame) - most} more rows.")


def finish(results: "Results", out: Path, strict: bool) -> NoReturn:
    """Print the results and the verdict, and exit with the status that they call for."""
    if results.highlights is not None and len(results.highlights):
        show_table(results.highlights)
    if results.found:
        say(f"{results.found}\n")
    verdict = results.verdict
    # With two verdicts, the first is about convergence alone.
    sound = results.converged and not results.failed if verdict.on_fit else verdict.good
    say(verdict.headline, _COLOURS[bool(sound)])
    for line in verdict.on_fit[:1]:
        say(line, _COLOURS[verdict.fits])
    for line in [*verdict.on_fit[1:], *verdict.details, "", *results.notes]:
        say(line)
    say(f"Report: {out / 'report.html'}")
    raise typer.Exit(1 if results.failed or (strict and not results.converged) else 0)
