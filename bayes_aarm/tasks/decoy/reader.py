"""Reads choices among two options and a decoy."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.subjects import Subjects, counted
from bayes_aarm.io import rules
from bayes_aarm.io.cells import flags
from bayes_aarm.io.doubts import doubt_codes, suggests_no_response
from bayes_aarm.io.order import split_subjects
from bayes_aarm.io.roles import Columns, Roles
from bayes_aarm.io.sheets import Source
from bayes_aarm.io.study_file import takes_study
from bayes_aarm.io.times import add_times
from bayes_aarm.tasks.decoy import places
from bayes_aarm.tasks.decoy.choices import OPTIONS, Choices, D
from bayes_aarm.tasks.decoy.scaling import almost_equal, scaled
from samplers.base.errors import InputError, require_kind
from samplers.base.target import Array

_ATTRIBUTES = [f"{option}_{j}" for option in OPTIONS for j in (1, 2)]
_OPTIONAL = ("second_choice", "unavailable", "rt", "less_is_better")
_LABELS = ("product", "effect", "target")
_NAMING_OPTIONS = ("choice", "second_choice", "unavailable")
_MOST_STRAYS = 10
_UNKNOWN = -2
"""A label that is no option. It is refused, so no other check need speak of it."""


@takes_study
def read_choices(
    source: Source,
    *,
    columns: Columns | None = None,
    attributes: Sequence[str] | None = None,
    less_is_better: Collection[int] = (),
    deadline: float | None = None,
    no_response: Collection[str] = (),
    predictors: Sequence[str] = (),
    where: rules.Conditions | None = None,
    exclude: Collection[str] = (),
    recode: rules.Renames | None = None,
    missing: Any = (),
    stimuli: Source | None = None,
    participants: Source | None = None,
    from_path: str | None = None,
    keep: str | None = None,
    other_choices: str | None = None,
    names: Sequence[str] | None = None,
    exact_labels: bool = False,
    blank_unavailable: bool = False,
) -> Subjects[Choices]:
    """Each subject's choices by id, from a file, a folder of files or a DataFrame.

    Args:
        source: With columns `subject`, `a_1`, `a_2`, `b_1`, `b_2`, `d_1`, `d_2` and `choice`, and
            optionally `trial`, `second_choice`, `unavailable`, `rt` and `less_is_better`. Or a
            study file.
        columns: Your names for any of those, and for `block`, `condition`, `sequence`, `area`,
            `stimulus`, `product`, `effect` and `target`. `subject` and `block` may list several.
            `a_at` and `d_at` say in which place A and the decoy were, if options go by place.
        attributes: Your columns in place of `a_1` to `d_2`, option by option. Three columns give
            each option one attribute, as do `a_1`, `b_1` and `d_1` alone.
        less_is_better: The attributes, 1 or 2, such as price, on which a lower value is better.
        deadline: The time allowed, as in `read_trials`.
        no_response: Words, besides blanks and `NA`, that mean no response.
        predictors: Columns to keep for the effects in `fit_group`. They may change on any trial.
        where: The rows to keep, as in `["phase=main", "practice!=1"]` or `{"phase": "main"}`.
        exclude: Subjects to leave out.
        recode: New names for the options, all given at once, as in `{"C": "d"}`.
        missing: Codes that mean a blank, such as -999.
        stimuli: A table with the attributes of each choice set.
        participants: A table with a row for each person, from which `predictors` may come.
        from_path, keep, other_choices: As in `read_trials`.
        names: The columns of a file that has no header.
        exact_labels: Compare labels as typed, so that `NA` is not a blank.
        blank_unavailable: Read a pick of an option that could not be chosen as no response.

    Raises:
        InputError: With the row, column and remedy of each problem.

    Sources, cells and rows are read as by `read_trials`. Places on the screen are 1, 2 and 3, or 0,
    1 and 2, or left, middle and right. With one attribute, the models have no `w` and no `c2`. The
    column `less_is_better` holds `1`, `2` or `both`. `product` is read only if it is named.

    **The common scale.** Each attribute is scaled within each product, or else over all rows that
    `where` and `exclude` keep. A warning is given if that leaves the options of most trials within
    0.02 of each other.

    - Where less is better, it is first reversed as min + max - x.
    - If all values lie in (0, 1], they are left alone.
    - Otherwise, if all are positive, they are divided by the largest, which keeps their ratios.
    - Otherwise, min to max is mapped onto 0.1 to 1.
    """
    reversed_ = set(
        np.atleast_1d(
            less_is_better if np.isscalar(less_is_better) else list(less_is_better)
        ).tolist()
    )
    if not reversed_ <= {1, 2}:
        raise InputError(f"less_is_better takes attribute numbers, 1 or 2, not {less_is_better}.")
    renames, no_response = rules.renames(recode), rules.words(no_response)
    roles = Roles.read(
        source,
        (*_ATTRIBUTES, "choice", *_OPTIONAL, *_LABELS, *places.PLACES),
        _with_attributes(columns, rules.words(attributes)),
        predictors=predictors,
        where=where,
        names=names,
        stimuli=stimuli,
        participants=participants,
        from_path=from_path,
        exact_labels=exact_labels,
        renames=renames,
    )
    if roles.stimuli:
        roles.stimuli.lend(roles.table, [roles[role] for role in _ATTRIBUTES])
    single = all(map(roles.present, _ATTRIBUTES[::2])) > any(map(roles.present, _ATTRIBUTES[1::2]))
    if single:  # Two copies of one attribute are worth what it is alone, whatever their weights.
        roles.given |= {role: roles[role.replace("2", "1")] for role in _ATTRIBUTES[1::2]}
        roles.table.notes.append("Each option has one attribute, so there is no weight w.")
    roles.require(*_ATTRIBUTES, "choice", optional=_OPTIONAL)
    described = [roles[role] for role in (*_ATTRIBUTES, "choice")]
    roles.keep_trials(
        described, missing=missing, exclude=exclude, no_response=no_response, keep=keep
    )
    if "area" in roles.given:
        roles.merge_areas()
    renames = _rename_options(roles, renames, no_response)
    table, naming = roles.table, [roles[role] for role in _NAMING_OPTIONS if roles.present(role)]
    valid = places.NAMED if "a_at" in roles.given else [*OPTIONS, *map(str.upper, OPTIONS)]
    rules.blank_others(table, roles["choice"], valid, other_choices)
    options = places.arrange(roles, _attributes(roles), naming)
    no_decoy = np.isnan(options[:, D]).all(axis=1)
    arrays = _responses(roles, no_decoy, blank_unavailable) | _aims(roles, no_decoy, renames)
    product = _text(roles, "product") if "product" in roles.given else None
    if product is not None:
        table.complain(product == "", roles["product"], "Every trial needs a product.")
        arrays["product"] = product
    directions = _directions(roles, reversed_, product)
    directions = directions[:, [0, 0]] if single else directions
    groups = split_subjects(roles, arrays["choice"] != BLANK)
    add_times(roles, groups, arrays["choice"] != BLANK, deadline, strict=True)
    table.check()
    _doubt_values(roles, options)
    arrays["options"], scaling = _on_common_scale(roles, options, directions, product)
    for rows, fields in groups:
        fields.update({name: array[rows] for name, array in arrays.items()})
    return roles.finish(Choices(**fields, scaling=tuple(scaling)) for _, fields in groups)


def _with_attributes(columns: Columns | None, attributes: list[str]) -> Columns | None:
    if len(attributes) not in (0, 3, 6):
        raise InputError(
            "--attributes takes six columns, two for each option in turn, or three if options "
            f"have one attribute. It has {len(attributes)}."
        )
    require_kind("columns", columns or {}, Mapping, "{'subject': 'Participant'}")
    own = _ATTRIBUTES[:: 1 + (len(attributes) == 3)]
    return dict(zip(own, attributes, strict=False)) | dict(columns or {})


def _attributes(roles: Roles) -> Array:
    """(T, 3, 2) in the file's own units."""
    table = roles.table
    no_decoy = table.missing(roles["d_1"]) & table.missing(roles["d_2"])
    no_decoy &= "d_at" not in roles.given
    expected = (
        "Expected a finite number. On a trial with no decoy, leave both of its attributes blank."
    )
    values = [
        table.numbers(roles[role], expected, optional=no_decoy & role.startswith("d"))
        for role in _ATTRIBUTES
    ]
    return np.column_stack(values).reshape(-1, 3, 2)


def _responses(roles: Roles, no_decoy: Array, blank_unavailable: bool) -> dict[str, Array]:
    """What could be chosen, and what was."""
    table = roles.table
    choice, second, barred = (_option(roles, role, no_decoy) for role in _NAMING_OPTIONS)
    available = barred[:, None] != np.arange(3)
    available[:, D] &= ~no_decoy
    if blank_unavailable:
        picked = (choice >= 0) & (choice == barred)
        choice[picked] = second[picked] = BLANK
        table.notes.append(
            f"Read as no response: {counted(picked.sum(), 'pick')} of an unavailable option."
        )
    _check_responses(roles, available, choice, second, barred)
    second[available.sum(axis=1) < 3] = BLANK  # Of two options, the second tells nothing more.
    return {"available": available.astype(int), "choice": choice, "second": second}


def _on_common_scale(
    roles: Roles, options: Array, directions: Array, product: Array | None
) -> tuple[Array, list[str]]:
    table = roles.table
    options, scaling = scaled(options, directions, product)
    scaling = scaling[:1] if roles["a_1"] == roles["a_2"] else scaling
    table.notes += scaling
    if product is None and (flat := almost_equal(options)):
        name = table.header("product") if table.has("product") else "NAME"
        table.warnings.append(
            "On one scale for the whole file, the options of most trials are almost equal on "
            f"attribute {' and '.join(map(str, flat))}. If trials are of products with their own "
            f"units, pass {flags('column', [f'product={name}'])}."
        )
    return options, scaling


def _text(roles: Roles, role: str) -> Array:
    (codes,), labels = roles.table.labels(roles[role])
    return np.array([*labels, ""])[codes]


def _directions(roles: Roles, reversed_: set[int], product: Array | None) -> Array:
    """(T, 2) whether less is better, from the option or else from a column."""
    table, column = roles.table, roles["less_is_better"]
    if reversed_ and "less_is_better" in roles.given:
        raise InputError("Give --less-is-better or a column for it, not both.")
    asked = np.tile([1 in reversed_, 2 in reversed_], (len(table), 1))
    if not roles.present("less_is_better"):
        return asked
    cells = pd.Series(np.where(table.missing(column), "", table.text(column))).str.casefold()
    cells = cells.str.replace(r"[.,]0$", "", regex=True).replace(
        {"both": "12", "none": "", "0": ""}
    )
    valid = cells.str.fullmatch(r"([12]([ ,;+&.]*[12])?)?").to_numpy(bool)
    table.complain(~valid, column, "Expected 1, 2 or both: the attribute on which less is better.")
    found = np.column_stack([cells.str.contains(j).to_numpy(bool) for j in "12"])
    if reversed_:
        remedy = "--less-is-better says otherwise. Leave out that option, or this column."
        table.complain((found & ~asked).any(axis=1), column, remedy)
        return asked
    if product is not None and valid.all():
        first = pd.DataFrame(found).groupby(product).transform("first").to_numpy()
        table.complain((found != first).any(axis=1), column, "A product's trials must agree here.")
    return found


def _aims(roles: Roles, no_decoy: Array, renames: Sequence[tuple[str, str]]) -> dict[str, Array]:
    """The lab's own `effect` and `target` of each trial, if they are to class the decoys."""
    table, named = roles.table, roles.given.keys() & {"effect", "target"}
    if not (roles.present("effect") and roles.present("target")):
        if named:
            raise InputError("Name both columns: --column effect=NAME --column target=NAME.")
        return {}
    options = {table.label(old): new for old, new in renames}
    cells = [options.get(table.label(cell), cell).casefold() for cell in _text(roles, "target")]
    effect = _text(roles, "effect")
    target = np.select([np.equal(cells, o) for o in "ab"], [0, 1], BLANK)
    strays = (target == BLANK) & ~np.isin(cells, ["", "none"]) & ~no_decoy
    if named:
        table.complain(strays, roles["target"], "Expected a or b, or a blank for a filler trial.")
        return {"effect": effect, "target": target}
    # Unasked, they are used only where the decoys' places would mislead: between people.
    aimed = pd.DataFrame({"id": roles.ids(), "effect": effect, "target": target})[target != BLANK]
    if strays.any() or aimed.empty or aimed.groupby(["id", "effect"])["target"].nunique().max() > 1:
        return {}
    return {"effect": effect, "target": target}


def _rename_options(
    roles: Roles, renames: Sequence[tuple[str, str]], no_response: Sequence[str]
) -> list[tuple[str, str]]:
    """Returns the `renames`, in value labels if the columns are now read by those."""
    table = roles.table
    responses = [roles[role] for role in ("choice", "second_choice") if roles.present(role)]
    barred = [roles["unavailable"]] if roles.present("unavailable") else []
    aimed = [roles["target"]] if roles.present("target") else []
    naming = [*responses, *barred, *aimed]
    renames = rules.apply_value_labels(table, naming, renames, no_response, OPTIONS)
    for column in barred:
        table.put(column, np.where(table.holds(column, ["none", "None"]), "", table.text(column)))
    for word in [word for word in no_response if word.casefold() in OPTIONS and not renames]:
        valid = table.holds(roles["choice"], [word])
        if np.any(valid & ~table.holds(barred[0], [word]) if barred else valid):
            table.warnings.append(f"--no-response {word} blanks every choice of that option.")
    rules.recode(table, responses, renames, no_response, barred)
    return renames


def _option(roles: Roles, role: str, no_decoy: Array) -> Array:
    if not roles.present(role):
        return np.full(len(roles.table), BLANK)
    (codes,), labels = roles.table.labels(roles[role])
    known = [
        OPTIONS.index(label.casefold()) if label.casefold() in OPTIONS else _UNKNOWN
        for label in labels
    ]
    found = np.array([*known, BLANK])[codes]
    if strays := [label for label, option in zip(labels, known, strict=True) if option == _UNKNOWN]:
        shown = OPTIONS[:D] if no_decoy.all() else OPTIONS
        unchosen = [option for n, option in enumerate(shown) if n not in known]
        advice = _advice(strays, unchosen if role != "unavailable" else [])
        roles.table.complain(found == _UNKNOWN, roles[role], f"Expected a, b or d. {advice}")
    return found


def _advice(strays: list[str], unchosen: list[str]) -> str:
    """A label may well be an option that is never chosen, and must not then be blanked."""
    blanks = [label for label in strays if suggests_no_response(label)]
    rest, said = [label for label in strays if label not in blanks], []
    in_order = "".join(rest).casefold() in ("012", "123", "01", "12", "c", "decoy")
    if rest and in_order and len(rest) == len(unchosen):
        pairs = map("=".join, zip(rest, unchosen, strict=True))
        said.append(f"If that is how options are named, pass {flags('recode', pairs)}.")
    elif len(rest) > _MOST_STRAYS:
        said.append("Check that this is the right column.")
        said += ["If these are stray keys, pass --other-choices blank."] * (len(unchosen) < 2)
    elif rest and unchosen:
        said.append(
            f"Nothing here is {' or '.join(unchosen)}, so give each option's name with --recode "
            "OLD=NEW. Only what is left can be a word for --no-response."
        )
    elif rest:
        said.append("For another name of an option, use --recode OLD=NEW.")
        blanks = strays
    if blanks:
        said.append(f"For what means no response, pass {flags('no-response', blanks)}.")
    return " ".join(said)


def _doubt_values(roles: Roles, options: Array) -> None:
    table = roles.table
    needed = [roles[role] for role in _ATTRIBUTES[:4]]
    coded = [
        doubt_codes(table, [roles[role] for role in _ATTRIBUTES[j::2]], needed) for j in (0, 1)
    ]
    marked = np.all(options[:, D] == -1, axis=1)
    if marked.any() and not any(coded) and np.sum(options < 0) == 2 * marked.sum():
        table.warnings.append(
            f"{table.describe(marked, roles['d_1'])} No other value is negative. If it stands for "
            "no decoy, pass --missing -1."
        )


def _check_responses(
    roles: Roles, available: Array, choice: Array, second: Array, unavailable: Array
) -> None:
    rows, complain = np.arange(len(choice)), roles.table.complain
    complain(
        available.sum(axis=1) < 2,
        roles["choice"],
        "This trial has only one option to choose. Remove it.",
    )
    barred = "That option is absent or unavailable on this trial."
    wrong, remedy = (choice >= 0) & ~available[rows, choice], "To read it as no response,"
    shown = choice == unavailable
    complain(wrong & shown, roles["choice"], f"{barred} {remedy} pass --blank-unavailable.")
    complain(wrong & ~shown, roles["choice"], f"{barred} {remedy} leave those cells blank.")
    if roles.present("second_choice"):
        ranked = second >= 0
        complain(ranked & ~available[rows, second], roles["second_choice"], barred)
        other = "A second choice needs a first choice that differs from it."
        complain(ranked & ((choice == second) | (choice == BLANK)), roles["second_choice"], other)
