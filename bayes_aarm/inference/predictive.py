"""Posterior predictive checks."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.tallies import Blocks, Check, Tally, gather
from bayes_aarm.inference.soundness import observations_of, observed_trials
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array

REPLICATES = 200
_NUMBERS_A_BATCH = 2_000_000
_MOST_PLACES = 2048
_BLOCK = 8  # Trials, where the file names no blocks.


def batch_size(data: Dataset) -> int:
    """How many parameter sets to run through the trials at once, so that memory stays small."""
    arrays = (getattr(data, name) for name in data.dimensions)
    numbers = sum(array.size for array in arrays if array is not None)
    numbers += len(data) * len(getattr(data, "categories", ()))
    return int(np.clip(_NUMBERS_A_BATCH // numbers // 8 * 8, 8, 512))


def check(
    model: Model[Any],
    data: Dataset,
    values: Values,
    rng: Generator,
    title: str,
    watch: Callable[[Values, list[Dataset]], None] | None = None,
    shuffle: bool = True,
) -> Check:
    """Simulate the subject's own trials again from draws of their posterior.

    `watch` is shown each batch of parameter sets, with the data simulated from them. Without
    `shuffle`, replicate k comes from row k of `values`.
    """
    values = values.take(np.arange(REPLICATES) % len(values.matrix))
    if shuffle:  # Subjects are pooled replicate by replicate.
        values = values.take(rng.permutation(REPLICATES))
    conditions, kinds = data.check_conditions(), observed_trials(model, data)
    subsets = {str(name): np.flatnonzero(conditions == name) for name in np.unique(conditions)}
    positions = {name: data.check_axis(rows)[1] for name, rows in subsets.items()}
    places = np.unique(np.concatenate(list(positions.values())))
    step = 2 ** max(math.ceil(math.log2(len(places) / _MOST_PLACES)), 0)
    places = places[::step]
    batches: dict[tuple[str, str, str], list[Tally]] = defaultdict(list)

    def add(panel: str, name: str, total: Array, weight: Array) -> None:
        for condition, rows in subsets.items():
            own = Tally(total[:, rows], weight[:, rows])
            batches[condition, panel, name].append(gather(own, positions[condition], places))

    def count(datasets: list[Dataset]) -> None:
        counted = [curves(model, each, kinds) for each in datasets]
        for panel, names in counted[0].items():
            for name in names:
                add(panel, name, *np.array([each[panel][name] for each in counted]).swapaxes(0, 1))

    count([data])
    for index, batch in enumerate(values.batches(batch_size(data))):
        simulated = model.respond(batch, data, rng)
        count(simulated)
        if watch:
            watch(batch, simulated)
        for panel, states in _hidden_states(model, batch, data).items():
            for name, curve in states.items():
                if index == 0:  # A hidden state has no weight in the data's row.
                    add(panel, name, *np.zeros((2, 1, len(data))))
                add(panel, name, curve, np.ones_like(curve))
    tallies = {key: Tally(*np.concatenate(parts, axis=1)) for key, parts in batches.items()}
    axes = {name: data.check_axis(rows)[0] for name, rows in subsets.items()}
    blocks = _blocks(data, subsets) if data.learning_curves else None
    return Check(title, axes, places, tallies, step, blocks)


def curves(model: Model[Any], data: Dataset, kinds: Collection[str]) -> dict[str, Any]:
    """The panels of the observations of these kinds, where they are understood."""
    known = [o for k, o in observations_of(model).items() if k in kinds and o.of(data) is not None]
    return {panel: series for each in known for panel, series in each.curves(data).items()}


def shares(parts: Mapping[str, Array]) -> dict[str, Array]:
    """Each part over their sum. They are even where all are 0."""
    total = np.sum(list(parts.values()), axis=0)
    return {
        name: np.divide(part, total, out=np.full(part.shape, 1 / len(parts)), where=total != 0)
        for name, part in parts.items()
    }


def _hidden_states(model: Model[Any], values: Values, data: Dataset) -> dict[str, dict[str, Array]]:
    """With attention as shares, which a draw that runs away cannot swamp."""
    panels = dict(model.latent_curves(values, data))
    if isinstance(data, Trials) and panels.get("Attention", {}).keys() >= {*data.feature_names}:
        attention = panels.pop("Attention")
        panels["Attention share"] = shares({name: attention[name] for name in data.feature_names})
    return panels


def _blocks(data: Dataset, subsets: Mapping[str, Array]) -> Blocks:
    if data.block is None:  # A few trials at the end join the block before them.
        ends = {name: max(len(rows) - _BLOCK // 2 + 1, 1) for name, rows in subsets.items()}
        return Blocks({name: 1 + np.arange(0, end, _BLOCK) for name, end in ends.items()}, _BLOCK)
    labels = {name: data.block[rows] for name, rows in subsets.items()}
    changes = {name: np.append(True, own[1:] != own[:-1]) for name, own in labels.items()}
    return Blocks({name: 1 + np.flatnonzero(own) for name, own in changes.items()}, None)
