"""The computations behind the figures of the decoy paper's supplement."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.data import Counts
from bayes_aarm.core.model import Model
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.models.decoy import plain
from bayes_aarm.models.decoy.model import Decoy
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.choices import Choices
from samplers.base.errors import InputError
from samplers.base.target import Array

STANDARD = {"w": 0.5, "tau": 0.1, "c1": 0.0, "c2": 0.0, "s": 0.1}
_BIASES = np.linspace(-0.04, 0.04, 5)
SWEEPS: dict[str, list[dict[str, float]]] = {
    "a": [{"w": w} for w in np.linspace(0.4, 0.6, 5)],
    "b": [{"s": s} for s in np.linspace(0.01, 0.1, 5)],
    "c": [{"c1": -c, "c2": c} for c in _BIASES],  # The table's i is attribute 2.
    "d": [{"c1": c, "c2": c} for c in _BIASES],
}
"""The rows of Table S1, as changes to `STANDARD`."""


def model_map(model: Model[Any], parameters: Mapping[str, Any]) -> Array:
    """pA / (pA + pB) with the decoy in each cell of the paper's grid."""
    grid = influence.grid_design(True, influence.SIZE**2, np.random.default_rng(0))
    share = model.predictions(model.space(grid).values(parameters), grid)["p_a_above_b"][0]
    return influence.cell_shares(grid, Counts(share, np.ones(len(grid))))


def transfer(name: str, parameters: Mapping[str, float], values: Array, mean: float = 0.5) -> Array:
    """The utility of attribute values in a context with this mean, and no bias."""
    return plain.attribute_utility(name, parameters, values, np.array(mean), np.array(mean), 0.0)


def model_space(data: Choices) -> tuple[pd.DataFrame, Array]:
    """A 5 × 5 × 5 grid of grandmother models and the four named ones, fitted, with their maps."""
    shapes = itertools.product(np.linspace(0, 1, 5), np.linspace(0, 1, 5), np.linspace(0.001, 1, 5))
    models = [
        Decoy("grandmother", fixed=dict(zip(("beta1", "beta2", "k"), shape, strict=True)))
        for shape in shapes
    ]
    models += [Decoy(name) for name in ("divisive", "recurrent", "adaptive-gain", "range")]
    fitted = [Scorer(searches=4).score(model, data) for model in models]
    table = pd.DataFrame(
        {"model": m.name, **f["parameters"], "log_likelihood": f["log_likelihood"]}
        for m, f in zip(models, fitted, strict=True)
    )
    return table, np.array(
        [model_map(m, f["parameters"]) for m, f in zip(models, fitted, strict=True)]
    )


def embed(maps: Array) -> Array:
    """Two t-SNE coordinates for each map."""
    try:
        from sklearn.manifold import TSNE
    except ImportError:
        raise InputError(
            "The embedding needs scikit-learn. In the project's folder, run: pip install "
            '".[embedding]"'
        ) from None
    return TSNE(perplexity=min(30, len(maps) / 4), random_state=0).fit_transform(
        maps.reshape(len(maps), -1)
    )
