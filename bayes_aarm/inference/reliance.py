"""Plain words for an estimate that is only its prior, or that rests on one or two people."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayes_aarm.core.subjects import counted
from bayes_aarm.inference.estimates import residuals
from bayes_aarm.inference.result import GroupFit
from samplers.base.target import Array

_WEAK_CONTRACTION = 0.25
_MOST_OF_IT = 0.8
_FEWEST_PEOPLE = 8  # Among fewer, two people often hold most of a sum by chance.
_DRAWS = 16


def on_the_prior(fit: GroupFit, contrasts: pd.DataFrame) -> list[str]:
    """Widths are between quartiles, which a prior has even if it has no variance."""
    still: list[str] = []
    moved: list[str] = []
    for quantity in fit.structure.quantities:
        low, middle, high = quantity.prior.quantile(np.array([0.25, 0.5, 0.75]))
        own_low, own_middle, own_high = np.quantile(fit.draws[quantity.name], [0.25, 0.5, 0.75])
        weak = 1 - ((own_high - own_low) / (high - low)) ** 2 < _WEAK_CONTRACTION
        if weak and quantity.statistic != "effect":
            (moved if abs(own_middle - middle) > (high - low) / 2 else still).append(quantity.name)
    for row in contrasts[contrasts["contraction"] < _WEAK_CONTRACTION].itertuples():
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


def on_few_people(fit: GroupFit, contrasts: pd.DataFrame) -> list[str]:
    subjects = fit.structure.subjects
    if len(subjects) <= 2:
        return ["With so few people, nothing here describes a population."]
    said = [
        f"A contrast of {predictor} rests on a condition with only {counted(n, 'subject')}."
        for predictor, n in contrasts.groupby("predictor")["fewest_people"].min().items()
        if n <= 2
    ]
    if len(subjects) < _FEWEST_PEOPLE:
        return [*said, f"With {len(subjects)} people, the spreads depend heavily on their priors."]
    for name, (distances, sd) in residuals(fit).items():
        k = fit.structure.dimensions.index(name)
        information = _information(fit.person_draws.vectors[..., k], distances, sd)
        if information.sum() > 1 and (few := _holders(information, subjects)):
            said.append(f"The group's {name} rests on {few}. The others' data say little of it.")
        elif few := _holders(np.mean((distances / sd) ** 2, axis=0), subjects):
            said.append(
                f"The spread of {name} rests on {few}, far from the rest. Check their data, and "
                "how the results change without them."
            )
    for name, information in _information_on_shared(fit):
        if few := _holders(information, subjects):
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
    order = np.argsort(-amounts)
    for n in (1, 2):
        if amounts[order[:n]].sum() > _MOST_OF_IT * amounts.sum():
            return " and ".join(f"subject {subjects[k]}" for k in sorted(order[:n]))
    return ""


def _information_on_shared(fit: GroupFit) -> Iterator[tuple[str, Array]]:
    """How sharply each person's log-likelihood bends over one posterior sd of a shared value."""
    structure, points = fit.structure, fit.points(_DRAWS)
    for name in structure.shared:
        step = fit.draws[f"mean[{name}]"].std() * (np.array(structure.space.names) == name)
        bends = np.zeros(len(structure.subjects))
        for s, person in enumerate(structure.person_of):
            around = np.concatenate([points[:, s] + sign * step for sign in (-1, 0, 1)])
            parts = structure.model.pointwise(structure.values(s, around), structure.sequences[s])
            below, at, above = np.nansum(list(parts.values()), axis=(0, 2)).reshape(3, -1)
            with np.errstate(invalid="ignore"):
                bend = np.nan_to_num(2 * at - below - above, nan=0, posinf=0, neginf=0)
            bends[person] += bend.mean()
        if np.abs(bends).sum() > _WEAK_CONTRACTION:
            yield name, np.abs(bends)
