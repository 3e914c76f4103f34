"""Random-effects Bayesian model selection (Stephan et al. 2009; Rigoux et al. 2014).

Each person's model is drawn from frequencies with a flat Dirichlet prior. The usual variational
fit is far too sure when models are nearly tied, so the posterior is sampled instead: the
frequencies are integrated out, and sequential Monte Carlo assigns one person at a time.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, gammainc, gammaincinv, gammaln, logsumexp, softmax, stdtrit

from samplers.base.errors import InputError, require_kind
from samplers.base.target import Array

_PARTICLES = 4000
_FEWEST_RUNS, _MOST_RUNS = 6, 100
_ERROR = 0.004  # The Monte Carlo error of an exceedance at which to stop adding runs.
_TIED = 1e-9
_CONTENDS = 0.05
SMALL_GAP = 2.0
"""In log evidence, and so 4 in AIC. Below it, a gap is too small to choose by."""


class _Posterior(NamedTuple):
    frequency: Array
    exceedance: Array
    log_evidence: float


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


def _assign(likelihood: Array, counts: Array, rng: Generator) -> tuple[Array, Array]:
    """One person's model in each particle, which is added to `counts`, and its total weight."""
    edges = np.cumsum(likelihood[:, None] * counts, axis=0)
    chosen = np.sum(edges[:-1] < edges[-1] * rng.random(_PARTICLES), axis=0)
    counts[chosen, np.arange(_PARTICLES)] += 1
    return chosen, edges[-1]


def _run(likelihoods: Array, rng: Generator) -> _Posterior:
    """One independent run through (subjects, models), in a random order."""
    (n_subjects, n_models), every = likelihoods.shape, np.arange(_PARTICLES)
    likelihoods = rng.permutation(likelihoods)
    counts = np.ones((n_models, _PARTICLES))  # With the prior's one for each model.
    models = np.zeros((n_subjects, _PARTICLES), np.int32)
    weights, log_evidence = np.full(_PARTICLES, 1 / _PARTICLES), 0.0
    for n, likelihood in enumerate(likelihoods):
        models[n], total = _assign(likelihood, counts, rng)
        weights *= total / (n_models + n)
        log_evidence += np.log(weights.sum())
        weights /= weights.sum()
        if 1 / np.sum(weights**2) < _PARTICLES / 2:
            kept = np.searchsorted(np.cumsum(weights)[:-1], (every + rng.random()) / _PARTICLES)
            counts, models, weights[:] = counts[:, kept].copy(), models[:, kept], 1 / _PARTICLES
            for earlier in range(n + 1):  # A Gibbs sweep parts the copies.
                counts[models[earlier], every] -= 1
                models[earlier] = _assign(likelihoods[earlier], counts, rng)[0]
    largest = rng.standard_gamma(counts).argmax(axis=0)
    return _Posterior(
        counts @ weights / (n_models + n_subjects),
        np.bincount(largest, weights, n_models),
        log_evidence,
    )


def _posterior(scores: Array) -> _Posterior:
    """From log evidences, (subjects, models), whose largest in each row is 0."""
    likelihoods, (n_subjects, n_models) = np.exp(scores), scores.shape
    if np.all(likelihoods.sum(axis=1) < 1 + _TIED):  # Everyone's model is certain.
        counts = 1 + likelihoods.sum(axis=0)
        log_evidence = gammaln(n_models) + gammaln(counts).sum() - gammaln(n_models + n_subjects)
        return _Posterior(counts / counts.sum(), exceedance(counts), log_evidence)
    rng, runs = np.random.default_rng(0), []
    for _ in range(_MOST_RUNS):
        runs.append(_run(likelihoods, rng))
        frequencies, chances, evidences = map(np.array, zip(*runs, strict=True))
        shares = softmax(evidences)
        error = np.sqrt(shares**2 @ (chances - shares @ chances) ** 2).max()
        error = max(error, np.std(shares) * np.sqrt(len(runs)) / 8)  # What the omnibus risk adds.
        if len(runs) >= _FEWEST_RUNS and error < _ERROR:
            break
    # Models with the same scores get the same figures.
    twins = np.all(scores[:, :, None] == scores[:, None], axis=0)
    evened = twins / twins.sum(axis=0)
    log_evidence = logsumexp(evidences) - np.log(len(runs))
    return _Posterior(shares @ frequencies @ evened, shares @ chances @ evened, log_evidence)


def select_models(log_evidence: pd.DataFrame) -> pd.DataFrame:
    """How common each model is among people, from log evidences, (subjects, models).

    Gives each model's expected `frequency`, the `exceedance` probability that it is the most
    frequent, and the `protected_exceedance`, which allows for the `omnibus_risk` that the
    contenders are equally frequent. They are the models that are best for somebody or have an
    exceedance over 0.05, and at least two. A hopeless model would refute that null by itself, and
    so remove the protection.

    This is random-effects model selection (Stephan et al. 2009; Rigoux et al. 2014). Its posterior
    is sampled, to within 0.02, because the usual variational fit is far too sure of near ties. With
    many models and few people, `frequency` is mostly the flat prior: 23 of 23 people on one model
    of 36 give 0.41.
    """
    require_kind("log_evidence", log_evidence, pd.DataFrame, "a DataFrame of subjects by models")
    scores = log_evidence.to_numpy(float)
    if not scores.size or np.isnan(scores).any() or not np.isfinite(scores.max(axis=1)).all():
        raise InputError("Model selection needs a log evidence for every subject and model.")
    scores = scores - scores.max(axis=1, keepdims=True)
    found = _posterior(scores)
    contends = np.any(scores > -_TIED, axis=0) | (found.exceedance > _CONTENDS)
    if contends.sum() == 1 < len(contends):
        support = np.where(contends, -np.inf, logsumexp(np.maximum(scores, -1e300), axis=0))
        contends[support.argmax()] = True
    varied = found if contends.all() else _posterior(scores[:, contends])
    null = np.sum(logsumexp(scores[:, contends], axis=1) - np.log(contends.sum()))
    risk = expit(null - varied.log_evidence)
    return pd.DataFrame(
        {
            "frequency": found.frequency,
            "exceedance": found.exceedance,
            "protected_exceedance": (1 - risk) * found.exceedance
            + risk * contends / contends.sum(),
            "omnibus_risk": risk,
        },
        index=log_evidence.columns,
    )


def _members(family_of: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        f: [n for n in family_of if family_of[n] == f] for f in dict.fromkeys(family_of.values())
    }


def select_families(log_evidence: pd.DataFrame, family_of: Mapping[str, str]) -> pd.DataFrame:
    """The same for families. A person's evidence is the members' mean, so size gives no edge."""
    members = _members(family_of)
    table = pd.DataFrame(
        {f: logsumexp(log_evidence[own], axis=1) - np.log(len(own)) for f, own in members.items()}
    )
    sizes = pd.Series(members).map(len)
    return select_models(table).assign(n_models=sizes, wins=standings(table)["wins"])


def by_family(scores: pd.DataFrame, family_of: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """Each family's scores, (subjects, families), if everyone uses one model, and its leader.

    A family's evidence is the mean of its members' evidence for everyone. So poor members cost it
    once, and not for each person. That total is spread over people as its leading member's is.
    """
    totals, pooled, leaders = scores.sum(), {}, []
    for family, own in _members(family_of).items():
        leaders.append(leader := totals[own].idxmax())
        with np.errstate(invalid="ignore"):
            cost = np.nan_to_num(np.log(len(own)) - logsumexp(totals[own] - totals[leader]))
        pooled[family] = scores[leader] - cost / len(scores)
    return pd.DataFrame(pooled), leaders


def standings(scores: pd.DataFrame, noise: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each model's distance from the best, from scores on the scale of a log evidence.

    Both tables are (subjects, models). `noise` is each score's own error, from its search or its
    draws. A `contender` cannot be told from the best: the gap is small, or it is inside the 95%
    interval that the differences between people and the noise give it. `hinges_on` names a person
    without whom the model would pass the best.
    """
    n, best = len(scores), scores.sum().idxmax()
    behind = scores.rsub(scores[best], axis=0)
    gap, variance = behind.sum(), (scores * 0 if noise is None else noise**2).sum()
    with np.errstate(invalid="ignore"):
        error = behind.std() * np.sqrt(n)
    own = np.sqrt(variance + variance[best]).mask(gap.index == best, 0.0)
    reach = np.hypot(stdtrit(max(n - 1, 1), 0.975) * error.fillna(0), 1.96 * own)
    hinges = behind.idxmax().where((behind.max() > gap) & (gap > 0) & (n > 1), "")
    columns = {"delta": gap, "delta_se": error, "noise_se": own, "hinges_on": hinges}
    columns["wins"] = scores.idxmax(axis=1).value_counts().reindex(gap.index, fill_value=0)
    return pd.DataFrame(columns | {"contender": gap < np.maximum(reach, SMALL_GAP)})
