"""Plain words for an estimate that is only its prior, or that rests on one or two people."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayes_aarm.core.parameters import evenly
from bayes_aarm.core.subjects import counted
from bayes_aarm.inference.estimates import residuals
from bayes_aarm.inference.group_fit import GroupFit
from bayes_aarm.inference.sensitivity import WEAK_CONTRACTION
from bayes_aarm.pooling.effects import FEWEST_PEOPLE, holders
from bayes_aarm.pooling.population import GroupModel
from bayes_aarm.pooling.predictors import Predictor
from samplers.base.target import Array

_DRAWS = 16


def on_the_prior(fit: GroupFit, contrasts: pd.DataFrame) -> list[str]:
    """Widths are between quartiles, which a prior has even if it has no variance."""
    still: list[str] = []
    moved: list[str] = []
    for quantity in fit.joint.quantities:
        low, middle, high = quantity.prior.quantile(np.array([0.25, 0.5, 0.75]))
        own_low, own_middle, own_high = np.quantile(fit.draws[quantity.name], [0.25, 0.5, 0.75])
        weak = 1 - ((own_high - own_low) / (high - low)) ** 2 < WEAK_CONTRACTION
        if weak and quantity.statistic != "effect":
            (moved if abs(own_middle - middle) > (high - low) / 2 else still).append(quantity.name)
    for row in contrasts[contrasts["contraction"] < WEAK_CONTRACTION].itertuples():
        name = f"the contrast {row.contrast} of {row.predictor} in {row.parameter}"
        (moved if abs(row.p_positive - 0.5) > 0.25 else still).append(name)
    said = []
    if still:
        said.append(
            f"Little more than the prior: {'; '.join(still)}. The data barely narrow or move it, "
            "so do not report it as a finding."
        )
    if moved:
        said.append(
            f"Moved from the prior but hardly narrowed: {'; '.join(moved)}. The data give a "
            "direction, and the size depends on the prior."
        )
    return said


def on_leverage(joint: GroupModel) -> list[str]:
    """A sentence for each contrast that one or two people's predictors decide."""
    said = []
    for name, effects in joint.effects.items():
        for contrast in (each for each in effects.contrasts if each.rests_on):
            theirs = np.isin(joint.person_of, contrast.rests_on)
            reasons = [
                _against_the_others(p, theirs)
                for p in effects.predictors
                if not p.levels and p.name in contrast.predictor.split(":")
            ]
            who = " and ".join(f"subject {joint.subjects[k]}" for k in contrast.rests_on)
            said.append(
                f"DOUBTFUL: the contrast {contrast.label} of {contrast.predictor} in {name} rests "
                f"on {who}{''.join(reasons)}. Check that value, and the result without them."
            )
    return said


def _against_the_others(covariate: Predictor, theirs: Array) -> str:
    farthest = covariate.values[theirs][np.abs(covariate.columns[theirs, 0]).argmax()]
    others = covariate.values[~theirs]
    return (
        f", whose {covariate.name} is {farthest:.4g} where the others' run from "
        f"{others.min():.4g} to {others.max():.4g}"
    )


def on_few_people(fit: GroupFit, contrasts: pd.DataFrame) -> list[str]:
    members = fit.membership > 0.5
    subjects = np.array(fit.joint.subjects)[members].tolist()
    if len(subjects) <= 2:
        return ["With so few people, nothing here describes a population."]
    said = [
        f"A contrast of {predictor} rests on a condition with only {counted(n, 'subject')}."
        for predictor, n in contrasts.groupby("predictor")["fewest_people"].min().items()
        if n <= 2
    ]
    if len(subjects) < FEWEST_PEOPLE:
        return [*said, f"With {len(subjects)} people, the spreads depend heavily on their priors."]
    for name, (own, distances, sd) in residuals(fit).items():
        own, distances = own[:, members], distances[:, members]
        information = _information(own, distances, sd)
        if information.sum() > 1 and (few := _holders(information, subjects)):
            said.append(f"The group's {name} rests on {few}. The others' data say little of it.")
        elif few := _holders(np.mean((distances / sd) ** 2, axis=0), subjects):
            said.append(
                f"The spread of {name} rests on {few}, far from the rest. Check their data, and "
                "how the results change without them."
            )
    for name, information in _information_on_shared(fit):
        if few := _holders(information[members], subjects):
            said.append(f"The shared {name} rests on {few}. The others' data say little of it.")
    return said


def _information(own: Array, distances: Array, sd: Array) -> Array:
    """How far each person's posterior diverges from a new person's, taking both to be normal."""
    unseen = (own - distances).var(axis=0) + np.mean(sd**2)
    narrowing = own.var(axis=0) / unseen
    return np.asarray(
        (distances.mean(axis=0) ** 2 / unseen + narrowing - 1 - np.log(narrowing)) / 2
    )


def _holders(amounts: Array, subjects: Sequence[str]) -> str:
    """The one or two people who hold most of a sum, or nothing."""
    return " and ".join(f"subject {subjects[k]}" for k in holders(amounts))


def _information_on_shared(fit: GroupFit) -> Iterator[tuple[str, Array]]:
    """How sharply each person's log-likelihood bends over one posterior sd of a shared value."""
    joint, vectors = fit.joint, fit.person_draws.vectors
    vectors = vectors[evenly(len(vectors), _DRAWS)]
    for name in joint.shared:
        step = fit.draws[f"mean[{name}]"].std() * (np.array(joint.dimensions) == name)
        bends = np.zeros(len(joint.subjects))
        for person, own in enumerate(vectors.swapaxes(0, 1)):
            below, at, above = (
                joint.likelihoods.log_likelihood(person, own + sign * step) for sign in (-1, 0, 1)
            )
            with np.errstate(invalid="ignore"):
                bends[person] = np.nan_to_num(
                    2 * at - below - above, nan=0, posinf=0, neginf=0
                ).mean()
        if np.abs(bends).sum() > WEAK_CONTRACTION:
            yield name, np.abs(bends)
