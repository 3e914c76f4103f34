import numpy as np
import pytest
from scipy import signal

from samplers import diagnose
from samplers.analysis import arviz_calls
from samplers.analysis.diagnostics import gelman_rubin, quick_r_hat


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_classic_r_hat_by_hand():
    # Within-chain variances are 1 and 1, and the variance of the means 2 and 4 is 2.
    assert gelman_rubin(np.array([[1.0, 2, 3], [3, 4, 5]])) == pytest.approx(np.sqrt(2 / 3 + 2))


def test_figures_match_the_closed_forms_of_an_autoregression(rng):
    chains = signal.lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=(16, 5100)))[:, 100:]
    result = diagnose({"x": 5 + 2 * chains}, independent=True)
    row, ess = result.table["x"], chains.size * 0.2 / 1.8
    assert result.converged
    assert row["ess_bulk"] == pytest.approx(ess, rel=0.15)
    assert row["mcse_mean"] == pytest.approx(2 / np.sqrt(ess), rel=0.15)
    assert (row["hdi_low"], row["hdi_high"]) == pytest.approx((5 - 3.92, 5 + 3.92), abs=0.2)


@pytest.mark.parametrize("n_draws", [9, 200, 201])
@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (1, 1), (0, 4)])
def test_rank_figures_are_the_ones_that_arviz_gives(rng, n_draws, decimals, shift, stretch):
    chains = signal.lfilter([1], [1, -0.6], rng.standard_t(3, size=(4, n_draws)))
    chains[0] = shift + stretch * chains[0]
    chains, az = chains.round(decimals), arviz_calls.load()
    row = diagnose({"x": chains}).table["x"]
    assert row["r_hat"] == pytest.approx(float(az.rhat(chains, method="rank")), rel=1e-12)
    assert row["ess_bulk"] == pytest.approx(float(az.ess(chains, method="bulk")), rel=1e-12)


def test_the_interval_is_the_highest_density_one(rng):
    row = diagnose({"x": rng.exponential(size=(4, 20_000))}).table["x"]
    assert (row["hdi_low"], row["hdi_high"]) == pytest.approx((0, -np.log(0.05)), abs=0.06)


def test_one_frozen_chain_among_19_is_not_converged(rng):
    columns = {name: rng.normal(size=(19, 2000)) for name in "ab"}
    for draws in columns.values():
        draws[7] = 0.67  # At the quartile, where R-hat and its folded form see least.
    result = diagnose(columns)
    assert result.stuck_chains == (7,)
    assert not result.converged


@pytest.mark.parametrize("gap", [20, 0.15])
def test_ensembles_that_disagree_are_not_converged(rng, gap):
    ensemble = np.repeat([0, 1], 16)
    result = diagnose(
        {"x": rng.normal(size=(32, 500)) + gap * ensemble[:, None]}, ensemble, independent=True
    )
    assert "different answers" in " ".join(result.problems)
    assert (result.table["x"]["r_hat"] < 1.01) == (gap < 1)


def test_shuffling_chains_does_not_shrink_the_reported_error(rng):
    slow = signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], rng.normal(size=(19, 10_000)))
    true_error = np.sqrt(1.98 / 0.02 / slow.size)
    assert diagnose({"x": rng.permuted(slow, axis=0)}).table["x"]["mcse_mean"] == pytest.approx(
        true_error, rel=0.3
    )


@pytest.mark.parametrize(
    "draws", [np.ones((4, 500)), np.zeros((4, 0)), np.arange(12.0).reshape(4, 3)]
)
def test_constant_or_few_draws_are_never_converged(draws):
    assert not diagnose({"x": draws}).converged


def test_chains_that_interact_do_not_inflate_the_effective_sample_size(rng):
    slow = signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], rng.normal(size=(19, 10_000)))
    row = diagnose({"x": rng.permuted(slow, axis=0)}, np.zeros(19, int)).table["x"]
    unshuffled = diagnose({"x": slow}, independent=True).table["x"]
    assert row["ess_bulk"] == pytest.approx(slow.size * 0.02 / 1.98, rel=0.4)
    assert row["ess_tail"] == pytest.approx(unshuffled["ess_tail"], rel=0.4)


@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (1, 1), (0, 3), (50, 1)])
def test_the_quick_r_hat_follows_the_ranked_one(rng, shift, stretch):
    draws = rng.standard_t(2, (32, 400))
    draws[0] = shift + stretch * draws[0]
    ranked = arviz_calls.convergence(draws)["r_hat"]
    assert quick_r_hat(draws[..., None]) - 1 == pytest.approx(ranked - 1, rel=0.15, abs=0.001)
