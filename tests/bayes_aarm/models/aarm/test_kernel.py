"""The compiled likelihood against the plain one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_aarm as ba
from bayes_aarm.models.aarm import plain
from bayes_aarm.models.aarm.variants import MEMORIES, VARIANTS
from bayes_aarm.models.learners import exemplars
from bayes_aarm.observations.links import LINKS
from tests.support import random_trials

models = st.builds(
    ba.AARM,
    *(st.sampled_from(list(options)) for options in (VARIANTS, MEMORIES, LINKS)),
    prior_set=st.sampled_from(["default", "paper"]),
    shared_alpha0=st.booleans(),
)


def reference(model, values, trials):
    parts = model.plain_pointwise(model.space(trials).values(values), trials)
    return np.nansum(list(parts.values()))


def assert_agrees(model, trials, points):
    """To 1e-9, unless the plain version itself moves by more when the point moves by 1e-13."""
    target = model.target(trials)
    for point, fast in zip(points, target.log_likelihood(points), strict=True):
        expected = reference(model, target.to_natural(point), trials)
        assert np.isfinite(expected)
        if fast != pytest.approx(expected, rel=1e-9):
            nudges = 1e-13 * np.random.default_rng(0).normal(size=(4, len(point)))
            moved = [reference(model, target.to_natural(point + nudge), trials) for nudge in nudges]
            assert abs(fast - expected) <= np.max(np.abs(np.subtract(moved, expected)))


@pytest.mark.parametrize("d", [3, *(pytest.param(d, marks=pytest.mark.slow) for d in (2, 8))])
@settings(max_examples=90)
@given(
    models,
    st.integers(0, 2**32),
    st.integers(2, 4),
    st.booleans(),
    st.sampled_from([1, 90]),
    st.booleans(),
)
def test_kernel_agrees_with_plain(d, model, seed, k, repeats, unit, fixations):
    rng = np.random.default_rng(seed)
    trials = random_trials(rng, 25, d, k, repeats, unit, fixations)
    assert_agrees(model, trials, model.target(trials).sample_prior(rng, 2))


@pytest.mark.slow
@pytest.mark.parametrize(("prior_set", "seed"), [("default", 4), ("paper", 3)])
def test_a_runaway_learner_does_not_magnify_the_rounding_of_a_tie(prior_set, seed):
    """Distances tie between categories in the first case, and between features in the second."""
    rng = np.random.default_rng(seed)
    trials = random_trials(rng, 25, 8, 3, True, 90, False)
    model = ba.AARM("competition", "recency", prior_set=prior_set, shared_alpha0=True)
    assert_agrees(model, trials, model.target(trials).sample_prior(rng, 2))


@pytest.mark.slow
def test_one_feature():
    rng = np.random.default_rng(0)
    trials = random_trials(rng, d=1)
    assert_agrees(ba.AARM(), trials, ba.AARM().target(trials).sample_prior(rng, 3))
    with pytest.raises(ba.InputError, match="two features"):
        ba.AARM("sum-to-one").target(trials)


@pytest.mark.parametrize("link", LINKS)
def test_runaway_attention_and_underflow(link):
    trials, model = (
        random_trials(np.random.default_rng(2), 60, unit=50),
        ba.AARM(fixation_link=link),
    )
    values = model.example(trials) | {"gamma0": 0.01, "beta": 2.0, "lambda": 1.0, "alpha0": 30}
    fast = model.log_likelihood(values, trials)
    assert ba.simulate(model, values, trials).flags["runaway"]
    assert fast < -1e5
    assert fast == pytest.approx(reference(model, values, trials), rel=1e-9)


@pytest.mark.parametrize("name", ["competitive-lasso", "gcm"])
@pytest.mark.parametrize("levels", [2, 3])
def test_faint_sums_keep_their_digits_whatever_the_other_lanes_hold(name, levels):
    """Two levels take the product of matches. The stimuli repeat under changing categories."""
    rng = np.random.default_rng(5)
    features = 7.0 * rng.integers(levels, size=(60, 3))
    trials = replace(random_trials(rng, 60, k=3), features=features)
    model, scaled = (ba.GCM(), "c") if name == "gcm" else (ba.AARM(name), "alpha0")
    target, example = model.target(trials), model.example(trials)
    slow = {"gamma0": 1e-4, "beta": 1e-5} if scaled == "alpha0" else {}
    sets = [example | slow | {scaled: size} for size in np.geomspace(0.1, 2000, 16)]
    points = np.vstack([target.to_unconstrained(each) for each in sets])
    together = target.log_likelihood(points)
    assert together == pytest.approx([reference(model, each, trials) for each in sets], rel=1e-9)
    assert together.tolist() == [target.log_likelihood(point)[0] for point in points]


@pytest.mark.parametrize("model", [ba.AARM(), ba.AARM("sum-to-one"), ba.GCM(), ba.ALCOVE()])
@pytest.mark.parametrize("repeats", [False, True])
def test_an_overflow_never_gives_choices_a_probability_above_one(model, repeats):
    """A group's chains would follow such a value out to an sd in the hundreds."""
    rng = np.random.default_rng(0)
    target = model.target(random_trials(rng, 25, repeats=repeats, fixations=False))
    points = target.sample_prior(rng, 400)
    with np.errstate(all="ignore"):
        found = target.log_likelihood(points + rng.uniform(-700, 700, points.shape))
    assert np.isfinite(found).any()
    assert not np.any(found > 0)


@pytest.mark.parametrize("memory", ["primacy", "recency", "both"])
@pytest.mark.parametrize(("eta", "epsilon"), [(0, 1e-30), (0, 0.5), (1e-280, 1e-9), (1, 0), (0, 1)])
def test_memory_at_its_limits(memory, eta, epsilon):
    trials, model = random_trials(np.random.default_rng(3), 50, k=3), ba.AARM("lasso", memory)
    values = model.example(trials) | {"eta": eta, "epsilon": epsilon}
    assert model.log_likelihood(values, trials) == pytest.approx(
        reference(model, values, trials), rel=1e-9
    )


@pytest.mark.parametrize("repeats", [False, True])
def test_lanes_that_forget_at_different_rates_do_not_disturb_each_other(repeats):
    """Over 150 trials, the common scale of the fading strengths is renewed never, or often."""
    trials = random_trials(np.random.default_rng(6), 150, repeats=repeats)
    model = ba.AARM("lasso", "recency")
    slow = model.example(trials) | {"gamma0": 0.05, "eta": 1e-6}
    sets = [slow | {"epsilon": rate} for rate in (1e-200, 1e-60, 1e-7, 0.01, 0.15, 0.5, 0.999)]
    target = model.target(trials)
    points = np.vstack([target.to_unconstrained(each) for each in sets])
    together = target.log_likelihood(points)
    assert together == pytest.approx([reference(model, each, trials) for each in sets], rel=1e-9)
    assert together.tolist() == [target.log_likelihood(point)[0] for point in points]


def test_stimuli_that_were_changed_in_place_are_arranged_again():
    features, target, reach = np.eye(3), np.eye(3), np.full(3, np.inf)
    assert exemplars.arrange(features, target, reach) is exemplars.arrange(features, target, reach)
    features[2, 0] = 5
    assert exemplars.arrange(features, target, reach).stimuli[0, 2] == 5


@given(models, st.integers(0, 2**32))
def test_pointwise_values_and_paths_match(model, seed):
    trials = random_trials(np.random.default_rng(seed), k=3)
    example = model.example(trials)
    values = model.space(trials).values(example)
    total = sum(np.nansum(part) for part in model.pointwise(values, trials).values())
    assert total == pytest.approx(model.log_likelihood(example, trials), rel=1e-10)
    for fast, slow in zip(
        model.latent(values, trials),
        plain.learn(example, trials, model.memory, model.fixation_link),
        strict=True,
    ):
        np.testing.assert_allclose(fast[0], slow, rtol=1e-8, atol=1e-9)


def test_a_value_depends_on_neither_batch_nor_threads():
    rng = np.random.default_rng(4)
    trials = random_trials(rng, 300)
    one, many = (ba.AARM().target(trials, threads=n) for n in (1, 3))
    points = one.sample_prior(rng, 77)
    points[5, 2] = np.nan
    alone = np.concatenate([one.log_likelihood(point) for point in points])
    assert np.flatnonzero(np.isnan(alone)).tolist() == [5]
    np.testing.assert_array_equal(many.log_likelihood(points), alone)


@given(models, models, st.integers(0, 100))
@settings(max_examples=400)
def test_a_model_that_contains_another_reproduces_it(larger, smaller, seed):
    trials = random_trials(np.random.default_rng(seed))
    values = (
        smaller.space(trials).prior_values().row(seed)
        if larger.embed(smaller, smaller.example(trials))
        else None
    )
    if values:
        assert larger.log_likelihood(larger.embed(smaller, values), trials) == pytest.approx(
            smaller.log_likelihood(values, trials)
        )


@pytest.mark.system
def test_right_on_a_generic_processor(tmp_path):
    """No AVX and no fused multiply-add, in a cache of its own."""
    chosen = [
        f"{__file__}::test_runaway_attention_and_underflow",
        f"{__file__}::test_pointwise_values_and_paths_match",
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *chosen],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
