"""The two kinds of file in which a job's result is kept. Paths are relative to the folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bayes_aarm.inference.fitting import require_same
from bayes_aarm.io.identity import REMEDY, Identity, as_json
from bayes_aarm.io.records import Damaged, Record, read_record, write_record
from samplers.base.errors import InputError


class DrawsFile(NamedTuple):
    path: str
    require_same: Callable[[Path], None]
    """Raises an `InputError` if the file is of another run."""

    @classmethod
    def of(cls, path: str, run: Callable[[], Identity]) -> "DrawsFile":
        """`run` is called only if there is a file, since it may have to simulate a subject."""
        return cls(path, lambda file: require_same(file, run()))


@dataclass(frozen=True)
class ScoresFile:
    """A result made of JSON values."""

    path: str
    runs: Callable[[], Mapping[str, Identity]] = dict
    """What it is the result of, by the label of each model. A file of other runs is refused.

    Without any, the result is derived from stored ones, and nothing is lost by making it again.
    """
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """If these or a run's limits differ from the stored ones, the result is made again."""
    is_right: Callable[[Any, Path], bool] = lambda result, folder: True
    """Whether a result that the first release stored in a folder still stands."""

    def read(self, folder: Path) -> Any:
        """The stored result, or None if it has to be made."""
        file = folder / self.path
        try:
            record = read_record(file)
        except Damaged as error:
            if not self.runs():
                return None
            raise InputError(f"{error} {REMEDY}") from error
        if record is None:
            return None
        runs = self.runs()
        stored = _stored_runs(record.identity, list(runs))
        if stored.keys() != runs.keys():
            raise InputError(f"{file} holds a result that differs in its models. {REMEDY}")
        limits = dict(record.limits)
        for label, run in runs.items():
            if changes := run.differences(stored[label]):
                raise InputError(f"{file} holds a result with {'; '.join(changes)}. {REMEDY}")
            limits = stored[label]["settings"] | limits
        wanted = self._limits(runs)
        if runs and "names" not in limits:  # From the first release.
            if not self.is_right(record.result, folder):
                return None
            del wanted["names"]
        return record.result if all(limits.get(k) == v for k, v in wanted.items()) else None

    def write(self, folder: Path, result: Any) -> None:
        runs = self.runs()
        records = {label: run.record() for label, run in runs.items()}
        identity = next(iter(records.values())) if len(runs) == 1 else {"runs": records}
        write_record(folder / self.path, Record(result, identity, self._limits(runs)))

    def _limits(self, runs: Mapping[str, Identity]) -> dict[str, Any]:
        limits = {k: v for label in sorted(runs) for k, v in runs[label].limits.items()}
        return dict(as_json(limits | dict(self.inputs)))


def _stored_runs(identity: Mapping[str, Any], labels: list[str]) -> dict[str, Any]:
    if "models" in identity:  # How the first release wrote several.
        method, seed, settings = identity["settings"]
        shared = {"data": identity["data"], "seed": seed, "settings": settings | {"method": method}}
        return {label: shared | {"model": model} for label, model in identity["models"].items()}
    return {labels[0]: identity} if "model" in identity else identity.get("runs", {})
