"""The commands that fit real groups."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from aarm_cli import terminal
from aarm_cli.comparing import ManyModels
from aarm_cli.options import File, ModelSettings, OneModel, Reading, Running
from aarm_cli.parsing import assignments, fail, names, option, with_groups

if TYPE_CHECKING:
    from bayes_aarm.catalog import Task
    from bayes_aarm.core.model import Model
    from samplers.hierarchy import Hierarchical


@dataclass
class Pooling:
    shared: Annotated[
        list[str] | None,
        option(
            "A parameter with one value for everyone, or all. Repeatable.", "Group", metavar="NAME"
        ),
    ] = None
    hyperprior: Annotated[
        list[str] | None,
        option(
            'Replace a prior of the group, as in "sd=halfcauchy(1)" or "mean\\[eta]=normal(0,2)". '
            "Repeatable.",
            "Group",
            metavar="NAME=PRIOR",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        return {
            "shared": names(self.shared) or [],
            "hyperpriors": assignments("--hyperprior", self.hyperprior),
        }


@dataclass
class CorrelatedPooling(Pooling):
    correlated: Annotated[
        list[str] | None,
        option(
            "Parameters that may correlate across people, or all. Repeat it for another block.",
            "Group",
            metavar="A,B,...",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        return super().options() | {"correlated": [names([each]) for each in self.correlated or ()]}


@dataclass
class GroupSampling:
    budget: Annotated[
        float | None,
        option(
            "Most likelihood evaluations for each person (default 1e7).", "Sampler", metavar="N"
        ),
    ] = None
    min_ess: Annotated[int | None, option("Effective draws to reach (default 400).", "Sampler")] = (
        None
    )
    ensembles: Annotated[int | None, option("Independent ensembles (default 2).", "Sampler")] = None

    def build(self) -> "Hierarchical":
        from samplers.hierarchy import Hierarchical

        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.budget is not None and float(self.budget).is_integer():
            given["budget"] = int(self.budget)
        return Hierarchical(**given)


@dataclass
class SomeModels(ModelSettings):
    model: Annotated[
        list[str] | None, option("Repeatable. By default, the one that fit uses.", "Model")
    ] = None
    memory: Annotated[list[str] | None, option("Repeatable. By default both.", "Model")] = None

    @property
    def first(self) -> str | None:
        return ManyModels(**vars(self)).first

    def build(self, task: "Task", data: Any) -> "list[Model[Any]]":
        options: dict[str, Any] = vars(self) | {"model": self.model or [task.default]}
        plain = task._replace(compared_memories=(None,))
        return ManyModels(**options).build(plain, data)


def formulas(items: list[str]) -> dict[str, str]:
    """From `gamma0 ~ C(type)`. A `;` joins several, and `gamma0, theta ~ age` gives both one."""
    found: dict[str, str] = {}
    for item in items:
        for part in filter(str.strip, re.findall(r"(?:`[^`]*`|[^;])+", item)):
            left, tilde, formula = (each.strip() for each in part.partition("~"))
            if not (left and tilde and formula):
                raise fail(
                    f"--effect takes a parameter and a formula, in quotes, as in --effect "
                    f'"gamma0 ~ C(type)", not {part!r}.'
                )
            for name in names([left]) or ():
                if name in found:
                    raise fail(f"--effect gives {name} two formulas. Join them with +.")
                found[name] = formula
    return found


@with_groups
def fit_group(
    file: File,
    reading: Reading,
    choice: OneModel,
    pooling: CorrelatedPooling,
    sampling: GroupSampling,
    running: Running,
    effect: Annotated[
        list[str] | None,
        option(
            'Let a parameter depend on columns, as in "gamma0 ~ C(type) + age". C() makes a '
            "factor of numbers. Repeatable.",
            "Group",
            metavar="FORMULA",
        ),
    ] = None,
) -> None:
    """Fit everyone in one hierarchical model, with effects. Run it again to resume."""
    from bayes_aarm.pooling.formulas import predictors_in
    from bayes_aarm.studies import group_fit

    running.spare(file)
    effects, sampler = formulas(effect or []), sampling.build()
    people, task = reading.read(file, choice.model, predictors_in(effects.values()))
    options = pooling.options() | running.options()
    model = choice.build(task)
    with running.workers() as workers:
        results = group_fit.fit_group(
            model, people, effects=effects, sampler=sampler, workers=workers, **options
        )
    terminal.finish(results, running.out, running.strict)


@with_groups
def compare_groups(
    file: File,
    reading: Reading,
    choice: SomeModels,
    pooling: CorrelatedPooling,
    sampling: GroupSampling,
    running: Running,
    effect: Annotated[
        list[str] | None,
        option(
            'One set of effects to compare, as in "gamma0 ~ C(type); theta ~ age", or none. '
            "Repeatable. With one model, a single set is compared with none.",
            "Group",
            metavar="FORMULAS",
        ),
    ] = None,
    max_refits: Annotated[
        int | None,
        option(
            "Most people to refit without, for each candidate (default all who need it).", "Group"
        ),
    ] = None,
) -> None:
    """Rank hierarchical models, and sets of effects, by leaving out one person at a time."""
    from bayes_aarm.pooling.formulas import predictors_in
    from bayes_aarm.studies import group_comparison

    running.spare(file)
    sets = [{} if item.strip() == "none" else formulas([item]) for item in effect or ["none"]]
    predictors = predictors_in(formula for each in sets for formula in each.values())
    people, task = reading.read(file, choice.first, predictors)
    models = choice.build(task, next(iter(people.values())))
    if len(models) == len(sets) == 1:
        if not sets[0]:
            raise fail("There is nothing to compare. Give --effect, or --model twice or more.")
        sets.insert(0, {})
    options, sampler = pooling.options() | running.options(), sampling.build()
    with running.workers() as workers:
        results = group_comparison.compare_groups(
            models,
            people,
            effects=sets,
            max_refits=max_refits,
            sampler=sampler,
            workers=workers,
            **options,
        )
    terminal.finish(results, running.out, running.strict)
