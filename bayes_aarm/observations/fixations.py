"""How many fixations fell on each feature: a Conway-Maxwell-multinomial, given their total."""

from collections.abc import Collection, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, log_softmax

from bayes_aarm.core.data import Counts
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.transforms import Log, Probit
from bayes_aarm.observations import count_kernel, fixation_kernel
from bayes_aarm.observations.base import Finding, Latent, Tuned, draw
from bayes_aarm.observations.fixation_kernel import MOST_NU
from bayes_aarm.observations.links import Gaze, multinomial, term
from samplers.base.errors import InputError
from samplers.base.target import Array
from samplers.compute.lanes import ALIGNMENT, WIDTH

MOST_FIXATIONS = 5000
"""On one trial, with ν, whose cost can grow with the square of this."""
_KEPT = 0.75  # How much of the pull of earlier gaze is left after each trial.
_REMEMBERED = 128  # Trials. Earlier ones would be lost in rounding.
_BLOCK = 8  # Trials within which gaze is taken to be steady.
_OUTSIZED = 10  # Times the count that nine trials in ten stay within.


def log_multinomial_coefficient(counts: Array) -> Array:
    return gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)


def _times(counts: Array, logs: Array) -> Array:
    """The product, with 0 log 0 = 0."""
    return counts * np.where(counts > 0, logs, 0.0)


def _log_sum(logs: Array) -> Array:
    top = np.maximum(logs.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


def count_series(log_share: Array, nu: Array, n: int) -> tuple[Array, Array]:
    """What the Conway-Maxwell-multinomial is built from, for rows of shares with n fixations.

    `own[row, j, k]` is log (s_j^k / k!)^ν. `rest[row, j, m]` is the log of the sum of the products
    of those, over every way to split m fixations among the features from j on. Of the first
    feature's sums, only that for m = n is needed.
    """
    k = np.arange(n + 1)
    nu = np.minimum(nu, MOST_NU)
    own = np.reshape(nu, (-1, 1, 1)) * (_times(k, log_share[..., None]) - gammaln(k + 1))
    rest = own.copy()
    for j in reversed(range(own.shape[1] - 1)):
        for m in k if j else [n]:
            rest[:, j, m] = _log_sum(own[:, j, : m + 1] + rest[:, j + 1, m::-1])
    return own, rest


def by_total(totals: Array, n_features: int) -> Iterator[tuple[int, Array]]:
    """Each total above 0 with its rows, in pieces for which `count_series` needs little memory."""
    for n in np.unique(totals[totals > 0]).astype(int).tolist():
        rows = np.flatnonzero(totals == n)
        size = max(1, 2**18 // (n_features * (n + 1)))
        for first in range(0, len(rows), size):
            yield n, rows[first : first + size]


def log_counts(counts: Array, log_share: Array, nu: float) -> Array:
    """P(counts) ∝ multinomial(counts; n, s)^ν, normalised over every way to split the n."""
    nu = min(nu, MOST_NU)
    log_p = nu * (log_multinomial_coefficient(counts) + _times(counts, log_share).sum(axis=1))
    if nu != 1:
        for n, rows in by_total(counts.sum(axis=1), counts.shape[1]):
            _, rest = count_series(log_share[rows], np.array(nu), n)
            log_p[rows] -= nu * gammaln(n + 1) + rest[:, 0, n]
    return log_p


def draw_counts(log_share: Array, totals: Array, nu: Array, rng: Generator) -> Array:
    """(n, T, D). Each feature takes its count in turn, given how many fixations are left."""
    if np.all(nu == 1):
        return multinomial(totals, log_share, rng)
    n_features = log_share.shape[2]
    flat, nu = log_share.reshape(-1, n_features), np.repeat(nu, len(totals))
    drawn = np.zeros(flat.shape, int)
    for n, rows in by_total(np.tile(totals, len(log_share)), n_features):
        own, rest = count_series(flat[rows], nu[rows], n)
        left = np.full(len(rows), n)
        for j in range(n_features - 1):
            after = left[:, None] - np.arange(n + 1)
            weights = own[:, j] + np.take_along_axis(rest[:, j + 1], after, axis=1)
            drawn[rows, j] = draw(np.where(after >= 0, weights, -np.inf), rng)
            left -= drawn[rows, j]
        drawn[rows, -1] = left
    return drawn.reshape(log_share.shape)


def recent_gaze(counts: Array) -> tuple[Array, Array]:
    """Before each trial: a fading average of log counts, less its top, and its total weight."""
    seen = counts.any(axis=1)
    before = np.cumsum(seen) - seen
    weights = np.r_[0, (1 - _KEPT) * _KEPT ** np.arange(_REMEMBERED)]
    logs = np.log(np.vstack([counts[seen], counts[:1]]) + 0.5)  # The last row is never used.
    recent = np.column_stack([np.convolve(own, weights) for own in logs.T])[before]
    return recent - recent.max(axis=1, keepdims=True), 1 - _KEPT**before


def persevering(log_share: Array, recent: Array, weight: Array, strength: Array) -> Array:
    """Log shares that are drawn towards where the person has been looking."""
    return log_softmax((1 - strength * weight) * log_share + strength * recent, axis=-1)


def draw_in_turn(
    log_share: Array, totals: Array, nu: Array, strength: Array, rng: Generator
) -> Array:
    """As `draw_counts`, for learners who each persevere with their own simulated gaze."""
    drawn, recent = np.zeros(log_share.shape, int), np.zeros(log_share[:, 0].shape)
    for k, t in enumerate(np.flatnonzero(totals)):
        shares = persevering(log_share[:, t], recent, 1 - _KEPT ** np.array(k), strength[:, None])
        drawn[:, t] = draw_counts(shares[:, None], totals[[t]], nu, rng)[:, 0]
        recent = _KEPT * recent + (1 - _KEPT) * np.log(drawn[:, t] + 0.5)
    return drawn


def _arranged(counts: Array, with_terms: bool) -> fixation_kernel.Arranged:
    counts = np.array(counts, float, order="C")
    totals = np.ceil(counts.sum(axis=1)).astype(np.int64)
    log_factorial = gammaln(np.arange(totals.max() + 1 if with_terms else 0) + 1)
    coefficient, last = log_multinomial_coefficient(counts), np.flatnonzero(totals).max(initial=0)
    usual = count_kernel.usual_count(totals, counts.shape[1])
    return fixation_kernel.Arranged(
        counts, totals, coefficient, log_factorial, usual, int(last), *recent_gaze(counts)
    )


def _terms(values: Values) -> tuple[Array, Array]:
    nu = np.minimum(values.get("nu", np.ones(len(values.matrix))), MOST_NU)
    return nu, values.get("gaze_perseveration", np.zeros(len(nu)))


class FixationCounts(Gaze):
    kind = field = "fixations"
    parameters = (
        term(
            "nu",
            Log(),
            "normal(0.5, 1.25)",
            "the steadiness of Conway-Maxwell-multinomial fixation counts",
            symbol=r"\nu",
            neutral=1.0,
            open_below=True,
        ),
        term(
            "gaze_perseveration",
            Probit(-1.0, 1.0),
            "normal(0.3, 0.4)",
            "the pull of gaze towards the features that were looked at on recent trials",
            symbol=r"\psi",
            neutral=0.0,
        ),
    )
    findings: ClassVar = Gaze.findings | {
        "low": Finding(
            "too steady",
            "fixation counts are steadier than the model allows, which distorts how far gaze "
            "counts against choices",
        ),
        "high": Finding(
            "too scattered",
            "fixation counts are more scattered than the model allows, so the intervals are too "
            "narrow",
        ),
        "outsized": Finding(
            "outsized count",
            "one trial has many times the fixations of the others, and outweighs them. If that is "
            "a code such as 999, leave its cells blank; adequacy.csv names the trial",
        ),
    }

    def log_density(self, latent: Latent, values: Values, data: Any) -> Array:
        recent, weight = recent_gaze(data.fixations)
        nu, strength = _terms(values)
        shares = persevering(latent.log_gaze, recent, weight[:, None], strength[:, None, None])
        pairs = zip(shares, nu, strict=True)
        return np.array([log_counts(data.fixations, *pair) for pair in pairs])

    def simulate(self, latent: Latent, values: Values, data: Any, rng: Generator) -> Array:
        (nu, strength), totals = _terms(values), data.fixations.sum(axis=1).astype(int)
        if strength.any():
            return draw_in_turn(latent.log_gaze, totals, nu, strength, rng)
        return draw_counts(latent.log_gaze, totals, nu, rng)

    def tuned(self, data: Any, active: Collection[str]) -> Tuned | None:
        """People without gaze get it too, so that one kernel serves a whole group."""
        if data.array("dwell") is not None:
            return None
        counts = np.zeros(data.features.shape) if data.fixations is None else data.fixations
        with_terms, most = any(p.name in active for p in self.parameters), counts.sum(axis=1).max()
        if with_terms and most > MOST_FIXATIONS:
            raise InputError(
                f"Subject {data.subject} has a trial with {most:,.0f} fixations, and the "
                f"limit with nu is {MOST_FIXATIONS:,}. If these are times, name them with --dwell. "
                "If not, use --fix nu=1."
            )
        own = _arranged(counts, with_terms)
        if not active:  # The leanest kernel is the quickest.
            return Tuned(fixation_kernel.score_multinomial, own)
        n_work = count_kernel.n_work(len(own.log_factorial) - 1)
        return Tuned(
            fixation_kernel.score, own, fixation_kernel.prepare, n_work, needs_shares=not with_terms
        )

    def curves(self, data: Any) -> dict[str, dict[str, Any]]:
        pairs, total = zip(data.feature_names, data.fixations.T, strict=True), data.fixations.sum(1)
        return {"Fixation share": {name: Counts(hits, total) for name, hits in pairs}}

    def guessed(self, values: Values, data: Any) -> Array:
        (nu, strength), gaze = _terms(values), self.steady(values, data)
        own = _arranged(data.fixations, bool(np.any(nu != 1) or strength.any()))
        table = np.ascontiguousarray(np.column_stack([nu, strength, gaze]))
        vectors = table.shape[1] + count_kernel.n_work(len(own.log_factorial) - 1)
        return fixation_kernel.steady(
            own, (0,) * gaze.shape[1], table, np.empty(vectors * WIDTH + ALIGNMENT)
        )

    def dispersion(self, data: Any) -> float:
        """Pearson's χ² per degree of freedom, within blocks of trials. 1 if multinomial."""
        counts = data.fixations[self.present(data)]
        blocks = np.pad(counts, ((0, -len(counts) % _BLOCK), (0, 0)))
        blocks = blocks.reshape(-1, _BLOCK, counts.shape[1])
        rows, columns = blocks.sum(axis=2, keepdims=True), blocks.sum(axis=1, keepdims=True)
        expected = rows * columns / rows.sum(axis=1, keepdims=True)
        squares = np.sum((blocks - expected) ** 2 / np.where(expected > 0, expected, 1))
        freedom = np.sum((np.count_nonzero(rows, 1) - 1) * (np.count_nonzero(columns, 2) - 1))
        return float(squares / freedom) if freedom else np.nan

    def fault(self, check: str, data: Any) -> tuple[Finding, int] | None:
        """The estimates can follow an outsized count so far that it no longer looks unlikely."""
        totals = data.fixations.sum(axis=1)
        usual = max(np.quantile(totals[totals > 0], 0.9, method="lower"), 3)
        if check == "outlier" and totals.max() > _OUTSIZED * usual:
            return self.findings["outsized"], int(totals.argmax())
        return None
