"""Guessers, outliers, strategies and reliability, on data whose answers are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import bayes_aarm as ba
from bayes_aarm.inference import classes, reliability
from bayes_aarm.inference.fitting import sample
from bayes_aarm.observations.fixations import log_counts
from bayes_aarm.pooling import guessing
from bayes_aarm.pooling.population import GroupModel
from tests.normal_groups import Measured, people, person
from tests.support import learner, random_trials

pytestmark = pytest.mark.usefixtures("undrawn")
ONE_CORE = {"workers": ba.Workers(jobs=1)}


def test_a_guessers_choices_have_the_probability_of_an_unknown_bias():
    data = random_trials(np.random.default_rng(0), 40, fixations=False)
    first, second = (np.sum(data.choice == c) for c in (0, 1))
    exact = np.log(integrate.quad(lambda p: p**first * (1 - p) ** second, 0, 1, epsabs=0)[0])
    assert guessing.log_evidence(ba.AARM(), data, np.random.default_rng(0)) == pytest.approx(exact)


def test_a_guessers_gaze_is_averaged_over_constant_shares_and_nu():
    rng, data = np.random.default_rng(1), learner(trials=16)
    data = replace(data, choice=np.full(16, -1))
    logits, nus = rng.standard_normal((1500, 3)), np.exp(rng.normal(0.5, 1.25, 1500))
    shares = logits - logsumexp(logits, axis=1, keepdims=True)
    logs = [
        log_counts(data.fixations, np.tile(own, (16, 1)), nu).sum()
        for own, nu in zip(shares, nus, strict=True)
    ]
    weights = np.exp(logs - logsumexp(logs))
    assert guessing.log_evidence(ba.AARM(), data, rng) == pytest.approx(
        logsumexp(logs) - np.log(len(logs)), abs=3 * np.sqrt(weights @ weights)
    )


def test_a_model_of_unknown_observations_has_outliers_and_says_that_it_has_no_guessers():
    kinds = GroupModel(Measured(), people([0.0, 1.0], 1.0)).kinds
    assert kinds.names == ("Measured", "outlier")
    assert "no class of guessers" in kinds.notes[0]
    assert GroupModel(Measured(), people([0.0, 1.0], 1.0), shared="all").kinds.shares == []
    with pytest.raises(ba.InputError, match="--no-outsiders"):
        ba.fit_group([ba.GCM(), ba.Guessing()], {name: learner(name) for name in "ab"})


@pytest.mark.system
def test_an_outlier_leaves_the_group_as_it_is_without_them(tmp_path):
    measured = np.random.default_rng(0).normal(0, 0.4, 12)
    found = ba.fit_group(Measured(), people([*measured, 6], 0.2), tmp_path, **ONE_CORE)
    rest = sample(GroupModel(Measured(), people(measured, 0.2), outsiders=False), threads=1)
    group = found.tables["group"].set_index("statistic")
    for name in ("mean", "sd"):
        assert group["mean"][name] == pytest.approx(rest.draws[f"{name}[level]"].mean(), abs=0.04)
    chances = pd.read_csv(tmp_path / "classes.csv").set_index(["class", "subject"])["probability"]
    assert chances["outlier", "s12"] > 0.95 > 0.1 > chances["outlier"].drop("s12").max()
    assert f"and {chances['outlier'].sum():.1f} were outliers." in found.found
    assert found.tables["summary"].set_index("subject")["p_learner"]["s12"] < 0.05
    assert "Probably far outside the population: 1 subject (s12)" in str(found.verdict)
    assert "s12" not in set(found.tables["adequacy"]["subject"])
    assert "s12" in set(found.tables["predictions"]["subject"])
    assert "latent class" in (tmp_path / "report.html").read_text()


class Signed(Measured):
    """Its people measure `level` with this sign on the second trial."""

    sign = 1

    def pointwise(self, values, data):
        flipped = data.features * [[1, 1], [self.sign, 1]]
        return super().pointwise(values, replace(data, features=flipped))

    def respond(self, values, data, rng):
        drawn = super().respond(values, data, rng)
        return [replace(d, features=d.features * [[1, 1], [self.sign, 1]]) for d in drawn]


class Opposed(Signed):
    sign = -1


@pytest.mark.system
def test_strategies_are_told_apart_compared_between_conditions_and_reloaded(tmp_path):
    signs, arms = np.array([1, 1, 1, 1, 1, -1, 1, -1, -1, -1]), np.repeat(["a", "b"], [6, 4])
    levels = np.random.default_rng(0).normal(2, 0.4, 10)
    group = people(levels[:, None] * np.c_[np.ones(10), signs], 0.2, arm=arms)
    options = {"effects": {"level": "arm"}, "outsiders": False, **ONE_CORE}
    found = ba.fit_group([Signed(), Opposed()], group, tmp_path, **options)
    assert found.converged
    assert list(found.fit.probabilities["Signed"]) == list(signs > 0)
    # With the classes certain, each condition's shares are beta.
    shares = found.tables["shares"].set_index(["class", "condition"]).loc["Opposed"]
    first, second = stats.beta(4 + 1, 4 + 5), stats.beta(4 + 3, 4 + 1)
    assert list(shares["mean"]) == pytest.approx(
        [0.6 * first.mean() + 0.4 * second.mean(), first.mean(), second.mean()], abs=0.01
    )
    assert shares["exceedance"]["arm = b"] == pytest.approx(second.sf(0.5), abs=0.03)
    ties = [
        integrate.quad(lambda p, a=a, b=b: a.pdf(p) * b.pdf(p), 0, 1)[0]
        for a, b in [(stats.beta(4, 4),) * 2, (first, second)]
    ]
    factors = found.tables["share_contrasts"]["log_bayes_factor"]
    assert list(factors) == pytest.approx([np.log(ties[0] / ties[1])] * 2)
    assert list(found.tables["contrasts"]["model"]) == ["Signed", "Opposed"]
    assert not found.tables["adequacy"]["flagged"].any()

    again = ba.load_group(tmp_path / "group.h5", model=[Signed(), Opposed()])
    assert classes.share_table(again).equals(found.tables["shares"])
    assert again.strategies["Opposed"].summary().equals(found.fit.strategies["Opposed"].summary())
    edited = type("Opposed", (Signed,), {"sign": -2})
    for models, said in [([Signed(), edited()], "another likelihood"), (Signed(), "2 models")]:
        with pytest.raises(ba.InputError, match=said):
            ba.fit_group(models, group, tmp_path, **options)


@pytest.mark.slow
def test_a_left_out_person_is_scored_over_all_classes():
    """With nothing unknown but the shares, and the classes certain, the score is a beta's mean."""
    signs = np.array([1, 1, 1, 1, -1, -1])
    group = people(2.0 * np.c_[np.ones(6), signs], 0.3)
    pinned = {"mean": "normal(2, 0.001)", "sd": "halfnormal(0.001)"}
    found = ba.compare_groups(
        [Signed(), Opposed()],
        group,
        hyperpriors=pinned,
        outsiders=False,
        mixture=True,
        max_refits=0,
        sampler=ba.Hierarchical(budget=40_000),
        **ONE_CORE,
    )
    scores = found.tables["comparison"].set_index("label").loc["Signed + Opposed", "elpd"]
    share = np.where(signs > 0, 4 + 3, 4 + 1) / (8 + 5)
    assert list(scores) == pytest.approx(np.log(share) + 2 * stats.norm.logpdf(0, 0, 0.3), abs=0.03)


@pytest.mark.system
def test_reliability_and_the_test_retest_correlation_are_those_of_normal_theory():
    rng, labels = np.random.default_rng(0), np.repeat(["first", "second"], 2)
    true = rng.normal(size=(24, 1)) + rng.normal(0, 0.6, (24, 1)) * [-1, -1, 1, 1]
    group = {
        f"s{k}": person(f"s{k}", row, 1.2, labels, time=labels)
        for k, row in enumerate(true + rng.normal(0, 1.2, true.shape))
    }
    joint = GroupModel(Measured(), group, effects={"level": "time"}, outsiders=False)
    fit = sample(joint, threads=1)
    between, within = fit.draws["sd[level]"] ** 2, fit.draws["tau[level, time]"] ** 2 / 4
    exact = between / (between + 1.2**2 / 4), (between - within) / (between + within)
    table = reliability.table(fit)
    assert list(table["kind"]) == ["internal", "test-retest"]
    for row, draws in zip(table.itertuples(), exact, strict=True):
        expected = [draws.mean(), *np.quantile(draws, [0.025, 0.975])]
        assert [row.mean, row.q025, row.q975] == pytest.approx(expected, abs=0.025)
