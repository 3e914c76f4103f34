"""How well a posterior recovered the values that its data were simulated from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.inference.posterior import Fit
from samplers import InputError


def require_inside(model: Model[Any], template: Dataset, truth: Mapping[str, Any]) -> None:
    """A true value on a bound is infinitely far off on the scale where errors are measured."""
    space = model.space(template)
    for name in space.used(truth):
        parameter = space.parameters[name]
        values, low, high = parameter.checked(truth[name]), parameter.axis.low, parameter.axis.high
        if parameter.n_free and not np.all((low < values) & (values < high)):
            raise InputError(
                f"The true {name} must lie between {low:g} and {high:g}, and not on either, or no "
                "interval can cover it. Move it just inside, or --fix it. To ask whether a "
                "parameter is needed at all, use recover-models."
            )


def score(result: Fit, truth: Mapping[str, Any], replicate: int) -> pd.DataFrame:
    """The rows of `recovery.csv`.

    Errors, contraction and z are on the unconstrained scale, where the prior's long natural tail
    cannot make any posterior look good. Truth, mean and interval are on the natural scale.
    """
    space, true_values = result.space, result.space.values(truth)
    natural, true = space.columns(true_values), space.unbounded(true_values)
    posterior, prior = result.unbounded, result.prior.columns
    rows = []
    for name, summary in result.diagnosis.table.items():
        value = float(natural[name][0])
        posterior_mse, prior_mse = (
            float(np.mean((sample[name] - true[name]) ** 2)) for sample in (posterior, prior)
        )
        rows.append(
            {
                "replicate": replicate,
                "parameter": name,
                "truth": value,
                **{column: summary[column] for column in ("mean", "hdi_low", "hdi_high")},
                "covered": summary["hdi_low"] <= value <= summary["hdi_high"],
                "contraction": result.contraction[name],
                "posterior_mse": posterior_mse,
                "prior_mse": prior_mse,
                "beats_prior": posterior_mse < prior_mse,
                "truth_unconstrained": float(true[name][0]),
                "mean_unconstrained": float(posterior[name].mean()),
                "z": float((posterior[name].mean() - true[name][0]) / posterior[name].std()),
                "converged": result.converged,
            }
        )
    return pd.DataFrame(rows)
