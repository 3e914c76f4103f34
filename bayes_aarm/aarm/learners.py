"""Prepares a subject's trials and a batch of parameters for the compiled kernel."""

import numpy as np

from bayes_aarm.aarm import kernel, plain
from bayes_aarm.category.trials import Trials
from bayes_aarm.core.data import BLANK
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.transforms import StickBreaking
from samplers.base.target import Array, Compiled
from samplers.compute.lanes import WIDTH

_NO_TRACE = np.empty((0, 0, 0, 0))


def _layout(trials: Trials, constrained: bool, link: str) -> kernel.Layout:
    """Give each distinct pair of category and stimulus one slot in memory."""
    features = np.array(trials.features, dtype=float, order="C")
    taught = np.flatnonzero(trials.feedback != BLANK)
    pairs = np.column_stack([trials.feedback, features + 0.0])[taught]
    distinct, first_seen, inverse = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    order = np.lexsort([first_seen, distinct[:, 0]])
    slot = np.zeros(len(trials), np.int64)
    slot[taught] = np.argsort(order)[inverse.ravel()]
    exemplars = np.zeros((features.shape[1], len(order) + WIDTH))
    exemplars[:, : len(order)] = distinct[order, 1:].T
    fixations = np.zeros(features.shape) if trials.fixations is None else trials.fixations
    return kernel.Layout(
        features=features,
        fixations=np.array(fixations, dtype=float, order="C"),
        feedback=trials.feedback.astype(np.int64),
        choice=trials.choice.astype(np.int64),
        slot=slot,
        exemplars=exemplars,
        first_slot=np.searchsorted(distinct[order, 0], np.arange(len(trials.categories))),
        constrained=constrained,
        power_link=link == "power",
    )


def _table(places: dict[str, int | slice], memory: str, n_features: int) -> tuple[Array, Array]:
    """For each row of the kernel's table, its column among the values or else its constant."""
    epsilon = (
        {memory: "epsilon"}
        if memory != "both"
        else dict.fromkeys(["primacy", "recency"], "epsilon")
    )
    rows = {
        kernel.THETA: ("theta", 1.0),
        kernel.GAMMA0: ("gamma0", 0.0),
        kernel.BETA: ("beta", 0.0),
        kernel.LAMBDA: ("lambda", 0.0),
        kernel.KAPPA: ("kappa", 0.0),
        kernel.DELTA: ("delta", 1.0),
        kernel.RHO: ("rho", 1.0),
        kernel.ETA: ("eta", 1.0),
        kernel.PRIMACY: (epsilon.get("primacy", "epsilon_primacy"), 0.0),
        kernel.RECENCY: (epsilon.get("recency", "epsilon_recency"), 0.0),
    }
    columns = np.full(kernel.START + n_features, -1)
    defaults = np.zeros(len(columns))
    for row, (name, default) in rows.items():
        columns[row], defaults[row] = places.get(name, -1), default
    columns[kernel.START :] = np.r_[places["share0" if "share0" in places else "alpha0"]]
    return columns, defaults


class Learners:
    """Runs batches of learners, one for each parameter set, through one subject's trials."""

    def __init__(
        self, trials: Trials, places: dict[str, int | slice], memory: str, link: str
    ) -> None:
        self._trials, self._memory, self._link = trials, memory, link
        self._per_feature = (0,) * len(trials.feature_names)
        self._layout = _layout(trials, "share0" in places, link)
        self._columns, self._defaults = _table(places, memory, len(self._per_feature))

        # The part of log P(c) that needs no parameters: log 1/K, or the share left to those seen.
        n_categories = len(trials.categories)
        taught = trials.feedback[:, None] == np.arange(n_categories)
        seen = np.cumsum(taught, axis=0) - taught > 0
        self._log_allotted = np.log(np.where(seen, seen.sum(axis=1)[:, None], 1) / n_categories)
        answered = trials.choice != BLANK
        self._constant = (
            self._log_allotted[answered, trials.choice[answered]].sum()
            + plain.log_multinomial_coefficient(self._layout.fixations).sum()
        )

    @property
    def compiled(self) -> Compiled:
        prepared = self._per_feature, self._layout, self._columns, self._defaults, self._constant
        return Compiled(kernel.log_likelihood, prepared)

    def log_likelihood(self, values: Values) -> Array:
        total = self._run(values)[0] + self._constant
        for row in np.nonzero(total == np.inf)[0].tolist():
            with np.errstate(all="ignore"):
                total[row] = plain.log_likelihood(
                    values.row(row), self._trials, self._memory, self._link
                )
        return total

    def paths(self, values: Values) -> plain.Path:
        """Every learner's path, with the learners along a new first axis."""
        n, (n_trials, n_categories) = len(values.matrix), self._log_allotted.shape
        n_features = len(self._per_feature)
        trace = np.zeros((-(-n // WIDTH), n_trials, n_categories + 2 * n_features, WIDTH))
        total = self._run(values, trace)[0]
        trace = np.moveaxis(trace, 3, 1).reshape(-1, *trace.shape[1:3])[:n]
        trace[..., :n_categories] += self._log_allotted
        for row in np.nonzero(total == np.inf)[0].tolist():
            with np.errstate(all="ignore"):
                trace[row] = np.hstack(
                    plain.learn(values.row(row), self._trials, self._memory, self._link)
                )
        return plain.Path(*np.split(trace, [n_categories, n_categories + n_features], axis=2))

    def clips(self, values: Values) -> tuple[Array, Array]:
        """Whether each learner's state reached its lower clip, and its upper one."""
        _, highest, lowest = self._run(values)
        low, high = kernel.PROBIT_CLIP if self._layout.constrained else kernel.LOG_ATTENTION_CLIP
        return lowest <= low, highest >= high

    def _run(self, values: Values, trace: Array = _NO_TRACE) -> Array:
        matrix = values.matrix
        if self._layout.constrained:
            matrix = matrix.copy()
            with np.errstate(all="ignore"):
                matrix[:, self._columns[kernel.START : -1]] = StickBreaking().unconstrain(
                    values["share0"]
                )
        work = np.empty(kernel.work_size.py_func(self._layout))
        return kernel.evaluate(
            self._per_feature, self._layout, matrix, self._columns, self._defaults, work, trace
        )
