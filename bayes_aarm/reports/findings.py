"""Paragraphs for a paper's results section, made from a study's own tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.files import natural_order
from bayes_aarm.core.parameters import Parameter
from bayes_aarm.core.subjects import counted, listed, some
from bayes_aarm.core.transforms import Log
from bayes_aarm.inference import adequacy
from bayes_aarm.inference.sensitivity import WEAK_CONTRACTION
from bayes_aarm.pooling.kinds_of_people import GUESSING, OUTLIER
from bayes_aarm.pooling.population import GroupModel
from bayes_aarm.pooling.predictors import Predictor

Tables = Mapping[str, pd.DataFrame]
_DID = {GUESSING: "guessed", OUTLIER: "were outliers"}
_MOST_LISTED = 12


def _listed(items: Iterable[str]) -> str:
    return some(list(items), _MOST_LISTED)


def on_fit(table: pd.DataFrame) -> str:
    n, flagged = table["subject"].nunique(), table[table["flagged"]]
    if flagged.empty:
        checked, others = adequacy.kinds(table)
        said = [f"No check of the {listed(checked)} found the model at odds with the data."] * bool(
            checked
        )
        return " ".join(said + [f"The fit to the {listed(others)} was not checked."] * bool(others))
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
    weak = rows["parameter"][rows["contraction"] < WEAK_CONTRACTION]
    if weak.empty:
        return []
    return [f"The data barely narrowed the prior of {_listed(weak)}, so those values rest on it."]


def across_subjects(summary: pd.DataFrame, by_condition: bool = False) -> pd.DataFrame:
    """The quartiles of the converged subjects' posterior medians, and their median contraction."""
    settled, by = summary[summary["converged"]], ["condition"] * by_condition
    if by_condition:
        settled = settled.iloc[
            sorted(range(len(settled)), key=[*map(natural_order, settled["condition"])].__getitem__)
        ]
    groups = settled.groupby([*by, "parameter"], sort=False)
    medians = groups["median"]
    columns = {"n_subjects": groups.size(), "median": medians.median()}
    columns |= {"q25": medians.quantile(0.25), "q75": medians.quantile(0.75)}
    return pd.DataFrame(columns | {"contraction": groups["contraction"].median()}).reset_index()


def of_fits(label: str, tables: dict[str, pd.DataFrame]) -> str:
    status, summary = tables["convergence"], tables["summary"]
    n, settled = len(status), summary[summary["converged"].astype(bool)]
    if settled.empty:
        return "No fit converged, so there is nothing to report yet."
    if settled["subject"].nunique() == 1:
        rows, what = settled, "Posterior medians, with central 95% intervals,"
        ends = rows[["q025", "q975"]].to_numpy()
    else:
        rows = across_subjects(summary)
        what, ends = "Across subjects, the median estimates, with quartiles,", rows[["q25", "q75"]]
    values = (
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
    if (checks := tables.get("adequacy")) is not None:
        said.append(on_fit(checks[checks["subject"].isin(settled["subject"])]))
    said += _on_accuracy(tables.get("curves"))
    said += [f"{what} were {_listed(values)}.", *_on_the_prior(rows)]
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


def _named(column: str, p: Parameter) -> str:
    return f"{p.meaning} ({column})" if p.meaning else column


def _difference(row: Any, p: Parameter, predictor: Predictor | None) -> str:
    """A row of `contrasts.csv` as a clause. It is a ratio wherever the scale is logarithmic."""
    ratio = p.is_shares or p.scale == Log()
    size, low, high = (
        f"{np.exp(v) if ratio else v:.3g}" for v in (row.mean, row.hdi_low, row.hdi_high)
    )
    scale = p.scale.describe(row.parameter)
    amount = f"a factor of {size}" if ratio else size + f" in {scale}" * (scale != row.parameter)
    if predictor is None:
        said = f"showed an interaction of {row.predictor}, {row.contrast}, of {amount}"
    elif not predictor.levels:
        said = f"changed by {amount} for every {predictor.unit:.3g} (one sd) of {predictor.name}"
    else:
        pair = next(levels for label, _, levels in predictor.comparisons() if label == row.contrast)
        base, other = (f"{predictor.name} {predictor.levels[k]}" for k in pair)
        said = f"was {size} times as large for {other} as for {base}"
        said = said if ratio else f"changed by {amount} from {base} to {other}"
    evidence = _evidence(row.log_bayes_factor, row.bf_is_lower_bound)
    doubt = f", which rests on subject {row.rests_on}" if row.rests_on else ""
    return f"{said} (95% HDI {low} to {high}{evidence}){doubt}"


def on_contrasts(joint: GroupModel, contrasts: pd.DataFrame) -> Iterator[str]:
    """A sentence for each contrast, or among many, for each whose interval excludes 0."""
    shown = contrasts
    predictors = {(p.name, c[0]): p for p in joint.predictors for c in p.comparisons()}
    if len(contrasts) > _MOST_LISTED:
        shown = contrasts[(contrasts["hdi_low"] > 0) | (contrasts["hdi_high"] < 0)]
        yield f"The 95% HDIs of {len(shown)} of {len(contrasts)} contrasts excluded 0."
    for column, rows in (
        shown.groupby("parameter", sort=False) if len(shown) <= _MOST_LISTED else ()
    ):
        p = joint.space.owners[str(column)]
        name = _named(str(column), p)
        subject = name[0].upper() + name[1:] if p.meaning else f"The parameter {name}"
        for k, row in enumerate(rows.itertuples()):
            said = _difference(row, p, predictors.get((row.predictor, row.contrast)))
            yield f"{'It' if k else subject} {said}."


def _percent(row: Any) -> str:
    return f"{row['mean']:.0%} ({row['q025']:.0%} to {row['q975']:.0%})"


def _on_classes(tables: Tables) -> Iterator[str]:
    if (shares := tables.get("shares")) is None:
        return
    everyone = shares[shares["condition"] == ""].to_dict("records")
    counts = tables["classes"].groupby("class", sort=False)["probability"].sum()
    several = "exceedance" in shares
    names = {n: _DID.get(n, f"followed {n if several else 'the model'}") for n in counts.index}
    numbers = [f"{n:.1f} {names[name]}" for name, n in counts.items()]
    yield f"Of these people, an estimated {listed(numbers)}."
    sizes = [f"{_percent(r)} {names[r['class']]}" for r in everyone]
    yield (
        f"In the population, {listed(sizes)}, with 95% intervals. The prior keeps each of these "
        "shares above 0."
    )
    if several:
        best = max(everyone, key=lambda row: np.nan_to_num(row["exceedance"]))
        yield f"{best['class']} was the commonest model with probability {best['exceedance']:.2f}."
    if (rows := tables.get("share_contrasts")) is not None:
        clear = rows[(rows["q025"] > 0) | (rows["q975"] < 0)].to_dict("records")
        for r in clear[:_MOST_LISTED]:
            yield (
                f"The share who {names[r['class']]} differed by {_percent(r)} for {r['condition']} "
                f"less {r['against']}{_evidence(r['log_bayes_factor'], False)}."
            )
        if not clear:
            tested = " or ".join(names[name] for name in rows["class"].unique())
            yield (
                f"The share who {tested} did not clearly differ between conditions, since every "
                "95% interval for a difference included 0."
            )


def of_group(parts: Sequence[tuple[GroupModel, Tables]], converged: bool, tables: Tables) -> str:
    """`parts` has each model that people may follow, with its own tables."""
    if not converged:
        return "The fit did not converge, so there is nothing to report yet."
    first, several = parts[0][0], len(parts) > 1
    fitted = f"The models {listed(list(first.strategies))} were" * several
    fitted = fitted or f"The model {first.label} was"
    said = [f"{fitted} fitted to {len(first.subjects)} people at once."]
    for label, (joint, own) in zip(first.strategies, parts, strict=True):
        means = own["group"][own["group"]["statistic"] == "mean"]
        typical = (
            f"{r.parameter} = {r.natural_median:.3g} ({r.natural_q025:.3g} to {r.natural_q975:.3g})"
            for r in means.itertuples()
        )
        said += [f"The next results are for the people who followed {label}."] * several
        said += on_contrasts(joint, own["contrasts"])
        said += [f"The median person had {_listed(typical)}, with 95% intervals."]
        said += _on_the_prior(means)
    said += _on_classes(tables)
    if "adequacy" in tables:
        said += [on_fit(tables["adequacy"]), *_on_accuracy(tables.get("curves"))]
    return " ".join(said)
