"""The commands that fit nothing: they show what a file holds, or work from stored results."""

import sys
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import typer

import bayes_aarm as ba
from aarm_cli import own_models, terminal
from aarm_cli.options.groups import Effects
from aarm_cli.options.models import reader_of
from aarm_cli.options.reading import File, Reading
from aarm_cli.options.running import Computing, Drawing
from aarm_cli.parsing import given, names, option


def check(
    context: typer.Context,
    file: File,
    reading: Reading,
    effects: Effects,
    model: str | None = option("Read the file for this model.", "NAME"),
    save: Path | None = option(
        "Write the file's path and these options to a study file, which every command takes.",
        "FILE.toml",
    ),
    overwrite: bool = option("Replace a study file that holds something else.", default=False),
) -> None:
    """Show how a file was read, and the levels or range of each predictor of an --effect."""
    import pandas as pd

    from aarm_cli import study_options
    from bayes_aarm import catalog
    from bayes_aarm.core.subjects import counted

    kind = reader_of(names([model] if model else None))
    subjects, task = reading.read(file, kind, effects.predictors())
    n_trials = sum(map(len, subjects.values()))
    terminal.say(f"{counted(len(subjects), 'subject')}, {n_trials:,} trials.", "bold")
    terminal.say("\n".join([*next(iter(subjects.values())).layout(), *subjects.notes]))
    rows = ({"subject": name, **data.overview()} for name, data in subjects.items())
    terminal.show_table(pd.DataFrame(rows), None)
    _show_predictors(effects, subjects, kind or catalog.model_class(catalog.TASKS[task].model))
    if save:
        typed = context.params  # As they were before a study file filled them in.
        others = given(
            data=file,
            subjects=reading.subject or None,
            model=names([typed["model"]]) if typed["model"] else None,
            effects=effects.sets()[0] or None,
            levels=effects.orders() or None,
        )
        study_options.save(save, Path(typed["file"]), reading.keywords() | others, overwrite)
        terminal.say(f"Saved {save}. Give it to any command in place of {file}.")


def _show_predictors(effects: Effects, subjects: Any, kind: Any) -> None:
    from bayes_aarm.pooling.effects import design
    from bayes_aarm.pooling.predictors import split_people

    formulas = list(effects.sets()[0].values())
    people, lines = split_people(kind, subjects, formulas), []
    for each in (design(formula, people, effects.orders()) for formula in formulas):
        lines += [predictor.describe() for predictor in each.predictors]
        for contrast in each.contrasts:
            if who := " and ".join(list(people)[k] for k in contrast.rests_on):
                lines.append(f"The effect of {contrast.predictor} would rest mostly on {who}.")
    for line in dict.fromkeys(lines):
        terminal.say(line)


def report(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="What --out named.", show_default=False)],
    computing: Computing,
    drawing: Drawing,
    model: list[str] | None = option(
        "Each model of your own that the study used.", "FILE.py:CLASS"
    ),
) -> None:
    """Rebuild tables, figures and the report from what is stored.

    It samples nothing, and needs no file outside the folder except a table given to --truths. For
    an unfinished study, it names what is lacking and exits with status 1. A folder of version 0.1
    has only its command line, which is run again and needs its data file.
    """
    from aarm_cli import rebuilding
    from bayes_aarm.io import migration
    from bayes_aarm.studies import request

    asked = request.read(folder)
    if asked is None and (first := migration.first_command(folder)):
        # That study finds all of its work stored, so it only writes its report.
        (command, *arguments), directory = first
        where = [f"--{flag}={value}" for flag, value in given(**vars(computing)).items()]
        sys.argv[1:] = [command, f"--out={folder.absolute()}", *where, *arguments]
        with chdir(directory):
            context.find_root().command.main(prog_name="aarm")
    own = own_models.classes([*(model or ())])
    with computing.workers() as workers:
        results = rebuilding.rebuild(folder, asked, own, workers, drawing.figures)
    terminal.finish(results, folder, strict=False)


def export(
    source: Annotated[
        Path,
        typer.Argument(help="The folder of fit or fit-group, or a draws file.", show_default=False),
    ],
    out: Path | None = option("The folder to write to (default SOURCE/export).", "DIR"),
    subject: list[str] | None = option("Only this subject.", "SUBJECT"),
    format: str = option(
        "netcdf for ArviZ, csv for R, or both (default).", "WHICH", default="both"
    ),
    model: str | None = option("Your own model, if the draws are of it.", "FILE.py:CLASS"),
) -> None:
    """Write complete ArviZ files, and tables of draws that R's posterior package reads."""
    from bayes_aarm.core.subjects import some

    own = next(iter(own_models.classes([model])), None)
    written = ba.export(source, out, subjects=subject or (), format=format, model=own)
    terminal.say(f"Wrote {some([path.name for path in written])} in {written[0].parent}.")


def models() -> None:
    """List the built-in models and designs."""
    from bayes_aarm.catalog import MODELS, TASKS

    for task in TASKS:
        terminal.say(f"Models: {', '.join(n for n, kind in MODELS.items() if kind.task is task)}")
        terminal.say(f"  designs: {', '.join(task.designs)}")
