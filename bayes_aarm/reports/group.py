"""The tables, figures and page for a set of fitted subjects."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from bayes_aarm.core import tallies
from bayes_aarm.core.files import natural_order
from bayes_aarm.core.subjects import some
from bayes_aarm.inference import adequacy, regressors
from bayes_aarm.inference.curves import Curves
from bayes_aarm.plots import style
from bayes_aarm.plots.checks import check_plot
from bayes_aarm.plots.forest import forest_plot
from bayes_aarm.reports import findings, methods
from bayes_aarm.reports.learning import curve_sections
from bayes_aarm.reports.page import Picture, Section, Table, Verdict, picture
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.reports.subject import SubjectReport
from samplers.analysis.diagnostics import STATISTICS

MOST_PICTURE_BYTES = 13_000_000  # They grow by a third in the page.


class Group:
    """Gathers `SubjectReport`s as they arrive. Their checks are large, so only the pool is kept."""

    def __init__(
        self, arriving: Iterable[tuple[str, SubjectReport]], failed: dict[str, str]
    ) -> None:
        reports: dict[str, SubjectReport] = {}
        self.failed = failed
        self.check: tallies.Check | None = None
        self.curves = Curves()
        for name, report in arriving:
            reports[name] = report._replace(check=None)
            if report.check and report.status["converged"]:
                self.curves.add(report.check)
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
            tables |= self._pooled_tables(tables["summary"])
        converged = all(report.status["converged"] for report in reports)
        if len(reports) == 1:
            hidden = ["subject", "mcse_mean", "converged", "ensemble_z", "q025", "q975"]
            highlights = tables["summary"].drop(columns=[*hidden, "condition"])
        else:
            wanted = ["subject", "converged", "r_hat", "ess_bulk", "ess_tail", "modes"]
            highlights = tables["convergence"].filter([*wanted, "evaluations"])
            highlights = highlights.sort_values("converged", kind="stable")
        verdict = self._verdict(notes)
        if reports:
            checks = tables["adequacy"]
            on_fit = [adequacy.headline(checks), *adequacy.sentences(checks)]
            good = verdict.good and not checks["flagged"].any()
            verdict = verdict._replace(good=good, on_fit=on_fit)
        return Results(verdict, tables, self.failed, converged, highlights)

    def _pooled_tables(self, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
        checks, tables = [report.predictive for report in self.reports.values()], {}
        if len(self.reports) > 1 and self.check:
            checks.insert(0, tallies.numbers(self.check).assign(subject=""))
            by_condition = summary.sort_values(
                "condition", kind="stable", key=lambda c: c.map(lambda n: tuple(natural_order(n)))
            )
            tables["parameters"] = findings.across_subjects(by_condition, ["condition"])
            if (curves := self.curves.table()) is not None:
                tables["curves"] = curves
        predictive = pd.concat(checks, ignore_index=True)
        predictive.insert(0, "subject", predictive.pop("subject"))
        return tables | {"predictive": predictive}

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

    def sections(
        self, results: Results, folder: Path, notes: Sequence[str] = (), drawn: bool = True
    ) -> list[Section]:
        """`drawn` says whether to draw the group's figures."""
        if not self.reports:
            return []
        tables, several = results.tables, len(self.reports) > 1
        anchors = {name: f"subject-{n}" for n, name in enumerate(self.reports) if several}
        caption = "Each subject's worst parameter. Click a heading to sort, or a subject for more."
        overview = Table(
            tables["convergence"].drop(columns="verdict"), caption if several else "", anchors
        )
        if several:
            sections = [
                *curve_sections(tables.get("curves"), "The subjects who converged", folder, drawn),
                Section("Estimates", self._estimates(tables, folder, drawn)),
                Section("Fit", self._fit(tables["adequacy"], folder, drawn)),
            ]
        else:
            shown = tables["summary"][["parameter", "median", "q025", "q975", "contraction"]]
            caption = "Posterior medians and central 95% intervals."
            sections = [Section("Estimates", [Table(shown, caption, latex="parameters")])]
        without = self._too_large()
        return [
            *sections,
            Section("Methods", self._methods(tables["adequacy"], notes)),
            Section("Convergence", [overview]),
            *(
                report.section(anchors.get(name, ""), without)
                for name, report in self.reports.items()
            ),
        ]

    def _too_large(self) -> list[str]:
        """The subjects' figures to leave out of the page, so that it can still be sent by mail."""
        without: list[str] = []
        for name in ("traces", "corner", "predictive"):
            shown = (p for each in self.reports.values() for p in each.pictures(without))
            if sum(len(p.webp) for p in shown) > MOST_PICTURE_BYTES:
                without.append(name)
        return without

    def _estimates(
        self, tables: dict[str, pd.DataFrame], folder: Path, drawn: bool
    ) -> list[Table | Picture]:
        parts: list[Table | Picture] = []
        if (table := tables.get("parameters")) is not None:
            shown = table if any(table["condition"]) else table.drop(columns="condition")
            caption = (
                "The quartiles of the converged subjects' posterior medians. To test a difference "
                "between conditions, use aarm fit-group: the prior biases a test on these."
            )
            parts.append(Table(shown, caption, latex="parameters"))
        if drawn:
            axes = {
                name: axis for each in self.reports.values() for name, axis in each.axes.items()
            }
            forest = forest_plot(tables["summary"], axes)
            caption = "Every subject's estimates. The numbers are in summary.csv."
            parts.append(picture(style.save(forest, folder / "figures" / "group.forest"), caption))
        return parts

    def _fit(self, checks: pd.DataFrame, folder: Path, drawn: bool) -> list[Table | Picture]:
        caption = "Checks of fit over subjects. Each subject's section explains them."
        parts: list[Table | Picture] = [Table(adequacy.counts(checks), caption, latex="adequacy")]
        if self.check and drawn:
            pooled = style.save(check_plot(self.check), folder / "figures" / "group.predictive")
            caption = (
                "Predictive check for the group. Each bin pools the subjects who have trials in "
                "it. The numbers are in predictive.csv, with a blank subject."
            )
            parts.append(picture(pooled, caption))
        return parts

    def _methods(self, checks: pd.DataFrame, notes: Sequence[str]) -> list[str]:
        reports = list(self.reports.values())
        models, samplers, software = (
            list(dict.fromkeys(part)) for part in zip(*(r.methods for r in reports), strict=True)
        )
        data = methods.data_sentences([report.overview for report in reports], notes)
        tally = f"{sum(r.status['converged'] for r in reports)} of {len(reports)} fits converged."
        fitted = methods.fit_sentence(checks)
        paragraphs = [" ".join([data, models[0], *samplers, tally, fitted, *software])]
        for text in dict.fromkeys(report.described for report in reports):
            if text != reports[0].described:
                apart = [name for name, each in self.reports.items() if each.described == text]
                paragraphs.append(f"For subject {', '.join(apart)}, the model was instead {text}.")
        if len(models) > 1:
            same = [name for name, report in self.reports.items() if report.methods[0] == models[0]]
            paragraphs.append(
                f"Those are the priors of subject {some(same)}. Default priors follow the spread "
                "of each subject's own stimuli, and each draws file records its own."
            )
        return paragraphs
