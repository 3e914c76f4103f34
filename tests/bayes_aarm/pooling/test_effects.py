"""Formulas, their codings and their refusals."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import bayes_aarm as ba
from bayes_aarm.pooling.effects import design
from bayes_aarm.pooling.formulas import predictors_in
from bayes_aarm.pooling.predictors import split_people
from tests.support import SMALL, learner

ONE = learner()


def group(**columns):
    """A person for each entry. An entry that is a list has a value for each of two sequences."""
    people = {}
    for k, values in enumerate(zip(*columns.values(), strict=True)):
        twice = any(isinstance(value, list) for value in values)
        people[f"s{k}"] = replace(
            ONE,
            subject=f"s{k}",
            sequence=np.repeat(["a", "b"], 16) if twice else None,
            predictors={
                name: np.repeat(value, 32 // np.size(value))
                for name, value in zip(columns, values, strict=True)
            },
        )
    return people


def contrasts_of(effects, outcome):
    """What least squares makes of each contrast."""
    matrix = np.column_stack([np.ones(len(outcome)), effects.matrix])
    intercept, *coefficients = np.linalg.lstsq(matrix, outcome)[0]
    found = {(c.predictor, c.label): c.weights @ coefficients for c in effects.contrasts}
    return intercept, found


def test_no_level_is_special_and_the_mean_is_unweighted():
    kinds = [10, 2, 2, 2, 1, 6, 6]
    effects = design("C(type)", group(type=kinds))
    intercept, found = contrasts_of(effects, np.square(kinds))
    assert intercept == pytest.approx((1 + 4 + 36 + 100) / 4)
    assert found == pytest.approx(
        {("type", f"{b} - {a}"): b**2 - a**2 for a, b in combinations([1, 2, 6, 10], 2)}
    )
    prior_sds = [np.linalg.norm(c.weights * effects.scale) for c in effects.contrasts]
    assert prior_sds == pytest.approx([1] * 6)
    assert [c.n_people for c in effects.contrasts] == [1, 1, 1, 2, 1, 1]
    assert effects.cells["type = 6"] == pytest.approx(effects.matrix[-1])


def test_slopes_are_per_sd_and_interactions_are_differences_of_differences():
    age, old = np.array([20.0, 30, 45, 22, 38, 61]), np.repeat([0, 1], 3)
    effects = design("arm * age", group(arm=np.array(["control", "drug"])[old], age=age))
    _, found = contrasts_of(effects, 3 * old + (0.1 + 0.2 * old) * (age - age.mean()))
    sd = age.std(ddof=1)
    assert found == pytest.approx(
        {
            ("arm", "drug - control"): 3,
            ("age", "slope"): 0.2 * sd,
            ("arm:age", "(drug - control) x (slope)"): 0.2 * sd,
        }
    )
    assert effects.scale.tolist() == [1, 0.5, 0.5]


def test_an_interaction_of_larger_factors_recovers_a_table():
    table = np.random.default_rng(0).normal(size=(3, 4))
    a, b = np.tile(np.indices(table.shape).reshape(2, -1), 2)
    _, found = contrasts_of(design("C(a) * C(b)", group(a=a, b=b)), table[a, b])
    assert found["a:b", "(2 - 0) x (3 - 1)"] == pytest.approx(
        table[2, 3] - table[2, 1] - table[0, 3] + table[0, 1]
    )


def test_only_terms_made_of_within_person_predictors_vary_by_person():
    effects = design("arm * load", group(arm=list("aabb"), load=[["low", "high"]] * 4))
    assert dict(zip(effects.terms, effects.within.tolist(), strict=True)) == {
        "arm": False,
        "load": True,
        "arm:load": False,
    }
    assert effects.matrix.shape == (8, 3)


@pytest.mark.parametrize("name", ["class", "âge", "a.b", "`dose (mg) / kg`", "`2nd $x$ '\"`", "C"])
def test_odd_names(name):
    people = group(**{name.strip("`"): [1, 1, 2, 2]})
    assert predictors_in([f"C({name})"]) == [name.strip("`")]
    for formula in (f"slope({name})", f"C( {name} )"):
        assert design(formula, people).contrasts[0].predictor == name.strip("`")


def test_a_formula_runs_no_code(tmp_path):
    call = f"open({str(tmp_path / 'made')!r}, 'w')"
    for formula in (call, f"C({call})", f"{{{call}}}", f"C(a, {call})", f"`{call}`", "np.log(a)"):
        with pytest.raises(ba.InputError):
            design(formula, group(a=[1, 2, 1, 2]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("height", "s0 has no predictor 'height'"),
        ("gap", "s2 has no value of gap"),
        ("site", "site is x for everyone"),
        ("typo", "numbers alone, but has '2o'"),
        ("arm * hand", "empty cell: nobody has arm = b, hand = right"),
        ("hand + arm + slope(room)", "room is confounded with arm:"),
        ("C(id)", "confounded with the people"),
        ("arm:hand", r"Write arm \* hand"),
        ("0 + arm", "intercept"),
        ("arm + (1 | id)", "Cannot read"),
        ("arm hand", "Cannot read"),
        ("arm +", "Cannot read"),
        ("(arm", "Cannot read"),
        ("id + C(id)", "with and without"),
        ("id + id^2", "multiplies a predictor by itself"),
        ("id + id**2", "multiplies a predictor by itself"),
        ("id * id", "multiplies a predictor by itself"),
        ("id + id:id", "multiplies a predictor by itself"),
        ("id-arm", "a minus sign takes a term away"),
        ("id - arm", "a minus sign takes a term away"),
        ("room", r"only the values 1, 5\..*C\(room\).*slope\(room\)"),
        ("code", r"only the values 1, 2, 3\."),
        ("slope(arm)", "numbers alone, but has 'a'"),
        ("aged", "numbers alone, but has '25 y'"),
    ],
)
def test_refusals_give_their_cause(formula, message):
    people = group(
        arm=list("aaabbb"),
        hand=["left", "right", "left", "left", "left", "left"],
        room=[1, 1, 1, 5, 5, 5],
        site="xxxxxx",
        code=[1, 2, 3, 1, 2, 3],
        aged=["20", "25 y", "31", "40", "22", "23"],
        id=range(6),
        gap=[1, 2, np.nan, 4, 5, 6],
        typo=["20", "2o", "31", "40", "22", "23"],
    )
    with pytest.raises(ba.InputError, match=message):
        design(formula, people)


def test_a_predictor_may_change_on_any_trial_only_if_the_model_does_not_learn():
    speed = {"speed": np.tile(["fast", "slow"], 16)}
    with pytest.raises(ba.InputError, match=r"changes on trial 2.*--column .?restart=speed"):
        split_people(SMALL, {"s": replace(ONE, predictors=speed)}, ["speed"])
    chooser = ba.simulate(ba.Decoy(), design=ba.Design(trials=32)).data
    people = split_people(ba.Decoy(), {"s": replace(chooser, predictors=speed)}, ["speed"])
    assert design("speed", people).matrix.ravel().tolist() == pytest.approx([-0.5, 0.5])


@pytest.mark.parametrize("n", [8, 30])
def test_amounts_that_all_carry_a_unit_are_not_taken_for_levels(n):
    with pytest.raises(ba.InputError, match="numbers alone, but has '25 y'"):
        design("age", group(age=[f"{25 + k} y" for k in range(n)]))


def test_powers_and_minus_signs_that_lose_nothing_are_kept():
    a, b, c = np.tile(np.indices((2, 2, 2)).reshape(3, -1), 2)
    people = group(a=a, b=b, c=c)
    pairs = design("(C(a) + C(b) + C(c))^2", people)
    assert len(pairs.names) == 6
    assert design("C(a) * C(b) * C(c) - C(a):C(b):C(c)", people).names == pairs.names


def test_a_few_numbers_are_a_slope_on_request():
    dose = np.tile([1.0, 2, 3], 3)
    _, found = contrasts_of(design("slope(dose)", group(dose=dose)), 2 * dose)
    assert found == pytest.approx({("dose", "slope"): 2 * dose.std(ddof=1)})


def test_levels_go_as_they_first_appear_or_as_asked():
    people, outcome = group(phase=[["pre", "post"]] * 3), np.tile([1.0, 5.0], 3)
    _, found = contrasts_of(design("phase", people), outcome)
    assert found == pytest.approx({("phase", "post - pre"): 4})
    _, found = contrasts_of(design("phase", people, {"phase": ["post", "pre"]}), outcome)
    assert found == pytest.approx({("phase", "pre - post"): -4})
    with pytest.raises(ba.InputError, match="each once: pre, post"):
        design("phase", people, {"phase": ["pre", "later"]})


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_covariate_may_have_any_unit(unit):
    age = np.array([20.0, 30, 45, 22, 38, 61])
    found = design("age", group(age=age * unit)).matrix[:, 0]
    assert found == pytest.approx((age - age.mean()) / age.std(ddof=1))
