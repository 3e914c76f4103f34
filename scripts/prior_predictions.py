"""Checks the rule that sets the default priors, for docs/validation.md.

    python scripts/prior_predictions.py nosofsky1994_errors.csv

People's learning curves on Shepard's six types must lie inside the central 50% of a model's prior
predictions, wherever the model can learn the type at all. The file has the columns type, block and
error, for 16 blocks of 16 trials.
"""

import argparse

import numpy as np
import pandas as pd

import bayes_aarm as ba
from bayes_aarm import catalog
from samplers.base.target import Array

MODELS = [name for name, kind in catalog.MODELS.items() if kind not in (ba.Decoy, ba.Guessing)]
LEARNABLE = {"prototype": (1,)}
"""Of the other types, its means separate only IV, and only while attention is nearly even."""
TOLERANCE = 0.01
"""People's errors are means of 40 learners, and reach exactly 0, which no prediction does."""


def prior_errors(model: ba.Model, kind: int, orders: int = 32, draws: int = 32) -> Array:
    """(learners, blocks) error rates on one type. Each order of trials gets its own draws."""
    rng, errors = np.random.default_rng(kind), []
    for _ in range(orders):
        data = ba.Design(f"shepard-{kind}", 256, 0).template(model, rng)
        space = model.space(data)
        values = space.constrain(space.sample_prior(rng, draws))
        correct = model.predictions(values, data)["p_correct"]
        errors.append(1 - correct.reshape(draws, 16, 16).mean(axis=2))
    return np.vstack(errors)


def gaps(predicted: Array, people: Array) -> Array:
    """How far people's errors lie outside the central 50% of the predicted ones."""
    low, high = np.quantile(predicted, [0.25, 0.75], axis=0)
    return np.abs(people - np.clip(people, low, high))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    people = pd.read_csv(parser.parse_args().file).pivot(index="type", columns="block")["error"]
    for name in MODELS:
        model, kinds = catalog.make_model(name), LEARNABLE.get(name, range(1, 7))
        found = np.array([gaps(prior_errors(model, k), people.loc[k].to_numpy()) for k in kinds])
        inside = np.mean(found <= TOLERANCE)
        print(f"{name:18} {inside:4.0%} of blocks inside; the widest gap is {found.max():.3f}")


if __name__ == "__main__":
    main()
