"""The result of fitting one subject."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Space, Values
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.tallies import Check
from bayes_aarm.inference import adequacy, predictive
from bayes_aarm.inference import arviz_groups as observations
from bayes_aarm.inference.regressors import regressors
from bayes_aarm.io.identity import Identity
from samplers import store
from samplers.analysis import arviz_calls
from samplers.analysis.diagnostics import FEWEST_DRAWS, Diagnosis
from samplers.base.draws import Draws
from samplers.base.target import Array
from samplers.run import Sampler, Snapshot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAPER_R_HAT = 1.1
_WEAK_CONTRACTION = 0.25
_FEWEST_PRIOR_DRAWS = 20


class PriorSample(NamedTuple):
    columns: dict[str, Array]
    """Each value on its own unconstrained scale."""
    mass: float
    """The share of the stated prior in which the model is defined."""
    n_tried: int


def natural_columns(space: Space, draws: Draws) -> dict[str, Array]:
    """Each value of each free parameter on its natural scale, (chains, draws)."""
    values = space.constrain(draws.points.reshape(-1, len(space.names)))
    return {
        name: column.reshape(draws.log_prior.shape)
        for name, column in space.columns(values).items()
    }


@dataclass(frozen=True, repr=False)
class Fit:
    """Posterior draws for one subject, with their diagnostics. Made by `fit` and `load_fit`."""

    model: Model[Any]
    data: Dataset
    sampler: Sampler
    seed: int
    snapshot: Snapshot
    versions: Mapping[str, str]
    """Of the packages that made the draws."""

    @cached_property
    def space(self) -> Space:
        return self.model.space(self.data)

    @cached_property
    def draws(self) -> dict[str, Array]:
        """(chains, draws) on the natural scale, under names such as `theta` and `alpha0[x1]`."""
        return natural_columns(self.space, self.snapshot.draws)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return self.snapshot.diagnosis or self.sampler.diagnose(
            self.draws, self.snapshot.draws
        ).with_problems(self.snapshot.facts.get("problems", ()))

    @property
    def converged(self) -> bool:
        return self.snapshot.finished and self.diagnosis.converged

    @property
    def has_draws(self) -> bool:
        """Whether there are enough to summarise."""
        return bool(self.snapshot.draws.points.shape[1] >= FEWEST_DRAWS)

    def points(self, n: int | None = None) -> Array:
        """Unconstrained draws, (n, p): all of them, or at most n spread over chains and time."""
        points = self.snapshot.draws.points.reshape(-1, len(self.space.names))
        if n is None or n >= len(points):
            return points
        return points[np.linspace(0, len(points) - 1, n).astype(int)]

    def values(self, n: int | None = None) -> Values:
        """The same draws as `points`, on the natural scale."""
        return self.space.constrain(self.points(n))

    @cached_property
    def flags(self) -> dict[str, float]:
        """The share of the posterior that raises each of the model's flags, from 2,000 draws."""
        batches = self.values(2000).batches(predictive.batch_size(self.data))
        raised = [self.model.flags(batch, self.data) for batch in batches]
        names = raised[0] if raised else ()
        return {name: float(np.hstack([each[name] for each in raised]).mean()) for name in names}

    @cached_property
    def unbounded(self) -> dict[str, Array]:
        """All draws of each value, on the scale where they are compared with the prior."""
        return self.space.unbounded(self.values())

    @cached_property
    def prior(self) -> PriorSample:
        """The prior as the fit felt it: cut to where the model is defined for these stimuli."""
        values = self.space.prior_values()
        kept = self.model.defined(values, self.data)
        # With almost none left, there is nothing to estimate the cut prior from.
        kept = kept if kept.sum() >= _FEWEST_PRIOR_DRAWS else kept | True
        return PriorSample(self.space.unbounded(values.take(kept)), float(kept.mean()), len(kept))

    @cached_property
    def contraction(self) -> dict[str, float]:
        """1 - posterior variance / prior variance, on the unconstrained scale."""
        prior, posterior = self.prior.columns, self.unbounded
        return {name: float(1 - posterior[name].var() / prior[name].var()) for name in prior}

    @cached_property
    def modes(self) -> pd.DataFrame:
        """A row for each separate mode: its `weight`, and each parameter's median in it."""
        from samplers.analysis.modes import label_modes

        labels = label_modes(self.points())
        table = pd.DataFrame(self.space.columns(self.values())).groupby(labels).median()
        table = table.rename(columns={"weight": "weight (parameter)"})
        table.insert(0, "weight", np.bincount(labels) / len(labels))
        return table

    @cached_property
    def _examined(self) -> tuple[Check, pd.DataFrame]:
        status = "" if self.converged else " (NOT CONVERGED)"
        return adequacy.examine(
            self.model,
            self.data,
            self.values(predictive.REPLICATES),
            generator(self.seed, "predictive", self.data.subject),
            f"Subject {self.data.subject}: {self.model.label}{status}",
        )

    @property
    def predictive_check(self) -> Check:
        return self._examined[0]

    def adequacy(self) -> pd.DataFrame:
        """A row for each check of whether the model fits, with the columns of `adequacy.csv`."""
        return self._examined[1].copy()

    def fit_verdict(self) -> str:
        """Whether the model describes the person, and if not, why and what to try."""
        return " ".join([adequacy.headline(self.adequacy()), *adequacy.sentences(self.adequacy())])

    def summary(self) -> pd.DataFrame:
        """A row for each parameter, with the columns of `summary.csv`."""
        table = (
            pd.DataFrame.from_dict(self.diagnosis.table, orient="index")
            .rename_axis("parameter")
            .reset_index()
        )
        table.insert(0, "subject", self.data.subject)
        table.insert(list(table).index("ess_tail") + 1, "converged", self.converged)
        if self.has_draws:
            quantiles = [np.quantile(each, [0.5, 0.025, 0.975]) for each in self.draws.values()]
            table[["median", "q025", "q975"]] = quantiles
            table["contraction"] = list(self.contraction.values())
        else:
            table[["median", "q025", "q975", "contraction"]] = np.nan
        conditions = () if self.data.condition is None else dict.fromkeys(self.data.condition)
        table["condition"] = ", ".join(map(str, conditions))
        return table

    def verdict(self) -> str:
        """Whether the draws can be trusted, and if not, why and what to try."""
        r_hat, classic = (self.diagnosis.column(name).max() for name in ("r_hat", "r_hat_classic"))
        if not self.snapshot.finished:
            return "NOT FINISHED. This is a checkpoint. Run the same command again to resume it."
        if self.converged:
            ess = min(self.diagnosis.column(name).min() for name in ("ess_bulk", "ess_tail"))
            said = (
                f"Converged: R-hat is at most {r_hat:.3f}, with at least {ess:,.0f} effective "
                "draws of every parameter."
            )
            if len(set(self.snapshot.draws.ensemble)) == 1:
                said += (
                    " One ensemble cannot show that it missed a mode. The default sampler "
                    "checks that."
                )
            return said
        said = " ".join(["NOT CONVERGED.", *self.diagnosis.problems])
        if classic < _PAPER_R_HAT:
            said += (
                f" The classic R-hat is at most {classic:.3f}, which passes the older, laxer "
                f"limit of {_PAPER_R_HAT}."
            )
        return f"{said} Do not report these numbers yet. {self.sampler.remedy}"

    def cautions(self) -> list[str]:
        """What else a reader should know before using the summary."""
        if not self.has_draws:
            return []
        said = list(self.model.caveats(self.data))
        if len(self.modes) > 1:
            weights = ", ".join(f"{weight:.0%}" for weight in self.modes["weight"])
            gaps = np.ptp(self.modes.to_numpy()[:, 1:], axis=0) / self.diagnosis.column("sd")
            most = list(self.draws)[int(np.argmax(np.nan_to_num(gaps)))]
            said.append(
                f"The posterior has {len(self.modes)} separate modes, with weights {weights}, "
                "which differ most "
                f"in {most}. A mean or a single interval describes none of them."
            )
        shares = {share: name for name, share in reversed(self.flags.items()) if share >= 0.005}
        said += [
            f"In {share:.0%} of the posterior, {self.model.flag_meanings[name]}."
            for share, name in shares.items()
        ]
        prior, posterior = self.prior.columns, self.unbounded
        wide = [name for name, value in self.contraction.items() if value < _WEAK_CONTRACTION]
        if moved := [
            n for n in wide if abs(posterior[n].mean() - prior[n].mean()) > prior[n].std()
        ]:
            said.append(
                f"The data pull {', '.join(moved)} away from the prior without narrowing it, so "
                "the estimate depends on the prior. Try a wider one."
            )
        if weak := [name for name in wide if name not in moved]:
            said.append(
                f"The data barely inform {', '.join(weak)}: the posterior is about as wide as "
                "the prior."
            )
        if self.snapshot.n_nan:
            said.append(
                f"{self.snapshot.n_nan:,} of {self.snapshot.evaluations:,} proposals had an "
                "undefined density and were rejected."
            )
        return said

    def predictions(self, n: int = 400) -> pd.DataFrame:
        """Each trial's predictions and hidden states, from n draws, as in `predictions.csv`."""
        return regressors(self.model, self.data, self.values(n))

    def to_arviz(self, *, complete: bool = True) -> Any:
        """`InferenceData` under ArviZ 0.23, and a `DataTree` under ArviZ 1.

        If `complete`, it gains the `log_likelihood` of each trial and a `posterior_predictive`.
        """
        return arviz_calls.from_tree(complete_tree(self) if complete else to_tree(self))

    def plot_corner(self, truth: Mapping[str, Any] | None = None) -> "Figure":
        """Marginal and pairwise posteriors, with the priors dotted and any true values marked."""
        from bayes_aarm.plots.posterior import corner_plot

        true = {} if truth is None else self.space.unbounded(self.space.values(truth))
        prior, cut = self.prior.columns, self.prior.mass < 1
        return corner_plot(self.space, self.unbounded, prior, cut, true, self._heading())

    def plot_traces(self) -> "Figure":
        from bayes_aarm.plots.posterior import trace_plot

        draws, table = self.snapshot.draws, self.diagnosis.table
        return trace_plot(self.space, self.unbounded, draws, table, self._heading())

    def _heading(self) -> str:
        r_hat = self.diagnosis.column("r_hat").max()
        status = "" if self.converged else f"\nNOT CONVERGED (R-hat {r_hat:.3f})"
        return f"Subject {self.data.subject}: {self.model.label}{status}"

    def plot_predictive(self) -> "Figure":
        """The data against the posterior's predictive bands, beside the model's hidden states."""
        from bayes_aarm.plots.checks import check_plot

        return check_plot(self.predictive_check)

    def _shown(self) -> tuple[list[str], pd.DataFrame]:
        lines = [f"{self.model.label} for subject {self.data.subject}", self.verdict()]
        if self.has_draws:
            with suppress(NotImplementedError):  # A model that cannot simulate can still be fitted.
                lines.append(self.fit_verdict())
        return [*lines, *self.cautions()], self.summary().drop(
            columns=["subject", "converged", "condition"]
        )

    def __repr__(self) -> str:
        lines, table = self._shown()
        return "\n".join([*lines, table.to_string(index=False, float_format="{:.4g}".format)])

    def _repr_html_(self) -> str:
        lines, table = self._shown()
        shown = table.to_html(index=False, float_format="{:.4g}".format)
        return "".join(f"<p>{escape(line)}</p>" for line in lines) + shown


def to_tree(result: Fit) -> xr.DataTree:
    shape, values = result.snapshot.draws.log_prior.shape, result.values()
    posterior = xr.Dataset()
    for p in result.space.free:
        labels = {f"{p.name}_dim": list(p.labels)} if p.labels else {}
        array = values[p.name].reshape(*shape, *values[p.name].shape[1:])
        posterior[p.name] = xr.DataArray(array, dims=("chain", "draw", *labels), coords=labels)
    identity = Identity(result.model, result.data, result.seed, result.sampler).record()
    attributes = {
        "subject": identity["subject"],
        "data_hash": identity["data"],
        "model": json.dumps(identity["model"]),
        "sampler": json.dumps(result.sampler.settings(), default=int),
        "seed": str(result.seed),
        "identity": json.dumps(identity),
        "inference_library": "bayes-aarm",
        "package_version": result.versions["bayes-aarm"],
        "versions": json.dumps(result.versions),
        "priors": json.dumps([p.describe() for p in result.space.shown]),
        "converged": int(result.converged),
    }
    groups = {"posterior": posterior, "observed_data": result.data.to_xarray()}
    return store.to_tree(result.snapshot, result.space.names, groups, attributes)


def complete_tree(result: Fit) -> xr.DataTree:
    tree, shape = to_tree(result), result.snapshot.draws.log_prior.shape
    if not result.has_draws:
        return tree
    model, data, values = result.model, result.data, result.values()
    tree["observed_data"] = observations.observed_group(data)
    tree["log_likelihood"] = observations.by_trial(model, data, values, shape)
    kept, rows = observations.simulated_draws(shape, len(data))
    rng = generator(result.seed, "export", data.subject)
    with suppress(NotImplementedError):  # The model cannot simulate.
        simulated = observations.simulated_group(model, data, values.take(rows), kept, rng)
        tree["posterior_predictive"] = simulated
    return tree
