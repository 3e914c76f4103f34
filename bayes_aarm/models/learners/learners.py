"""Prepares a subject's responses and a batch of parameters for the compiled kernel."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln

from bayes_aarm.core.parameters import Values
from bayes_aarm.models.learners import kernel
from bayes_aarm.observations import observer, terms
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.target import Array, Compiled
from samplers.compute.lanes import ALIGNMENT, WIDTH


def _responses(trials: Trials, link: str) -> observer.Responses:
    counts = np.zeros(trials.features.shape) if trials.fixations is None else trials.fixations
    gaze, looked = np.array(counts, float, order="C"), np.ceil(counts.sum(axis=1))
    if trials.dwell is not None:
        looked, times = trials.dwell.any(axis=1), np.where(trials.dwell > 0, trials.dwell, np.nan)
        gaze[:] = np.log(times / trials.dwell.sum(axis=1, keepdims=True))
    return observer.Responses(
        trials.choice.astype(np.int64),
        gaze,
        looked.astype(np.int64),
        terms.log_multinomial_coefficient(counts),
        len(trials.categories),
        link == "power",
        bool(looked.any()),
    )


def _extras(trials: Trials, active: Collection[str], most: int) -> observer.Extras | None:
    switches = [name in active for name in observer.Extras._fields[:4]]
    if not any(switches) and trials.dwell is None:
        return None
    log_factorial = gammaln(np.arange(most + 1 if "nu" in active else 1) + 1)
    lapse, gaze_lag, gaze_lapse, nu = switches
    return observer.Extras(lapse, gaze_lag, gaze_lapse, nu, trials.dwell is not None, log_factorial)


class Learners:
    """Runs batches of learners, one for each parameter set, through one subject's trials.

    Terms that are not `active` are taken to be at their neutral values.
    """

    def __init__(
        self,
        rule: kernel.Rule,
        plain: Callable[[dict[str, Any], Trials], terms.Path],
        trials: Trials,
        places: Mapping[str, Any],
        active: Collection[str],
        link: str,
    ) -> None:
        self._plain, self._trials = plain, trials
        responses, n_features = _responses(trials, link), len(trials.feature_names)
        extras = _extras(trials, active, int(responses.looked.max()))
        rows = [(places.get(name, -1), terms.NEUTRAL.get(name, 1.0)) for name in observer.ROWS]
        columns, constants = zip(*rows, *rule.rows, strict=True)
        n_vectors = len(columns) + observer.n_work(n_features, extras)
        self._n_work = (n_vectors + rule.n_work) * WIDTH + ALIGNMENT
        self._prepared = kernel.Prepared(
            (0,) * n_features,
            rule.layout,
            responses,
            extras,
            np.array(columns, np.int64),
            np.array(constants, float),
            n_vectors,
            self._n_work,
            rule.n_numbers,
        )
        self._evaluate, total = kernel.kernels(rule)
        self.compiled = Compiled(total, self._prepared)

    def run(self, values: Values, trace: Array | None = None) -> Array:
        """(3, n): the log-likelihood, and the rule's two numbers for flags."""
        trace = np.empty((len(values.matrix), 0, 0, 0)) if trace is None else trace
        matrix = np.ascontiguousarray(values.matrix, float)
        try:
            return self._evaluate(self._prepared, matrix, np.empty(self._n_work), trace)
        except kernel.RuleError:
            for row in range(len(matrix)):  # Python can tell at which line.
                self._plain(values.row(row), self._trials)
            raise

    def log_likelihood(self, values: Values) -> Array:
        total = self.run(values)[0]
        for row in np.nonzero(total == np.inf)[0].tolist():
            total[row] = self._plain_scores(values.row(row)).sum()
        return total

    def pointwise(self, values: Values) -> dict[str, Array]:
        trace = self._trace(values, observer.SCORES, lambda row: self._plain_scores(row).T)
        return terms.by_kind(trace[..., 0], trace[..., 1], self._trials)

    def paths(self, values: Values) -> terms.Path:
        """Every learner's path, with the learners along a new first axis."""
        k, d = len(self._trials.categories), len(self._trials.feature_names)
        trace = self._trace(values, k + 2 * d, lambda v: np.hstack(self._plain(v, self._trials)))
        return terms.Path(*np.split(trace, [k, k + d], axis=2))

    def _plain_scores(self, parameters: dict[str, Any]) -> Array:
        return terms.scores(self._plain(parameters, self._trials), parameters, self._trials)

    def _trace(self, values: Values, width: int, plain: Callable[[Any], Array]) -> Array:
        """(n, T, width)."""
        n = len(values.matrix)
        trace = np.zeros((-(-n // WIDTH), len(self._trials), width, WIDTH))
        total = self.run(values, trace)[0]
        trace = np.moveaxis(trace, 3, 1).reshape(-1, *trace.shape[1:3])[:n]
        trace[trace < kernel.IMPOSSIBLE] = -np.inf
        trace[np.isnan(total)] = np.nan
        for row in np.nonzero(total == np.inf)[0].tolist():
            trace[row] = plain(values.row(row))
        return trace
