"""Parameter recovery over many simulated subjects or groups."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.files import natural_order
from bayes_aarm.inference.fitting import load_fit
from bayes_aarm.inference.sensitivity import WEAK_CONTRACTION
from bayes_aarm.reports.page import Picture, Section, Table, Verdict, saved
from recovery import loop, plots
from recovery.scores import accuracy

_DESIGN = ["trials", "fixation_rate"]
_VERDICTS = ("recoverable", "weakly informed", "not identified")
_RULE = (
    "A parameter is recoverable if true and recovered values correlate at 0.8 or more and the "
    "median contraction is at least 0.5, not identified if either is under 0.25, and otherwise "
    "weakly informed. Correlation, bias, RMSE and contraction are on the unconstrained scale. "
    "Typical replicates are those that converged and raised no flag."
)


def _undercovered(summary: pd.DataFrame, column: str, command: str) -> list[str]:
    names = ", ".join(summary[column][summary["coverage_high"] < 0.95].unique())
    said = (
        f"The 95% intervals of {names} cover the truth less often than they should. That is "
        f"expected where it lies in the prior's tails or on its edge. `aarm {command}` tests the "
        "sampler itself."
    )
    return [said] if names else []


def of_subjects(scored: loop.Scored) -> loop.Findings:
    scores = scored.table("scores").sort_values(_DESIGN, kind="stable", ignore_index=True)
    summary = _summarise(scores, list(scored.sources[0].model.flag_meanings))
    overall, swept = summary[summary["replicates"] == "all"], len(scored.sources) > 1
    names = sorted(scored.replicates, key=natural_order)
    fits = pd.concat([scored.replicates[name]["summary"] for name in names], ignore_index=True)
    each_fit = pd.concat([each["correlations"] for each in scored.replicates.values()])
    correlation = each_fit.groupby(level=0).mean()
    rows = [(a, b, correlation.loc[a, b]) for a, b in combinations(correlation.index, 2)]
    pairs = pd.DataFrame(rows, columns=["first", "second", "correlation"])
    pairs = pairs.sort_values("correlation", key=abs, ascending=False, ignore_index=True)
    shown = summary if swept else summary.drop(columns=_DESIGN)
    measures = ["parameter", "verdict", "correlation", "bias", "rmse", "coverage", "contraction"]
    return loop.Findings(
        _verdict(scored, overall, pairs),
        {"recovery": scores, "summary": fits, "recovery_summary": summary, "trade_offs": pairs},
        overall[_DESIGN + measures if swept else measures],
        [
            Section("Each parameter", [Table(shown, _RULE, latex="recovery_summary")]),
            Section("Figures", _figures(scored, scores, overall, correlation)),
        ],
        scored.methods(scored.sources),
    )


def _summarise(scores: pd.DataFrame, flags: list[str]) -> pd.DataFrame:
    """A row for each design and parameter, from all replicates and from the typical ones."""
    typical = scores["converged"] & ~scores[flags].any(axis=1)
    subsets = {"all": scores} | ({} if typical.all() else {"typical": scores[typical]})
    keys = [*_DESIGN, "parameter"]
    return pd.DataFrame(
        {"replicates": which, **dict(zip(keys, key, strict=True)), **_measures(rows)}
        for which, subset in subsets.items()
        for key, rows in subset.groupby(keys, sort=False, dropna=False)
    )


def _measures(rows: pd.DataFrame) -> dict[str, Any]:
    truth, mean = rows["truth_unconstrained"], rows["mean_unconstrained"]
    # With one true value there is no correlation, and contraction alone decides.
    correlation = truth.corr(mean) if len(rows) > 2 and truth.nunique() > 1 else np.nan
    found = accuracy(rows, mean - truth)
    weak = found["contraction"] < 0.5 or correlation < 0.8
    lost = found["contraction"] < 0.25 or correlation < 0.25
    verdict = _VERDICTS[int(weak) + int(lost)]
    return {"n": len(rows), "verdict": verdict, "correlation": correlation} | found


def _verdict(scored: loop.Scored, overall: pd.DataFrame, pairs: pd.DataFrame) -> Verdict:
    lines = []
    for (trials, rate), rows in overall.groupby(_DESIGN, dropna=False):
        named = rows.groupby("verdict")["parameter"].agg(", ".join)
        said = [f"{each.capitalize()}: {named[each]}." for each in _VERDICTS if each in named]
        where = [f"{trials} trials, {plots.tracking(rate)}."] if len(scored.sources) > 1 else []
        lines.append(" ".join(where + said))
    details = [*lines[:-1], *scored.census(), *_undercovered(overall, "parameter", "calibrate")]
    if strong := [f"{a} with {b} ({r:+.2f})" for a, b, r in pairs.to_numpy()[:5] if abs(r) >= 0.5]:
        details.append(f"These trade off within a posterior: {', '.join(strong)}.")
    if scored.n < 30:
        details.append(f"With {scored.n} replicates, these verdicts are rough.")
    return Verdict(not scored.unsettled, lines[-1], details)


def _figures(
    scored: loop.Scored, scores: pd.DataFrame, overall: pd.DataFrame, correlation: pd.DataFrame
) -> list[Picture]:
    model, folder, pictures, at = scored.sources[0].model, scored.folder, [], ""
    space = max((each.example.space for each in scored.sources), key=lambda s: len(s.names))
    *_, ((trials, rate), richest) = scores.groupby(_DESIGN, dropna=False)

    def add(name: str, figure: Any, caption: str) -> None:
        pictures.append(saved(figure, folder / name, caption))

    if len(scored.sources) > 1:
        at = f" At {trials} trials, {plots.tracking(rate)}."
        caption = "Error against the design, with its standard error. Lower is better."
        add("sweep", plots.sweep_plot(overall, space), f"{caption} See recovery_summary.csv.")
    shown = richest, space, list(model.flag_meanings)
    caption = f"True against recovered values, with 95% HDIs.{at} See recovery.csv."
    add("recovered", plots.recovered_plot(*shown), caption)
    caption = f"Good recovery lies to the right, and mostly within 2 of z = 0.{at}"
    add("contraction", plots.contraction_plot(*shown), caption)
    caption = "Correlations within a posterior, averaged over replicates."
    add("trade_offs", plots.trade_off_plot(correlation, space), caption)
    cells = ((source, k + 1) for k in range(scored.n) for source in scored.sources)
    source, number = next((s, k) for s, k in cells if s.name(k) in scored.replicates)
    fit, truth = load_fit(folder / source.path(number), model=model), source.simulate(number).truth
    add("corner", fit.plot_corner(truth.parameters), "One replicate, as an example.")
    return pictures


def of_groups(scored: loop.Scored) -> loop.Findings:
    (source,), scores, people = scored.sources, scored.table("scores"), _people(scored)
    summary = pd.DataFrame(
        {"quantity": name, "truth": rows["truth"].mean()}
        | accuracy(rows, rows["mean"] - rows["truth"])
        for name, rows in scores.groupby("quantity", sort=False)
    )
    details = [*scored.census(), *_undercovered(summary, "quantity", "calibrate-group")]
    if weak := list(summary["quantity"][summary["contraction"] < WEAK_CONTRACTION]):
        details.append(f"This design barely informs {', '.join(weak)}.")
    if source.separate:
        ratios = ", ".join(f"{row.parameter} {row.ratio:.2f}" for row in people.itertuples())
        settled = sum(each["separate_converged"] for each in scored.replicates.values())
        details.append(
            f"The error of people's estimates, as a share of that of separate fits: {ratios}. "
            f"{settled} of {source.experiment.people * len(scored.replicates)} of those converged."
        )
    headline = (
        f"Over {len(scored.replicates)} simulated groups, {scores['covered'].mean():.0%} of the "
        "95% intervals of the group's quantities held the truth."
    )
    caption = "Each group's mean and 95% HDI, sorted. The line is the truth."
    figure = saved(plots.interval_plot(scores), scored.folder / "recovered", caption)
    return loop.Findings(
        Verdict(not scored.unsettled, headline, details),
        {"recovery": scores, "recovery_summary": summary, "recovery_people": people},
        summary.drop(columns=["coverage_low", "coverage_high", "rmse_se"]),
        [
            Section("The group", [Table(summary, "On the unconstrained scale."), figure]),
            Section("The people", [Table(people, "The error of posterior means, unconstrained.")]),
        ],
        scored.methods([source]),
    )


def _people(scored: loop.Scored) -> pd.DataFrame:
    """The error of people's posterior means. Standard errors are across the groups."""
    pooled = scored.table("hierarchical")
    table = {"rmse": np.sqrt(pooled.mean())}
    if scored.sources[0].separate:
        alone = scored.table("separate")
        ratio = pooled.mean() / alone.mean()
        error = (pooled - ratio * alone).sem() / alone.mean()  # By the delta method.
        table["rmse_separate"] = np.sqrt(alone.mean())
        table |= {"ratio": np.sqrt(ratio), "ratio_se": error / (2 * np.sqrt(ratio))}
    return pd.DataFrame(table).rename_axis("parameter").reset_index()
