"""The progress bar."""

from typing import Self

from rich import progress

from aarm_cli.terminal import errors, say
from bayes_aarm.studies.jobs import Outcome
from bayes_aarm.studies.workers import Progress
from samplers.run import Snapshot


class ProgressBar(Progress):
    """Jobs done and time left. Where the output is not a terminal, a line for each job."""

    def __init__(self) -> None:
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=errors,
            transient=True,
            disable=not errors.is_terminal,
            speed_estimate_period=3600,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._done = self._total = 0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if errors.is_terminal:  # Older versions of Rich print a blank line even when disabled.
            self._bar.stop()

    def begin(self, n_tasks: int) -> None:
        self._done, self._total = 0, n_tasks
        self._bar.reset(self._task, total=n_tasks, description=f"0/{n_tasks} done")

    def sampling(self, snapshot: Snapshot) -> None:
        activity = "summarising" if snapshot.finished else snapshot.activity
        text = f"{self._done}/{self._total} done; {activity}, {snapshot.evaluations:,} evaluations"
        self._bar.update(
            self._task, description=text, completed=self._done + 0.99 * (snapshot.fraction or 0)
        )

    def done(self, outcome: Outcome) -> None:
        self._done += 1
        self._bar.update(
            self._task, completed=self._done, description=f"{self._done}/{self._total} done"
        )
        if outcome.error or not errors.is_terminal:
            status = f"failed: {outcome.error}" if outcome.error else "done"
            say(
                f"[{self._done}/{self._total}] {outcome.name} {status}",
                "red" if outcome.error else "",
                errors,
            )
