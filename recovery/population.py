"""The true values of a simulated group."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Space
from bayes_aarm.core.transforms import Softmax
from bayes_aarm.pooling.population import GroupModel
from bayes_aarm.pooling.quantities import coordinates
from bayes_aarm.studies.fitted import stored_fits
from samplers.analysis.diagnostics import MAX_R_HAT, MIN_ESS
from samplers.base.errors import InputError, require_kind, require_one_of
from samplers.base.target import Array

_NO_SPREAD = 1e-9  # Stands for an sd of 0, whose covariance would be singular.


@dataclass(frozen=True, eq=False)
class Population:
    """Who is simulated. Sds and effects are on the unconstrained scale, as `fit_group` gives them.

    Args:
        means: The median person's values, on the natural scale. By default, the model's example.
        sds: Between people. By default, half the sd of the parameter's single-subject prior.
        effects: Condition B less condition A. For a positive parameter, 0.69 doubles it.
        taus: The sd between people of a within-person effect. By default, half that default sd.
        pilot: The folder of a group's fit, or its `group` table, to take means and sds from.

    Shares sum to 1, so an effect on them names one share, as in `share[x1]`. A pilot whose stored
    run did not converge is refused. A table without a stored run beside it is judged by its own
    R-hat and effective sample sizes, if it has them.
    """

    means: Mapping[str, Any] = field(default_factory=dict)
    sds: Mapping[str, float] = field(default_factory=dict)
    effects: Mapping[str, float] = field(default_factory=dict)
    taus: Mapping[str, float] = field(default_factory=dict)
    pilot: str | Path | pd.DataFrame | None = None

    def __post_init__(self) -> None:
        require_kind("means", self.means, Mapping, "{'gamma0': 0.5}")
        for part in ("sds", "effects", "taus"):
            require_kind(part, getattr(self, part), Mapping, "{'gamma0': 0.5}")
            for name, value in getattr(self, part).items():
                number = isinstance(value, Real) and np.isfinite(float(value))
                if not number or (part != "effects" and value < 0):
                    least = "" if part == "effects" else ", not below 0"
                    raise InputError(f"In {part}, {name} must be one number{least}, not {value!r}.")

    @classmethod
    def of(cls, given: "Population", model: Model[Any]) -> "Population":
        """With its pilot checked and read, so that a record of it needs no other file."""
        require_kind("population", given, cls, "recovery.Population(effects={'gamma0': 1})")
        return given if given.pilot is None else replace(given, pilot=_read(given.pilot, model))

    def group(self, structure: GroupModel) -> Array:
        """The true value of each of the group's quantities, (G,)."""
        space, truth = structure.space, {}
        given = space.values(structure.model.example(structure.sequences[0]) | dict(self.means))
        means = dict(zip(space.names, space.unconstrain(given)[0], strict=True))
        for q in structure.quantities:
            width = structure.moments[q.parameter][1]
            usual = {"mean": means[q.parameter], "sd": width / 2, "tau": width / 4}
            truth[q.name] = usual.get(q.statistic, 0.0)
        truth |= {name: value for name, value in self._piloted(structure).items() if name in truth}
        for statistic, values in {"sd": self.sds, "effect": self.effects, "tau": self.taus}.items():
            for name, value in values.items():
                size = value if statistic == "effect" else max(value, _NO_SPREAD)
                truth |= dict.fromkeys(_named(structure, statistic, name), size)
        if edge := [name for name, value in truth.items() if not np.isfinite(value)]:
            raise InputError(f"The true {edge[0]} lies on a bound. Move it inside, or --fix it.")
        return centred(space, np.array(list(truth.values()), float))

    def _piloted(self, joint: GroupModel) -> dict[str, float]:
        """The pilot's value of each quantity, but for the means that were stated."""
        rows = [] if self.pilot is None else _read(self.pilot, joint.model).to_numpy()
        found = {}
        for name, statistic, value in rows:
            require_one_of("parameter in the pilot:", name, joint.space.owners)
            if statistic != "mean" or joint.space.owners[name].name not in self.means:
                found[f"{statistic}[{name}]"] = value
        for p in (p for p in joint.space.free if isinstance(p.scale, Softmax)):
            if any(len({f"{s}[{c}]" in found for c in p.columns}) > 1 for s in ("mean", "sd")):
                raise InputError(
                    f"The pilot has values for only some of the shares of {p.name}, so they are on "
                    "another scale. Run its `aarm fit-group` again with --overwrite."
                )
        return found


def centred(space: Space, points: Array) -> Array:
    """With the common part of each set of log shares, which no data can tell, at 0."""
    points = points.copy()
    for p in (p for p in space.free if isinstance(p.scale, Softmax)):
        logs = points[..., space.coordinates[p.name]]
        logs -= logs.mean(axis=-1, keepdims=True)
    return points


def _named(joint: GroupModel, statistic: str, name: str) -> list[str]:
    own = coordinates(joint.space, name, f"parameter with a true {statistic}")
    found = [q.name for q in joint.quantities if q.statistic == statistic and q.parameter in own]
    if not found:
        raise InputError(
            f"{name} has no {statistic} here. A shared parameter has no sd, and only an effect "
            "within people has a tau."
        )
    p = joint.space.owners[own[0]]
    if statistic == "effect" and isinstance(p.scale, Softmax) and {*p.columns} <= {*joint.effects}:
        raise InputError(
            f"The shares of {p.name} sum to 1, so they cannot all rise. Give the effect on one, "
            f'as in --effect "{p.columns[0]}=0.5", and the others make up for it.'
        )
    return found


def _read(pilot: str | Path | pd.DataFrame, model: Model[Any]) -> pd.DataFrame:
    """Its means and sds. The stored run says whether it converged, or else the table does."""
    run = None
    try:
        if not isinstance(pilot, pd.DataFrame):
            file = Path(pilot) / "group.csv" if Path(pilot).is_dir() else Path(pilot)
            run = file.with_suffix(".h5") if file.with_suffix(".h5").is_file() else None
            pilot = pd.read_csv(file, dtype=str)
        table = pilot[["parameter", "statistic", "mean"]]
        table = table.assign(mean=table["mean"].map(float)).reset_index(drop=True)
        # A table typed by hand has no diagnostics.
        r_hat = pilot.filter(["r_hat"]).to_numpy(float)
        ess = pilot.filter(["ess_bulk", "ess_tail"]).to_numpy(float)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The pilot must be a folder that `aarm fit-group` wrote, or its group.csv: {error}"
        ) from error
    by_table = np.all(r_hat < MAX_R_HAT) and np.all(ess >= MIN_ESS)
    if not (next(stored_fits(run, [type(model)]))[1].converged if run else by_table):
        raise InputError(
            "The pilot did not converge, so its means and sds cannot be trusted. Run its `aarm "
            "fit-group` again with a larger --budget, or give the values with --truth and --sd."
        )
    return table
