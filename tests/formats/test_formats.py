"""Files that releases wrote must open, whole, in every later one. Never regenerate these."""

import shutil
from pathlib import Path

import pytest

import bayes_aarm as ba

HERE = Path(__file__).parent


def test_draws_of_version_1_open_and_extend(tmp_path):
    path = shutil.copy(HERE / "draws-1.h5", tmp_path / "s.h5")
    fit = ba.load_fit(path)
    assert fit.converged
    assert fit.draws["theta"].shape == (8, 512)
    assert fit.summary()["mean"].tolist() == pytest.approx([1.00844538, 0.91536728, 0.40320304])
    longer = ba.fit(fit.model, fit.data, sampler=ba.Tempered(chains=4, min_ess=5000), path=path)
    assert longer.summary()["ess_bulk"].min() >= 5000
    assert longer.snapshot.evaluations > fit.snapshot.evaluations


def test_scores_of_version_1_are_reused(tmp_path):
    fit = ba.load_fit(HERE / "draws-1.h5")
    stored = tmp_path / "models" / "unconstrained_none_shared" / "aic" / "s.json"
    stored.parent.mkdir(parents=True)
    written = Path(shutil.copy(HERE / "scores-1.json", stored)).stat().st_mtime_ns
    results = ba.compare([fit.model], {"s": fit.data}, tmp_path, searches=4)
    assert results.tables["comparison"]["aic"][0] == pytest.approx(141.5308879)
    assert stored.stat().st_mtime_ns == written
