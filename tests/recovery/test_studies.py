import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bayes_aarm as ba
import recovery
from recovery.calibration import uniformity
from recovery.individuals import Individuals
from samplers import SamplingError
from tests.normal_groups import Measured, person
from tests.support import SMALL, learner

DESIGN = ba.Design("shepard-1", 32, 4)
QUICK = ba.DEMCMC(iterations=400, burn_in=150)
SHORT = ba.DEMCMC(iterations=40, burn_in=10)
ALONE = ba.Workers(1)


def test_the_test_of_ranks_has_its_stated_false_alarm_rate_and_some_power():
    rng = np.random.default_rng(0)
    p_values = np.array(
        list(
            uniformity(
                {str(n): rng.integers(256, size=200) for n in range(2000)}, 255
            ).p_values.values()
        )
    )
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.018)
    ranks = {
        "narrow": (256 * rng.beta(0.5, 0.5, 200)).astype(int),
        "biased": (256 * rng.beta(1.5, 1, 200)).astype(int),
        "even": np.arange(200) * 256 // 200,
    }
    test = uniformity(ranks, 255)
    assert test.failures == ["narrow", "biased"]
    assert [
        name
        for name, curve in test.curves.items()
        if np.any((curve < test.low) | (curve > test.high))
    ] == test.failures


def with_a_wrong_jacobian(kind):
    class Faulty(kind):
        """Counts the Jacobian of the log transform for a prior that is already on the log scale."""

        def target(self, data, *, threads=None):
            target = super().target(data, threads=threads)
            right, at = target.log_prior, target.names.index("gamma0")
            target.log_prior, target.compiled = lambda points: right(points) + points[:, at], None
            return target

    return Faulty


@pytest.mark.usefixtures("undrawn")
def test_a_rank_is_the_exact_posteriors_probability_below_the_truth(tmp_path):
    design = person("s", np.zeros(4), 1.0)
    found = recovery.calibrate(Measured(), 4, design, tmp_path, workers=ALONE)
    (source,) = Individuals.sweep(Measured(), recovery.Truths(), [ba.Design(design)], None, 0)
    ranks = found.tables["ranks"].set_index(["replicate", "parameter"])["rank"] / 255
    for number in range(1, 5):
        truth = source.simulate(number).truth
        measured, level = truth.data.features[:, 0], truth.parameters["level"]
        below = norm(measured.sum() / 4.25, 4.25**-0.5).cdf
        gap = abs(level - measured.mean())  # Any level further from the mean is less likely.
        worse = 1 + below(measured.mean() - gap) - below(measured.mean() + gap)
        assert ranks[number].tolist() == pytest.approx([below(level), worse], abs=0.1)


@pytest.mark.slow
def test_calibration_passes_and_a_planted_fault_fails(tmp_path):
    design = ba.Design("shepard-1", 8, 1)
    sound = recovery.calibrate(SMALL, 40, design, tmp_path, sampler=QUICK, workers=ALONE)
    assert sound.verdict.good
    assert set(pd.read_csv(tmp_path / "ranks.csv")["parameter"]) == {
        "theta",
        "gamma0",
        "alpha0",
        "log_likelihood",
    }
    faulty = with_a_wrong_jacobian(ba.AARM)("unconstrained", "none", shared_alpha0=True)
    assert (
        "FAILED for gamma0"
        in recovery.calibrate(faulty, 40, design, sampler=QUICK, workers=ALONE).verdict.headline
    )


@pytest.mark.system
def test_a_sweep_shares_its_truths_and_shows_what_eye_tracking_adds(tmp_path):
    designs = [ba.Design("shepard-1", 32, rate) for rate in (0, 30)]
    truths = recovery.Truths({"theta": 1.0}, {"gamma0": (0.1, 1.0)})
    results = recovery.recover_many(
        SMALL, 6, truths, designs, tmp_path, sampler=QUICK, workers=ALONE
    )
    scores = results.tables["recovery"].query("parameter == 'gamma0'")
    assert scores.groupby("replicate")["truth"].nunique().max() == 1
    assert scores["truth"].between(0.1, 1).all()
    blind, tracked = scores.groupby("fixation_rate")["contraction"].mean()
    assert tracked > blind
    unsettled = results.tables["summary"].query("not converged")["subject"].iloc[0]
    assert f"NOT CONVERGED, but counted in the results: {unsettled}" in str(results.verdict)
    assert (tmp_path / "draws" / f"{unsettled}.h5").exists()
    assert (tmp_path / "sweep.png").exists()
    with pytest.raises(ba.InputError, match="other data"):
        recovery.recover_many(SMALL, 6, None, designs, tmp_path, sampler=QUICK)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.system
def test_verdicts_tell_an_informed_parameter_from_an_idle_one():
    fixed = {"eta": 1, "gamma0": 0, "alpha0": [1, 0.3, 0.3], "gaze_perseveration": 0}
    model = ba.AARM("unconstrained", "primacy", fixed=fixed)
    summary = recovery.recover_many(model, 10, design=DESIGN, sampler=QUICK, workers=ALONE).tables[
        "recovery_summary"
    ]
    assert summary.query("replicates == 'all'").set_index("parameter")["verdict"].to_dict() == {
        "theta": "recoverable",
        "epsilon": "not identified",
        "nu": "recoverable",
    }


def test_truths_from_a_table_and_from_an_earlier_fit(tmp_path):
    model, data = ba.AARM(), learner()
    table = pd.DataFrame(
        {
            "task": "a",
            "theta": [1, 2],
            "alpha0_1": 0.1,
            "alpha0_2": 0.0,
            "alpha0_3": 0.3,
            "eta": 1.0,
        }
    )
    plan = recovery.Truths(table=table).plan(model, data, 0)
    third = plan.draw(model, data, 0, 3)
    np.testing.assert_allclose(
        [*third["theta"], *third["alpha0"], *third["eta"]], [1, 0.1, 0.0005, 0.3, 0.9995]
    )
    assert "gamma0" in plan.notes[3]
    assert third["nu"] == 1
    assert recovery.Truths().plan(model, data, 0).draw(model, data, 0, 3)["nu"] != 1
    fit = ba.fit(SMALL, data, path=tmp_path / "draws" / "s.h5")
    assert (
        recovery.Truths(table=tmp_path).plan(SMALL, data, 0).draw(SMALL, data, 0, 1)["theta"]
        in fit.draws["theta"]
    )


@pytest.mark.system
def test_distinct_models_are_told_apart(tmp_path):
    models = [ba.Decoy("range"), ba.Decoy("adaptive-gain")]
    truths = recovery.Truths({"tau": 0.1, "s": 0.05, "c1": 0, "c2": 0, "w": 0.5})
    results = recovery.recover_models(models, 3, truths, out=tmp_path, searches=4, workers=ALONE)
    assert results.tables["confusion"].set_index("true_model").to_numpy().tolist() == [
        [1, 0],
        [0, 1],
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "design"),
    [(ba.AARM(), ba.Design("shepard-2", 32, 4)), (ba.Decoy(), ba.Design(trials=300))],
    ids=["aarm", "decoy"],
)
def test_the_default_sampler_is_calibrated(model, design):
    assert recovery.calibrate(model, 200, design).verdict.good


@pytest.mark.slow
def test_the_papers_protocol_passes_its_own_criterion_for_most_seeds():
    runs = [recovery.recover(paper=True, seed=seed).tables["summary"] for seed in range(6)]
    assert sum(summary["r_hat_classic"].max() < 1.1 for summary in runs) > 3


@pytest.mark.parametrize("truth", [{"lambda": 0}, {"eta": 1}])
def test_a_true_value_on_a_bound_is_refused(truth):
    with pytest.raises(ba.InputError, match="no interval can cover it"):
        recovery.recover(ba.AARM(), truth, DESIGN)
    with pytest.raises(ba.InputError, match="no interval can cover it"):
        recovery.recover_many(ba.AARM(), 2, recovery.Truths(truth), DESIGN)


def test_truths_from_a_comparison_are_those_of_the_same_model():
    table = pd.DataFrame(
        {"label": ["lasso/none", SMALL.label], "theta": [1, 2], "at_bound": ["lambda", ""]}
    )
    (row,) = recovery.Truths(table=table).plan(SMALL, learner(), 0).rows
    assert row["theta"] == 2
    with pytest.raises(ba.InputError, match="Expected one of: lasso/none"):
        recovery.Truths(table=table).plan(ba.AARM(), learner(), 0)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("paper", [False, True])
def test_a_term_is_neutral_in_the_truth_and_the_papers_protocol_leaves_it_out(paper):
    model = ba.AARM("unconstrained", "none")
    found = recovery.recover(model, {"theta": 2}, DESIGN, paper=paper, sampler=SHORT, workers=ALONE)
    truth = found.tables["recovery"].set_index("parameter")["truth"]
    assert (truth["theta"], truth.get("nu")) == (2, None if paper else 1)


@pytest.mark.usefixtures("undrawn")
def test_a_failed_replicate_is_named_and_the_others_are_counted(monkeypatch):
    right = Individuals.fit

    def fit(self, replicate, place):
        if replicate.number == 1:
            raise SamplingError("No start was found.")
        return right(self, replicate, place)

    monkeypatch.setattr(Individuals, "fit", fit)
    options = {"design": DESIGN, "sampler": SHORT, "workers": ALONE}
    found = recovery.recover_many(SMALL, 2, **options)
    assert set(found.tables["recovery"]["replicate"]) == {2}
    assert "replicate-1 failed: No start was found." in str(found.verdict)
    assert recovery.calibrate(SMALL, 1, **options).verdict[:2] == (False, "Every fit failed.")
    with pytest.raises(SamplingError, match="No start was found"):
        recovery.recover(SMALL, **options)
