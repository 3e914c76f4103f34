"""The tables, figures and page of a study's influence maps and decoy effects."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import Subjects, counted
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.plots import maps, style
from bayes_aarm.reports import methods
from bayes_aarm.reports.page import Section, Table, Verdict, saved
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.effects import DESIGNS, GRID, describe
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
    details = [*design, *_findings(tables, analysis, "fast" in views)]
    details += [*failure_lines(failed, "The fit of subject"), *subjects.warnings]
    found = [f"{row['effect']} {describe(row)}" for row in tables["effects"].to_dict("records")]
    headline = f"Decoy effects, with 95% intervals: {', '.join(found)}."
    verdict = Verdict(
        bool(found) and not failed,
        headline if found else "No decoy effect can be computed.",
        details,
    )
    said = [
        methods.data_sentences([data.overview() for data in subjects.values()], subjects.notes),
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
    results = Results(verdict, tables, failed, highlights=tables["effects"], notes=subjects.notes)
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
    if exact := [n for n in analysis.trials.confounded if analysis.designs[n] not in (None, GRID)]:
        said.append(
            f"For {', '.join(exact)}, only pairs that are exactly the same are compared, since "
            "those that are nearly the same differ with the decoy's target."
        )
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
    if (analysis.relative or trials.confounded) and not (analysis.subtracts or analysis.on_grid):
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
    figures = _Figures(views, analysis, folder)
    white = "no shift" if analysis.subtracts else "the mean of the maps"
    caption = f"White is {white}. Grey cells have no trials. The numbers are in maps.csv."
    sections = [
        Section("The group's map", [figures.group("map", ["observed", "predicted"], caption)]),
        Section("Effects", figures.effects(tables)),
    ]
    if "fast" in views:
        halves = figures.group("map_by_rt", ["fast", "slow"], "Split at each subject's median.")
        sections.append(Section("By response time", [halves]))
    if "svd" in tables:
        sections.append(Section("Components", [figures.components()]))
    return [*sections, *figures.subject_pages(ids)]


class _Figures(NamedTuple):
    views: dict[str, View]
    analysis: Analysis
    folder: Path

    @property
    def _meaning(self) -> str:
        return _SHIFT if self.analysis.subtracts else _SHARE

    def _maps(self, panels: dict[str, Any], meaning: str, **options: Any) -> Any:
        place = "relative to the pair" if self.analysis.relative else ""
        return maps.maps_plot(panels, self.analysis.targets, meaning, place=place, **options)

    def _shown(self, name: str, figure: Any, caption: str) -> Any:
        return saved(figure, self.folder / name, caption)

    def group(self, name: str, shown: list[str], caption: str) -> Any:
        panels = {each.capitalize(): influence.group_mean(self.views[each].maps) for each in shown}
        shifts = self.analysis.subtracts
        figure = self._maps(panels, self._meaning, centre=0 if shifts else None, share=not shifts)
        return self._shown(name, figure, caption)

    def effects(self, tables: dict[str, pd.DataFrame]) -> list[Any]:
        parts: list[Any] = [Table(tables["effects"], latex="effects")]
        correlations, names = tables["correlations"], [*tables["effects"]["effect"]]
        if correlations.drop(columns="effect").notna().any(axis=None):
            parts.append(Table(correlations, "Correlations across subjects.", own_names=names))
        if names:
            each = {name: (view.table(), view.by_subject()) for name, view in self.views.items()}
            caption = "Dots are subjects. Bars are 95% intervals of the mean."
            parts.append(self._shown("effects", maps.effects_plot(each), caption))
        return parts

    def components(self) -> Any:
        patterns = {
            f"{name.capitalize()} {n + 1}: {found.explained[n]:.1%}": found.maps[n]
            for name in ("uncentred", "centred")
            for found in [influence.components(self.views["observed"].maps, name == "centred")]
            for n in range(3)
        }
        figure = self._maps(patterns, "Weight", columns=3, centre=0)
        return self._shown("svd", figure, "The SVD of subjects' maps.")

    def subject_pages(self, ids: list[str]) -> Iterator[Section]:
        leans = influence.group_mean(self.views["observed"].maps.reshape(len(ids), -1).T)
        for page, first in enumerate(range(0, len(ids), _PER_PAGE), 1):
            own = {
                style.literal(f"{ids[n]} {name}"): self.views[name].maps[n] - leans[n]
                for n in range(first, min(first + _PER_PAGE, len(ids)))
                for name in ("observed", "predicted")
            }
            meaning = f"{self._meaning}, less own mean"
            figure = self._maps(own, meaning, columns=8, centre=0, size=1.3)
            title = f"Subjects {ids[first]} to {ids[first : first + _PER_PAGE][-1]}"
            shown = self._shown(f"figures/subject_maps_{page}", figure, title)
            yield Section(title, [shown], f"page-{page}")
