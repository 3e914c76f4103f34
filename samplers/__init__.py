"""MCMC for any `Target`: samplers, diagnostics and the draws file. It knows no model."""

from samplers.de import DEMCMC, Emcee
from samplers.diagnostics import Diagnosis, diagnose
from samplers.errors import InputError, SamplingError
from samplers.target import Target
from samplers.tempered import Tempered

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
