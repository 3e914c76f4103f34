"""What a comparison says where each subject was fitted alone."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import counted, some
from bayes_aarm.inference.scoring import METHODS, Record, Scorer
from bayes_aarm.pooling.joint import PersonModel, sampler_for
from bayes_aarm.reports import methods
from bayes_aarm.reports.checks import FLAGGED
from bayes_aarm.reports.comparison import Comparison
from bayes_aarm.reports.headings import heading
from bayes_aarm.reports.page import Section, Table
from bayes_aarm.reports.ranking import Ranking


class OfPeople(Comparison):
    """`records` go by subject and label, and those of the `guesser` by subject."""

    command = "compare"
    caption = "Sums over subjects, with the standard error of each gap across them."

    def __init__(
        self,
        scorer: Scorer,
        models: Mapping[str, Model[Any]],
        subjects: Mapping[str, Dataset],
        records: Mapping[str, Mapping[str, Record]],
        guesser: Model[Any] | None,
        guessed: Mapping[str, Record],
    ) -> None:
        self.scorer, self.models, self.subjects = scorer, models, subjects
        self.records = [(s, n, r) for s, each in records.items() for n, r in each.items()]
        self.joints = {n: PersonModel(m, next(iter(subjects.values()))) for n, m in models.items()}
        self._method = METHODS[scorer.method]
        self._about = {
            label: {"model": model.name, "memory": model.facets().get("memory", "")}
            for label, model in models.items()
        }
        baseline = {s: self._by_kind(guesser, s, r) for s, r in guessed.items() if guesser}
        parts = pd.DataFrame(
            {self._method.part + kind: score for kind, score in own.items() if kind}
            | {
                f"over_guessing{k}": own[k] - score
                for k, score in baseline.get(s, {}).items()
                if k in own
            }
            for s, label, record in self.records
            for own in [self._by_kind(models[label], s, record)]
        )
        self._parts = list(parts)
        self.scores = pd.DataFrame(
            {"subject": s, **self._about[label], **scorer.columns(record), "label": label}
            for s, label, record in self.records
        ).join(parts)
        if "search_gap" in self.scores:
            self.scores["search_gap"] = self.scores.pop("search_gap")

    def _by_kind(self, model: Model[Any], subject: str, record: Record) -> dict[str, float]:
        """The whole score, such that more is better, and that of each kind of observation."""
        whole = self.scorer.columns(record)[self._method.column] * np.sign(
            self._method.to_log_evidence
        )
        parts = self.scorer.parts(model, self.subjects[subject], record)
        return {"": whole} | {f"_{kind}": score for kind, score in parts.items()}

    def ranking(self) -> Ranking:
        noise = self.scores.get("log_evidence_se", 0.0)
        if (
            "search_gap" in self.scores
        ):  # A fit can miss with no gap, if the person's others have one.
            squares = self.scores["search_gap"] ** 2
            noise = (
                np.fmax(squares, squares.groupby(self.scores["subject"]).transform("mean")) ** 0.5
            )
        return Ranking(self.scores, self.models, self._method, noise)

    def totals(self, ranking: Ranking) -> pd.DataFrame:
        table = ranking.table()
        summed = [c for c in ("log_likelihood", self._method.column, "bic") if c in self.scores]
        first = pd.DataFrame(self._about).T.assign(**{c: ranking.by_model(c).sum() for c in summed})
        table = first.loc[table.index].join(table.drop(columns=self._method.column))
        if "bic" in table:
            table.insert(
                list(table).index("delta_se") + 1, "delta_bic", table["bic"] - table["bic"].min()
            )
        table = table.assign(**{column: ranking.by_model(column).sum() for column in self._parts})
        noise = table.pop("noise_se")
        return table.assign(search_se=noise) if "search_gap" in self.scores else table

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | ({"estimates": self._estimates()} if "aic" in self.scores else {})

    def _estimates(self) -> pd.DataFrame:
        taken = {name: f"{name} (parameter)" for name in ("subject", "label", "at_bound")}
        table = pd.DataFrame(
            {"subject": subject, "label": label}
            | {taken.get(name, name): value for name, value in record["estimates"].items()}
            for subject, label, record in self.records
        )
        return table.assign(at_bound=[" ".join(record["at_bound"]) for *_, record in self.records])

    def findings(self, totals: pd.DataFrame) -> Iterator[str]:
        best = totals.iloc[0]
        if best.get("delta_bic", 0) > 0:
            other = totals["label"][totals["delta_bic"].idxmin()]
            yield (
                f"BIC disagrees with AIC: it prefers {other}, by {best['delta_bic']:,.1f} over "
                f"{best['label']}."
            )
        if best.get("over_guessing", 0) > 0:
            yield (
                f"{best['label']} was {best['over_guessing']:,.1f} better than guessing in "
                f"{self._method.name}."
            )

    def cautions(self, totals: pd.DataFrame) -> Iterator[str]:
        if "over_guessing" in totals:
            gains = self.scores.groupby("subject", sort=False)["over_guessing"].max()
            if len(guessers := gains.index[gains <= 0]):
                yield f"No model is better than guessing for subject {some(list(guessers))}."
        yield from self._flags(totals["label"][0])
        every = (m.caveats(data) for m in self.models.values() for data in self.subjects.values())
        yield from dict.fromkeys(line for lines in every for line in lines)

    def _flags(self, best: str) -> list[str]:
        """The gravest flag that the model raises at its maximum, or in part of its posterior."""
        model = self.models[best]
        raised: dict[str, list[str]] = {name: [] for name in model.flag_meanings}
        for subject, shares in ((s, record) for s, label, record in self.records if label == best):
            if "parameters" in shares:
                data = self.subjects[subject]
                shares = model.flags(model.space(data).values(shares["parameters"]), data)
            for name in (name for name in raised if np.mean(shares.get(name, 0)) > FLAGGED):
                raised[name].append(subject)
        return [
            f"Under {best}, {model.flag_meanings[name]} for {counted(len(ids), 'subject')}: "
            f"{some(ids)}."
            for name, ids in raised.items()
            if ids
        ][:1]

    def doubts(self) -> Iterator[str]:
        scores = self.scores
        if (
            "over_guessing" in scores
            and not scores.groupby("label")["over_guessing"].sum().max() > 0
        ):
            yield "NO MODEL IS BETTER THAN GUESSING."
        if "converged" in scores and not scores["converged"].all():
            yield (
                f"NOT CONVERGED, so these scores may be wrong: {self.those(~scores['converged'])}. "
                "Run again with the default sampler and a larger --budget."
            )
        if "pareto_k_high" in scores and scores["pareto_k_high"].any():
            yield (
                f"For {scores['pareto_k_high'].sum()} trials, Pareto k is over its limit, so LOO "
                f"is probably too optimistic for {self.those(scores['pareto_k_high'] > 0)}. If the "
                "gaps are small, check them with --method evidence or cv."
            )
        if (held_out := scores.get("cv_log_likelihood")) is not None:
            usual = held_out.groupby(scores["subject"]).transform("median")  # It can be over 0.
            if (wild := held_out < usual - 2 * usual.abs() - 10).any():
                yield (
                    "One half's estimates predict the other half very badly for "
                    f"{self.those(wild)}. That sways the sums more than the frequencies."
                )
        if "log_evidence_se" in scores and (loose := scores["log_evidence_se"] > 0.5).any():
            yield f"The log evidence has a standard error over 0.5 for {self.those(loose)}."

    def details(self, totals: pd.DataFrame) -> Iterator[Section]:
        if self._parts:
            caption = "Sums over subjects." + ("over_guessing" in totals) * (
                f" Over guessing is how far a model's {self._method.name} is better than that of "
                f"guessing with the same terms. Each kind's gain is in "
                f"{heading(self._method.part)}."
            )
            table = Table(totals[["label", *self._parts]], caption)
            yield Section("Each kind of observation, and guessing", [table])
        if "aic" in totals:
            best, every = totals["label"][0], self._estimates()
            own = every[every["label"] == best].drop(columns="label").dropna(axis=1, how="all")
            caption = (
                "At bound names estimates that fit as well at a limit of their range. "
                "estimates.csv has every model."
            )
            yield Section(
                f"Estimates under {best}", [Table(own, caption, own_names=list(own)[1:-1])]
            )

    def method(self, best: str) -> list[str]:
        leader, scored = self.models[best], self.scorer.observed
        data = next(iter(self.subjects.values()))
        said = [
            f"We compared {len(self.models)} models ({', '.join(self.models)}), fitted to each "
            f"subject separately, by {self._method.description}"
            f"{f' of the {scored}' * (scored != 'both')}.",
            f"The leading one was {leader.describe(data)}.",
            methods.sampler_sentences(sampler_for(False, self.scorer.sampler))
            if self._method.samples
            else "Each maximum came from repeated CMA-ES searches and a local refinement.",
        ]
        others = {type(m): m for m in self.models.values() if type(m) is not type(leader)}
        return said + [
            f"Also compared, with any variants: {m.describe(data)}." for m in others.values()
        ]
