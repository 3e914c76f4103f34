"""A user's own learning rule: compiled, checked, and explained when it fails."""

import inspect
import math
import runpy
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import bayes_aarm as ba
from bayes_aarm.models.learners import rule_kernel
from tests.support import random_trials

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "my_alcove.py"
DATA = random_trials(np.random.default_rng(0), 40, repeats=True)


def rule(learn, **attributes):
    """A model with a rate `lambda`, and a weight for each feature."""

    def parameters(self, data):
        weight = ba.Parameter.positive("weight", labels=data.feature_names)
        return [ba.Parameter.fraction("lambda"), weight]

    members = {"parameters": parameters, "learn": staticmethod(learn), **attributes}
    return type("Mine", (ba.CategoryModel,), members)(free=["lapse"])


def assert_compiled_as_written(model, data=DATA):
    values = model.space(data).prior_values(11)
    found = model.pointwise(values, data)
    for kind, expected in model.plain_pointwise(values, data).items():
        np.testing.assert_allclose(found[kind], expected, rtol=1e-9, atol=1e-10)


def runs_on_vectors(model):
    return rule_kernel.rule(model, DATA, model.space(DATA).places).layout[1]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


@pytest.mark.system
def test_the_example_is_the_built_in_alcove():
    assert len(EXAMPLE.read_text().splitlines()) <= 40
    mine, built_in = runpy.run_path(str(EXAMPLE))["MyALCOVE"](), ba.ALCOVE()
    given = {"c": 3.0, "phi": 1.5, "theta": 0.7, "gaze_lapse": 0.1, "nu": 2.0}
    found = mine.log_likelihood(given | {"rate": 0.2, "shift": 0.4}, DATA)
    expected = built_in.log_likelihood(given | {"lambda_w": 0.2, "lambda_alpha": 0.4}, DATA)
    assert found == pytest.approx(expected, rel=1e-12)
    assert runs_on_vectors(mine)


def squash(x):
    return x if x < 0.5 else 0.5


@pytest.mark.system
def test_a_rule_that_branches_on_a_parameter_runs_one_learner_at_a_time():
    def learn(x, feedback, log_choice, attention, weight, lambda_, gain):
        for t in range(len(x)):
            log_choice[t, 0] = gain * squash(lambda_) * x[t, 0]
            weight[0] *= 0.99  # This must not reach the caller's values.
            for j in range(x.shape[1]):
                attention[t, j] = weight[j]

    model = rule(learn, gain=3.0)
    assert_compiled_as_written(model)
    assert not runs_on_vectors(model)


@pytest.mark.system
def test_functions_of_vectors_behave_as_those_of_floats():
    def learn(x, feedback, log_choice, attention, weight, lambda_):
        kept = [weight[0], 2 * weight[1]]
        for t in range(len(x)):
            lean = 0
            lean += (weight[0] - 1) ** 3 + weight[1] ** -2 + 2**lambda_ + (-lambda_) ** 3.0
            lean += math.log(math.exp(-680 - lambda_)) + 680 + np.sqrt(weight[2]) * x[t, 0]
            lean += 1 / (1 + np.exp(800 + lambda_)) + np.exp(np.log(0 * lambda_))
            log_choice[t, 1] = min(lean, kept[t % 2]) + x[t, 1] ** lambda_
            attention[t, :] = np.abs(lean)
            attention[t, 0] = np.ones(2, dtype=np.int64)[1] + np.ones(2)[0] * lambda_

    assert runs_on_vectors(rule(learn))
    assert_compiled_as_written(rule(learn))


@pytest.mark.system
def test_a_change_to_what_a_rule_reads_is_compiled_afresh():
    def leaning(by):
        def learn(x, feedback, log_choice, attention):
            for t in range(len(x)):
                log_choice[t, 0] = by

        return rule(learn)

    values = leaning(0.0).space(DATA).values({"lambda": 0.5, "weight": 1, "theta": 1, "lapse": 0})
    found = [leaning(by).predictions(values, DATA)["p_choice[A]"][0, 0] for by in (0.0, 1.0)]
    np.testing.assert_allclose(found, [0.5, 1 / (1 + np.exp(-1))])


@pytest.mark.system
def test_an_index_out_of_range_points_to_its_line():
    def learn(x, feedback, log_choice, attention):
        for t in range(len(x)):
            attention[t + 1, 0] = 1.0

    line = line_of(learn, "t + 1")
    with pytest.raises(ba.InputError, match=f"test_own_rules.py, line {line}: IndexError"):
        ba.simulate(rule(learn), design=DATA)


@pytest.mark.system
def test_a_compile_error_points_to_its_line():
    def undefined(x, feedback, log_choice, attention):
        total = 0.0
        log_choice[0, 0] = total + missing  # noqa: F821

    def writes(x, feedback, log_choice, attention):
        log_choice[0, 0] = 1.0
        x[0, 0] = 1.0

    for learn, text in [(undefined, "missing"), (writes, "x[0, 0]")]:
        with pytest.raises(ba.InputError, match=f"own_rules.py, line {line_of(learn, text)}: "):
            ba.simulate(rule(learn), design=DATA)


@pytest.mark.system
def test_negative_attention_is_traced_to_its_trial():
    def learn(x, feedback, log_choice, attention):
        attention[4, 1] = -1.0

    with pytest.raises(ba.InputError, match="negative, infinite or NaN on trial 5"):
        ba.fit(rule(learn), DATA)


def test_mistakes_in_the_form_of_a_rule_are_named():
    def clash(self, data):
        return [ba.Parameter.fraction("lapse")]

    for model, message in [
        (rule(lambda self, x, feedback, log_choice, attention: None), "without self"),
        (rule(lambda x, feedback, log_choice, attention, rate: None), "no parameter or attribute"),
        (rule(None), "needs a static method"),
        (rule(None, parameters=clash), "cannot have a parameter called lapse"),
    ]:
        with pytest.raises(ba.InputError, match=message):
            ba.simulate(model, design=DATA)


@pytest.mark.system
def test_a_new_learn_replaces_an_inherited_kernel():
    class Idle(ba.ALCOVE):
        @staticmethod
        def learn(x, feedback, log_choice, attention):
            pass

    run = ba.simulate(Idle(), design=DATA)
    np.testing.assert_allclose(run.latent["p_choice[A]"], 0.5)
    assert (Idle().label, run.flags) == ("Idle", {})


@pytest.mark.system
def test_a_rule_without_a_file_is_fitted_in_another_process(tmp_path):
    scope = {"__name__": "__main__"}
    exec(compile(EXAMPLE.read_text(), "<cell>", "exec"), scope)
    model = scope["MyALCOVE"]()
    data = ba.simulate(model, design=ba.Design("shepard-1", 32, 4)).data
    (tmp_path / "job").write_bytes(cloudpickle.dumps((model, data)))
    program = (
        "import pickle, bayes_aarm as ba; fit = ba.fit(*pickle.load(open('job', 'rb')), threads=1);"
        "print(fit.converged, repr(float(fit.snapshot.draws.points.sum())))"
    )
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    here = ba.fit(model, data, threads=1).snapshot.draws.points.sum()
    assert run.stdout.split() == ["True", repr(float(here))], run.stderr
