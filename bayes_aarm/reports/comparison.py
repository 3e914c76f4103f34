"""The tables, figures and page of a model comparison."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import Subjects, counted, some
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.inference.scoring import METHODS, Method, Record, Scorer
from bayes_aarm.inference.selection import select_families, select_models
from bayes_aarm.plots import style
from bayes_aarm.plots.comparison import subjects_plot, totals_plot
from bayes_aarm.reports import findings, methods
from bayes_aarm.reports.headings import heading
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results, failure_lines
from samplers import Tempered
from samplers.analysis.pareto import MAX_PARETO_K

Models = Mapping[str, Model[Any]]


class Baseline(NamedTuple):
    """Guessing, and its record for each subject."""

    model: Model[Any] | None
    records: Mapping[str, Record]


def _parts(
    scorer: Scorer, models: Models, data: Dataset, records: Mapping[str, Record], baseline: Baseline
) -> list[dict[str, float]]:
    """For each model, the score of each kind of observation, and the gains over guessing."""
    method = METHODS[scorer.method]

    def scores(model: Model[Any], record: Record) -> dict[str, float]:
        whole = scorer.columns(record)[method.column] * np.sign(method.to_log_evidence)
        return {"": whole} | {f"_{k}": v for k, v in scorer.parts(model, data, record).items()}

    guessed = {}
    if baseline.model and data.subject in baseline.records:
        guessed = scores(baseline.model, baseline.records[data.subject])
    return [
        {method.part + kind: score for kind, score in own.items() if kind}
        | {f"over_guessing{kind}": own[kind] - guessed[kind] for kind in own if kind in guessed}
        for own in (scores(models[label], record) for label, record in records.items())
    ]


def report_comparison(
    scorer: Scorer,
    models: Models,
    subjects: Subjects[Any],
    records: Mapping[str, Mapping[str, Record]],
    baseline: Baseline,
    failed: dict[str, str],
    folder: Path,
) -> Results:
    method = METHODS[scorer.method]
    about = {
        label: {"model": model.name, "memory": model.facets().get("memory", "")}
        for label, model in models.items()
    }
    every = [
        (subject, label, record)
        for subject, each in records.items()
        for label, record in each.items()
    ]
    scores = pd.DataFrame(
        {"subject": s, **about[label], **scorer.columns(record), "label": label}
        for s, label, record in every
    )
    parts = pd.DataFrame(
        row
        for name, each in records.items()
        for row in _parts(scorer, models, subjects[name], each, baseline)
    )
    scores = scores.join(parts)
    if "search_gap" in scores:
        scores["search_gap"] = scores.pop("search_gap")
    notes = [*failure_lines(failed, "Scoring"), *subjects.warnings, *subjects.notes]
    # A sum that lacked one subject for one model would favour that model.
    complete = [name for name in subjects if len(records.get(name, ())) == len(models)]
    if not complete:
        verdict = Verdict(
            False, "No subject has a score for every model, so nothing is ranked.", notes
        )
        return Results(verdict, {"comparison": scores}, failed).write(
            folder, "compare", "Model comparison", []
        )
    if left_out := [name for name in subjects if name not in complete]:
        notes.insert(
            0, f"Left out of the ranking, for lack of some score: subject {some(left_out)}."
        )

    def by_model(column: str) -> pd.DataFrame:
        return scores.pivot(index="subject", columns="label", values=column).loc[
            complete, list(models)
        ]

    evidence = by_model(method.column) * method.to_log_evidence
    behind = evidence.rsub(evidence.max(axis=1), axis=0)
    best = evidence.sum().idxmax()
    totals = pd.DataFrame.from_dict(about, orient="index").rename_axis("label")
    for column in ("log_likelihood", method.column, "bic"):
        if column in scores:
            totals[column] = by_model(column).sum()
    delta = f"delta_{method.column}"
    totals[delta] = (totals[method.column] - totals.loc[best, method.column]).abs()
    totals["delta_se"] = by_model(method.column).sub(
        by_model(method.column)[best], axis=0
    ).std() * np.sqrt(len(complete))
    if "bic" in totals:
        totals["delta_bic"] = totals["bic"] - totals["bic"].min()
    totals["wins"] = behind.idxmin(axis=1).value_counts().reindex(totals.index, fill_value=0)
    totals = totals.join(select_models(evidence))
    totals = totals.assign(**{column: by_model(column).sum() for column in parts})
    if "search_gap" in scores:
        variance = ((2 * by_model("search_gap")) ** 2).sum()
        totals["search_se"] = np.sqrt(variance + variance[best]).mask(totals.index == best, 0.0)
    totals = totals.reset_index()
    ranking = totals.sort_values(delta, kind="stable")
    tables = {"comparison": scores, "ranking": ranking, "families": _families(evidence, models)}
    if scorer.method == "aic":
        tables["estimates"] = pd.DataFrame(
            {
                "subject": s,
                "label": label,
                **{
                    f"{name} (parameter)"
                    if name in ("subject", "label", "at_bound")
                    else name: value
                    for name, value in record["estimates"].items()
                },
                "at_bound": " ".join(record["at_bound"]),
            }
            for s, label, record in every
        )
        tables["estimates"]["at_bound"] = tables["estimates"].pop("at_bound")

    converged = bool(scores.get("converged", pd.Series([True])).all())
    doubts = [*_doubts(scores), *_search_doubts(ranking)]
    headline = f"Best by summed {method.name} over {counted(len(complete), 'subject')}: {best}."
    verdict = Verdict(
        not failed and not doubts,
        headline,
        [
            *_findings(ranking, delta, len(complete)),
            *findings.on_bic(ranking),
            *_against_guessing(scores[scores["subject"].isin(complete)], ranking, method),
            *_flags(models[best], best, subjects, records),
            *_terms(models),
            *doubts,
            *notes,
        ],
    )
    shown = ranking.drop(columns=["model", "memory", "omnibus_risk"])
    gains = [column for column in parts if column.startswith("over_guessing")]
    results = Results(
        verdict,
        tables,
        failed,
        converged,
        shown.drop(columns=["exceedance", "bic", *gains[1:]], errors="ignore"),
    )

    figures = {
        "totals": (
            totals_plot(totals, delta, f"Summed {method.name}, distance from the best"),
            "Shorter is better. The numbers are in ranking.csv.",
        ),
        "subjects": (
            subjects_plot(
                (behind / abs(method.to_log_evidence))[ranking["label"]],
                f"{method.name}, distance from own best",
            ),
            "Each column is one subject. Yellow marks the models that suit them best. The "
            "numbers are in comparison.csv.",
        ),
    }
    caption = (
        "Sums over subjects, with the standard error of each gap across them. Frequency and "
        "exceedance come from random-effects model selection, whose prior counts as one more "
        "person for each model."
    )
    if "search_se" in ranking:
        caption += " The search's error is about how far a gap could move with another seed."
    sections = [
        Section(
            "Ranking",
            [
                Table(shown.drop(columns=list(parts)), caption, latex="ranking"),
                *(picture(style.save(f, folder / name), c) for name, (f, c) in figures.items()),
            ],
        )
    ]
    if len(parts.columns):
        caption = (
            f"Sums over subjects. Over guessing is how far a model's {method.name} is better than "
            f"that of guessing with the same terms. Each kind's gain is in {heading(method.part)}."
        )
        table = Table(shown[["label", *parts]], caption if gains else "Sums over subjects.")
        sections.append(Section("Each kind of observation, and guessing", [table]))
    if len(tables["families"]):
        sections.append(
            Section(
                "Families",
                [
                    Table(
                        tables["families"],
                        "Model selection among families, one grouping at a time.",
                    )
                ],
            )
        )
    if "estimates" in tables:
        own = (
            tables["estimates"][tables["estimates"]["label"] == best]
            .drop(columns="label")
            .dropna(axis=1, how="all")
        )
        caption = (
            "At bound names estimates that fit as well at a limit of their range. "
            "estimates.csv has every model."
        )
        sections.append(
            Section(f"Estimates under {best}", [Table(own, caption, own_names=list(own)[1:-1])])
        )
    first = subjects[complete[0]]
    data = methods.data_sentences([subjects[name].overview() for name in complete], notes)
    paragraph = f"{data} {_methods(scorer, models, best, first)}"
    sections.append(Section("Methods", [paragraph, _priors(models, first, method.samples)]))
    found = findings.of_ranking(ranking, delta, method.name, len(complete), not verdict.good)
    return results.write(folder, "compare", f"Model comparison by {method.name}", sections, found)


def _priors(models: Models, data: Dataset, used: bool) -> Table:
    rows = ({"label": label, "priors": methods.priors(m, data)} for label, m in models.items())
    caption = f"Priors and fixed values for subject {data.subject}, with normal(mean, sd)."
    unused = " A maximum takes only its starting points from them."
    return Table(pd.DataFrame(rows), caption if used else caption + unused, latex="priors")


def _families(evidence: pd.DataFrame, models: Models) -> pd.DataFrame:
    tables = []
    for facet in dict.fromkeys(name for model in models.values() for name in model.facets()):
        family_of = {
            label: model.facets()[facet]
            for label, model in models.items()
            if facet in model.facets()
        }
        if len(set(family_of.values())) > 1:
            table = select_families(evidence, family_of).rename_axis("family").reset_index()
            tables.append(table.assign(grouping=facet)[["grouping", *table]])
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=["grouping", "family"])
    )


def _findings(ranking: pd.DataFrame, delta: str, n_subjects: int) -> list[str]:
    if len(ranking) < 2:
        return []
    second = ranking.iloc[1]
    gap = f"Next is {second['label']}, {second[delta]:,.1f} behind"
    if n_subjects == 1:
        return [f"{gap}."]
    gap += f" (standard error across subjects {second['delta_se']:,.1f})."
    if second[delta] < 2 * second["delta_se"]:
        gap += " That gap could be chance."
    most, common = (ranking.loc[ranking[column].idxmax()] for column in ("wins", "frequency"))
    which = "it" if most["label"] == common["label"] else common["label"]
    return [
        gap,
        f"{most['label']} fits best for {most['wins']} of {n_subjects} subjects. If people differ "
        f"in their model, the protected exceedance probability that {which} is the most common "
        f"is {common['protected_exceedance']:.2f}.",
    ]


def _against_guessing(scores: pd.DataFrame, ranking: pd.DataFrame, method: Method) -> list[str]:
    if "over_guessing" not in ranking:
        return []
    best, gains = ranking.iloc[0], scores.groupby("subject", sort=False)["over_guessing"].max()
    if not best["over_guessing"] > 0:
        return ["NO MODEL IS BETTER THAN GUESSING."]
    said = [
        f"{best['label']} is {best['over_guessing']:,.1f} better than guessing in {method.name}."
    ]
    if len(guessers := gains.index[gains <= 0]):
        said.append(f"No model is better than guessing for subject {some(list(guessers))}.")
    return said


def _flags(
    model: Model[Any],
    label: str,
    subjects: Subjects[Any],
    records: Mapping[str, Mapping[str, Record]],
) -> list[str]:
    """The gravest flag that the model raises at its maximum, or in over 5% of its posterior."""
    raised: dict[str, list[str]] = {name: [] for name in model.flag_meanings}
    for subject, each in records.items():
        shares, data = each.get(label, {}), subjects[subject]
        if "parameters" in shares:
            shares = model.flags(model.space(data).values(shares["parameters"]), data)
        for name in raised:
            if np.mean(shares.get(name, 0)) > 0.05:
                raised[name].append(subject)
    return [
        f"Under {label}, {model.flag_meanings[name]} for {counted(len(names), 'subject')}: "
        f"{some(names)}."
        for name, names in raised.items()
        if names
    ][:1]


def _terms(models: Models) -> list[str]:
    free = dict.fromkeys(n for model in models.values() for n in getattr(model, "free_terms", ()))
    if not free or len(models) < 2:
        return []
    return [f"Free in every model that can use them and does not fix them: {', '.join(free)}."]


def _doubts(scores: pd.DataFrame) -> list[str]:
    def those(rows: "pd.Series[bool]") -> str:
        return some(
            [
                f"{label} for subject {subject}"
                for subject, label in scores.loc[rows, ["subject", "label"]].to_numpy()
            ],
            5,
        )

    said = []
    if "converged" in scores and not scores["converged"].all():
        said.append(
            f"NOT CONVERGED, so these scores may be wrong: {those(~scores['converged'])}. Run "
            "again with the default sampler and a larger --budget."
        )
    if "pareto_k_high" in scores and scores["pareto_k_high"].any():
        said.append(
            f"For {scores['pareto_k_high'].sum()} trials, Pareto k is over {MAX_PARETO_K}, so "
            "LOO is probably too optimistic for "
            f"{those(scores['pareto_k_high'] > 0)}. If the gaps are small, check them with "
            "--method evidence or cv."
        )
    if "cv_log_likelihood" in scores:
        held_out = scores["cv_log_likelihood"]
        usual = held_out.groupby(scores["subject"]).transform(
            "median"
        )  # A density's can be over 0.
        if (wild := held_out < usual - 2 * usual.abs() - 10).any():
            said.append(
                f"One half's estimates predict the other half very badly for {those(wild)}. "
                "That sways the sums more than the frequencies."
            )
    if "log_evidence_se" in scores and (loose := scores["log_evidence_se"] > 0.5).any():
        said.append(f"The log evidence has a standard error over 0.5 for {those(loose)}.")
    return said


def _search_doubts(ranking: pd.DataFrame) -> list[str]:
    if "search_se" not in ranking:
        return []
    close = ranking[(ranking["delta_aic"] < 2 * ranking["search_se"]) & (ranking["search_se"] > 1)]
    if close.empty:
        return []
    return [
        f"Searches found different maxima, so with another seed, {some(list(close['label']))} "
        "could come first. Raise --searches, or use --method evidence, which needs no maximum."
    ]


def _methods(scorer: Scorer, models: Models, best: str, data: Any) -> str:
    method = METHODS[scorer.method]
    scored = "" if scorer.observed == "both" else f" of the {scorer.observed}"
    said = [
        f"We compared {len(models)} models ({', '.join(models)}), fitted to each subject "
        f"separately, by {method.description}{scored}."
    ]
    if method.samples:
        said += [
            "Of the best:",
            methods.model_sentences(models[best], data),
            methods.sampler_sentences(scorer.sampler or Tempered()),
        ]
    else:
        said.append(
            f"The best was {models[best].describe(data)}. Each maximum came from repeated "
            "CMA-ES searches and a local refinement."
        )
    others = {type(model): model for model in models.values()}
    said += [
        f"Also compared, with any variants: {model.describe(data)}."
        for kind, model in others.items()
        if kind is not type(models[best])
    ]
    said.append(
        "Frequencies and protected exceedance probabilities are from random-effects model "
        "selection (Stephan, Penny, "
        "Daunizeau, Moran & Friston 2009; Rigoux, Stephan, Friston & Daunizeau 2014), computed by "
        "Monte Carlo, with the omnibus null taken over the models that were best for somebody or "
        "had an exceedance over 0.05."
    )
    said += _terms(models)
    return " ".join([*said, methods.software_sentence(current_versions(), scorer.seed)])
