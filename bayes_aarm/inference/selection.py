"""Random-effects Bayesian model selection (Stephan et al. 2009; Rigoux et al. 2014)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import digamma, gammainc, gammaincinv, gammaln, logsumexp, softmax, xlogy

from samplers.base.errors import InputError, require_kind
from samplers.base.target import Array


def exceedance(counts: Array) -> Array:
    """The chance that each component of a Dirichlet is the largest, by one integral each."""
    levels = (np.arange(4000) + 0.5) / 4000
    chances = np.array(
        [
            gammainc(np.delete(counts, k)[:, None], gammaincinv(count, levels)).prod(axis=0).mean()
            for k, count in enumerate(counts)
        ]
    )
    return chances / chances.sum()


def select_models(log_evidence: pd.DataFrame) -> pd.DataFrame:
    """How common each model is among people, from log evidences, (subjects, models).

    Gives each model's expected `frequency`, the `exceedance` probability that it is the most
    frequent, and the `protected_exceedance`, which allows for the `omnibus_risk` that all models
    are equally frequent.
    """
    require_kind("log_evidence", log_evidence, pd.DataFrame, "a DataFrame of subjects by models")
    scores = log_evidence.to_numpy(float)
    if not scores.size or np.isnan(scores).any() or not np.isfinite(scores.max(axis=1)).all():
        raise InputError("Model selection needs a log evidence for every subject and model.")
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e6)
    n_models = scores.shape[1]
    counts = np.ones(n_models)
    for _ in range(10_000):
        shares = softmax(scores + digamma(counts), axis=1)
        previous, counts = counts, 1 + shares.sum(axis=0)
        if np.abs(counts - previous).max() < 1e-9:
            break
    # At the fixed point, the terms of the free energy in E[log frequency] cancel.
    free_energy = np.sum(shares * scores - xlogy(shares, shares))
    free_energy += gammaln(n_models) + gammaln(counts).sum() - gammaln(counts.sum())
    null = np.sum(logsumexp(scores, axis=1) - np.log(n_models))
    risk, chances = softmax([null, free_energy])[0], exceedance(counts)
    return pd.DataFrame(
        {
            "frequency": counts / counts.sum(),
            "exceedance": chances,
            "protected_exceedance": (1 - risk) * chances + risk / n_models,
            "omnibus_risk": risk,
        },
        index=log_evidence.columns,
    )


def select_families(log_evidence: pd.DataFrame, family_of: Mapping[str, str]) -> pd.DataFrame:
    """The same for families. A family's evidence is its members' mean, so size gives no edge."""
    members = (
        pd.Series(list(family_of), index=list(family_of.values()))
        .groupby(level=0, sort=False)
        .agg(list)
    )
    pooled = {
        family: logsumexp(log_evidence[names], axis=1) - np.log(len(names))
        for family, names in members.items()
    }
    return select_models(pd.DataFrame(pooled)).assign(n_models=members.map(len))
