"""Fonts: those for scripts that Matplotlib's own lacks, and how a PDF embeds them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from fontTools.subset import Options
from matplotlib import font_manager

_OWN = "DejaVu Sans"
_EAST_ASIAN = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "Source Han Sans"),
    *("PingFang SC", "Hiragino Sans GB", "Hiragino Sans", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Meiryo", "Malgun Gothic"),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "IPAGothic", "Droid Sans Fallback"),
)


@cache
def families() -> list[str]:
    """Matplotlib takes each character from the first of these that has it."""
    installed = set(font_manager.get_font_names())
    return [_OWN, *(name for name in _EAST_ASIAN if name in installed)]


@contextmanager
def without_layout_tables() -> Iterator[None]:
    """A PDF places each letter itself, and trimming these tables is a quarter of its time."""
    dropped = getattr(Options, "_drop_tables_default", [])
    before = dropped.copy()
    dropped += ["GSUB", "GPOS", "GDEF", "MATH", "kern"]
    try:
        yield
    finally:
        dropped[:] = before


@cache
def _characters(family: str) -> frozenset[int]:
    file = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return frozenset(font_manager.get_font(file).get_charmap())


def is_plain(text: str) -> bool:
    """Whether Matplotlib's own font can draw it. Only such text can stand beside mathematics."""
    return text.isascii() or _characters(_OWN).issuperset(map(ord, text))


def _can_draw(character: str) -> bool:
    known = (ord(character) in _characters(family) for family in families())
    return not character.isprintable() or any(known)


def missing_note(texts: Iterable[str]) -> list[str]:
    """One sentence, if some of these cannot be drawn."""
    lacking = [
        text
        for text in dict.fromkeys(texts)
        if not text.isascii() and not all(map(_can_draw, text))
    ]
    if not lacking:
        return []
    return [
        f"Figures show boxes for names such as {lacking[0][:40]}, since no font that was found has "
        "their characters. Tables are not affected. For Chinese, Japanese or Korean, install Noto "
        "Sans CJK, delete the fontlist file in Matplotlib's cache folder, and run aarm report."
    ]
