"""What both readers share: which column plays which part, and how rows become subjects."""

import logging
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayes_aarm.core.data import BLANK, MAX_TRIALS, Dataset
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.reading.sheets import Source, key
from bayes_aarm.reading.table import MissingColumns, Table, each_cell, label_key
from samplers.base.errors import InputError
from samplers.base.target import Array

logger = logging.getLogger(__name__)
Data = TypeVar("Data", bound=Dataset)
_NUMBERED = "(id|idx|index|n|nr|no|num|number|code)?"
_SUBJECT_NAMES = (
    f"(sub(j|ject)?|participant|person|pp?|ppt|worker){_NUMBERED}|id|(prolific)?pid|sid"
)
_TRIAL_NAMES = f"trials?(this)?{_NUMBERED}"


@dataclass(frozen=True)
class Roles:
    """Which of the user's columns plays each part."""

    table: Table
    given: Mapping[str, str]
    predictors: Sequence[str] = ()

    @classmethod
    def read(
        cls,
        source: Source,
        roles: Collection[str],
        given: Mapping[str, str] | None,
        others: Collection[str] = (),
        predictors: Sequence[str] = (),
    ) -> "Roles":
        predictors = [predictors] if isinstance(predictors, str) else list(predictors or ())
        if not all(isinstance(name, str) for name in predictors):
            raise InputError("predictors takes the names of columns, as in predictors=['group'].")
        given = dict(given or {})
        known = ("subject", "trial", "block", "condition", "sequence", *roles)
        if unknown := sorted(given.keys() - set(known)):
            raise MissingColumns(
                f"No column has the role {unknown[0]!r}. The roles are: {', '.join(known)}."
            )
        expected = ["subject", "trial", *roles, *given.values(), *others, *predictors]
        return cls(Table.read(source, expected), given, predictors)

    def __getitem__(self, role: str) -> str:
        return self.given.get(role, role)

    def present(self, role: str) -> bool:
        return role in self.given or self.table.has(role)

    def require(
        self, *roles: str, optional: Collection[str] = (), others: Mapping[str, str] | None = None
    ) -> None:
        used = [*roles, *filter(self.present, ("subject", "trial", *optional)), *self.given]
        if not self.present("subject"):
            # Pooling people who were meant to be apart would be a silent error.
            self.table.problems += self._lookalikes("subject", _SUBJECT_NAMES).values()
        self.table.require(
            dict.fromkeys(self.predictors, "--effect (in Python, predictors=[...])")
            | {self[role]: f"--column {role}=NAME" for role in used}
            | dict(others or {})
        )
        # A response that is also the answer or a stimulus would be fitted perfectly.
        parts = {role: self[role] for role in used if role not in ("condition", "sequence")}
        parts |= {f"one of {option} ({name})": name for name, option in (others or {}).items()}
        for response in sorted(parts.keys() & {"choice", "second_choice"}):
            for role, column in parts.items():
                if role != response and key(column) == key(parts[response]):
                    raise InputError(
                        f"The column {column!r} cannot be both the {response} and {role}. Name "
                        f"the column of people's responses with --column {response}=NAME."
                    )

    def _lookalikes(self, role: str, pattern: str) -> dict[str, str]:
        """The columns that may be meant for a missing role, each with what to tell the user."""
        return {
            header: f"{self.table.name} has no column {role!r}. If it is {header!r}, say so with "
            f"--column {shlex.quote(f'{role}={header}')}."
            for header in self.table.headers.values()
            if re.fullmatch(pattern, key(header))
        }

    def _explain_order(self, order: Sequence[str], groups: list[Array]) -> None:
        table = self.table
        if len(order) > 1:
            table.notes.append("In the output, trials are numbered from 1 through all blocks.")
        if order:
            return
        table.notes.append("There is no trial column, so trials are taken in the rows' order.")
        for header, advice in self._lookalikes("trial", _TRIAL_NAMES).items():
            numbers = table.parse(header)
            if any(np.any(np.diff(numbers[rows]) < 0) for rows in groups):
                table.warnings.append(f"{advice} The rows are not in its order.")

    def subjects(self, responded: Array) -> list[tuple[Array, dict[str, Any]]]:
        """Each subject's rows in order, with the fields that every `Dataset` has.

        `responded` marks the rows that hold any response.
        """
        order = [self["trial"]] if self.present("trial") else []
        if "block" in self.given:
            if not order:
                raise InputError(
                    "A block column needs a trial column too. Name it with --column trial=NAME."
                )
            order.insert(0, self["block"])
        condition = None
        if "condition" in self.given:
            (codes,), names = self.table.labels(self["condition"])
            condition = np.array([*names, "(blank)"])[codes]
        sequence_codes, sequence = self._sequences()
        predictors = {name: self._predictor(name) for name in self.predictors}
        groups = []
        for subject, rows, trial in self._order(
            self["subject"] if self.present("subject") else None, order, sequence_codes
        ):
            if not responded[rows].any():
                place = f"{self.table.origins[rows[0]]}, row {self.table.lines[rows[0]]}"
                self.table.problems.append(
                    f"{place}: subject {subject!r} has no response at all. Remove those rows, "
                    "or any row of totals."
                )
            groups.append(
                (
                    rows,
                    {
                        "subject": subject,
                        "trial": trial,
                        "condition": None if condition is None else condition[rows],
                        "sequence": None if sequence is None else sequence[rows],
                        "predictors": {name: column[rows] for name, column in predictors.items()},
                    },
                )
            )
        self._explain_order(order, [rows for rows, _ in groups])
        return groups

    def _sequences(self) -> tuple[Array, Array | None]:
        """Each row's sequence as a code, and as text if sequences were asked for."""
        table = self.table
        if "sequence" not in self.given:
            if table.has("sequence"):
                table.notes.append(
                    "The column 'sequence' is not used. If people start afresh in each, say so "
                    "with --column sequence=sequence."
                )
            return np.zeros(len(table), int), None
        (codes,), names = table.labels(self["sequence"])
        table.complain(codes == BLANK, self["sequence"], "Every trial needs a sequence.")
        table.notes.append(f"A learner starts afresh in each {self['sequence']}.")
        return codes, np.array([*names, "(blank)"])[codes]

    def _predictor(self, column: str) -> Array:
        """Numbers if every cell is one, and otherwise text."""
        table, needed = self.table, "Every trial needs a value for each predictor."
        if (np.isfinite(table.parse(column)) | table.missing(column)).all():
            return table.numbers(column, needed)
        (codes,), names = table.labels(column)
        table.complain(codes == BLANK, column, needed)
        return np.array([*names, ""])[codes]

    def finish(self, subjects: Iterable[Data]) -> Subjects[Data]:
        for warning in self.table.warnings:
            logger.warning(warning)
        return Subjects(
            {data.subject: data for data in subjects}, self.table.notes, self.table.warnings
        )

    def _order(
        self, column: str | None, order: Sequence[str], sequence: Array
    ) -> Iterator[tuple[str, Array, Array]]:
        """Each subject's id, rows in order, and trial numbers."""
        table = self.table
        ids = table.stems
        if column:
            table.refuse_formula_errors(column)
            table.complain(
                each_cell(table.text(column), lambda c: c in ("", "NA", "NaN"), bool),
                column,
                "Every row needs a subject.",
            )
            ids = each_cell(
                table.text(column), lambda cell: re.sub(r"^(\d+)[.,]0$", r"\1", cell), object
            )
        elif len(set(ids)) == 1:
            table.notes.append(
                f"There is no subject column, so all rows are one subject, {ids[0]!r}."
            )
        places = pd.DataFrame(
            {
                n: table.numbers(c, "Expected a number that orders the trials.")
                for n, c in enumerate(order)
            },
            index=table.cells.index,
        )
        if order:
            again = (
                places.assign(id=ids, sequence=sequence).duplicated().to_numpy()
                & places.notna().all(axis=1).to_numpy()
            )
            remedy = (
                "If numbers restart in each block, name the block's column with --column "
                "block=NAME, or with --column sequence=NAME if learning starts afresh too."
            )
            table.complain(
                again,
                order[-1],
                f"This subject already has that trial. Remove the duplicate. {remedy}",
            )
        groups = pd.Series(np.arange(len(table))).groupby(ids, sort=False).indices
        spellings = (
            pd.Series(list(groups)).groupby(lambda n: label_key(str(list(groups)[n]))).agg(list)
        )
        for alike in spellings[spellings.map(len) > 1]:
            table.warnings.append(
                f"{' and '.join(map(repr, alike))} are taken to be different subjects."
            )
        for subject, rows in groups.items():
            if len(rows) > MAX_TRIALS:
                table.problems.append(
                    f"Subject {subject} has {len(rows):,} trials; the limit is {MAX_TRIALS:,}."
                )
            if order:
                keys = places.to_numpy()[rows]
                if len(np.unique(keys, axis=0)) < len(rows):  # Numbers restart in each sequence.
                    keys = np.column_stack([sequence[rows], keys])
                rows = rows[np.lexsort(keys.T[::-1])]
            numbers = places[0].to_numpy()[rows] if len(order) == 1 else np.arange(1, len(rows) + 1)
            whole = np.all(np.abs(numbers) < 2**53) and np.all(numbers == np.round(numbers))
            yield str(subject), rows, numbers.astype(int) if whole else numbers
