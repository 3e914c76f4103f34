"""The groups that ArviZ needs for LOO and predictive plots. They are too large to store."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from bayes_aarm.core.data import BLANK, Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.inference.predictive import batch_size
from samplers.base.target import Array

_MOST_TERMS, _MOST_RESPONSES = 50_000_000, 10_000_000  # Draws times trials.
_MOST_SIMULATIONS = 1024  # ArviZ 0.23 draws a line for each.
_JITTER = 1e-10


def thinned(shape: Sequence[int], most: int) -> tuple[Array, Array]:
    """Evenly spaced draws of each chain, at most `most` in all, and their rows among all draws."""
    chains, draws = shape
    kept = np.arange(0, draws, -(-draws // max(most // chains, 1)))
    return kept, (draws * np.arange(chains)[:, None] + kept).ravel()


def _by_chain(rows: Array, kept: Array, *dimensions: str) -> tuple[tuple[str, ...], Array]:
    return ("chain", "draw", *dimensions), rows.reshape(-1, len(kept), *rows.shape[1:])


def _labelled(variables: dict[str, Any], kept: Array, **others: Any) -> xr.Dataset:
    group = xr.Dataset(variables, {"draw": kept, **others})
    return group.assign_coords(chain=np.arange(group.sizes["chain"]))


def log_likelihood_group(rows: Array, kept: Array, unit: str, labels: Any) -> xr.Dataset:
    """From (draws, units). ArviZ 1 cannot smooth tied values, such as those of a first trial."""
    rows += _JITTER * np.random.default_rng(0).uniform(-1, 1, (len(rows), 1))
    return _labelled({"responses": _by_chain(rows, kept, unit)}, kept, **{unit: labels})


def by_trial(model: Model[Any], data: Dataset, values: Values, shape: Sequence[int]) -> xr.Dataset:
    """The `log_likelihood` of each trial that has any response, summed over its kinds."""
    kept, rows = thinned(shape, _MOST_TERMS // len(data))
    totals, observed, done = np.empty((len(rows), len(data))), np.zeros(len(data), bool), 0
    for batch in values.take(rows).batches(batch_size(data)):
        terms = np.array(list(model.pointwise(batch, data).values()))
        observed |= ~np.isnan(terms).all(axis=(0, 1))
        totals[done : done + terms.shape[1]] = np.nansum(terms, axis=0)
        done += terms.shape[1]
    totals = totals if observed.all() else totals[:, observed]
    return log_likelihood_group(totals, kept, "trial", data.trial[observed])


def observed_group(data: Dataset) -> xr.Dataset:
    """All but the responses become coordinates, which ArviZ's plots pass over."""
    stored = data.to_xarray()
    given = [name for name in data.responses if name in stored and (stored[name] != BLANK).any()]
    return stored.set_coords([name for name in stored.data_vars if name not in given])


def simulated_draws(shape: Sequence[int], n_trials: int) -> tuple[Array, Array]:
    return thinned(shape, min(_MOST_SIMULATIONS, _MOST_RESPONSES // n_trials))


def simulated_group(
    model: Model[Any], data: Dataset, values: Values, kept: Array, rng: Generator
) -> xr.Dataset:
    """The `posterior_predictive`, from the `values` of the `kept` draws of each chain."""
    observed, found = observed_group(data), defaultdict(list)
    for batch in values.batches(batch_size(data)):
        for each in model.respond(batch, data, rng):
            for name in map(str, observed.data_vars):
                found[name].append(getattr(each, name))
    variables = {n: _by_chain(np.array(v), kept, *data.dimensions[n]) for n, v in found.items()}
    return _labelled(variables, kept, trial=data.trial)
