"""Runs docs/tutorial.md, and stores its output in that page, its figures and its notebook.

    python scripts/tutorial.py           # run it
    python scripts/tutorial.py --text    # only carry changed text over to the notebook

In the page, `<!-- output 1 3 -->` asks for those paragraphs of the last output in the block below
it, and `<!-- figure PATH -->` names the file from which the image below it is copied.
"""

import argparse
import base64
import io
import json
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from aarm_cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
PAGE, NOTEBOOK = DOCS / "tutorial.md", DOCS / "examples" / "tutorial.ipynb"
_SETUP = re.compile(r"<!-- setup -->.*?<!-- end of setup -->", re.DOTALL)
_IN_NOTEBOOK = (
    "Start Jupyter from the environment in which you installed the project, and keep this notebook "
    "in one folder with `export.csv`. A cell that begins with `!` runs a terminal command."
)
_PART = re.compile(
    r"```(?P<language>sh|python)\n(?P<code>.*?)\n```"
    r"|<!-- output (?P<paragraphs>[\d ]+) -->\n```text\n.*?```"
    r"|<!-- figure (?P<made>\S+) -->\n!\[[^\]]*\]\((?P<copy>[^)]+)\)",
    re.DOTALL,
)
_SHOW = "from IPython.display import Image\n\nImage({!r}, width=640)"

Cell = dict[str, Any]


def _cells(page: str) -> Iterator[tuple[str, str]]:
    page, end = _SETUP.sub(_IN_NOTEBOOK, page), 0
    page = re.sub(r"\]\((?=[\w/-]+\.md)", "](../", page)
    for part in _PART.finditer(page):
        yield "markdown", page[end : part.start()]
        if part["code"]:
            yield "code", "!" * (part["language"] == "sh") + part["code"]
        elif part["made"]:
            yield "code", _SHOW.format(part["made"])
        end = part.end()
    yield "markdown", page[end:]


def notebook(page: str, outputs: Sequence[Any]) -> dict[str, Any]:
    """The page as a notebook, with one of the `outputs` under each cell of code."""
    cells: list[Cell] = [
        {"cell_type": kind, "metadata": {}, "source": text.strip().splitlines(keepends=True)}
        for kind, text in _cells(page)
        if text.strip()
    ]
    for count, (cell, output) in enumerate(zip(code(cells), outputs, strict=True), 1):
        cell |= {"execution_count": count, "outputs": [output] if output else []}
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 4}


def code(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell["cell_type"] == "code"]


def stored() -> dict[str, Any]:
    return json.loads(NOTEBOOK.read_text("utf-8"))


def outputs_of(book: dict[str, Any]) -> list[Any]:
    return [cell["outputs"][0] for cell in code(book["cells"])]


def run(cell: Cell) -> tuple[int, Any]:
    """The exit status and the output. Commands run in this process, which spares their imports."""
    source, status = "".join(cell["source"]), 0
    if shown := re.search(r"^Image\('(.*)'", source, re.MULTILINE):
        png = base64.b64encode(Path(shown[1]).read_bytes()).decode()
        size = {"image/png": {"width": 640}}
        return 0, {"output_type": "display_data", "data": {"image/png": png}, "metadata": size}
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(io.StringIO()) as errors:
        if source.startswith("!aarm "):
            words = shlex.split(source[1:].replace("\\\n", ""))
            with patch.object(sys, "argv", words + ["--jobs", "1"] * ("--out" in words)):
                try:
                    main()
                except SystemExit as leaving:
                    status = int(leaving.code or 0)
        else:
            exec(source, {})
    lines = (said.getvalue() or errors.getvalue()).replace("\\", "/").splitlines()
    text = [line.rstrip() + "\n" for line in lines]
    return status, {"output_type": "stream", "name": "stdout", "text": text}


def _excerpt(output: Any, numbers: str) -> str:
    paragraphs = re.split(r"\n\n+", "".join(output["text"]).strip("\n"))
    lines = "\n\n".join(paragraphs[int(n) - 1] for n in numbers.split()).splitlines()
    return "\n".join(
        line if line.startswith(" ") else textwrap.fill(line, 88, break_on_hyphens=False)
        for line in lines
    )


def filled(page: str, outputs: Sequence[Any]) -> tuple[str, dict[str, bytes]]:
    """The page with its excerpts of the `outputs`, and its figures by path."""
    remaining, figures = iter(outputs), {}
    setup, last = _SETUP.search(page), None
    assert setup

    def fill(part: re.Match[str]) -> str:
        nonlocal last
        if numbers := part["paragraphs"]:
            return f"<!-- output {numbers} -->\n```text\n{_excerpt(last, numbers)}\n```"
        if part["made"]:
            figures[part["copy"]] = base64.b64decode(next(remaining)["data"]["image/png"])
        elif part.start() > setup.end():
            last = next(remaining)
        return part[0]

    return _PART.sub(fill, page), figures


def _run_all(page: str) -> list[Any]:
    unrun = notebook(page, [None] * sum(kind == "code" for kind, _ in _cells(page)))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copy(DOCS / "examples" / "export.csv", ".")
        return [run(cell)[1] for cell in code(unrun["cells"])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", action="store_true", help="Keep the stored output.")
    text = PAGE.read_text("utf-8")
    outputs = outputs_of(stored()) if parser.parse_args().text else _run_all(text)
    text, pictures = filled(text, outputs)
    PAGE.write_text(text, "utf-8")
    book = json.dumps(notebook(text, outputs), indent=1, ensure_ascii=False)
    NOTEBOOK.write_text(book + "\n", "utf-8")
    for name, content in pictures.items():
        (DOCS / name).write_bytes(content)
