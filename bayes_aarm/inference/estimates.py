"""The tables of a group's fit: the group, its contrasts, its conditions and its people."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from bayes_aarm.inference.regressors import regressors
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.inference.savage_dickey import BayesFactor, Normals, bayes_factor
from bayes_aarm.pooling.effects import Contrast, Effects
from bayes_aarm.pooling.structure import GroupModel
from samplers.analysis.diagnostics import diagnose
from samplers.base.target import Array

_MOMENTS = ["mean", "sd", "hdi_low", "hdi_high", "mcse_mean", "r_hat", "ess_bulk", "ess_tail"]
_NATURAL = ["natural_median", "natural_q025", "natural_q975"]
_BAYES = ["log_bayes_factor", "log_bf_prior_halved", "log_bf_prior_doubled", "bf_is_lower_bound"]
_LEVELS = (0.5, 0.025, 0.975)
_PREDICTING_DRAWS = 400
_UNSETTLED = 1.05  # Of a person's R-hat, which rests on fewer draws than the group's.


def _group_means(fit: GroupFit) -> Array:
    """(draws, p)."""
    return np.column_stack([fit.draws[f"mean[{n}]"].ravel() for n in fit.structure.space.names])


def _natural(structure: GroupModel, points: Array) -> dict[str, Array]:
    return structure.space.columns(structure.space.constrain(points))


def _natural_summary(draws: Array) -> dict[str, float]:
    return dict(zip(_NATURAL, np.quantile(draws, _LEVELS).tolist(), strict=True))


def group_table(fit: GroupFit) -> pd.DataFrame:
    """`group.csv`. On the natural scale a mean becomes the median person's value, and an sd
    half the distance between people one sd above and one below the mean.
    """
    structure, means = fit.structure, _group_means(fit)
    summary = fit.summary().set_index("quantity")
    rows = []
    for k, name in enumerate(structure.space.names):
        natural = {"mean": _natural(structure, means)[name]}
        if name not in structure.shared:
            step = np.outer(fit.draws[f"sd[{name}]"], np.arange(means.shape[1]) == k)
            above, below = (_natural(structure, means + sign * step)[name] for sign in (1, -1))
            natural["sd"] = (above - below) / 2
        rows += [
            {"parameter": name, "statistic": statistic}
            | summary.loc[f"{statistic}[{name}]", [*_MOMENTS, "contraction"]].to_dict()
            | _natural_summary(draws)
            for statistic, draws in natural.items()
        ]
    return pd.DataFrame(rows)


def _weights(parameter: str, effects: Effects, row: Array) -> dict[str, float]:
    pairs = zip(effects.names, row.tolist(), strict=True)
    return {f"effect[{parameter}, {column}]": w for column, w in pairs if abs(w) > 1e-12}


def _combined(fit: GroupFit, weights: Mapping[str, float]) -> Array:
    zero = np.zeros(next(iter(fit.draws.values())).shape)
    return sum((weight * fit.draws[name] for name, weight in weights.items()), zero)


def contrast_draws(
    fit: GroupFit, parameter: str, contrast: Contrast
) -> tuple[Array, Callable[[Array], Array] | None]:
    """(chains, draws), and the contrast's log prior density where that has a closed form."""
    weights = _weights(parameter, fit.structure.effects[parameter], contrast.weights)
    priors = {q.name: q.prior for q in fit.structure.quantities if q.name in weights}
    return _combined(fit, weights), _log_prior(priors, weights)


def contrast_table(fit: GroupFit) -> pd.DataFrame:
    """`contrasts.csv`, on the unconstrained scale."""
    columns = ["parameter", "predictor", "contrast", *_MOMENTS[:5], "p_positive", *_BAYES]
    rows = [
        _contrast_row(fit, parameter, effects, contrast)
        for parameter, effects in fit.structure.effects.items()
        for contrast in effects.contrasts
    ]
    return pd.DataFrame(rows, columns=[*columns, *_MOMENTS[5:], "contraction", "fewest_people"])


def _contrast_row(
    fit: GroupFit, parameter: str, effects: Effects, contrast: Contrast
) -> dict[str, Any]:
    weights = _weights(parameter, effects, contrast.weights)
    draws, log_prior = contrast_draws(fit, parameter, contrast)
    statistics = diagnose({"": draws}, fit.snapshot.draws.ensemble, independent=True).table[""]
    priors = {q.name: q.prior for q in fit.structure.quantities}
    variance = sum(weight**2 * priors[name].variance for name, weight in weights.items())
    factor = BayesFactor()
    if log_prior:
        normal = fit.conditional(weights)
        factor = bayes_factor(draws.ravel(), log_prior, normal and Normals(*normal))
    return {
        "parameter": parameter,
        "predictor": contrast.predictor,
        "contrast": contrast.label,
        **statistics,
        "p_positive": float(np.mean(draws > 0)),
        **dict(zip(_BAYES, factor, strict=True)),
        "contraction": 1 - statistics["sd"] ** 2 / variance,
        "fewest_people": contrast.n_people,
    }


def _log_prior(
    priors: Mapping[str, Any], weights: Mapping[str, float]
) -> Callable[[Array], Array] | None:
    if all(prior.family == "normal" for prior in priors.values()):
        means, sds = np.array([np.multiply(weights[n], p.arguments) for n, p in priors.items()]).T
        return lambda values: norm.logpdf(values, means.sum(), np.linalg.norm(sds))
    if len(weights) > 1:
        return None
    ((name, weight),) = weights.items()
    return lambda values: priors[name].log_density(values / weight) - np.log(abs(weight))


def condition_table(fit: GroupFit) -> pd.DataFrame:
    """`conditions.csv`: the median person in each cell of a parameter's factors."""
    structure, means = fit.structure, _group_means(fit)
    rows = []
    for parameter, effects in structure.effects.items():
        for label, row in effects.cells.items():
            points = means.copy()
            for other in structure.effects:  # A share depends on the shares before it.
                if structure.effects[other].formula == effects.formula:
                    shift = _combined(fit, _weights(other, effects, row)).ravel()
                    points[:, structure.space.names.index(other)] += shift
            own = points[:, structure.space.names.index(parameter)]
            rows.append(
                {"parameter": parameter, "condition": label, "mean": own.mean(), "sd": own.std()}
                | _natural_summary(_natural(structure, points)[parameter])
            )
    return pd.DataFrame(rows, columns=["parameter", "condition", "mean", "sd", *_NATURAL])


def residuals(fit: GroupFit) -> dict[str, tuple[Array, Array]]:
    """For each parameter that varies: people's distances from what the group expects of them,
    (draws, people), and the group's sd, (draws, 1).
    """
    structure, (group, vectors) = fit.structure, fit.person_draws
    distances = vectors - expected_vectors(structure, group)
    return {
        name: (
            distances[..., structure.dimensions.index(name)],
            group[:, [structure.names.index(f"sd[{name}]")]],
        )
        for name in structure.space.names
        if name not in structure.shared
    }


def expected_vectors(structure: GroupModel, group: Array) -> Array:
    """What the means and effects alone predict for each person, (n, G) -> (n, people, Q)."""
    hierarchy = structure.hierarchy
    return np.einsum("na,iqa->niq", group[:, : hierarchy.n_coefficients], hierarchy.design)


def shrinkage(fit: GroupFit) -> dict[str, Array]:
    """For each person, from 0 if their own data decide to 1 if the group does.

    It is the pooling factor of Gelman & Pardoe (2006).
    """
    return {
        name: np.minimum(distances.var(axis=0) / np.mean(sd**2), 1)
        for name, (distances, sd) in residuals(fit).items()
    }


def people_table(fit: GroupFit) -> pd.DataFrame:
    """`summary.csv`: each person on the natural scale, by sequence if effects tell those apart."""
    return pd.DataFrame(_people_rows(fit))


def _people_rows(fit: GroupFit) -> Iterator[dict[str, Any]]:
    structure, ensemble, pooled = fit.structure, fit.snapshot.draws.ensemble, shrinkage(fit)
    by_sequence = any(p.within for own in structure.effects.values() for p in own.predictors)
    for s, (person, data) in enumerate(zip(structure.person_of, structure.sequences, strict=True)):
        if not by_sequence and s and structure.person_of[s - 1] == person:
            continue
        subject = structure.subjects[person]
        own = structure.model.space(data if by_sequence else structure.people[subject])
        natural = _natural(structure, structure.points(fit.person_draws.vectors, s))
        chains = {c: natural[c].reshape(len(ensemble), -1) for p in own.free for c in p.columns}
        where = {"subject": subject}
        if by_sequence:
            where["sequence"] = "" if data.sequence is None else str(data.sequence[0])
        for name, statistics in diagnose(chains, ensemble, independent=True).table.items():
            quantiles = np.quantile(chains[name], _LEVELS).tolist()
            yield {
                **where,
                "parameter": name,
                **{column: statistics[column] for column in _MOMENTS},
                "converged": fit.converged and statistics["r_hat"] <= _UNSETTLED,
                **dict(zip(("median", "q025", "q975"), quantiles, strict=True)),
                "shrinkage": pooled[name][person] if name in pooled else np.nan,
            }


def prediction_table(fit: GroupFit) -> pd.DataFrame:
    """`predictions.csv`, with each person's trials in their own order."""
    structure, tables = fit.structure, []
    for person, data in enumerate(structure.people.values()):
        parts = [
            regressors(structure.model, structure.sequences[s], fit.values(s, _PREDICTING_DRAWS))
            for s in np.flatnonzero(structure.person_of == person).tolist()
        ]
        tables.append(pd.concat(parts).iloc[np.argsort(np.concatenate(data.sequence_rows))])
    return pd.concat(tables, ignore_index=True)
