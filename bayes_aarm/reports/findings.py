"""Paragraphs for a paper's results section, made from a study's own tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayes_aarm.core.subjects import counted, some

_WEAK_CONTRACTION = 0.25
_MOST_LISTED = 12


def _listed(items: Iterable[str]) -> str:
    return some(list(items), _MOST_LISTED)


def on_fit(adequacy: pd.DataFrame) -> str:
    n, flagged = adequacy["subject"].nunique(), adequacy[adequacy["flagged"]]
    if flagged.empty:
        return "No check found the model at odds with the data."
    counts = flagged.groupby(["check", "kind"])["subject"].nunique().sort_values(ascending=False)
    checks = [f"the {check} check on {kind}" for check, kind in counts.index]
    if n == 1:
        return f"The model failed {_listed(checks)}."
    failures = (f"{check} for {count}" for check, count in zip(checks, counts, strict=True))
    return (
        f"The model failed some check of fit for {flagged['subject'].nunique()} of {n} subjects "
        f"({_listed(failures)})."
    )


def _on_accuracy(curves: pd.DataFrame | None) -> list[str]:
    if curves is None or (rows := curves[curves["measure"] == "Accuracy"]).empty:
        return []
    gap = np.sqrt(np.mean((rows["observed"] - rows["predicted"]) ** 2))
    inside = rows["observed"].between(rows["q025"], rows["q975"]).sum()
    return [
        f"The model's learning curves differed from the observed accuracy by {gap:.3f} (root mean "
        f"square), and {inside} of {len(rows)} block means lay within its 95% intervals."
    ]


def _on_the_prior(rows: pd.DataFrame) -> list[str]:
    weak = rows["parameter"][rows["contraction"] < _WEAK_CONTRACTION]
    if weak.empty:
        return []
    return [f"The data barely narrowed the prior of {_listed(weak)}, so those values rest on it."]


def across_subjects(summary: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The quartiles of the converged subjects' posterior medians, and their median contraction."""
    groups = summary[summary["converged"]].groupby([*by, "parameter"], sort=False)
    medians = groups["median"]
    columns = {"n_subjects": groups.size(), "median": medians.median()}
    columns |= {"q25": medians.quantile(0.25), "q75": medians.quantile(0.75)}
    return pd.DataFrame(columns | {"contraction": groups["contraction"].median()}).reset_index()


def of_fits(label: str, tables: dict[str, pd.DataFrame]) -> str:
    status, summary = tables["convergence"], tables["summary"]
    n, settled = len(status), summary[summary["converged"].astype(bool)]
    if settled.empty:
        return "No fit converged, so there is nothing to report yet."
    adequacy = tables["adequacy"][tables["adequacy"]["subject"].isin(settled["subject"])]
    if settled["subject"].nunique() == 1:
        rows, what = settled, "Posterior medians, with central 95% intervals,"
        ends = rows[["q025", "q975"]].to_numpy()
    else:
        rows = across_subjects(summary, [])
        what, ends = "Across subjects, the median estimates, with quartiles,", rows[["q25", "q75"]]
    estimates = (
        f"{name} = {middle:.3g} ({low:.3g} to {high:.3g})"
        for name, middle, (low, high) in zip(
            rows["parameter"], rows["median"], np.asarray(ends), strict=True
        )
    )
    converged = int(status["converged"].sum())
    said = [f"The model {label} was fitted to {counted(n, 'subject')}."]
    if converged < n:
        said.append(
            f"{n - converged} did not converge or failed, and are left out of what follows."
        )
    said += [on_fit(adequacy), *_on_accuracy(tables.get("curves"))]
    said += [f"{what} were {_listed(estimates)}.", *_on_the_prior(rows)]
    if split := int((status["converged"] & (status["modes"] > 1)).sum()):
        said.append(f"For {counted(split, 'subject')}, the posterior had separate modes.")
    return " ".join(said)


def _evidence(log_factor: float, is_bound: bool) -> str:
    if np.isnan(log_factor):
        return ""
    factor = np.exp(min(abs(log_factor), 700))
    size = f"{float(f'{factor:.3g}'):,g}"
    if log_factor < 0:
        return f", Bayes factor {size} against an effect"
    return f", Bayes factor {'over ' if is_bound else ''}{size} for an effect"


def _on_contrasts(contrasts: pd.DataFrame) -> list[str]:
    """A sentence for each parameter and predictor."""
    said, shown = [], contrasts
    if len(contrasts) > _MOST_LISTED:
        shown = contrasts[(contrasts["hdi_low"] > 0) | (contrasts["hdi_high"] < 0)]
        said.append(f"The 95% HDIs of {len(shown)} of {len(contrasts)} contrasts excluded 0.")
        if len(shown) > _MOST_LISTED:
            return said
    for (parameter, predictor), rows in shown.groupby(["parameter", "predictor"], sort=False):
        effects = "; ".join(
            f"{r.mean:.2f} for {r.contrast} (95% HDI {r.hdi_low:.2f} to {r.hdi_high:.2f}"
            f"{_evidence(r.log_bayes_factor, r.bf_is_lower_bound)})"
            for r in rows.itertuples()
        )
        said.append(f"The effect of {predictor} on unconstrained {parameter} was {effects}.")
    return said


def of_group(label: str, n: int, converged: bool, tables: dict[str, pd.DataFrame]) -> str:
    if not converged:
        return "The fit did not converge, so there is nothing to report yet."
    means = tables["group"][tables["group"]["statistic"] == "mean"]
    typical = (
        f"{r.parameter} = {r.natural_median:.3g} ({r.natural_q025:.3g} to {r.natural_q975:.3g})"
        for r in means.itertuples()
    )
    said = [f"The model {label} was fitted to {n} people at once."]
    said += _on_contrasts(tables["contrasts"]) if len(tables["contrasts"]) else []
    said += [
        f"The median person had {_listed(typical)}, with 95% intervals.",
        *_on_the_prior(means),
    ]
    if "adequacy" in tables:
        said += [on_fit(tables["adequacy"]), *_on_accuracy(tables.get("curves"))]
    return " ".join(said)


def of_ranking(ranking: pd.DataFrame, delta: str, score: str, n: int, doubtful: bool) -> str:
    best, others = ranking.iloc[0], ranking.iloc[1:4]
    said = [
        f"Of {counted(len(ranking), 'model')}, {best['label']} was best by {score}, summed over "
        f"{counted(n, 'subject')}."
    ]
    if len(others):
        gaps = (
            f"{row['label']} by {row[delta]:,.1f}"
            + (f" (SE {row['delta_se']:,.1f})" if n > 1 else "")
            for row in others.to_dict("records")
        )
        said.append(f"It led {_listed(gaps)}.")
        if others[delta].iloc[0] < 2 * others["delta_se"].iloc[0]:
            said.append("The first of those gaps is under two standard errors.")
    if "wins" in ranking and n > 1 and len(others):
        said.append(
            f"It was the best model for {best['wins']} of them, with a protected exceedance "
            f"probability of {best['protected_exceedance']:.2f}."
        )
        if (commonest := ranking.loc[ranking["wins"].idxmax()])["wins"] > best["wins"]:
            said.append(
                f"{commonest['label']} was best for more: {commonest['wins']}, with a probability "
                f"of {commonest['protected_exceedance']:.2f}."
            )
    said += on_bic(ranking)
    return " ".join([*said, "Some scores are in doubt: see below."] if doubtful else said)


def on_bic(ranking: pd.DataFrame) -> list[str]:
    """A sentence, if BIC has another winner than AIC, by which `ranking` is sorted."""
    if "delta_bic" not in ranking or not ranking["delta_bic"].iloc[0] > 0:
        return []
    best, other = ranking.iloc[0], ranking.loc[ranking["delta_bic"].idxmin()]
    return [
        f"BIC disagrees with AIC: it prefers {other['label']}, by {best['delta_bic']:,.1f} over "
        f"{best['label']}."
    ]
