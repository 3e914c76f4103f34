"""The figures of a group's report, from its fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_aarm.inference import estimates
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.plots import style
from bayes_aarm.plots.groups import (
    Marginal,
    People,
    contrasts_plot,
    group_corner_plot,
    shrinkage_plot,
)
from bayes_aarm.pooling.quantities import Quantity
from samplers.base.target import Array

_MOST_COLUMNS = 12


def heading(fit: GroupFit) -> str:
    status = "" if fit.converged else " (NOT CONVERGED)"
    return f"{fit.structure.model.label}, {len(fit.structure.subjects)} people{status}"


def corners(fit: GroupFit) -> Iterator[tuple[str, Figure, str]]:
    """Each figure with its name and caption."""

    def of(*statistics: str) -> list[Marginal]:
        return [_marginal(fit, q) for q in fit.structure.quantities if q.statistic in statistics]

    for name, caption, marginals in [
        ("means", "The group's means, labelled in natural units", of("mean")),
        ("spreads", "How people differ, unconstrained", of("sd", "tau", "correlation")),
        ("effects", "Slopes, and contrasts with the first level", list(_contrast_marginals(fit))),
    ]:
        # Every quantity is shown, in as few figures of even size as can be read.
        n_figures = -(-len(marginals) // _MOST_COLUMNS)
        for k in range(n_figures):
            part = marginals[
                k * len(marginals) // n_figures : (k + 1) * len(marginals) // n_figures
            ]
            stem = f"corner_{name}_{k + 1}" if k else f"corner_{name}"
            yield stem, group_corner_plot(part, heading(fit)), f"{caption}, against their priors."


def _contrast_marginals(fit: GroupFit) -> Iterator[Marginal]:
    """As many contrasts as there are coefficients. The others follow from them."""
    labels = style.labels(fit.structure.space)
    for parameter, effects in fit.structure.effects.items():
        shown: list[Array] = []
        for contrast in effects.contrasts:
            if np.linalg.matrix_rank([*shown, contrast.weights]) > len(shown):
                shown.append(contrast.weights)
                draws, log_prior = estimates.contrast_draws(fit, parameter, contrast)
                first, second = (style.literal(text[:16]) for text in contrast[:2])
                yield Marginal(f"{labels[parameter]}, {first}\n{second}", draws.ravel(), log_prior)


def _marginal(fit: GroupFit, quantity: Quantity) -> Marginal:
    space, draws = fit.structure.space, fit.draws[quantity.name].ravel()
    labels, owner = style.labels(space), style.owners(space)[quantity.parameter]
    symbol, prior = labels[quantity.parameter], quantity.prior
    label = {
        "mean": symbol,
        "sd": f"sd {symbol}",
        "tau": f"tau {symbol}\n{style.literal(quantity.term[:16])}",
        "correlation": f"r({symbol},\n{labels.get(quantity.term)})",
    }[quantity.statistic]
    # The axis of a share is not that of its coordinate.
    natural = quantity.statistic == "mean" and owner.axis == owner.scale
    if quantity.statistic == "mean" and not natural:
        label += "\nunconstrained"
    return Marginal(label, draws, prior.log_density, prior.support, owner if natural else None)


def shrinkage(fit: GroupFit) -> Figure:
    structure, (group, vectors) = fit.structure, fit.person_draws
    labels, owners = style.labels(structure.space), style.owners(structure.space)
    expected = estimates.expected_vectors(structure, group.mean(axis=0)[None])[0]
    panels = []
    for name, pooled in estimates.shrinkage(fit).items():
        k, owner = structure.dimensions.index(name), owners[name]
        quantiles = np.quantile(vectors[..., k], [0.025, 0.5, 0.975], axis=0)
        sd = float(np.median(fit.draws[f"sd[{name}]"]))
        natural = owner if owner.axis == owner.scale else None
        label = labels[name] if natural else f"{labels[name]}, unconstrained"
        panels.append(
            People(label, natural, quantiles, expected[:, k], sd, pooled, _cells(fit, name))
        )
    return shrinkage_plot(panels, heading(fit))


def _cells(fit: GroupFit, parameter: str) -> Array:
    """Each person's levels of the factors between people that act on a parameter."""
    effects = fit.structure.effects.get(parameter)
    factors = [p for p in effects.predictors if p.levels and not p.within] if effects else []
    firsts = np.unique(fit.structure.person_of, return_index=True)[1]
    return np.array([", ".join(p.levels[p.codes[s]] for p in factors) for s in firsts])


def contrasts(fit: GroupFit, table: pd.DataFrame) -> Figure:
    owners = style.owners(fit.structure.space)
    labels = {
        name: style.literal(f"Difference in {owners[name].scale.describe(name)}")
        for name in fit.structure.effects
    }
    return contrasts_plot(table, labels, heading(fit))
