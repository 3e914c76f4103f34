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
    rf"\s*(?:(?P<call>C|slope)\s*\(\s*(?P<inside>{_NAME})\s*\)|(?P<name>{_NAME})(?![\w.]|\s*\()"
    r"|(?P<operator>(?:\*\*|\^)\s*[23](?!\d)|[-+*:()]|[01](?!\d)))"
)
_MOST_PREDICTORS = 8
_LONGEST = 1000
_GRAMMAR = (
    'A formula joins columns with + and *, as in "C(group) * age". C() makes a factor of a column '
    "of numbers, and slope() a covariate. Put an odd name between backticks, and compute "
    "anything else as a column."
)


class Mention(NamedTuple):
    """A predictor as a formula has it."""

    name: str
    call: str = ""
    """`C` or `slope`, if the formula says which the column is."""

    def __str__(self) -> str:
        name = self.name if re.fullmatch(r"[^\W\d][\w.]*", self.name) else f"`{self.name}`"
        return f"C({name})" if self.call == "C" else name


Term = tuple[Mention, ...]


def terms_of(formula: str) -> list[Term]:
    """The terms other than the intercept, main effects first. `1` has none."""
    if not isinstance(formula, str) or not 0 < len(formula.strip()) <= _LONGEST:
        raise InputError(f"Cannot read the formula {formula!r:.60}. {_GRAMMAR}")
    skeleton, mentions = _with_placeholders(formula.strip())
    expanded = _expanded(formula, skeleton)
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


def _expanded(formula: str, tokens: list[str]) -> list[list[str]]:
    try:
        return [[factor.expr for factor in term.factors] for term in Formula(" ".join(tokens))]
    except (FormulaicError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"Cannot read the formula {formula!r}. {_GRAMMAR}") from error


def require_no_lost_term(formula: str) -> None:
    """Formulas are an algebra of sets, in which `age^2` is `age`, and `age - group` is too."""
    kept, (tokens, mentions) = terms_of(formula), _with_placeholders(formula.strip())
    whole = _expanded(formula, tokens)
    powers = [
        tokens[:k] + tokens[k + 1 :] for k, t in enumerate(tokens) if t.startswith(("**", "^"))
    ]
    apart = [f"{t}_{k}" if t in mentions else t.replace("-", "+") for k, t in enumerate(tokens)]
    products = [[part.split("_")[0] for part in term] for term in _expanded(formula, apart)]
    if any(_expanded(formula, p) == whole for p in powers) or any(
        len({*t}) < len(t) for t in products
    ):
        raise InputError(
            f"The formula {formula!r} multiplies a predictor by itself, which in a formula is the "
            "same predictor again. For a curve, compute the square as a column, and add that."
        )
    lost = set(mentions.values()) - {each for term in kept for each in term}
    if lost or re.search(r"\w-[^\W\d]", re.sub("`[^`]*`", "", formula)):
        raise InputError(
            f"In the formula {formula!r}, a minus sign takes a term away. If it is part of a "
            "column's name, put that name between backticks. For a difference, compute a column."
        )


def predictors_in(formulas: Iterable[str]) -> list[str]:
    """The columns that these formulas read."""
    names = (each.name for formula in formulas for term in terms_of(formula) for each in term)
    return list({key(name): name for name in names}.values())


def _with_placeholders(formula: str) -> tuple[list[str], dict[str, Mention]]:
    """The formula's tokens, with p0, p1, ... for its predictors, and what each stands for."""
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
        mention = Mention((token["inside"] or token["name"]).strip("`"), token["call"] or "")
        if found.setdefault(key(mention.name), mention).call != mention.call:
            raise InputError(
                f"The formula {formula!r} has {mention.name} with and without C() or slope()."
            )
        parts.append(f"p{list(found).index(key(mention.name))}")
    if len(found) > _MOST_PREDICTORS:
        raise InputError(f"A formula can have {_MOST_PREDICTORS} predictors, not {len(found)}.")
    return parts, {f"p{k}": mention for k, mention in enumerate(found.values())}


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
