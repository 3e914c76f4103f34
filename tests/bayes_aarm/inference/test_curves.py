from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_aarm.core.tallies import Blocks, Check, Tally
from bayes_aarm.inference import predictive
from bayes_aarm.inference.curves import Curves
from tests.support import SMALL, learner


def person(correct, condition="", scored=None):
    """Each of three simulations is the data, less 0.1."""
    correct = np.array(correct, float)
    weight = np.tile(np.ones(len(correct)) if scored is None else scored, (4, 1))
    tally = Tally(weight * (correct - [[0], [0.1], [0.1], [0.1]]), weight)
    places = 1 + np.arange(len(correct))
    blocks = Blocks({condition: places[::2]}, 2)
    return Check("", {}, places, {(condition, "Accuracy", "correct"): tally}, blocks=blocks)


def table(*checks):
    curves = Curves()
    for check in checks:
        curves.add(check)
    return curves.table()


def test_someone_who_stops_at_a_criterion_does_not_make_the_curve_drop():
    rows = table(person([0, 1, 1, 1]), person([0, 0, 0, 1, 1, 0, 0, 1]), person([1, 0], "other"))
    own = rows[rows["condition"] == ""]
    assert own["observed"].tolist() == [0.25, 0.75, 0.75, 0.75]
    assert own["predicted"].tolist() == pytest.approx([0.15, 0.65, 0.65, 0.65])
    assert own["observed_se"].tolist() == [0.25] * 4
    assert own["n_present"].tolist() == [2, 2, 1, 1]
    assert rows[rows["condition"] == "other"][["observed", "n_subjects"]].values.tolist() == [
        [0.5, 1]
    ]


def test_a_block_that_nobody_was_scored_on_is_not_made_up():
    assert table(person([1] * 6, scored=[1, 1, 0, 0, 1, 1]))["block"].tolist() == [1, 3]


@given(st.lists(st.integers(1, 70), min_size=1, max_size=5), st.integers(0, 9))
def test_the_curve_is_the_plain_mean_of_padded_people(lengths, seed):
    rng = np.random.default_rng(seed)
    people = [rng.integers(2, size=(n, 2)) for n in lengths]
    factor = -(-max(lengths) // 32)
    n = -(-max(lengths) // factor) * factor
    padded = [np.pad(each.mean(axis=1), (0, n - len(each)), "edge") for each in people]
    rows = table(*(person(each.ravel()) for each in people))
    plain = np.mean(padded, axis=0).reshape(-1, factor).mean(axis=1)
    np.testing.assert_allclose(rows["observed"], plain, atol=1e-6)
    assert set(rows["block_trials"]) == {2 * factor}


def test_the_files_own_blocks_are_used_and_attention_is_in_shares():
    data = replace(learner(), block=np.repeat(["b", "a", "c"], [4, 20, 8]))
    space = SMALL.space(data)
    values = space.constrain(np.tile([0.0, 0.0, 0.0], (20, 1)) + np.eye(20, 3, 2) * 9)
    rows = table(predictive.check(SMALL, data, values, np.random.default_rng(0), ""))
    correct = np.split(data.choice == data.feedback, [4, 24])
    accuracy = rows[rows["measure"] == "Accuracy"]
    assert accuracy["observed"].tolist() == pytest.approx([each.mean() for each in correct])
    attention = rows[rows["measure"] == "Attention share"]
    assert attention["observed"].isna().all()
    assert attention["q975"].max() <= 1
    assert attention.groupby("block")["predicted"].sum().tolist() == pytest.approx(
        [1] * 3, abs=1e-5
    )
