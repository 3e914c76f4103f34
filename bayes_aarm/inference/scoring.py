"""The score of one model for one subject, by each method."""

import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference import transfer
from bayes_aarm.inference.fitting import fit
from bayes_aarm.inference.loo import DRAWS, loo_by_kind
from bayes_aarm.inference.maximum import SAME_PEAK, Estimates, Surface
from bayes_aarm.inference.predictive import batch_size
from bayes_aarm.inference.soundness import observed_trials
from bayes_aarm.io.identity import Identity
from bayes_aarm.models.learners.category import CategoryModel
from bayes_aarm.models.rivals.guessing import Guessing
from bayes_aarm.pooling.joint import sampler_for
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.errors import InputError, require_count, require_one_of
from samplers.base.target import Array
from samplers.run import Sampler

Record = dict[str, Any]
"""JSON values."""
_MOST_SWEEPS = 6
_MISSED = 1.0  # A search that ended this far below another estimate is made once more.
_MEAN_OF = 400  # Draws.


class Method(NamedTuple):
    column: str
    """The score that models are ranked by."""
    to_log_evidence: float
    """The factor that puts that score on the scale of a log evidence."""
    name: str
    samples: bool
    description: str
    part: str
    """What the score for one kind of observation is called, as the start of its column."""


METHODS = {
    "aic": Method(
        "aic",
        -0.5,
        "AIC",
        False,
        "AIC, from maximum likelihood by a global search",
        "log_likelihood",
    ),
    "evidence": Method(
        "log_evidence",
        1,
        "log evidence",
        True,
        "the log marginal likelihood, by bridge sampling (Meng & Wong 1996)",
        "mean_log_likelihood",  # An evidence has no parts, so this is the posterior mean.
    ),
    "loo": Method(
        "elpd_loo",
        1,
        "elpd (LOO)",
        True,
        "Pareto-smoothed leave-one-trial-out cross-validation (Vehtari, Gelman & Gabry 2017)",
        "elpd_loo",
    ),
    "cv": Method(
        "cv_log_likelihood",
        1,
        "held-out log-likelihood",
        False,
        "half-split cross-validation: maximum likelihood on a random half of the trials, "
        "scored on the other half, both ways round",
        "cv_log_likelihood",
    ),
    "transfer": Method(
        "elpd_transfer",
        1,
        "elpd (transfer)",
        True,
        "generalisation: the log posterior predictive density of each transfer trial, summed, "
        "after a fit to the responses on the training trials alone",
        "elpd_transfer",
    ),
}


def by_kind(model: Model[Any], data: Dataset, values: Values) -> dict[str, float]:
    """The log-likelihood of each kind of observation, averaged over the parameter sets."""
    sums = Counter[str]()
    for batch in values.batches(batch_size(data)):
        parts = model.pointwise(batch, data)
        sums.update({k: float(np.nansum(p)) for k, p in parts.items() if not np.isnan(p).all()})
    return {kind: total / len(values.matrix) for kind, total in sums.items()}


def _on_transfer(model: Model[Any], data: Any, values: Values) -> Record:
    """Each transfer trial's likelihood is averaged over the draws, and then the logs are summed."""
    seen = {k: rows[data.transfer] for k, rows in observed_trials(model, data).items()}
    sums: dict[str, Any] = dict.fromkeys([*seen, ""], -np.inf)
    for batch in values.batches(batch_size(data)):
        terms = model.pointwise(batch, data)
        parts = {kind: np.where(seen[kind], terms[kind][:, data.transfer], 0) for kind in seen}
        for kind, part in (parts | {"": np.sum(list(parts.values()), axis=0)}).items():
            sums[kind] = np.logaddexp(sums[kind], logsumexp(part, axis=0, b=1 / len(values.matrix)))
    totals = {kind: float(each.sum()) for kind, each in sums.items()}
    n_trials = int(np.any(list(seen.values()), axis=0).sum())
    return {"elpd_transfer": totals.pop(""), "n_trials": n_trials, "by_kind": totals}


def _learns_from_responses(model: Model[Any], data: Dataset, kept: Array) -> bool:
    """Whether hiding the other trials' responses changes the likelihood of those `kept`.

    Gaze perseveres with the fixations that are left, which changes nothing that is learned.
    """
    values = model.space(data).prior_values(3)
    whole, half = (model.pointwise(values, each) for each in (data, data.only(kept)))
    kinds = half.keys() - {"fixations"}
    return not all(np.allclose(whole[k][:, kept], half[k][:, kept], equal_nan=True) for k in kinds)


def baseline(models: Collection[Model[Any]], people: Iterable[Dataset]) -> Model[Any] | None:
    """Guessing with these models' terms, if it scores the same observations as they do."""
    like = next((each for each in models if isinstance(each, CategoryModel)), Guessing())
    own = Guessing(times=like.times).defaults["priors"].keys() - Guessing.unused_terms
    priors = {name: p.exactly() for name, p in like.priors.items() if name in own}
    fixed = {name: value for name, value in like.fixed.items() if name in own}
    guesser = Guessing(times=like.times, priors=priors, fixed=fixed)
    guesser = guesser.with_defaults({"free": like.defaults["free"]}).freeing(like.free_terms)
    alike = all(
        isinstance(data, Trials)
        and observed_trials(guesser, data).keys()
        == observed_trials(next(iter(models)), data).keys()
        for data in people
    )
    return guesser if alike else None


def with_search_gap(own: Record, polished: Record) -> Record:
    """With the gap between the two best maxima that were found apart from each other.

    Over many fits, it is the scale of what another seed would find. One fit can miss with no gap.
    """
    best, searched = polished["log_likelihood"], own["log_likelihood"]
    second = searched if best > searched + SAME_PEAK else own.get("runner_up", searched)
    return polished | {"search_gap": max(best - second, 0.0)}


@dataclass(frozen=True)
class Scorer:
    """A method with its settings."""

    method: str = "aic"
    seed: int = 0
    sampler: Sampler | None = None
    searches: int = 48
    observed: str = "both"
    """Which kind of observation `loo` scores."""

    def __post_init__(self) -> None:
        require_one_of("method", self.method, METHODS)
        require_count("The number of searches", self.searches, 4)
        sampler_for(False, self.sampler)
        require_count("The seed", self.seed, 0)
        if self.observed != "both" and self.method != "loo":
            raise InputError(
                "Only --method loo can score one kind of observation. For choices alone, pass "
                "--no-fixations."
            )
        if self.sampler is not None and not METHODS[self.method].samples:
            raise InputError(
                f"--method {self.method} does not sample, so the sampler's options do not apply."
            )

    def check(self, models: Mapping[str, Model[Any]], data: Dataset) -> None:
        """Scores of different observations must never be ranked together."""
        seen = {label: observed_trials(model, data) for label, model in models.items()}
        kinds = {label: sorted(each) for label, each in seen.items()}
        (first, scored), *others = kinds.items()
        if not scored or self.observed not in ("both", *scored):
            raise InputError(
                f"Subject {data.subject} has no {'responses' if not scored else self.observed} "
                "to score."
            )
        for label, other in others:
            if other != scored:
                raise InputError(
                    f"{first} scores {' and '.join(scored)}, but {label} scores "
                    f"{' and '.join(other)}. They cannot be ranked together."
                )
            for kind in scored:
                if not np.array_equal(seen[first][kind], seen[label][kind]):
                    raise InputError(
                        f"{first} and {label} score the {kind} of different trials of subject "
                        f"{data.subject}. They cannot be ranked together."
                    )
        if self.method == "transfer" and not transfer.tested(data).any():
            raise InputError(
                f"Subject {data.subject} has no choice on a transfer trial, so --method transfer "
                "has nothing to score. Mark those trials with --no-feedback, or use --exclude."
            )
        if self.method == "transfer" and not observed_trials(models[first], self.fitted(data)):
            raise InputError(f"Subject {data.subject} has no response on a training trial to fit.")
        kept = np.arange(len(data)) % 2 == 1 if self.method == "cv" else ~transfer.tested(data)
        for label, model in models.items():
            if self.method in ("cv", "transfer") and _learns_from_responses(model, data, kept):
                raise InputError(
                    f"{label} learns from its own choices, so hiding some of them would change "
                    "what it learns. Use --method loo, evidence or aic."
                )
            if self.sampler and (n := len(model.space(data).names)):
                self.sampler.check(n)

    def fitted(self, data: Any) -> Dataset:
        """What its draws are the posterior of."""
        return data.only(~data.transfer) if self.method == "transfer" else data

    def identity(self, model: Model[Any], data: Dataset, **more: Any) -> Identity:
        if METHODS[self.method].samples:
            return Identity(model, data, self.seed, sampler_for(False, self.sampler), more)
        return Identity(model, data, self.seed, None, {"searches": self.searches, **more})

    def score(
        self, model: Model[Any], data: Dataset, draws: Path | None = None, **running: Any
    ) -> Record:
        """`running` is passed to `fit`, which keeps its draws in `draws`."""
        rng = generator(self.seed, self.method, data.subject, model.label)
        record: Record = {"n_parameters": len(model.space(data).names)}
        threads = running.get("threads", 1)
        if not record["n_parameters"]:
            return record | self._score_without_parameters(model, data)
        if self.method == "aic":
            surface = Surface(model, data, threads)
            answered = np.any(list(observed_trials(model, data).values()), axis=0)
            point, runner_up = surface.search(rng, self.searches)
            record |= {"n_trials": int(answered.sum())} | surface.report(point)
            return record | ({"runner_up": runner_up} if math.isfinite(runner_up) else {})
        if self.method == "cv":
            half = generator(self.seed, "halves", data.subject).permutation(len(data)) % 2 == 0
            held_out, parts = 0.0, Counter[str]()
            for kept in (half, ~half):
                train, test = (Surface(model, data.only(rows), threads) for rows in (kept, ~kept))
                point = train.search(rng, self.searches).point
                held_out += float(test(point)[0])
                parts.update(by_kind(model, data.only(~kept), test.space.constrain(point[None])))
            return record | {"cv_log_likelihood": held_out, "by_kind": dict(parts)}
        fitted = self.fitted(data)
        result = fit(model, fitted, seed=self.seed, sampler=self.sampler, path=draws, **running)
        record |= {"converged": result.converged, **result.flags}
        if self.method == "transfer":
            return record | _on_transfer(model, data, result.values(DRAWS))
        if self.method == "loo":
            return record | {"loo": loo_by_kind(model, data, result.values(DRAWS))}
        from samplers.analysis.evidence import log_evidence  # Loads Numba.

        value, error = log_evidence(model.target(data, threads=threads), result.snapshot.draws, rng)
        # The prior must sum to one over the values at which the model makes predictions.
        _, mass, n = result.prior
        return record | {
            "by_kind": by_kind(model, data, result.values(_MEAN_OF)),
            "log_evidence": value - math.log(mass),
            "log_evidence_se": math.sqrt(error**2 + (1 - mass) / (mass * n)),
        }

    def _score_without_parameters(self, model: Model[Any], data: Dataset) -> Record:
        """With nothing to estimate, every method gives the log-likelihood."""
        values, seen = model.space(data).values({}), observed_trials(model, data)
        parts = by_kind(model, data, values)
        total, settled = sum(parts.values()), {"converged": True}
        if self.method == "loo":
            return settled | {"loo": loo_by_kind(model, data, values.take(np.zeros(25, int)))}
        if self.method == "transfer":
            return settled | _on_transfer(model, data, values)
        if self.method == "evidence":
            return settled | {"log_evidence": total, "log_evidence_se": 0.0, "by_kind": parts}
        if self.method == "cv":
            return {"cv_log_likelihood": total, "by_kind": parts}
        n_trials = int(np.any(list(seen.values()), axis=0).sum())
        found = {"parameters": values.row(0), "estimates": {}, "at_bound": []}
        return {"n_trials": n_trials, "log_likelihood": total, **found}

    def parts(self, model: Model[Any], data: Dataset, record: Record) -> dict[str, float]:
        """A record's score for each kind of observation."""
        if self.method == "aic":
            return by_kind(model, data, model.space(data).values(record["parameters"]))
        if self.method == "loo":
            return {k: each["elpd_loo"] for k, each in record["loo"].items() if k != "both"}
        return dict(record.get("by_kind", {}))

    def reconcile(
        self, models: Mapping[str, Model[Any]], data: Dataset, records: Mapping[str, Record]
    ) -> dict[str, Record]:
        """Let each model's maximum gain from the estimates of the others.

        Every new peak is offered to every model. Smaller models go first, so that a model can
        catch up with those nested in it.
        """
        records = dict(records)
        if self.method != "aic" or len(records) < 2:
            return records
        sizes = {label: record["n_parameters"] for label, record in records.items()}
        order = sorted(filter(sizes.__getitem__, records), key=lambda label: (sizes[label], label))
        surfaces = {label: Surface(models[label], data) for label in order}
        rng = generator(self.seed, "polish", data.subject)
        untried = {label: set(order) for label in order}

        def estimates(names: Container[str]) -> Estimates:
            return [(models[name], records[name]["parameters"]) for name in order if name in names]

        def keep_best(label: str, *reports: Record) -> float:
            before = records[label]["log_likelihood"]
            for report in reports:
                if report["log_likelihood"] > records[label]["log_likelihood"]:
                    records[label] = records[label] | report
            if (gain := records[label]["log_likelihood"] - before) > SAME_PEAK:
                for names in untried.values():
                    names.add(label)
            return float(gain)

        searched_again = set()
        for label in order * _MOST_SWEEPS:
            surface, found, untried[label] = surfaces[label], estimates(untried[label]), set()
            if not found:
                continue
            polished = surface.best_from(records[label]["parameters"], found, rng)
            gain = keep_best(label, polished, *surface.at_nested(found))
            if gain > _MISSED and label not in searched_again:
                searched_again.add(label)
                keep_best(label, surface.report(surface.search(rng, self.searches).point))
        for label in order:  # Small gains were not passed on.
            keep_best(label, *surfaces[label].at_nested(estimates(order)))
        return records

    def columns(self, record: Record) -> Record:
        """A record's part of its row in `comparison.csv`."""
        row = {name: value for name, value in record.items() if not isinstance(value, dict | list)}
        if self.method == "aic":
            row.pop("runner_up", None)
            deviance, k = -2 * row["log_likelihood"], row["n_parameters"]
            row |= {"aic": deviance + 2 * k, "bic": deviance + k * math.log(row["n_trials"])}
        return row | (record["loo"][self.observed] if self.method == "loo" else {})
