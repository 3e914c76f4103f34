"""Writes the pages of the manual that are made from the source: commands, API and glossary.

python scripts/reference.py
"""

import ast
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import typer

import bayes_aarm as ba
import recovery
import samplers
from aarm_cli.commands import app
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.target import ModelTarget
from bayes_aarm.inference.group_fit import GroupFit
from bayes_aarm.inference.person_fit import PersonFit
from bayes_aarm.reports import glossary
from bayes_aarm.reports.results import Results
from bayes_aarm.simulation import Simulation

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Made by `make docs` from {}. Edit that, and not this file. -->"

PUBLIC: dict[str, Any] = {
    f"{prefix}.{name}": getattr(package, name)
    for prefix, package in {"ba": ba, "recovery": recovery, "samplers": samplers}.items()
    for name in package.__all__
}
RETURNED = {
    kind.__name__: kind for kind in (Dataset, GroupFit, ModelTarget, PersonFit, Results, Simulation)
}
"""Classes that a user meets but does not import."""

SECTIONS = {
    "Data": "ba.read_trials ba.read_choices ba.read_study Dataset ba.Decisions ba.Trials "
    "ba.Choices ba.InputError",
    "Built-in models": "ba.AARM ba.ALCOVE ba.SUSTAIN ba.GCM ba.Prototype ba.Guessing ba.Decoy",
    "Fits": "ba.fit ba.load_fit ba.load_group ba.Fit PersonFit GroupFit",
    "Studies of your data": "Results ba.fit_all ba.fit_group ba.compare ba.compare_groups "
    "ba.select_models ba.decoy_map ba.report ba.export ba.Workers",
    "Designs and simulation": "ba.Design ba.read_design ba.simulate Simulation ba.Truths "
    "ba.predict recovery.choose_design",
    "Recovery, calibration and power": "recovery.recover recovery.recover_many recovery.calibrate "
    "recovery.recover_models recovery.Population recovery.power recovery.recover_group "
    "recovery.calibrate_group recovery.Truths",
    "Your own model": "ba.CategoryModel ba.Learner ba.Model ba.Parameter ba.Observation "
    "ba.choice_task ba.Task ba.check_model ModelTarget",
    "Samplers": "ba.Tempered ba.Hierarchical ba.DEMCMC ba.Emcee samplers.Target samplers.Tempered "
    "samplers.DEMCMC samplers.Emcee samplers.diagnose samplers.Diagnosis samplers.InputError "
    "samplers.SamplingError",
}
MEMBERS = {
    "Dataset": "subject trial condition block file_trial sequence predictors rt to_frame sequences",
    "ba.Decisions": "features feature_names feedback choice categories",
    "ba.Trials": "fixations dwell transfer target with_feedback",
    "ba.Choices": "options available choice second",
    "ba.Fit": "converged verdict fit_verdict cautions draws summary adequacy sensitivity "
    "predictions to_arviz",
    "PersonFit": "modes flags contraction stimuli plot_corner plot_traces plot_predictive "
    "plot_times plot_stimuli",
    "GroupFit": "probabilities strategies values",
    "Results": "verdict found notes tables converged failed fit",
    "Simulation": "data parameters latent flags warnings",
    "ba.Learner": "learn free_by_default terms",
    "ba.Model": "parameters pointwise respond log_likelihood target task observations name label "
    "options likelihood predictions latent_curves flags flag_meanings describe caveats advice "
    "defined example embed facets",
    "ba.Parameter": "positive fraction real labels symbol meaning",
    "ba.Observation": "kind field parameters log_density simulate of curves on_even_scale guessed",
    "ba.Task": "data read designs",
    "ModelTarget": "to_unconstrained to_natural",
    "ba.Tempered": "sample",
    "ba.DEMCMC": "sample",
    "ba.Emcee": "sample",
    "samplers.Target": "names log_prior log_likelihood sample_prior",
    "samplers.Diagnosis": "table problems converged",
}
"""To list a member here is to promise that it keeps working."""
FUNCTIONS = {
    "check": "ba.read_trials ba.read_choices",
    "fit": "ba.fit_all",
    "fit-group": "ba.fit_group",
    "compare": "ba.compare",
    "compare-groups": "ba.compare_groups",
    "decoy-map": "ba.decoy_map",
    "predict": "ba.predict",
    "choose-design": "recovery.choose_design",
    "simulate": "ba.simulate",
    "recover": "recovery.recover recovery.recover_many",
    "calibrate": "recovery.calibrate",
    "recover-models": "recovery.recover_models",
    "power": "recovery.power",
    "recover-group": "recovery.recover_group",
    "calibrate-group": "recovery.calibrate_group",
    "report": "ba.report",
    "export": "ba.export",
    "models": "ba.Design",
}


def slug(heading: str) -> str:
    """The anchor that GitHub and the site both give a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _link(name: str, page: str = "") -> str:
    return f"[`{name}`]({page}#{slug(name)})"


def _markdown(docstring: str) -> str:
    """Arguments and errors become lists, and each item of a list one line."""

    def as_list(section: re.Match[str]) -> str:
        items = re.sub(r"\n {8}", " ", section[2])
        items = re.sub(r"(?m)^ {4}([\w, ]+):", r"- `\1`:", items)
        return f"{'Arguments' if section[1] == 'Args' else section[1]}:\n\n{items}"

    text = re.sub(r"(?m)^(Args|Raises):\n((?: {4}.*\n?)+)", as_list, docstring)
    return re.sub(r"\n +", " ", text)


def _signature(function: Any) -> str:
    """Without annotations, whose text differs between versions of Python."""
    shown = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown)).replace("<factory>", "...")


@cache
def _attribute_docstrings(kind: type) -> dict[str, str]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(first.target): inspect.cleandoc(ast.literal_eval(second.value))
        for first, second in pairwise(definition.body)
        if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr)
    }


def _member(kind: type, name: str) -> tuple[str, str]:
    """How it is written, and its docstring."""
    if text := _attribute_docstrings(kind).get(name):
        return name, text
    member = getattr(kind, name)
    if not (text := inspect.getdoc(member)):
        raise ValueError(f"{kind.__name__}.{name} needs a docstring.")
    return name + (_signature(member) if callable(member) else ""), text


def _entry(name: str, names: Sequence[str]) -> Iterator[str]:
    everything = PUBLIC | RETURNED
    thing: Any = everything[name]
    yield f"### `{name}`"
    if (first := next(each for each in names if everything[each] is thing)) != name:
        yield f"This is another name for {_link(first)}."
        return
    only_returned = [
        "Dataset",
        "ba.Decisions",
        "ba.Trials",
        "ba.Choices",
        "ba.Fit",
        "samplers.Diagnosis",
    ]
    not_called = [*RETURNED, *only_returned, "ba.Parameter", "ba.Observation", "samplers.Target"]
    if name not in not_called and not name.endswith("Error"):
        call = textwrap.fill(name + _signature(thing), 88, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield _markdown(inspect.cleandoc(thing.__doc__))
    parents = getattr(thing, "__mro__", ())[1:]
    if base := next((n for kind in parents for n in names if everything[n] is kind), None):
        yield f"It is a kind of {_link(base)}."
    members = [_member(thing, each) for each in MEMBERS.get(name, "").split()]
    if brief := [(call, text) for call, text in members if "\n\n" not in text]:
        yield "Members:"
        yield "\n".join(f"- `{call}`: {' '.join(text.split())}" for call, text in brief)
    for call, text in members:
        if "\n\n" in text:
            yield f"#### `{name}.{call.partition('(')[0]}`"
            yield from [f"```text\n{call}\n```"] * ("(" in call)
            yield _markdown(text)


def api_page() -> Iterator[str]:
    names = " ".join(SECTIONS.values()).split()
    if differing := set(names) ^ {*PUBLIC, *RETURNED}:
        raise ValueError(f"SECTIONS must list each public name, and no other: {sorted(differing)}")
    yield NOTICE.format("the docstrings")
    yield "# Python API"
    yield (
        "Programs that use the names on this page keep working in later releases. Everything else "
        "may change. `ba` stands for `import bayes_aarm as ba`, and `recovery` and `samplers` are "
        "imported under their own names. A name without a prefix is a class that functions return."
    )
    yield (
        "The studies do what [the commands](commands.md) do. Their `out` is a folder, or None to "
        "keep no files, and they return [`Results`](#results). In the shapes of arrays, T counts "
        "trials, D features, K categories, p parameters and n parameter sets."
    )
    yield "\n".join(
        f"- **{title}:** {', '.join(map(_link, listed.split()))}"
        for title, listed in SECTIONS.items()
    )
    for title, listed in SECTIONS.items():
        yield f"## {title}"
        for name in listed.split():
            yield from _entry(name, names)


class Option(NamedTuple):
    panel: str
    flag: str
    value: str
    help: str


def _options(command: Any) -> list[Option]:
    # The help is read where it is declared, since older versions of Typer lose an argument's.
    declared = inspect.signature(command.callback).parameters
    return [
        Option(
            each.rich_help_panel or "",
            each.opts[0] if each.param_type_name == "option" else each.name.upper(),
            each.metavar or "",
            declared[each.name].annotation.__metadata__[0].help.replace("\\[", "["),
        )
        for each in command.params
    ]


def _listed(options: Sequence[Option]) -> str:
    return "\n".join(f"- `{f'{each.flag} {each.value}'.strip()}`: {each.help}" for each in options)


def _flags(options: Sequence[Option]) -> str:
    return ", ".join(f"`{each.flag}`" for each in options)


def commands_page() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    options = {name: _options(command) for name, command in group.commands.items()}
    counts = Counter(each for own in options.values() for each in own if each.panel)
    commonest = {each.flag: each for each, _ in reversed(counts.most_common())}
    panels: dict[str, list[Option]] = {}
    for each, count in counts.items():
        if count > 2 and commonest[each.flag] == each:
            panels.setdefault(each.panel, []).append(each)

    yield NOTICE.format("the commands' help")
    yield "# Commands"
    yield (
        "`aarm COMMAND --help` shows the same options. The exit status is 2 for bad input, 1 if a "
        "job failed, and otherwise 0. A fit that does not converge changes it only under "
        "`--strict`."
    )
    yield "\n".join(
        f"- {_link(f'aarm {name}')}: {command.help.splitlines()[0]}"
        for name, command in group.commands.items()
    )
    for name, own in options.items():
        yield f"## `aarm {name}`"
        yield inspect.cleandoc(group.commands[name].help)
        functions = " and ".join(_link(each, "api.md") for each in FUNCTIONS[name].split())
        yield f"For more detail, see {functions}."
        if alone := [each for each in own if each not in panels.get(each.panel, ())]:
            yield _listed(alone)
        taken = []
        for panel, shared in panels.items():
            link = f"the [{panel.lower()} options](#{slug(panel)}-options)"
            has, lacks = ([e for e in shared if (e in own) is wanted] for wanted in (True, False))
            if len(has) > len(lacks):
                taken.append(f"- {link}" + f", except {_flags(lacks)}" * bool(lacks))
            elif has:
                taken.append(f"- {_flags(has)} of {link}")
        if taken:
            yield "It also takes:"
            yield "\n".join(taken)
    for panel, shared in panels.items():
        yield f"## {panel} options"
        yield _listed(shared)


def glossary_page() -> Iterator[str]:
    yield NOTICE.format("bayes_aarm/reports/templates/glossary.toml")
    yield "# Glossary"
    yield "Each report ends with those of these definitions that it needs, and links to them."
    for term in glossary.terms():
        yield f"## {term.name}"
        yield textwrap.fill(term.text, 100, break_on_hyphens=False)


PAGES = {
    "reference/commands.md": commands_page,
    "reference/api.md": api_page,
    "glossary.md": glossary_page,
}


def page(name: str) -> str:
    return "\n\n".join(part.strip() for part in PAGES[name]()) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(page(name), "utf-8")
