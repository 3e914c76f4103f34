"""The manual's generated pages are current, its links lead somewhere, and its commands work."""

import argparse
import ast
import inspect
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import reference
import typer

import bayes_aarm as ba
from aarm_cli.commands import app
from bayes_aarm.reports.outputs import TABLES
from bayes_aarm.studies.runner import Study
from tests.support import learner

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = typer.main.get_command(app).commands
FLAGS = {name: {f for p in each.params for f in p.opts} for name, each in COMMANDS.items()}
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
PUBLIC_DATA = re.findall(r"^\| `(\w+\.csv)` \|", PAGES["docs/validation.md"], re.MULTILINE)


class Started(BaseException):
    """All has been read and accepted, and the long work would begin."""


def start(*_, **__):
    raise Started


def blocks(page, language):
    return [code for kind, code in FENCED.findall(PAGES[page]) if kind == language]


def lines(page):
    code = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in code.splitlines()]


def spans(page):
    """The code within its sentences and tables."""
    return re.findall(r"`([^`]+)`", FENCED.sub("", PAGES[page]))


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_current(name):
    assert PAGES[f"docs/{name}"] == reference.page(name), "Run `make docs`."


def test_what_the_docs_of_a_release_showed_is_still_shown():
    shown = {*reference.PUBLIC}
    for owner, members in reference.MEMBERS.items():
        same = [n for n, each in reference.PUBLIC.items() if each is reference.PUBLIC.get(owner)]
        shown |= {f"{name}.{member}" for name in [*same, "*"] for member in members.split()}
    promised = (ROOT / "tests" / "formats" / "documented.txt").read_text()
    assert set(promised.replace("bayes_aarm.", "ba.").split()) - shown == set()


def test_every_table_is_described():
    assert TABLES - set(spans("docs/reference/files.md")) == set()


def test_every_link_and_every_page_that_the_source_names_exists():
    links = [
        ((ROOT / page).parent / (path or Path(page).name), anchor)
        for page, text in PAGES.items()
        for path, anchor in re.findall(
            r'(?:\]\(|src=")([^)"#:]*)#?([\w-]*)[)"]', re.sub(r"`[^`]*`", "", FENCED.sub("", text))
        )
    ]
    for folder in ("aarm_cli", "bayes_aarm", "recovery", "samplers", "scripts"):
        for source in (ROOT / folder).rglob("*.py"):
            named = re.findall(r"docs/[\w/-]+\.md", source.read_text("utf-8"))
            links += [(ROOT / path, "") for path in named]
    assert len(links) > 200
    assert [path for path, _ in links if not path.exists()] == []
    anchors = {
        ROOT / page: set(map(reference.slug, re.findall(r"(?m)^#+ (.*)", FENCED.sub("", text))))
        for page, text in PAGES.items()
    }
    assert [
        (p, anchor) for p, anchor in links if anchor and anchor not in anchors[p.resolve()]
    ] == []


def test_every_command_and_flag_within_a_sentence_exists():
    scripts = "".join(path.read_text("utf-8") for path in ROOT.glob("scripts/*.py"))
    known = set().union(*FLAGS.values(), re.findall(r'add_argument\("(--[\w-]+)', scripts))
    unknown = []
    for page in PAGES:
        for span in spans(page):
            named = re.match(r"aarm ([a-z][\w-]*)", span)
            allowed = FLAGS[named[1]] if named else known
            flags = set(re.findall(r"(?<!\S)--[a-z][\w-]*", span)) - {"--help"}
            unknown += [(page, flag) for flag in flags - allowed]
    assert unknown == []


@pytest.fixture
def folder(run, monkeypatch):
    """The tutorial's folder, with simulated stand-ins for the public data."""
    shutil.copytree(DOCS / "examples", ".", dirs_exist_ok=True)
    (saving,) = [words for words in lines("docs/tutorial.md") if "--save" in words]
    assert run(shlex.join(saving[1:]))[0] == 0
    learner().to_frame().to_csv("rehder_hoffman2005.csv", index=False)
    decoys = ba.simulate(ba.Decoy(), design=ba.Design(trials=20)).data
    decoys.to_frame().to_csv("dumbalska2020.csv", index=False)


def check_aarm(words, run):
    """It runs until its study would begin, so its files, columns and models have been read."""
    arguments = COMMANDS[words[1]].make_context(words[1], words[2:]).params
    if words[1] == "export":
        assert ["--out", str(arguments["source"])] in [w[-2:] for w in lines("docs/tutorial.md")]
        return
    if "--scheduler" in words:
        del words[(at := words.index("--scheduler")) : at + 2]
    with suppress(Started):
        status, said = run(shlex.join(words[1:]))
        assert status == 0, said


def check_script(words, monkeypatch):
    source = (ROOT / words[1]).read_text("utf-8")
    assert {word for word in words if word.endswith(".csv")} <= set(PUBLIC_DATA)
    if "argparse" not in source:
        assert not [word for word in words if word.startswith("--")]
        return
    parse = argparse.ArgumentParser.parse_args
    with monkeypatch.context() as patch, pytest.raises(Started):  # noqa: PT012
        patch.setattr(argparse.ArgumentParser, "parse_args", lambda own: start(parse(own)))
        patch.setattr(sys, "argv", words[1:])
        runpy.run_path(str(ROOT / words[1]), run_name="__main__")


def check_other(words):
    match words:
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["pip", "install", wanted]:
            assert wanted in [".", "notebook", *(f".[{extra}]" for extra in EXTRAS)]
        case ["dask", command, *arguments]:
            from distributed.cli import dask_scheduler, dask_worker

            parser = {"scheduler": dask_scheduler, "worker": dask_worker}[command].main
            parser.make_context(command, arguments)
        case ["cp", "-r", source, _]:
            assert (ROOT / source / "export.csv").exists()
        case _:
            setup = ["python3 -m venv .venv", "source .venv/bin/activate", "cd my-study"]
            assert shlex.join(words) in setup, "This test does not know how to check it."


@pytest.mark.system
@pytest.mark.usefixtures("folder")
def test_every_command_is_accepted(run, monkeypatch):
    monkeypatch.setattr(Study, "__enter__", start)
    run_in_full = ["docs/tutorial.md", "docs/how-to/read-files.md"]  # By their own tests.
    seen = set()
    for page in PAGES:
        inline = [shlex.split(s) for s in spans(page) if re.match(r"(python|make|pip) ", s)]
        for words in lines(page) + inline:
            print(page, words)
            seen.add(words[0])
            if words[0] == "python":
                check_script(words, monkeypatch)
            elif words[0] != "aarm":
                check_other(words)
            elif page not in run_in_full:
                check_aarm(words, run)
    assert seen >= {"aarm", "python", "make", "pip", "dask"}


@pytest.mark.usefixtures("folder")
def test_the_example_of_a_study_file_is_read():
    (added,) = blocks("docs/reference/data.md", "toml")
    Path("study.toml").write_text(Path("study.toml").read_text() + added)
    study = ba.read_study("study.toml")
    assert (study.model.label, len(study.subjects), study.seed) == ("lasso/none", 7, 1)
    assert study.group["effects"] == {"gamma0": "group"}


def test_every_call_in_python_fits_its_signature():
    calls = [
        node
        for page in PAGES
        for code in blocks(page, "python")
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Call)
        and re.fullmatch(r"(ba|recovery)\.\w+", ast.unparse(node.func))
    ]
    assert calls
    for call in calls:
        signature = inspect.signature(reference.PUBLIC[ast.unparse(call.func)])
        signature.bind(*call.args, **{each.arg: each.value for each in call.keywords})


@pytest.mark.slow
@pytest.mark.usefixtures("folder", "undrawn")
@pytest.mark.parametrize("page", ["own-model", "python-and-r"])
def test_the_python_of_a_guide_runs(page):
    (code,) = blocks(f"docs/how-to/{page}.md", "python")
    Path("guide.py").write_text(code)
    runpy.run_path("guide.py", run_name="__main__")
