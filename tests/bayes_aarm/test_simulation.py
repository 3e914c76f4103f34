from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm import catalog
from bayes_aarm.tasks.category import designs
from bayes_aarm.tasks.decoy.task import DECOY


def test_the_papers_design():
    run = ba.simulate(ba.AARM(), seed=1)
    trials, totals = run.data, run.data.fixations.sum(axis=1)
    assert np.bincount(trials.feedback).tolist() == [200, 200]
    np.testing.assert_allclose(
        trials.features[trials.feedback == 1].mean(axis=0), [0, 5, 0], atol=0.3
    )
    assert (totals.mean(), totals.var()) == pytest.approx((20, 20), rel=0.25)
    assert run.latent["attention[x2]"].iloc[-100:].mean() == pytest.approx(1, abs=0.3)
    assert trials.fixations[-100:, 1].sum() / totals[-100:].sum() == pytest.approx(0.84, abs=0.06)
    assert not run.warnings


def test_responses_are_drawn_from_the_likelihood():
    model = ba.AARM()
    trials = ba.simulate(model, design=ba.Design("hierarchical-switch", 30, 3)).data
    values = model.space(trials).values(model.example(trials)).take(np.zeros(3000, int))
    runs, path = (
        model.respond(values, trials, np.random.default_rng(0)),
        model.latent(values, trials),
    )
    counts = np.sum([np.eye(4)[run.choice] for run in runs], axis=0)
    assert (
        stats.chisquare(counts.ravel(), 3000 * np.exp(path.log_choice[0]).ravel(), ddof=29).pvalue
        > 1e-3
    )
    expected = trials.fixations.sum(axis=1)[:, None] * np.exp(path.log_gaze[0])
    np.testing.assert_allclose(np.mean([run.fixations for run in runs], axis=0), expected, atol=0.1)


def test_runaway_is_announced():
    assert (
        "runs away" in ba.simulate(ba.AARM(), {"gamma0": 0.1, "beta": 1, "lambda": 0.5}).warnings[0]
    )


@pytest.mark.parametrize("name", catalog.DESIGNS)
def test_every_design_survives_being_written_and_read(name):
    task = catalog.DESIGNS[name]
    model = catalog.make_model(catalog.TASKS[task].model)
    # Simulating every design would compile a kernel for each number of features.
    data = ba.Design(name, 40).template(model, np.random.default_rng(0))
    if task is DECOY or len(data.feature_names) == 3:
        data = ba.simulate(model, design=data).data
    else:
        data = replace(data, choice=data.feedback)
    assert task.read(data.to_frame())[data.subject].fingerprint() == data.fingerprint()


def test_shepard_types_have_their_structure():
    """Each type has its own count of cube edges that stay in a category, by dimension."""
    found = {}
    for kind in range(1, 7):
        trials = designs.DESIGNS[f"shepard-{kind}"][0](8, np.random.default_rng(0))
        labels = np.empty((2, 2, 2))
        labels[tuple(trials.features.astype(int).T)] = trials.feedback
        found[kind] = sorted(int(np.sum(np.diff(labels, axis=axis) == 0)) for axis in range(3))
    assert found == {
        1: [0, 4, 4],
        2: [0, 0, 4],
        3: [2, 2, 2],
        4: [2, 2, 2],
        5: [0, 2, 2],
        6: [0, 0, 0],
    }


def test_a_subjects_own_trials_can_be_the_design():
    own = ba.simulate(ba.AARM(), design=ba.Design("shepard-2", 16, 2)).data
    longer = ba.simulate(ba.AARM(), design=ba.Design(own, 24), seed=1).data
    assert np.array_equal(longer.features[16:], own.features[:8])
    assert np.array_equal(longer.fixations[:16].sum(axis=1), own.fixations.sum(axis=1))
    assert ba.simulate(ba.AARM(), design=ba.Design(own, fixation_rate=0)).data.fixations is None
