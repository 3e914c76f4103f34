"""The rivals against other programs' values, their own `learn`, and the classic results."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_aarm as ba
from bayes_aarm import catalog
from bayes_aarm.core.model import model_settings
from bayes_aarm.models.learners import rules
from bayes_aarm.tasks.category.designs import DESIGNS
from tests.support import random_trials

OUTSIDE = json.loads((Path(__file__).parent / "rival-values.json").read_text())
NAMES = ["alcove", "sustain", "gcm", "prototype"]
slow = pytest.mark.slow


rival = catalog.make_model


def values_of(model, data, **given):
    return model.space(data).values(model.example(data) | given)


def trials_of(features, feedback):
    features, feedback = np.array(features, float), np.array(feedback)
    return ba.Trials(
        subject="s",
        trial=np.arange(len(feedback)),
        features=features,
        feedback=feedback,
        choice=feedback,
        feature_names=tuple("abcd"[: features.shape[1]]),
        categories=tuple("ABC"[: feedback.max() + 1]),
    )


def outside_cases():
    for case in OUTSIDE["cases"]:
        name = f"{case['model']} {case['params'].get('nodes', '')} {case['sequence']}"
        yield pytest.param(case, False, id=f"plain {name}")
        # Two features would compile every kernel again.
        marks = [slow] if case["sequence"] == "continuous-three" else []
        yield pytest.param(case, True, id=f"tuned {name}", marks=marks)


@pytest.mark.parametrize(("case", "tuned"), list(outside_cases()))
def test_other_programs_give_the_same_values(case, tuned):
    sequence, given = OUTSIDE["sequences"][case["sequence"]], dict(case["params"])
    data = trials_of(sequence["x"], sequence["category"])
    model = rival(case["model"], nodes=given.pop("nodes", None))
    if tuned:
        log_choice, _, attention = (
            p[0] for p in model.latent(values_of(model, data, **given), data)
        )
    else:
        log_choice, log_attention = rules.run(model, given, data)
        attention = np.exp(log_attention)
    known = [t for t, row in enumerate(case["probabilities"]) if row]
    expected = [case["probabilities"][t] for t in known]
    np.testing.assert_allclose(np.exp(log_choice[known]), expected, rtol=0, atol=1e-12)
    if "attention" in case:
        np.testing.assert_allclose(attention, case["attention"], rtol=0, atol=1e-12)
    if "clusters" in case:
        assert clusters(data, given) == case["clusters"]


def clusters(data, given):
    own = [given[name] for name in ("r", "beta", "d", "eta")]
    blank = np.zeros((len(data), len(data.categories))), np.zeros(data.features.shape)
    return ba.SUSTAIN.learn(data.features, data.feedback, *blank, *own)


def assert_kernel_agrees(model, data, rng):
    """To 1e-9, unless the plain version itself moves by more when the point moves by 1e-13."""
    space = model.space(data)
    points = space.sample_prior(rng, 3)

    def plain(points):
        parts = model.plain_pointwise(space.constrain(points), data)
        return np.nansum(list(parts.values()), axis=(0, 2))

    expected, found = plain(points), model.likelihood(data, space)(space.constrain(points))
    assert np.isfinite(expected).all()
    if found != pytest.approx(expected, rel=1e-9):
        moved = [plain(points + 1e-13 * rng.normal(size=points.shape)) for _ in range(4)]
        allowed = np.maximum(np.abs(moved - expected).max(axis=0), 1e-9 * np.abs(expected))
        assert np.all(np.abs(found - expected) <= allowed)


cases = given(
    st.integers(0, 2**32),
    st.integers(2, 4),
    st.booleans(),
    st.sampled_from([1, 90]),
    st.sampled_from(["power", "softmax"]),
)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=20)
@cases
def test_each_kernel_agrees_with_its_learn(name, seed, k, repeats, unit, link):
    rng = np.random.default_rng(seed)
    model = rival(name, fixation_link=link)
    assert_kernel_agrees(model, random_trials(rng, 30, 3, k, repeats, unit), rng)


@slow
@pytest.mark.parametrize("d", [1, 5])
@pytest.mark.parametrize("name", NAMES)
@cases
def test_the_kernels_agree_with_every_term_and_other_numbers_of_features(
    name, d, seed, k, repeats, unit, link
):
    rng, model = np.random.default_rng(seed), rival(name, fixation_link=link).freeing(ba.AARM.terms)
    assert_kernel_agrees(model, random_trials(rng, 80, d, k, repeats, unit), rng)


@pytest.mark.parametrize("name", NAMES)
def test_a_value_does_not_depend_on_the_rest_of_the_batch(name):
    data, model = random_trials(np.random.default_rng(0), 120, repeats=True), rival(name)
    space = model.space(data)
    values, likelihood = space.prior_values(21), model.likelihood(data, space)
    alone = [likelihood(values.take([row]))[0] for row in range(21)]
    np.testing.assert_array_equal(likelihood(values), alone)


def test_alcove_says_when_it_overshoots_to_its_bound():
    data, model = random_trials(np.random.default_rng(1), 200), rival("alcove")
    wild = values_of(model, data, c=0.01, lambda_w=0.9, lambda_alpha=0)
    assert model.flags(wild, data)["bounded"][0]
    assert not model.flags(values_of(model, data), data)["bounded"][0]
    for kind, plain in model.plain_pointwise(wild, data).items():
        np.testing.assert_allclose(model.pointwise(wild, data)[kind], plain, rtol=1e-6, atol=1e-6)


def test_a_look_at_a_feature_without_attention_is_impossible_unless_gaze_lapses():
    sequence = OUTSIDE["sequences"]["binary-xor"]  # The second feature's attention falls to 0.
    data = replace(trials_of(sequence["x"], sequence["category"]), fixations=np.ones((24, 3)))
    model = rival("alcove")
    given = model.example(data)
    assert np.isfinite(model.log_likelihood(given, data))
    assert model.log_likelihood(given | {"gaze_lapse": 0}, data) == -np.inf
    elsewhere = replace(data, fixations=data.fixations * [1, 0, 1])
    assert np.isfinite(model.log_likelihood(given | {"gaze_lapse": 0}, elsewhere))


def test_sustain_reuses_its_clusters_when_a_rule_is_reversed():
    model, first = rival("sustain"), DESIGNS["shepard-6"][0](256, np.random.default_rng(0))
    data = trials_of(first.features, np.r_[first.feedback[:128], 1 - first.feedback[128:]])
    values = values_of(model, data)
    assert clusters(data, values.row(0)) <= 12
    found = model.pointwise(values, data)["choices"]
    assert np.exp(found[0, -32:]).mean() > 0.75
    np.testing.assert_allclose(found, model.plain_pointwise(values, data)["choices"], atol=1e-9)


def test_sustain_says_when_every_cluster_is_too_far():
    features = np.r_[np.tile([[0, 0, 0], [0, 0, 0]], (400, 1)), [[1, 1, 1]]]
    data, model = trials_of(features, [0] * 800 + [1]), rival("sustain")
    flagged = [model.flags(values_of(model, data, eta=eta), data)["faint"][0] for eta in (0.1, 0.9)]
    assert flagged == [False, True]


def accuracy(name, design, trials, n=30, **given):
    """Each stimulus shown, (orders, T, D), and the probability of being right, (orders, T)."""
    model, rng = rival(name), np.random.default_rng(0)
    runs = [DESIGNS[design][0](trials, rng) for _ in range(n)]
    values = values_of(model, runs[0], **model.typical | given)
    correct = [model.predictions(values, run)["p_correct"][0] for run in runs]
    return np.array([run.features for run in runs]), np.array(correct)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("alcove", [0.035, 0.053, 0.121, 0.122, 0.122, 0.122]),
        ("sustain", [0.017, 0.067, 0.106, 0.110, 0.118, 0.192]),
    ],
)
def test_errors_on_the_six_types(name, expected):
    """The expected values are means over 100 orders, and SUSTAIN varies much with the order."""
    errors = 1 - np.array(
        [accuracy(name, f"shepard-{k}", 256)[1].mean(axis=1) for k in range(1, 7)]
    )
    standard_error = errors.std(axis=1) * np.sqrt(1 / errors.shape[1] + 1 / 100)
    np.testing.assert_array_less(abs(errors.mean(axis=1) - expected), 3 * standard_error + 0.0005)


def test_fixed_attention_fails_on_the_six_types_as_it_should():
    gcm, prototype = (
        {kind: accuracy(name, f"shepard-{kind}", 256, 4)[1].mean() for kind in (2, 4, 6)}
        for name in ("gcm", "prototype")
    )
    assert gcm[2] < gcm[4]
    assert max(prototype[2], prototype[6]) < 0.52 < 0.7 < prototype[4]


@slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gcm", [0.78, 0.94]),
        ("prototype", [0.82, 0.76]),
        ("sustain", [0.79, 0.85]),
        ("alcove", [0.88, 0.88]),
    ],
)
def test_five_four(name, expected):
    shown, correct = accuracy(name, "five-four", 144, 200)
    found = [correct[(shown == x).all(axis=2)].mean() for x in ([1, 1, 1, 0], [1, 0, 1, 0])]
    np.testing.assert_allclose(found, expected, atol=0.02)


@slow
@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("alcove", {}, [0.86, 0.72]),
        ("sustain", {}, [0.88, 0.82]),
        ("alcove", {"lambda_alpha": 0}, [0.71, 0.77]),
        ("gcm", {}, [0.83, 0.90]),
    ],
)
def test_filtration_and_condensation(name, given, expected):
    found = [accuracy(name, d, 64, 200, **given)[1].mean() for d in ("filtration", "condensation")]
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("name", [*NAMES, "guessing"])
def test_a_rival_is_restored_from_its_settings(name):
    model = catalog.make_model(name, free=["nu"], fixation_link="softmax")
    again = catalog.restore_model(json.loads(json.dumps(model_settings(model))))
    assert (type(again), again.label, again.free) == (type(model), f"{name}/softmax", ("nu",))
    assert catalog.make_model(name).options() == {}


@pytest.mark.parametrize("name", ["gcm", "prototype"])
def test_the_prior_predictions_do_not_depend_on_the_features_unit(name):
    model, data = rival(name), random_trials(np.random.default_rng(0))
    small, large = (
        model.likelihood(each, model.space(each))(model.space(each).prior_values(8))
        for each in (data, replace(data, features=90 * data.features))
    )
    np.testing.assert_allclose(small, large)
