"""Fitting one subject, with checkpoints."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from bayes_aarm import catalog
from bayes_aarm.core.arguments import require_model, sampler_or_default
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import make_folder
from bayes_aarm.core.model import Model, model_settings
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.inference.posterior import Fit, identity, natural_columns, to_tree
from samplers import DEMCMC, Emcee, Tempered, store
from samplers.analysis.diagnostics import Diagnosis
from samplers.base.draws import Draws
from samplers.base.errors import InputError, require_count, require_one_of
from samplers.compute import parallel
from samplers.run import Sampler, Snapshot

SAMPLERS: dict[str, type[Sampler]] = {kind.name: kind for kind in (Tempered, DEMCMC, Emcee)}
_CHECKPOINT_SECONDS = 3.0
_WARM_UP_CHECKPOINT_SECONDS = 30.0


def fit(
    model: Model[Any],
    data: Dataset,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    path: str | Path | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[Snapshot], None] | None = None,
) -> Fit:
    """Sample one subject's posterior. Read `Fit.converged` or `Fit.verdict()` before using it.

    Args:
        seed: With the subject's id, it fixes the draws, whatever the number of threads.
        sampler: By default `Tempered()`, which runs until it converges or spends its budget.
        path: An HDF5 file for the draws and checkpoints. A run that is stored there is resumed,
            or extended if the sampler's limits have been raised.
        overwrite: Start afresh, rather than resume or refuse a stored run.
        threads: By default, all cores.
        progress: Called with each snapshot of the run.
    """
    sampler, threads = (
        sampler_or_default(sampler),
        parallel.available() if threads is None else threads,
    )
    require_model(model)
    require_count("threads", threads, 1)
    if not isinstance(data, Dataset):
        raise InputError(
            "fit takes one subject's data, such as subjects['s1']. fit_all takes many."
        )
    target = model.target(data, threads=threads)
    stream = task_seed(seed, "fit", data.subject)
    file = None if path is None else make_folder(Path(path).parent) / Path(path).name

    def judge(draws: Draws) -> Diagnosis:
        return sampler.diagnose(natural_columns(target.space, draws), draws, threads)

    with store.exclusive(file) if file else nullcontext(), threadpool_limits(1):
        stored = None
        if file and file.exists() and not overwrite:
            require_same(file, identity(model, data, sampler, seed))
            stored = load_fit(file, model=model)
        latest, saved = stored, stored
        began = last_saved = time.monotonic()
        wait = _CHECKPOINT_SECONDS / 3
        try:
            for snapshot in sampler.snapshots(
                target,
                stream,
                resume=stored.snapshot if stored else None,
                judge=judge,
                threads=threads,
            ):
                latest = Fit(model, data, sampler, seed, snapshot, current_versions())
                if stored and _nothing_new(stored, latest):
                    latest = saved = replace(latest, versions=stored.versions)
                now = time.monotonic()
                due = now - last_saved > wait and (
                    snapshot.draws.points.size or now - began > _WARM_UP_CHECKPOINT_SECONDS
                )
                if file and due and not snapshot.finished:
                    save(latest, file)
                    saved, last_saved = latest, time.monotonic()
                    wait = max(_CHECKPOINT_SECONDS, 30 * (last_saved - now))
                if progress:
                    progress(snapshot)
        except KeyboardInterrupt:
            if file and latest and latest is not saved:
                save(latest, file)
            raise
        assert latest is not None
        if file and latest is not saved:
            save(latest, file)
        return latest


def _nothing_new(stored: Fit, latest: Fit) -> bool:
    return (stored.snapshot.evaluations, stored.snapshot.finished, stored.sampler) == (
        latest.snapshot.evaluations,
        latest.snapshot.finished,
        latest.sampler,
    ) and stored.data.to_xarray().identical(latest.data.to_xarray())


@cache
def current_versions() -> dict[str, str]:
    return {name: version(name) for name in ("bayes-aarm", "numpy", "numba", "arviz")}


def require_same(path: Path, wanted: Mapping[str, Any]) -> None:
    """Refuse to go on from a stored run that is of other data, or another model or sampler."""
    remedy = "Pass --overwrite (overwrite=True) to replace it, or write elsewhere."
    try:
        stored = store.read_attributes(path)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from error
    differences = ["other data"] if stored["data_hash"] != wanted["data_hash"] else []
    pairs = {name: (stored[name], wanted[name]) for name in ("subject", "seed")}
    for part in ("model", "sampler"):
        old, new = json.loads(stored[part]), json.loads(wanted[part])
        limits = SAMPLERS[new["name"]].limits if part == "sampler" else ()
        pairs |= {
            f"{part} {name}": (old[name], new[name])
            for name in new
            if name in old and name not in limits
        }
    differences += [
        f"{name} {old!r}, not {new!r}" for name, (old, new) in pairs.items() if old != new
    ]
    if differences:
        raise InputError(f"{path} holds a run with {'; '.join(differences)}. {remedy}")


def save(result: Fit, path: Path) -> None:
    store.write(path, to_tree(result), result.snapshot.state)


def load_fit(path: str | Path, *, model: Model[Any] | None = None) -> Fit:
    """The fit in a draws file. Pass `model` if it is your own rather than a built-in one."""
    snapshot, groups, attributes = store.read(Path(path))
    settings, observed = json.loads(attributes["sampler"]), groups["observed_data"]
    require_one_of("sampler", settings["name"], SAMPLERS)
    if model is not None and json.loads(json.dumps(model_settings(model))) != json.loads(
        attributes["model"]
    ):
        raise InputError(f"{path} holds draws of {attributes['model']}, not of {model!r}.")
    return Fit(
        model or catalog.restore_model(json.loads(attributes["model"])),
        catalog.data_class(observed.attrs["kind"]).from_xarray(observed),
        SAMPLERS[settings.pop("name")](**settings),
        int(attributes["seed"]),
        snapshot,
        json.loads(attributes["versions"]),
    )
