"""Sentences for a paper's methods section."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import counted
from bayes_aarm.inference.predictive import REPLICATES
from samplers.analysis.diagnostics import MAX_R_HAT, MIN_ESS
from samplers.run import Sampler

_LEFT_OUT = re.compile(r" removed [1-9][\d,]* rows?\.$| blanked \d")


def data_sentences(overviews: Sequence[Mapping[str, Any]], notes: Sequence[str]) -> str:
    """From each subject's `overview`, and the reader's notes."""
    people = pd.DataFrame(overviews)
    trials, blanks = people["trials"], people["blank choices"].sum()
    each = f"{trials.min():,} to {trials.max():,}" if trials.nunique() > 1 else f"{trials[0]:,}"
    said = [
        f"The data were {counted(trials.sum(), 'trial')} of {counted(len(people), 'subject')}"
        + (f" ({each} each)." if len(people) > 1 else "."),
        f"The choice was blank on {counted(blanks, 'trial')} ({blanks / trials.sum():.1%}), where "
        "it was not scored."
        if blanks
        else "No choice was blank.",
    ]
    if "transfer trials" in people and (n := people["transfer trials"].sum()):
        said.append(f"There was no feedback on {counted(n, 'trial')}.")
    if left_out := [note for note in notes if _LEFT_OUT.search(note)]:
        said.append(f"Exclusions before fitting: {' '.join(left_out)}")
    return " ".join(said)


def priors(model: Model[Any], data: Dataset) -> str:
    return "; ".join(p.describe() for p in model.space(data).shown) or "none"


def model_sentences(model: Model[Any], data: Dataset) -> str:
    return (
        f"The model was {model.describe(data)}. Priors and fixed values, with normal(mean, sd), "
        f"were: {priors(model, data)}."
    )


def sampler_sentences(sampler: Sampler) -> str:
    return (
        f"Posteriors were sampled with {sampler.describe()}. A fit counted as converged when every "
        f"parameter had a rank-normalised split R-hat under {MAX_R_HAT} and bulk and tail "
        f"effective sample sizes of at least {getattr(sampler, 'min_ess', MIN_ESS)} (Vehtari, "
        "Gelman, Simpson, Carpenter & Bürkner 2021), no chain was stuck, and any independent "
        "ensembles agreed. Intervals around medians are central 95% intervals, and HDIs are 95% "
        "highest-density intervals."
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
