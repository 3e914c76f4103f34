"""How far a running job has come, in a form that is small enough to send between processes."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from samplers.analysis.diagnostics import FEWEST_DRAWS, MAX_R_HAT, quick_r_hat
from samplers.run import Snapshot

_SECONDS_BETWEEN = 1.0
_PREDICTABLE = 1.5
"""Above this R-hat, chains are in different modes, and the next round will not be like this one."""


class Status(NamedTuple):
    job: str
    activity: str
    r_hat: float | None = None
    """The largest, once there are draws."""
    fraction: float | None = None
    """An estimate of how much of the job's time has passed."""


class Monitor:
    """Takes every snapshot of a job, and now and then tells its status, at 2% of its time."""

    def __init__(self, job: str, tell: Callable[[Status], None]) -> None:
        self._job, self._tell = job, tell
        self._began = time.monotonic()
        self._due = self._began + _SECONDS_BETWEEN
        self._round = "", self._began, 0
        """The current activity, with the time and the chains' length when it was first seen."""

    def __call__(self, snapshot: Snapshot) -> None:
        now, length = time.monotonic(), _chain_length(snapshot)
        if snapshot.activity != self._round[0] or length < self._round[2]:
            if snapshot.activity.startswith("searching"):  # No other snapshot follows for long.
                self._due = now
            self._round = snapshot.activity, now, length
        if snapshot.finished:
            self._tell(Status(self._job, "summarising", fraction=0.99))
        elif now >= self._due:
            self._tell(self._status(snapshot, now))
            self._due = now + max(_SECONDS_BETWEEN, 50 * (time.monotonic() - now))

    def _status(self, snapshot: Snapshot, now: float) -> Status:
        points, fraction = snapshot.draws.points, snapshot.fraction
        r_hat = quick_r_hat(points) if points.shape[1] >= FEWEST_DRAWS else math.inf
        if not math.isfinite(r_hat):
            return Status(self._job, snapshot.activity, None, fraction)
        (_, since, first), length = self._round, _chain_length(snapshot)
        if fraction is None and length > first and r_hat < _PREDICTABLE:
            # R-hat² - 1 falls as one over the length of the chains.
            shortfall = (r_hat**2 - 1) / (MAX_R_HAT**2 - 1)
            left = length * max(shortfall - 1, 0.1) * (now - since) / (length - first)
            fraction = (now - self._began) / (now - self._began + left)
        return Status(self._job, snapshot.activity, r_hat, fraction)


def _chain_length(snapshot: Snapshot) -> int:
    return int(snapshot.draws.points.shape[1] * snapshot.facts.get("thin", 1))
