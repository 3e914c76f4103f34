"""The compiled cache, locks and cores, on machines that are less than ideal."""

import errno
import fcntl
import importlib
import logging
import os
import sys
import threading
import time
from collections import namedtuple

import loky
import numpy as np
import pytest

from samplers import InputError, store
from samplers.compute import jit, parallel

KERNEL = """
from samplers.compute.jit import kernel
import mine_constants
from mine_constants import OFFSET, shifted

@kernel
def run(x):
    return shifted(x) * mine_constants.SCALE + OFFSET
"""
CONSTANTS = """
from samplers.compute.jit import helper
SCALE, OFFSET = {}, {}

@helper
def shifted(x):
    return x + {}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would, after writing the file that it draws on."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "mine_kernel.py").write_text(KERNEL)

    def load(*numbers):
        (tmp_path / "mine_constants.py").write_text(CONSTANTS.format(*numbers))
        importlib.invalidate_caches()
        importlib.reload(importlib.import_module("mine_constants"))
        return importlib.reload(importlib.import_module("mine_kernel")).run

    yield load
    sys.modules.pop("mine_kernel", None)


def test_a_kernel_follows_the_constants_and_helpers_of_other_files(load):
    for scale, offset, shift in [(1, 0, 0), (2, 0, 0), (2, 3, 0), (2, 3, 4)]:
        assert load(scale, offset, shift)(1.0) == (1 + shift) * scale + offset
    again = load(2, 3, 4)
    assert (again(1.0), sum(again.stats.cache_hits.values())) == (13, 1)


likelihood = None


def outer(x):
    return likelihood(x)


def test_a_users_kernel_is_told_from_an_earlier_one_of_the_same_name():
    import numba

    def make(table):
        return numba.njit(lambda x: x * table[0])

    results = [jit.specialise(outer, likelihood=make(np.array([k])))(1.0) for k in (2.0, 3.0)]
    assert results == [2, 3]


def test_a_damaged_cache_only_costs_time(load, tmp_path):
    load(1, 0, 0)(1.0)
    (file,) = [each for each in (tmp_path / "cache").rglob("*") if each.is_file()]
    file.write_bytes(b"damaged")
    assert load(1, 0, 0)(1.0) == 1


def test_a_failed_write_never_leaves_old_code_for_new_source(load, tmp_path, monkeypatch, caplog):
    """The disk has room for a small index, but not for the machine code that it points to."""
    assert [load(1, 0, 0)(1.0) for _ in range(2)] == [1, 1]
    (tmp_path / "mine_kernel.py").write_text(KERNEL.replace("+ OFFSET", "+ OFFSET + 10"))
    replace = os.replace

    def nearly_full(source, target):
        if os.path.getsize(source) > 6000:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as broken:
        broken.setattr(os, "replace", nearly_full)
        broken.setattr(jit._Cache, "warned", False)
        broken.setattr(logging.getLogger("samplers"), "propagate", True)
        assert load(1, 0, 0)(1.0) == 11
    assert "NUMBA_CACHE_DIR" in caplog.text
    assert load(1, 0, 0)(1.0) == 11


def test_a_kernel_follows_the_order_of_the_fields_that_it_is_passed(load):
    def first(record):
        return record.a

    for fields, expected in [("a b", 1.0), ("b a", 2.0)]:
        assert jit.kernel(first)(namedtuple("Record", fields)(1.0, 2.0)) == expected


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch, caplog, code):
    with store.exclusive(tmp_path), pytest.raises(InputError, match="Another run"):
        store.exclusive(tmp_path).__enter__()

    def refuse(*arguments):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(logging.getLogger("samplers"), "propagate", True)
    store._warn_of_no_locks.cache_clear()
    with store.exclusive(tmp_path):
        assert "has no locks" in caplog.text


def test_a_containers_quota_limits_the_cores(monkeypatch):
    import numba

    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(loky, "cpu_count", lambda: 3)
    monkeypatch.setattr(parallel, "_allowed_cores", parallel._allowed_cores.__wrapped__)
    assert parallel.available() == 3


def test_one_slow_item_holds_up_no_other():
    finished = threading.Event()

    def work(item):
        if item == 4:
            finished.set()
        return item or finished.wait(30)

    assert parallel.run(work, range(6), 2) == [True, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("threads", [1, 3])
def test_no_item_starts_long_after_one_has_failed(threads):
    started = []

    def work(item):
        started.append(item)
        time.sleep(0.01 * (item != 4))
        return 1 / (item - 4)

    with pytest.raises(ZeroDivisionError):
        parallel.run(work, range(1000), threads)
    assert len(started) < 500
