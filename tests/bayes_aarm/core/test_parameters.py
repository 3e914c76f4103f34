from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_aarm as ba
from bayes_aarm.core.parameters import Parameter, Space
from bayes_aarm.core.transforms import Identity, Log, LogRate, Probit, StickBreaking
from bayes_aarm.models.aarm.variants import VARIANTS
from samplers.base.priors import Prior
from tests.support import random_trials

TRIALS = random_trials(np.random.default_rng(0), repeats=True)


@pytest.mark.parametrize(
    "transform",
    [Identity(), Log(), Log(1.0), Probit(), Probit(0, 7), LogRate(), StickBreaking()],
    ids=repr,
)
def test_transforms_invert_and_have_their_jacobians(transform):
    free = np.random.default_rng(0).normal(size=(5, 3))
    natural = transform.constrain(free)
    np.testing.assert_allclose(transform.unconstrain(natural), free)
    slopes = (
        np.array(
            [
                transform.constrain(free + h) - transform.constrain(free - h)
                for h in 1e-6 * np.eye(3)
            ]
        )
        / 2e-6
    )
    np.testing.assert_allclose(
        transform.log_jacobian(free).sum(axis=1),
        np.linalg.slogdet(slopes[..., :3].swapaxes(0, 1))[1],
        atol=1e-6,
    )
    space = Space(
        [
            Parameter(
                "x",
                transform,
                Prior.parse("normal(0, 1)"),
                labels=tuple("abcd"[: natural.shape[1]]),
            )
        ]
    )
    np.testing.assert_allclose(space.constrain(free)["x"], natural, rtol=1e-13)


@pytest.mark.parametrize("make", [Parameter.positive, Parameter.fraction])
@pytest.mark.parametrize(
    "prior",
    [
        "normal(-1, 0.5)",
        "uniform(0.2, 3)",
        "beta(2, 5)",
        "gamma(2, 0.5)",
        "lognormal(0, 1)",
        "half-normal(2)",
    ],
)
def test_priors_are_normalised_and_match_their_samples(make, prior):
    space, grid = Space([make("x", prior)]), np.linspace(-14, 7, 200_001)
    cdf = integrate.cumulative_trapezoid(np.exp(space.log_prior(grid[:, None])), grid, initial=0)
    sample = space.sample_prior(np.random.default_rng(0), 5000)[:, 0]
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    assert stats.kstest(sample, lambda x: np.interp(x, grid, cdf)).pvalue > 1e-3


def test_the_prior_on_shares_is_normalised_and_symmetric():
    space = Space([p for p in ba.AARM("sum-to-one").parameters(TRIALS) if p.name == "share0"])
    points = np.stack(np.meshgrid(*[np.linspace(-6, 6, 241)] * 2), axis=2).reshape(-1, 2)
    mass = np.exp(space.log_prior(points)) * 0.05**2
    np.testing.assert_allclose(mass @ space.constrain(points)["share0"], 1 / 3, atol=1e-4)
    np.testing.assert_allclose(space.prior_values()["share0"].mean(axis=0), 1 / 3, atol=0.01)


def test_the_papers_priors():
    target = ba.AARM(prior_set="paper").target(TRIALS)
    values = ba.AARM().example(TRIALS)
    logs = np.log([0.8, 0.7, 0.3, 0.3, 0.3, 0.15, 0.08, -np.log(0.2), -np.log(0.8)])
    assert target.log_prior(target.to_unconstrained(values))[0] == pytest.approx(
        stats.norm.logpdf(logs).sum()
    )


@pytest.mark.parametrize("link", ["power", "softmax"])
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("unit", [90, 0.01])
def test_default_priors_follow_the_features_unit(variant, link, unit):
    """The same quantiles of the prior give the same likelihood, unless a clip is reached."""
    model, scaled = (
        ba.AARM(variant, fixation_link=link),
        replace(TRIALS, features=unit * TRIALS.features),
    )
    found, clipped = [], np.zeros(50, bool)
    for trials in (TRIALS, scaled):
        target = model.target(trials)
        points = target.sample_prior(np.random.default_rng(1), 50)
        found.append(target.log_likelihood(points))
        clipped |= model.flags(target.space.constrain(points), trials)["clipped"]
    assert clipped.mean() < 0.8
    np.testing.assert_allclose(found[0][~clipped], found[1][~clipped], rtol=1e-6)


def test_fixing_freeing_and_replacing():
    model = ba.AARM(
        "lasso",
        "none",
        priors={"delta": "normal(0, 1)", "theta": "uniform(1, 2)"},
        fixed={"alpha0": [0.1, 0.2, 0.3]},
    )
    target = model.target(TRIALS)
    assert target.names == ("theta", "gamma0", "lambda", "delta", "nu", "gaze_perseveration")
    values = target.space.prior_values()
    assert 1 <= values["theta"].min() < values["theta"].max() <= 2
    assert np.all(values["alpha0"] == [0.1, 0.2, 0.3])
    assert "theta" not in model.target(replace(TRIALS, fixations=None)).names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "laso"}, "Did you mean 'lasso'"),
        ({"priors": {"lamda": "normal(0,1)"}}, "Did you mean 'lambda'"),
        ({"priors": {"eta": "uniform(2,3)"}}, "does not suit eta"),
        ({"priors": {"eta": "normal(0,-1)"}}, "sd must be a positive"),
        ({"priors": {"eta": "normal 0 1"}}, "Cannot read"),
        ({"priors": {"eta": "dirichlet(1)"}}, "does not suit eta"),
        ({"fixed": {"eta": 1.5}}, "between 0 and 1"),
        ({"fixed": {"alpha0": [1, 2]}}, "3 numbers"),
        ({"fixed": {"alpha0": 0}}, "above 0"),
        ({"variant": "sum-to-one", "fixed": {"share0": [0.5, 0.5, 0.5]}}, "sum to 1"),
        ({"fixed": {"eta": 0.5}, "priors": {"eta": "beta(1,1)"}}, "both a prior and"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.AARM(**options).target(TRIALS)


@pytest.mark.parametrize("unit", [0.1, 10])
def test_kappa_is_compared_with_its_prior_on_a_scale_without_units(unit):
    def prior(unit):
        space = ba.AARM("ridge").space(random_trials(np.random.default_rng(0), unit=unit))
        return space.unbounded(space.prior_values())["kappa"]

    np.testing.assert_allclose(prior(unit), prior(1), atol=1e-6)
