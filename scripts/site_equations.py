"""A hook for MkDocs: equations become MathML, so that the site needs no script from elsewhere."""

import html
import logging
import re
from typing import Any

from latex2mathml.converter import convert

_EQUATION = re.compile(r'(?<=class="arithmatex">)\\([(\[])(.*?)\\[)\]](?=</)', re.DOTALL)
_LOG = logging.getLogger("mkdocs.hooks.equations")  # Its warnings fail a strict build.


def on_page_content(content: str, page: Any, **_: Any) -> str:
    def as_mathml(found: re.Match[str]) -> str:
        tex = html.unescape(found[2])
        mathml: str = convert(tex, display="block" if found[1] == "[" else "inline")
        if "\\" in mathml:
            _LOG.warning("%s: an unknown command in the equation %s", page.file.src_uri, tex)
        return mathml

    return _EQUATION.sub(as_mathml, content)
