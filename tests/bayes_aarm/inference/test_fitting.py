import errno
import json
import os
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import bayes_aarm as ba
from bayes_aarm.core import tallies
from bayes_aarm.core.target import ModelTarget
from bayes_aarm.inference import predictive
from samplers import store
from samplers.analysis import arviz_calls
from tests.support import SMALL, learner

DATA = learner()
QUICK = ba.DEMCMC(iterations=200, burn_in=50)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "s.h5"
    return ba.fit(ba.AARM(), DATA, seed=1, path=path), path


@pytest.mark.parametrize(
    "sampler", [ba.Tempered(), ba.DEMCMC(), ba.Emcee(iterations=3000)], ids=lambda s: s.name
)
def test_the_posterior_matches_quadrature(sampler):
    target = SMALL.target(DATA)
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 4, 70)] * 3), axis=3).reshape(-1, 3)
    exact = softmax(target.log_prior(grid) + target.log_likelihood(grid)) @ np.exp(grid)
    summary = ba.fit(SMALL, DATA, sampler=sampler).summary()
    assert np.all(np.abs(summary["mean"] - exact) < 4.5 * summary["mcse_mean"])


@pytest.mark.parametrize("sampler", [ba.Tempered(), QUICK], ids=lambda s: s.name)
def test_one_seed_gives_the_same_draws_on_any_number_of_threads(sampler):
    one, two, four, other = (
        ba.fit(SMALL, DATA, seed=s, sampler=sampler, threads=n).points()
        for s, n in [(1, 1), (1, 2), (1, 4), (2, 1)]
    )
    assert np.array_equal(one, two)
    assert np.array_equal(one, four)
    assert not np.array_equal(one[:10], other[:10])


def test_the_compiled_loop_and_the_python_loop_give_the_same_draws():
    class Uncompiled(ba.AARM):
        def compiled(self, data, space):
            return None

    fast, slow = (ba.fit(model, DATA, threads=1) for model in (ba.AARM(), Uncompiled()))
    assert fast.model.target(DATA, threads=1).compiled is not None
    assert np.array_equal(fast.points(), slow.points())


def test_a_short_run_of_a_slow_likelihood_needs_no_compiled_loop(monkeypatch):
    batches, split = [], ModelTarget.log_likelihood
    monkeypatch.setattr(
        ModelTarget, "log_likelihood", lambda *both: batches.append(1) or split(*both)
    )
    monkeypatch.setattr(ModelTarget, "slow", False)
    quick = ba.fit(SMALL, DATA, threads=2)
    assert len(batches) < 10  # Only to place the chains.
    monkeypatch.setattr(ModelTarget, "slow", True)
    monkeypatch.delattr("samplers.tempering.steps.specialise")
    assert np.array_equal(quick.points(), ba.fit(SMALL, DATA, threads=4).points())


def test_units_do_not_change_the_posterior(stored):
    tables = [
        fit.summary().set_index("parameter").loc[["theta", "gamma0", "beta"]]
        for fit in (
            stored[0],
            ba.fit(ba.AARM(), replace(DATA, features=90 * DATA.features), seed=2),
        )
    ]
    assert np.all(
        np.abs(tables[0]["mean"] - tables[1]["mean"])
        < 4.5 * np.hypot(tables[0]["mcse_mean"], tables[1]["mcse_mean"])
    )


def test_the_file_opens_without_this_package(stored):
    fit, path = stored
    assert np.array_equal(
        arviz_calls.load().from_netcdf(path).posterior["theta"], fit.draws["theta"]
    )
    assert np.array_equal(fit.to_arviz().posterior["theta"], fit.draws["theta"])
    with xr.open_dataset(path, group="posterior") as posterior:
        assert posterior["alpha0"].dims[:2] == ("chain", "draw")
        assert np.array_equal(posterior["alpha0"].sel(alpha0_dim="x2"), fit.draws["alpha0[x2]"])
    with h5py.File(path) as file:
        assert np.array_equal(file["observed_data/choice"], DATA.choice)
        assert file["sample_stats/lp"].shape == fit.draws["theta"].shape
        assert json.loads(file.attrs["model"])["variant"] == "competitive-lasso"
        assert (file.attrs["format_version"], file.attrs["seed"]) == (2, "1")


def test_a_loaded_fit_is_the_same_fit_and_is_not_sampled_again(stored):
    fit, path = stored
    written = path.stat().st_mtime_ns
    for again in (ba.load_fit(path), ba.fit(ba.AARM(), DATA, seed=1, path=path)):
        assert again.summary().equals(fit.summary())
    assert path.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed"),
        ({"data": learner(seed=1)}, "other data"),
        ({"model": ba.AARM(fixed={"eta": 0.5})}, "model fixed"),
        ({"sampler": ba.Tempered(chains=8)}, "sampler chains"),
        ({"sampler": QUICK}, "sampler name"),
    ],
)
def test_a_different_run_is_refused(stored, change, named):
    with pytest.raises(ba.InputError, match=f"{named}.*overwrite"):
        ba.fit(**{"model": ba.AARM(), "data": DATA, "seed": 1} | change, path=stored[1])


def test_ctrl_c_leaves_a_checkpoint_that_resumes_exactly(stored, tmp_path):
    def interrupt(snapshot):
        if snapshot.draws.points.size:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ba.fit(ba.AARM(), DATA, seed=1, path=tmp_path / "s.h5", progress=interrupt)
    assert "NOT FINISHED" in ba.load_fit(tmp_path / "s.h5").verdict()
    with h5py.File(tmp_path / "s.h5"):  # A notebook has it open.
        resumed = ba.fit(ba.AARM(), DATA, seed=1, path=tmp_path / "s.h5")
    assert np.array_equal(resumed.points(), stored[0].points())


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    path, longer = tmp_path / "s.h5", replace(QUICK, iterations=300)
    first = ba.fit(SMALL, DATA, sampler=QUICK, path=path)

    def full(descriptor):
        os.ftruncate(descriptor, 100)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            ba.fit(SMALL, DATA, sampler=longer, path=path)
    assert np.array_equal(ba.load_fit(path).points(), first.points())
    assert not list(tmp_path.glob("*partial"))
    assert np.array_equal(
        ba.fit(SMALL, DATA, sampler=longer, path=path).points(),
        ba.fit(SMALL, DATA, sampler=longer).points(),
    )


def test_damaged_newer_and_busy_files_are_refused(tmp_path):
    path = tmp_path / "s.h5"
    ba.fit(SMALL, DATA, sampler=QUICK, path=path)
    with store.exclusive(path), pytest.raises(ba.InputError, match="Another run"):
        ba.fit(SMALL, DATA, sampler=QUICK, path=path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ba.InputError, match="Upgrade"):
        ba.load_fit(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ba.InputError, match=r"damaged.*overwrite"):
        ba.fit(SMALL, DATA, sampler=QUICK, path=path)
    assert len(ba.fit(SMALL, DATA, sampler=QUICK, path=path, overwrite=True).points()) == 19 * 150


def test_a_short_run_says_so_and_says_what_to_do():
    fit = ba.fit(ba.AARM(), DATA, sampler=ba.Tempered(budget=10_000))
    assert not fit.summary()["converged"].any()
    assert "NOT CONVERGED" in fit.verdict()
    assert "--budget" in fit._repr_html_()


@pytest.mark.system
def test_the_predictive_check_tells_a_wrong_model_from_a_right_one():
    def outside(check):
        rows = tallies.numbers(check).query("measure == 'Fixation share'")
        n = (~rows["observed"].between(rows["q025"], rows["q975"])).sum()
        assert f"fixation share {n} of {len(rows)}" in tallies.misses(check)
        return n, len(rows)

    data = learner(trials=160)
    still = partial(ba.AARM, "unconstrained", "none", shared_alpha0=True)
    right, wrong, persevering = (
        outside(ba.fit(model, data).person().examined[0])
        for model in (
            ba.AARM(),
            still(fixed={"gamma0": 0, "gaze_perseveration": 0}),
            still(fixed={"gamma0": 0}),
        )
    )
    assert right[0] < 0.15 * right[1]
    assert wrong[0] > 0.6 * wrong[1]
    assert persevering[0] > 0.3 * persevering[1]  # Wandering gaze can mimic some of the learning.


def test_checks_pool_subjects_of_different_lengths_by_condition():
    people = [
        replace(learner(trials=n), condition=np.repeat(["early", "late"], [16, n - 16]))
        for n in (24, 40)
    ]
    pooled = tallies.pool(
        *(ba.fit(SMALL, data, sampler=QUICK).person().examined[0] for data in people)
    )
    late = pooled.tallies["late", "Accuracy", "correct"]
    assert late.weight[0].tolist() == [2] * 8 + [1] * 16
    assert late.total[0].sum() == sum(
        np.sum((data.choice == data.feedback)[16:]) for data in people
    )


def test_a_posterior_that_moves_without_narrowing_is_not_called_uninformed():
    class Tilt(ba.Model):
        """Under a standard normal prior, the posterior is normal with mean (2, 0) and sd 1."""

        def parameters(self, data):
            return [ba.Parameter.real("pulled"), ba.Parameter.real("idle")]

        def pointwise(self, values, data):
            return {"tilts": np.tile(2 * values["pulled"][:, None] / len(data), len(data))}

        def respond(self, values, data, rng):
            raise NotImplementedError

    moved, weak, conflict = ba.fit(Tilt(), learner()).cautions()
    assert "conflict for pulled:" in conflict
    assert "pull pulled away" in moved
    assert "barely inform idle:" in weak


def test_a_long_session_goes_through_in_batches_with_the_same_results(stored, monkeypatch):
    fit = stored[0]
    series = fit.model.predictions(fit.values(400), DATA)["p_correct"]
    whole = fit.person().examined[0]
    monkeypatch.setattr(predictive, "_NUMBERS_A_BATCH", 1)
    monkeypatch.setattr(predictive, "_MOST_PLACES", 10)
    table = fit.predictions()
    np.testing.assert_allclose(table["p_correct"], series.mean(axis=0))
    np.testing.assert_allclose(table["p_correct_sd"], series.std(axis=0))
    coarse = replace(fit).person().examined[0]
    assert coarse.places.tolist() == list(range(1, 33, 4))
    for key in [("", "Accuracy", "correct"), ("", "Attention share", "x1")]:
        fine = whole.tallies[key].total.reshape(201, 8, 4).sum(axis=2)
        rows = slice(1) if "Accuracy" in key else slice(None)  # Simulations differ.
        np.testing.assert_allclose(coarse.tallies[key].total[rows], fine[rows])
    assert tallies.pool(whole, coarse).places.tolist() == coarse.places.tolist()
