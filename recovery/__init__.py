"""Studies of the method itself. docs/api.md describes every name here."""

from recovery.calibration import calibrate
from recovery.many import recover_many
from recovery.models import recover_models
from recovery.single import recover
from recovery.truths import Truths

__all__ = ["Truths", "calibrate", "recover", "recover_many", "recover_models"]
