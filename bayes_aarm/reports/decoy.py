"""The tables, figures and page of a study's influence maps and decoy effects."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import Subjects, counted
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.plots import maps, style
from bayes_aarm.reports import methods
from bayes_aarm.reports.page import Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.effects import DESIGNS, describe
from bayes_aarm.tasks.decoy.views import Analysis, View

_SHARE = "Share of trials with A above B"
_SHIFT = "A's share, less that without a decoy"
_PER_PAGE = 32


def report_decoys(
    subjects: Subjects[Any],
    analysis: Analysis,
    views: dict[str, View],
    model: Model[Any],
    seed: int,
    failed: dict[str, str],
    folder: Path,
) -> Results:
    tables = _tables(list(subjects), views, analysis)
    design = _design(analysis)
    notes = [*design, *_findings(tables, analysis, "fast" in views)]
    notes += [*failure_lines(failed, "The fit of subject"), *subjects.warnings, *subjects.notes]
    found = [f"{row['effect']} {describe(row)}" for row in tables["effects"].to_dict("records")]
    headline = f"Decoy effects, with 95% intervals: {', '.join(found)}."
    verdict = Verdict(
        bool(found) and not failed, headline if found else "No decoy effect can be computed.", notes
    )
    said = [
        methods.data_sentences([data.overview() for data in subjects.values()], notes),
        "A cell holds the share of trials with the decoy there on which A was ranked above B.",
    ]
    if analysis.on_grid:
        said.append("Empty cells took the group's mean, and each map was smoothed by a 3 × 3 box.")
    described = model.describe(analysis.trials.people[0])
    said += [
        "An effect is A's share with a kind of decoy aimed at A, less that with it aimed at B.",
        *design,
        f"Predictions are from maximum-likelihood fits of {described}.",
        methods.software_sentence(current_versions(), seed),
    ]
    sections = _sections(list(subjects), views, tables, analysis, folder)
    results = Results(verdict, tables, failed, highlights=tables["effects"])
    return results.write(
        folder, "decoy-map", "Decoy influence", [*sections, Section("Methods", [" ".join(said)])]
    )


def _tables(ids: list[str], views: dict[str, View], analysis: Analysis) -> dict[str, pd.DataFrame]:
    observed = views["observed"]
    effects, own = observed.table(), observed.by_subject()
    for place, name in enumerate(list(views)[1:], list(effects).index("low")):
        means = views[name].table().set_index("effect")["mean"]
        effects.insert(place, f"mean_{name}", effects["effect"].map(means))
    steps = (np.arange(influence.SIZE) + 1) / influence.SIZE
    cells = pd.MultiIndex.from_product([ids, steps, steps], names=["subject", "d_1", "d_2"])
    shares = pd.DataFrame({name: view.raw.ravel() for name, view in views.items()}, cells)
    tables = {
        "effects": effects.assign(design=effects["effect"].map(analysis.designs)),
        "subject_effects": own.set_axis(pd.Index(ids, name="subject")).reset_index(
            allow_duplicates=True
        ),
        "correlations": own.corr().rename_axis("effect").reset_index(allow_duplicates=True),
        "maps": shares.reset_index(),
    }
    if analysis.on_grid and len(ids) > 2:
        explained = {
            name: influence.components(observed.maps, name == "centred").explained
            for name in ("uncentred", "centred")
        }
        table = pd.DataFrame(explained).head(10).rename(lambda n: n + 1)
        tables["svd"] = table.rename_axis("component").reset_index()
    return tables


def _design(analysis: Analysis) -> list[str]:
    effects = defaultdict(list)
    for name, design in analysis.designs.items():
        if design:
            effects[design].append(name)
    said = [f"The design for {', '.join(names)} is {DESIGNS[d]}." for d, names in effects.items()]
    if analysis.trials.labelled:
        said.append("Decoys are classed by the file's effect and target columns.")
    elif not analysis.on_grid:
        said.append("Decoys are classed by where they lie relative to A and B.")
    if analysis.relative:
        said.append(
            "A and B vary, so maps place each decoy relative to its own pair, with any beyond the "
            "edge in the edge's cells."
        )
    if analysis.subtracts:
        said.append("Maps subtract each person's share for the same pair without a decoy.")
    return said


def _findings(tables: dict[str, pd.DataFrame], analysis: Analysis, timed: bool) -> list[str]:
    trials = analysis.trials
    said = [
        f"No {name} effect is computed: {trials.lacking(name)}."
        for name, design in analysis.designs.items()
        if design is None
    ]
    if analysis.relative and not analysis.subtracts:
        said.append(
            "WARNING: there is no baseline of trials without a decoy, so a cell of the map also "
            "shows which pairs fell in it. Read the effects, which compare like pairs, "
            "and not the map."
        )
    if analysis.unplaced:
        said.append(
            f"Maps leave out {counted(analysis.unplaced, 'trial')} on which "
            "A and B do not trade off."
        )
    if analysis.obstacle:
        said.append(
            f"Maps are not smoothed and there is no SVD, as this is not the paper's grid: "
            f"{analysis.obstacle}."
        )
    if swapped := int(trials.swapped.sum()):
        said.append(
            "Here A is the option that is better on attribute 1, so a and b traded names on "
            f"{swapped:,} trials."
        )
    if "svd" in tables:
        first = tables["svd"].iloc[0]
        said.append(
            f"The first component of the maps explains {first['uncentred']:.1%}, but it is mostly "
            "each person's overall lean to A or B. With that removed, the first explains "
            f"{first['centred']:.1%}."
        )
    if not timed:
        said.append("There are no response times (column rt), so there is no split by speed.")
    return said


def _sections(
    ids: list[str],
    views: dict[str, View],
    tables: dict[str, pd.DataFrame],
    analysis: Analysis,
    folder: Path,
) -> list[Section]:
    targets, meaning = analysis.targets, _SHIFT if analysis.subtracts else _SHARE
    white = "no shift" if analysis.subtracts else "the mean of the maps"
    place = "relative to the pair" if analysis.relative else ""
    maps_plot = partial(maps.maps_plot, place=place)

    def shown(name: str, figure: Any, caption: str) -> Any:
        return picture(style.save(figure, folder / name), caption)

    def group(*names: str) -> Any:
        return maps_plot(
            {name.capitalize(): influence.group_mean(views[name].maps) for name in names},
            targets,
            meaning,
            centre=0 if analysis.subtracts else None,
            share=not analysis.subtracts,
        )

    effects: list[Any] = [Table(tables["effects"], latex="effects")]
    if tables["correlations"].drop(columns="effect").notna().any(axis=None):
        effects.append(
            Table(
                tables["correlations"],
                "Correlations across subjects.",
                own_names=[*tables["effects"]["effect"]],
            )
        )
    if len(tables["effects"]):
        figure = maps.effects_plot({name: (v.table(), v.by_subject()) for name, v in views.items()})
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
                    f"White is {white}. Grey cells have no trials. The numbers are in maps.csv.",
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
        own = {
            style.literal(f"{ids[n]} {name}"): views[name].maps[n] - leans[n]
            for n in range(first, min(first + _PER_PAGE, len(ids)))
            for name in ("observed", "predicted")
        }
        figure = maps_plot(own, targets, f"{meaning}, less own mean", columns=8, centre=0, size=1.3)
        title = f"Subjects {ids[first]} to {ids[first : first + _PER_PAGE][-1]}"
        sections.append(
            Section(title, [shown(f"figures/subject_maps_{page}", figure, title)], f"page-{page}")
        )
    return sections
