import itertools
from dataclasses import replace
from decimal import Decimal, getcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import bayes_aarm as ba
from bayes_aarm.inference.maximum import Surface
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.models.decoy import plain
from bayes_aarm.models.decoy.model import AS_GRANDMOTHER, MODELS, RANKINGS
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.choices import Choices


def random_choices(rng, n=40):
    """Repeated sets, with missing and unavailable decoys, blanks, first choices and rankings."""
    options = rng.uniform(0.3, 1, (8, 3, 2))[rng.integers(8, size=n)]
    available = (rng.integers(-4, 3, n)[:, None] != np.arange(3)).astype(int)
    options[(available[:, 2] == 0) & (rng.random(n) < 0.5), 2] = np.nan
    order = np.argsort(-available * rng.random((n, 3)), axis=1)
    choice = np.where(rng.random(n) < 0.1, -1, order[:, 0])
    ranked = available.all(axis=1) & (choice >= 0) & (rng.random(n) < 0.7)
    return Choices(
        subject="s",
        trial=np.arange(n),
        options=options,
        available=available,
        choice=choice,
        second=np.where(ranked, order[:, 1], -1),
    )


CHOICES = random_choices(np.random.default_rng(0))
VALUES = {"w": 0.4, "tau": 0.2, "c1": 0.05, "c2": -0.1, "s": 0.3}


def own(name, values=VALUES):
    return {key: value for key, value in values.items() if key in ("w", "tau", *MODELS[name])}


@settings(max_examples=200)
@given(
    st.sampled_from(list(MODELS)),
    st.sampled_from(RANKINGS),
    st.integers(0, 2**32),
    st.sampled_from([1, 2.5]),
)
def test_kernel_agrees_with_plain(name, ranking, seed, stretch):
    rng = np.random.default_rng(seed)
    data, model = random_choices(rng), ba.Decoy(name, ranking)
    target = model.target(data)
    points = stretch * target.sample_prior(rng, 5)
    expected = [
        plain.log_likelihood(name, target.to_natural(point), data, ranking) for point in points
    ]
    np.testing.assert_allclose(target.log_likelihood(points), expected, rtol=1e-9)
    (pointwise,) = model.pointwise(target.space.constrain(points), data).values()
    np.testing.assert_allclose(np.nansum(pointwise, axis=1), expected, rtol=1e-12)


@pytest.mark.parametrize("ranking", RANKINGS)
def test_one_ranking_by_hand(ranking):
    options = np.array([[[0.8, 0.3], [0.3, 0.8], [0.4, 0.1]]])
    data = Choices(
        subject="s",
        trial=np.arange(1),
        options=options,
        available=np.ones((1, 3), int),
        choice=np.array([1]),
        second=np.array([2]),
    )
    a, b, d = np.exp(expit((options[0] - [0.5 + 0.05, 0.4 - 0.1]) / 0.3) @ [0.4, 0.6] / 0.2)
    top = b / (a + b + d) if ranking == "plackett-luce" else b / (a + b) * b / (b + d)
    assert ba.Decoy(ranking=ranking).log_likelihood(VALUES, data) == pytest.approx(
        np.log(top * d / (a + d))
    )
    phantom = replace(data, available=np.array([[1, 1, 0]]), second=np.array([-1]))
    assert ba.Decoy().log_likelihood(VALUES, phantom) == pytest.approx(np.log(b / (a + b)))


@pytest.mark.parametrize("name", AS_GRANDMOTHER)
@pytest.mark.parametrize(("k", "tolerance"), [(0, 1e-12), (1e-12, 1e-10), (0.001, 5e-3)])
def test_the_grandmother_reproduces_the_named_models(name, k, tolerance):
    values = own(name) | AS_GRANDMOTHER[name] | {"k": AS_GRANDMOTHER[name]["k"] or k}
    assert ba.Decoy("grandmother").log_likelihood(values, CHOICES) == pytest.approx(
        ba.Decoy(name).log_likelihood(own(name), CHOICES), rel=tolerance
    )


@pytest.mark.parametrize("k", [1e-14, 1e-7, 0.3, 1.0])
def test_compression_against_high_precision(k):
    getcontext().prec = 50
    exact = (Decimal("0.8") ** Decimal(k) - Decimal("0.5") ** Decimal(k)) / Decimal(k)
    assert plain.compression(0.8, 0.5, k) == pytest.approx(float(exact), rel=1e-13)


@pytest.mark.parametrize("name", ["recurrent-power", "adaptive-gain", "grandmother"])
def test_a_vanishing_slope_is_a_step(name):
    values = own(name, VALUES | {"s": 1e-12, "beta1": 1.0, "beta2": 1.0, "k": 0.5})
    step = np.nan_to_num(CHOICES.options) > np.nanmean(
        CHOICES.options, axis=1, keepdims=True
    ) + np.array([0.05, -0.1])
    expected = np.nansum(plain.log_response(step @ [0.4, 0.6] / 0.2, CHOICES, "plackett-luce"))
    assert ba.Decoy(name).log_likelihood(values, CHOICES) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["divisive", "recurrent", "recurrent-power"])
def test_a_normaliser_below_zero_has_zero_likelihood(name):
    assert ba.Decoy(name).log_likelihood(own(name, VALUES | {"c1": -2}), CHOICES) == -np.inf


def test_simulated_rankings_follow_the_likelihood():
    model, one = ba.Decoy(), influence.grid_design(True, 1, np.random.default_rng(1))
    data = ba.simulate(model, VALUES, ba.Design(one, 20_000)).data
    orders = list(itertools.permutations(range(3), 2))
    chances = np.exp(
        [
            model.log_likelihood(VALUES, replace(one, choice=np.array([i]), second=np.array([j])))
            for i, j in orders
        ]
    )
    counts = [np.sum((data.choice == i) & (data.second == j)) for i, j in orders]
    assert stats.chisquare(counts, 20_000 * chances).pvalue > 1e-3


def test_adaptive_gain_is_recovered():
    from recovery.scores import score

    run = ba.simulate(ba.Decoy(), VALUES | {"tau": 0.1, "s": 0.15})
    fit = ba.fit(ba.Decoy(), run.data)
    scores = score(fit, run.parameters, 1)
    assert fit.converged
    assert scores["z"].abs().max() < 3.5
    assert scores["contraction"].min() > 0.9


@pytest.mark.parametrize("ranking", RANKINGS)
def test_each_ranking_likelihood_recovers_the_noise_of_its_own_simulation(ranking):
    others = {name: value for name, value in VALUES.items() if name != "tau"}
    model = ba.Decoy(ranking=ranking, fixed=others)
    data = ba.simulate(model, {"tau": 0.3}, ba.Design(trials=10_000)).data
    assert Scorer(searches=4).score(model, data)["estimates"]["tau"] == pytest.approx(0.3, rel=0.08)
    assert bool(model.caveats(data)) == (ranking == "pairwise")


def test_where_the_model_is_undefined_is_neither_information_nor_a_cost():
    """With so much noise, the likelihood is flat wherever it is defined."""
    model = ba.Decoy("recurrent", fixed={"w": 0.5, "tau": 1e9})
    data = influence.grid_design(False, 100, np.random.default_rng(0))
    fit = ba.fit(model, data)
    assert fit.prior.mass == pytest.approx(stats.norm.sf(-0.4, 0, 0.5) ** 2, abs=0.015)
    assert fit.contraction == pytest.approx({"c1": 0, "c2": 0}, abs=0.1)
    evidence = Scorer("evidence").score(model, data)["log_evidence"]
    assert evidence == pytest.approx(100 * np.log(1 / 3), abs=0.03)


def test_the_grandmothers_search_reaches_adaptive_gain_with_a_negative_centre():
    model, values = ba.Decoy("grandmother"), VALUES | {"c1": -0.9}
    surface = Surface(model, CHOICES)
    assert surface(surface.point(model.embed(ba.Decoy(), values))[None])[0] == pytest.approx(
        ba.Decoy().log_likelihood(values, CHOICES)
    )


def test_a_prior_can_widen_the_search_but_not_lower_the_maximum():
    data, scorer = ba.simulate(ba.Decoy(), VALUES | {"c1": 0.3}).data, Scorer(searches=4)
    narrow = ba.Decoy(priors={"c1": "normal(0, 0.01)", "tau": "normal(30, 0.1)"})
    assert scorer.score(narrow, data) == scorer.score(ba.Decoy(), data)
    box = Surface(ba.Decoy(priors={"c1": "normal(0, 1)"}), data).box
    assert (box.low[2:4].tolist(), box.high[2:4].tolist()) == ([-4, -1], [4, 1])


def mixed_trials():
    """Rankings, first choices among three, and choices between two."""
    grid = influence.grid_design(True, 90, np.random.default_rng(0))
    available = np.column_stack([np.ones((90, 2), int), np.arange(90) % 3 > 0])
    return replace(grid, available=available, second=np.where(np.arange(90) % 3 == 1, 1, -1))


@pytest.mark.parametrize("ranking", RANKINGS)
@pytest.mark.parametrize("name", ["context-free", "adaptive-gain"])
def test_a_lapse_keeps_kernel_plain_and_simulation_together(name, ranking):
    model = ba.Decoy(name, ranking, priors={"lapse": "normal(-1, 1)"})
    data = ba.simulate(model, design=mixed_trials()).data
    assert ba.check_model(model, data)
    values = model.space(data).values(model.example(data)).take(np.zeros(1500, int))
    hits, told = np.sum(
        [d.a_above_b for d in model.respond(values, data, np.random.default_rng(0))], axis=0
    )
    p = model.predictions(values.take([0]), data)["p_a_above_b"][0]
    assert np.max(np.abs(hits / told - p) / np.sqrt(p * (1 - p) / told)) < 4.5


def test_context_free_ignores_the_decoy_and_a_full_lapse_is_guessing():
    data, model = mixed_trials(), ba.Decoy("context-free", free=["lapse"])
    values = {"w": 0.7, "tau": 0.1, "lapse": 0}
    ahead = ba.simulate(model, values, data).latent["p_a_above_b"]
    np.testing.assert_allclose(ahead, expit((0.7 * 0.5 - 0.3 * 0.5) / 0.1))
    assert model.log_likelihood(values | {"lapse": 1}, data) == pytest.approx(
        -30 * np.log(2 * 3 * 6)
    )
    assert "lapse" not in ba.simulate(ba.Decoy(), design=data).parameters
