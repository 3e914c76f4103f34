"""The result of a run, whether of one person or of a group."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.tallies import Check
from bayes_aarm.inference import adequacy, predictive, sensitivity
from bayes_aarm.inference.regressors import regressors
from samplers import store
from samplers.analysis import arviz_calls
from samplers.analysis.diagnostics import FEWEST_DRAWS, Diagnosis
from samplers.base.errors import InputError
from samplers.base.target import Array
from samplers.run import Sampler, Snapshot

_PAPER_R_HAT = 1.1


@dataclass(frozen=True, eq=False)
class Person:
    """Draws of one person's parameters, and what follows from them for that person's trials."""

    model: Model[Any]
    data: Dataset
    values: Values
    seed: int
    title: str
    pooled: bool
    """Whether row k of `values` goes with row k of everyone else's."""

    @cached_property
    def examined(self) -> tuple[Check, pd.DataFrame]:
        """The predictive check, and the rows of `adequacy.csv`."""
        values = self.values.spread(predictive.REPLICATES)
        rng = generator(self.seed, "predictive", self.data.subject)
        return adequacy.examine(self.model, self.data, values, rng, self.title, not self.pooled)

    @cached_property
    def flags(self) -> dict[str, float]:
        """The share of the posterior that raises each of the model's flags, from 2,000 draws."""
        batches = self.values.spread(2000).batches(predictive.batch_size(self.data))
        raised = [self.model.flags(batch, self.data) for batch in batches]
        names = raised[0] if raised else ()
        return {name: float(np.hstack([each[name] for each in raised]).mean()) for name in names}

    def predictions(self, n: int = 400) -> pd.DataFrame:
        return regressors(self.model, self.data, self.values.spread(n))


@dataclass(frozen=True, repr=False, eq=False)
class Fit(ABC):
    """Posterior draws with their model and data. Read `verdict()` before using them."""

    joint: Any
    sampler: Sampler
    seed: int
    snapshot: Snapshot
    versions: Mapping[str, str]
    """Of the packages that made the draws."""

    @property
    def model(self) -> Model[Any]:
        return self.joint.model

    @cached_property
    def draws(self) -> dict[str, Array]:
        """(chains, draws), under names such as `alpha0[x1]`, or for a group `mean[gamma0]`."""
        return self.joint.columns(self.snapshot.draws)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        if self.snapshot.diagnosis:
            return self.snapshot.diagnosis
        found = self.sampler.diagnose(self.draws, self.snapshot.draws)
        return found.with_problems(self.snapshot.facts.get("problems", ()))

    @property
    def converged(self) -> bool:
        """Whether the run has finished and passed every check of convergence."""
        return self.snapshot.finished and self.diagnosis.converged

    @property
    def has_draws(self) -> bool:
        """Whether there are enough to summarise."""
        return bool(self.snapshot.draws.points.shape[1] >= FEWEST_DRAWS)

    @property
    def heading(self) -> str:
        """For its figures."""
        return self.title + ("" if self.converged else " (NOT CONVERGED)")

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def person(self, subject: str) -> Person: ...

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """A row for each parameter, with its estimates and diagnostics."""

    @abstractmethod
    def _cautions(self) -> list[str]: ...

    @abstractmethod
    def _stored(self) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
        """The groups and attributes of its file that depend on the pooling."""

    @abstractmethod
    def _exported(self) -> dict[str, xr.Dataset]:
        """The groups that ArviZ needs for LOO and predictive plots."""

    def adequacy(self) -> pd.DataFrame:
        """A row for each check of whether the model fits, with the columns of `adequacy.csv`.

        The trials are simulated again from 200 posterior draws, and a `p` under 0.01 is flagged.
        The statistic in `observed` depends on the `check`:

        - `chance` is the gain in log-likelihood over guessing, less WAIC's allowance for the
          parameters, and its `p` is the bound exp(-gain). Choices must gain 3. Gaze may lose up to
          3, since even gaze is right for a task that needs every feature. Accuracy under chance is
          flagged at a binomial p under 0.001.
        - `dispersion` is Pearson's χ² per degree of freedom of the fixation counts, within blocks
          of eight trials.
        - `curve` is the root mean square gap between the binned data and the simulations, on the
          arcsine scale. Where choices are missed, the verdict names any other memory setting of
          AARM that gains over 5 in log-likelihood.
        - `quantiles` is the same for the logs of the response times' quantiles.
        - `stimuli` is the mean of Pearson's χ² over the choices for each transfer stimulus. A
          report of several people tests their pooled choices too.
        - `outlier` is the log-likelihood of the least likely `trial`, except under a race that
          allows for stray times. A trial is also flagged if it has over 30 fixations and over ten
          times as many as 90% of trials stay within, since the estimates can follow such a trial
          until it looks likely.
        """
        tables = [self.person(subject).examined[1] for subject in self.joint.people]
        return pd.concat(tables, ignore_index=True)

    def fit_verdict(self) -> str:
        """Whether the model describes the data, and if not, why and what to try."""
        return " ".join(adequacy.verdict(self.adequacy()))

    def predictions(self, n: int = 400) -> pd.DataFrame:
        """Each trial's predictions and hidden states, from n draws, as in `predictions.csv`.

        A session of over about 5,000 trials uses fewer draws. The columns are:

        - `p_choice[A]` and the like: the mean, with its `_sd`, `_median`, `_q025` and `_q975`.
        - `attention[x1]` and `attention_total`: the median, because a few runaway draws would swamp
          a mean. Their `_sd` is half the central 68% interval.
        - `attention_share[x1]`: the median share of all attention, with its `_q025` and `_q975`.
        - `fixation_share[x1]`, or with dwell times `gaze_share[x1]`: the model's share of gaze,
          before any perseveration. With `nu` above 1, it is not exactly the expected share of the
          fixations.
        - `use_median`: whether the mean of another hidden state is over 1 and over twice its
          median. Use its `_median` on those rows.
        - `log_likelihood[choices]` and the like: the mean for each kind of observation.
        - `surprise`: minus the log of the mean probability of the choice that was made. With
          response times, compute it from `p_choice` instead.
        - `file_trial`, `block` and `condition`: as in your file, to join the rows back to it.
        """
        tables = [self.person(subject).predictions(n) for subject in self.joint.people]
        return pd.concat(tables, ignore_index=True)

    def sensitivity(self) -> pd.DataFrame:
        """How much the prior matters to each quantity, with the columns of `sensitivity.csv`.

        The draws are reweighted as if all priors, and then the likelihood, were raised to the
        powers 0.99 and 1.01 (Kallioinen et al. 2024). `prior` and `likelihood` say how fast each
        posterior moves, as ArviZ computes it, on the unconstrained scale. Where `prior` is over
        0.05, the `diagnosis` is not `ok`, but:

        - `prior-data conflict` if `shift` is beyond ±2.5;
        - `prior decides` if the contraction is under 0.25, or under 0.5 where `likelihood` is at
          most 0.05;
        - `prior matters` otherwise.

        `shift` is our addition. It is the distance of the posterior's mean from the prior's, in
        standard deviations of the distances that data from the prior would give, and it stops near
        4. All priors are scaled together, so a parameter is also flagged if it trades off against
        one that rests on its prior. A uniform prior is never flagged, even if the posterior presses
        against its bound. In a group, only the priors of the means, effects, sds and correlations
        are scaled, and `likelihood` has a Monte Carlo error that is often over 0.05.
        """
        return self._sensitivity.copy()

    @cached_property
    def _sensitivity(self) -> pd.DataFrame:
        if not self.has_draws:
            raise InputError("This run has too few draws so far. Run it again to resume it.")
        return sensitivity.of_group(self) if self.joint.pooled else sensitivity.of_person(self)

    def verdict(self) -> str:
        """Whether the draws can be trusted, and if not, why and what to try."""
        r_hat, classic = (self.diagnosis.column(name).max() for name in ("r_hat", "r_hat_classic"))
        if not self.snapshot.finished:
            so_far = f", at which R-hat is {r_hat:.3f}" if np.isfinite(r_hat) else ""
            return (
                f"NOT FINISHED. This is a checkpoint{so_far}. Run the same command again to "
                "resume it."
            )
        if not self.converged:
            said = ["NOT CONVERGED.", *self.diagnosis.problems]
            if classic < _PAPER_R_HAT and not self.joint.pooled:
                said.append(
                    f"The classic R-hat is at most {classic:.3f}, which passes the older, laxer "
                    f"limit of {_PAPER_R_HAT}."
                )
            return " ".join([*said, "Do not report these numbers yet.", self.sampler.remedy])
        ess = min(self.diagnosis.column(name).min() for name in ("ess_bulk", "ess_tail"))
        bound = "under 1.01" if round(r_hat, 3) == 1.01 else f"at most {r_hat:.3f}"
        said = [
            f"Converged: R-hat is {bound}, with at least {ess:,.0f} effective draws of "
            f"every {'group quantity' if self.joint.pooled else 'parameter'}."
        ]
        if len(set(self.snapshot.draws.ensemble)) == 1:
            said.append(
                "One ensemble cannot show that it missed a mode. The default sampler checks that."
            )
        return " ".join(said)

    def caveats(self) -> list[str]:
        """The cautions that come with the model, whatever the draws."""
        people = self.joint.people.values()
        return list(dict.fromkeys(line for data in people for line in self.model.caveats(data)))

    def cautions(self) -> list[str]:
        """What else a reader should know before using the summary."""
        said, run = [*self.caveats(), *(self._cautions() if self.has_draws else ())], self.snapshot
        said += sensitivity.conflicts(self._sensitivity) if self.converged else []
        if run.n_nan:
            said.append(
                f"{run.n_nan:,} of {run.evaluations:,} proposals had an undefined density and were "
                "rejected."
            )
        return said

    def to_tree(self, identity: Mapping[str, Any] | None = None) -> xr.DataTree:
        """What the draws file holds. Passing its `identity` saves working that out again."""
        identity = identity or self.joint.identity(self.sampler, self.seed).record()
        groups, attributes = self._stored()
        attributes |= {
            "model": json.dumps(identity["model"]),
            "sampler": json.dumps(self.sampler.settings(), default=int),
            "seed": str(self.seed),
            "identity": json.dumps(identity),
            "data_hash": identity["settings"].get("people", identity["data"]),
            "inference_library": "bayes-aarm",
            "package_version": self.versions["bayes-aarm"],
            "versions": json.dumps(self.versions),
            "converged": int(self.converged),
        }
        return store.to_tree(self.snapshot, self.joint.coordinates, groups, attributes)

    def complete_tree(self) -> xr.DataTree:
        tree = self.to_tree()
        for name, group in self._exported().items() if self.has_draws else ():
            tree[name] = group
        return tree

    def to_arviz(self, *, complete: bool = True) -> Any:
        """`InferenceData` under ArviZ 0.23, and a `DataTree` under ArviZ 1.

        If `complete`, it gains a `posterior_predictive`, and the `log_likelihood` of each trial or,
        in a group, of each person. For a group that takes a while.

        `az.loo`, `az.compare` and the predictive plots then need no further argument. For
        `az.loo_pit`, name the variable `responses`.

        - `log_likelihood` has `responses`, for up to 2,400 draws, and fewer beyond 10 million
          values. For one person, it sums each trial's choice and gaze. For a group, it has a value
          for each person, whose own parameters are integrated out, which can take minutes. It
          carries noise of 1e-10, since ArviZ 1 fails on tied values.
        - `posterior_predictive` has simulations of `choice` and the other responses for the same
          draws, with -1 for a blank. A group has everyone's trials end to end.
        - `observed_data` has the responses, with the features and any `person` as coordinates.

        ArviZ's LOO of a group has no refits and no `loo_pit`, so report that of `compare_groups`.
        """
        return arviz_calls.from_tree(self.complete_tree() if complete else self.to_tree())

    def _shown(self) -> tuple[list[str], pd.DataFrame]:
        lines = [self.title, self.verdict()]
        if self.has_draws and not self.joint.pooled:
            with suppress(NotImplementedError):
                lines.append(self.fit_verdict())
        hidden = ["subject", "converged", "condition", "statistic", "term"]
        return [*lines, *self.cautions()], self.summary().drop(columns=hidden, errors="ignore")

    def __repr__(self) -> str:
        lines, table = self._shown()
        return "\n".join([*lines, table.to_string(index=False, float_format="{:.4g}".format)])

    def _repr_html_(self) -> str:
        lines, table = self._shown()
        shown = table.to_html(index=False, float_format="{:.4g}".format)
        return "".join(f"<p>{escape(line)}</p>" for line in lines) + shown
