"""The search for the maximum, on surfaces whose maximum is known."""

import numpy as np
import pytest

import bayes_aarm as ba
from bayes_aarm.inference.maximum import Surface
from bayes_aarm.inference.scoring import Scorer
from samplers.maximise import Maximum
from tests.support import learner

DATA = learner("a", 20, 0)


@pytest.mark.parametrize(("variant", "name"), [("lasso", "alpha0"), ("sum-to-one", "share0")])
def test_a_thin_ridge_at_nearly_equal_attention_is_found(variant, name):
    class Ridge(Surface):
        """A broad hill of height 0, and a ridge of height 5."""

        def __call__(self, points):
            points = np.atleast_2d(points)
            logs = np.log(self.space.constrain(points)[name] + 1e-300)
            differences = np.diff(logs, axis=1) - 0.002
            ridge = 5 - 1e5 * np.sum(differences**2, axis=1) - (points[:, 0] - 1) ** 2
            return np.maximum(ridge, -0.1 * np.sum((points + 1) ** 2, axis=1))

    surface = Ridge(ba.AARM(variant, "none"), DATA)
    for seed in range(3):
        found = surface.search(np.random.default_rng(seed), 8)
        assert surface(found.point)[0] == pytest.approx(5, abs=0.05)


def test_only_a_model_whose_search_is_shown_to_have_missed_is_searched_again(monkeypatch):
    scorer, model = Scorer(searches=8), ba.AARM("unconstrained", "none")
    good, surface = scorer.score(model, DATA), Surface(model, DATA)
    poor = good | surface.report(surface.point({"theta": 50}))
    searched, search = [], Surface.search
    monkeypatch.setattr(Surface, "search", lambda *given: (searched.append(1), search(*given))[1])
    records = scorer.reconcile({"a": model, "b": model}, DATA, {"a": poor, "b": good})
    assert records["a"]["log_likelihood"] > good["log_likelihood"] - 1e-6
    assert len(searched) == 1


@pytest.mark.parametrize(
    ("heights", "best", "runner_up"),
    [([1, 1.05], 1.05, 1), ([1, 3, 2, 2, 3], 3, 3), ([1, 2, 8, 4, 5, 6, 7, 3], 8, 7)],
)
def test_the_search_goes_on_until_the_best_value_is_found_twice(
    monkeypatch, heights, best, runner_up
):
    class Height(Surface):
        def __call__(self, points):
            return points[:, 0]

    tries = [Maximum(np.array([height]), -np.inf) for height in heights]
    monkeypatch.setattr("bayes_aarm.inference.maximum.maximise", lambda *_: tries.pop(0))
    found = Height(ba.AARM(), DATA).search(np.random.default_rng(0), 4)
    assert (found.point[0], found.runner_up, tries) == (best, runner_up, [])
