"""Sentences for a paper's methods section."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.inference.predictive import REPLICATES
from samplers.analysis.diagnostics import MAX_R_HAT, MIN_ESS
from samplers.run import Sampler


def model_sentences(model: Model[Any], data: Dataset) -> str:
    priors = "; ".join(p.describe() for p in model.space(data).shown)
    return (
        f"The model was {model.describe(data)}. Priors and fixed values, with normal(mean, sd), "
        f"were: {priors}."
    )


def sampler_sentences(sampler: Sampler) -> str:
    return (
        f"Posteriors were sampled with {sampler.describe()}. A fit counted as converged when every "
        f"parameter had a rank-normalised split R-hat under {MAX_R_HAT} and bulk and tail "
        "effective "
        f"sample sizes of at least {getattr(sampler, 'min_ess', MIN_ESS)} (Vehtari, Gelman, "
        "Simpson, "
        "Carpenter & Bürkner 2021), no chain was stuck, and any independent ensembles agreed. "
        "Intervals are 95% highest-density intervals."
    )


def fit_sentence(adequacy: pd.DataFrame) -> str:
    flagged = adequacy.groupby("subject")["flagged"].any()
    return (
        f"Fit was checked against guessing and against {REPLICATES} posterior predictive "
        f"simulations for each subject, and {flagged.sum()} of {len(flagged)} failed some check."
    )


def software_sentence(versions: Mapping[str, str], seed: int) -> str:
    return (
        "The software was "
        f"{', '.join(f'{name} {number}' for name, number in versions.items())}, with seed "
        f"{seed}."
    )
