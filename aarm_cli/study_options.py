"""A study file as the options of a command, and the other way round."""

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from aarm_cli import terminal
from bayes_aarm import catalog
from bayes_aarm.io import rules
from bayes_aarm.io.study_file import ADDED_UP, BY_NAME, MODEL, READING, StudyFile, is_study
from samplers.base.errors import InputError

_FLAGS = {
    "columns": "column",
    "subjects": "subject",
    "priors": "prior",
    "fixed": "fix",
    "effects": "effect",
    "hyperpriors": "hyperprior",
}
"""The keys whose flags have another name."""
_KEYS = {flag: key for key, flag in _FLAGS.items()} | {"no_fixations": "fixations"}
_MERGED = (*BY_NAME, *ADDED_UP, "subjects")
_COLUMN_LISTS = ("features", "fixations", "dwell", "areas", "names")


def filled(options: Mapping[str, Any], slot: str, context: Any) -> dict[str, Any]:
    """A command's `options`, with the study file in `slot` giving those that were not typed."""
    stored = StudyFile.load(options[slot])
    typed = {
        _KEYS.get(flag, flag): value
        for flag, value in options.items()
        # `simulate --subjects` is a count.
        if flag != "subjects" and context.get_parameter_source(flag).name == "COMMANDLINE"
    }
    overrides = {key: _names_in(key, value) for key, value in typed.items()}
    study = stored.overridden(overrides)
    if "model" not in typed:
        for name in study.built_in_models():
            catalog.task_of(name)
    lists = {parameter.name for parameter in context.command.params if parameter.multiple}
    data = study.settings["data"]
    result, unused = {**options, slot: data if slot == "file" else str(data.absolute())}, []
    for key, value in study.settings.items():
        flag = _FLAGS.get(key, key)
        if key in ("data", "predictors") or (key in typed and key not in _MERGED):
            continue
        # In a simulation, --effect says what is true.
        if flag not in options or (key == "effects" and slot != "file") or _idle(key, typed):
            unused.append(key)
        elif key in BY_NAME:
            result[flag] = [*_assignments(key, value), *(options[flag] or ())]
        elif key in ("model", "memory") and flag not in lists:
            result[flag] = _one(study, key, context.command.name)
        elif key == "fixations" and not value:
            result["no_fixations"] = True
        else:
            result[flag] = _as_option(key, value)
    _tell_changes(stored, study, [] if context.command.name == "check" else unused)
    return result


def _tell_changes(stored: StudyFile, study: StudyFile, unused: list[str]) -> None:
    added, replaced = list[str](), list[str]()
    for key, value in stored.settings.items():
        if (now := study.settings.get(key)) != value:
            kept = key in ADDED_UP and all(each in (now or ()) for each in rules.entries(value))
            if key != "subjects":  # They can only be narrowed.
                (added if kept else replaced).append(key)
    told = {
        "Flags add to": added,
        "Flags override": replaced,
        "Not used here:": unused,
    }
    for start, keys in told.items():
        if keys:
            terminal.say(f"{start} {', '.join(keys)} in {study.path}.", to=terminal.errors)


def _names_in(key: str, value: Any) -> Any:
    """As much of a flag's value as says which entries it overrides."""
    if key in BY_NAME:
        return dict.fromkeys(item.partition("=")[0].strip() for item in value)
    return rules.words(",".join(value).split(",")) if key == "free" else value


def _idle(key: str, typed: Mapping[str, Any]) -> bool:
    """Whether a setting of the study's model means nothing to those that --model named instead."""
    if key not in MODEL or key in ("priors", "fixed", "free") or "model" not in typed:
        return False
    known = {name: kind for task in catalog.TASKS for name, kind in task.models.items()}
    listed = rules.words(",".join(rules.words(typed["model"])).split(","))
    return all(n in known and key not in inspect.signature(known[n]).parameters for n in listed)


def _assignments(key: str, table: Mapping[str, Any]) -> list[str]:
    parts = {name: rules.words(value) for name, value in table.items()}  # None has no words.
    if key == "columns":
        return [f"{role}={name}" for role, names in parts.items() for name in names]
    return [f"{name}={','.join(each)}" for name, each in parts.items() if each]


def _one(study: StudyFile, key: str, command: str) -> str | None:
    listed = study.settings[key]
    if len(listed) > 1 and command != "check":
        raise InputError(
            f"{study.path} lists {', '.join(listed)}, and {command} takes one. Choose it with "
            f"--{key}."
        )
    return next(iter(listed), None)


def _as_option(key: str, value: Any) -> Any:
    if key == "effects":
        return ["; ".join(f"{name} ~ {each}" for name, each in value.items())] if value else None
    if key == "correlated":
        nested = isinstance(value, list) and any(isinstance(each, list) for each in value)
        blocks = value if nested else [value]
        return [",".join(rules.words(block)) for block in blocks if block]
    return tuple(value) if key in _COLUMN_LISTS else value


def save(
    path: Path,
    source: Path,
    keywords: Mapping[str, Any],
    others: Mapping[str, Collection[str] | Path | None],
    overwrite: bool,
) -> None:
    """Write the readers' `keywords` and `others`. A `source` that is a study gives all the rest."""
    earlier = StudyFile.load(source).settings if is_study(source) else {}
    settings = {k: v for k, v in earlier.items() if k not in READING or k == "predictors"}
    settings |= {key: value for key, value in {**keywords, **others}.items() if value is not None}
    StudyFile(path, settings).save(overwrite)
