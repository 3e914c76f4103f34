"""A group's quantities, with their names and priors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bayes_aarm.core.parameters import Space
from samplers.base.errors import InputError, require_kind, require_one_of
from samplers.hierarchy import Hyperprior

_CONCENTRATION = 2.0


class Quantity(NamedTuple):
    name: str
    """Such as `mean[gamma0]` or `effect[gamma0, C(type)[1]]`."""
    statistic: str
    """`mean`, `effect`, `sd`, `tau` or `correlation`."""
    parameter: str
    """A coordinate of the group's space."""
    term: str
    """Of a formula. For a correlation, the other coordinate."""
    column: str
    """For an effect, its column in the design."""
    prior: Hyperprior


def mean(parameter: str, middle: float, width: float) -> Quantity:
    prior = Hyperprior("normal", (middle, width))
    return Quantity(f"mean[{parameter}]", "mean", parameter, "", "", prior)


def effect(parameter: str, term: str, column: str, width: float) -> Quantity:
    prior = Hyperprior("normal", (0.0, width))
    return Quantity(f"effect[{parameter}, {column}]", "effect", parameter, term, column, prior)


def sd(parameter: str, width: float) -> Quantity:
    prior = Hyperprior("halfnormal", (width,))
    return Quantity(f"sd[{parameter}]", "sd", parameter, "", "", prior)


def tau(parameter: str, term: str, width: float) -> Quantity:
    prior = Hyperprior("halfnormal", (width / 2,))
    return Quantity(f"tau[{parameter}, {term}]", "tau", parameter, term, "", prior)


def correlation(first: str, second: str, block_size: int) -> Quantity:
    prior = Hyperprior("lkj", (_CONCENTRATION,), block_size)
    return Quantity(f"correlation[{first}, {second}]", "correlation", first, second, "", prior)


def coordinates(space: Space, name: str, role: str) -> tuple[str, ...]:
    """What a user's name stands for: one coordinate, or all of a vector's."""
    require_kind(f"Each {role}", name, str, "'gamma0'")
    if name in space.coordinates:
        return space.names[space.coordinates[name]]
    if name in space.parameters:
        raise InputError(f"{name} is fixed, so it cannot be a {role}. Free it, or leave it out.")
    require_one_of(role, name, dict.fromkeys([*space.coordinates, *space.names]))
    return (name,)


def with_hyperpriors(
    quantities: Sequence[Quantity], given: Mapping[str, str], space: Space
) -> list[Quantity]:
    """Each quantity takes the prior of the most specific key that names it."""
    require_kind("hyperpriors", given, Mapping, "{'sd': 'halfcauchy(5)'}")
    owner = {c: name for name, place in space.coordinates.items() for c in space.names[place]}
    keys = [_keys(quantity, owner[quantity.parameter]) for quantity in quantities]
    known = {key.replace(" ", ""): key for own in keys for key in reversed(own)}
    priors = {}
    for key, text in given.items():
        key = known.get(str(key).replace(" ", ""), key)
        require_one_of("quantity for a hyperprior", key, known.values())
        priors[key] = Hyperprior.parse(text)
    return [
        next((_replaced(quantity, priors[key]) for key in own if key in priors), quantity)
        for quantity, own in zip(quantities, keys, strict=True)
    ]


def _keys(quantity: Quantity, vector: str) -> list[str]:
    """The most specific comes first."""
    if quantity.statistic == "correlation":
        return ["correlation"]
    endings = [f", {part}" for part in (quantity.column, quantity.term) if part]
    names = quantity.parameter, vector
    keys = [f"{quantity.statistic}[{name}{ending}]" for ending in [*endings, ""] for name in names]
    return [*keys, quantity.statistic]


def _replaced(quantity: Quantity, prior: Hyperprior) -> Quantity:
    if (quantity.statistic == "correlation") != (prior.family == "lkj"):
        raise InputError(
            f"{quantity.name} cannot have the prior {prior}. Correlations take lkj(concentration), "
            "and nothing else does."
        )
    if quantity.statistic in ("sd", "tau") and prior.support[0] < 0:
        raise InputError(
            f"{quantity.name} cannot be negative, so it cannot have the prior {prior}. Use one "
            "such as halfnormal(1) or halfcauchy(1)."
        )
    return quantity._replace(prior=Hyperprior(prior.family, prior.arguments, quantity.prior.size))
