"""Posterior predictive checks."""

from typing import Any

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.tallies import Check, Tally, gather

REPLICATES = 200


def check(model: Model[Any], data: Dataset, values: Values, rng: Generator, title: str) -> Check:
    """Simulate the subject's own trials again from draws of their posterior."""
    values = values.take(np.arange(REPLICATES) % len(values.matrix))
    values = values.take(rng.permutation(REPLICATES))  # Subjects are pooled replicate by replicate.
    counted = [each.proportions() for each in [data, *model.respond(values, data, rng)]]
    series = {
        (panel, name): Tally(
            *(
                np.array(rows, float)
                for rows in zip(*(each[panel][name] for each in counted), strict=True)
            )
        )
        for panel, names in counted[0].items()
        for name in names
    }
    for panel, curves in model.latent_curves(values, data).items():
        for name, curve in curves.items():
            series[panel, name] = Tally(
                *(np.pad(rows, ((1, 0), (0, 0))) for rows in (curve, np.ones_like(curve)))
            )

    conditions = np.full(len(data), "") if data.condition is None else data.condition.astype(str)
    subsets = {str(name): np.flatnonzero(conditions == name) for name in np.unique(conditions)}
    axis, _ = data.check_axis(np.arange(len(data)))
    positions = {name: data.check_axis(rows)[1] for name, rows in subsets.items()}
    places = np.unique(np.concatenate(list(positions.values())))
    tallies = {
        (condition, *key): gather(
            Tally(*(part[:, rows] for part in tally)), positions[condition], places
        )
        for condition, rows in subsets.items()
        for key, tally in series.items()
    }
    return Check(title, axis, places, tallies)
