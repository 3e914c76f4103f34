"""The tables, verdict and page of a group's fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_aarm.core import tallies
from bayes_aarm.core.subjects import some
from bayes_aarm.core.tallies import Check
from bayes_aarm.inference import adequacy, checks, estimates, reliance
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.plots import style
from bayes_aarm.plots.checks import check_plot
from bayes_aarm.reports import findings, group_figures, group_methods, methods
from bayes_aarm.reports.learning import curve_sections
from bayes_aarm.reports.page import Picture, Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results
from samplers.base.errors import InputError

_REAL_MASS = 0.01
_FLAGGED = 0.05
_CAPTIONS = {
    "group": "mean, sd and the 95% HDI are on the unconstrained scale. On the natural scale, the "
    "row of a mean is the median person, and the row of an sd is half the distance between people "
    "one sd above and one below. Contraction is 1 less the ratio of posterior to prior variance.",
    "contrasts": "The later level less the earlier, or a slope for one sd of its covariate, on the "
    "unconstrained scale. Bayes factors are natural logs in favour of an effect: 1.1 is a factor "
    "of 3, and -1.1 a factor of 3 against. They are lower bounds where 0 lies beyond the draws, "
    "and blank where the draws cannot give them. Nothing is adjusted for the number of contrasts.",
    "conditions": "The median person in each condition, with any covariate at its mean.",
    "quantities": "On the unconstrained scale. tau is the sd between people of a within-person "
    "effect. A factor's numbered coefficients are not its levels: read the contrasts instead.",
    "checks": "Over all trials of each condition: the data, and the simulations' median and 95%.",
    "adequacy": "Checks of fit, for each person and sequence. adequacy.csv has every one.",
    "summary": "On the natural scale. These estimates lean on the group and on its effects, so "
    "do not run tests on them: put the predictor in a formula instead.",
    "shrinkage": "Shrinkage is 0 where a person's own data decide their value, and 1 where the "
    "group does. The numbers are in summary.csv.",
    checks.THESE: "Simulations from each person's own posterior.",
    checks.NEW: "Simulations of people drawn afresh from the group, on the same trials. If "
    "people stopped at a criterion, late trials hold only slow learners, who do worse than these.",
}


@dataclass(frozen=True)
class GroupResults(Results):
    """What `fit_group` gives back."""

    fit: GroupFit | None = field(default=None, repr=False)
    """The draws, unless sampling failed."""


def report_group(fit: GroupFit, notes: Sequence[str], folder: Path) -> GroupResults:
    simulated, judged, doubts = _simulations(fit)
    tables = {
        "group": estimates.group_table(fit),
        "contrasts": estimates.contrast_table(fit),
        "conditions": estimates.condition_table(fit),
        "quantities": fit.summary(),
        "summary": estimates.people_table(fit),
        "predictions": estimates.prediction_table(fit),
        **judged,
    }
    contrasts = tables["contrasts"]
    predictors = [p for own in fit.structure.effects.values() for p in own.predictors]
    details = [
        *_findings(contrasts),
        *reliance.on_the_prior(fit, contrasts),
        *reliance.on_few_people(fit, contrasts),
        *_flags(fit),
        *doubts,
        *fit.cautions(),
        *dict.fromkeys(p.describe() for p in predictors),
        *notes,
    ]
    verdict = Verdict(fit.converged, fit.verdict(), details)
    if (rows := judged.get("adequacy")) is not None:
        on_fit = [adequacy.headline(rows), *adequacy.sentences(rows)]
        verdict = verdict._replace(good=fit.converged and not rows["flagged"].any(), on_fit=on_fit)
    results = GroupResults(verdict, tables, {}, fit.converged, _highlights(tables), fit)
    title = f"Group fit of {group_figures.heading(fit)}"
    sections = [
        *_sections(fit, tables, simulated, folder),
        Section("Methods", [_methods(fit, tables.get("adequacy"), notes)]),
    ]
    structure = fit.structure
    found = findings.of_group(structure.model.label, len(structure.subjects), fit.converged, tables)
    return results.write(folder, "fit-group", title, sections, found)


def _simulations(fit: GroupFit) -> tuple[list[Check], dict[str, pd.DataFrame], list[str]]:
    """The predictive checks, their tables, and what a reader must know of them."""
    structure, said = fit.structure, []
    try:
        these, judged = checks.these_people(fit)
    except NotImplementedError:
        return [], {}, [f"{structure.model.label} cannot simulate, so its fit is not checked."]
    simulated, undefined = [these], 0.0
    if structure.shared != structure.space.names:  # Or new people would be these people.
        try:
            new, undefined = checks.new_people(fit)
            simulated.append(new)
        except InputError as error:
            said.append(f"New people could not be simulated: {error}")
    if undefined >= _REAL_MASS:
        said.append(
            f"The model is not defined for {undefined:.0%} of the population that the group's "
            "normal describes. That normal is not renormalised, which pushes its mean away from "
            "there and narrows it. The simulated new people leave that part out."
        )
    totals = pd.concat(map(checks.totals, simulated), ignore_index=True)
    numbers = {each.title.split()[0].lower(): tallies.numbers(each) for each in simulated}
    predictive = pd.concat(numbers, names=["people"]).reset_index(0).reset_index(drop=True)
    return simulated, {"checks": totals, "predictive": predictive, **judged}, said


def _highlights(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    group = tables["group"].rename(columns={"statistic": "quantity"})
    contrasts = tables["contrasts"]
    named = contrasts.assign(quantity=contrasts["predictor"] + ": " + contrasts["contrast"])
    shown = ["parameter", "quantity", "mean", "hdi_low", "hdi_high", "natural_median"]
    both = pd.concat([group, named], ignore_index=True) if len(contrasts) else group
    return both.filter([*shown, "log_bayes_factor", "r_hat", "ess_bulk"])


def _findings(contrasts: pd.DataFrame) -> list[str]:
    said = []
    for (parameter, predictor), rows in contrasts.groupby(["parameter", "predictor"], sort=False):
        clear = rows[(rows["hdi_low"] > 0) | (rows["hdi_high"] < 0)]
        listed = [
            f"{row.contrast} is {row.mean:.3g} ({row.hdi_low:.3g} to {row.hdi_high:.3g})"
            for row in clear.itertuples()
        ]
        found = f": {some(listed, 6)}" if listed else ""
        said.append(
            f"{parameter} by {predictor}: the 95% interval excludes 0 for {len(clear)} of "
            f"{len(rows)} contrasts{found}."
        )
    return said


def _flags(fit: GroupFit) -> list[str]:
    structure = fit.structure
    raised: dict[str, dict[str, None]] = {}
    for s, data in enumerate(structure.sequences):
        flags = structure.model.flags(fit.values(s, 400), data)
        for name in [name for name in flags if np.mean(flags[name]) > _FLAGGED][:1]:
            raised.setdefault(name, {})[structure.subjects[structure.person_of[s]]] = None
    return [
        f"In over {_FLAGGED:.0%} of these subjects' posteriors, "
        f"{structure.model.flag_meanings[name]}: {some(list(subjects))}."
        for name, subjects in raised.items()
    ]


def _sections(
    fit: GroupFit, tables: dict[str, pd.DataFrame], simulated: Sequence[Check], folder: Path
) -> list[Section]:
    def saved(name: str, figure: Figure, caption: str) -> Picture:
        return picture(style.save(figure, folder / "figures" / name), caption)

    def table(name: str, *dropped: str) -> Table:
        latex = name if name in ("group", "contrasts", "conditions") else ""
        return Table(tables[name].drop(columns=list(dropped)), _CAPTIONS[name], latex=latex)

    sections = [Section("The group", [table("group", "mcse_mean", "ess_tail")])]
    if len(tables["contrasts"]):
        figure = group_figures.contrasts(fit, tables["contrasts"])
        parts: list[Table | Picture] = [
            table("contrasts", "mcse_mean", "r_hat", "ess_bulk", "ess_tail", "contraction"),
            saved("contrasts", figure, "Every contrast. The numbers are in contrasts.csv."),
        ]
        if len(tables["conditions"]):
            parts.append(table("conditions"))
        sections.append(Section("Effects", parts))
    sections += curve_sections(tables.get("curves"), group_figures.heading(fit), folder)
    corners = [saved(*each) for each in group_figures.corners(fit)]
    sections.append(Section("Posteriors against priors", corners))
    if fit.structure.shared != fit.structure.space.names:
        figure = group_figures.shrinkage(fit)
        sections.append(Section("Shrinkage", [saved("shrinkage", figure, _CAPTIONS["shrinkage"])]))
    pictures = [
        saved(
            f"predictive_{check.title.split()[0].lower()}",
            check_plot(check._replace(title=f"{check.title}: {group_figures.heading(fit)}")),
            f"{_CAPTIONS[check.title]} Points outside their 95% band: {tallies.misses(check)}. "
            "The numbers are in predictive.csv.",
        )
        for check in simulated
    ]
    if simulated:
        counts = adequacy.counts(tables["adequacy"])
        sections += [
            Section("Predictive checks", [*pictures, table("checks")]),
            Section("Fit", [Table(counts, _CAPTIONS["adequacy"], latex="adequacy")]),
        ]
    return [
        *sections,
        Section("Each person", [table("summary", "converged", "mcse_mean", "ess_tail")], "people"),
        Section(
            "Convergence of every quantity",
            [table("quantities", "parameter", "statistic", "term")],
            "convergence",
        ),
    ]


def _methods(fit: GroupFit, judged: pd.DataFrame | None, notes: Sequence[str]) -> str:
    said = [
        methods.data_sentences([data.overview() for data in fit.structure.people.values()], notes),
        group_methods.model_sentences(fit.structure),
        group_methods.sampler_sentences(fit.sampler),
        "The run converged." if fit.converged else "The run did NOT converge.",
        "Intervals are 95% highest-density intervals on the unconstrained scale, and central ones "
        "for the group's values on the natural scale.",
    ]
    if fit.structure.effects:
        said.append(
            "Bayes factors are Savage-Dickey ratios (Dickey & Lientz 1970). Those under a halved "
            "and a doubled prior for the contrast came from reweighting the draws."
        )
    if judged is not None:
        said.append(methods.fit_sentence(judged))
    return " ".join([*said, methods.software_sentence(fit.versions, fit.seed)])
