"""What a group's report says of the people who follow one model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_aarm.inference import estimates, reliability, reliance
from bayes_aarm.inference.group_fit import GroupFit
from bayes_aarm.reports import group_figures
from bayes_aarm.reports.page import Section, Table, saved

_CAPTIONS = {
    "group": "mean, sd and the 95% HDI are on the unconstrained scale. On the natural scale, the "
    "row of a mean is the median person, and the row of an sd is half the distance between people "
    "one sd above and one below. Contraction is 1 less the ratio of posterior to prior variance.",
    "contrasts": "The first level named less the second, or a slope for one sd of its covariate, "
    "on the unconstrained scale, such as the log of a rate or share. Bayes factors are natural "
    "logs in favour of an effect: 1.1 is a factor of 3, and -1.1 a factor of 3 against. They are "
    "lower bounds where 0 lies beyond the draws, and blank where the draws cannot give them. "
    "Nothing is adjusted for the number of contrasts.",
    "conditions": "The median person in each condition, with any covariate at its mean.",
    "quantities": "On the unconstrained scale. A factor's numbered coefficients are not its "
    "levels: read the contrasts instead.",
    "summary": "On the natural scale, given that the person is one of this model's learners, whose "
    "probability is p_learner. These estimates lean on the group and on its effects, so "
    "do not run tests on them: put the predictor in a formula instead.",
    "shrinkage": "Shrinkage is 0 where a person's own data decide their value, and 1 where the "
    "group does. The numbers are in summary.csv.",
    "reliability": "Internal reliability is the share of the variance between people that their "
    "estimates capture, after the effects are taken out. Test-retest reliability is the "
    "correlation of people's true values between the levels of a predictor within people. Both "
    "are on the unconstrained scale, with central 95% intervals.",
}
_TAU = " tau is the sd between people of an effect within people."


class PopulationReport:
    """Among several, the `label` goes into its headings, and the number into its files' names."""

    def __init__(self, fit: GroupFit, label: str) -> None:
        several = len(fit.strategies) > 1
        self.fit, self.prefix = fit, f"{label}: " * several
        self._suffix = f"_model{fit.joint.part + 1}" * several
        self.varies = fit.joint.shared != fit.joint.space.names
        self.tables = {
            "group": estimates.group_table(fit),
            "contrasts": estimates.contrast_table(fit),
            "conditions": estimates.condition_table(fit),
            "quantities": fit.summary(),
            "summary": estimates.people_table(fit),
            "reliability": reliability.table(fit),
            "sensitivity": fit.sensitivity(),
        }

    def doubts(self) -> list[str]:
        return [self.prefix + line for line in reliance.on_leverage(self.fit.joint)]

    def cautions(self) -> list[str]:
        fit, contrasts = self.fit, self.tables["contrasts"]
        said = [*reliance.on_the_prior(fit, contrasts), *reliance.on_few_people(fit, contrasts)]
        return [self.prefix + line for line in [*said, *fit.cautions()]]

    def highlights(self) -> pd.DataFrame:
        group, contrasts = self.tables["group"], self.tables["contrasts"]
        terms = group["term"].fillna("") if "term" in group else ""
        parts = [group.assign(quantity=group["statistic"] + " " + terms)]
        if len(contrasts):
            parts.append(
                contrasts.assign(quantity=contrasts["predictor"] + ": " + contrasts["contrast"])
            )
        shown = ["parameter", "quantity", "mean", "hdi_low", "hdi_high", "natural_median"]
        rows = pd.concat(parts).filter([*shown, "log_bayes_factor", "r_hat", "ess_bulk"])
        return rows.assign(parameter=self.prefix + rows["parameter"])

    def _table(self, name: str, *dropped: str) -> Table:
        latex = "" if name in ("summary", "quantities") else name + self._suffix
        rows = self.tables[name].drop(columns=list(dropped))
        has_tau = name == "group" and "tau" in set(rows["statistic"])
        return Table(rows, _CAPTIONS[name] + _TAU * has_tau, latex=latex)

    def estimates(self, figures: Path) -> Iterator[Section]:
        tables, table = self.tables, self._table
        yield Section(f"{self.prefix}The group", [table("group", "mcse_mean", "ess_tail")])
        if len(tables["contrasts"]):
            figure = group_figures.contrasts(self.fit, tables["contrasts"])
            stem = figures / f"contrasts{self._suffix}"
            parts: list[Any] = [
                table("contrasts", "mcse_mean", "r_hat", "ess_bulk", "ess_tail", "contraction"),
                saved(figure, stem, "The numbers are in contrasts.csv."),
            ]
            parts += [table("conditions")] * bool(len(tables["conditions"]))
            yield Section(f"{self.prefix}Effects", parts)

    def posteriors(self, figures: Path) -> Iterator[Section]:
        corners = [
            saved(figure, figures / f"{name}{self._suffix}", said)
            for name, figure, said in group_figures.corners(self.fit)
        ]
        yield Section(f"{self.prefix}Posteriors against priors", corners)
        if self.varies:
            stem = figures / f"shrinkage{self._suffix}"
            shown = saved(group_figures.shrinkage(self.fit), stem, _CAPTIONS["shrinkage"])
            yield Section(
                f"{self.prefix}Reliability and shrinkage", [self._table("reliability"), shown]
            )

    def appendices(self) -> Iterator[Section]:
        people = self._table("summary", "converged", "mcse_mean", "ess_tail")
        yield Section(f"{self.prefix}Each person", [people], f"people{self._suffix}")
        every = self._table("quantities", "parameter", "statistic", "term")
        title = f"{self.prefix}Convergence of every quantity"
        yield Section(title, [every], f"convergence{self._suffix}")
