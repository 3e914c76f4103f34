"""From a formula to a design matrix, with its priors' scales and the contrasts to report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.pooling.formulas import terms_of
from bayes_aarm.pooling.predictors import Predictor, code, level_coding
from bayes_aarm.pooling.predictors import split_people as split_people
from samplers.base.errors import InputError
from samplers.base.target import Array


class Contrast(NamedTuple):
    """A difference between two levels, a slope, or for an interaction a difference of those."""

    predictor: str
    label: str
    weights: Array
    """(c,) on the coefficients."""
    n_people: int
    """The fewest people in any of the cells that it compares."""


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


def design(formula: str, people: Mapping[str, Dataset]) -> Effects:
    """Rows follow the people, and each one's `sequences()`. An unusable design is refused."""
    mentions = terms_of(formula)
    if not mentions:
        raise InputError(f"The formula {formula!r} has no predictor.")
    coded = {each: code(each, people) for term in mentions if len(term) == 1 for each in term}
    terms = {":".join(map(str, term)): [coded[each] for each in term] for term in mentions}
    person = np.repeat(np.arange(len(people)), [len(d.sequence_rows) for d in people.values()])
    blocks = {label: _product([p.columns for p in term]) for label, term in terms.items()}
    for label, term in terms.items():
        _require_full_cells(label, term)
    _require_separable(blocks)
    _require_spare_people(terms, blocks, len(people))

    owners = [label for label, block in blocks.items() for _ in block.T]
    contrasts = [
        contrast
        for label, term in terms.items()
        for contrast in _contrasts(term, np.array(owners) == label, person)
    ]
    return Effects(
        formula=formula.strip(),
        matrix=np.hstack(list(blocks.values())),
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
        cells=_cells(list(terms.values()), [p for p in coded.values() if p.levels]),
    )


def cell_label(factors: Sequence[Predictor], codes: Sequence[int]) -> str:
    return ", ".join(f"{p.name} = {p.levels[k]}" for p, k in zip(factors, codes, strict=True))


def _product(blocks: Sequence[Array]) -> Array:
    """Each column of one block times each of the next, in the order of `np.kron`."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), blocks)


def _occurring(factors: Sequence[Predictor]) -> list[tuple[int, ...]]:
    return sorted(set(zip(*(p.codes.tolist() for p in factors), strict=True)))


def _cells(terms: Sequence[Sequence[Predictor]], factors: Sequence[Predictor]) -> dict[str, Array]:
    cells = {}
    for codes in _occurring(factors):
        rows = {p.name: level_coding(len(p.levels))[k] for p, k in zip(factors, codes, strict=True)}
        parts = [reduce(np.kron, [rows.get(p.name, np.zeros(1)) for p in term]) for term in terms]
        cells[cell_label(factors, codes)] = np.concatenate(parts)
    return cells


def _contrasts(term: Sequence[Predictor], columns: Array, person: Array) -> list[Contrast]:
    factors, found = [p for p in term if p.levels], []
    for parts in product(*(p.comparisons() for p in term)):
        labels, own_weights, levels = zip(*parts, strict=True)
        weights = np.zeros(len(columns))
        weights[columns] = reduce(np.kron, own_weights)
        sizes = []
        for cell in product(*filter(None, levels)):
            inside = np.ones(len(person), bool)
            for factor, level in zip(factors, cell, strict=True):
                inside &= factor.codes == level
            sizes.append(len(set(person[inside].tolist())))
        label = labels[0] if len(term) == 1 else " x ".join(f"({each})" for each in labels)
        found.append(Contrast(":".join(p.name for p in term), label, weights, min(sizes)))
    return found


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
