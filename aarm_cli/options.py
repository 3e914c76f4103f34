"""Groups of options that several commands share, and the objects that they stand for.

The library is imported inside methods, so that `aarm --help` stays quick.
"""

import inspect
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aarm_cli import model_names
from aarm_cli.parsing import assignments, fail, names, numbers, option, values

if TYPE_CHECKING:
    from bayes_aarm.catalog import Task
    from bayes_aarm.core.model import Model
    from bayes_aarm.core.subjects import Subjects
    from bayes_aarm.simulation import Design
    from bayes_aarm.studies.workers import Workers
    from recovery import Truths
    from samplers.run import Sampler


File = Annotated[
    Path,
    typer.Argument(
        help="A table of trials, a folder of them, or a study file.", show_default=False
    ),
]
Figures = Annotated[
    str, option("Of fits: all (default), group or none. `aarm report` can draw them later.", "Run")
]
TrueValue = Annotated[
    list[str] | None,
    option(
        "A true value, as in theta=0.8 or alpha0=0.2,0.3,0.2. Repeatable.",
        "Design",
        metavar="NAME=VALUE",
    ),
]


@dataclass
class ModelSettings:
    fixation_link: Annotated[str | None, option("power (default) or softmax.", "Model")] = None
    prior_set: Annotated[
        str | None, option("default, or paper for the AARM paper's priors.", "Model")
    ] = None
    prior: Annotated[
        list[str] | None,
        option(
            'Replace a prior, as in "theta=normal(0,0.5)". normal is on the log or probit '
            "scale. Repeatable.",
            "Model",
            metavar="NAME=PRIOR",
        ),
    ] = None
    fix: Annotated[
        list[str] | None,
        option("Fix a value, as in eta=0.2. Repeatable.", "Model", metavar="NAME=VALUE"),
    ] = None
    free: Annotated[
        list[str] | None,
        option(
            "Estimate a parameter that is fixed by default: nu, gaze_lag, gaze_lapse, lapse, "
            "scaling or delta. Repeatable.",
            "Model",
            metavar="NAME",
        ),
    ] = None
    nodes: Annotated[str | None, option("ALCOVE: seen (default) or all.", "Model")] = None
    shared_alpha0: Annotated[
        bool, option("One starting attention for all features.", "Model", "--shared-alpha0")
    ] = False

    ranking: Annotated[
        str | None, option("Decoy models: plackett-luce (default) or pairwise.", "Model")
    ] = None

    def options(self) -> dict[str, Any]:
        return {
            "ranking": self.ranking,
            "fixation_link": self.fixation_link,
            "prior_set": self.prior_set,
            "priors": assignments("--prior", self.prior),
            "fixed": values("--fix", self.fix),
            "free": names(self.free) or [],
            "nodes": self.nodes,
            "shared_alpha0": self.shared_alpha0 or None,
        }


@dataclass
class OneModel(ModelSettings):
    model: Annotated[
        str | None,
        option(
            "By default competitive-lasso, or adaptive-gain for decoy data. `aarm models` "
            "lists them. Or your own, as my_file.py:MyModel.",
            "Model",
        ),
    ] = None
    memory: Annotated[
        str | None, option("AARM: none, primacy, recency, both (default) or separate.", "Model")
    ] = None

    def build(self, family: "Task | None" = None) -> "Model[Any]":
        from bayes_aarm import catalog

        name = self.model or (family or catalog.TASKS[0]).default
        return model_names.make(name, memory=self.memory, **self.options())


@dataclass
class Reading:
    subject: Annotated[list[str] | None, option("Only this subject. Repeatable.", "Data")] = None
    column: Annotated[
        list[str] | None,
        option(
            "Your name for a column, as in subject=Participant. Also block=..., "
            "sequence=..., restart=..., resume=..., condition=..., area=... and stimulus=... "
            "Repeatable.",
            "Data",
            metavar="ROLE=NAME",
        ),
    ] = None
    features: Annotated[
        list[str] | None, option("Feature columns, if not x1, x2, ...", "Data", metavar="A,B,...")
    ] = None
    fixations: Annotated[
        list[str] | None,
        option(
            "Fixation counts in the features' order, if not fix1, fix2, ...",
            "Data",
            metavar="A,B,...",
        ),
    ] = None
    dwell: Annotated[
        list[str] | None,
        option(
            "Dwell times in the features' order, in place of counts.", "Data", metavar="A,B,..."
        ),
    ] = None
    no_fixations: Annotated[bool, option("Use choices alone.", "Data", "--no-fixations")] = False
    no_response: Annotated[
        list[str] | None,
        option("A word that means no response. Repeatable.", "Data", metavar="WORD"),
    ] = None
    less_is_better: Annotated[
        list[int] | None,
        option("Decoy data: an attribute, 1 or 2, such as price. Repeatable.", "Data", metavar="N"),
    ] = None
    blank_unavailable: Annotated[
        bool,
        option(
            "Decoy data: a pick of an unavailable option is no response.",
            "Data",
            "--blank-unavailable",
        ),
    ] = False
    where: Annotated[
        list[str] | None,
        option(
            'Keep only these rows, as in phase=learn,test or "practice!=1". Repeatable.',
            "Data",
            metavar="COLUMN=VALUES",
        ),
    ] = None
    exclude: Annotated[
        list[str] | None, option("Leave out this subject. Repeatable.", "Data", metavar="SUBJECT")
    ] = None
    no_feedback: Annotated[
        list[str] | None,
        option("These rows are transfer trials. Repeatable.", "Data", metavar="COLUMN=VALUES"),
    ] = None
    recode: Annotated[
        list[str] | None,
        option("Rename a choice. Repeatable, and all at once.", "Data", metavar="OLD=NEW"),
    ] = None
    missing: Annotated[
        list[str] | None,
        option("A code for a blank, such as -999. Repeatable.", "Data", metavar="CODE"),
    ] = None
    stimuli: Annotated[
        Path | None, option("A table of each stimulus's features.", "Data", metavar="FILE")
    ] = None
    names: Annotated[
        list[str] | None,
        option("The columns of a file that has no header.", "Data", metavar="A,B,..."),
    ] = None
    areas: Annotated[
        list[str] | None,
        option("Areas in the features' order, if named otherwise.", "Data", metavar="A,B,..."),
    ] = None
    exact_labels: Annotated[
        bool, option("Keep labels as typed: a is not A.", "Data", "--exact-labels")
    ] = False
    scale_features: Annotated[
        bool, option("Map each feature's range onto 0 to 1.", "Data", "--scale-features")
    ] = False

    def keywords(self) -> dict[str, Any]:
        """The readers' arguments, with None for what was not given."""
        if sum(map(bool, (self.fixations, self.dwell, self.no_fixations))) > 1:
            raise fail("Give only one of --fixations, --dwell and --no-fixations.")
        return {
            "columns": self._columns() or None,
            "features": names(self.features),
            "fixations": [] if self.no_fixations else names(self.fixations),
            "dwell": names(self.dwell),
            "names": names(self.names),
            "areas": names(self.areas),
            "less_is_better": self.less_is_better or None,
            "no_response": self.no_response or None,
            "where": self.where or None,
            "exclude": self.exclude or None,
            "no_feedback": self.no_feedback or None,
            "recode": self.recode or None,
            "missing": self.missing or None,
            "stimuli": self.stimuli,
            "blank_unavailable": self.blank_unavailable or None,
            "exact_labels": self.exact_labels or None,
            "scale_features": self.scale_features or None,
        }

    def _columns(self) -> dict[str, Any]:
        """An id may come from several columns, and any other role from one."""
        items = self.column or []
        ids = [item for item in items if item.partition("=")[0].strip() == "subject"]
        if len(ids) < 2:
            return assignments("--column", items)
        parts = [assignments("--column", [item])["subject"] for item in ids]
        return {"subject": parts, **assignments("--column", [i for i in items if i not in ids])}

    def read(
        self, path: Path, model: str | None, predictors: list[str] | None = None
    ) -> "tuple[Subjects[Any], Task]":
        """The chosen subjects, and the family of `model` or else of the columns."""
        from bayes_aarm import catalog

        options = self.keywords() | {"predictors": predictors or None}
        subjects, family = catalog.read(path, model_names.like(model), options)
        return subjects.select(self.subject or ()), family


@dataclass
class Experiment(Reading):
    design: Annotated[
        str | None,
        option(
            "A built-in design (`aarm models` lists them), or a data or study file whose first "
            "subject's trials to use.",
            "Design",
        ),
    ] = None
    fixation_rate: Annotated[
        list[str] | None,
        option("Mean fixations a trial (default 20), or 0 for none.", "Design", metavar="RATE"),
    ] = None
    trials: Annotated[list[str] | None, option("How many trials.", "Design", metavar="N")] = None

    @property
    def file(self) -> str | None:
        from bayes_aarm.catalog import TASKS

        return None if any(self.design in family.designs for family in TASKS) else self.design

    def designs(self, model: str | None) -> "tuple[list[Design], Task]":
        """A design for each combination of trial count and fixation rate."""
        from bayes_aarm import catalog
        from bayes_aarm.simulation import Design

        source: Any = self.design
        owners = [family for family in catalog.TASKS if source is None or source in family.designs]
        if owners:
            known_model = model_names.like(model)
            family = catalog.task_of(known_model) if known_model else owners[0]
        elif Path(source).exists():
            subjects, family = self.read(Path(source), model)
            source = next(iter(subjects.values()))
        else:
            known = ", ".join(name for family in catalog.TASKS for name in family.designs)
            raise fail(f"--design {source} is neither a file nor a built-in design: {known}.")
        counts: Any = [
            int(n) if n.is_integer() else n
            for item in self.trials or ()
            for n in numbers("--trials", item)
        ]
        rates: Any = [
            rate for item in self.fixation_rate or () for rate in numbers("--fixation-rate", item)
        ]
        return [
            Design(source, n, rate)
            for rate in dict.fromkeys(rates or [None])
            for n in dict.fromkeys(counts or [None])
        ], family

    def one_design(self, model: str | None) -> "tuple[Design, Task]":
        designs, family = self.designs(model)
        if len(designs) > 1:
            raise fail(
                "Several trial counts or fixation rates make a sweep, which is for `aarm "
                "recover --replicates N`."
            )
        return designs[0], family


@dataclass
class TrueValues:
    truth: TrueValue = None
    range: Annotated[
        list[str] | None,
        option(
            "Uniform true values, as in theta=0.5:2. Repeatable.", "Design", metavar="NAME=LOW:HIGH"
        ),
    ] = None
    truths: Annotated[
        str | None,
        option(
            "For other parameters: prior (default), a table, or an earlier fit's folder.",
            "Design",
            metavar="SOURCE",
        ),
    ] = None

    def build(self) -> "Truths":
        from recovery import Truths

        ranges = {
            name: numbers("--range", text, ":")
            for name, text in assignments("--range", self.range).items()
        }
        return Truths(
            values("--truth", self.truth), ranges, None if self.truths == "prior" else self.truths
        )


@dataclass
class Sampling:
    sampler: Annotated[str | None, option("tempered (default), de or emcee.", "Sampler")] = None
    budget: Annotated[
        float | None,
        option(
            "tempered: most likelihood evaluations for a fit (default 2e7).", "Sampler", metavar="N"
        ),
    ] = None
    min_ess: Annotated[
        int | None, option("tempered: effective draws to reach (default 400).", "Sampler")
    ] = None
    ensembles: Annotated[
        int | None, option("tempered: independent ensembles (default 2).", "Sampler")
    ] = None
    chains: Annotated[
        int | None, option("Chains in an ensemble (default 16, or 19 for de and emcee).", "Sampler")
    ] = None
    iterations: Annotated[
        int | None, option("de, emcee: iterations, burn-in included (default 4000).", "Sampler")
    ] = None
    burn_in: Annotated[
        int | None,
        option("de, emcee: iterations to discard (default a quarter, up to 1000).", "Sampler"),
    ] = None
    thin: Annotated[int | None, option("de, emcee: keep every so many (default 1).", "Sampler")] = (
        None
    )

    def build(self, running: "Running", default: str = "tempered", **preset: Any) -> "Sampler":
        from bayes_aarm.catalog import call_with_given
        from bayes_aarm.inference.fitting import SAMPLERS
        from samplers.base.errors import require_one_of

        given = {name: value for name, value in vars(self).items() if value is not None}
        name = given.pop("sampler", default)
        require_one_of("sampler", name, SAMPLERS)
        if self.budget is not None and float(self.budget).is_integer():
            given["budget"] = int(self.budget)
        accepted = inspect.signature(SAMPLERS[name]).parameters
        settings = {key: value for key, value in preset.items() if key in accepted} | given
        if self.burn_in is None and "burn_in" in accepted:
            usual = settings.get("burn_in", 1000)
            if self.iterations is not None:
                usual = min(usual, max(self.iterations, 0) // 4)
            stored = {} if running.overwrite else _stored_sampler(running.out)
            # More iterations extend a stored run, whose burn-in is then already over.
            extends = stored.get("name") == name and stored["burn_in"] <= usual
            settings["burn_in"] = stored["burn_in"] if extends else usual
        return call_with_given(SAMPLERS[name], f"the {name} sampler", settings)


def _stored_sampler(folder: Path) -> dict[str, Any]:
    """The settings of the latest draws in a folder, if it has any that can be read."""
    from samplers import store

    files = [*folder.glob("draws/*.h5"), *folder.glob("models/*/draws/*.h5")]
    with suppress(ValueError, KeyError):
        latest = max(files, key=lambda file: file.stat().st_mtime)
        return dict(json.loads(store.read_attributes(latest)["sampler"]))
    return {}


@dataclass
class Computing:
    jobs: Annotated[int | None, option("Cores to use (default all).", "Run")] = None
    scheduler: Annotated[
        str | None, option("Run on this dask scheduler instead.", "Run", metavar="ADDRESS")
    ] = None

    @contextmanager
    def workers(self) -> "Iterator[Workers]":
        from aarm_cli.progress import ProgressBar
        from bayes_aarm.studies.workers import Workers

        client = self._connect() if self.scheduler else None
        try:
            with ProgressBar() as bar:
                yield Workers(self.jobs, client, bar)
        finally:
            if client:
                client.close()

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise fail(
                '--scheduler needs dask. In the project\'s folder, run: pip install ".[cluster]"'
            ) from None
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # We say what went wrong.
        try:
            return Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise fail(f"Cannot reach a dask scheduler at {self.scheduler}: {error}") from error


@dataclass
class Output(Computing):
    out: Annotated[
        Path, option("The folder for results (default results).", "Run", metavar="DIR")
    ] = Path("results")
    seed: Annotated[int, option("Fixes every random number (default 0).", "Run")] = 0

    def spare(self, source: Path | str | None) -> None:
        from bayes_aarm.reports.outputs import require_apart

        if source is not None and Path(source).exists():
            require_apart(Path(source), self.out)


@dataclass
class Running(Output):
    overwrite: Annotated[
        bool, option("Start afresh instead of resuming what is stored.", "Run", "--overwrite")
    ] = False
    strict: Annotated[
        bool, option("Exit with status 1 unless everything converged.", "Run", "--strict")
    ] = False

    def options(self) -> dict[str, Any]:
        return {"out": self.out, "seed": self.seed, "overwrite": self.overwrite}
