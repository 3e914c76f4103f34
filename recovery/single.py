"""Recovering one simulated subject, as in section 4 of the AARM supplement."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.inference.arguments import sampler_or_default
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.inference.soundness import require_sound
from bayes_aarm.io.identity import Identity
from bayes_aarm.models.aarm.model import AARM
from bayes_aarm.plots import style
from bayes_aarm.plots.simulation import behaviour_plot, stimulus_plot
from bayes_aarm.reports.group import Group
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results
from bayes_aarm.reports.subject import SubjectReport, report_subject
from bayes_aarm.simulation import Design, Simulation, simulate
from bayes_aarm.studies.fits import subject_job
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from recovery.scores import require_inside, score
from samplers import DEMCMC, Emcee, InputError, SamplingError
from samplers.run import Sampler

PAPER_PROTOCOL: dict[str, Any] = {"chains": 19, "iterations": 4000, "burn_in": 300, "migration": 0}
"""With the paper's priors, and every chain started at the truth."""


def recover(
    model: Model[Any] | None = None,
    truth: Mapping[str, Any] | None = None,
    design: Design | None = None,
    out: str | Path | None = None,
    *,
    paper: bool = False,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate a subject, sample their posterior, and compare it with the truth.

    Args:
        model: By default the full AARM, with the paper's priors if `paper` is set.
        truth: Values that are left out take the model's `example` ones.
        paper: Use the paper's protocol, which starts the chains at the truth. Otherwise the
            sampler never sees it.
    """
    model = model or AARM(prior_set="paper" if paper else "default")
    design = Design.of(design)
    asked = {"model": model, "truth": truth, "design": design, "paper": paper, "sampler": sampler}
    simulation = simulate(model, truth, design, seed=seed)
    data = simulation.data
    require_sound(model, data)
    require_inside(model, data, truth or {})
    if paper:
        sampler = sampler or DEMCMC(**PAPER_PROTOCOL)
        if not isinstance(sampler, DEMCMC | Emcee):
            raise InputError(
                "The paper's protocol starts chains at the truth, which needs the sampler de "
                "or emcee."
            )
        sampler = replace(
            sampler, start=tuple(model.target(data).to_unconstrained(simulation.parameters))
        )

    sampler = sampler_or_default(sampler)
    sampler.check(len(model.target(data).names))
    run, work = Identity(model, data, seed, sampler), partial(_summarise, simulation.parameters)

    with Study("recover", out, workers, overwrite, **asked, seed=seed) as study:
        found, folder = dict(study.run([subject_job(run, data.subject, work)])), study.folder
        if not found:
            raise SamplingError(f"The fit failed. {study.failed[data.subject]}")
        subject, scores = found[data.subject]
        for name in ("corner.png", "corner.pdf"):
            shutil.copyfile(folder / "figures" / data.subject / name, folder / name)
        group = Group([(data.subject, subject)], {})
        fitted = group.results()
        verdict = _verdict(scores, fitted.verdict, simulation, paper)
        highlights = scores.loc[:, "parameter":"contraction"].join(
            fitted.tables["summary"][["r_hat", "r_hat_classic", "ess_bulk"]]
        )
        results = replace(
            fitted,
            verdict=verdict,
            tables=fitted.tables | {"recovery": scores, "recovery_trials": data.to_frame()},
            highlights=highlights,
        )
        shown = scores.loc[:, "parameter":"beats_prior"]
        caption = "Mean squared errors and contraction are on the unconstrained scale."
        sections = [
            Section("Recovery", [Table(shown, caption, latex="recovery")]),
            _simulation_section(model, simulation, design, folder),
            *group.sections(results, folder),
        ]
        return results.write(
            folder, "recover", f"Recovery of one simulated subject: {model.label}", sections
        )


def _summarise(
    truth: Mapping[str, Any], result: Fit, figures: Path
) -> tuple[SubjectReport, pd.DataFrame]:
    subject = report_subject(result, figures, width=1300, truth=truth)
    return subject, score(result, truth, replicate=1)


def _verdict(scores: pd.DataFrame, fitted: Verdict, simulation: Simulation, paper: bool) -> Verdict:
    def those(rows: "pd.Series[bool]") -> str:
        return ", ".join(scores["parameter"][rows])

    n = len(scores)
    recovered = f"The 95% intervals cover {scores['covered'].sum()} of {n} true values"
    recovered += (
        ", and the posterior beats the prior in mean squared error for "
        f"{scores['beats_prior'].sum()}."
    )
    if not scores["covered"].all():
        recovered += f" Not covered: {those(~scores['covered'])}. One miss in 20 is expected."
    details = [recovered, *simulation.warnings, *fitted.details]
    if paper:
        details.append(
            "The paper's protocol starts every chain at the truth and asks only for a classic "
            "R-hat "
            "under 1.1. Leave out --paper to sample as you would for a real person."
        )
    return fitted._replace(details=details)


def _simulation_section(
    model: Model[Any], simulation: Simulation, design: Design, folder: Path
) -> Section:
    data = simulation.data
    latent = model.latent_curves(model.space(data).values(simulation.parameters), data)
    behaviour = style.save(behaviour_plot(data, latent), folder / "behaviour")
    parts: list[Any] = [
        f"One subject on {design.describe(data)}.",
        picture(behaviour, "What the simulated subject did."),
    ]
    if data.stimuli()[0]:
        parts.append(picture(style.save(stimulus_plot(data), folder / "stimuli"), "The stimuli."))
    return Section("The simulated subject", parts)
