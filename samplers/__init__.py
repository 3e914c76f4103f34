"""MCMC for any `Target`: samplers, diagnostics and the draws file. It knows no model."""

from samplers.analysis.diagnostics import Diagnosis, diagnose
from samplers.base.errors import InputError, SamplingError
from samplers.base.target import Target
from samplers.de import DEMCMC, Emcee
from samplers.tempering.tempered import Tempered

__all__ = [
    "DEMCMC",
    "Diagnosis",
    "Emcee",
    "InputError",
    "SamplingError",
    "Target",
    "Tempered",
    "diagnose",
]
