"""The tables of a group's classes: who is in each, and how common each is."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import betaln, logsumexp

from bayes_aarm.core.subjects import counted, some
from bayes_aarm.inference.group_fit import GroupFit
from bayes_aarm.pooling.kinds_of_people import GUESSING, OUTLIER
from samplers.base.target import Array

_MOST_OUTSIDERS = 0.5  # The share of people beyond which the models describe too few.
_IN_WORDS = {GUESSING: "guessing", OUTLIER: "far outside the population"}
_FEWEST_MEMBERS = 3
_LARGEST_ERROR = 0.1  # In a probability.


def _interval(draws: Array) -> dict[str, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return {"mean": draws.mean(), "q025": low, "q975": high}


def class_table(fit: GroupFit) -> pd.DataFrame:
    """`classes.csv`."""
    return fit.probabilities.stack().rename("probability").reset_index()


def share_table(fit: GroupFit) -> pd.DataFrame:
    """`shares.csv`. Everyone's share weighs the conditions by their numbers of people."""
    kinds, shares, rows = fit.joint.kinds, fit.shares(), []
    drawn = {"": shares.mT @ np.bincount(kinds.condition) / len(kinds.condition)}
    drawn |= dict(zip(kinds.conditions, shares.swapaxes(0, 1), strict=True))
    n = len(kinds.strategies)
    for k, name in enumerate(kinds.names):
        for condition, own in drawn.items():
            rows.append({"class": name, "condition": condition} | _interval(own[:, k]))
            if n > 1 and k < n:
                rows[-1]["exceedance"] = np.mean(own[:, :n].argmax(axis=1) == k)
    return pd.DataFrame(rows)


def _log_density_of_a_tie(hits: Array, misses: Array) -> Array:
    """Of the difference of two independent betas, whose parameters are on the first axis."""
    together = betaln(hits.sum(axis=0) - 1, misses.sum(axis=0) - 1)
    return np.asarray(together - betaln(hits, misses).sum(axis=0))


def share_contrast_table(fit: GroupFit) -> pd.DataFrame:
    """`share_contrasts.csv`. Given the classes, a Savage-Dickey ratio has a closed form."""
    kinds, shares, rows = fit.joint.kinds, fit.shares(), []
    sizes, weights = np.bincount(kinds.condition), np.array(kinds.weights)
    for k, name in enumerate(kinds.names):
        if name == OUTLIER or (name != GUESSING and len(kinds.strategies) == 1):
            continue
        counts = (kinds.condition == np.arange(len(sizes))[:, None]) * 1.0 @ (fit.classes == k).T
        prior = np.full((2, 1), weights[k]), np.full((2, 1), weights.sum() - weights[k])
        for pair in map(list, combinations(range(len(sizes)), 2)):
            hits, misses = prior[0] + counts[pair], prior[1] + sizes[pair, None] - counts[pair]
            tie = logsumexp(_log_density_of_a_tie(hits, misses)) - np.log(counts.shape[1])
            difference = np.diff(shares[:, pair, k])[:, 0]
            first, second = (kinds.conditions[each] for each in pair)
            rows.append(
                {"class": name, "condition": second, "against": first}
                | _interval(difference)
                | {"p_positive": np.mean(difference > 0)}
                | {"log_bayes_factor": _log_density_of_a_tie(*prior)[0] - tie}
            )
    return pd.DataFrame(rows)


def tables(fit: GroupFit) -> dict[str, pd.DataFrame]:
    if len(fit.joint.kinds.names) == 1:
        return {}
    found = {"classes": class_table(fit), "shares": share_table(fit)}
    return found | ({"share_contrasts": own} if len(own := share_contrast_table(fit)) else {})


def too_many_outsiders(fit: GroupFit) -> list[str]:
    outside = sum(fit.followed(subject) is None for subject in fit.joint.subjects)
    said = (
        f"DOUBTFUL: {outside} of the {len(fit.joint.subjects)} people are probably guessers or "
        "outliers, so the group's results describe a minority. Check how the data were read, and "
        "compare other models."
    )
    return [said] * (outside > _MOST_OUTSIDERS * len(fit.joint.subjects))


def cautions(fit: GroupFit) -> Iterator[str]:
    chances, strategies = fit.probabilities, fit.joint.strategies
    outside = chances.loc[[s for s in chances.index if fit.followed(s) is None]]
    likeliest = outside.drop(columns=list(strategies)).idxmax(axis=1) if len(outside) else None
    for name, kind in _IN_WORDS.items():
        if likeliest is not None and (ids := list(likeliest.index[likeliest == name])):
            yield (
                f"Probably {kind}: {counted(len(ids), 'subject')} ({some(ids, 10)}). They count "
                "towards the group's estimates only as far as they may be learners, and are left "
                "out of the checks of fit. There is no need to exclude them."
            )
    for label in strategies if len(strategies) > 1 else ():
        if chances[label].sum() < _FEWEST_MEMBERS:
            yield (
                f"Only about {chances[label].sum():.1f} people follow {label}, so its means, "
                "spreads and effects are little more than their priors."
            )
    if OUTLIER in chances:
        chance = chances[OUTLIER]
        errors = chance * (1 - chance) * fit.snapshot.state["outsiders"][-1, :, 1]
        if ids := list(errors.index[errors > _LARGEST_ERROR]):
            yield (
                f"For subject {some(ids)}, the probability of being an outlier has a Monte Carlo "
                f"error of over {_LARGEST_ERROR}."
            )
