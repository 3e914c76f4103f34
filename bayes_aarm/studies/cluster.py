"""Jobs on a dask cluster, which needs no shared disk: files travel with their jobs.

A job that samples runs in slices. After each, its checkpoint comes back to the folder, so a worker
that dies or reaches its wall time loses one slice at most.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle

from bayes_aarm.studies.jobs import Job, Outcome, Workplace, attempt
from samplers import store
from samplers.base.errors import InputError
from samplers.run import Snapshot

logger = logging.getLogger(__name__)

_FIRST_SLICE, _LONGEST_SLICE = 5.0, 60.0  # Seconds. Each is twice the last.
Files = dict[str, bytes]


class _Paused(KeyboardInterrupt):
    """Makes a sampler save its checkpoint and stop, as Ctrl-C does."""


def _files_at(patterns: Sequence[str], folder: Path) -> Files:
    found = (path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def _work_on_copy(
    name: str, work: Any, patterns: Sequence[str], files: Files, seconds: float | None
) -> tuple[Outcome | None, Files]:
    """The outcome, or None if the slice ended first, and the files that changed."""
    began = time.monotonic()

    def pause_when_due(snapshot: Snapshot) -> None:
        if seconds is not None and not snapshot.finished and time.monotonic() - began > seconds:
            raise _Paused

    with tempfile.TemporaryDirectory() as scratch:
        for path, content in files.items():
            store.write_atomically(Path(scratch, path), content)
        try:
            outcome = attempt(name, work, Workplace(Path(scratch), 1, pause_when_due))
        except _Paused:
            outcome = None
        after = _files_at(patterns, Path(scratch))
    return outcome, {path: content for path, content in after.items() if files.get(path) != content}


def guarded() -> Callable[..., Any]:
    """A function that calls pickled work, or says so if its machine has other code than this one.

    It is made here so that it is pickled whole, and runs whatever version a worker has.
    """

    def installed() -> str:
        import hashlib
        import pathlib

        try:
            import bayes_aarm
            import samplers
        except ImportError:
            return "no bayes-aarm that it can import"
        digest = hashlib.sha256()
        for package in (bayes_aarm, samplers):
            for file in sorted(
                pathlib.Path(package.__path__[0]).rglob("*.py"), key=lambda f: f.parts
            ):
                digest.update(file.read_text("utf-8").encode())
        return f"bayes-aarm {bayes_aarm.__version__} (source {digest.hexdigest()[:8]})"

    ours = installed()

    def call(pickled: bytes) -> tuple[str | None, Any]:
        import pickle
        import socket

        if (theirs := installed()) != ours:
            return f"A worker on {socket.gethostname()} has {theirs}, but this is {ours}.", None
        return None, pickle.loads(pickled)()

    return call


def _count_threads(client: Any) -> int:
    try:
        if client.status == "running":
            return int(sum(client.nthreads().values()))
    except Exception as error:  # What dask raises depends on the moment at which the link broke.
        logger.debug(error)
    raise ConnectionError("The connection to the dask scheduler was lost")


def _wait(client: Any, ready: Callable[[], bool], threads: int | None) -> int:
    """For a second at most. It gives the number of threads, since clusters grow and shrink."""
    if (now := _count_threads(client)) == 0 != threads:
        logger.warning("The dask scheduler has no workers. Waiting for one to join.")
    deadline = time.monotonic() + 1
    while not ready() and time.monotonic() < deadline:
        time.sleep(0.02)
    return now


def _require_same_code(mismatch: str | None) -> None:
    if mismatch:
        raise InputError(f"{mismatch} Install the same everywhere, and restart the workers.")


def on_cluster(jobs: Iterator[Job], folder: Path, client: Any) -> Iterator[Outcome]:
    call = guarded()
    running: dict[Any, tuple[Job, float]] = {}

    def submit(job: Job, seconds: float) -> None:
        patterns = [*job.files, job.draws.path] if job.draws else list(job.files)
        files, limit = _files_at(patterns, folder), seconds if job.draws else None
        work = partial(_work_on_copy, job.name, job.work, patterns, files, limit)
        running[client.submit(call, cloudpickle.dumps(work), pure=False)] = job, seconds

    def collect(future: Any) -> Outcome | None:
        job, seconds = running.pop(future)
        try:
            mismatch, result = future.result()
        except Exception as error:  # Such as a job that has killed several workers.
            _count_threads(client)
            return Outcome(job.name, None, f"{type(error).__name__}: {error}")
        future.release()
        _require_same_code(mismatch)
        outcome, files = result
        for path, content in files.items():
            store.write_atomically(folder / path, content)
        if outcome is None:
            submit(job, min(2 * seconds, _LONGEST_SLICE))
        return outcome

    threads = None
    try:
        while True:
            for job in islice(
                jobs, max(2 * _count_threads(client), 2, len(running)) - len(running)
            ):
                submit(job, _FIRST_SLICE)
            if not running:
                return
            threads = _wait(client, lambda: any(f.done() for f in running), threads)
            yield from filter(None, map(collect, [f for f in running if f.done()]))
    finally:
        if client.status == "running":
            for future in running:
                future.release()


def map_on(client: Any) -> Callable[..., list[Any]]:
    """Like `map`, with each item on a worker."""
    call = guarded()

    def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        works = [cloudpickle.dumps(partial(function, item)) for item in items]
        futures, threads = [client.submit(call, work, pure=False) for work in works], None
        while not all(future.done() for future in futures):
            threads = _wait(client, lambda: all(f.done() for f in futures), threads)
        answers = client.gather(futures)
        _require_same_code(next((said for said, _ in answers if said), None))
        return [result for _, result in answers]

    return spread
