"""The commands that simulate groups: power, recovery and calibration."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from aarm_cli import terminal
from aarm_cli.groups import CorrelatedPooling, GroupSampling, Pooling
from aarm_cli.options import Experiment, OneModel, Running
from aarm_cli.parsing import fail, names, numbers, option, values, with_groups

if TYPE_CHECKING:
    from recovery import Population


def _by_name(text: str) -> Any:
    return option(f"{text} Repeatable.", "Population", metavar="NAME=VALUE")


@dataclass
class TruePopulation:
    effect: Annotated[
        list[str] | None,
        _by_name("Condition B less A, on the unconstrained scale: gamma0=0.69 doubles gamma0."),
    ] = None
    truth: Annotated[list[str] | None, _by_name("The median person's value, as in gamma0=0.7.")] = (
        None
    )
    sd: Annotated[
        list[str] | None,
        _by_name("The sd between people, on the unconstrained scale (default half the prior's)."),
    ] = None
    tau: Annotated[
        list[str] | None, _by_name("With --within, the sd of an effect between people.")
    ] = None
    pilot: Annotated[
        Path | None,
        option(
            "Take the other means and sds from this fit-group folder.", "Population", metavar="DIR"
        ),
    ] = None

    def build(self) -> "Population":
        from recovery import Population

        return Population(
            values("--truth", self.truth),
            values("--sd", self.sd),
            values("--effect", self.effect),
            values("--tau", self.tau),
            self.pilot,
        )


@dataclass
class Conditions:
    within: Annotated[
        bool, option("Everyone is in both conditions, A and B.", "Design", "--within")
    ] = False
    criterion: Annotated[
        int | None, option("Learners stop after N correct choices in a row.", "Design", metavar="N")
    ] = None


@with_groups
def power(
    experiment: Experiment,
    conditions: Conditions,
    choice: OneModel,
    population: TruePopulation,
    pooling: Pooling,
    sampling: GroupSampling,
    running: Running,
    people: Annotated[
        list[str] | None,
        option("Numbers of people in all, to try (default 10,20,40).", "Design", metavar="N,N,..."),
    ] = None,
    replicates: Annotated[
        int, option("Experiments for each number of people and trials (default 100).", "Design")
    ] = 100,
) -> None:
    """Give the chance of detecting an effect, by the number of people and of trials."""
    import recovery

    running.spare(experiment.file)
    designs, task = experiment.designs(choice.model)
    if len({design.fixation_rate for design in designs}) > 1:
        raise fail("power takes one --fixation-rate.")
    sizes: Any = [
        int(n) if n.is_integer() else n
        for item in people or ["10,20,40"]
        for n in numbers("--people", item)
    ]
    options = vars(conditions) | pooling.options() | running.options()
    options |= {"trials": [d.trials for d in designs if d.trials], "sampler": sampling.build()}
    model, truth = choice.build(task), population.build()
    with running.workers() as workers:
        results = recovery.power(
            model,
            truth,
            designs[0],
            people=sizes,
            replicates=replicates,
            workers=workers,
            **options,
        )
    terminal.finish(results, running.out, running.strict)


@with_groups
def recover_group(
    experiment: Experiment,
    conditions: Conditions,
    choice: OneModel,
    population: TruePopulation,
    pooling: Pooling,
    sampling: GroupSampling,
    running: Running,
    people: Annotated[int, option("People in a group (default 20).", "Design")] = 20,
    replicates: Annotated[int, option("Groups to simulate (default 20).", "Design")] = 20,
    separate: Annotated[
        bool, option("Also fit each person alone, and compare the errors.", "Group", "--separate")
    ] = False,
) -> None:
    """Simulate groups, fit each, and compare the estimates with the truth."""
    import recovery

    running.spare(experiment.file)
    design, task = experiment.one_design(choice.model)
    options = vars(conditions) | pooling.options() | running.options()
    options |= {"people": people, "separate": separate, "sampler": sampling.build()}
    model, truth = choice.build(task), population.build()
    with running.workers() as workers:
        results = recovery.recover_group(
            model, replicates, truth, design, workers=workers, **options
        )
    terminal.finish(results, running.out, running.strict)


@with_groups
def calibrate_group(
    experiment: Experiment,
    conditions: Conditions,
    choice: OneModel,
    pooling: CorrelatedPooling,
    sampling: GroupSampling,
    running: Running,
    effect: Annotated[
        list[str] | None,
        option(
            "A parameter in which the conditions may differ. Repeatable.", "Group", metavar="NAME"
        ),
    ] = None,
    people: Annotated[int, option("People in a group (default 12).", "Design")] = 12,
    replicates: Annotated[
        int, option("Groups to simulate from the prior (default 200).", "Design")
    ] = 200,
) -> None:
    """Check by simulation that a group's intervals mean what they say."""
    import recovery

    running.spare(experiment.file)
    design, task = experiment.one_design(choice.model)
    options = vars(conditions) | pooling.options() | running.options()
    options |= {"people": people, "effects": names(effect) or [], "sampler": sampling.build()}
    model = choice.build(task)
    with running.workers() as workers:
        results = recovery.calibrate_group(model, replicates, design, workers=workers, **options)
    terminal.finish(results, running.out, running.strict)
