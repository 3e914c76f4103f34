"""Formulas such as `C(type) * age`, read without running any code.

formulaic would evaluate a call in a formula as Python, and formulas are read back from results
folders. So each predictor is first replaced by a placeholder, and formulaic expands the operators.
"""

import re
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError

from bayes_aarm.io.sheets import key
from samplers.base.errors import InputError

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"\s*(?:C\s*\(\s*(?P<factor>{_NAME})\s*\)|(?P<name>{_NAME})(?![\w.]|\s*\()"
    r"|(?P<operator>(?:\*\*|\^)\s*[23](?!\d)|[-+*:()]|[01](?!\d)))"
)
_MOST_PREDICTORS = 8
_LONGEST = 1000
_GRAMMAR = (
    "A formula joins columns with + and *, as in 'C(group) * age'. C() makes a factor of a column "
    "of numbers. Put an odd name between backticks, and compute anything else as a column."
)


class Mention(NamedTuple):
    """A predictor as a formula has it."""

    name: str
    as_factor: bool

    def __str__(self) -> str:
        name = self.name if re.fullmatch(r"[^\W\d][\w.]*", self.name) else f"`{self.name}`"
        return f"C({name})" if self.as_factor else name


Term = tuple[Mention, ...]


def terms_of(formula: str) -> list[Term]:
    """The terms other than the intercept, main effects first. `1` has none."""
    if not isinstance(formula, str) or not 0 < len(formula.strip()) <= _LONGEST:
        raise InputError(f"Cannot read the formula {formula!r:.60}. {_GRAMMAR}")
    skeleton, mentions = _with_placeholders(formula.strip())
    try:
        expanded = [[factor.expr for factor in term.factors] for term in Formula(skeleton)]
    except (FormulaicError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"Cannot read the formula {formula!r}. {_GRAMMAR}") from error
    if ["1"] not in expanded:
        raise InputError(
            f"The formula {formula!r} removes the intercept, but every parameter has a group "
            "mean. Leave out the 0 or -1."
        )
    expanded.remove(["1"])
    if any(part not in mentions for term in expanded for part in term):
        raise InputError(f"Cannot read the formula {formula!r}. {_GRAMMAR}")
    terms = [tuple(mentions[part] for part in term) for term in expanded]
    _require_parts(formula, terms)
    return terms


def predictors_in(formulas: Iterable[str]) -> list[str]:
    """The columns that these formulas read."""
    names = (each.name for formula in formulas for term in terms_of(formula) for each in term)
    return list({key(name): name for name in names}.values())


def _with_placeholders(formula: str) -> tuple[str, dict[str, Mention]]:
    """The formula with p0, p1, ... for its predictors, and what each stands for."""
    found: dict[str, Mention] = {}
    parts, place = [], 0
    while place < len(formula):
        token = _TOKEN.match(formula, place)
        if token is None:
            raise InputError(
                f"Cannot read the formula {formula!r} from {formula[place:].strip()!r} on. "
                f"{_GRAMMAR}"
            )
        place = token.end()
        if token["operator"]:
            parts.append(token["operator"])
            continue
        mention = Mention((token["factor"] or token["name"]).strip("`"), bool(token["factor"]))
        if found.setdefault(key(mention.name), mention).as_factor != mention.as_factor:
            raise InputError(f"The formula {formula!r} has {mention.name} with and without C().")
        parts.append(f"p{list(found).index(key(mention.name))}")
    if len(found) > _MOST_PREDICTORS:
        raise InputError(f"A formula can have {_MOST_PREDICTORS} predictors, not {len(found)}.")
    return " ".join(parts), {f"p{k}": mention for k, mention in enumerate(found.values())}


def _require_parts(formula: str, terms: list[Term]) -> None:
    """Without its parts, an interaction would mean something else here than in R."""
    present = set(map(frozenset, terms))
    for term in terms:
        for part in combinations(term, len(term) - 1):
            if part and frozenset(part) not in present:
                raise InputError(
                    f"The formula {formula!r} has {':'.join(map(str, term))} without "
                    f"{':'.join(map(str, part))}. Write {' * '.join(map(str, term))}."
                )
