"""Where a study runs and what it writes to. Every study of every command runs through here."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import bayes_aarm as ba
from aarm_cli import terminal
from aarm_cli.parsing import option

_PLACES = ("--scheduler", "--jobs", "--out")


@dataclass
class Computing:
    panel = "Run"
    jobs: int | None = option("Cores to use (default all).", "N")
    scheduler: str | None = option("Run on this dask scheduler instead.", "ADDRESS")

    @contextmanager
    def workers(self) -> "Iterator[ba.Workers]":
        from aarm_cli.progress import Display

        with ExitStack() as stack:
            if client := self._connect() if self.scheduler else None:
                stack.callback(client.close)
            yield ba.Workers(self.jobs, client, stack.enter_context(Display()))

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise ba.InputError(
                '--scheduler needs dask. In the project\'s folder, run: pip install ".[cluster]"'
            ) from None
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # We say what went wrong.
        try:
            return Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ba.InputError(
                f"Cannot reach a dask scheduler at {self.scheduler}: {error}"
            ) from error


@dataclass
class Seed:
    panel = "Run"
    seed: int = option("Fixes every random number (default 0).", "N", default=0)


@dataclass
class Output(Seed, Computing):
    out: Path = option("The folder for results (default results).", "DIR", default=Path("results"))

    def spare(self, source: Path | None) -> None:
        from bayes_aarm.reports.outputs import require_apart

        if source is not None and source.exists():
            require_apart(source, self.out)

    def run(
        self, study: Callable[..., Any], *arguments: Any, strict: bool = False, **options: Any
    ) -> NoReturn:
        """Call a study's function, print its results, and exit with the status they call for."""
        with self.workers() as workers:
            results = study(*arguments, **options, out=self.out, seed=self.seed, workers=workers)
        _record_command(self.out)
        terminal.finish(results, self.out, strict)


@dataclass
class Running(Output):
    overwrite: bool = option("Start afresh instead of resuming what is stored.", default=False)
    strict: bool = option("Exit with status 1 unless everything converged.", default=False)

    def run(self, study: Callable[..., Any], *arguments: Any, **options: Any) -> NoReturn:
        super().run(study, *arguments, **options, overwrite=self.overwrite, strict=self.strict)


@dataclass
class Drawing:
    panel = "Run"
    figures: str = option(
        "Of fits: all (default), group or none. `aarm report` can draw them later.",
        "WHICH",
        default="all",
    )


def _record_command(folder: Path) -> None:
    """Keep this command line, less the options that say how and where it ran."""
    from bayes_aarm.io.records import Record, write_record

    kept, words = [], iter(sys.argv[1:])
    for word in words:
        if word in _PLACES:
            next(words)
        elif word.split("=")[0] not in (*_PLACES, "--overwrite", "--strict"):
            kept.append(word)
    write_record(folder / "command.json", Record({"arguments": kept, "directory": str(Path.cwd())}))
