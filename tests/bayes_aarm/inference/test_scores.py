import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import bayes_aarm as ba
from bayes_aarm.inference.loo import LeaveOneOut
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.inference.selection import exceedance, select_families
from tests.support import SMALL, learner

DATA = learner(trials=48)


class Coin(ba.Model):
    """Chooses category B with a fixed probability. Everything about it has a closed form."""

    def parameters(self, data):
        return [ba.Parameter.fraction("p", "beta(2, 3)")]

    def pointwise(self, values, data):
        chosen = np.log(np.where(data.choice == 1, values["p"][:, None], 1 - values["p"][:, None]))
        return {"choices": np.where(data.choice >= 0, chosen, np.nan)}

    def respond(self, values, data, rng):
        raise NotImplementedError


HEADS, N = int(DATA.choice.sum()), len(DATA)


def test_maximum_likelihood_aic_and_bic_of_a_coin():
    scorer = Scorer(searches=4)
    record = scorer.score(Coin(), DATA)
    best = stats.bernoulli.logpmf(DATA.choice, HEADS / N).sum()
    assert record["estimates"]["p"] == pytest.approx(HEADS / N, abs=1e-5)
    assert (scorer.columns(record)["aic"], scorer.columns(record)["bic"]) == pytest.approx(
        (2 - 2 * best, np.log(N) - 2 * best)
    )
    assert record["at_bound"] == []
    assert scorer.score(Coin(), DATA.only(DATA.choice == 1))["at_bound"] == ["p"]


def test_evidence_of_a_coin():
    record = Scorer("evidence").score(Coin(), DATA)
    exact = (
        stats.betabinom.logpmf(HEADS, N, 2, 3) - stats.binom.logpmf(HEADS, N, 0.5) + N * np.log(0.5)
    )
    assert abs(record["log_evidence"] - exact) < 4 * record["log_evidence_se"] < 0.05


def test_evidence_of_aarm_by_quadrature():
    target, steps = SMALL.target(DATA), np.linspace(-7, 4, 90)
    grid = np.stack(np.meshgrid(*[steps] * 3), axis=3).reshape(-1, 3)
    exact = logsumexp(target.log_prior(grid) + target.log_likelihood(grid)) + 3 * np.log(
        steps[1] - steps[0]
    )
    assert Scorer("evidence").score(SMALL, DATA)["log_evidence"] == pytest.approx(exact, abs=0.03)


def test_loo_of_a_coin():
    same = np.where(DATA.choice == 1, 2 + HEADS, 3 + N - HEADS)
    scores = Scorer("loo").score(Coin(), DATA)["loo"]["choices"]
    assert scores["elpd_loo"] == pytest.approx(np.log((same - 1) / (N + 4)).sum(), abs=0.1)
    assert scores["pareto_k_high"] == 0


def psis_loo(log_likelihood, batches=1):
    tally = LeaveOneOut(*log_likelihood.shape)
    for batch in np.array_split(log_likelihood, batches):
        tally.add(batch)
    return tally.scores()


def test_an_influential_observation_gets_a_pareto_warning():
    draws = np.random.default_rng(0).normal(size=(4000, 1))
    assert (
        psis_loo(np.hstack([-0.01 * draws**2, -3 * draws**2, np.zeros((4000, 1))]))["pareto_k_high"]
        == 1
    )


def test_cross_validation_scores_each_half_at_the_others_estimate():
    from bayes_aarm.core.seeds import generator

    half = generator(0, "halves", DATA.subject).permutation(N) % 2 == 0
    exact = sum(
        stats.bernoulli.logpmf(DATA.choice[~kept], DATA.choice[kept].mean()).sum()
        for kept in (half, ~half)
    )
    assert Scorer("cv", searches=4).score(Coin(), DATA)["cv_log_likelihood"] == pytest.approx(
        exact, abs=1e-3
    )


def test_exceedance_against_the_beta_distribution_and_sampling():
    assert exceedance(np.array([7.0, 3.0]))[0] == pytest.approx(stats.beta.sf(0.5, 7, 3), abs=1e-4)
    counts = np.array([30, 1, 26.5, 22])
    sampled = (
        np.bincount(np.random.default_rng(0).dirichlet(counts, 200_000).argmax(axis=1)) / 200_000
    )
    np.testing.assert_allclose(exceedance(counts), sampled, atol=0.005)


def test_selection_with_decisive_subjects_has_a_closed_form():
    table = ba.select_models(
        pd.DataFrame(np.repeat([[0, -500], [-1e5, 0]], [9, 3], axis=0), columns=["a", "b"])
    )
    varied = integrate.quad(lambda r: r**9 * (1 - r) ** 3, 0, 1)[0]
    risk = 0.5**12 / (0.5**12 + varied)
    assert table["frequency"].tolist() == pytest.approx([10 / 14, 4 / 14])
    assert table.loc["a", "protected_exceedance"] == pytest.approx(
        (1 - risk) * stats.beta.sf(0.5, 10, 4) + risk / 2, abs=1e-4
    )


def test_a_family_gains_nothing_from_its_size():
    table = select_families(
        pd.DataFrame(np.zeros((10, 4)), columns=list("abcd")),
        {"a": "big", "b": "big", "c": "big", "d": "small"},
    )
    assert table["protected_exceedance"].tolist() == pytest.approx([0.5, 0.5])


def test_models_that_score_different_observations_are_not_ranked():
    with pytest.raises(ba.InputError, match="cannot be ranked together"):
        ba.compare([Coin(), SMALL], {"s": DATA})


def test_a_model_reaches_a_special_case_that_lies_on_its_bound():
    class Fair(Coin):
        def parameters(self, data):
            return [ba.Parameter.real("idle")]

        def pointwise(self, values, data):
            return {"choices": np.full((len(values["idle"]), len(data)), np.log(0.5))}

    class Brittle(Fair):
        """The smallest flaw that a search can reach is already a costly one."""

        def parameters(self, data):
            return [ba.Parameter.real("idle"), ba.Parameter.fraction("flaw")]

        def pointwise(self, values, data):
            return {
                "choices": super().pointwise(values, data)["choices"]
                - (values["flaw"][:, None] > 0)
            }

        def embed(self, other, values):
            return {"flaw": 0.0, **values}

    scorer, models = Scorer(searches=4), {"small": Fair(), "large": Brittle()}
    records = {label: scorer.score(model, DATA) for label, model in models.items()}
    large = scorer.reconcile(models, DATA, records)["large"]
    assert large["log_likelihood"] == pytest.approx(N * np.log(0.5))
    assert (large["estimates"]["flaw"], "flaw" in large["at_bound"]) == (0, True)
