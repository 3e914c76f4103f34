"""The commands."""

import sys
from contextlib import chdir
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from aarm_cli import command_line, comparing, groups, model_names, simulated_groups, terminal
from aarm_cli.options import (
    Computing,
    Experiment,
    Figures,
    File,
    OneModel,
    Output,
    Reading,
    Running,
    Sampling,
    TrueValue,
    TrueValues,
)
from aarm_cli.parsing import fail, names, option, values, with_groups

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        terminal.say(f"bayes-aarm {version('bayes-aarm')}")
        raise typer.Exit


@app.callback()
def aarm(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Bayesian inference for cognitive models of category learning, attention and choice."""


@app.command()
@with_groups
def fit(
    file: File,
    reading: Reading,
    choice: OneModel,
    sampling: Sampling,
    running: Running,
    figures: Figures = "all",
) -> None:
    """Sample a posterior for each subject in a file. Run it again to resume."""
    from bayes_aarm.studies.fits import fit_all

    running.spare(file)
    subjects, family = reading.read(file, choice.model)
    model, sampler = choice.build(family), sampling.build(running)
    with running.workers() as workers:
        results = fit_all(
            model, subjects, sampler=sampler, workers=workers, figures=figures, **running.options()
        )
    terminal.finish(results, running.out, running.strict)


@app.command()
@with_groups
def check(
    context: typer.Context,
    file: File,
    reading: Reading,
    model: Annotated[str | None, option("Read the file for this model.")] = None,
    save: Annotated[
        Path | None,
        option(
            "Write the file's path and these options to a study file, which every command takes.",
            metavar="FILE.toml",
        ),
    ] = None,
    overwrite: Annotated[
        bool, option("Replace a study file that holds something else.", None, "--overwrite")
    ] = False,
) -> None:
    """Show how a file was read."""
    import pandas as pd

    from aarm_cli import study_options
    from bayes_aarm.core.subjects import counted

    subjects, _ = reading.read(file, model)
    terminal.say(
        f"{counted(len(subjects), 'subject')}, {sum(map(len, subjects.values())):,} trials.", "bold"
    )
    for line in [*next(iter(subjects.values())).layout(), *subjects.notes]:
        terminal.say(line)
    terminal.show_table(
        pd.DataFrame({"subject": name, **data.overview()} for name, data in subjects.items()), None
    )
    if save:
        typed = context.params  # As they were before a study file filled them in.
        others = {
            "data": file,
            "subjects": reading.subject or None,
            "model": names([typed["model"]]) if typed["model"] else None,
        }
        study_options.save(save, Path(typed["file"]), reading.keywords(), others, overwrite)
        terminal.say(f"Saved {save}. Give it to any command in place of {file}.")


@app.command()
@with_groups
def simulate(
    context: typer.Context,
    experiment: Experiment,
    choice: OneModel,
    truth: TrueValue = None,
    truths: Annotated[
        Path | None,
        option(
            "Run the people of an earlier fit's folder, with its model, or those of a table.",
            "Design",
            metavar="SOURCE",
        ),
    ] = None,
    subjects: Annotated[
        int, option("How many subjects (default 1, or all of --truths).", "Design")
    ] = 1,
    out: Annotated[
        Path, option("A .csv file, or a folder for simulated.csv (default results).")
    ] = Path("results"),
    seed: Annotated[int, option("Fixes every random number (default 0).")] = 0,
    overwrite: Annotated[
        bool, option("Replace a file that holds something else.", None, "--overwrite")
    ] = False,
) -> None:
    """Write simulated trials that `aarm fit` reads, with their true values and hidden states."""
    from bayes_aarm.simulation import simulate_to_file
    from recovery import new_design
    from recovery.truths import fitted_people, is_results_folder

    given, fitted, model = values("--truth", truth), None, None
    if truths and is_results_folder(truths):
        fitted = fitted_people(truths, _own_classes([choice.model or ""]), seed)
        bare = OneModel(model=choice.model if model_names.is_own(choice.model or "") else None)
        model = new_design.fitted_model(fitted) if choice == bare else None
    design, family = experiment.one_design(choice.model or (model.name if model else None))
    model = model or choice.build(family)
    if truths:
        source = context.get_parameter_source("subjects")
        count = subjects if source and source.name == "COMMANDLINE" else None
        cast = new_design.from_truths(fitted or truths, model, design, given, count)
    else:
        cast = new_design.alike(given, subjects)
    path = out if out.suffix.lower() == ".csv" else out / "simulated.csv"
    for line in [*cast.notes, *simulate_to_file(model, cast.people, design, path, seed, overwrite)]:
        terminal.say(line)


@app.command()
@with_groups
def recover(
    experiment: Experiment,
    choice: OneModel,
    truth: TrueValues,
    sampling: Sampling,
    running: Running,
    paper: Annotated[
        bool,
        option(
            "The AARM paper's protocol: its priors, and 19 chains from the truth.", None, "--paper"
        ),
    ] = False,
    replicates: Annotated[
        int | None,
        option(
            "Simulate this many subjects. Lists in --trials and --fixation-rate then make a sweep."
        ),
    ] = None,
) -> None:
    """Simulate, sample, and compare the posterior with the truth."""
    import recovery
    from recovery.single import PAPER_PROTOCOL

    running.spare(experiment.file)
    if replicates is None:
        if truth.range or truth.truths:
            raise fail("--range and --truths describe many subjects, so they need --replicates N.")
        design, family = experiment.one_design(choice.model)
        choice.prior_set = choice.prior_set or ("paper" if paper else None)
        study = partial(
            recovery.recover, choice.build(family), truth.build().values, design, paper=paper
        )
    elif paper:
        raise fail(
            "--paper is one subject, started at the truth. With --replicates, use --prior-set "
            "paper."
        )
    else:
        designs, family = experiment.designs(choice.model)
        study = partial(
            recovery.recover_many, choice.build(family), replicates, truth.build(), designs
        )
    sampler = sampling.build(running, "de", **PAPER_PROTOCOL) if paper else sampling.build(running)
    with running.workers() as workers:
        results = study(sampler=sampler, workers=workers, **running.options())
    terminal.finish(results, running.out, running.strict)


@app.command()
@with_groups
def calibrate(
    experiment: Experiment,
    choice: OneModel,
    sampling: Sampling,
    running: Running,
    replicates: Annotated[
        int, option("How many subjects to simulate from the prior (default 200).")
    ] = 200,
) -> None:
    """Check by simulation that posterior intervals mean what they say."""
    import recovery

    running.spare(experiment.file)
    design, family = experiment.one_design(choice.model)
    model, sampler = choice.build(family), sampling.build(running)
    with running.workers() as workers:
        results = recovery.calibrate(
            model, replicates, design, sampler=sampler, workers=workers, **running.options()
        )
    terminal.finish(results, running.out, running.strict)


@app.command()
@with_groups
def decoy_map(file: File, reading: Reading, choice: OneModel, running: Output) -> None:
    """Draw decoy influence maps, observed beside predicted, and test the four effects."""
    from bayes_aarm.studies import decoy_maps

    running.spare(file)
    subjects, family = reading.read(file, choice.model or "adaptive-gain")
    with running.workers() as workers:
        results = decoy_maps.decoy_map(
            subjects, running.out, model=choice.build(family), seed=running.seed, workers=workers
        )
    terminal.finish(results, running.out, strict=False)


app.command()(comparing.compare)
app.command()(comparing.recover_models)
app.command()(groups.fit_group)
app.command()(groups.compare_groups)
app.command()(simulated_groups.power)
app.command()(simulated_groups.recover_group)
app.command()(simulated_groups.calibrate_group)


@app.command()
@with_groups
def report(
    folder: Annotated[Path, typer.Argument(help="What --out named.", show_default=False)],
    computing: Computing,
    model: Annotated[
        list[str] | None,
        option("Each model of your own that the study used. Repeatable.", metavar="FILE.py:CLASS"),
    ] = None,
    figures: Figures = "all",
) -> None:
    """Rebuild tables, figures and the report from what is stored."""
    from aarm_cli import rebuilding
    from bayes_aarm.studies import request

    asked = request.read(folder)
    if asked is None and (remembered := command_line.recall(folder)):
        # A study of the first release finds all of its work stored, so it only writes its report.
        (command, *arguments), directory = remembered
        where = [f"--{k}={v}" for k, v in vars(computing).items() if v is not None]
        sys.argv[1:] = [command, f"--out={folder.absolute()}", *where, *arguments]
        with chdir(directory):
            app(prog_name="aarm")
    own = _own_classes(model or [])
    with computing.workers() as workers:
        results = rebuilding.rebuild(folder, asked, own, workers, figures)
    terminal.finish(results, folder, strict=False, rebuilt=True)


@app.command()
def export(
    source: Annotated[
        Path,
        typer.Argument(help="The folder of fit or fit-group, or a draws file.", show_default=False),
    ],
    out: Annotated[
        Path | None, option("The folder to write to (default SOURCE/export).", metavar="DIR")
    ] = None,
    subject: Annotated[list[str] | None, option("Only this subject. Repeatable.")] = None,
    format: Annotated[str, option("netcdf for ArviZ, csv for R, or both (default).")] = "both",
    model: Annotated[
        str | None, option("Your own model, if the draws are of it.", metavar="FILE.py:CLASS")
    ] = None,
) -> None:
    """Write complete ArviZ files, and tables of draws that R's posterior package reads."""
    from bayes_aarm.core.subjects import some
    from bayes_aarm.studies import exporting

    own = next(iter(_own_classes([model or ""])), None)
    written = exporting.export(source, out, subjects=subject or (), format=format, model=own)
    terminal.say(f"Wrote {some([path.name for path in written])} in {written[0].parent}.")


def _own_classes(models: list[str]) -> list[Any]:
    return [model_names.load(name) for name in models if model_names.is_own(name)]


@app.command()
def models() -> None:
    """List the built-in models and designs."""
    from bayes_aarm.catalog import TASKS

    for family in TASKS:
        terminal.say(f"Models: {', '.join(family.models)}")
        terminal.say(f"  designs: {', '.join(family.designs)}")
