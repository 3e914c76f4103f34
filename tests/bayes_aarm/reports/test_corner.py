import numpy as np
import pytest
from scipy import stats

from bayes_aarm.plots.posterior import Marginal, corner_plot

X, NOISE = np.random.default_rng(0).standard_normal((2, 20_000))
Y = 10 + 2 * X + 3 * NOISE
BOTH = [Marginal("x", X, stats.norm.logpdf, truth=0.5), Marginal("y", Y, None)]


def test_each_contour_holds_its_share_of_the_draws():
    lines = corner_plot(BOTH, "").axes[2].collections[-1].get_paths()
    held = [path.contains_points(np.c_[X, Y]).mean() for path in lines]
    assert held == pytest.approx([0.95, 0.8, 0.5], abs=0.03)


@pytest.mark.parametrize("options", [{}, {"bins": 12, "show_titles": True}, {"smooth1d": 0.5}])
def test_the_prior_is_on_the_scale_of_the_histogram_whatever_corner_is_asked(options):
    axes = corner_plot(BOTH, "", **options).axes[0]
    (prior,) = (line for line in axes.lines if line.get_linestyle() == ":")
    assert prior.get_ydata().max() == pytest.approx(axes.get_ylim()[1] / 1.1, rel=0.07)
    assert bool(axes.get_title()) == ("show_titles" in options)


@pytest.mark.parametrize("n", [1, 2])
def test_a_constant_column_can_be_drawn(n):
    figure = corner_plot([Marginal("x", np.ones(50), None)] * n, "")
    assert figure.axes[0].get_xlim() == pytest.approx((0.999, 1.001))


def test_corner_can_add_to_the_figure_that_it_drew():
    import corner

    figure = corner_plot([*BOTH, Marginal("noise", NOISE, None)], "")
    corner.overplot_points(figure, [[1.0, 2.0, 3.0]])
    grid = np.reshape(figure.axes, (3, 3))
    assert grid[2, 1].lines[-1].get_xydata().tolist() == [[2.0, 3.0]]
    assert [[axes.get_visible() for axes in row] for row in grid] == np.tri(3, dtype=bool).tolist()


def test_a_lone_parameter_has_its_true_value_marked():
    lines = corner_plot(BOTH[:1], "").axes[0].lines
    assert [0.5, 0.5] in [list(line.get_xdata()) for line in lines]
