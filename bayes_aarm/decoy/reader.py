"""Reads choices among two options and a decoy."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.decoy.choices import OPTIONS, Choices, D
from bayes_aarm.reading.roles import Roles
from bayes_aarm.reading.sheets import Source
from samplers.base.errors import InputError
from samplers.base.target import Array

_ATTRIBUTES = [f"{option}_{j}" for option in OPTIONS for j in (1, 2)]
_OPTIONAL = ("second_choice", "unavailable", "rt")


def read_choices(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    less_is_better: Collection[int] = (),
    no_response: Collection[str] = (),
    predictors: Sequence[str] = (),
) -> Subjects[Choices]:
    """Each subject's choices by id, from a file, a folder of files or a DataFrame.

    Args:
        source: With columns `subject`, `a_1`, `a_2`, `b_1`, `b_2`, `d_1`, `d_2` and `choice`, and
            optionally `trial`, `second_choice`, `unavailable` and `rt`.
        columns: Your names for any of those, and for `block`, `condition` and `sequence`.
        less_is_better: The attributes, 1 or 2, such as price, on which a lower value is better.
        no_response: Words, besides blanks and `NA`, that mean no response.
        predictors: Columns to keep for the effects in `fit_group`. They may change on any trial.

    Raises:
        InputError: With the row, column and remedy of each problem.
    """
    reversed_ = set(
        np.atleast_1d(
            less_is_better if np.isscalar(less_is_better) else list(less_is_better)
        ).tolist()
    )
    if not reversed_ <= {1, 2}:
        raise InputError(f"less_is_better takes attribute numbers, 1 or 2, not {less_is_better}.")
    roles = Roles.read(source, (*_ATTRIBUTES, "choice", *_OPTIONAL), columns, predictors=predictors)
    roles.require(*_ATTRIBUTES, "choice", optional=_OPTIONAL)
    table = roles.table

    no_decoy = table.missing(roles["d_1"]) & table.missing(roles["d_2"])
    expected = (
        "Expected a finite number. On a trial with no decoy, leave both of its attributes blank."
    )
    values = [
        table.numbers(roles[role], expected, optional=no_decoy & role.startswith("d"))
        for role in _ATTRIBUTES
    ]
    options = np.column_stack(values).reshape(-1, 3, 2)
    choice, second = (_option(roles, role, no_response) for role in ("choice", "second_choice"))
    available = _option(roles, "unavailable", ["none"])[:, None] != np.arange(3)
    available[:, D] &= ~no_decoy
    _check_responses(roles, available, choice, second)
    second[available.sum(axis=1) < 3] = BLANK  # Of two options, the second tells nothing more.
    rt = (
        table.numbers(roles["rt"], "Expected a response time.", optional=True)
        if roles.present("rt")
        else None
    )
    groups = roles.subjects(choice != BLANK)
    table.check()

    scaling = []
    for j in range(2):
        options[..., j], rule = common_scale(options[..., j], j + 1 in reversed_)
        scaling.append(f"Attribute {j + 1} was {rule}.")
    table.notes += scaling
    arrays = {
        "options": options,
        "available": available.astype(int),
        "choice": choice,
        "second": second,
        "rt": rt,
    }
    return roles.finish(
        Choices(
            **common,
            **{name: a[rows] for name, a in arrays.items() if a is not None},
            scaling=tuple(scaling),
        )
        for rows, common in groups
    )


def common_scale(values: Array, less_is_better: bool) -> tuple[Array, str]:
    """One attribute of the whole source in (0, 1] with more being better, and the rule in words."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    steps = []
    if less_is_better:
        values = np.clip(low + high - values, low, high)
        steps.append(f"reversed as {low + high:g} - x")
    if low <= 0:
        values = 1 - 0.9 * (high - values) / ((high - low) or 1.0)
        steps.append(f"mapped from {low:g} to {high:g} onto 0.1 to 1")
    elif high > 1:  # Dividing keeps the ratios, which divisive models depend on.
        values = values / high
        steps.append(f"divided by its largest value, {high:g}")
    return values, " and ".join(steps) or "used as it is"


def _option(roles: Roles, role: str, blank: Collection[str]) -> Array:
    if not roles.present(role):
        return np.full(len(roles.table), BLANK)
    (codes,), labels = roles.table.labels(roles[role], blank=blank)
    known = [
        OPTIONS.index(label.casefold()) if label.casefold() in OPTIONS else BLANK
        for label in labels
    ]
    found = np.array([*known, BLANK])[codes]
    expected = "Expected a, b or d. Declare a word for no response with --no-response."
    roles.table.complain((found == BLANK) & (codes != BLANK), roles[role], expected)
    return found


def _check_responses(roles: Roles, available: Array, choice: Array, second: Array) -> None:
    rows, complain = np.arange(len(choice)), roles.table.complain
    complain(
        available.sum(axis=1) < 2,
        roles["choice"],
        "This trial has only one option to choose. Remove it.",
    )
    barred = "That option is absent or unavailable on this trial."
    complain((choice != BLANK) & ~available[rows, choice], roles["choice"], barred)
    if roles.present("second_choice"):
        ranked = second != BLANK
        complain(ranked & ~available[rows, second], roles["second_choice"], barred)
        other = "A second choice needs a first choice that differs from it."
        complain(ranked & ((choice == second) | (choice == BLANK)), roles["second_choice"], other)
