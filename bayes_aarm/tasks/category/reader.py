"""Reads category-learning trials."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.io import rules
from bayes_aarm.io.order import split_subjects
from bayes_aarm.io.roles import Columns, Roles
from bayes_aarm.io.sheets import Source, key
from bayes_aarm.io.study_file import takes_study
from bayes_aarm.io.table import Table
from bayes_aarm.io.times import add_times
from bayes_aarm.tasks.category import gaze_columns
from bayes_aarm.tasks.category.features import feature_columns_of, feature_values, numbered
from bayes_aarm.tasks.category.feedback import ask, falsehoods, withhold
from bayes_aarm.tasks.category.gaze_columns import DWELL, FIXATIONS, Gaze
from bayes_aarm.tasks.category.label_checks import LabelChecks
from bayes_aarm.tasks.category.trials import FEEDBACK, Trials
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array


@takes_study
def read_trials(
    source: Source,
    *,
    columns: Columns | None = None,
    features: Sequence[str] | None = None,
    feature_code: str | None = None,
    nominal: Sequence[str] = (),
    fixations: Sequence[str] | None = None,
    dwell: Sequence[str] | None = None,
    feedback: str | None = None,
    deadline: float | None = None,
    no_response: Collection[str] = (),
    predictors: Sequence[str] = (),
    measures: Sequence[str] = (),
    where: rules.Conditions | None = None,
    exclude: Collection[str] = (),
    no_feedback: rules.Conditions | None = None,
    recode: rules.Renames | None = None,
    missing: Any = (),
    stimuli: Source | None = None,
    participants: Source | None = None,
    from_path: str | None = None,
    keep: str | None = None,
    other_choices: str | None = None,
    names: Sequence[str] | None = None,
    areas: Sequence[str] | None = None,
    exact_labels: bool = False,
    scale_features: bool = False,
) -> Subjects[Trials]:
    """Each subject's trials by id, from a file, a folder of files or a DataFrame.

    Args:
        source: A table with a row for each trial, or a study file that names one.
        columns: Your names for `subject`, `trial`, `category`, `choice` and `rt`. `subject` and
            `block` may list several.
            Add `block` if trial numbers restart in each block, `condition` to split
            the predictive checks, `sequence` if people start learning afresh, as with each new
            problem (`restart` or `resume` if one comes back), `area` if a trial has a row for each
            area, `stimulus` for `stimuli`, and `correct` for right/wrong feedback as it was shown.
        features: The feature columns, by default `x1`, `x2`, ...
        feature_code: In their place, a column in which each character is a feature, as in `011`.
        nominal: Features whose values match or differ, and have no order. Words are so unasked.
        fixations: The columns of fixation counts in the features' order, by default `fix1`,
            `fix2`, ... An empty list ignores fixations. With an `area`, one column.
        dwell: Columns of dwell times in the features' order, in any one unit. They are modelled
            in place of fixation counts.
        feedback: `label` if people were shown the category, or `right-wrong`. It must be given
            if there are more than two categories and a column of right and wrong.
        deadline: The time allowed, in the unit of the column `rt`. A model of response times then
            takes a trial without a choice to have outlasted it.
        no_response: Words in the choice column, besides blanks and `NA`, that mean no response.
        predictors: Columns to keep for the effects in `fit_group`.
        measures: Columns of further responses, for observations of your own.
        where: The rows to keep, as in `["phase=learn,test", "practice!=1"]` or `{"phase": "test"}`.
        exclude: Subjects to leave out.
        no_feedback: The rows that are transfer trials, in the same form as `where`.
        recode: New names for choices, all given at once, as in `{"f": "A", "j": "B"}`.
        missing: Codes that mean a blank, such as -999.
        stimuli: A table with the features of each stimulus.
        participants: A table with a row for each person, from which `predictors` may come.
        from_path: The files to read under a folder, as in `sub-{subject}/run{block}.txt`. Each
            field becomes a column.
        keep: `first` or `last`, where a trial has a row for each response.
        other_choices: `blank` reads a choice that is no category as no response.
        names: The columns of a file that has no header.
        areas: The areas in the features' order, if their names do not say.
        exact_labels: Compare labels as typed, so that `a` is not `A`, and `NA` is not a blank.
        scale_features: Map each feature's range over the whole source onto 0 to 1.

    Raises:
        InputError: With the row, column and remedy of each problem.

    The result also has the reader's `notes` and `warnings`.

    **Sources.**

    - Text may have commas, semicolons, tabs, bars or spaces between cells, decimal commas, any line
      ending, empty rows, a title above the header, R's row names, and the name `.xls`. It may be
      UTF-8, UTF-16 or Windows-1252. Other encodings garble letters outside ASCII.
    - From Excel, every visible sheet with a header is read. A merged cell holds for each of its
      rows, and a formula gives its saved value.
    - JSON has a record for each trial, in one list or in a list on each line. A nested field is
      named `outer.inner`.
    - From an R file, the data frame is read, whatever else it holds. The columns of a matrix `gaze`
      are `gaze.left` or `gaze.1`, and 64-bit ids keep their digits. Numbers with labels from
      `haven` are read as in SPSS, and text with labels is read as it stands.
    - From SPSS, the codes are read, and its missing values are blanks. Columns that name categories
      or options are read by their value labels where the codes disagree between columns, or where
      the labels are the names in use.
    - In a folder, a README and files of other kinds are skipped. An `.xls`, `.sav` or `.rds` gives
      way to a CSV or `.xlsx` of the same name, and JSON, `.rda` and `.zsav` are read only if there
      is no other table. A file with only a header, or with up to three rows and no choice column,
      is left out with a warning. In `from_path`, `*` stands for any part of a name.

    **Columns and cells.**

    - Case, spaces and dots in a column's name matter only if two columns would otherwise match. A
      row whose features, category and choice are all blank is ignored.
    - `NA`, `NaN`, `N/A`, `NULL` and `.` are blanks. Labels ignore case and stray spaces, and `1` is
      `1.0`. A code in `missing` does not blank the number of a subject, block, trial or stimulus.
    - Several `subject` columns are joined, as in `1-7`. Of several `block` columns, the outermost
      comes first. The output numbers trials from 1 through all blocks.
    - Words are read as a nominal feature if there are 3 to 20, none has a digit and each occurs
      twice or more. `feature_code` puts back the zeros that a spreadsheet dropped from `011`.
    - An `area` goes with the feature whose name or number it holds. Other areas are left out, and
      an absent row counts as 0.
    - `correct` may hold 1 and 0, correct and incorrect, right and wrong, true and false, yes and
      no, or any two values that mostly go with the accuracy. A blank means that there was no
      feedback. The learner follows this column, and accuracy follows `category`.
    - With two categories, right/wrong feedback gives exactly the results of labels. The category of
      a missed trial is then taken to have been shown, so leave it blank if it was not.
    - `stimuli` and `participants` have their ids in a column named like the trials' own, or
      `stimulus`, `participant_id` or `subject`, or else in their first. `img/011.png` matches `11`,
      and `sub-07` matches `7`, where that is unambiguous. The condition and the columns of `where`
      may come from `participants` too. A person without a row is an error, and a row without trials
      is a warning.

    **Rows.**

    - A row must meet every rule of `where`, but any one of `no_feedback`. `"key!="` keeps the rows
      where `key` is not blank. `exclude` acts before anything is checked or scaled.
    - `keep` chooses among neighbouring rows with one trial number and one stimulus, and takes the
      first or last that has a response.
    - In `recode`, `1=2` with `2=1` is a swap. `".=B"` and `" =B"` rename the full stop and the
      space bar. `other_choices` is refused if most choices would become blank.

    **Order.** Without `trial`, rows are taken as they stand, and files by name, with `block2`
    before `block10`. Trial numbers that never restart decide the order alone. Otherwise numbered
    blocks go by number and named ones by first appearance, and a block 0 that follows the others
    keeps its place. Under `restart`, A B A B is four sequences, and under `resume` it is two.
    Sequences that take turns every trial or two resume unasked. These are refused:

    - Whole blocks are in another order than their numbers. Renumber them, or sort the file.
    - The file goes by block, against trial numbers that never restart. Leave out the block column,
      or renumber the trials.
    - A `sequence` comes back after another. Number the problems, or use `restart` or `resume`.

    **Other refusals.** The reader stops at duplicate trials, a value in `where` or `no_feedback`
    that may be mistyped, a choice that is never a category, a missing or infinite feature, a
    feature that looks like a code, a negative or fractional count, fixation columns that do not
    match the features or their order, a row of the wrong length, an error such as `#REF!`, a
    formula with no saved value, an unreadable file (`.ods`, `.mat`) in the folder, and a number
    like `1,250` that could be read in two ways. Rows are numbered as an editor or a spreadsheet
    shows them, and from 1 in other formats.

    **Warnings.** These are logged, and shown in the report:

    - There is no `trial`, and a column such as `TRIAL_INDEX` repeats or is out of order.
    - Block 0 follows the others, or the rows of named blocks are mixed.
    - A number such as -999 or 99 lies far from the rest of its column.
    - Labels such as `A` and `a` were merged, or ids such as `s1` and `S1` were kept apart.
    - Nobody chooses some category, or most rows without feedback have no choice either.
    - Accuracy is under 0.6 of chance, which guessing would give less than once in 1,000.
    - A column of right and wrong that was not named disagrees with the choices and categories.
    - The median count is over 100 a trial, as milliseconds would be, or one count is over 100 and
      over 20 times a typical trial's total.
    - One feature's range is over 50 times another's.
    - No row has a value that `recode`, `where` or `no_feedback` names.
    """
    features, fixations, dwell = (
        None if each is None else rules.words(each) for each in (features, fixations, dwell)
    )
    if dwell and fixations:
        raise InputError("Dwell times replace fixation counts. Pass --dwell or --fixations.")
    if feedback is not None:
        require_one_of("kind of feedback", feedback, FEEDBACK)
    gaze, named = (DWELL, dwell) if dwell else (FIXATIONS, fixations)
    untaught, renames = rules.conditions("no-feedback", no_feedback), rules.renames(recode)
    no_response = rules.words(no_response)
    roles = Roles.read(
        source,
        ("category", "choice", "correct"),
        columns,
        [*(features or [feature_code or "x1", "x2"]), *(named or [])],
        predictors=predictors,
        measures=measures,
        where=where,
        names=names,
        stimuli=stimuli,
        participants=participants,
        from_path=from_path,
        exact_labels=exact_labels,
        renames=renames,
    )
    if areas and "area" not in roles.given:
        raise InputError("--areas needs the column that holds them, as --column area=NAME.")
    if feedback == "label" and "correct" in roles.given:
        raise InputError("--column correct= is for --feedback right-wrong. Leave one of them out.")
    feature_columns = feature_columns_of(roles, features, feature_code)
    count_columns = _count_columns(roles, feature_columns, named, gaze, bool(features))
    options = dict.fromkeys(feature_columns, "--features")
    options |= dict.fromkeys(count_columns, f"--{gaze.field}")
    roles.require("category", "choice", others=options, marking=untaught)
    described = [*feature_columns, roles["category"], roles["choice"]]
    roles.keep_trials(
        described, missing=missing, exclude=exclude, no_response=no_response, keep=keep
    )

    counts = _gaze(roles, feature_columns, count_columns, rules.words(areas), gaze)
    table = roles.table
    values, levels = feature_values(table, feature_columns, scale_features, rules.words(nominal))
    category, choice, labels = _responses(roles, untaught, no_response, renames, other_choices)
    responded = (choice != BLANK) | (counts is not None and counts.any(axis=1))
    groups = split_subjects(roles, responded, learns=True)
    LabelChecks(roles, groups, category, choice, labels, bool(renames)).run()
    right_wrong = feedback == "right-wrong" or "correct" in roles.given
    false = falsehoods(roles, category, choice) if right_wrong else None
    add_times(roles, groups, choice != BLANK, deadline)
    table.check()

    headers, subjects = tuple(map(table.header, feature_columns)), []
    for rows, fields in groups:
        fields.update(own_categories(category[rows], choice[rows], labels))
        fields["false_feedback"] = None if false is None else false[rows]
        if counts is not None and counts[rows].any():
            fields[gaze.field] = counts[rows]
        subjects.append(
            Trials(**fields, features=values[rows], feature_names=headers, levels=levels)
        )
    if not feedback and any(len(p.categories) > 2 for s in subjects for p in s.sequences()):
        ask(roles, category, choice)
    if counts is not None and (blind := [each.subject for each in subjects if each.gaze is None]):
        table.notes.append(
            f"Only choices are modelled for those without any fixation: {', '.join(blind)}."
        )
    return roles.finish(subjects)


def own_categories(feedback: Array, choice: Array, labels: list[str]) -> dict[str, Any]:
    """One subject's responses, coded by the categories that this subject was taught."""
    taught = np.setdiff1d(feedback, BLANK)
    codes = np.full(len(labels) + 1, BLANK)
    codes[taught] = np.arange(len(taught))
    categories = tuple(labels[code] for code in taught)
    return {"feedback": codes[feedback], "choice": codes[choice], "categories": categories}


def _responses(
    roles: Roles,
    untaught: list[rules.Condition],
    no_response: Sequence[str],
    renames: Sequence[tuple[str, str]],
    other_choices: str | None,
) -> tuple[Array, Array, list[str]]:
    """The codes of the feedback and of the choices, and their labels."""
    table, category, choice = roles.table, roles["category"], roles["choice"]
    withhold(roles, untaught, no_response, renames)
    renames = rules.apply_value_labels(table, [choice, category], renames, no_response)
    rules.recode(table, [choice], renames, no_response)
    rules.blank_others(table, choice, set(table.text(category)), other_choices)
    (feedback, chosen), labels = table.labels(category, choice)
    if not table.exact_labels and {",", "/", ";"} & set(labels):
        table.complain(
            table.text(category) == ".",
            category,
            "If that is a key, like other labels here, pass --exact-labels. If it is a blank, "
            'pass --missing ".".',
        )
    return feedback, chosen, labels


def _count_columns(
    roles: Roles, features: list[str], named: Sequence[str] | None, gaze: Gaze, own_features: bool
) -> list[str]:
    table = roles.table
    counts = list(_usual_counts(table, features) if named is None else named)
    if "area" in roles.given:
        if named is None or len(named) > 1:
            table.problems.append(
                "With a row for each area, name the one column of counts with --fixations, or of "
                "times with --dwell, or pass --no-fixations."
            )
    elif counts and len(counts) != len(features):
        by_area = " If a trial has a row for each area, add --column area=NAME."
        table.problems.append(
            f"{table.name}: the {gaze.noun} columns ({', '.join(counts)}) do not match the "
            f"features ({', '.join(features)}). Name one for each feature with "
            f"--{gaze.field}, or {gaze.otherwise}.{by_area if len(counts) == 1 else ''}"
        )
    elif counts and (own_features or named):
        gaze_columns.check_pairing(table, features, counts, gaze)
    if len({*map(table.find, features + counts)}) < len(features + counts):
        table.problems.append(f"A column is named twice among the features and {gaze.field}.")
    return counts


def _usual_counts(table: Table, features: list[str]) -> list[str]:
    """`fix1`, `fix2`, ... If the features are numbered too, each takes its own number."""
    found, numbers = numbered(table, "fix"), [re.fullmatch(r"x(\d+)", key(f)) for f in features]
    own = [f"fix{match[1]}" for match in numbers if match]
    return own if sorted(own) == sorted(found) else found


def _gaze(
    roles: Roles, features: list[str], counts: list[str], areas: list[str], gaze: Gaze
) -> Array | None:
    if "area" not in roles.given:
        return gaze_columns.from_columns(roles.table, counts, gaze) if counts else None
    if counts:
        return gaze_columns.from_areas(roles, features, counts[0], areas, gaze)
    roles.merge_areas()
    return None
