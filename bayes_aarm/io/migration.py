"""Everything that reads a form which only earlier releases wrote. See docs/reference/files.md.

Version 1 of each format was written by two releases. Release 0.1 recorded less than 0.2 did, and
had no groups. Files are left as they are, and what is read from them is brought up to version 2.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model, is_own_code
from bayes_aarm.io.records import Record, read_record
from samplers import store
from samplers.base.errors import InputError

_FIRST_CLASSES = ("AARM", "Decoy")
"""Release 0.1 did not say whose code a class was. Any other was a user's."""
_PRIORS = {
    "AARM": {
        "gamma0": "normal(-1, 1.5)",
        "gamma0, constrained": "normal(-1, 1.5)",
        "alpha0": "normal(-0.5, 1)",
        "beta": "normal(-3, 1.5)",
        "lambda": "normal(-3, 1.5)",
        "kappa": "beta(0.7, 5)",
        "delta, constrained": "normal(1, 1.25)",
        "rho": "normal(0, 1)",
    },
    "ALCOVE": {"lambda_alpha": "normal(-2, 1.5)"},
    "SUSTAIN": {"d": "normal(2.3, 0.75)"},
    "GCM": {"c": "normal(1.5, 1)", "gamma": "normal(0, 0.75)"},
    "Prototype": {"c": "normal(1.5, 1)"},
}
"""The default priors of version 1, where they differ from today's."""
_POPULATION = {
    "shares": "stick-breaking",
    "predictors": "unchecked",
    "outsiders": False,
    "sd": "halfnormal(1)",
    "tau": "halfnormal(0.5)",
}
_GROUP_STATE = {
    "sites": "surrogates",
    "guides": "approximations",
    "clock": "counters",
    "colour": "root",
}
_TEMPERED_STATE = {
    "clock": "progress",
    "past": "proposals",
    "scouts": "local_chains",
    "colour": "cholesky",
    "tick": "piece",
    "hurried": "cut_short_at",
}
_MOVE_WEIGHTS = np.array([0.2, 0.25, 0.35, 0.2])  # Release 0.1 did not tune them.
_PARETO_K_LIMIT = 0.7
_PLACE_FLAGS = ("--scheduler", "--jobs", "--out", "--overwrite")
_FIRST_STUDIES = ("compare", "decoy-map", "recover", "calibrate", "recover-models")


def defaults(model: Model[Any], stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Those under which a run with the `stored` settings of this model was made."""
    if "defaults" in stored:
        return dict(stored["defaults"])
    ours = [
        kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("bayes_aarm.")
    ]
    return {"priors": _PRIORS.get(ours[0], {}), "free": [], "population": _POPULATION}


def identity_in(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The `Identity.record` of a draws file."""
    if "identity" in attributes:
        return dict(json.loads(attributes["identity"]))
    if "first_person" in attributes:
        return _of_group(json.loads(attributes["first_person"]), attributes)
    model = json.loads(attributes["model"])
    return {
        "subject": attributes["subject"],
        "data": attributes["data_hash"],
        "model": model | {"own_code": model["class"] not in _FIRST_CLASSES},
        "seed": int(attributes["seed"]),
        "settings": json.loads(attributes["sampler"]),
        "priors": json.loads(attributes["priors"]),
    }


def _of_group(first: Mapping[str, Any], rest: Mapping[str, str]) -> dict[str, Any]:
    """A group's record was of its first person, with the rest beside it."""
    options, priors, sampler = (
        json.loads(rest[key]) for key in ("group", "hyperpriors", "sampler")
    )
    settings = {key: options[key] for key in ("shared", "correlated", "left_out")}
    settings |= {"outsiders": False, "people": rest["data_hash"][:12], "hyperpriors": priors}
    return {**first, "settings": sampler | settings}


def sampler_state(state: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Under today's names, with what the samplers have come to keep since."""
    if int(attributes["format_version"]) > 1:
        return dict(state)
    names = _GROUP_STATE if "first_person" in attributes else _TEMPERED_STATE
    state = {".".join(names.get(p, p) for p in key.split(".")): v for key, v in state.items()}
    ensembles = [key.split(".")[0] for key in state if key.endswith(".evaluations")]
    if "first_person" not in attributes:
        return {f"{n}.weights": _MOVE_WEIGHTS for n in ensembles} | state
    people = state["people"]
    state |= {"classes": 0 * people[..., :1], "outsiders": np.empty((0, people.shape[2], 2))}
    for n in ensembles:
        state[f"{n}.classes"] = np.zeros(state[f"{n}.people.waiting"].shape, int)
        state[f"{n}.lines.directions"] = np.empty((0, 0))
        state |= {f"{n}.lines.{name}": np.empty(0) for name in ("rate", "usual", "unaided")}
        state[f"{n}.repairs"] = np.zeros(people.shape[2], np.int64)
        follows = state[f"{n}.proposals.follows"]  # Someone who could also stay now only follows.
        state[f"{n}.proposals.follows"] = np.where(follows < 4, follows, follows - 4)
    return state


def score_in(record: Record) -> Record:
    """With what version 1 left unsaid."""
    result = record.result
    if record.version == 1 and "people" in result:
        result = {"pareto_k_limit": _PARETO_K_LIMIT} | result
    if record.version == 1 and "squared_errors" in result:
        result = {"reliability": {}} | result
    return record._replace(result=result)


def completed(
    stored: Mapping[str, Any],
    model: Model[Any],
    first: Dataset,
    parameters_of: Callable[[Model[Any]], dict[str, Any]],
) -> dict[str, Any]:
    """A record with what version 1 left out, worked out from the choices that it does hold."""
    settings = dict(stored["model"])
    if "defaults" in settings:
        return dict(stored)
    old = copy(model).with_defaults(defaults(model, settings))
    if "parameters" not in stored:
        settings.setdefault(
            "own_code", is_own_code(model) or settings["class"] not in _FIRST_CLASSES
        )
    try:
        Model.__init__(old, **{key: settings.get(key) for key in ("priors", "fixed", "free")})
        parameters = parameters_of(old) | stored.get("parameters", {})
        shown = [p.describe(rounded=False) for p in old.space(first).shown]
    except InputError:  # They were choices for another model.
        parameters, shown = {}, []
    if stored.get("priors", shown) != shown:  # A user's own priors have changed since.
        parameters = {}
    record = {**stored, "model": settings, "parameters": parameters}
    record["probes"] = [stored["probes"]] if "probes" in stored else []
    if "people" in stored["settings"] and stored["data"] != first.fingerprint():
        record |= {"data": first.fingerprint(), "probes": []}  # They were of one sequence.
    return record


def scored_runs(record: Record, labels: list[str]) -> dict[str, Any]:
    """The `Identity.record` of each run that a stored score is the result of, by label."""
    identity = record.identity
    if record.version > 1 or "runs" in identity or not identity:
        return dict(identity.get("runs", {}))
    if "models" in identity:
        method, seed, settings = identity["settings"]
        shared = {"data": identity["data"], "seed": seed, "settings": settings | {"method": method}}
        return {label: shared | {"model": model} for label, model in identity["models"].items()}
    if "data_hash" in record.limits:
        identity = _of_group(identity, record.limits)
    elif "design" in (settings := identity["settings"]):  # Of a simulated group.
        identity = identity | {"settings": settings | {"people": settings["design"]}}
    return {labels[0]: identity}


def score_stands(record: Record, runs: Mapping[str, Any], draws: Path | None) -> bool:
    """Whether a score escaped the faults of its release. If not, it is computed again."""
    result = record.result
    if record.version > 1 or not runs:
        return True
    if "loo" in result:  # Its standard error divided by N, and ArviZ 1 mishandled tied tails.
        return not (draws and draws.exists())
    if "names" in record.limits:
        return True
    run = next(iter(runs.values()))
    if "estimates" in result:  # It kept old labels, and never searched what a prior had freed.
        return list(result["estimates"]) == list(run.model.space(run.data).owners)
    if run.sampler is None:
        return not any(each.model.priors for each in runs.values())
    return not (draws and draws.exists() and is_own_code(run.model))  # Only they hold its priors.


def first_command(folder: Path) -> tuple[list[str], Path] | None:
    """The command line of a study of release 0.1, which has no other record, and its directory."""
    record = read_record(folder / "command.json")
    if record is None or record.result["arguments"][0] == "fit":
        _refuse_unrecorded_study(folder, record is not None)
        return None
    arguments, directory = record.result["arguments"], Path(record.result["directory"])
    # That release wrote nothing else, and a folder from elsewhere must not run code.
    if arguments[0] not in _FIRST_STUDIES or any(
        re.search(r"\.py\b", word, re.IGNORECASE) or word.split("=")[0] in _PLACE_FLAGS
        for word in arguments
    ):
        raise InputError(f"{folder} has no study.json. Run the study's own command again.")
    return arguments, directory if directory.is_dir() else Path.cwd()


def _refuse_unrecorded_study(folder: Path, fitted: bool) -> None:
    """Release 0.1 recorded a study only if the command ran to its end."""
    stems = [path.stem for path in folder.glob("draws/*.h5")]
    simulated = all(re.fullmatch(r"(.*_)?replicate-\d+|simulated", stem) for stem in stems)
    if stems and simulated and not fitted and not (folder / "convergence.csv").exists():
        raise InputError(
            f"{folder} holds a study of simulated subjects, without a record of what was asked. "
            "Run the same command or function again: it resumes, and writes the report."
        )


def first_kind(folder: Path) -> str | None:
    """The kind of study in a folder that has no study.json, if its command was recorded."""
    if (record := read_record(folder / "command.json")) is None:
        return None
    command, *flags = record.result["arguments"]
    many = command == "recover" and any(flag.startswith("--replicates") for flag in flags)
    return "recover-many" if many else str(command)


def unrecorded_models(folder: Path, model: Model[Any]) -> list[dict[str, Any]]:
    """Stands for the models of a folder without a study.json, if its work is of version 1."""
    scores = islice(chain(folder.glob("models/*/*/*.json"), folder.glob("scores/*/*.json")), 1)
    versions = [record.version for path in scores if (record := read_record(path))]
    with suppress(InputError):
        draws = islice(folder.glob("draws/*.h5"), 1)
        versions += [store.read_attributes(path)["format_version"] for path in draws]
    return [{"class": type(model).__name__}] if 1 in versions else []
