"""The tables, figures and page for a set of fitted subjects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bayes_aarm.core import tallies
from bayes_aarm.core.files import natural_order, write_csv
from bayes_aarm.core.subjects import some
from bayes_aarm.inference import adequacy, regressors
from bayes_aarm.plots import style
from bayes_aarm.plots.checks import check_plot
from bayes_aarm.plots.forest import forest_plot
from bayes_aarm.reports import methods, outputs, page
from bayes_aarm.reports.page import Picture, Section, Table, Verdict, picture
from bayes_aarm.reports.subject import SubjectReport
from samplers.analysis.diagnostics import STATISTICS


@dataclass(frozen=True)
class Results:
    """What a command or a study gives back. Its tables are also in the output folder."""

    verdict: Verdict
    tables: dict[str, pd.DataFrame]
    """By file name without `.csv`, such as `summary`."""
    failed: dict[str, str]
    """The error of each task that failed."""
    converged: bool = True
    """Whether every fit did."""
    highlights: pd.DataFrame | None = None
    """The part of the tables that is worth printing."""

    def write(
        self, folder: Path, command: str, title: str, sections: Sequence[Section]
    ) -> "Results":
        assert self.tables.keys() <= outputs.TABLES
        tables = {folder / f"{name}.csv": table for name, table in self.tables.items()}
        for path, table in tables.items():
            write_csv(table, path)
        page.write(folder / "report.html", title, self.verdict, sections)
        # A subject's own figures stay with their draws.
        figures = [
            part.png.with_suffix(suffix)
            for section in sections
            for part in section.parts
            if isinstance(part, Picture) and part.png.parent in (folder, folder / "figures")
            for suffix in (".png", ".pdf")
        ]
        outputs.register(folder, command, [*tables, *figures])
        return self


def failure_lines(failed: dict[str, str], what: str) -> list[str]:
    lines = [f"{what} {name} failed: {error}" for name, error in failed.items()]
    return lines[:10] + ([f"... and {len(lines) - 10} more failed."] if len(lines) > 10 else [])


class Group:
    """Gathers `SubjectReport`s as they arrive. Their checks are large, so only the pool is kept."""

    def __init__(
        self, arriving: Iterable[tuple[str, SubjectReport]], failed: dict[str, str]
    ) -> None:
        reports: dict[str, SubjectReport] = {}
        self.failed = failed
        self.check: tallies.Check | None = None
        for name, report in arriving:
            reports[name] = report._replace(check=None)
            if report.check and report.status["converged"]:
                n = sum(each.status["converged"] for each in reports.values())
                title = f"The {n} subjects who converged, pooled"
                self.check = (
                    report.check
                    if self.check is None
                    else tallies.pool(self.check, report.check, title)
                )
        self.reports = {name: reports[name] for name in sorted(reports, key=natural_order)}

    def results(self, notes: Sequence[str] = ()) -> Results:
        reports = list(self.reports.values())
        failures = [
            {"subject": name, "converged": False, "verdict": f"FAILED. {error}"}
            for name, error in self.failed.items()
        ]
        empty = pd.DataFrame(columns=["subject", "parameter", *STATISTICS, "converged"])
        tables = {
            "summary": pd.concat(
                [report.summary for report in reports] or [empty], ignore_index=True
            ),
            "convergence": pd.DataFrame([*(report.status for report in reports), *failures]),
            "predictions": pd.concat(
                [report.predictions for report in reports] or [empty[["subject"]]],
                ignore_index=True,
            ),
        }
        if reports:
            tables["adequacy"] = pd.concat([r.adequacy for r in reports], ignore_index=True)
        converged = all(report.status["converged"] for report in reports)
        if len(reports) == 1:
            highlights = tables["summary"].drop(
                columns=[
                    "subject",
                    "mcse_mean",
                    "converged",
                    "ensemble_z",
                    "q025",
                    "q975",
                    "condition",
                ]
            )
        else:
            wanted = [
                "subject",
                "converged",
                "r_hat",
                "ess_bulk",
                "ess_tail",
                "modes",
                "evaluations",
            ]
            highlights = (
                tables["convergence"].filter(wanted).sort_values("converged", kind="stable")
            )
        verdict = self._verdict(notes)
        if reports:
            checks = tables["adequacy"]
            on_fit = [adequacy.headline(checks), *adequacy.sentences(checks)]
            good = verdict.good and not checks["flagged"].any()
            verdict = verdict._replace(good=good, on_fit=on_fit)
        return Results(verdict, tables, self.failed, converged, highlights)

    def _verdict(self, notes: Sequence[str]) -> Verdict:
        statuses = {name: report.status for name, report in self.reports.items()}
        if len(statuses) == 1 and not self.failed:
            (report,) = self.reports.values()
            return Verdict(
                report.status["converged"], report.status["verdict"], [*report.cautions, *notes]
            )
        unsettled = [name for name, status in statuses.items() if not status["converged"]]
        headline = (
            f"{len(statuses) - len(unsettled)} of {len(statuses) + len(self.failed)} subjects "
            "converged."
        )
        details = failure_lines(self.failed, "Subject")
        if unsettled:
            headline += f" NOT CONVERGED: {some(unsettled)}."
            details += [f"Subject {name}: {statuses[name]['verdict']}" for name in unsettled[:3]]
        if len(unsettled) > 3:
            details.append("The others' reasons are in convergence.csv.")
        if split := [
            name for name, status in statuses.items() if status["modes"] > 1 and status["converged"]
        ]:
            details.append(
                "These posteriors have separate modes, which a mean does not describe: "
                f"{some(split)}."
            )
        for meaning in dict.fromkeys(m for report in self.reports.values() for m in report.raised):
            raised = [name for name, report in self.reports.items() if meaning in report.raised]
            details.append(f"In over 5% of these subjects' posteriors, {meaning}: {some(raised)}.")
        if swamped := [
            n for n, each in self.reports.items() if each.predictions["use_median"].any()
        ]:
            details.append(f"For subject {some(swamped)}, {regressors.WARNING}.")
        if len({each.described for each in self.reports.values()}) > 1:
            details.append("The subjects were not all modelled alike. See the methods section.")
        details += dict.fromkeys(line for each in self.reports.values() for line in each.caveats)
        return Verdict(not unsettled and not self.failed, headline, [*details, *notes])

    def sections(self, results: Results, folder: Path) -> list[Section]:
        reports = list(self.reports.values())
        if not reports:
            return []
        anchors = (
            {name: f"subject-{n}" for n, name in enumerate(self.reports)}
            if len(reports) > 1
            else {}
        )
        caption = (
            "Each subject's worst parameter. Click a heading to sort, or a subject for details."
        )
        overview = Table(
            results.tables["convergence"].drop(columns="verdict"),
            caption if anchors else "",
            anchors,
        )
        sections = [Section("Convergence", [overview])]
        if len(reports) > 1:
            checks = results.tables["adequacy"].groupby(["check", "kind"], sort=False)
            counts = checks.agg(
                subjects=("flagged", "size"),
                flagged=("flagged", "sum"),
                median_observed=("observed", "median"),
                median_expected=("expected", "median"),
            )
            caption = "Checks of fit over subjects. Each subject's section explains them."
            sections.append(Section("Fit", [Table(counts.reset_index(), caption)]))
            axes = {name: axis for report in reports for name, axis in report.axes.items()}
            forest = style.save(
                forest_plot(results.tables["summary"], axes), folder / "figures" / "group.forest"
            )
            figures = [picture(forest, "Every subject's estimates.")]
            if self.check:
                pooled = style.save(check_plot(self.check), folder / "figures" / "group.predictive")
                figures.append(
                    picture(
                        pooled,
                        "Predictive check for the group. Each bin pools the subjects who have "
                        "trials in it.",
                    )
                )
            sections += [Section("The group", figures), Section("Each subject", [])]
        sections += [report.section(anchors.get(name, "")) for name, report in self.reports.items()]
        models, samplers, software = (
            list(dict.fromkeys(part)) for part in zip(*(r.methods for r in reports), strict=True)
        )
        tally = f"{sum(r.status['converged'] for r in reports)} of {len(reports)} fits converged."
        fitted = methods.fit_sentence(results.tables["adequacy"])
        paragraphs = [" ".join([models[0], *samplers, tally, fitted, *software])]
        for text in dict.fromkeys(report.described for report in reports):
            if text != reports[0].described:
                apart = [name for name, each in self.reports.items() if each.described == text]
                paragraphs.append(f"For subject {', '.join(apart)}, the model was instead {text}.")
        if len(models) > 1:
            same = [name for name, report in self.reports.items() if report.methods[0] == models[0]]
            paragraphs.append(
                f"Those are the priors of subject {some(same)}. Default priors follow the "
                "spread of each "
                "subject's own stimuli, and each draws file records its own."
            )
        return [*sections, Section("Methods", paragraphs)]
