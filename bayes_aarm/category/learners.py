"""Prepares a subject's responses and a batch of parameters for the compiled kernel."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_aarm.category import kernel, terms
from bayes_aarm.category.observer import Responses
from bayes_aarm.category.trials import Trials
from bayes_aarm.core.parameters import Values
from samplers.base.target import Array, Compiled
from samplers.compute.lanes import ALIGNMENT, WIDTH


class Learners:
    """Runs batches of learners, one for each parameter set, through one subject's trials."""

    def __init__(
        self,
        rule: kernel.Rule,
        plain: Callable[[dict[str, Any], Trials], terms.Path],
        trials: Trials,
        places: Mapping[str, Any],
        link: str,
    ) -> None:
        self._plain, self._trials = plain, trials
        counts = np.zeros(trials.features.shape) if trials.fixations is None else trials.fixations
        gaze, choice = np.array(counts, dtype=float, order="C"), trials.choice.astype(np.int64)
        rows = [(places.get("theta", -1), 1.0), *rule.rows]
        self._n_work = (len(rows) + rule.n_work) * WIDTH + ALIGNMENT
        self._prepared = (
            (0,) * gaze.shape[1],
            rule.layout,
            Responses(choice, gaze, gaze.sum(axis=1), len(trials.categories), link == "power"),
            *map(np.array, zip(*rows, strict=True)),
            terms.log_multinomial_coefficient(gaze).sum(),
            self._n_work,
            rule.n_numbers,
        )
        self._evaluate, total = kernel.kernels(rule)
        self.compiled = Compiled(total, self._prepared)

    def run(self, values: Values, trace: Array | None = None) -> Array:
        trace = np.empty((len(values.matrix), 0, 0, 0)) if trace is None else trace
        return self._evaluate(self._prepared, values.matrix, np.empty(self._n_work), trace)

    def log_likelihood(self, values: Values) -> Array:
        total = self.run(values)[0]
        for row in np.nonzero(total == np.inf)[0].tolist():
            total[row] = terms.total(self._plain(values.row(row), self._trials), self._trials)
        return total

    def paths(self, values: Values) -> terms.Path:
        """Every learner's path, with the learners along a new first axis."""
        n, (n_trials, n_features) = len(values.matrix), self._trials.features.shape
        n_categories = len(self._trials.categories)
        trace = np.zeros((-(-n // WIDTH), n_trials, n_categories + 2 * n_features, WIDTH))
        total = self.run(values, trace)[0]
        trace = np.moveaxis(trace, 3, 1).reshape(-1, *trace.shape[1:3])[:n]
        for row in np.nonzero(total == np.inf)[0].tolist():
            trace[row] = np.hstack(self._plain(values.row(row), self._trials))
        return terms.Path(*np.split(trace, [n_categories, n_categories + n_features], axis=2))
