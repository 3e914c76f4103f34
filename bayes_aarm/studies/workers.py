"""Where jobs run: in this process, in others on this machine, or on a dask cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bayes_aarm.studies.cluster import on_cluster
from bayes_aarm.studies.jobs import Job, Outcome, Workplace, attempt
from bayes_aarm.studies.processes import in_processes
from bayes_aarm.studies.status import Monitor, Status
from samplers.base.errors import require_count, require_kind
from samplers.compute import parallel
from samplers.run import Snapshot


class Progress:
    """Told how a run is going. This one says nothing."""

    def phase(self, text: str) -> None:
        """A slow step starts, such as "drawing figures". It lasts until the next, jobs and all."""

    def begin(self, n_tasks: int) -> None: ...

    def sampling(self, snapshot: Snapshot) -> None:
        """Every snapshot of a job that runs in this process."""

    def status(self, status: Status) -> None:
        """About once a second, from each job that samples on this machine."""

    def done(self, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class Workers:
    """Where jobs run.

    Args:
        jobs: How many cores of this machine to use. By default, all.
        client: A `dask.distributed.Client`, to run there instead. No shared disk is needed.

    There is one single-threaded process for each core that a container's quota allows, and a lone
    job gets all the cores as threads. On a cluster, a fit sends its checkpoint back after 5
    seconds, and then at least once a minute.
    """

    jobs: int | None = None
    client: Any = None
    progress: Progress = field(default_factory=Progress)

    def __post_init__(self) -> None:
        if self.jobs is not None:
            require_count("jobs", self.jobs, 1)

    def run(self, tasks: Iterable[Job], n_tasks: int, folder: Path) -> Iterator[Outcome]:
        """Outcomes as they come. Jobs are drawn as workers fall free, so memory stays flat."""
        cores = self.jobs or parallel.available()
        self.progress.begin(n_tasks)
        if self.client is not None:
            outcomes = on_cluster(iter(tasks), folder, self.client)
        elif (n_workers := min(cores, n_tasks)) > 1:
            outcomes = in_processes(iter(tasks), folder, n_workers, cores, self.progress.status)
        else:
            outcomes = (self._run_here(job, folder, cores) for job in tasks)
        for outcome in outcomes:
            self.progress.done(outcome)
            yield outcome

    def _run_here(self, job: Job, folder: Path, cores: int) -> Outcome:
        monitor = Monitor(job.name, self.progress.status)

        def tell(snapshot: Snapshot) -> None:
            monitor(snapshot)
            self.progress.sampling(snapshot)

        return attempt(job.name, job.work, Workplace(folder, cores, tell))


class Reporters(Workers):
    """Workers that rebuild a report. A job whose result is not stored fails, and is not run."""


def reporters(workers: Workers | None) -> Reporters:
    workers = Workers() if workers is None else workers
    require_kind("workers", workers, Workers, "ba.Workers(jobs=2)")
    return Reporters(workers.jobs, workers.client, workers.progress)
