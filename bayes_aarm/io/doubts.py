"""Warnings that both readers give, of cells that read but may mean something else."""

import re
from collections.abc import Sequence

import numpy as np

from bayes_aarm.io.cells import flags, is_code
from bayes_aarm.io.table import Table

_NO_RESPONSE = re.compile(
    r"none|nil|nr|timed?.?out|miss(ed|ing)?|no.?(resp|ans).*|.*slow|late|-\d*"
)


def suggests_no_response(label: str) -> bool:
    return is_code(label) or bool(_NO_RESPONSE.fullmatch(label.casefold()))


def doubt_codes(table: Table, columns: Sequence[str], needed: Sequence[str] = ()) -> bool:
    """Warn of a number such as -999 that is far from all else in columns of one unit.

    No trial can do without the `needed` columns. Returns whether there was such a number.
    """
    values = np.column_stack([table.parse(column) for column in columns])
    distinct = np.unique(values[np.isfinite(values)])
    whole = distinct[distinct == np.round(distinct)]
    codes = [value for value in whole if is_code(f"{value:.0f}")]
    rest, found = np.setdiff1d(distinct, codes), False
    for code in codes:
        if len(rest) > 1:
            gap = max(rest[0] - code, code - rest[-1])
            odd = gap > 3 * np.ptp(rest) or (code < 0 <= rest[0] and -code not in distinct)
        elif len(rest):  # Two levels may well be 1 and 99, or -9 and 9.
            odd = not -99 < code < 999
        else:  # Among words.
            odd = len(codes) == 1 and np.isnan(values).any()
        if odd:
            found, text = True, f"{code:.0f}"
            holders = [c for c, own in zip(columns, values.T, strict=True) if code in own]
            remedy = f"pass {flags('missing', [text])}"
            if unusable := [f"{table.header(c)}!={text}" for c in holders if c in needed]:
                remedy = (
                    f"leave out those trials with {flags('where', unusable)}. They need a value "
                    "here, so --missing is not enough"
                )
            where = table.describe(table.parse(holders[0]) == code, holders[0])
            table.warnings.append(
                f"{where} It is unlike the other values. If it stands for a blank, {remedy}."
            )
    return found
