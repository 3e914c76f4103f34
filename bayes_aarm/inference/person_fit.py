"""The result of fitting one subject."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.parameters import Space, Values, evenly
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference import arviz_groups, transfer
from bayes_aarm.inference.posterior import Fit, Person
from bayes_aarm.inference.savage_dickey import smoothed_log_density
from bayes_aarm.inference.sensitivity import WEAK_CONTRACTION
from bayes_aarm.pooling.joint import PersonModel
from samplers.base.errors import InputError
from samplers.base.target import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_PRIOR_DRAWS = 20
_MOST_COLUMNS = 16


class PriorSample(NamedTuple):
    columns: dict[str, Array]
    """Each value on its own unconstrained scale."""
    mass: float
    """The share of the stated prior in which the model is defined."""
    n_tried: int


class PersonFit(Fit):
    """Posterior draws for one subject. Made by `fit` and `load_fit`."""

    joint: PersonModel

    @property
    def data(self) -> Dataset:
        return self.joint.data

    @property
    def space(self) -> Space:
        return self.joint.space

    @property
    def title(self) -> str:
        return f"Subject {self.data.subject}: {self.model.label}"

    def points(self) -> Array:
        """All unconstrained draws, (n, p)."""
        return self.snapshot.draws.points.reshape(-1, len(self.space.names))

    def values(self, n: int | None = None) -> Values:
        """On the natural scale: all draws, or at most n spread over chains and time."""
        return self.space.constrain(self.points()[evenly(len(self.points()), n)])

    def person(self, subject: str = "") -> Person:
        return self._person

    @cached_property
    def _person(self) -> Person:
        return Person(self.model, self.data, self.values(), self.seed, self.heading, pooled=False)

    @property
    def flags(self) -> dict[str, float]:
        """The share of the posterior that raises each of the model's flags."""
        return self._person.flags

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

    def _cautions(self) -> list[str]:
        said = []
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
        wide = [name for name, value in self.contraction.items() if value < WEAK_CONTRACTION]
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
        return said

    def plot_corner(self, truth: Mapping[str, Any] | None = None, **options: Any) -> "Figure":
        """Marginal and pairwise posteriors, with the priors dotted and any true values marked.

        `options` go to `corner.corner`.
        """
        from bayes_aarm.plots import posterior, style

        true = {} if truth is None else self.space.unbounded(self.space.values(truth))
        shown = sorted(self.contraction, key=lambda name: -self.contraction[name])[:_MOST_COLUMNS]
        marginals = [
            posterior.Marginal(
                label,
                self.unbounded[name],
                self._log_prior(name),
                parameter=self.space.owners[name],
                truth=float(true[name][0]) if true else None,
            )
            for name, label in style.labels(self.space).items()
            if name in shown
        ]
        more = f"\nThe {len(shown)} best informed of {len(self.draws)} values"
        heading = self.heading + more * (len(shown) < len(self.draws))
        return posterior.corner_plot(marginals, heading, **options)

    def _log_prior(self, column: str) -> Callable[[Array], Array]:
        p = self.space.owners[column]
        if self.prior.mass < 1 or p.axis != p.scale:  # Then there is no formula on this axis.
            return smoothed_log_density(self.prior.columns[column])
        return lambda grid: p.log_prior(grid[:, None]) - np.log(p.prior_mass)

    def plot_traces(self) -> "Figure":
        """Each chain's draws in order, with a colour for each ensemble."""
        from bayes_aarm.plots.posterior import trace_plot

        draws, table = self.snapshot.draws, self.diagnosis.table
        return trace_plot(self.space, self.unbounded, draws, table, self.heading)

    def plot_predictive(self) -> "Figure":
        """The data against the posterior's predictive bands, beside the model's hidden states.

        Points are the data in bins, and bands hold 95% of 200 simulations. Attention is drawn as
        each feature's share of it.
        """
        from bayes_aarm.plots.checks import check_plot

        return check_plot(self._person.examined[0])

    def plot_times(self) -> "Figure":
        """Quantiles of the response times by block, against the posterior's predictive bands.

        The 10%, 50% and 90% quantiles are drawn in blocks of 32 trials, for right answers, wrong
        answers and transfer trials, or in a decoy task for each option.
        """
        from bayes_aarm.plots.checks import check_plot

        if (check := self._person.examined[0].times) is None:
            raise InputError("This model does not score response times. Give it times=...")
        return check_plot(check)

    def stimuli(self) -> pd.DataFrame:
        """Observed and predicted choices for each transfer stimulus, as in `stimuli.csv`."""
        if (counts := self._person.examined[0].stimuli) is None:
            raise InputError("These data have no choice on a transfer trial.")
        return transfer.table(counts)

    def plot_stimuli(self) -> "Figure":
        """The choices for each transfer stimulus, against the model's mean and 95% interval.

        With two continuous features, maps show where in the space the model misses.
        """
        from bayes_aarm.plots.stimuli import stimuli_plot

        return stimuli_plot(self.stimuli(), self.heading)

    def _stored(self) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
        shape, values, posterior = self.snapshot.draws.log_prior.shape, self.values(), xr.Dataset()
        for p in self.space.free:
            labels = {f"{p.name}_dim": list(p.labels)} if p.labels else {}
            array = values[p.name].reshape(*shape, *values[p.name].shape[1:])
            posterior[p.name] = xr.DataArray(array, dims=("chain", "draw", *labels), coords=labels)
        priors = json.dumps([p.describe() for p in self.space.shown])
        groups = {"posterior": posterior, "observed_data": self.data.to_xarray()}
        return groups, {"subject": self.data.subject, "priors": priors}

    def _exported(self) -> dict[str, xr.Dataset]:
        rng = generator(self.seed, "export", self.data.subject)
        shape = self.snapshot.draws.log_prior.shape
        return arviz_groups.of_person(self.model, self.data, self.values(), shape, rng)
