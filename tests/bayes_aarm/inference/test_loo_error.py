import numpy as np
import pytest

from bayes_aarm.inference.loo import LeaveOneOut


def test_the_standard_error_uses_the_sample_variance():
    # Terms that are the same in every draw are their own scores. Their sample variance is 1.
    tally = LeaveOneOut(1000, 3)
    tally.add(np.tile([-1.0, -2.0, -3.0], (1000, 1)))
    assert tally.scores()["elpd_loo_se"] == pytest.approx(np.sqrt(3))
