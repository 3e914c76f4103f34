"""The commands that take several models."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from aarm_cli import model_names, terminal
from aarm_cli.options import Experiment, File, ModelSettings, Reading, Running, Sampling, TrueValues
from aarm_cli.parsing import fail, names, option, with_groups

if TYPE_CHECKING:
    from bayes_aarm.catalog import Task
    from bayes_aarm.core.model import Model


@dataclass
class ManyModels(ModelSettings):
    model: Annotated[
        list[str] | None,
        option(
            "Repeatable, and also my_file.py:MyModel. By default, AARM's variants or the decoy "
            "models.",
            "Model",
        ),
    ] = None
    memory: Annotated[
        list[str] | None,
        option("AARM: repeatable. By default none, primacy, recency and both.", "Model"),
    ] = None
    method: Annotated[str, option("aic (default), evidence, loo or cv.", "Comparison")] = "aic"
    searches: Annotated[
        int | None,
        option("aic, cv: local searches that start each maximisation (default 48).", "Comparison"),
    ] = None

    @property
    def first(self) -> str | None:
        return next(iter(names(self.model) or ()), None)

    def build(self, family: "Task", data: Any) -> "list[Model[Any]]":
        """Every model with every memory. Each takes the options that apply to it."""
        from bayes_aarm.inference.soundness import blaming

        listed = list(dict.fromkeys(names(self.model) or family.compared))
        options = self.options()
        by_name = {part: options.pop(part) for part in ("priors", "fixed", "free")}
        for key, value in (options | {"memory": self.memory}).items():
            if value and not any(key in model_names.options_of(name) for name in listed):
                raise fail(f"The option --{key.replace('_', '-')} does not apply to {listed[0]}.")
        models, used, owners = [], set(), defaultdict(set)
        for name in listed:
            takes = model_names.options_of(name)
            memories = names(self.memory) or family.compared_memories
            if "memory" not in takes or (model_names.is_own(name) and not self.memory):
                memories = (None,)
            for memory in dict.fromkeys(memories):
                given = {key: v for key, v in options.items() if key in takes} | {"memory": memory}
                bare = model_names.make(name, **given)
                with blaming(bare, "parameters"):
                    own = {*bare.space(data).parameters, *bare.idle_parameters}
                for key in own - {*getattr(bare, "terms", ())}:
                    owners[key].add(type(bare).__name__)
                for part in ("priors", "fixed"):
                    given[part] = {key: v for key, v in by_name[part].items() if key in own}
                given["free"] = [key for key in by_name["free"] if key in own]
                models.append(model_names.make(name, **given))
                used |= own
        if unknown := sorted({key for part in by_name.values() for key in part} - used):
            raise fail(f"None of the models has a parameter {unknown[0]!r}.")
        for key in [*by_name["priors"], *by_name["fixed"]]:
            if len(owners[key]) > 1:
                terminal.say(
                    f"{' and '.join(sorted(owners[key]))} each have a parameter {key}, and your "
                    "option applies to all of them. To set them apart, pass models to ba.compare.",
                    "yellow",
                    terminal.errors,
                )
        return models

    def scoring(self, sampling: Sampling, running: Running) -> dict[str, Any]:
        sampler = sampling.build(running) if sampling != Sampling() else None
        return {"method": self.method, "sampler": sampler} | (
            {} if self.searches is None else {"searches": self.searches}
        )


@with_groups
def compare(
    file: File,
    reading: Reading,
    choice: ManyModels,
    sampling: Sampling,
    running: Running,
    observed: Annotated[
        str, option("loo: choices, fixations or both (default).", "Comparison")
    ] = "both",
) -> None:
    """Rank models for the subjects in a file. Run it again to resume, or to add a model."""
    from bayes_aarm.studies import comparison

    running.spare(file)
    subjects, family = reading.read(file, choice.first)
    models, scoring = (
        choice.build(family, next(iter(subjects.values()))),
        choice.scoring(sampling, running),
    )
    with running.workers() as workers:
        results = comparison.compare(
            models, subjects, observed=observed, workers=workers, **scoring, **running.options()
        )
    terminal.finish(results, running.out, running.strict)


@with_groups
def recover_models(
    experiment: Experiment,
    choice: ManyModels,
    truth: TrueValues,
    sampling: Sampling,
    running: Running,
    replicates: Annotated[
        int, option("Subjects to simulate from each model (default 20).", "Design")
    ] = 20,
) -> None:
    """Simulate from each model, compare them all, and draw the confusion matrix."""
    import recovery
    from bayes_aarm import catalog
    from bayes_aarm.core.seeds import generator

    running.spare(experiment.file)
    design, family = experiment.one_design(choice.first)
    models = choice.build(
        family, design.template(catalog.make_model(family.default), generator(running.seed))
    )
    with running.workers() as workers:
        results = recovery.recover_models(
            models,
            replicates,
            truth.build(),
            design,
            workers=workers,
            **choice.scoring(sampling, running),
            **running.options(),
        )
    terminal.finish(results, running.out, running.strict)
