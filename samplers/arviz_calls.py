"""Every use of ArviZ, whose 0.23 and 1.x releases differ in ways that raise no error."""

import importlib
import warnings
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from samplers.target import Array


def _import(name: str) -> ModuleType:
    for _ in range(8):
        with suppress(FileNotFoundError):  # Processes that start together race on a stamp file.
            return importlib.import_module(name)
    return importlib.import_module(name)


@cache
def load(name: str = "arviz") -> ModuleType:
    """Import ArviZ, or a module that imports it, as late as possible: it takes seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        module = _import(name)
    if hasattr(module, "Numba"):  # 0.23 would compile its own helpers afresh in every process.
        module.Numba.disable_numba()
    return module


def _is_old() -> bool:
    return bool(load().__version__.startswith("0."))


def convergence(draws: Array) -> dict[str, float]:
    """Rank-normalised split R-hat and ESS (Vehtari et al. 2021) of (chains, draws)."""
    az = load()
    return {
        "r_hat": float(az.rhat(draws, method="rank")),
        "ess_bulk": float(az.ess(draws, method="bulk")),
        "ess_tail": float(az.ess(draws, method="tail", prob=(0.05, 0.95))),
    }


def mcse_mean(draws: Array) -> float:
    return float(np.squeeze(load().mcse(draws, method="mean")))


def hdi(draws: Array, probability: float = 0.95) -> tuple[float, float]:
    """The shortest interval that holds `probability` of the draws."""
    keyword = "hdi_prob" if _is_old() else "prob"
    low, high = load().hdi(np.ravel(draws), **{keyword: probability})
    return float(low), float(high)


def smooth_importance_weights(log_ratios: Array) -> tuple[Array, Array]:
    """Pareto-smoothed, normalised log weights, (n, draws), and each row's Pareto k."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if _is_old():
            weights, shape = load().psislw(log_ratios, reff=1.0)
        else:  # 1.x takes the log-likelihood, and negates it.
            weights, shape = load("arviz_stats.base").array_stats.psislw(-log_ratios, r_eff=1.0)
    return np.asarray(weights), np.asarray(shape)


def from_tree(tree: Any) -> Any:
    """An xarray `DataTree` as this ArviZ's own container."""
    if _is_old():
        return load().InferenceData(
            attrs=tree.attrs, **{name: node.to_dataset() for name, node in tree.children.items()}
        )
    return tree
