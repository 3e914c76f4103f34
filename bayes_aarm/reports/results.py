"""What every study gives back, and how it goes into a folder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bayes_aarm.core.files import write_csv
from bayes_aarm.plots import fonts
from bayes_aarm.reports import latex, outputs, page
from bayes_aarm.reports.page import Picture, Section, Table, Verdict
from samplers.store import write_atomically


@dataclass(frozen=True)
class Results:
    """What a command or a study gives back. Its tables are also in the output folder."""

    verdict: Verdict
    """What bears on whether the results can be trusted. Print it."""
    tables: dict[str, pd.DataFrame]
    """By file name without `.csv`, such as `summary`."""
    failed: dict[str, str]
    """The error of each task that failed."""
    converged: bool = True
    """Whether every fit did."""
    highlights: pd.DataFrame | None = None
    """The part of the tables that is worth printing."""
    notes: Sequence[str] = ()
    """What is worth knowing, but does not bear on whether the results can be trusted."""
    found: str = ""
    """A paragraph for a results section, where the verdict is not itself the finding."""
    fit: Any = field(default=None, repr=False)
    """Of `fit_group`: the draws, unless sampling failed."""

    def write(
        self, folder: Path, command: str, title: str, sections: Iterable[Section], found: str = ""
    ) -> Self:
        """The tables come first, so `sections` may be a generator that is slow to draw."""
        written, sections = write_tables(self.tables, folder, command), list(sections)
        parts, notes = [part for section in sections for part in section.parts], list(self.notes)
        for part in parts:
            if isinstance(part, Table) and part.latex:
                written.append(folder / f"{part.latex}.tex")
                write_atomically(written[-1], latex.tabular(part).encode())
            # A subject's own figures stay with their draws.
            if isinstance(part, Picture) and part.png.parent in (folder, folder / "figures"):
                written += [part.png, part.png.with_suffix(".pdf")]
        if any(isinstance(part, Picture) for part in parts):
            notes += fonts.missing_note(_names(self.tables.values()))
        if notes:
            sections.insert(0, Section("Notes on the data and the model", notes, "notes"))
        page.write(folder / "report.html", title, found, self.verdict, sections)
        outputs.register(folder, command, [*written, folder / "report.html"])
        return replace(self, notes=notes, found=found)


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path, command: str) -> list[Path]:
    assert tables.keys() <= outputs.TABLES
    written = [folder / f"{name}.csv" for name in tables]
    before = outputs.listed(folder).get(command, {})
    for path, table in zip(written, tables.values(), strict=True):
        if path.name in before:
            outputs.set_aside(path, before[path.name])
        write_csv(table, path)
    outputs.register(folder, command, written, complete=False)
    return written


def _names(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    for table in tables:
        for _, column in table.select_dtypes(exclude=["number", "bool"]).items():
            yield from map(str, column.unique())


def failure_lines(failed: dict[str, str], what: str) -> list[str]:
    lines = [f"{what} {name} failed: {error}" for name, error in failed.items()]
    return lines[:10] + ([f"... and {len(lines) - 10} more failed."] if len(lines) > 10 else [])
