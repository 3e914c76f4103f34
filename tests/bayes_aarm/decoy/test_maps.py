from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.data import Counts
from bayes_aarm.decoy import influence
from bayes_aarm.decoy.supplement import model_map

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
    assert [name for name, value in influence.trial_effects(GRID, counts).items() if value > 0] == [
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
        influence.t_tests(pd.DataFrame({"e": values, "absent": np.nan})).squeeze(),
        stats.ttest_1samp(values, 0),
    )
    assert (row["t"], row["p"]) == pytest.approx((expected.statistic, expected.pvalue))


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
