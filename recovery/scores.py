"""How well posteriors recovered the values that their data were simulated from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from bayes_aarm.core.parameters import Values
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference.person_fit import PersonFit
from bayes_aarm.inference.posterior import Fit
from samplers.base.target import Array

RANKED_DRAWS = 255
"""Few enough, against thousands of effective draws, to be nearly independent."""


def score(fit: PersonFit, truth: Mapping[str, Any], replicate: int) -> pd.DataFrame:
    """One subject's rows of `recovery.csv`.

    Errors, contraction and z are on the unconstrained scale, where the prior's long natural tail
    cannot make any posterior look good. Truth, mean and interval are on the natural scale.
    """
    values, rows = fit.space.values(truth), []
    natural, unbounded = fit.space.columns(values), fit.space.unbounded(values)
    for name, summary in fit.diagnosis.table.items():
        value, true, draws = natural[name][0], unbounded[name][0], fit.unbounded[name]
        posterior_mse = np.mean((draws - true) ** 2)
        prior_mse = np.mean((fit.prior.columns[name] - true) ** 2)
        rows.append(
            {
                "replicate": replicate,
                "parameter": name,
                "truth": value,
                **{column: summary[column] for column in ("mean", "hdi_low", "hdi_high")},
                "covered": summary["hdi_low"] <= value <= summary["hdi_high"],
                "contraction": fit.contraction[name],
                "posterior_mse": posterior_mse,
                "prior_mse": prior_mse,
                "beats_prior": posterior_mse < prior_mse,
                "truth_unconstrained": true,
                "mean_unconstrained": draws.mean(),
                "z": (draws.mean() - true) / draws.std(),
                "converged": fit.converged,
            }
        )
    return pd.DataFrame(rows)


def ranks(
    fit: Fit, truth: Mapping[str, Any], draws: Mapping[str, Array], people: Mapping[str, Values]
) -> dict[str, int]:
    """Of each true value among its draws, with ties broken at random.

    The last is that of the log-likelihood at `people`'s true values, which tests them all at once.
    """
    true, drawn = 0.0, 0.0
    for subject, data in fit.joint.people.items():
        both = people[subject], fit.person(subject).values.spread(RANKED_DRAWS)
        own = [np.nansum([*fit.model.pointwise(v, data).values()], axis=(0, 2)) for v in both]
        true, drawn = true + own[0], drawn + own[1]
    pairs = {name: (truth[name], draws[name]) for name in draws} | {"log_likelihood": (true, drawn)}
    rng = generator(fit.seed, "ties", next(iter(people)))
    return {
        name: int(np.sum(among < value) + rng.integers(np.sum(among == value) + 1))
        for name, (value, among) in pairs.items()
    }


def rank_table(replicate: Any, ranks: Mapping[str, int], n: int = RANKED_DRAWS) -> pd.DataFrame:
    columns = {"parameter": list(ranks), "rank": list(ranks.values()), "n_draws": n}
    return pd.DataFrame({"replicate": replicate, **columns})


def share(name: str, hits: "pd.Series[bool]") -> dict[str, float]:
    """Of the replicates, with its exact 95% interval."""
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci()
    return {name: hits.mean(), f"{name}_low": low, f"{name}_high": high}


def accuracy(rows: pd.DataFrame, error: "pd.Series[float]") -> dict[str, float]:
    """Of one quantity over its replicates, given the error of each posterior mean."""
    rmse = np.sqrt((error**2).mean())
    return {
        "bias": error.mean(),
        "bias_se": error.sem(),
        "rmse": rmse,
        **share("coverage", rows["covered"]),
        "contraction": rows["contraction"].median(),
        "rmse_se": (error**2).sem() / (2 * rmse),  # By the delta method.
    }
