"""The study behind `aarm choose-design`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_aarm.core.files import hashed_stem
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator
from bayes_aarm.io.identity import Identity
from bayes_aarm.io.rules import words
from bayes_aarm.reports.results import Results
from bayes_aarm.simulation import Design, named_designs
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.models import Models, labelled
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import ScoresFile
from bayes_aarm.studies.workers import Workers
from bayes_aarm.tasks.category.schedule import Schedule
from recovery.planning import search as searching
from recovery.planning.questions import Question
from recovery.planning.ranking import Ranking
from samplers.analysis.information import PARTICLES
from samplers.base.errors import InputError, SamplingError, require_count

_IN_A_JOB = 10
_MOST_PARTICLES = 16_384


def choose_design(
    models: Model[Any] | Models,
    designs: Any = None,
    out: str | Path | None = None,
    *,
    about: str | Sequence[str] = (),
    search: str | Sequence[str] = (),
    steps: int = searching.STEPS,
    replicates: int = 100,
    particles: int = PARTICLES,
    seed: int = 0,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Rank designs by the information that one learner is expected to give.

    Args:
        models: One, or the rivals. What is known beforehand goes in their priors.
        designs: One or several, each a `Design`, a built-in name or a file. A dict names them.
        about: Parameters of the one model, or `model` for which of several is true. By default,
            the model if there are several, and else all parameters together.
        search: Also look for a better form of each design. `order` moves trials within their
            phase, and `transfer` and `training` choose which of its stimuli those trials show.
        steps: How many changes the search tries.
        replicates: Learners to simulate on each design. More lower the Monte Carlo error.
        particles: For each integral. More narrow the bounds on the bias.

    The measure is the expected information gain (Lindley 1956), in nats, for learners drawn from
    the priors. For a parameter, `sd_ratio` is the factor by which its sd should shrink. For the
    model, the most is the log of their number, and `correct` is the share of learners whose own
    model has the most evidence.

    **Errors.** Every design gets the same learners, and the verdict is UNDECIDED unless the best
    leads each other by two standard errors of their gap. The other parameters are integrated out by
    importance sampling, whose bias lies between `lower` and `upper` (Foster et al. 2020). These
    leave each learner's true values out of the sample or put them in, and hold however poor the
    sample is, up to their own Monte Carlo errors. The verdict warns where they are over 0.2 nats
    apart.

    **The search** keeps each change that improves a normal approximation to the information, which
    sees choices and gaze but not times, and takes all feedback to be labels. Its result is then
    ranked on fresh learners by the full method. A rule switch must begin a new phase, or trials
    will move across it, and the built-in `dip-switch` and `hierarchical-switch` are one phase each.
    To search for transfer stimuli, list all candidates and set the design's `transfer`.

    `best_design.csv` has a row for each trial, with your own further columns. If the best design is
    a shuffled one, it holds one of its orders. In PsychoPy, use it as the conditions of a
    sequential loop with one repetition, where a blank category arrives as `None`.
    """
    named = labelled([models] if isinstance(models, Model) else models, out, overwrite)
    given, searches = named_designs(designs), list(dict.fromkeys(words(search)))
    for name, n, least in [("steps", steps, 1), ("replicates", replicates, 10)]:
        require_count(f"The number of {name}", n, least)
    require_count("The number of particles", particles, 64)
    if particles > _MOST_PARTICLES:
        raise InputError(f"The limit is {_MOST_PARTICLES:,} particles, not {particles:,}.")
    model, first = next(iter(named.values())), next(iter(given.values()))
    question = Question.of(named, words(about), first.template(model, generator(seed, "example")))
    for design in given.values():
        question.check(design)
    asked = {"models": named, "designs": given, "about": words(about), "search": searches}
    asked |= {"steps": steps, "replicates": replicates, "particles": particles, "seed": seed}
    found = _searches(question, given if searches else {}, searches, steps, seed)
    with Study("choose-design", out, workers, overwrite, **asked) as study:
        study.workers.progress.phase("searching")
        orders = dict(study.run(job for job, _ in found.values())) if found else {}
        candidates = given | {
            name: replace(design, source=design.source.fixed(orders[name], name))
            for name, (_, design) in found.items()
            if name in orders
        }
        study.workers.progress.phase("simulating learners")
        rounds = -(-replicates // len(named))  # Each model makes as many.
        gains = _gains(study, question, candidates, rounds * len(named), particles, seed)
        ranking = Ranking(question, candidates, gains, seed, study.failed)
        return ranking.write(study.folder, searches, steps, particles)


def _file(path: str, question: Question, design: Design, seed: int, **settings: Any) -> ScoresFile:
    """One that is refused if it is of other models, trials or settings."""
    settings["about"] = list(question.about)
    if isinstance(design.source, Schedule):  # One order need not show every stimulus.
        phases = [(p.rows.tolist(), p.trials, p.shuffled) for p in design.source.phases]
        settings["design"] = hashed_stem(f"{phases}{design.source.listed.fingerprint()}")[-10:]
    runs = {
        label: Identity(
            model, design.template(model, generator(seed, "example")), seed, None, settings
        )
        for label, model in question.models.items()
    }
    return ScoresFile(path, runs.copy)


def _searches(
    question: Question, designs: Mapping[str, Design], searches: list[str], steps: int, seed: int
) -> dict[str, tuple[Job, Design]]:
    """By the name of what it finds, each search and the schedule whose rows it puts in order."""
    found, model = {}, next(iter(question.models.values()))
    for name, design in designs.items():
        schedule = design.schedule(model, generator(seed, "example"))
        searching.require_searchable(schedule, searches)
        start = replace(design, source=schedule, trials=None, transfer=None)
        path = f"searches/{hashed_stem(name)}.json"
        file = _file(path, question, design, seed, search=searches, steps=steps)
        work = partial(searching.search, question, start, searches, steps, seed)
        found[f"{name} (searched)"] = Job(f"{name} (searched)", work, scores=file), start
    return found


def _simulate(
    question: Question, design: Design, seed: int, numbers: range, particles: int, place: Workplace
) -> list[dict[str, Any]]:
    return [{"replicate": k + 1} | question.gain(design, seed, k, particles) for k in numbers]


def _gains(
    study: Study,
    question: Question,
    designs: Mapping[str, Design],
    n: int,
    particles: int,
    seed: int,
) -> pd.DataFrame:
    """A row for each design and learner, of those learners whom every design has."""
    files = {name: _file("", question, d, seed, particles=particles) for name, d in designs.items()}
    jobs = {}
    for first in range(0, n, _IN_A_JOB):
        numbers = range(first, min(first + _IN_A_JOB, n))
        for name, design in designs.items():
            path = f"scores/{hashed_stem(name)}/{first + 1}.json"
            file = replace(files[name], path=path, inputs={"last": numbers.stop})
            work = partial(_simulate, question, design, seed, numbers, particles)
            jobs[name, first] = Job(f"{name}, learners from {first + 1}", work, scores=file)
    done = dict(study.run(jobs.values()))
    lacking = {first for (_, first), job in jobs.items() if job.name not in done}
    rows = [
        {"design": name} | row
        for (name, first), job in jobs.items()
        for row in (() if first in lacking else done[job.name])
    ]
    if len(rows) < 2 * len(designs):
        raise SamplingError(f"No design could be judged. {next(iter(study.failed.values()))}")
    return pd.DataFrame(rows)
