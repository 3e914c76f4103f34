"""A report's table as a LaTeX tabular, for the booktabs package."""

import textwrap
from collections.abc import Iterable

from bayes_aarm.reports.page import Table

_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {"[": "{[}", "*": "{*}"}  # Either would join the line break before it.
)
_HEADING = 8  # Characters to a line.
_PROSE = 60  # A column with a longer cell wraps.


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(name: str, number: bool) -> str:
    """Over numbers, it is set in short lines, so that it does not widen its column."""
    lines = textwrap.wrap(name, _HEADING, break_long_words=False, break_on_hyphens=False)
    if not number or len(lines) < 2:
        return name.translate(_ESCAPES)
    return r"\shortstack[r]{" + r"\\".join(line.translate(_ESCAPES) for line in lines) + "}"


def tabular(table: Table) -> str:
    numeric = [kind.kind in "fiu" for kind in table.frame.dtypes]
    cells = table.cells()
    longest = [max(map(len, column)) for column in zip(table.headings(), *cells, strict=True)]
    alignments = (
        "r" if number else "l" if n <= _PROSE else r"p{0.38\linewidth}"
        for number, n in zip(numeric, longest, strict=True)
    )

    def escaped(cell: str, number: bool) -> str:
        return cell.replace("-", "$-$") if number else cell.translate(_ESCAPES)

    lines = [
        f"% {' '.join(table.caption.split())}".rstrip(),
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\toprule",
        _row(map(_heading, table.headings(), numeric)),
        r"\midrule",
        *(_row(map(escaped, row, numeric)) for row in cells),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
