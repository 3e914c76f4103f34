"""Jobs in worker processes on this machine."""

import gc
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from bayes_aarm.studies.jobs import Job, Outcome, Workplace, attempt
from bayes_aarm.studies.status import Monitor, Status

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_to_parent: Any = None
"""In a worker, the pipe for its statuses. Each is so short that it is written at once."""


def _start_worker(pipe: Any, statuses: Any) -> None:
    """A worker that outlived a killed run would hold its files' locks against the next run.

    The pipe closes when the parent dies, on Windows too, where a parent's id outlives it.
    """
    global _to_parent
    _to_parent = statuses

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(50_000)  # Imports and figures make many objects, and little garbage.


@contextmanager
def _on_ctrl_c(handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _attempt(name: str, work: Callable[[Workplace], Any], place: Workplace) -> Outcome:
    with _on_ctrl_c(signal.default_int_handler):
        return attempt(name, work, place._replace(progress=Monitor(name, _to_parent.send)))


def in_processes(
    jobs: Iterator[Job], folder: Path, n_workers: int, cores: int, tell: Callable[[Status], None]
) -> Iterator[Outcome]:
    # loky starts fresh interpreters, and can send them a model that was defined in a notebook.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    # Between jobs, loky renews a worker that has grown, as after loading kernels. Nothing is lost.
    warnings.filterwarnings("ignore", "A worker was restarted while some jobs", UserWarning)
    theirs, ours = Pipe(duplex=False)
    heard, told = Pipe(duplex=False)

    def start() -> Any:
        """A pool for each worker, so that a crash fails only the job that was running."""
        pool = ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(theirs, told), env=_ONE_THREAD
        )
        # The process inherits this, so Ctrl-C gives no traceback while it starts or is idle.
        with _on_ctrl_c(signal.SIG_IGN):
            pool.submit(int)
        return pool

    pools = [start() for _ in range(n_workers)]
    running: dict[Future[Outcome], tuple[int, str]] = {}

    def feed(worker: int) -> None:
        for job in islice(jobs, 1):
            place = Workplace(folder.absolute(), cores // n_workers)
            running[pools[worker].submit(_attempt, job.name, job.work, place)] = worker, job.name

    try:
        for worker in range(n_workers):
            feed(worker)
        while running:
            finished = wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
            while heard.poll():
                tell(heard.recv())
            for future in finished:
                worker, name = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    died = "Its worker process died, perhaps for lack of memory."
                    outcome, pools[worker] = Outcome(name, None, died), start()
                feed(worker)
                yield outcome
    except KeyboardInterrupt:
        wait(running, timeout=2)  # Workers that saw the Ctrl-C too are writing their checkpoints.
        raise
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)
        for end in (ours, theirs, heard, told):
            end.close()
