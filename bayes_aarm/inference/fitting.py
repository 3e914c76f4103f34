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
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import make_folder
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.inference.arguments import sampler_or_default
from bayes_aarm.inference.posterior import Fit, natural_columns, to_tree
from bayes_aarm.inference.soundness import require_sound
from bayes_aarm.io.identity import FIRST_RELEASE_CLASSES, REMEDY, Identity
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
    require_sound(model, data)
    target = model.target(data, threads=threads)
    stream = task_seed(seed, "fit", data.subject)
    file = None if path is None else make_folder(Path(path).parent) / Path(path).name

    def judge(draws: Draws) -> Diagnosis:
        return sampler.diagnose(natural_columns(target.space, draws), draws, threads)

    with store.exclusive(file) if file else nullcontext(), threadpool_limits(1):
        stored = None
        if file and file.exists() and not overwrite:
            require_same(file, Identity(model, data, seed, sampler))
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


def stored_identity(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The `Identity.record` of a draws file."""
    if "identity" in attributes:
        return dict(json.loads(attributes["identity"]))
    model = json.loads(attributes["model"])
    return {  # The first release spread it over several attributes.
        "subject": attributes["subject"],
        "data": attributes["data_hash"],
        "model": model | {"own_code": model["class"] not in FIRST_RELEASE_CLASSES},
        "seed": int(attributes["seed"]),
        "settings": json.loads(attributes["sampler"]),
        "priors": json.loads(attributes["priors"]),
    }


def require_same(path: Path, wanted: Identity) -> None:
    """Refuse to go on from a stored run that is of other data, or another model or sampler."""
    try:
        stored = stored_identity(store.read_attributes(path))
    except InputError as error:
        raise InputError(f"{error} {REMEDY}") from error
    if differences := wanted.differences(stored):
        raise InputError(f"{path} holds a run with {'; '.join(differences)}. {REMEDY}")


def save(result: Fit, path: Path) -> None:
    store.write(path, to_tree(result), result.snapshot.state)


def load_fit(path: str | Path, *, model: Model[Any] | None = None) -> Fit:
    """The fit in a draws file. Pass `model` if it is your own rather than a built-in one."""
    snapshot, groups, attributes = store.read(Path(path))
    settings, observed = json.loads(attributes["sampler"]), groups["observed_data"]
    require_one_of("sampler", settings["name"], SAMPLERS)
    data = catalog.data_class(observed.attrs["kind"]).from_xarray(observed)
    stored = stored_identity(attributes)
    if model is not None and (changes := Identity(model, data, 0).model_differences(stored)):
        raise InputError(f"{path} holds a run with {'; '.join(changes)}. It is not of {model!r}.")
    return Fit(
        model or catalog.restore_model(stored["model"]),
        data,
        SAMPLERS[settings.pop("name")](**settings),
        int(attributes["seed"]),
        snapshot,
        json.loads(attributes["versions"]),
    )
