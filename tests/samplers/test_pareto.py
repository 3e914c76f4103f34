from importlib import import_module

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from bayes_aarm.inference.loo import LeaveOneOut
from samplers.analysis import arviz_calls
from samplers.analysis.pareto import smooth_importance_weights

QUANTILES = (np.arange(4000) + 0.5) / 4000
SMOOTH = np.log1p(stats.genpareto.ppf(QUANTILES, [[0.2], [0.5], [0.9]]))
# A plateau across the cutoff, coarse steps, and nothing above the plateau.
TIED = np.array(
    [
        np.maximum(SMOOTH[1], np.quantile(SMOOTH[1], 0.99)),
        SMOOTH[1].round(1),
        np.minimum(SMOOTH[1], 0.5),
    ]
)


def test_k_is_the_shape_of_a_pareto_tail():
    np.testing.assert_allclose(smooth_importance_weights(SMOOTH)[1], [0.2, 0.5, 0.9], atol=0.04)


def test_weights_are_those_of_arviz():
    az = arviz_calls.load()
    if az.__version__.startswith("0."):
        ratios = np.vstack([SMOOTH, TIED])
        weights, shapes = az.psislw(ratios, reff=1.0)
    else:  # It takes the log-likelihood, differs on ties, and rounds the tail's length down.
        ratios = SMOOTH[:, -(60**2) :]  # So the tail is a whole number, 3 * 60.
        weights, shapes = import_module("arviz_stats.base").array_stats.psislw(-ratios, r_eff=1.0)
    ours = smooth_importance_weights(ratios)
    np.testing.assert_allclose(ours[1], shapes, atol=1e-6)
    np.testing.assert_allclose(np.sort(ours[0]), np.sort(weights), atol=1e-6)


def test_tied_tails_give_the_figures_of_arviz_0_23_under_any_version():
    np.testing.assert_allclose(
        smooth_importance_weights(TIED)[1], [0.4955733, 0.4011701, np.inf], atol=1e-6
    )


@pytest.mark.parametrize("batches", [1, 7, 500])
def test_loo_in_batches_is_loo_of_the_whole(batches):
    terms = -np.random.default_rng(0).permuted(np.vstack([SMOOTH, TIED]), axis=1)
    weights, shapes = smooth_importance_weights(-terms)
    tally = LeaveOneOut(*terms.T.shape)
    for batch in np.array_split(terms.T, batches):
        tally.add(batch)
    assert tally.scores()["elpd_loo"] == pytest.approx(logsumexp(weights + terms, axis=1).sum())
    assert tally.scores()["pareto_k_high"] == np.sum(shapes > 0.7)
