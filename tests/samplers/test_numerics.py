import numba
import numpy as np
import pytest
from scipy import special, stats

from samplers.base import mixture
from samplers.compute import lane_math, lanes
from samplers.maximise import Box, maximise


@numba.njit
def mapped(function, x):
    out = np.empty_like(x)
    for first in range(0, len(x), lanes.WIDTH):
        lanes.store(out, first, function(lanes.load(x, first)))
    return out


@pytest.mark.parametrize(
    ("function", "reference", "x", "tolerance"),
    [
        (lane_math.exp2, np.exp2, np.linspace(-899, 1000, 8000), 1e-15),
        (lane_math.quick_exp2, np.exp2, np.linspace(-899, 0, 8000), 2e-12),
        (
            lane_math.log,
            np.log,
            np.r_[np.logspace(-300, 300, 4000), np.linspace(0.5, 2, 4000)],
            1e-15,
        ),
        (
            lane_math.exprel,
            special.exprel,
            np.r_[0, np.logspace(-20, 1, 3999), -np.logspace(-20, 1, 4000)],
            2e-14,
        ),
        (
            lane_math.scaled_normal_tail,
            lambda x: special.erfcx(x / np.sqrt(2)) / 2,
            np.linspace(0, 40, 8000),
            5e-14,
        ),
    ],
)
def test_lane_functions_match_the_libraries(function, reference, x, tolerance):
    np.testing.assert_allclose(mapped(function, x), reference(x), rtol=tolerance)


@pytest.mark.parametrize(("p", "size"), [(1, 16), (5, 32)])
def test_mixture_density_matches_scipy(p, size):
    rng = np.random.default_rng(0)
    points = rng.gamma(2, size=(2000, p)) @ rng.normal(size=(p, p)) + 100
    fitted = mixture.fit(points, size, rng)
    parts = zip(fitted.weight[0], fitted.centre[0].T, fitted.cholesky[0], strict=True)
    expected = sum(
        w * stats.multivariate_t(c, root @ root.T, df=mixture.DOF).pdf(points)
        for w, c, root in parts
    )
    np.testing.assert_allclose(mixture.log_density(fitted, points)[0], np.log(expected), atol=1e-8)


@pytest.mark.parametrize("thinness", [1.0, 1e-3])
def test_denoising_lowers_the_divergence_and_keeps_a_thin_ridge(thinness):
    """A fifth of the points lie apart, in a mode that is this thin in one direction."""
    rng = np.random.default_rng(0)
    modes = [stats.norm(np.zeros(11), 1), stats.norm(8 * np.eye(11)[0], [*[1] * 10, thinness])]
    either = [mode.rvs((21_500, 11), random_state=rng) for mode in modes]
    points = np.where(rng.random((21_500, 1)) < 0.8, *either)
    heights = np.logaddexp(
        *(np.log(w) + m.logpdf(points).sum(axis=1) for w, m in zip((0.8, 0.2), modes, strict=True))
    )

    def divergence(denoising):
        fitted = mixture.fit(points[:1500], 16, rng, 24, denoising=denoising)
        return np.mean(heights[1500:] - mixture.log_density(fitted, points[1500:])[0])

    assert 0 < divergence(2.0) < 0.92 * divergence(0.0)


def test_a_mixture_that_is_told_the_density_covers_a_funnel_better():
    rng = np.random.default_rng(0)
    white = rng.standard_normal((22_000, 8))
    points = np.column_stack([white[:, 0], white[:, 1:] * np.exp(white[:, :1])])
    heights = stats.norm.logpdf(white).sum(axis=1) - 7 * white[:, 0]

    def divergence(told):
        fits = [mixture.fit(points[:2000], 16, rng, heights=told) for _ in range(4)]
        return np.mean([heights[2000:] - mixture.log_density(f, points[2000:])[0] for f in fits])

    assert 0 < divergence(heights[:2000]) < 0.85 * divergence(None)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -np.sum(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2, axis=1),
        lambda x: np.where(
            x[:, 0] < -2,
            np.nan,
            -np.sum((x - 1) ** 2 + 3 * (1 - np.cos(2 * np.pi * (x - 1))), axis=1),
        ),
    ],
    ids=["rosenbrock", "rastrigin with a hole"],
)
def test_maximise_finds_the_global_optimum(function):
    rng = np.random.default_rng(0)
    box = Box(np.full(4, -5.0), np.full(4, 5.0), np.full(4, 2.0))
    np.testing.assert_allclose(
        maximise(function, rng.uniform(-5, 5, (3000, 4)), box, rng, 48).point, 1, atol=1e-3
    )


def test_the_runner_up_is_another_search_s_maximum():
    """Only one guess is on the higher of two peaks, which no step can reach from the other."""

    def peaks(x):
        return np.maximum(-np.sum(x**2, axis=1), 3 - 1e3 * np.sum((x - 50) ** 2, axis=1))

    rng, box = np.random.default_rng(0), Box(np.full(2, -99.0), np.full(2, 99.0), np.full(2, 0.1))
    guesses = rng.normal(size=(200, 2))
    for n, runner_up in [(1, 0), (2, 3)]:
        guesses[:n] = 50.001
        found = maximise(peaks, guesses, box, rng, 8)
        assert (*found.point, found.runner_up) == pytest.approx((50, 50, runner_up), abs=1e-3)


def test_a_buffer_cannot_outlive_the_function_that_made_it():
    """LLVM would take what is written to it for dead, and a likelihood would be arbitrary."""
    with pytest.raises(TypeError, match="cannot return a buffer"):
        numba.njit(lambda: (1.0, (lanes.local((0, 0)),)))()
