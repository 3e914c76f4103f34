"""Studies of the method itself. docs/api.md describes every name here."""

from recovery.calibration import calibrate
from recovery.groups.calibration import calibrate_group
from recovery.groups.detection import power
from recovery.groups.population import Population
from recovery.groups.recovering import recover_group
from recovery.many import recover_many
from recovery.models import recover_models
from recovery.single import recover
from recovery.truths import Truths

__all__ = [
    "Population",
    "Truths",
    "calibrate",
    "calibrate_group",
    "power",
    "recover",
    "recover_group",
    "recover_many",
    "recover_models",
]
