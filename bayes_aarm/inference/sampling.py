"""Sampling a group's posterior, with checkpoints."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import make_folder
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.inference import layout, storage
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.inference.soundness import require_sound
from bayes_aarm.pooling.structure import GroupModel
from samplers import store
from samplers.base.errors import SamplingError, require_count, require_kind
from samplers.compute import parallel
from samplers.hierarchy import Hierarchical
from samplers.hierarchy.target import Impossible
from samplers.run import Snapshot

_CHECKPOINT_SECONDS = 10.0


def sample_group(
    model: Model[Any],
    people: Mapping[str, Dataset],
    *,
    effects: Mapping[str, str] | None = None,
    shared: str | Iterable[str] | None = (),
    correlated: str | Iterable[Any] | None = (),
    hyperpriors: Mapping[str, str] | None = None,
    **options: Any,
) -> GroupFit:
    """`sample_structure` of a `GroupModel`. Read `converged` or `verdict()` before using it."""
    structure = GroupModel(
        model,
        people,
        effects=effects,
        shared=shared,
        correlated=correlated,
        hyperpriors=hyperpriors,
    )
    return sample_structure(structure, **options)


def sample_structure(
    structure: GroupModel,
    *,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    path: str | Path | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[Snapshot], None] | None = None,
    map: Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]] | None = None,
) -> GroupFit:
    """Sample a group's posterior.

    Args:
        seed: With the people and their order, it fixes the draws.
        sampler: By default `Hierarchical()`, which runs until it converges or spends its budget.
        path: An HDF5 file for the draws and checkpoints. A run that is stored there is resumed,
            or extended if the sampler's limits have been raised.
        overwrite: Start afresh, rather than resume or refuse a stored run.
        threads: By default, all cores. With `map`, those of each worker, by default one.
        progress: Called with each snapshot of the run.
        map: Like the built-in `map`, to run the ensembles in other processes.
    """
    sampler = Hierarchical() if sampler is None else sampler
    require_kind("A group's sampler", sampler, Hierarchical, "Hierarchical(budget=1_000_000)")
    if threads is None:
        threads = 1 if map else parallel.available()
    require_count("threads", threads, 1)
    stream = task_seed(seed, "fit group", *structure.left_out)
    if structure.hierarchy.likelihoods.compiled is None:
        for data in structure.sequences:
            require_sound(structure.model, data)
    file = None if path is None else make_folder(Path(path).parent) / Path(path).name

    with store.exclusive(file) if file else nullcontext(), threadpool_limits(1):
        stored = None
        if file and file.exists() and not overwrite:
            stored = storage.resumable(file, structure, sampler, seed)
        snapshots = sampler.snapshots(
            structure.hierarchy,
            stream,
            resume=stored.snapshot if stored else None,
            threads=threads,
            map=map,
        )
        fits = (GroupFit(structure, sampler, seed, each, current_versions()) for each in snapshots)
        try:
            return _follow(fits, file, stored, progress or (lambda _: None))
        except Impossible as error:
            raise SamplingError(
                f"The likelihood of subject {structure.subjects[error.person]} is zero or "
                "undefined wherever it was tried. Check the priors, and the fixed and shared "
                "parameters, against their data."
            ) from None


def _follow(
    fits: Iterator[GroupFit],
    file: Path | None,
    stored: GroupFit | None,
    progress: Callable[[Snapshot], None],
) -> GroupFit:
    """The last of `fits`. Saving takes a small share of the time, and follows an interrupt."""
    latest, saved, data = stored, stored, None
    due = time.monotonic() + _CHECKPOINT_SECONDS

    def save() -> None:
        nonlocal saved, data, due
        if file and latest and latest is not saved:
            data = layout.packed(latest.structure.people) if data is None else data
            began = time.monotonic()
            storage.save(latest, file, data)
            now = time.monotonic()
            saved, due = latest, now + max(_CHECKPOINT_SECONDS, 30 * (now - began))

    try:
        for latest in fits:
            if stored and latest.snapshot.evaluations == stored.snapshot.evaluations:
                latest = saved = replace(latest, versions=stored.versions)
            if time.monotonic() > due and not latest.snapshot.finished:
                save()
            progress(latest.snapshot)
    except KeyboardInterrupt:
        save()
        raise
    save()
    assert latest is not None
    return latest
