"""Running compiled work on several threads.

The kernels release the GIL, so plain Python threads are enough. Unlike Numba's own pool, they can
be used from several callers at once and after a fork.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available() -> int:
    """`NUMBA_NUM_THREADS` where that is set, or else the cores that this process may use."""
    import numba

    threads = int(numba.config.NUMBA_NUM_THREADS)
    return threads if "NUMBA_NUM_THREADS" in os.environ else min(threads, _allowed_cores())


@cache
def _allowed_cores() -> int:
    import loky  # Unlike Numba, it knows of a container's CPU quota.

    return int(loky.cpu_count())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    # Threads start on demand. The limit only has to exceed what nested calls can ask for.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="samplers")


def run(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`function` of each item, in order, on up to `threads` threads including the caller's."""
    waiting, results = enumerate(items), dict[int, Result]()

    def take_turns() -> None:
        try:
            for index, item in waiting:
                results[index] = function(item)
        finally:
            deque(waiting, maxlen=0)  # After an error, no thread starts another item.

    others = [_pool(os.getpid()).submit(take_turns) for _ in range(min(threads, len(items)) - 1)]
    try:
        take_turns()
    except Exception:
        wait(others)
        raise
    for other in others:
        other.result()
    return [results[index] for index in range(len(items))]
