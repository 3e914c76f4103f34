"""Running compiled work on several threads.

The kernels release the GIL, so plain Python threads are enough. Unlike Numba's own pool, they can
be used from several callers at once and after a fork.
"""

import os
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
    threads = max(1, min(threads, len(items)))

    def share(first: int) -> list[Result]:
        return [function(item) for item in items[first::threads]]

    others = [_pool(os.getpid()).submit(share, first) for first in range(1, threads)]
    try:
        shares = [share(0)]
    except Exception:
        wait(others)
        raise
    shares += [other.result() for other in others]
    return [shares[index % threads][index // threads] for index in range(len(items))]
