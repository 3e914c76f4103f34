"""Each trial's predictions and hidden states over a posterior: the rows of `predictions.csv`."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtr

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.inference.predictive import batch_size, shares
from samplers.base.target import Array

_MOST_NUMBERS = 30_000_000  # Kept at once. A very long session gets fewer draws.
_FEWEST_DRAWS = 40
_QUANTILES = {"_median": 0.5, "_q025": 0.025, "_q975": 0.975}
_SWAMPED = 2.0  # A mean over this many times its median is that of a few draws.
WARNING = (
    "a few draws in which a hidden state runs away swamp its mean in predictions.csv, on the rows "
    "marked use_median. Use the _median columns as regressors"
)


def _series(model: Model[Any], data: Dataset, values: Values) -> tuple[dict[str, Array], ...]:
    """The model's predictions and its log-likelihoods by kind, each (draws, T)."""
    per_draw = len(data) * (len(model.predictions(values.take(slice(1)), data)) + 2)
    n = min(len(values.matrix), max(_MOST_NUMBERS // per_draw, _FEWEST_DRAWS))
    values = values.spread(n)
    found = []
    for method in (model.predictions, model.pointwise):
        parts = defaultdict(list)
        for batch in values.batches(batch_size(data)):
            for name, series in method(batch, data).items():
                parts[name].append(series)
        found.append({name: np.concatenate(parts.pop(name)) for name in list(parts)})
    return tuple(found)


def _quantiles(name: str, series: Array) -> dict[str, Array]:
    found = np.quantile(series, list(_QUANTILES.values()), axis=0)
    return {name + ending: row for ending, row in zip(_QUANTILES, found, strict=True)}


def _centre_and_spread(name: str, series: Array) -> tuple[Array, Array]:
    """The mean and sd. Attention can run away, so it gets the median and half the central 68%."""
    if not name.startswith(("attention[", "attention_total")):
        return series.mean(axis=0), series.std(axis=0)
    low, middle, high = np.quantile(series, ndtr([-1, 0, 1]), axis=0)
    return middle, (high - low) / 2


def regressors(model: Model[Any], data: Dataset, values: Values) -> pd.DataFrame:
    predicted, terms = _series(model, data, values)
    table: dict[str, Any] = {"subject": data.subject, "trial": data.trial}
    if data.sequence is not None:
        table["sequence"] = data.sequence
    for name, series in predicted.items():
        table[name], table[f"{name}_sd"] = _centre_and_spread(name, series)
    swamped = np.zeros(len(data), bool)
    for name, series in predicted.items():
        table |= _quantiles(name, series)
        unbounded = np.nanmin(series, initial=0) >= 0 and np.nanmax(series, initial=0) > 1
        if unbounded:
            swamped |= (table[name] > _SWAMPED * table[f"{name}_median"]) & (table[name] > 1)
    attention = {n: series for n, series in predicted.items() if n.startswith("attention[")}
    for name, share in shares(attention).items():
        label = name.replace("attention", "attention_share", 1)
        found = _quantiles(label, share)
        table |= {label: found.pop(f"{label}_median"), **found}
    for kind, series in terms.items():
        table[f"log_likelihood[{kind}]"] = series.mean(axis=0)
    if (chosen := terms.get("choices")) is not None:
        table["surprise"] = np.log(len(chosen)) - logsumexp(chosen, axis=0)
    return pd.DataFrame(table | {"use_median": swamped} | data.origins())
