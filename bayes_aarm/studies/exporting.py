"""Stored draws in the forms that ArviZ and R's posterior package read."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.files import make_folder, write_csv
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import some
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.studies.fitted import stored_fits
from samplers.base.errors import require_one_of
from samplers.store import write_atomically

logger = logging.getLogger(__name__)
_FORMATS = {"both": ("nc", "csv"), "netcdf": ("nc",), "csv": ("csv",)}


def export(
    source: str | Path,
    out: str | Path | None = None,
    *,
    subjects: Sequence[str] = (),
    format: str = "both",
    model: Model[Any] | type[Model[Any]] | None = None,
) -> list[Path]:
    """Write each fit as a complete ArviZ file and as a table of draws, and return their paths.

    Args:
        source: The folder of `fit_all` or `fit_group`, or one draws file.
        out: By default, `export` in that folder or beside that file.
        subjects: By default, everyone.
        format: `netcdf`, `csv` or `both`.
        model: Your own, if the draws are of it.
    """
    require_one_of("format", format, _FORMATS)
    source, written, unsettled = Path(source), [], []
    chosen = [subjects] if isinstance(subjects, str) else list(subjects)
    for path, fit in stored_fits(source, [model] if model else [], chosen):
        folder = make_folder(out or (source if source.is_dir() else source.parent) / "export")
        for kind in _FORMATS[format]:
            written.append(folder / f"{path.stem}.draws.{kind}")
            (_write_table if kind == "csv" else _write_netcdf)(fit, written[-1])
        if not fit.converged:
            unsettled.append(path.name)
    if unsettled:
        logger.warning(f"NOT CONVERGED, so do not report their draws: {some(unsettled)}.")
    return written


def _write_table(fit: Fit, path: Path) -> None:
    draws = fit.snapshot.draws
    chain, iteration = 1 + np.indices(draws.log_prior.shape).reshape(2, -1)
    table = {".chain": chain, ".iteration": iteration, ".draw": 1 + np.arange(len(chain))}
    write_csv(pd.DataFrame(table | {name: each.ravel() for name, each in fit.draws.items()}), path)


def _write_netcdf(fit: Fit, path: Path) -> None:
    tree = fit.complete_tree()
    packed = {
        f"/{group}": {name: {"zlib": True, "complevel": 1} for name in node.data_vars}
        for group, node in tree.children.items()
        if group == "posterior_predictive"
    }
    with tempfile.TemporaryDirectory() as scratch:
        tree.to_netcdf(Path(scratch, "tree.nc"), engine="h5netcdf", encoding=packed)
        write_atomically(path, Path(scratch, "tree.nc").read_bytes())
