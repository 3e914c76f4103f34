"""The influence-map analysis of a whole study, behind `aarm decoy-map`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.data import Counts
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import counted
from bayes_aarm.decoy import influence
from bayes_aarm.decoy.choices import Choices, D
from bayes_aarm.decoy.model import Decoy
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.plots import style
from bayes_aarm.plots.maps import effects_plot, maps_plot
from bayes_aarm.reports import methods
from bayes_aarm.reports.group import Results, failure_lines
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.studies.fits import check_subjects
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.workers import Workers
from samplers.base.errors import InputError
from samplers.base.target import Array

_SHARE = "Share of trials with A above B"
_PER_PAGE = 32


class _View(NamedTuple):
    """Maps and effects of some of the trials, observed or predicted."""

    raw: Array
    maps: Array
    effects: pd.DataFrame


def _raw_maps(people: list[Choices], counts: list[Counts]) -> Array:
    return np.array([influence.cell_shares(*pair) for pair in zip(people, counts, strict=True)])


def _view(people: list[Choices], counts: list[Counts], on_grid: bool) -> _View:
    raw = _raw_maps(people, counts)
    if on_grid:
        maps = influence.smoothed(raw)
        return _View(raw, maps, influence.box_effects(maps))
    return _View(
        raw,
        raw,
        pd.DataFrame(influence.trial_effects(*pair) for pair in zip(people, counts, strict=True)),
    )


def _predict(model: Model[Any], data: Choices, scorer: Scorer, place: Workplace) -> Array:
    estimates = scorer.score(model, data, threads=place.threads)["parameters"]
    ahead = model.predictions(model.space(data).values(estimates), data)["p_a_above_b"][0]
    return np.where(influence.oriented(data)[1], 1 - ahead, ahead)


def _by_speed(data: Choices, fast: bool) -> Counts:
    rt = np.full(len(data), np.nan) if data.rt is None else data.rt
    median = np.nanmedian(rt) if np.isfinite(rt).any() else np.nan
    chosen = rt <= median if fast else rt > median
    return Counts(*(part & chosen for part in data.a_above_b))


def decoy_map(
    subjects: Mapping[str, Choices],
    out: str | Path | None = None,
    *,
    model: Model[Any] | None = None,
    seed: int = 0,
    workers: Workers | None = None,
) -> Results:
    """Influence maps and decoy effects, observed and as a model predicts them.

    Predictions are at each subject's maximum-likelihood estimates, by default of adaptive gain.
    """
    model = model or Decoy()
    subjects = check_subjects(subjects, [model])
    scorer = Scorer(seed=seed, searches=8)
    if not all(isinstance(data, Choices) for data in subjects.values()):
        raise InputError(
            f"Influence maps are for decoy choices, and {model.name} is not a model of them."
        )
    oriented = [influence.oriented(data) for data in subjects.values()]
    people, swapped = [data for data, _ in oriented], sum(int(s.sum()) for _, s in oriented)
    observed = [data.a_above_b for data in people]
    raw = _raw_maps(people, observed)
    if np.isnan(raw).all():
        raise InputError(
            "No trial has both a decoy and an order between A and B, so there is nothing to map."
        )
    obstacle = influence.fits_the_grid(people, raw)
    with Study("decoy-map", out, workers, subjects=subjects, model=model, seed=seed) as study:
        jobs = (
            Job(name, partial(_predict, model, data, scorer)) for name, data in subjects.items()
        )
        ahead, failed, folder = dict(study.run(jobs)), study.failed, study.folder
        predicted = [
            Counts(np.zeros(len(told)), told & False)
            if name in failed
            else Counts(told * ahead[name], told)
            for name, (_, told) in zip(subjects, observed, strict=True)
        ]
        counts = {"observed": observed, "predicted": predicted}
        if any(data.rt is not None and np.isfinite(data.rt).any() for data in people):
            counts |= {
                "fast": [_by_speed(data, True) for data in people],
                "slow": [_by_speed(data, False) for data in people],
            }
        views = {name: _view(people, each, obstacle is None) for name, each in counts.items()}

        tables = _tables(list(subjects), views, obstacle is None)
        notes = _findings(tables, obstacle, "fast" in views)
        if swapped:
            notes.append(
                "Here A is the option that is better on attribute 1, so a and b traded names on "
                f"{swapped:,} trials."
            )
        notes += [*failure_lines(failed, "The fit of subject"), *subjects.warnings, *subjects.notes]
        found = ", ".join(
            f"{row.effect} {row.mean:+.3f}" + (f" (t = {row.t:.2f})" if row.df > 0 else "")
            for row in tables["effects"].itertuples()
        )
        verdict = Verdict(
            not failed,
            f"Decoy effects over {counted(len(people), 'subject')}: "
            f"{found or 'none can be computed'}.",
            notes,
        )
        results = Results(verdict, tables, failed, highlights=tables["effects"])
        targets = np.median(np.concatenate([data.options[:, :D] for data in people]), axis=0)
        said = (
            "A cell holds the share of trials with the decoy there on which A was ranked above B. "
            + (
                "Empty cells took the group's mean, and each map was smoothed by a 3 × 3 box. "
                if obstacle is None
                else ""
            )
            + f"Predictions are from maximum-likelihood fits of {model.describe(people[0])}. "
            + methods.software_sentence(current_versions(), seed)
        )
        sections = [
            *_sections(list(subjects), views, tables, targets, folder),
            Section("Methods", [said]),
        ]
        return results.write(folder, "decoy-map", "Decoy influence", sections)


def _tables(ids: list[str], views: dict[str, _View], on_grid: bool) -> dict[str, pd.DataFrame]:
    observed = views["observed"]
    effects = influence.t_tests(observed.effects)
    for name in list(views)[1:]:
        effects[f"mean_{name}"] = effects["effect"].map(views[name].effects.mean())
    steps = (np.arange(influence.SIZE) + 1) / influence.SIZE
    cells = pd.MultiIndex.from_product([ids, steps, steps], names=["subject", "d_1", "d_2"])
    tables = {
        "effects": effects,
        "subject_effects": observed.effects[list(effects["effect"])]
        .set_axis(pd.Index(ids, name="subject"))
        .reset_index(),
        "correlations": observed.effects[list(effects["effect"])]
        .corr()
        .rename_axis("effect")
        .reset_index(),
        "maps": pd.DataFrame(
            {name: view.raw.ravel() for name, view in views.items()}, cells
        ).reset_index(),
    }
    if on_grid and len(ids) > 2:
        explained = {
            name: influence.components(observed.maps, name == "centred").explained
            for name in ("uncentred", "centred")
        }
        tables["svd"] = (
            pd.DataFrame(explained)
            .head(10)
            .rename(lambda n: n + 1)
            .rename_axis("component")
            .reset_index()
        )
    return tables


def _findings(tables: dict[str, pd.DataFrame], obstacle: str | None, timed: bool) -> list[str]:
    said = []
    if obstacle:
        said.append(
            f"This design does not fill the paper's grid: {obstacle}. So maps are not smoothed, "
            "there is no SVD, "
            "and effects come from where each trial's decoy lies relative to A and B, not from "
            "the paper's boxes."
        )
    if missing := [
        name for name in influence.BOXES if name not in set(tables["effects"]["effect"])
    ]:
        said.append(
            "Not computed, for lack of such decoys aimed at each option of the same pair: "
            f"{', '.join(missing)}."
        )
    if "svd" in tables:
        first = tables["svd"].iloc[0]
        said.append(
            f"The first component of the maps explains {first['uncentred']:.1%}, but it is "
            "mostly each person's "
            f"overall lean to A or B. With that removed, the first explains {first['centred']:.1%}."
        )
    if not timed:
        said.append("There are no response times (column rt), so there is no split by speed.")
    return said


def _sections(
    ids: list[str],
    views: dict[str, _View],
    tables: dict[str, pd.DataFrame],
    targets: Array,
    folder: Path,
) -> list[Section]:
    def shown(name: str, figure: Any, caption: str) -> Any:
        return picture(style.save(figure, folder / name), caption)

    def group(*names: str) -> Any:
        return maps_plot(
            {name.capitalize(): influence.group_mean(views[name].maps) for name in names},
            targets,
            _SHARE,
        )

    effects: list[Any] = [
        Table(tables["effects"]),
        Table(tables["correlations"], "Correlations across subjects."),
    ]
    if len(tables["effects"]):
        figure = effects_plot({name: view.effects for name, view in views.items()})
        effects.append(
            shown("effects", figure, "Dots are subjects. Bars are 95% intervals of the mean.")
        )
    sections = [
        Section(
            "The group's map",
            [
                shown(
                    "map",
                    group("observed", "predicted"),
                    "White is the mean of the maps. Grey cells have no trials.",
                )
            ],
        ),
        Section("Effects", effects),
    ]
    if "fast" in views:
        sections.append(
            Section(
                "By response time",
                [shown("map_by_rt", group("fast", "slow"), "Split at each subject's median.")],
            )
        )
    if "svd" in tables:
        patterns = {
            f"{name.capitalize()} {n + 1}: {found.explained[n]:.1%}": found.maps[n]
            for name in ("uncentred", "centred")
            for found in [influence.components(views["observed"].maps, name == "centred")]
            for n in range(3)
        }
        sections.append(
            Section(
                "Components",
                [
                    shown(
                        "svd",
                        maps_plot(patterns, targets, "Weight", columns=3, centre=0),
                        "The SVD of subjects' maps.",
                    )
                ],
            )
        )
    leans = influence.group_mean(views["observed"].maps.reshape(len(ids), -1).T)
    for page, first in enumerate(range(0, len(ids), _PER_PAGE), 1):
        maps = {
            style.literal(f"{ids[n]} {name}"): views[name].maps[n] - leans[n]
            for n in range(first, min(first + _PER_PAGE, len(ids)))
            for name in ("observed", "predicted")
        }
        figure = maps_plot(maps, targets, f"{_SHARE}, less own mean", columns=8, centre=0, size=1.3)
        title = f"Subjects {ids[first]} to {ids[first : first + _PER_PAGE][-1]}"
        sections.append(
            Section(title, [shown(f"figures/subject_maps_{page}", figure, title)], f"page-{page}")
        )
    return sections
