"""`aarm report`: the function behind each kind of results folder."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import bayes_aarm as ba
import recovery
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.fits import report_fits
from bayes_aarm.studies.request import OwnModel, Request
from bayes_aarm.studies.workers import Workers, reporters
from samplers.base.errors import InputError, require_one_of

STUDIES: dict[str, Callable[..., Results]] = {
    "compare": ba.compare,
    "decoy-map": ba.decoy_map,
    "recover": recovery.recover,
    "recover-many": recovery.recover_many,
    "calibrate": recovery.calibrate,
    "recover-models": recovery.recover_models,
    "fit-group": ba.fit_group,
    "compare-groups": ba.compare_groups,
    "power": recovery.power,
    "recover-group": recovery.recover_group,
    "calibrate-group": recovery.calibrate_group,
}
CLASSES = (
    ba.Tempered,
    ba.DEMCMC,
    ba.Emcee,
    ba.Design,
    recovery.Truths,
    ba.Hierarchical,
    recovery.Population,
)
"""The dataclasses that a folder's record may name."""
_SIMULATED = re.compile(r"(.*_)?replicate-\d+|simulated")


def rebuild(
    folder: Path, asked: Request | None, own: Sequence[OwnModel], workers: Workers, figures: str
) -> Results:
    if asked is None:
        _refuse_unrecorded_study(folder)
    if asked is None or asked.kind == "fit":
        return report_fits(folder, own, workers, figures)
    if figures != "all":
        raise InputError(f"--figures is for a folder of `aarm fit`, and this is of {asked.kind}.")
    require_one_of("kind of study", asked.kind, STUDIES)
    arguments = asked.arguments(CLASSES, own)
    return STUDIES[asked.kind](**arguments | {"out": folder, "workers": reporters(workers)})


def _refuse_unrecorded_study(folder: Path) -> None:
    """The first release recorded a study only if the command ran to its end."""
    stems = [path.stem for path in folder.glob("draws/*.h5")]
    fitted = (folder / "command.json").exists() or (folder / "convergence.csv").exists()
    if stems and all(map(_SIMULATED.fullmatch, stems)) and not fitted:
        raise InputError(
            f"{folder} holds a study of simulated subjects, without a record of what was asked. "
            "Run the same command or function again: it resumes, and writes the report."
        )
