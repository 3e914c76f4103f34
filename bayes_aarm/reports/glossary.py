"""The terms that reports use. A report travels alone, so it carries the definitions it needs."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    text: str
    also: tuple[str, ...]
    """Other spellings, and words that the same text explains."""

    @property
    def anchor(self) -> str:
        return self.name.lower().replace(" ", "-")


@cache
def terms() -> tuple[Term, ...]:
    source = files("bayes_aarm.reports").joinpath("templates/glossary.toml").read_text("utf-8")
    entries = sorted(tomllib.loads(source).items(), key=lambda entry: entry[0].lower())
    return tuple(Term(name, each["text"], tuple(each.get("also", ()))) for name, each in entries)


@cache
def _spellings() -> tuple[dict[str, Term], re.Pattern[str]]:
    known = {word.lower(): term for term in terms() for word in (term.name, *term.also)}
    longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    # Not as a part of an option, a file's name or a label: --prior, classes.csv, draws/a.h5.
    return known, re.compile(rf"(?<![\w/-])((?ai:{longest_first}))s?(?![\w/-]|\.\w)")


class Glossary:
    """Finds the terms in the texts of one report, and remembers which it has met."""

    def __init__(self) -> None:
        self._used: set[Term] = set()
        self._linked: set[Term] = set()

    def begin_section(self) -> None:
        self._linked.clear()

    def split(self, text: str) -> list[tuple[str, Term | None]]:
        """The text in pieces. The first mention of a term in a section is a piece with its term."""
        known, pattern = _spellings()
        pieces: list[tuple[str, Term | None]] = []
        end = 0
        for found in pattern.finditer(text):
            if (term := known[found[1].lower()]) not in self._linked:
                pieces += [(text[end : found.start()], None), (found[0], term)]
                end = found.end()
                self._linked.add(term)
                self._used.add(term)
        return [*pieces, (text[end:], None)]

    def of_heading(self, heading: str) -> Term | None:
        """The term that explains a column, whether or not the text has mentioned it."""
        known, pattern = _spellings()
        if not (found := pattern.search(heading)):
            return None
        self._used.add(term := known[found[1].lower()])
        return term

    def used(self) -> list[Term]:
        return [term for term in terms() if term in self._used]
