"""Fits of groups from end to end: a user's model with a known posterior, and the draws file."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import bayes_aarm as ba
from bayes_aarm.core.data import Dataset
from bayes_aarm.inference import estimates
from bayes_aarm.inference.fitting import load_group, sample
from bayes_aarm.pooling.population import GroupModel
from samplers import SamplingError
from samplers.hierarchy import Hierarchical
from tests.hierarchies import SCHOOLS, Z_LIMIT, moment_z, worst_z
from tests.support import SMALL, learner

pytestmark = pytest.mark.system
SHORT = Hierarchical(budget=1)


def sample_group(model, people, *, seed=0, sampler=None, path=None, progress=None, **pooling):
    pooling.setdefault("outsiders", model is SMALL)  # The known posteriors are of one population.
    return sample(GroupModel(model, people, **pooling), seed, sampler, path, False, 1, progress)


class Measured(ba.Model):
    """Each trial's value is `level`, plus normal noise with a known sd."""

    learns = False

    def parameters(self, data):
        return [ba.Parameter.real("level", "normal(0, 5)")]

    def pointwise(self, values, data):
        value, error = data.value, data.error
        squares = ((value - values["level"][:, None]) / error) ** 2
        return {"measures": -squares / 2 - np.log(error * np.sqrt(2 * np.pi))}

    def respond(self, values, data, rng):
        raise NotImplementedError


class Unsigned(Measured):
    def pointwise(self, values, data):
        return {"measures": stats.norm.logpdf(data.value, np.abs(values["level"][:, None]))}


@dataclass(frozen=True, eq=False, kw_only=True)
class Measures(Dataset):
    value: np.ndarray
    error: np.ndarray

    dimensions: ClassVar = {"value": ("trial",), "error": ("trial",)}
    to_frame = proportions = overview = only = guessed = None


def measures(subject, value, error, **predictors):
    arrays = {"trial": np.arange(len(value)), "value": np.array(value), "error": np.array(error)}
    return Measures(subject=subject, predictors=predictors, **arrays)


def schools():
    return {f"s{i}": measures(f"s{i}", [y], [e]) for i, (y, e) in enumerate(np.transpose(SCHOOLS))}


@pytest.mark.slow
def test_eight_schools_as_a_users_model():
    sampler, priors = Hierarchical(min_ess=10_000), {"sd": "halfcauchy(5)"}
    fit = sample_group(Measured(), schools(), hyperpriors=priors, sampler=sampler)
    mean, sd = fit.draws["mean[level]"], fit.draws["sd[level]"]
    assert worst_z(np.dstack([mean - 4.39682, sd - 3.59771, (sd < 1) - 0.1999])) < Z_LIMIT


@pytest.fixture(scope="module")
def within():
    """A fit with a within-person effect, and its exact posterior as a mixture over sd and tau."""
    rng, error = np.random.default_rng(0), 1.5
    data = rng.normal(1, 2, (5, 1)) + rng.normal(2, 2, (5, 1)) * [-0.5, 0.5]
    everyone = {
        f"s{i}": measures(f"s{i}", row, [error] * 2, cue=np.array(["a", "b"]))
        for i, row in enumerate(data)
    }
    fit = sample_group(Measured(), everyone, effects={"level": "C(cue)"})
    assert fit.joint.names == (
        "mean[level]",
        "effect[level, C(cue)]",
        "sd[level]",
        "tau[level, C(cue)]",
    )
    # A person's average tells of the mean and the sd alone, and their difference of the others.
    parts = []
    for values, noise, spread in (data.mean(1), 0.5, 5.0), (data[:, 1] - data[:, 0], 2.0, 2.5):
        sd = stats.halfnorm.ppf((np.arange(2000) + 0.5) / 2000, scale=spread)
        variance = sd**2 + noise * error**2
        precision = 1 / 25 + 5 / variance
        mean = values.sum() / variance / precision
        log_weight = stats.norm.logpdf(values[:, None], 0, np.sqrt(variance)).sum(axis=0)
        log_weight += (mean**2 * precision - np.log(precision)) / 2
        parts.append((np.exp(log_weight - logsumexp(log_weight)), mean, 1 / precision, sd))
    return fit, parts


def test_a_within_person_effect_has_its_exact_posterior(within):
    fit, parts = within
    first = np.array([(w @ mean, w @ sd) for w, mean, _, sd in parts]).T.ravel()
    second = np.array([(w @ (mean**2 + v), w @ sd**2) for w, mean, v, sd in parts]).T.ravel()
    assert fit.converged
    assert fit.verdict().startswith("Converged")
    assert moment_z(np.dstack(list(fit.draws.values())), first, second - first**2) < Z_LIMIT
    assert fit.summary()["contraction"][0] == pytest.approx(
        1 - fit.population()[:, 0].var() / 25, 1e-3
    )


def test_the_density_at_zero_is_the_exact_one(within):
    fit, (_, (weight, mean, variance, _)) = within
    exact = np.log(weight @ stats.norm.pdf(0, mean, np.sqrt(variance)))
    (found,) = estimates.contrast_table(fit)["log_bayes_factor"]
    assert found == pytest.approx(stats.norm.logpdf(0, 0, 5) - exact, abs=0.15)


def test_the_table_has_the_spread_of_a_within_person_effect(within):
    fit, (_, (weight, _, _, tau)) = within
    row = estimates.group_table(fit).set_index("statistic").loc["tau"]
    assert (row["parameter"], row["term"]) == ("level", "C(cue)")
    assert row["mean"] == pytest.approx(weight @ tau, abs=Z_LIMIT * row["mcse_mean"])


def test_marginal_likelihoods_see_a_person_who_was_left_out(within):
    fit = within[0]
    refit = sample(fit.joint.without("s1"), sampler=SHORT, threads=1)
    group, value = fit.population(9), fit.joint.people["s1"].value
    exact = stats.norm.logpdf(value.mean(), group[:, 0], np.hypot(group[:, 2], 1.5 / 2**0.5))
    exact += stats.norm.logpdf(np.diff(value), group[:, 1], np.hypot(group[:, 3], 1.5 * 2**0.5))
    for each in fit, refit:
        found = each.log_marginal_likelihood("s1", group, 256)
        np.testing.assert_allclose(found, exact, atol=0.15)


@pytest.mark.slow
def test_a_pooled_fit_has_its_exact_posterior():
    fit = sample_group(Measured(), schools(), shared="all")
    precision = 1 / 25 + np.sum(SCHOOLS[1] ** -2)
    mean = np.sum(SCHOOLS[0] / SCHOOLS[1] ** 2) / precision
    assert moment_z(fit.draws["mean[level]"][..., None], mean, 1 / precision) < Z_LIMIT
    assert fit.conditional({"mean[level]": 1}) is None


def test_a_group_with_two_accounts_is_said_to_have_them(within):
    """A population at 4 is as likely as one at -4 if only the size of a level is measured."""
    assert not any("two peaks" in line for line in within[0].cautions())
    fit = sample_group(Unsigned(), {n: measures(n, [4.0], [1.0]) for n in "ab"}, shared="all")
    (said,) = (line for line in fit.cautions() if "two peaks" in line)
    low, high, share = map(float, re.findall(r"-?\d[\d.]*", said))
    assert (low, high) == pytest.approx((-3.92, 3.92), abs=0.15)
    assert 40 < share < 60


def test_a_person_who_cannot_be_fitted_is_named():
    everyone = {"a": measures("a", [1.0], [1.0]), "b": measures("b", [1e200], [1.0])}
    with pytest.raises(SamplingError, match="subject b"):
        sample_group(Measured(), everyone, sampler=SHORT)


def learners():
    return {
        f"s{i}": replace(learner(f"s{i}", 16, i), predictors={"arm": np.full(16, "ab"[i % 2])})
        for i in range(4)
    }


OPTIONS = {"effects": {"gamma0": "C(arm)"}, "shared": ["theta"], "sampler": SHORT}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("group") / "group.h5"
    return sample_group(SMALL, learners(), path=path, **OPTIONS), path


def assert_same(first, second):
    np.testing.assert_array_equal(first.population(), second.population())
    np.testing.assert_array_equal(first.person_draws.vectors, second.person_draws.vectors)


def test_the_file_holds_the_fit(stored):
    fit, path = stored
    loaded = load_group(path)
    assert_same(loaded, fit)
    assert loaded.verdict() == fit.verdict()
    assert loaded.verdict().startswith("NOT CONVERGED")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        effect = tree["posterior"]["effect"].sel(effect_of="gamma0, C(arm)")
        np.testing.assert_array_equal(effect, fit.draws["effect[gamma0, C(arm)]"])
        theta = tree["people"]["vector"].sel(subject="s2", dimension="theta")
        mean = tree["posterior"]["mean"].sel(mean_of="theta", draw=theta["draw"])
        np.testing.assert_allclose(theta, mean, rtol=1e-6)
    assert "sd" in fit.to_arviz().posterior


def test_an_interrupted_run_resumes_exactly(stored, tmp_path):
    seen = []

    def interrupt(snapshot):
        seen.append(snapshot)
        if len(seen) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sample_group(SMALL, learners(), path=tmp_path / "g.h5", progress=interrupt, **OPTIONS)
    assert load_group(tmp_path / "g.h5").verdict().startswith("NOT FINISHED")
    fit = sample_group(SMALL, learners(), path=tmp_path / "g.h5", progress=seen.append, **OPTIONS)
    assert seen[2].evaluations > seen[1].evaluations
    assert_same(fit, stored[0])


def test_a_finished_run_is_not_written_again(stored):
    before = stored[1].stat().st_mtime_ns
    assert_same(sample_group(SMALL, learners(), path=stored[1], **OPTIONS), stored[0])
    assert stored[1].stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"shared": []}, "shared"),
        ({"effects": {}}, "effects"),
        ({"hyperpriors": {"sd": "halfcauchy(1)"}}, "other hyperpriors"),
        ({"sampler": Hierarchical(ensembles=3)}, "ensembles 2, not 3"),
        ({"model": ba.AARM("lasso", "none", shared_alpha0=True)}, "variant"),
        ({"people": learners() | {"s3": learners()["s1"]}}, "other data"),
    ],
)
def test_another_run_is_refused(stored, change, message):
    arguments = {"model": SMALL, "people": learners(), "outsiders": True, **OPTIONS} | change
    with pytest.raises(ba.InputError, match=f"{message}.*overwrite"):
        sample_group(path=stored[1], **arguments)
