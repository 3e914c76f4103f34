"""One scale and one prior for each parameter of a group, from those of its people."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Parameter, Space
from bayes_aarm.core.transforms import Softmax
from samplers.base.errors import InputError
from samplers.base.priors import Prior

_PRIOR_DRAWS = 20_000
_FAR_APART = 0.5  # Prior sds between people's prior means.


class Scales(NamedTuple):
    space: Space
    """Every parameter that anyone has. Its coordinates are the group's."""
    spaces: list[Space]
    """For each sequence, the parameters that it has, in its own order, on the group's scale."""
    moments: dict[str, tuple[float, float]]
    """The mean and sd of each coordinate's single-subject prior."""
    notes: list[str]


def common_scales(model: Model[Any], people: Mapping[str, Dataset]) -> Scales:
    whole = {subject: model.space(data) for subject, data in people.items()}
    softmax = model.defaults["population"]["shares"] == "softmax"
    _require_same_labels(whole, softmax)
    own = [
        whole[subject] if part is data else model.space(part)
        for subject, data in people.items()
        for part in data.sequences()
    ]
    versions: dict[str, list[Parameter]] = {}
    for space in sorted(own, key=lambda space: -len(space.names)):
        for name, parameter in space.parameters.items():
            versions.setdefault(name, []).append(parameter)
    moments: dict[str, tuple[float, float]] = {}
    common, notes = {}, []
    for name, every in versions.items():
        free = [p for p in every if p.n_free]
        common[name] = _widest(free) if free else every[0]
        if free and softmax and common[name].is_shares:
            moments |= dict.fromkeys(common[name].columns, (0.0, _sd_of_log_shares(free[0])))
            common[name] = replace(
                common[name], prior_scale=Softmax(), prior=Prior("normal", (0, 1))
            )
        elif free:
            moments |= _moments(common[name], free)
            notes += _notes(
                common[name], free, sum(name in s.coordinates for s in whole.values()), len(whole)
            )

    def rescaled(p: Parameter) -> Parameter:
        return replace(common[p.name], labels=p.labels) if p.n_free else p

    keys = [tuple(map(rescaled, space.parameters.values())) for space in own]
    spaces = {key: Space(key, model.idle_parameters, model.label) for key in set(keys)}
    group = Space(list(common.values()), model.idle_parameters, model.label)
    return Scales(group, [spaces[key] for key in keys], moments, notes)


def _sd_of_log_shares(shares: Parameter) -> float:
    """That of independent numbers whose softmax is about as uneven as the prior's shares."""
    drawn = shares.scale.constrain(shares.sample_prior(np.random.default_rng(0), _PRIOR_DRAWS))
    return float(f"{np.sqrt(np.log(drawn).var(axis=1, ddof=1).mean()):.3g}")


def _require_same_labels(spaces: Mapping[str, Space], softmax: bool) -> None:
    """Values are matched by label, so only stick-breaking, which has an order, must keep it."""
    seen: dict[str, tuple[str, tuple[str, ...]]] = {}
    for subject, space in spaces.items():
        for p in space.free:
            other, labels = seen.setdefault(p.name, (subject, p.labels))
            ordered = p.is_shares and not softmax
            if labels != p.labels and (ordered or set(labels) != set(p.labels)):
                raise InputError(
                    f"{p.name} is for {', '.join(labels)} in subject {other}, and for "
                    f"{', '.join(p.labels)} in subject {subject}. In a group, each of its values "
                    "must mean the same for everybody. Give everyone the same columns, or fit "
                    "these people apart."
                )


def _widest(versions: Sequence[Parameter]) -> Parameter:
    """With a support that holds everyone's, and every label."""
    widest = max(versions, key=lambda p: p.scale.high - p.scale.low)
    if len({type(p.scale) for p in versions}) > 1:
        raise InputError(f"{widest.name} is on different scales for different people.")
    labels = tuple(dict.fromkeys(label for p in versions for label in p.labels))
    if widest.is_shares and any({*p.labels} != {*labels} for p in versions):
        raise InputError(f"{widest.name} must have the same shares in every sequence.")
    return replace(widest, labels=labels)


def _moments(common: Parameter, versions: Sequence[Parameter]) -> dict[str, tuple[float, float]]:
    """Each person's prior mean and sd on the common scale, averaged over people."""
    total = np.zeros((2, common.n_free))
    for (prior, scale), count in Counter((p.prior, p.scale) for p in versions).items():
        if prior.family == "normal" and scale == common.scale:
            total += count * np.array(prior.arguments)[:, None]
            continue
        own = replace(common, prior=prior, prior_scale=scale)
        size = common.n_free if common.is_shares else 1
        draws = own.sample_prior(np.random.default_rng(0), _PRIOR_DRAWS, size)
        if scale != common.scale:
            draws = common.unbounded(scale.constrain(draws))
        total += count * np.array([draws.mean(axis=0), draws.std(axis=0)])
    # Rounding keeps a run's identity from depending on the last digits of a sum.
    pairs = [(round(m, 10), float(f"{s:.10g}")) for m, s in (total / len(versions)).T.tolist()]
    return dict(zip(common.columns, pairs, strict=False))


def _notes(common: Parameter, versions: Sequence[Parameter], having: int, of: int) -> list[str]:
    said, name = [], common.name
    if having < of:
        said.append(
            f"Only {having} of the {of} people have data that bear on {name}, so its group "
            "values rest on them."
        )
    if common.prior.family != "normal":
        said.append(
            f"The single-subject prior of {name} is not normal. The group's priors take its mean "
            f"and sd on the scale {common.scale.describe(name)}, and not its shape or bounds."
        )
    else:
        means = [p.prior.arguments[0] for p in versions]
        if (gap := max(means) - min(means)) > _FAR_APART * common.prior.arguments[1]:
            said.append(
                f"People's own priors for {name} lie up to {gap:.2g} apart, as when their features "
                "are in different units. The group uses the average. Check that a value of "
                f"{name} means the same for everyone."
            )
    return said
