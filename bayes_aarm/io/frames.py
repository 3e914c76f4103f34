"""The formats that store named columns: Parquet, JSON, R and SPSS."""

import json
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.io.text import read_text
from samplers.base.errors import InputError

Frames = dict[str, pd.DataFrame]
"""The tables of one file, by name."""
VALUE_LABELS = "value_labels"
"""Among a table's `attrs`: the label of each code, by column."""


def _parquet(path: Path) -> Frames:
    return {path.stem: pd.read_parquet(path)}


def _json(path: Path) -> Frames:
    """A list of records, or an object that holds such lists or a list for each column."""
    content = _parse_json(read_text(path))
    if not isinstance(content, dict):
        return {path.stem: _records(path, content)}
    lists = {name: each for name, each in content.items() if isinstance(each, list) and each}
    if tables := {name: each for name, each in lists.items() if isinstance(each[0], dict)}:
        # What stands beside the records, such as the subject, holds for all of them.
        beside = {name: v for name, v in content.items() if not isinstance(v, list | dict)}
        return {name: _records(path, each, beside) for name, each in tables.items()}
    return {path.stem: pd.DataFrame(content, dtype=object)}


def _json_lines(path: Path) -> Frames:
    lines = filter(str.strip, read_text(path).split("\n"))
    return {path.stem: _records(path, [_parse_json(line) for line in lines])}


def _parse_json(text: str) -> Any:
    return json.loads(text, parse_int=str, parse_float=str)  # A long id keeps all its digits.


def _records(path: Path, records: Any, beside: dict[str, Any] | None = None) -> pd.DataFrame:
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise InputError(f'{path} must hold a record for each trial, as in [{{"trial": 1}}, ...].')
    return pd.json_normalize([(beside or {}) | each for each in records])


class _Labelled(NamedTuple):
    codes: Any
    labels: dict[Any, str]


def _labelled(codes: Any, about: Any) -> Any:
    """A column that R's haven package took from SPSS or Stata. Its missing values are blanks."""
    if codes.dtype.kind not in "fi":  # rdata does not give the labels of text.
        return codes
    numbers = np.ma.filled(codes.astype(float), np.nan)
    low, high = about.get("na_range", (np.inf, -np.inf))
    missing = np.isin(numbers, about.get("na_values", ())) | ((low <= numbers) & (numbers <= high))
    named = about["labels"].to_series().items() if "labels" in about else ()
    return _Labelled(np.where(missing, np.nan, numbers), {code: label for label, code in named})


def _r(path: Path) -> Frames:
    rdata = _optional("rdata", path)
    usual = rdata.conversion.DEFAULT_CLASS_MAP

    def frame(columns: Any, about: Any) -> Any:
        labelled = {n: each for n, each in columns.items() if isinstance(each, _Labelled)}
        made = usual["data.frame"](columns | {n: c.codes for n, c in labelled.items()}, about)
        made.attrs[VALUE_LABELS] = {name: each.labels for name, each in labelled.items()}
        return made

    classes = {**usual, "data.frame": frame, "haven_labelled": _labelled}
    with warnings.catch_warnings(action="ignore"):  # It warns of each class that a tibble has.
        if path.suffix.lower() == ".rds":
            objects = {path.stem: rdata.read_rds(path, constructor_dict=classes)}
        else:
            objects = rdata.read_rda(path, constructor_dict=classes)
    frames = {str(name): each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        raise InputError(f"{path} holds no data frame. In R, save as.data.frame() of your trials.")
    return frames


def _spss(path: Path) -> Frames:
    frame, about = _optional("pyreadstat", path).read_sav(str(path))
    frame.attrs[VALUE_LABELS] = about.variable_value_labels
    return {path.stem: frame}


def _optional(package: str, path: Path) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise InputError(
            f"{path}: {path.suffix} files need the extra 'formats'. In the project's folder, run: "
            'pip install ".[formats]"'
        ) from None


READERS: dict[str, Callable[[Path], Frames]] = {
    ".parquet": _parquet,
    ".json": _json,
    ".jsonl": _json_lines,
    ".rds": _r,
    ".rda": _r,
    ".rdata": _r,
    ".sav": _spss,
    ".zsav": _spss,
}
