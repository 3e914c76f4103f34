"""Model recovery: can a design tell the models apart?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_aarm.core.files import hashed_stem
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.inference.scoring import METHODS, Record, Scorer
from bayes_aarm.io.identity import Identity
from bayes_aarm.plots import style
from bayes_aarm.plots.comparison import confusion_plot
from bayes_aarm.reports import methods
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.simulation import Design, Simulation
from bayes_aarm.studies.comparison import Models, labelled
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import ScoresFile
from bayes_aarm.studies.workers import Workers
from recovery.replicates import simulate_replicate
from recovery.truths import Plan, Truths
from samplers.base.errors import InputError, require_count
from samplers.run import Sampler


@dataclass(frozen=True)
class _Trial:
    """One subject simulated from one model, and scored under all."""

    models: dict[str, Model[Any]]
    true: str
    replicate: int
    design: Design
    plan: Plan
    scorer: Scorer

    @property
    def name(self) -> str:
        return f"{self.true} {self.replicate}"

    def simulate(self) -> Simulation:
        return simulate_replicate(
            self.models[self.true],
            self.design,
            self.plan,
            self.scorer.seed,
            self.replicate,
            self.name,
        )

    def job(self) -> Job:
        path = f"scores/{hashed_stem(self.true)}/{self.replicate}.json"
        return Job(self.name, self.work, scores=ScoresFile(path, self._runs, is_right=self._stands))

    def _runs(self) -> dict[str, Identity]:
        data, method = self.simulate().data, self.scorer.method
        return {
            label: self.scorer.identity(model, data, method=method)
            for label, model in self.models.items()
        }

    def _stands(self, rows: list[Record], folder: Path) -> bool:
        """The first release never searched a parameter that a prior had freed."""
        searched = not METHODS[self.scorer.method].samples
        return not (searched and any(model.priors for model in self.models.values()))

    def work(self, place: Workplace) -> list[Record]:
        simulation = self.simulate()
        records = {
            label: self.scorer.score(model, simulation.data, threads=place.threads)
            for label, model in self.models.items()
        }
        about = {
            "true_model": self.true,
            "replicate": self.replicate,
            "flagged": any(simulation.flags.values()),
        }
        polished = self.scorer.reconcile(self.models, simulation.data, records)
        return [about | {"label": label} | self.scorer.columns(r) for label, r in polished.items()]


def recover_models(
    models: Models,
    replicates: int,
    truths: Truths | None = None,
    design: Design | None = None,
    out: str | Path | None = None,
    *,
    method: str = "aic",
    searches: int = Scorer.searches,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Simulate subjects from each model, compare all models on each, and count who wins.

    Each model takes those of the `truths` that are for its own parameters.
    """
    named, scorer, design, truths = (
        labelled(models),
        Scorer(method, seed, sampler, searches),
        Design.of(design),
        Truths.of(truths),
    )
    require_count("The number of replicates", replicates, 1)
    if len(named) < 2:
        raise InputError("Model recovery needs at least two models.")
    template = design.template(next(iter(named.values())), generator(seed, "example"))
    scorer.check(named, template)
    own = {label: model.space(template).parameters.keys() for label, model in named.items()}
    if unknown := [
        name
        for name in [*truths.values, *truths.ranges]
        if not any(name in each for each in own.values())
    ]:
        raise InputError(f"None of the models has a parameter {unknown[0]!r}.")
    plans = {
        label: truths.only(own[label]).plan(model, template, seed) for label, model in named.items()
    }
    trials = [
        _Trial(named, label, n + 1, design, plans[label], scorer)
        for n in range(replicates)
        for label in named
    ]

    asked = {
        "models": named,
        "replicates": replicates,
        "truths": truths.anchored(),
        "design": design,
    }
    scoring = {"method": method, "searches": searches, "seed": seed, "sampler": sampler}
    with Study("recover-models", out, workers, overwrite, **asked, **scoring) as study:
        found, failed, folder = dict(study.run(t.job() for t in trials)), study.failed, study.folder
        scores = pd.DataFrame(row for trial in trials for row in found.get(trial.name, ()))
        notes = failure_lines(failed, "Simulated subject")
        if scores.empty:
            return Results(
                Verdict(False, "No simulated subject was scored.", notes), {}, failed
            ).write(folder, "recover-models", "Model recovery", [])

        how = METHODS[method]
        winners = scores.loc[
            (scores[how.column] * how.to_log_evidence)
            .groupby([scores["true_model"], scores["replicate"]])
            .idxmax()
        ]
        shares = pd.crosstab(winners["true_model"], winners["label"], normalize="index").reindex(
            columns=list(named), fill_value=0.0
        )
        shares = shares.reindex([label for label in named if label in shares.index]).rename_axis(
            columns=None
        )
        right = (winners["true_model"] == winners["label"]).mean()
        details = [
            f"{true} is taken for {row.idxmax()} ({row.max():.0%}) more often than for itself "
            f"({row[true]:.0%})."
            for true, row in shares.iterrows()
            if row.max() > row[true]
        ]
        confused = bool(details)
        if winners["flagged"].any():
            meanings = " or ".join(
                dict.fromkeys(
                    text for model in named.values() for text in model.flag_meanings.values()
                )
            )
            details.append(
                f"In {winners['flagged'].sum()} of the {len(winners)} simulated subjects, "
                f"{meanings}. They are counted."
            )
        unsettled = int((~scores["converged"]).sum()) if "converged" in scores else 0
        if unsettled:
            details.append(f"NOT CONVERGED, but counted: {unsettled} of {len(scores)} fits.")
        headline = (
            f"The true model wins by {how.name} for {right:.0%} of simulated subjects. Chance "
            f"is {1 / len(named):.0%}."
        )
        table = shares.reset_index()
        verdict = Verdict(not (confused or failed or unsettled), headline, [*details, *notes])
        results = Results(
            verdict, {"confusion": table, "comparison": scores}, failed, not unsettled, table
        )
        figure = picture(
            style.save(confusion_plot(shares), folder / "confusion"), "Each row sums to one."
        )
        said = (
            f"We simulated {replicates} subjects from each model on "
            f"{design.describe(template)}, with true values "
            f"{truths.describe()}, and compared the models by {how.description}. "
            f"{methods.software_sentence(current_versions(), seed)}"
        )
        return results.write(
            folder,
            "recover-models",
            "Model recovery",
            [
                Section(
                    "Confusion matrix",
                    [figure, Table(table, latex="confusion", own_names=list(named))],
                ),
                Section("Methods", [said]),
            ],
        )
