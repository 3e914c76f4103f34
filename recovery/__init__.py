"""Studies of the method itself. docs/reference/api.md describes every name here."""

from bayes_aarm.studies.truths import Truths
from recovery.planning.study import choose_design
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

__all__ = [
    "Population",
    "Truths",
    "calibrate",
    "calibrate_group",
    "choose_design",
    "power",
    "recover",
    "recover_group",
    "recover_many",
    "recover_models",
]
