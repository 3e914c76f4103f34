"""Sequences and predictors: in the data, through the readers, and in every model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
from tests.support import SMALL, learner

VALUES = {"theta": 0.8, "gamma0": 0.7, "alpha0": 0.6}
ODD = "âge / (years)"


def two_problems():
    """Trial numbers restart, and the second problem has categories of its own."""
    first, second = (learner(seed=k, trials=16).to_frame() for k in (1, 2))
    second = second.replace({"A": "C", "B": "D"})
    table = pd.concat([first.assign(problem="one"), second.assign(problem="two")])
    return first, second, table.assign(**{"group": "old", ODD: 71.5})


def read(table, predictors=("problem", "group", ODD)):
    return ba.read_trials(table, columns={"sequence": "problem"}, predictors=predictors)["s"]


def assert_same_labels(data, other):
    assert other.sequence.tolist() == data.sequence.tolist()
    assert {n: v.tolist() for n, v in other.predictors.items()} == {
        n: v.tolist() for n, v in data.predictors.items()
    }


def test_a_sequence_is_what_it_would_be_in_a_file_of_its_own():
    *alone, table = two_problems()
    data = read(table.sample(frac=1, random_state=0))
    assert [part.fingerprint() for part in data.sequences()] == [
        ba.read_trials(each)["s"].fingerprint() for each in alone
    ]
    assert data.trial.tolist() == [*range(1, 17)] * 2
    assert data.predictors[ODD].tolist() == [71.5] * 32


def test_sequences_and_predictors_survive(tmp_path):
    data = read(two_problems()[2])
    again = ba.read_trials(
        data.to_frame(), columns={"sequence": "sequence"}, predictors=list(data.predictors)
    )["s"]
    fit = ba.fit(SMALL, data, sampler=ba.DEMCMC(iterations=8, burn_in=2), path=tmp_path / "s.h5")
    for other in (again, data.only(data.trial > 3), ba.load_fit(tmp_path / "s.h5").data):
        assert_same_labels(data, other)
    assert fit.predictions()["sequence"].tolist() == data.sequence.tolist()
    shorter = data.resized(20)
    assert shorter.sequence.tolist() == ["one"] * 10 + ["two"] * 10
    assert shorter.predictors["problem"].tolist() == shorter.sequence.tolist()


def test_identity_depends_on_where_learning_restarts_and_on_no_label():
    data = learner()
    labelled = replace(data, predictors={"age": np.ones(32)}, sequence=np.full(32, "only"))
    assert labelled.fingerprint() == data.fingerprint()
    halves, renamed, uneven = (
        replace(data, sequence=np.repeat(names, sizes))
        for names, sizes in [(["a", "b"], 16), (["z", "y"], 16), (["a", "b"], [8, 24])]
    )
    assert halves.fingerprint() == renamed.fingerprint()
    assert len({each.fingerprint() for each in (data, halves, uneven)}) == 3


def test_a_learner_starts_afresh_in_each_sequence():
    *alone, table = two_problems()
    data, parts = read(table), [ba.read_trials(each)["s"] for each in alone]
    expected = sum(SMALL.log_likelihood(VALUES, part) for part in parts)
    space = SMALL.space(data)
    values = space.values(VALUES)
    function, prepared = SMALL.compiled(data, space)
    assert SMALL.log_likelihood(VALUES, data) == pytest.approx(expected)
    assert function(prepared, values.matrix)[0] == pytest.approx(expected)
    assert np.nansum(list(SMALL.pointwise(values, data).values())) == pytest.approx(expected)
    assert SMALL.log_likelihood(VALUES, replace(data, sequence=None)) != pytest.approx(expected)

    simulated = ba.simulate(SMALL, VALUES, data)
    assert simulated.latent["attention[x1]"].iloc[[0, 16]].tolist() == pytest.approx([0.6, 0.6])
    chosen = simulated.data.to_frame().groupby("sequence")["choice"].agg(set)
    assert chosen.to_dict() == {"one": {"A", "B"}, "two": {"C", "D"}}


def test_a_users_model_starts_afresh_in_sequences_that_take_turns():
    class Counting(ba.Model):
        def parameters(self, data):
            return [ba.Parameter.real("step")]

        def pointwise(self, v, trials):
            return {"choices": -v["step"][:, None] * np.arange(len(trials))}

        def respond(self, values, data, rng):
            return [data]

    data, model = replace(learner(), sequence=np.tile(["a", "b"], 16)), Counting()
    values = model.space(data).values({"step": 1})
    assert (-model.pointwise(values, trials=data)["choices"][0, :6]).tolist() == [0, 0, 1, 1, 2, 2]
    assert model.log_likelihood({"step": 1}, data) == -2 * sum(range(16))


def test_any_trial_level_factor_can_split_choices():
    model = ba.Decoy()
    table = ba.simulate(model, design=ba.Design(trials=40), subject="s").data.to_frame()
    table["speed"] = np.tile(["fast", "slow"], 20)
    data = ba.read_choices(table, columns={"sequence": "speed"}, predictors=["speed"])["s"]
    assert [part.trial[:2].tolist() for part in data.sequences()] == [[1, 3], [2, 4]]
    values = model.example(data)
    assert model.log_likelihood(values, data) == pytest.approx(
        model.log_likelihood(values, ba.read_choices(table)["s"])
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("group", None, "row 3, column group: .* needs a value for each predictor"),
        (ODD, None, "row 3, .* needs a value for each predictor"),
        ("problem", None, "row 3, column problem: .* needs a sequence"),
        ("trial", 2, "already has trial 2"),
        ("choice", "C", r"row 3, column choice: .*\(A, B\)"),
    ],
)
def test_bad_cells_are_named(column, value, message):
    table = two_problems()[2].reset_index(drop=True)
    table.loc[2, column] = value
    with pytest.raises(ba.InputError, match=message):
        read(table)


def test_a_predictor_that_is_no_column_is_named():
    with pytest.raises(ba.InputError, match=r"no column 'gruop'\. Is it 'group'"):
        read(two_problems()[2], ["gruop"])


def test_a_flag_in_one_sequence_is_the_persons():
    class Flagged(ba.AARM):
        def flags(self, values, data):
            return {"late": np.array([data.trial[0] > 1])}

    data = replace(learner(), sequence=np.repeat(["a", "b"], 16))
    assert Flagged().flags(SMALL.space(data).prior_values(1), data)["late"].tolist() == [True]
