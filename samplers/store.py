"""Draws on disk: HDF5 in ArviZ's netCDF layout, always replaced whole.

See docs/reference/files.md.
"""

import errno
import io
import json
import logging
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import h5netcdf
import h5py
import numpy as np
import xarray as xr

from samplers.base.draws import Draws
from samplers.base.errors import InputError
from samplers.run import Snapshot

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
_DRAW = ("chain", "draw")


class Stored(NamedTuple):
    snapshot: Snapshot
    groups: dict[str, xr.Dataset]
    attributes: dict[str, Any]


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the old file or the new one, whatever happens, and whoever has it open."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # It could be a link to a file elsewhere.
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def _lock(path: Path) -> filelock.BaseFileLock | None:
    """The lock, held. None if another process has it, or the file system has no locks."""
    # The fallback is a marker file, which a killed run would leave behind.
    lock = filelock.FileLock(path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except (filelock.Timeout, NotImplementedError):
        return None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        return None
    return lock


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Refuse a second writer of a file or folder. The lock dies with its process."""
    lock_path = path / ".lock" if path.is_dir() else path.with_name(f".{path.name}.lock")
    if lock := _lock(lock_path):
        try:
            yield
        finally:
            lock.release()
        return
    # A file that nobody else can know tells a second run from a file system without locks.
    with tempfile.TemporaryDirectory(prefix=".", dir=lock_path.parent) as scratch:
        if probe := _lock(Path(scratch, "lock")):
            probe.release()
            raise InputError(f"Another run is writing to {path}. Wait for it, or write elsewhere.")
    _warn_of_no_locks()
    yield


@cache
def _warn_of_no_locks() -> None:
    logger.warning(
        "This file system has no locks, so a second run in the same folder would not be noticed. "
        "Run only one there at a time."
    )


def to_tree(
    snapshot: Snapshot,
    names: tuple[str, ...],
    groups: Mapping[str, xr.Dataset],
    attributes: Mapping[str, Any],
) -> xr.DataTree:
    """The snapshot's draws, with the caller's `groups`."""
    draws = snapshot.draws
    coords = {name: np.arange(size) for name, size in zip(_DRAW, draws.points.shape, strict=False)}
    stats = {
        "lp": (_DRAW, draws.log_prior + draws.log_likelihood),
        "log_prior": (_DRAW, draws.log_prior),
        "total_log_likelihood": (_DRAW, draws.log_likelihood),
        "ensemble": ("chain", draws.ensemble),
        "acceptance_rate": ("chain", draws.acceptance),
    }
    points = {"point": ((*_DRAW, "coordinate"), draws.points)}
    nodes = {
        **groups,
        "posterior": groups["posterior"].assign_coords(coords),
        "sample_stats": xr.Dataset(stats, coords),
        "unconstrained_posterior": xr.Dataset(points, coords={**coords, "coordinate": list(names)}),
    }
    tree = xr.DataTree.from_dict(nodes)
    tree.attrs = {
        "format_version": FORMAT_VERSION,
        **attributes,
        "finished": int(snapshot.finished),
        "evaluations": snapshot.evaluations,
        "nan_proposals": snapshot.n_nan,
        "run": json.dumps(snapshot.facts),
    }
    return tree


def write(path: Path, tree: xr.DataTree, state: Mapping[str, Any]) -> None:
    """Store a `to_tree`, with the state that resumes its run."""
    packed, content = io.BytesIO(), io.BytesIO()
    np.savez(packed, **state)
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    groups["sampler_state"] = xr.Dataset(
        {"npz": ("byte", np.frombuffer(packed.getvalue(), np.uint8))}
    )
    # HDF5 copes badly with a failing disk, so it only ever writes to memory. xarray's own writer
    # cannot do that while a dask client exists.
    with h5netcdf.File(content, "w") as file:
        file.attrs.update(tree.attrs)
        for name, dataset in groups.items():
            group = file.create_group(name)
            group.dimensions = dict(dataset.sizes)
            group.attrs.update(dataset.attrs)
            for key, variable in dataset.variables.items():
                text = variable.dtype.kind in "OU"
                data = variable.to_numpy().astype(object if text else variable.dtype)
                group.create_variable(
                    key, variable.dims, h5py.string_dtype() if text else data.dtype, data
                )
    write_atomically(path, content.getvalue())


@contextmanager
def _reading(path: Path) -> Iterator[io.BytesIO]:
    """The file's bytes, so that HDF5 takes no lock on it."""
    try:
        yield io.BytesIO(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a draws file of this toolkit.") from error


def read_attributes(path: Path) -> dict[str, Any]:
    with _reading(path) as content, h5netcdf.File(content, "r") as file:
        attributes = dict(file.attrs)
        version = int(attributes["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade bayes-aarm to read it.")
    return attributes


def read_group(path: Path, name: str) -> xr.Dataset:
    with (
        _reading(path) as content,
        xr.open_dataset(content, group=name, engine="h5netcdf") as group,
    ):
        return group.load()


def read(path: Path) -> Stored:
    attributes = read_attributes(path)
    with _reading(path) as content, xr.open_datatree(content, engine="h5netcdf") as tree:
        groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
        packed = io.BytesIO(groups.pop("sampler_state")["npz"].to_numpy().tobytes())
        state = dict(np.load(packed, allow_pickle=False))
    stats = groups["sample_stats"]
    columns = ("log_prior", "total_log_likelihood", "ensemble", "acceptance_rate")
    snapshot = Snapshot(
        Draws(
            groups["unconstrained_posterior"]["point"].to_numpy(),
            *(stats[name].to_numpy() for name in columns),
        ),
        int(attributes["evaluations"]),
        int(attributes["nan_proposals"]),
        finished=bool(attributes["finished"]),
        state=state,
        facts=json.loads(attributes["run"]),
    )
    return Stored(snapshot, groups, attributes)
