"""The seven studies. Each chooses the sources of its replicates, and a judge of their scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm.core.model import Model
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.models.aarm.model import AARM
from bayes_aarm.pooling.joint import sampler_for
from bayes_aarm.reports.results import Results
from bayes_aarm.simulation import Design
from bayes_aarm.studies.models import Models, as_stored, labelled
from bayes_aarm.studies.truths import Truths
from bayes_aarm.studies.workers import Workers
from recovery import calibration, confusion, detection, parameters, single
from recovery.experiment import Experiment
from recovery.groups import Groups
from recovery.individuals import Individuals
from recovery.loop import Loop
from recovery.population import Population
from samplers.base.errors import InputError, SamplingError
from samplers.hierarchy import Hierarchical
from samplers.run import Sampler


def recover(
    model: Model[Any] | None = None,
    truth: Mapping[str, Any] | None = None,
    design: Design | None = None,
    out: str | Path | None = None,
    *,
    paper: bool = False,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate a subject, sample their posterior, and compare it with the truth.

    Args:
        model: By default the full AARM, with the paper's priors if `paper` is set.
        truth: Values that are left out take the model's `example` ones.
        paper: Use the paper's protocol, which starts the chains at the truth and estimates no term
            unless it is asked to. Otherwise the sampler never sees the truth.

    The paper's protocol has its priors, its multinomial for fixations, and 19 chains of 4,000
    iterations less 300, which make 70,300 draws. It usually meets the paper's criterion, a classic
    R-hat under 1.1, and fails ours.
    """
    model = as_stored(model or AARM(prior_set="paper" if paper else "default"), out, overwrite)
    if paper:
        model = model.with_defaults(model.defaults | {"free": []})
    source = single.Subject.of(model, truth or {}, Design.of(design), paper, sampler, seed)
    asked = {"model": model, "truth": truth, "design": source.design, "paper": paper, "seed": seed}
    study = Loop("recover", out, workers, overwrite, **asked, sampler=sampler)
    title = f"Recovery of one simulated subject: {model.label}"
    results = study.replicate(title, [source], 1, partial(single.judge, paper))
    if results.failed:
        raise SamplingError(f"The fit failed. {results.failed[source.name(1)]}")
    return results


def recover_many(
    model: Model[Any],
    replicates: int,
    truths: Truths | None = None,
    design: Design | Sequence[Design] | None = None,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate and fit many subjects, and say which parameters can be believed.

    Several designs, which differ in `trials` or `fixation_rate`, make a sweep with the same truths.

    Correlations and contractions are on the unconstrained scale, and a verdict holds for the range
    that was simulated. With one true value or under three replicates, contraction alone decides.
    Replicates that run away or do not converge are counted and marked, never dropped, and
    `recovery_summary.csv` also has rows for the typical ones alone. Runaway learners are slow to
    fit, so with continuous stimuli give ranges or a smaller budget.
    """
    model, truths = as_stored(model, out, overwrite), Truths.of(truths)
    given: Any = design if isinstance(design, list | tuple) else [design]
    designs = [Design.of(each) for each in given]
    sources = Individuals.sweep(model, truths, designs, sampler, seed)
    asked = {"model": model, "replicates": replicates, "truths": truths.anchored()}
    asked |= {"design": designs, "seed": seed, "sampler": sources[0].sampler}
    study = Loop("recover-many", out, workers, overwrite, **asked)
    title = f"Parameter recovery: {model.label}"
    return study.replicate(title, sources, replicates, parameters.of_subjects)


def calibrate(
    model: Model[Any],
    replicates: int = 200,
    design: Design | None = None,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Check that posteriors mean what they say. `verdict.good` is whether they passed.

    Truths come from the prior, and are not filtered except where the model is undefined. Each
    parameter and the log-likelihood are ranked among 255 draws (Talts et al. 2018). The ranks'
    ECDFs are tested with simultaneous bands (Säilynoja, Bürkner & Vehtari 2022), at 5% over all
    quantities together.
    """
    model, design = as_stored(model, out, overwrite), Design.of(design)
    (source,) = Individuals.sweep(model, Truths(), [design], sampler, seed)
    asked = {"model": model, "replicates": replicates, "design": design, "seed": seed}
    study = Loop("calibrate", out, workers, overwrite, **asked, sampler=source.sampler)
    return study.replicate(f"Calibration: {model.label}", [source], replicates, calibration.judge)


def recover_models(
    models: Models,
    replicates: int,
    truths: Truths | None = None,
    design: Design | None = None,
    out: str | Path | None = None,
    *,
    method: str = "aic",
    searches: int = Scorer.searches,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate subjects from each model, compare all models on each, and count who wins.

    Each model takes those of the `truths` that are for its own parameters.
    """
    named, truths = labelled(models, out, overwrite), Truths.of(truths)
    scorer, design = Scorer(method, seed, sampler, searches), Design.of(design)
    sources = confusion.Rivals.of(named, truths, design, scorer)
    asked = {"models": named, "replicates": replicates, "truths": truths.anchored(), "seed": seed}
    asked |= {"design": design, "method": method, "searches": searches, "sampler": sampler}
    study = Loop("recover-models", out, workers, overwrite, **asked)
    return study.replicate("Model recovery", sources, replicates, partial(confusion.judge, truths))


def recover_group(
    model: Model[Any],
    replicates: int = 20,
    population: Population | None = None,
    design: Any = None,
    out: str | Path | None = None,
    *,
    people: int = 20,
    within: bool = False,
    criterion: int | None = None,
    separate: bool = False,
    shared: str | Iterable[str] = (),
    hyperpriors: Mapping[str, str] | None = None,
    outsiders: bool | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate and fit many groups, and compare the estimates with the truth.

    With `separate`, each person is also fitted alone, to show what pooling gains. The other
    arguments are as in `power` and `fit_group`.
    """
    model = as_stored(model, out, overwrite)
    population = Population.of(Population() if population is None else population, model)
    pooling: dict[str, Any] = {
        "effects": population.effects,
        "shared": shared,
        "hyperpriors": hyperpriors,
    }
    pooling["outsiders"] = outsiders
    experiment = Experiment.of(design, people, within, criterion)
    source = Groups(
        model, sampler_for(True, sampler), seed, experiment, population, pooling, separate
    )
    asked = {"population": population, "separate": separate, "replicates": replicates}
    study = Loop("recover-group", out, workers, overwrite, **source.arguments(), **asked)
    title = f"Recovery of a group: {model.label}"
    return study.replicate(title, [source], replicates, parameters.of_groups)


def calibrate_group(
    model: Model[Any],
    replicates: int = 200,
    design: Any = None,
    out: str | Path | None = None,
    *,
    people: int = 12,
    effects: Sequence[str] = (),
    within: bool = False,
    criterion: int | None = None,
    shared: str | Iterable[str] = (),
    correlated: str | Iterable[Any] = (),
    hyperpriors: Mapping[str, str] | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Check that a group's posterior means what it says. `verdict.good` is whether it passed.

    Each group is one normal population, drawn from the prior and fitted without outsiders.
    `effects` names the parameters in which conditions A and B may differ.
    The other arguments are as in `power` and `fit_group`.
    """
    model = as_stored(model, out, overwrite)
    pooling = {"shared": shared, "correlated": correlated, "hyperpriors": hyperpriors}
    pooling["effects"] = [effects] if isinstance(effects, str) else list(effects)
    experiment = Experiment.of(design, people, within, criterion)
    source = Groups(
        model, sampler_for(True, sampler), seed, experiment, None, pooling | {"outsiders": False}
    )
    asked = source.arguments() | pooling | {"replicates": replicates}
    del asked["outsiders"]
    study = Loop("calibrate-group", out, workers, overwrite, **asked)
    title = f"Calibration of a group: {model.label}"
    return study.replicate(title, [source], replicates, calibration.judge)


def power(
    model: Model[Any],
    population: Population,
    design: Any = None,
    out: str | Path | None = None,
    *,
    people: int | Sequence[int] = (10, 20, 40),
    trials: int | Sequence[int] = (),
    replicates: int = 100,
    within: bool = False,
    criterion: int | None = None,
    shared: str | Iterable[str] = (),
    hyperpriors: Mapping[str, str] | None = None,
    outsiders: bool | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate experiments with conditions A and B, fit each, and count the effects found.

    Args:
        population: The true values, with the size of each effect.
        design: A `Design`, or a pair of them for A and B.
        people: The sizes to try. Each counts both conditions together.
        trials: The numbers to try, for a person in a condition. By default, the design's own.
        replicates: Experiments for each combination of those.
        within: Everyone is in both conditions, and starts afresh in each.
        criterion: A learner stops after this many correct choices in a row.

    An effect is found if its 95% interval excludes 0 on the true side, so an effect of 0 gives the
    rate of false alarms. 100 replicates give power to within about 10 points. The trials that a
    reliability of 0.8 needs are interpolated between those tried, and never extrapolated, because a
    learner's late trials say less than early ones.
    """
    model = as_stored(model, out, overwrite)
    population = Population.of(population, model)
    if not population.effects:
        raise InputError("Power is for an effect. Give its size, as in --effect gamma0=0.5.")
    people, trials = (
        list(dict.fromkeys(each)) if isinstance(each, Iterable) else [each]
        for each in (people, trials)
    )
    if not people:
        raise InputError("Give at least one number of people.")
    sizes = [Experiment.of(design, n, within, criterion) for n in people]
    cells = [each.with_trials(n) for n in trials for each in sizes] or sizes
    pooling: dict[str, Any] = {
        "effects": population.effects,
        "shared": shared,
        "hyperpriors": hyperpriors,
    }
    pooling["outsiders"] = outsiders
    first = Groups(model, sampler_for(True, sampler), seed, sizes[0], population, pooling)
    sources = [replace(first, experiment=each) for each in cells]
    asked = {"people": people, "trials": trials, "population": population, "replicates": replicates}
    study = Loop("power", out, workers, overwrite, **first.arguments() | asked)
    return study.replicate(f"Power: {model.label}", sources, replicates, detection.judge)
