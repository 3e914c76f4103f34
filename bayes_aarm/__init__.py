"""Bayesian inference for cognitive models. docs/api.md describes every name here.

Names load on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_aarm.core.model import Model as Model
    from bayes_aarm.core.parameters import Parameter as Parameter
    from bayes_aarm.inference.contract import check_model as check_model
    from bayes_aarm.inference.fitting import fit as fit
    from bayes_aarm.inference.fitting import load_fit as load_fit
    from bayes_aarm.inference.posterior import Fit as Fit
    from bayes_aarm.inference.selection import select_models as select_models
    from bayes_aarm.inference.storage import load_group as load_group
    from bayes_aarm.models.aarm.model import AARM as AARM
    from bayes_aarm.models.decoy.model import Decoy as Decoy
    from bayes_aarm.models.learners.category import CategoryModel as CategoryModel
    from bayes_aarm.models.rivals.alcove import ALCOVE as ALCOVE
    from bayes_aarm.models.rivals.gcm import GCM as GCM
    from bayes_aarm.models.rivals.guessing import Guessing as Guessing
    from bayes_aarm.models.rivals.prototype import Prototype as Prototype
    from bayes_aarm.models.rivals.sustain import SUSTAIN as SUSTAIN
    from bayes_aarm.simulation import Design as Design
    from bayes_aarm.simulation import simulate as simulate
    from bayes_aarm.studies.comparison import compare as compare
    from bayes_aarm.studies.decoy_maps import decoy_map as decoy_map
    from bayes_aarm.studies.described import read_study as read_study
    from bayes_aarm.studies.exporting import export as export
    from bayes_aarm.studies.fits import fit_all as fit_all
    from bayes_aarm.studies.fits import report as report
    from bayes_aarm.studies.group_comparison import compare_groups as compare_groups
    from bayes_aarm.studies.group_fit import fit_group as fit_group
    from bayes_aarm.studies.workers import Workers as Workers
    from bayes_aarm.tasks.category.reader import read_trials as read_trials
    from bayes_aarm.tasks.category.trials import Trials as Trials
    from bayes_aarm.tasks.decoy.choices import Choices as Choices
    from bayes_aarm.tasks.decoy.reader import read_choices as read_choices
    from samplers import DEMCMC as DEMCMC
    from samplers import Emcee as Emcee
    from samplers import InputError as InputError
    from samplers import Tempered as Tempered
    from samplers.hierarchy import Hierarchical as Hierarchical

_HOMES = {
    "AARM": "bayes_aarm.models.aarm.model",
    "ALCOVE": "bayes_aarm.models.rivals.alcove",
    "CategoryModel": "bayes_aarm.models.learners.model",
    "GCM": "bayes_aarm.models.rivals.gcm",
    "Guessing": "bayes_aarm.models.rivals.guessing",
    "Prototype": "bayes_aarm.models.rivals.prototype",
    "SUSTAIN": "bayes_aarm.models.rivals.sustain",
    "Choices": "bayes_aarm.tasks.decoy.choices",
    "DEMCMC": "samplers",
    "Decoy": "bayes_aarm.models.decoy.model",
    "Design": "bayes_aarm.simulation",
    "Emcee": "samplers",
    "Fit": "bayes_aarm.inference.posterior",
    "Hierarchical": "samplers.hierarchy",
    "InputError": "samplers",
    "Model": "bayes_aarm.core.model",
    "Parameter": "bayes_aarm.core.parameters",
    "Tempered": "samplers",
    "Trials": "bayes_aarm.tasks.category.trials",
    "Workers": "bayes_aarm.studies.workers",
    "check_model": "bayes_aarm.inference.contract",
    "compare": "bayes_aarm.studies.comparison",
    "select_models": "bayes_aarm.inference.selection",
    "decoy_map": "bayes_aarm.studies.decoy_maps",
    "export": "bayes_aarm.studies.exporting",
    "fit": "bayes_aarm.inference.fitting",
    "fit_all": "bayes_aarm.studies.fits",
    "fit_group": "bayes_aarm.studies.group_fit",
    "compare_groups": "bayes_aarm.studies.group_comparison",
    "load_fit": "bayes_aarm.inference.fitting",
    "load_group": "bayes_aarm.inference.storage",
    "read_choices": "bayes_aarm.tasks.decoy.reader",
    "read_study": "bayes_aarm.studies.described",
    "read_trials": "bayes_aarm.tasks.category.reader",
    "report": "bayes_aarm.studies.fits",
    "simulate": "bayes_aarm.simulation",
}
__all__ = list(_HOMES)
__version__ = version("bayes-aarm")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
