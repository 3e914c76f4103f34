"""The one way to run many tasks (subjects, models, replicates): here, or on a dask cluster.

A task is a function of a folder, in which it keeps its own files. It resumes from whatever it finds
there, and its seed comes from its identity, so neither order nor place changes its result.
"""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from bayes_aarm.core.files import make_folder
from bayes_aarm.core.outcome import Outcome
from samplers import store
from samplers.base.errors import InputError, SamplingError, require_count, require_kind
from samplers.compute import parallel
from samplers.run import Snapshot

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Workplace(NamedTuple):
    folder: Path
    threads: int
    progress: Callable[[Snapshot], None] | None = None


class Task(NamedTuple):
    name: str
    work: Callable[[Workplace], Any]
    files: tuple[str, ...] = ()
    """Glob patterns, relative to the folder, for the files that the task reads or writes."""


class Progress:
    """Told how a run is going. This one says nothing."""

    def begin(self, n_tasks: int) -> None: ...

    def sampling(self, snapshot: Snapshot) -> None: ...

    def done(self, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class Workers:
    """Where tasks run.

    Args:
        jobs: How many cores of this machine to use. By default, all.
        client: A `dask.distributed.Client`, to run there instead. No shared disk is needed.
    """

    jobs: int | None = None
    client: Any = None
    progress: Progress = field(default_factory=Progress)

    def __post_init__(self) -> None:
        if self.jobs is not None:
            require_count("jobs", self.jobs, 1)

    def run(self, tasks: Iterable[Task], n_tasks: int, folder: Path) -> Iterator[Outcome]:
        """Outcomes as they come. Tasks are drawn as workers fall free, so memory stays flat."""
        cores = self.jobs or parallel.available()
        self.progress.begin(n_tasks)
        if self.client is not None:
            outcomes = _on_cluster(iter(tasks), folder, self.client)
        elif min(cores, n_tasks) > 1:
            outcomes = _in_processes(iter(tasks), folder, min(cores, n_tasks), cores)
        else:
            outcomes = (
                _attempt(task, Workplace(folder, cores, self.progress.sampling)) for task in tasks
            )
        for outcome in outcomes:
            self.progress.done(outcome)
            yield outcome


def workers_or_default(workers: Workers | None) -> Workers:
    workers = Workers() if workers is None else workers
    require_kind("workers", workers, Workers, "ba.Workers(jobs=2)")
    return workers


@contextmanager
def output_folder(out: str | Path | None) -> Iterator[Path]:
    """The folder, locked against a second run. Without one, a temporary folder."""
    if out is None:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
    else:
        folder = make_folder(out)
        with store.exclusive(folder):
            yield folder


def _attempt(task: Task, place: Workplace) -> Outcome:
    try:
        with threadpool_limits(1):
            return Outcome(task.name, task.work(place))
    except (InputError, SamplingError) as error:
        return Outcome(task.name, None, str(error))
    except Exception as error:
        return Outcome(task.name, None, f"{type(error).__name__}: {error}")


def _die_with(parent: int) -> None:
    """A worker that outlived a killed run would hold its files' locks against the next run."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _in_processes(
    tasks: Iterator[Task], folder: Path, n_workers: int, cores: int
) -> Iterator[Outcome]:
    # loky starts fresh interpreters, and can send them a model that was defined in a notebook.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    def start() -> Any:
        """A pool for each worker, so that a crash fails only the task that was running."""
        return ProcessPoolExecutor(
            1, initializer=_die_with, initargs=(os.getpid(),), env=_ONE_THREAD
        )

    pools = [start() for _ in range(n_workers)]
    running: dict[Future[Outcome], tuple[int, str]] = {}

    def feed(worker: int) -> None:
        for task in islice(tasks, 1):
            place = Workplace(folder.absolute(), cores // n_workers)
            running[pools[worker].submit(_attempt, task, place)] = worker, task.name

    try:
        for worker in range(n_workers):
            feed(worker)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, name = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    outcome = Outcome(
                        name, None, "Its worker process died, perhaps for lack of memory."
                    )
                    pools[worker] = start()
                feed(worker)
                yield outcome
    except KeyboardInterrupt:
        wait(running, timeout=2)  # Workers that saw the Ctrl-C too are writing their checkpoints.
        raise
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _files_of(task: Task, folder: Path) -> dict[str, bytes]:
    found = (path for pattern in task.files for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def _attempt_remotely(task: Task, files: dict[str, bytes]) -> tuple[Outcome, dict[str, bytes]]:
    """Work on a copy of the task's files, and send back those that changed."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            store.write_atomically(Path(scratch, name), content)
        outcome = _attempt(task, Workplace(Path(scratch), 1))
        after = _files_of(task, Path(scratch))
    return outcome, {name: content for name, content in after.items() if files.get(name) != content}


def _on_cluster(tasks: Iterator[Task], folder: Path, client: Any) -> Iterator[Outcome]:
    from distributed import wait as wait_for

    running: dict[Any, str] = {}
    try:
        while True:
            room = max(2 * sum(client.nthreads().values()), 2) - len(running)  # Clusters grow.
            for task in islice(tasks, max(room, 0)):
                # As one opaque callable, since dask looks inside tuples and dicts for tasks.
                work = partial(_attempt_remotely, task, _files_of(task, folder))
                running[client.submit(work, pure=False)] = task.name
            if not running:
                return
            for future in wait_for(list(running), return_when="FIRST_COMPLETED").done:
                name = running.pop(future)
                try:
                    outcome, files = future.result()
                except Exception as error:  # Such as a task that has killed several workers.
                    outcome, files = Outcome(name, None, f"{type(error).__name__}: {error}"), {}
                future.release()
                for path, content in files.items():
                    store.write_atomically(folder / path, content)
                yield outcome
    finally:
        client.cancel(list(running))
