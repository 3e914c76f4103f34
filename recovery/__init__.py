"""Studies of the method itself. docs/api.md describes every name here."""

from recovery.population import Population
from recovery.studies import (
    calibrate,
    calibrate_group,
    power,
    recover,
    recover_group,
    recover_many,
    recover_models,
)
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
