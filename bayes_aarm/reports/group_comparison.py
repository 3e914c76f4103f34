"""The tables, figure and page of a comparison of groups' models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.subjects import some
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.inference.result import MAX_NOISE
from bayes_aarm.plots import style
from bayes_aarm.plots.groups import left_out_plot
from bayes_aarm.pooling.structure import GroupModel
from bayes_aarm.reports import findings, group_methods, methods
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results, failure_lines
from samplers.analysis.pareto import MAX_PARETO_K
from samplers.hierarchy import Hierarchical

_TITLE = "Comparison by leaving out one person at a time"
_SMALL_GAP = 4
_FEW_PEOPLE = 20
_CAPTION = (
    "elpd is the log probability of each person's data under the fit to all the others, summed. "
    "delta_elpd is the distance from the best, with its standard error across people. unreliable "
    "counts the people whose score cannot be trusted."
)


def report_group_comparison(
    structures: Mapping[str, GroupModel],
    records: Mapping[str, Mapping[str, Any]],
    failed: dict[str, str],
    notes: Sequence[str],
    sampler: Hierarchical,
    seed: int,
    folder: Path,
) -> Results:
    failures = failure_lines(failed, "The fit of")
    if not records:
        verdict = Verdict(False, "Every fit failed, so nothing is ranked.", failures)
        return Results(verdict, {}, failed, False).write(folder, "compare-groups", _TITLE, [])
    scores = pd.DataFrame(
        {"subject": subject, "label": label, **own}
        for label, record in records.items()
        for subject, own in record["people"].items()
    )
    smooth = scores["refitted"] | (scores["pareto_k"] <= MAX_PARETO_K)
    scores["reliable"] = smooth & (scores["noise"] <= MAX_NOISE) & scores["converged"]
    ranking = _ranking(scores)
    best, n_people = ranking["label"].iloc[0], scores["subject"].nunique()
    doubts = _doubts(scores, smooth)
    cautions = dict.fromkeys(line for record in records.values() for line in record["cautions"])
    verdict = Verdict(
        not failed and not doubts,
        f"Best at predicting a left-out person, over {n_people} people: {best}.",
        [*_findings(ranking, n_people), *doubts, *failures, *cautions, *notes],
    )
    tables = {"comparison": scores, "ranking": ranking}
    results = Results(verdict, tables, failed, bool(scores["converged"].all()), ranking)
    figure = picture(style.save(left_out_plot(ranking), folder / "totals"), "Nearer 0 is better.")
    people = structures[best].people.values()
    paragraph = [
        methods.data_sentences([data.overview() for data in people], notes),
        f"We compared {len(records)} hierarchical models ({' | '.join(records)}) by leaving out "
        "one person at a time. That person's parameters were integrated out by importance "
        "sampling under each draw of the group, and the draws were reweighted by Pareto smoothing "
        "(Vehtari, Simpson, Gelman, Yao & Gabry 2024).",
        f"Of {(scores['pareto_k'] > MAX_PARETO_K).sum()} scores with a Pareto k over "
        f"{MAX_PARETO_K}, {scores['refitted'].sum()} were replaced by a fit without that person.",
        "Of the best:",
        group_methods.model_sentences(structures[best]),
        group_methods.sampler_sentences(sampler),
        methods.software_sentence(current_versions(), seed),
    ]
    priors = pd.DataFrame(
        {"label": label, "priors": "; ".join(structures[label].describe())} for label in records
    )
    sections = [
        Section("Ranking", [Table(ranking, _CAPTION, latex="ranking"), figure]),
        Section("Each person", [Table(scores)], "people"),
        Section("Methods", [" ".join(paragraph), Table(priors, latex="priors")]),
    ]
    score = "the log probability of a left-out person's data"
    found = findings.of_ranking(ranking, "delta_elpd", score, n_people, not verdict.good)
    return results.write(folder, "compare-groups", _TITLE, sections, found)


def _ranking(scores: pd.DataFrame) -> pd.DataFrame:
    """A score that is missing leaves its candidate without a sum, and last."""
    elpd = scores.pivot(index="subject", columns="label", values="elpd")
    totals, root = elpd.sum(skipna=False), np.sqrt(len(elpd))
    behind = elpd.rsub(elpd[totals.fillna(-np.inf).idxmax()], axis=0)
    by_label = scores.assign(unreliable=~scores["reliable"]).groupby("label")
    columns = {
        "elpd": totals,
        "elpd_se": elpd.std(skipna=False) * root,
        "delta_elpd": behind.sum(skipna=False),
        "delta_se": behind.std(skipna=False) * root,
        "pareto_k_max": by_label["pareto_k"].max(),
        "refitted": by_label["refitted"].sum(),
        "unreliable": by_label["unreliable"].sum(),
        "converged": by_label["converged"].all(),
    }
    return pd.DataFrame(columns).sort_values("delta_elpd", kind="stable").reset_index()


def _findings(ranking: pd.DataFrame, n_people: int) -> list[str]:
    if len(ranking) < 2:
        return []
    label, delta, error = ranking.iloc[1][["label", "delta_elpd", "delta_se"]]
    said = [f"Next is {label}, {delta:,.1f} behind (standard error across people {error:,.1f})."]
    if delta < _SMALL_GAP:
        said.append(f"Under {_SMALL_GAP}, a gap is too small to choose by.")
    elif delta < 2 * error:
        said.append("That gap could be chance.")
    if n_people < _FEW_PEOPLE:
        said.append(f"With {n_people} people, the standard errors are themselves rough.")
    return said


def _doubts(scores: pd.DataFrame, smooth: pd.Series) -> list[str]:
    def those(rows: pd.Series) -> str:
        pairs = scores.loc[rows, ["subject", "label"]].to_numpy()
        return some([f"subject {subject} under {label}" for subject, label in pairs], 5)

    said = []
    if unsettled := list(scores.loc[~scores["converged"], "label"].unique()):
        said.append(
            f"NOT CONVERGED, in the fit or a refit, so these scores may be wrong: "
            f"{some(unsettled)}. Run again with a larger --budget."
        )
    if not smooth.all():
        said.append(
            f"UNRELIABLE: Pareto k is over {MAX_PARETO_K}, and there was no refit, for "
            f"{those(~smooth)}. Those scores are probably too high. Run again without --max-refits."
        )
    if (noisy := smooth & ~(scores["noise"] <= MAX_NOISE)).any():
        said.append(
            f"UNRELIABLE: too few draws carry the score of {those(noisy)}. Those scores are "
            "probably too low."
        )
    return said
