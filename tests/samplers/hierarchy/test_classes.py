"""Classes of people, against enumeration of every assignment of people to classes."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

from samplers.hierarchy import Classes, Hierarchical, ensemble
from samplers.hierarchy.surrogates import Reference
from tests.hierarchies import (
    Z_LIMIT,
    Bumps,
    build,
    exact_log_marginals,
    fail_rounds,
    quadrature,
    worst_z,
)
from tests.samplers.hierarchy.test_runs import assert_same, far_away

pytestmark = pytest.mark.system  # The sampler is slow to compile.
SEEN, ERROR, WIDE = np.array([-0.3, 0.2, 0.6, 2.2, 4.0]), 0.5, 4.0
GUESSED = np.array([-4.0, -1.0, -3.0, -2.5, -6.0])


def part(centres, mean):
    errors = np.full((len(centres), 1, 1, 1), ERROR**2)
    bumps = Bumps(centres[:, None, None], errors, np.ones((len(centres), 1)))
    return build({"mean": mean, "sd": "gamma(3, 0.25)"}, np.ones((len(centres), 1, 1)), (1,), bumps)


def guessed(person, _):
    return GUESSED[person]


def with_outsiders():
    wide = (Reference(np.zeros(1), np.full((1, 1), WIDE)),)
    condition = np.array([0, 1, 0, 1, 1])
    return Classes((part(SEEN, "normal(0, 1)"),), (8, 1, 0.5), condition, guessed, wide)


def two_strategies():
    return Classes((part(SEEN, "normal(0, 1)"), part(SEEN[::-1] / 2, "normal(0.5, 1)")), (2, 2))


def enumerated(target):
    """The probability of each person's class, and the mean of each quantity and share."""
    n, weights = target.n_people, np.array(target.weights, float)
    classes = np.array(list(product(range(len(weights)), repeat=n)))[:, :, None]
    inside = (classes == np.arange(len(weights))).astype(float)
    counts = target.within @ inside + weights
    logs, means = gammaln(counts).sum(axis=(1, 2)), []
    for k, hierarchy in enumerate(target.parts):
        group, log_weight = quadrature(hierarchy, 60)
        joint = log_weight + inside[..., k] @ exact_log_marginals(hierarchy, group).T
        logs += (evidence := logsumexp(joint, axis=1))
        means.append(np.exp(joint - evidence[:, None]) @ group)
    if target.wide:
        outlying = stats.norm.logpdf(SEEN, 0, np.hypot(WIDE, ERROR))
        logs += inside[..., -2] @ GUESSED + inside[..., -1] @ outlying
    means.append((counts / counts.sum(axis=2, keepdims=True)).reshape(len(classes), -1))
    chance = np.exp(logs - logsumexp(logs))
    return np.tensordot(chance, inside, 1), chance @ np.hstack(means)


def distance(target, run):
    probabilities, means = enumerated(target)
    inside = run.state["classes"] == np.arange(len(target.weights))
    common = probabilities > 0.02
    assert common.mean() > 0.3  # So the classes are in doubt.
    gaps = (inside - probabilities)[:, :, common], target.to_population(run.draws.points) - means
    return max(map(worst_z, gaps))


@pytest.mark.parametrize("case", [with_outsiders, two_strategies])
def test_classes_shares_and_populations_agree_with_enumeration(case):
    run = Hierarchical(min_ess=3000).sample(case(), 0)
    assert run.diagnosis.converged
    assert distance(case(), run) < Z_LIMIT


def test_they_agree_after_a_search_which_brings_lattice_moves(monkeypatch):
    fail_rounds(monkeypatch, 1)
    for module in ("lattice", "effort"):
        monkeypatch.setattr(f"samplers.hierarchy.{module}.SLOW", 1.0)
    run = Hierarchical(min_ess=1500).sample(two_strategies(), 0)
    assert run.state["0.lines.rate"].sum() > 0.3
    assert distance(two_strategies(), run) < Z_LIMIT


def regrouped(monkeypatch, target):
    """A run in which nothing else moves a population after warm-up's first rounds."""
    fail_rounds(monkeypatch, 1)
    monkeypatch.setattr(ensemble, "_REGROUPINGS", 4)
    monkeypatch.setattr("samplers.hierarchy.effort._OVERHEAD", 0)  # So the budget buys sweeps.
    for snapshot in Hierarchical(min_ess=1000, budget=150_000).snapshots(target, 0):
        if snapshot.facts["round"] == 2:
            for name in ("move_population", "move_both", "leap"):
                monkeypatch.setattr(ensemble._Part, name, lambda *_: None)
    return snapshot


def test_moves_with_the_classes_summed_out_are_exact(monkeypatch):
    run = regrouped(monkeypatch, with_outsiders())
    assert run.diagnosis.converged
    assert distance(with_outsiders(), run) < Z_LIMIT


def test_such_moves_are_found_out_if_they_ignore_the_other_classes(monkeypatch):
    regroup = ensemble._Part.regroup
    monkeypatch.setattr(ensemble._Part, "regroup", lambda p, m, e, a: regroup(p, m, e - 50, a))
    assert distance(with_outsiders(), regrouped(monkeypatch, with_outsiders())) > Z_LIMIT


def test_a_population_that_learns_from_those_outside_it_is_found(monkeypatch):
    monkeypatch.setattr(ensemble, "_with_others_redrawn", lambda vectors, *_: vectors)
    run = Hierarchical(min_ess=1000).sample(with_outsiders(), 0)
    assert distance(with_outsiders(), run) > Z_LIMIT


def test_an_outliers_evidence_and_its_error_are_right():
    run = Hierarchical(budget=1).sample(with_outsiders(), 0)
    logs, errors = run.state["outsiders"][-1].T
    assert errors.max() < 0.03
    assert np.all(np.abs(logs - stats.norm.logpdf(SEEN, 0, np.hypot(WIDE, ERROR))) < 4 * errors)


def test_a_run_resumes_exactly_wherever_it_goes_on():
    both = replace(two_strategies(), weights=(4, 4, 1, 0.5), guessed=guessed)
    target = replace(both, wide=2 * with_outsiders().wide)
    every = list(Hierarchical(budget=1).snapshots(target, 3))
    for place in (4, -2):
        *_, last = Hierarchical(budget=1).snapshots(target, 3, resume=every[place], map=far_away)
        assert_same(last, every[-1])
