from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from decoy_figures import model_map
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.core.data import Counts
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.effects import WITHIN, AllTrials, over_people

GRID = influence.grid_design(True, 100, np.random.default_rng(0))


def test_the_adaptive_gain_map_has_its_published_range():
    values = model_map(ba.Decoy(), {"w": 0.5, "s": 0.1, "tau": 0.1, "c1": 0, "c2": 0})
    assert (values.min(), values.max()) == pytest.approx((0.339, 0.661), abs=5e-4)
    np.testing.assert_allclose(values + values.T, 1)


def test_a_is_above_b_when_it_comes_second_to_the_decoy():
    data = replace(
        GRID.resized(5), choice=np.array([0, 1, 2, 2, 2]), second=np.array([1, 0, 0, 1, -1])
    )
    assert [part.tolist() for part in data.a_above_b] == [[1, 0, 1, 0, 0], [1, 1, 1, 1, 0]]


@pytest.mark.parametrize(
    ("effect", "decoy", "cells"),
    [
        ("attraction", (0.6, 0.2), 10),
        ("compromise", (0.9, 0.1), 6),
        ("similarity", (0.4, 0.7), 9),
        ("repulsion", (0.9, 0.5), 10),
    ],
)
def test_boxes_and_geometry_name_a_decoy_alike(effect, decoy, cells):
    counts = Counts(np.all(np.isclose(GRID.options[:, 2], decoy), axis=1), np.ones(100))
    boxes = influence.box_effects(influence.cell_shares(GRID, counts)[None]).iloc[0]
    assert boxes[boxes != 0].to_dict() == {effect: pytest.approx(1 / cells)}
    trials = AllTrials([GRID])
    assert [name for name in trials.aims if trials.estimate(name, WITHIN, [counts]).mean > 0] == [
        effect
    ]


def test_smoothing_fills_from_the_group_and_replicates_edges():
    maps = np.zeros((2, 10, 10))
    maps[:, 0, 0] = np.nan, 0.9
    np.testing.assert_allclose(
        influence.smoothed(maps)[0, :2, :3], [[0.4, 0.2, 0], [0.2, 0.1, 0]], atol=1e-12
    )


def test_t_tests_match_scipy():
    values = np.random.default_rng(0).normal(0.3, 1, 20)
    row, expected = (
        over_people(np.append(values, np.nan), 0).row(),
        stats.ttest_1samp(values, 0),
    )
    assert (row["t"], row["p"]) == pytest.approx((expected.statistic, expected.pvalue))
    assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval())


@pytest.mark.system
def test_a_whole_study_and_one_that_leaves_the_grid_empty(tmp_path):
    people = {str(n): ba.simulate(ba.Decoy(), subject=str(n)).data for n in range(5)}
    people = {name: replace(data, rt=np.arange(1000.0)) for name, data in people.items()}
    results = ba.decoy_map(people, tmp_path, workers=ba.Workers(1))
    effects = results.tables["effects"].set_index("effect")
    assert effects.loc["attraction", "mean"] > 0 > effects.loc["repulsion", "mean"]
    np.testing.assert_allclose(effects["mean"], effects["mean_predicted"], atol=0.06)
    assert {"svd.png", "map_by_rt.png", "map.pdf", "effects.csv"} <= {
        path.name for path in tmp_path.iterdir()
    }

    sparse = {
        name: replace(data.only(data.options[:, 2].max(axis=1) < 0.75), rt=None)
        for name, data in people.items()
    }
    results = ba.decoy_map(sparse, workers=ba.Workers(1))
    assert "51 of the grid's 100 cells" in str(results.verdict)
    assert results.tables["effects"]["effect"].tolist() == ["attraction", "similarity"]


def with_names_traded(data, trials):
    """Written apart from `influence.oriented`, which it tests."""
    options = data.options.copy()
    options[trials, :2] = options[trials, 1::-1]
    choice, second = (
        np.where(trials & (each < 2), 1 - each, each) for each in (data.choice, data.second)
    )
    return replace(data, options=options, choice=choice, second=second)


@pytest.mark.parametrize("share", [0.45, 1])
@pytest.mark.system
def test_effects_do_not_depend_on_which_option_is_called_a(share):
    data = ba.simulate(ba.Decoy()).data
    traded = with_names_traded(data, np.random.default_rng(0).random(len(data)) < share)
    before, after = (ba.decoy_map({"s": each}, workers=ba.Workers(1)) for each in (data, traded))
    for name in ("effects", "maps"):
        pd.testing.assert_frame_equal(before.tables[name], after.tables[name], atol=1e-4)
    assert "traded names" in str(after.verdict)
    assert "traded names" not in str(before.verdict)


def test_targets_that_move_on_a_minority_of_trials_are_off_the_grid():
    options = GRID.options.copy()
    options[:40, 0] = 0.6, 0.5
    moved = replace(GRID, options=options)
    maps = influence.cell_shares(GRID, GRID.a_above_b)[None]
    assert influence.fits_the_grid([GRID], maps) is None
    assert "40% of the trials" in influence.fits_the_grid([moved], maps)


def test_fast_and_slow_effects_keep_the_boxes_when_a_half_leaves_a_cell_empty():
    twice = GRID.resized(200)
    decoy = twice.options[:, 2]
    b_first = np.all(np.isclose(decoy, (0.5, 0.2)), axis=1)
    rt = np.repeat([1.0, 2.0], 100)
    rt[np.all(decoy == 1, axis=1)] = 1.0  # No slow trial has its decoy in this corner.
    data = replace(twice, choice=b_first.astype(int), second=1 - b_first, rt=rt)
    effects = ba.decoy_map({"s": data}, workers=ba.Workers(1)).tables["effects"]
    assert effects["mean"][0] == pytest.approx(-6 / 9 / 10)  # 6 of the 9 smoothed cells are boxed.
    for half in ("mean_fast", "mean_slow"):
        np.testing.assert_allclose(effects[half], effects["mean"], atol=1e-12)


def test_a_difference_between_pairs_is_not_taken_for_a_decoy_effect():
    near, far, filler = [[0.8, 0.3], [0.3, 0.8]], [[0.7, 0.5], [0.5, 0.7]], [[0.9, 0.2], [0.1, 0.3]]
    rows = [  # The pair, the option that dominates the decoy, trials, and A's share.
        (near, 0, 30, 0.9),
        (near, 1, 10, 0.8),
        (far, 0, 10, 0.3),
        (far, 1, 30, 0.2),
        (filler, 0, 20, 1.0),
    ]
    sets = [[*pair, np.subtract(pair[target], 0.05)] for pair, target, _, _ in rows]
    n, shares = np.array([row[2:] for row in rows]).T
    options = np.repeat(sets, n.astype(int), axis=0)
    options += np.random.default_rng(0).uniform(-0.02, 0.02, options.shape)
    counts = Counts(np.repeat(shares, n.astype(int)), np.ones(100))
    found = AllTrials([replace(GRID, options=options)]).estimate("attraction", WITHIN, [counts])
    assert (found.mean, found.n_trials) == (pytest.approx(0.1), 80)
