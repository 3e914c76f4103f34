"""The kept draws of a run."""

from typing import NamedTuple

import numpy as np

from samplers.base.target import Array, State


class Draws(NamedTuple):
    points: Array  # (chains, draws, p)
    log_prior: Array  # (chains, draws)
    log_likelihood: Array  # (chains, draws)
    ensemble: Array  # (chains,) Chains of different ensembles do not interact.
    acceptance: Array  # (chains,)

    @classmethod
    def empty(cls, ensemble: Array, p: int) -> "Draws":
        n = len(ensemble)
        return cls(np.empty((n, 0, p)), np.empty((n, 0)), np.empty((n, 0)), ensemble, np.zeros(n))

    def extended(self, history: State) -> "Draws":
        """With more draws, whose leading axes are (steps, chains)."""
        parts = (
            np.concatenate([old, new.swapaxes(0, 1)], axis=1)
            for old, new in zip(self, history, strict=False)
        )
        return self._replace(**dict(zip(State._fields, parts, strict=True)))

    def halved(self) -> "Draws":
        return self._replace(**{name: getattr(self, name)[:, ::2] for name in State._fields})
