"""A group's tables and cautions, where the answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.inference import estimates, left_out, reliance
from bayes_aarm.inference.fitting import sample
from bayes_aarm.pooling.population import GroupModel
from samplers.analysis.pareto import pareto_k_limit
from tests.normal_groups import Measured, people
from tests.support import random_trials

SHARES = {"a": {"x1": 0.25, "x2": 0.5, "x3": 0.25}, "b": {"x1": 0.7, "x2": 0.25, "x3": 0.05}}


class MeasuredShares(ba.Model):
    """Each trial's features measure the log of GCM's shares, with an error of 0.2."""

    def parameters(self, data):
        return [p for p in ba.GCM().parameters(data) if p.name == "share"]

    def pointwise(self, values, data):
        gaps = (data.features - np.log(values["share"])[:, None]) / 0.2
        return {"measures": -np.sum(gaps**2, axis=2) / 2}

    def respond(self, values, data, rng):
        raise NotImplementedError


def sharers(order):
    blank, found = random_trials(np.random.default_rng(0), n=4, fixations=False), {}
    for k, arm in enumerate("ab" * 4):
        features = np.tile(np.log([SHARES[arm][name] for name in order]), (4, 1))
        arms = {"arm": np.full(4, arm)}
        found[f"s{k}"] = replace(
            blank, subject=f"s{k}", features=features, feature_names=order, predictors=arms
        )
    return found


@pytest.mark.system
def test_a_contrast_of_a_share_is_its_log_ratio_in_any_order_of_the_columns():
    tables = []
    for order in ("x1", "x2", "x3"), ("x3", "x1", "x2"):
        joint = GroupModel(MeasuredShares(), sharers(order), effects={"share": "arm"})
        fit = sample(joint, sampler=ba.Hierarchical(budget=1), threads=1)
        assert fit.diagnosis.table["effect[share[x1], arm]"]["r_hat"] < 1.1
        table = estimates.contrast_table(fit)
        tables.append(table.set_index("parameter").sort_index())
    first, second = tables
    truth = {f"share[{x}]": np.log(SHARES["b"][x] / SHARES["a"][x]) for x in SHARES["a"]}
    assert first["mean"].to_dict() == pytest.approx(truth, abs=0.05)
    error = np.hypot(first["mcse_mean"], second["mcse_mean"])
    assert (abs(first["mean"] - second["mean"]) < 4.5 * error).all()
    np.testing.assert_allclose(first["sd"], second["sd"], rtol=0.25)


@pytest.mark.parametrize(
    ("model", "name"), [(ba.GCM(), "share"), (ba.AARM("sum-to-one", "none"), "share0")]
)
def test_the_prior_treats_every_share_alike(model, name):
    joint = GroupModel(model, sharers(("x1", "x2", "x3")), effects={name: "arm"})
    rng = np.random.default_rng(0)
    points = joint.points(joint.hierarchy.sample_people(joint.sample_prior(rng, 20_000), rng))
    one, other = (joint.space.constrain(points[:, k])[name] for k in (0, 1))
    for first, *rest in one.T, (other / one).T:
        assert all(stats.ks_2samp(first, each).statistic < 0.025 for each in rest)


def test_a_contrast_that_one_mistyped_age_decides_is_called_doubtful():
    def said(ages):
        everyone = people(np.zeros((len(ages), 2)), 1.0, age=ages)
        return reliance.on_leverage(GroupModel(Measured(), everyone, effects={"level": "age"}))

    ages = np.linspace(20, 35, 16)
    assert not said(ages)
    ages[3] = 233
    (sentence,) = said(ages)
    assert "rests on subject s3, whose age is 233 where the others' run from 20 to 35" in sentence


def test_the_limit_of_pareto_k_is_that_of_vehtari_and_others():
    limits = [pareto_k_limit(n) for n in (100, 1000, 2200, 100_000)]
    assert limits == pytest.approx([1 / 2, 2 / 3, 0.7, 0.7])


@pytest.mark.system
def test_scores_from_few_draws_are_held_to_a_lower_limit():
    joint = GroupModel(Measured(), people(np.arange(8.0).reshape(4, 2), 1.0))
    fit = sample(joint, sampler=ba.Hierarchical(budget=1), threads=1)
    n = len(fit.population())
    assert n < 2150
    assert left_out.score(fit, 16)["pareto_k_limit"] == pytest.approx(1 - 1 / np.log10(n))
