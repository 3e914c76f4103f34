"""The true values of a simulated group."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bayes_aarm.pooling.structure import GroupModel

from bayes_aarm.pooling.quantities import coordinates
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
        if self.pilot is not None:
            object.__setattr__(self, "pilot", _read_pilot(self.pilot))

    def group(self, structure: GroupModel) -> Array:
        """The true value of each of the group's quantities, (G,)."""
        space, first = structure.space, structure.sequences[0]
        given = space.values(structure.model.example(first) | dict(self.means))
        means = dict(zip(space.names, space.unconstrain(given)[0], strict=True))
        truth = {}
        for q in structure.quantities:
            width = structure.moments[q.parameter][1]
            usual = {"mean": means[q.parameter], "sd": width / 2, "tau": width / 4}
            truth[q.name] = usual.get(q.statistic, 0.0)
        if isinstance(self.pilot, pd.DataFrame):
            for name, statistic, value in self.pilot.itertuples(index=False):
                require_one_of("parameter in the pilot:", name, space.names)
                stated = statistic == "mean" and name.partition("[")[0] in self.means
                if f"{statistic}[{name}]" in truth and not stated:
                    truth[f"{statistic}[{name}]"] = value
        for statistic, values in {"sd": self.sds, "effect": self.effects, "tau": self.taus}.items():
            for name, value in values.items():
                size = value if statistic == "effect" else max(value, _NO_SPREAD)
                truth |= dict.fromkeys(_named(structure, statistic, name), size)
        if edge := [name for name, value in truth.items() if not np.isfinite(value)]:
            raise InputError(f"The true {edge[0]} lies on a bound. Move it inside, or --fix it.")
        return np.array(list(truth.values()), float)


def _named(structure: GroupModel, statistic: str, name: str) -> list[str]:
    own = coordinates(structure.space, name, f"parameter with a true {statistic}")
    found = [
        q.name for q in structure.quantities if q.statistic == statistic and q.parameter in own
    ]
    if not found:
        raise InputError(
            f"{name} has no {statistic} here. A shared parameter has no sd, and only an effect "
            "within people has a tau."
        )
    return found


def _read_pilot(pilot: str | Path | pd.DataFrame) -> pd.DataFrame:
    try:
        if not isinstance(pilot, pd.DataFrame):
            file = Path(pilot) / "group.csv" if Path(pilot).is_dir() else Path(pilot)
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
    if not (np.all(r_hat < MAX_R_HAT) and np.all(ess >= MIN_ESS)):
        raise InputError(
            f"The pilot did not converge: its means and sds need an R-hat below {MAX_R_HAT} and "
            f"an effective sample size of {MIN_ESS}. Run its `aarm fit-group` for longer, or give "
            "the values yourself with --truth and --sd."
        )
    return table
