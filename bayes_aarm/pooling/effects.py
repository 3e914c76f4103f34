"""From a formula to a design matrix, with its priors' scales and the contrasts to report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.io.sheets import key
from bayes_aarm.pooling.formulas import require_no_lost_term, terms_of
from bayes_aarm.pooling.predictors import Predictor, code, level_coding
from samplers.base.errors import InputError
from samplers.base.target import Array

FEWEST_PEOPLE = 8
"""Among fewer, two people often hold most of a sum by chance."""


class Contrast(NamedTuple):
    """A difference between two levels, a slope, or for an interaction a difference of those."""

    predictor: str
    label: str
    weights: Array
    """(c,) on the coefficients."""
    signs: Array
    rows: Array
    """The rows of a design whose sum, with those signs, is `weights`."""
    n_people: int
    """The fewest people in any of the cells that it compares."""
    rests_on: tuple[int, ...]
    """One or two people whose predictors give them most of the say in it."""


@dataclass(frozen=True, eq=False)
class Effects:
    """One formula for one group. S counts everyone's sequences, and c the coefficients."""

    formula: str
    matrix: Array
    """(S, c), without an intercept."""
    names: tuple[str, ...]
    terms: tuple[str, ...]
    """The term of each column."""
    scale: Array
    """(c,) each coefficient's prior sd, in units of the parameter's own prior sd."""
    within: Array
    """(c,) whether the column's term is made only of predictors that vary within people."""
    predictors: tuple[Predictor, ...]
    contrasts: tuple[Contrast, ...]
    cells: dict[str, Array]
    """A row of the matrix for each combination of levels that occurs, with covariates at 0."""


def design(
    formula: str,
    people: Mapping[str, Dataset],
    levels: Mapping[str, Sequence[str]] | None = None,
    checked: bool = True,
) -> Effects:
    """Rows follow the people, and each one's `sequences()`. An unusable design is refused."""
    mentions, orders = terms_of(formula), {key(n): own for n, own in (levels or {}).items()}
    if checked:
        require_no_lost_term(formula)
    if not mentions:
        raise InputError(f"The formula {formula!r} has no predictor.")
    alone = [term[0] for term in mentions if len(term) == 1]
    coded = {each: code(each, people, orders.get(key(each.name), ()), checked) for each in alone}
    terms = {":".join(map(str, term)): [coded[each] for each in term] for term in mentions}
    person = np.repeat(np.arange(len(people)), [len(d.sequence_rows) for d in people.values()])
    blocks = {label: _product([p.columns for p in term]) for label, term in terms.items()}
    for label, term in terms.items():
        _require_full_cells(label, term)
    _require_separable(blocks)
    _require_spare_people(terms, blocks, len(people))

    owners = [label for label, block in blocks.items() for _ in block.T]
    matrix, every = np.hstack(list(blocks.values())), list(terms.values())
    contrasts = [each for term in every for each in _contrasts(term, every, matrix, person)]
    return Effects(
        formula=formula.strip(),
        matrix=matrix,
        names=tuple(
            label if block.shape[1] == 1 else f"{label}[{k + 1}]"
            for label, block in blocks.items()
            for k in range(block.shape[1])
        ),
        terms=tuple(owners),
        scale=np.array([1.0 if len(terms[o]) == 1 and terms[o][0].levels else 0.5 for o in owners]),
        within=np.array([all(p.within for p in terms[owner]) for owner in owners]),
        predictors=tuple(coded.values()),
        contrasts=tuple(contrasts),
        cells=_cells(every, [p for p in coded.values() if p.levels]),
    )


def cell_label(factors: Sequence[Predictor], codes: Sequence[int]) -> str:
    return ", ".join(f"{p.name} = {p.levels[k]}" for p, k in zip(factors, codes, strict=True))


def _product(blocks: Sequence[Array]) -> Array:
    """Each column of one block times each of the next, in the order of `np.kron`."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), blocks)


def _occurring(factors: Sequence[Predictor]) -> list[tuple[int, ...]]:
    return sorted(set(zip(*(p.codes.tolist() for p in factors), strict=True)))


Terms = Sequence[Sequence[Predictor]]


def _row(terms: Terms, places: Mapping[str, Array]) -> Array:
    """Of the design, with the named predictors at these places and the others at their average."""
    parts = ([places.get(p.name, 0 * p.columns[0]) for p in term] for term in terms)
    return np.concatenate([reduce(np.kron, each) for each in parts])


def _cells(terms: Terms, factors: Sequence[Predictor]) -> dict[str, Array]:
    return {
        cell_label(factors, codes): _row(
            terms,
            {p.name: level_coding(len(p.levels))[k] for p, k in zip(factors, codes, strict=True)},
        )
        for codes in _occurring(factors)
    }


def _contrasts(
    term: Sequence[Predictor], terms: Terms, matrix: Array, person: Array
) -> list[Contrast]:
    factors, names, found = [p for p in term if p.levels], [p.name for p in term], []
    signs = np.prod(list(product([-1, 1], repeat=len(term))), axis=1)
    inverse = np.linalg.pinv(matrix - matrix.mean(axis=0))
    for parts in product(*(p.comparisons() for p in term)):
        labels, ends, levels = zip(*parts, strict=True)
        rows = np.array([_row(terms, dict(zip(names, at, strict=True))) for at in product(*ends)])
        sizes = []
        for cell in product(*filter(None, levels)):
            inside = np.ones(len(person), bool)
            for factor, level in zip(factors, cell, strict=True):
                inside &= factor.codes == level
            sizes.append(len(set(person[inside].tolist())))
        label = labels[0] if len(term) == 1 else " x ".join(f"({each})" for each in labels)
        weights = signs @ rows
        # What each person's values add to the variance of the least-squares estimate.
        say = np.bincount(person, (weights @ inverse) ** 2)
        found.append(
            Contrast(":".join(names), label, weights, signs, rows, min(sizes), holders(say, 0.5))
        )
    return found


def holders(amounts: Array, one: float = 0.8) -> tuple[int, ...]:
    """The person who holds over this share of a sum, or else the two who hold four fifths of it."""
    order = np.argsort(-amounts).tolist()
    shares = np.cumsum(amounts[order]) / amounts.sum()
    if shares[0] > one + 1e-9:
        return (order[0],)
    return tuple(sorted(order[:2])) if len(order) >= FEWEST_PEOPLE and shares[1] > 0.8 else ()


def _require_full_cells(label: str, term: Sequence[Predictor]) -> None:
    factors = [p for p in term if p.levels]
    present = set(_occurring(factors))
    for codes in product(*(range(len(p.levels)) for p in factors)):
        if codes and codes not in present:
            raise InputError(
                f"{label} has an empty cell: nobody has {cell_label(factors, codes)}. Leave out "
                "the interaction, or make one factor of the combinations that occur."
            )


def _require_separable(blocks: Mapping[str, Array]) -> None:
    def is_redundant(labels: Sequence[str]) -> bool:
        matrix = np.hstack([blocks[label] for label in labels])
        centred = matrix - matrix.mean(axis=0)
        return bool(np.linalg.matrix_rank(centred, tol=1e-6) < matrix.shape[1])

    labels = list(blocks)
    for k, label in enumerate(labels):
        if not is_redundant(labels[: k + 1]):
            continue
        rivals = labels[:k]
        for other in labels[:k]:
            fewer = [each for each in rivals if each != other]
            if is_redundant([*fewer, label]):
                rivals = fewer
        raise InputError(
            f"{label} is confounded with {' and '.join(rivals) or 'the group mean'}: in these "
            "data one follows from the other, so their effects cannot be told apart. Leave one out."
        )


def _require_spare_people(
    terms: Mapping[str, Sequence[Predictor]], blocks: Mapping[str, Array], n_people: int
) -> None:
    between = [label for label, term in terms.items() if not any(p.within for p in term)]
    if between and 1 + sum(blocks[label].shape[1] for label in between) >= n_people:
        raise InputError(
            f"{' + '.join(between)} is confounded with the people themselves: it has a "
            f"coefficient for each of the {n_people}, so an effect cannot be told from how people "
            "differ anyway. Use fewer levels or terms, or more people."
        )
