import numpy as np
import pytest

from bayes_aarm.plots import style
from bayes_aarm.plots.contours import SHARES, draw_contours


def test_each_contour_holds_its_share_of_the_draws():
    x, noise = np.random.default_rng(0).standard_normal((2, 20_000))
    y = 10 + 2 * x + 3 * noise
    axes = style.new_figure(3, 3).add_subplot()
    draw_contours(axes, x, y, [(-3.6, 3.6), (-3, 23)])
    held = [path.contains_points(np.c_[x, y]).mean() for path in axes.collections[0].get_paths()]
    assert held == pytest.approx(SHARES, abs=0.03)


def test_a_constant_column_can_be_drawn():
    axes = style.new_figure(3, 3).add_subplot()
    draw_contours(axes, np.zeros(50), np.ones(50), [(-1e-3, 1e-3), (0.999, 1.001)])
    assert all(path.contains_point((1e-5, 1.00001)) for path in axes.collections[0].get_paths())
