import landscapes
import numpy as np
import pytest
from PIL import Image

from bayes_aarm.aarm import supplement


def late_accuracy(environment):
    return [
        supplement.switch_accuracy(environment, memory)[-5:].mean()
        for memory in ("none", "primacy", "recency")
    ]


def test_primacy_lags_after_the_dip_switch():
    none, primacy, recency = late_accuracy("dip-switch")
    assert min(none, recency) > max(0.93, primacy + 0.04)


def test_recency_recovers_first_after_the_hierarchical_switch():
    none, primacy, recency = late_accuracy("hierarchical-switch")
    assert recency > none + 0.1 > primacy + 0.25


def test_memory_profiles_have_their_closed_forms():
    assert supplement.memory_profile("none")[0].tolist() == list(range(1, 101))
    total, strengths = supplement.memory_profile("primacy", eta=0)
    assert total[-1] == pytest.approx(0.9 * (1 - 0.9**100) / 0.1)
    np.testing.assert_allclose(supplement.memory_profile("recency", eta=0)[1], strengths[::-1])


def test_the_landscape_rises_along_the_relevant_feature_until_a_penalty_outweighs_it():
    learner, grid = supplement.switch_learner("dip-switch", "none"), np.linspace(0, 6, 13)
    free, penalised = (
        supplement.landscape(learner, 29, grid, grid, **{"lambda": size}) for size in (0, 2)
    )
    assert np.all(np.diff(free, axis=1) > 0)
    np.testing.assert_allclose(np.diff(free, axis=0), 0, atol=1e-12)
    assert penalised.argmax() == 0


def test_animations_are_gifs_without_ffmpeg(tmp_path, monkeypatch):
    monkeypatch.setattr(landscapes.animation.FFMpegWriter, "isAvailable", lambda: False)
    learner = supplement.switch_learner("dip-switch", "recency")
    path = landscapes.animate(
        lambda axes, n: landscapes.draw_landscape(axes, [learner], 20 * n, 5), 3, tmp_path / "film"
    )
    with Image.open(path) as film:
        assert film.n_frames == 3
