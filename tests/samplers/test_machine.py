"""The compiled cache, locks and cores, on machines that are less than ideal."""

import errno
import fcntl
import importlib
import logging
import sys

import loky
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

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
    (tmp_path / "mine_kernel.py").write_text(KERNEL)

    def load(*numbers):
        (tmp_path / "mine_constants.py").write_text(CONSTANTS.format(*numbers))
        importlib.invalidate_caches()
        importlib.reload(importlib.import_module("mine_constants"))
        return importlib.reload(importlib.import_module("mine_kernel")).run

    yield load
    del sys.modules["mine_kernel"]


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


def test_a_cache_that_is_damaged_or_full_only_costs_time(load, tmp_path, monkeypatch, caplog):
    load(1, 0, 0)(1.0)
    for file in tmp_path.glob("__pycache__/*.nb?"):
        file.write_bytes(b"damaged")
    assert load(1, 0, 0)(1.0) == 1

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    monkeypatch.setattr(jit._Cache, "warned", False)
    monkeypatch.setattr(logging.getLogger("samplers"), "propagate", True)
    assert load(5, 0, 0)(1.0) == 5
    assert "NUMBA_CACHE_DIR" in caplog.text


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
