"""A report's table as a LaTeX tabular, for the booktabs package."""

from collections.abc import Iterable

from bayes_aarm.reports.page import Table

_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {"[": "{[}", "*": "{*}"}  # Either would join the line break before it.
)
_PROSE = 60  # A column with a longer cell wraps.


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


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
        _row(name.translate(_ESCAPES) for name in table.headings()),
        r"\midrule",
        *(_row(map(escaped, row, numeric)) for row in cells),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
