from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.inference.regressors import regressors
from bayes_aarm.plots.forest import forest_plot
from tests.support import SMALL, learner

MODEL, DATA = ba.AARM(), learner(trials=64)
SPACE = MODEL.space(DATA)


def test_one_draw_in_a_hundred_that_runs_away_moves_no_attention():
    usual = MODEL.example(DATA)
    values = SPACE.values(usual).take(np.zeros(100, int))
    values.matrix[0] = SPACE.values(usual | {"gamma0": 0.01, "beta": 2.0, "lambda": 1.0}).matrix
    table, draws = regressors(MODEL, DATA, values), MODEL.latent(values, DATA).attention
    calm = draws[1]
    assert draws[:, -1, 0].mean() > 20 * calm[-1, 0]
    np.testing.assert_allclose(table["attention[x1]"], calm[:, 0])
    np.testing.assert_allclose(table["attention[x1]_median"], calm[:, 0])
    np.testing.assert_allclose(table["attention_total"], calm.sum(axis=1))
    np.testing.assert_allclose(table["attention_share[x1]"], calm[:, 0] / calm.sum(axis=1))
    assert not table[["attention[x1]_sd", "use_median"]].any(axis=None)


def test_another_hidden_state_that_runs_away_is_marked():
    class Mine(ba.AARM):
        def predictions(self, values, data):
            return {"drive": np.tile(values["beta"][:, None], len(data))}

    values = SPACE.values(MODEL.example(DATA)).take(np.zeros(100, int))
    assert not regressors(Mine(), DATA, values)["use_median"].any()
    values["beta"][0] = 1e4
    assert regressors(Mine(), DATA, values)["use_median"].all()


def test_surprise_is_that_of_the_average_prediction():
    data = replace(DATA, choice=np.where(DATA.trial == 3, -1, DATA.choice))
    table = regressors(MODEL, data, SPACE.prior_values(24))
    p = np.where(data.choice == 0, table["p_choice[A]"], table["p_choice[B]"])
    np.testing.assert_allclose(table["surprise"], np.where(data.choice < 0, np.nan, -np.log(p)))


def test_summaries_and_the_forest_have_medians_in_one_order_by_condition():
    fits = [
        ba.fit(
            SMALL,
            replace(learner(name), condition=np.full(32, group)),
            sampler=ba.DEMCMC(iterations=40, burn_in=10),
        )
        for name, group in [("a", "type 10"), ("b", "type 2"), ("c", "type 10")]
    ]
    summary = pd.concat([fit.summary() for fit in fits])
    theta = summary[summary["parameter"] == "theta"].set_index("subject")
    assert theta.loc["b", ["q025", "median", "q975"]].tolist() == pytest.approx(
        np.percentile(fits[1].draws["theta"], [2.5, 50, 97.5])
    )
    figure = forest_plot(summary, {p.name: (p.name, p) for p in fits[0].space.free})
    for axes in figure.axes:
        assert [label.get_text() for label in axes.get_yticklabels()] == ["b", "a", "c"]
    np.testing.assert_allclose(
        figure.axes[0].lines[1].get_xdata(), theta.loc[["b", "a", "c"], "median"]
    )


def test_rows_join_back_to_the_labs_file():
    table = DATA.to_frame().assign(
        trial=np.arange(64) % 16, run=np.arange(64) // 16 + 1, rule="easy"
    )
    data = ba.read_trials(
        table.sample(frac=1, random_state=0), columns={"block": "run", "condition": "rule"}
    )["s"]
    found = regressors(MODEL, data, SPACE.prior_values(2))
    assert (
        found[["file_trial", "block", "condition"]].values.tolist()
        == table.astype({"run": str})[["trial", "run", "rule"]].values.tolist()
    )


def test_the_spread_of_attention_is_its_sd_where_it_is_normal():
    values = SPACE.values(MODEL.example(DATA)).take(np.zeros(400, int))
    values["alpha0"][:, 0] = stats.norm.ppf((np.arange(400) + 0.5) / 400, 1, 0.1)
    assert regressors(MODEL, DATA, values)["attention[x1]_sd"][0] == pytest.approx(0.1, rel=0.01)


def test_a_transfer_trial_has_no_chance_of_being_correct():
    data = replace(DATA, feedback=np.where(DATA.trial == 9, -1, DATA.feedback))
    table = regressors(MODEL, data, SPACE.prior_values(2))
    assert table["trial"][table["p_correct"].isna()].tolist() == [9]
