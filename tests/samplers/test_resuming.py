from itertools import islice

import numpy as np
import pytest
import xarray as xr

from samplers import DEMCMC, Emcee, InputError, Tempered, store
from tests.support import TARGETS, Known

TARGET = TARGETS["banana"]


def spikes(x):
    """Rough enough to need several rounds."""
    return -0.5 * np.sum(x**2, axis=1) + 8 * np.sum(np.cos(40 * x), axis=1)


ROUGH = Known(4, spikes, None, prior_sd=2.0)


def through_a_file(snapshot, target, path):
    store.write(
        path, store.to_tree(snapshot, target.names, {"posterior": xr.Dataset()}, {}), snapshot.state
    )
    return store.read(path).snapshot


def same(a, b):
    return (
        all(np.array_equal(x, y) for x, y in zip(a.draws, b.draws, strict=True))
        and a.evaluations == b.evaluations
    )


@pytest.mark.parametrize(
    ("sampler", "target"),
    [
        (DEMCMC(iterations=450, burn_in=150, thin=3), TARGET),
        (Emcee(iterations=450, burn_in=150), TARGET),
        (Tempered(budget=1_500_000, chains=4), ROUGH),
    ],
    ids=["de", "emcee", "tempered"],
)
@pytest.mark.parametrize(
    "further", [3, pytest.param(10**6, marks=pytest.mark.slow, id="to the end")]
)
def test_a_run_resumed_from_any_phase_is_the_unbroken_run(sampler, target, further, tmp_path):
    unbroken = list(sampler.snapshots(target, 5))
    activities = [snapshot.activity for snapshot in unbroken]
    if sampler.name == "tempered":
        assert "round 2" in activities
    changes = [n for n in range(1, len(unbroken)) if activities[n] != activities[n - 1]]
    for n in sorted({0, *changes, *(n - 1 for n in changes)}):
        stored = through_a_file(unbroken[n], target, tmp_path / "run.h5")
        *_, resumed = islice(sampler.snapshots(target, 5, resume=stored, threads=2), further)
        expected = unbroken[min(n + further, len(unbroken) - 1)]
        assert same(resumed, expected)
        np.testing.assert_equal(dict(resumed.state), dict(expected.state))


@pytest.mark.parametrize("kind", [DEMCMC, Emcee])
def test_extending_gives_the_draws_of_the_longer_run(kind):
    short, long = (kind(iterations=n, burn_in=50) for n in (230, 410))
    *_, extended = long.snapshots(TARGET, 1, resume=short.sample(TARGET, 1))
    assert same(extended, long.sample(TARGET, 1))
    with pytest.raises(InputError, match="already has 410"):
        list(short.snapshots(TARGET, 1, resume=extended))


def test_a_converged_run_extends_to_a_higher_ess():
    done = Tempered().sample(TARGET, 1)
    *_, extended = Tempered(min_ess=20_000).snapshots(TARGET, 1, resume=done)
    assert (
        done.diagnosis.column("ess_bulk").min()
        < 20_000
        <= extended.diagnosis.column("ess_bulk").min()
    )


def test_at_the_budget_draws_are_kept_and_not_called_converged():
    run = Tempered(budget=20_000).sample(ROUGH, 1)
    assert run.finished
    assert not run.diagnosis.converged
    assert run.draws.points.shape[1] > 0
    assert "warm-up" in run.diagnosis.problems[-1]
    assert run.evaluations < 60_000
    *_, extended = Tempered(budget=800_000).snapshots(ROUGH, 1, resume=run)
    assert same(extended, Tempered(budget=800_000).sample(ROUGH, 1))


@pytest.mark.system
def test_what_is_kept_stays_bounded():
    def unlearnable(x):
        return 30 * np.sin(1e5 * x.prod(axis=1)) - 20 * np.sum(np.cos(50 * x), axis=1)

    sizes = [
        (s.draws.points.shape[1], sum(a.nbytes for a in s.state.values()))
        for s in Tempered(budget=4_000_000).snapshots(Known(5, unlearnable, None), 1)
    ]
    assert len(sizes) > 60
    assert np.all(np.max(sizes, axis=0) <= [512, 15e6])
