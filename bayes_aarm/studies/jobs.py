"""A job: a named piece of a study's work, with the files that hold its result.

Its seed comes from its identity and it resumes from whatever it finds in its folder, so neither
order nor place changes its result.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from bayes_aarm.studies.stored import DrawsFile, ScoresFile
from samplers.base.errors import InputError, SamplingError
from samplers.run import Snapshot


class Workplace(NamedTuple):
    folder: Path
    threads: int
    progress: Callable[[Snapshot], None] | None = None
    """Pass it to the sampler. On a cluster it also pauses the job, to fetch its checkpoint."""


class Job(NamedTuple):
    name: str
    work: Callable[[Workplace], Any]
    draws: DrawsFile | None = None
    """Where `work` keeps a run that it can resume."""
    scores: ScoresFile | None = None
    """Where the runner keeps the result, so that `work` is not called again."""
    files: tuple[str, ...] = ()
    """Glob patterns, relative to the folder, for other files that `work` reads or writes."""


class Outcome(NamedTuple):
    name: str
    result: Any
    error: str | None = None


def attempt(name: str, work: Callable[[Workplace], Any], place: Workplace) -> Outcome:
    try:
        with threadpool_limits(1):
            return Outcome(name, work(place))
    except (InputError, SamplingError) as error:
        return Outcome(name, None, str(error))
    except Exception as error:
        return Outcome(name, None, f"{type(error).__name__}: {error}")
