"""The tables, verdict and page of a comparison. `Ranking` holds what does not depend on pooling."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from bayes_aarm.core.subjects import Subjects, some
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.pooling.joint import Joint
from bayes_aarm.reports import methods
from bayes_aarm.reports.page import Section, Table, Verdict
from bayes_aarm.reports.ranking import METHOD, Ranking
from bayes_aarm.reports.results import Results, failure_lines

_ONLY_IN_THE_FILE = (
    "^(model|memory|omnibus_risk|exceedance|hinges_on)$|^over_guessing_|_(choices|fixations|dwell)$"
)


class Comparison(ABC):
    command: ClassVar[str]
    caption: ClassVar[str]
    """Of the ranking."""
    scores: pd.DataFrame
    """The rows of `comparison.csv`."""
    joints: Mapping[str, Joint]
    """Each model with everyone, or with the first person."""

    @abstractmethod
    def ranking(self) -> Ranking: ...

    @abstractmethod
    def totals(self, ranking: Ranking) -> pd.DataFrame:
        """`Ranking.table`, with the columns that this comparison adds."""

    @abstractmethod
    def doubts(self) -> Iterator[str]:
        """Why some scores cannot be trusted, each with its remedy."""

    @abstractmethod
    def method(self, best: str) -> list[str]:
        """Sentences for a methods section."""

    @abstractmethod
    def details(self, totals: pd.DataFrame) -> Iterator[Section]: ...

    def findings(self, totals: pd.DataFrame) -> Iterator[str]:
        yield from ()

    def cautions(self, totals: pd.DataFrame) -> Iterator[str]:
        yield from ()

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"comparison": self.scores}

    def those(self, rows: pd.Series) -> str:
        pairs = self.scores.loc[rows, ["label", "subject"]].to_numpy()
        return some([f"{label} for subject {subject}" for label, subject in pairs], 5)

    def write(
        self, people: Subjects[Any], seed: int, failed: dict[str, str], folder: Path
    ) -> Results:
        failures = [*failure_lines(failed, "Scoring"), *people.warnings]
        if self.scores.empty or not (ranking := self.ranking()).subjects:
            said = "No subject has a score for every model, so nothing is ranked."
            results = Results(
                Verdict(False, said, failures), {"comparison": self.scores}, failed, False
            )
            return results.write(folder, self.command, "Model comparison", [])
        totals = self.totals(ranking).rename_axis("label").reset_index()
        (decided, headline, reasons), doubts = ranking.decision(), list(self.doubts())
        details = [*doubts, *ranking.cautions(), *self.cautions(totals), *failures]
        found = [
            headline.replace("UNDECIDED", "The comparison was undecided"),
            *reasons,
            *self.findings(totals),
        ]
        found += ["Some scores are in doubt: see below."] * bool(doubts or failed)
        tables = self.tables() | {"ranking": totals, "families": ranking.families()}
        shown = totals.drop(columns=list(totals.filter(regex=_ONLY_IN_THE_FILE)))
        converged = bool(self.scores.get("converged", pd.Series([True])).all())
        verdict = Verdict(decided and not failed and not doubts, headline, details)
        results = Results(verdict, tables, failed, converged, shown, people.notes)

        def sections() -> Iterator[Section]:
            yield from ranking.sections(shown, tables["families"], self.caption, folder)
            yield from self.details(totals)
            data = methods.data_sentences(
                [people[s].overview() for s in ranking.subjects], people.notes
            )
            said = [data, *self.method(totals["label"][0]), METHOD, *self._terms()]
            said.append(methods.software_sentence(current_versions(), seed))
            priors = pd.DataFrame(
                {"label": n, "priors": methods.priors(j)} for n, j in self.joints.items()
            )
            caption = (
                "Priors and fixed values, with normal(mean, sd). A maximum takes only "
                "its starting points from them."
            )
            yield Section("Methods", [" ".join(said), Table(priors, caption, latex="priors")])

        title = f"Model comparison by {ranking.method.name}"
        return results.write(folder, self.command, title, sections(), " ".join(found))

    def _terms(self) -> list[str]:
        free = dict.fromkeys(
            p.name
            for j in self.joints.values()
            for p in j.space.free
            if p.name in j.model.free_terms
        )
        said = f"Free in every model that can use them and does not fix them: {', '.join(free)}."
        return [said] if free and len(self.joints) > 1 else []
