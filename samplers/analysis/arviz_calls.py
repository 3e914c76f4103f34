"""Every use of ArviZ, whose 0.23 and 1.x releases differ in ways that raise no error."""

import importlib
import warnings
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import ndtri

from samplers.base.target import Array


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


def _normal_scores(draws: Array) -> Array:
    """Blom's scores, with ties at their average rank."""
    _, place, ties = np.unique(draws.ravel(), return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    return ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[place].reshape(draws.shape)


def convergence(draws: Array) -> dict[str, float]:
    """Rank-normalised split R-hat and ESS (Vehtari et al. 2021) of (chains, draws).

    These are ArviZ's `rank` and `bulk` figures. Ranking here, once for both, takes half the time.
    """
    az, half = load(), draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    if np.isnan(draws).any():
        return dict.fromkeys(("r_hat", "ess_bulk", "ess_tail"), np.nan)
    bulk, folded = _normal_scores(split), _normal_scores(np.abs(split - np.median(split)))
    return {
        "r_hat": max(float(az.rhat(scores, method="identity")) for scores in (bulk, folded)),
        "ess_bulk": float(az.ess(bulk, method="identity")),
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
