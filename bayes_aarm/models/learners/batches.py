"""Runs batches of learners, one for each parameter set, through one subject's trials."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_aarm.core.parameters import Values
from bayes_aarm.models.learners import kernel
from bayes_aarm.observations import observer
from bayes_aarm.observations.base import Latent, Observation
from bayes_aarm.observations.links import Gaze
from bayes_aarm.observations.times import Race
from bayes_aarm.tasks.generic.decisions import Decisions
from samplers.base.target import Array, Compiled
from samplers.compute.lanes import ALIGNMENT, WIDTH


class Batches:
    """A rule with its observations. Terms that are not `active` are at their neutral values."""

    def __init__(
        self,
        rule: kernel.Rule,
        plain: Callable[[dict[str, Any], Any], Latent],
        observations: Sequence[Observation],
        data: Decisions,
        places: Mapping[str, Any],
        active: Collection[str],
        link: str,
    ) -> None:
        self._plain, self._data = plain, data
        self._scored = [each for each in observations if each.of(data) is not None]
        tuned = {each: part for each in observations if (part := each.tuned(data, active))}
        self._tuned = list(tuned)
        rows = [(places.get(name, -1), value) for name, value in observer.ROWS.items()] + rule.rows
        parts, n_work = [], observer.GAZE + len(data.feature_names)
        for each, part in tuned.items():
            parts.append((part.own, len(rows), n_work))
            rows += [(places.get(p.name, -1), p.neutral or 0.0) for p in each.parameters]
            n_work += part.n_work
        tracked = any(isinstance(each, Gaze) for each in self._scored)
        timed = any(isinstance(each, Race) for each in self._scored)
        self._n_work = (len(rows) + n_work + rule.n_work) * WIDTH + ALIGNMENT
        prepared = kernel.Prepared(
            (0,) * len(data.feature_names),
            rule.layout,
            observer.Responses(
                data.choice.astype(np.int64),
                len(data.categories),
                link == "power",
                tracked,
                timed,
                any(part.needs_shares for part in tuned.values()),
            ),
            observer.Extras(*(n in active for n in observer.Extras._fields)) if active else None,
            tuple(parts),
            np.array([column for column, _ in rows], np.int64),
            np.array([constant for _, constant in rows], float),
            len(rows) + n_work,
            self._n_work,
            rule.n_numbers,
        )
        self._evaluate, total = kernel.kernels(rule, list(tuned.values()))
        self._prepared, self._all_tuned = prepared, {*self._scored} <= {*tuned}
        self.compiled = Compiled(total, prepared) if self._all_tuned else None

    def run(self, values: Values, trace: Array | None = None) -> Array:
        """(3, n): the tuned parts' log-likelihood, and the rule's two numbers for flags."""
        trace = np.empty((len(values.matrix), 0, 0, 0)) if trace is None else trace
        matrix = np.ascontiguousarray(values.matrix, float)
        try:
            return self._evaluate(self._prepared, matrix, np.empty(self._n_work), trace)
        except kernel.RuleError:
            self._plain_latent(values)  # Python can tell at which line.
            raise

    def log_likelihood(self, values: Values) -> Array:
        if not self._all_tuned:
            return self._total(self.pointwise(values))
        total = self.run(values)[0]
        if (rows := np.nonzero(total == np.inf)[0]).size:
            total[rows] = self._total(self.plain_pointwise(values.take(rows)))
        return total

    def _total(self, parts: Mapping[str, Array]) -> Array:
        terms = [parts[each.kind][:, each.present(self._data)] for each in self._scored]
        return np.hstack(terms).sum(axis=1)

    def pointwise(self, values: Values) -> dict[str, Array]:
        trace, failed = self._trace(values, 0)
        latent = None if self._all_tuned else self.latent(values)
        known = {each: trace[..., k] for k, each in enumerate(self._tuned)}
        parts = self._by_kind(known, latent, values)
        for kind, part in self.plain_pointwise(values.take(failed)).items() if len(failed) else ():
            parts[kind][failed] = part
        return parts

    def plain_pointwise(self, values: Values) -> dict[str, Array]:
        return self._by_kind({}, self._plain_latent(values), values)

    def _by_kind(self, known: Mapping[Any, Array], latent: Any, values: Values) -> dict[str, Array]:
        """Each trial's log-likelihoods, with NaN where nothing was observed."""
        parts = {}
        for each in self._scored:
            terms = known[each] if each in known else each.log_density(latent, values, self._data)
            parts[each.kind] = np.where(each.present(self._data), terms, np.nan)
        return parts

    def latent(self, values: Values) -> Latent:
        k, d = len(self._data.categories), len(self._data.feature_names)
        trace, failed = self._trace(values, k + 2 * d)
        trace = trace[..., len(self._tuned) :]
        if len(failed):
            trace[failed] = np.concatenate(self._plain_latent(values.take(failed)), axis=2)
        return Latent(*np.split(trace, [k, k + d], axis=2))

    def _plain_latent(self, values: Values) -> Latent:
        rows = [self._plain(values.row(row), self._data) for row in range(len(values.matrix))]
        return Latent(*map(np.array, zip(*rows, strict=True)))

    def _trace(self, values: Values, more: int) -> tuple[Array, Array]:
        """(n, T, parts + more), and the rows for which doubles were not enough."""
        n = len(values.matrix)
        trace = np.zeros((-(-n // WIDTH), len(self._data), len(self._tuned) + more, WIDTH))
        total = self.run(values, trace)[0]
        trace = np.moveaxis(trace, 3, 1).reshape(-1, *trace.shape[1:3])[:n]
        trace[trace < kernel.IMPOSSIBLE] = -np.inf
        trace[np.isnan(total)] = np.nan
        return trace, np.flatnonzero(total == np.inf)
