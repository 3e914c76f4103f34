from dataclasses import replace

import pytest

import bayes_aarm as ba
from bayes_aarm.inference.maximum import Surface
from bayes_aarm.inference.scoring import with_search_gap
from bayes_aarm.studies.workers import Progress
from tests.support import SMALL, learner

SUBJECTS = {name: learner(name, 40, seed) for seed, name in enumerate("ab")}


class Log(Progress):
    def __init__(self):
        self.names = []

    def done(self, outcome):
        self.names.append(outcome.name)


@pytest.mark.system
def test_no_model_ends_below_one_nested_in_it_even_with_a_feeble_search():
    models = [
        ba.AARM(variant, memory)
        for variant in (
            "unconstrained",
            "lasso",
            "competitive-lasso",
            "sum-to-one",
            "norm-above-one",
        )
        for memory in ("none", "both")
    ]
    results = ba.compare(models, SUBJECTS, searches=4, workers=ba.Workers(1))
    best = results.tables["comparison"].set_index(["subject", "label"])["log_likelihood"]
    nested = [
        (a, b)
        for a in models
        for b in models
        if a is not b and a.embed(b, b.example(SUBJECTS["a"]))
    ]
    assert len(nested) == 17
    assert all(best[s, a.label] > best[s, b.label] - 1e-6 for a, b in nested for s in SUBJECTS)
    ranking = results.tables["ranking"]
    assert ranking["delta_aic"].tolist() == pytest.approx(
        (ranking["aic"] - ranking["aic"].min()).tolist()
    )
    assert set(results.tables["families"]["grouping"]) == {
        "memory",
        "competition",
        "regularisation",
    }


def test_adding_a_model_scores_only_that_one_and_other_data_are_refused(tmp_path):
    ba.compare([SMALL], SUBJECTS, tmp_path, searches=4, workers=ba.Workers(1))
    log = Log()
    ba.compare(
        [SMALL, ba.AARM("lasso", "none")],
        SUBJECTS,
        tmp_path,
        searches=4,
        workers=ba.Workers(1, progress=log),
    )
    assert [name for name in log.names if " for " in name] == [
        f"lasso/none for subject {name}" for name in "ab"
    ]
    with pytest.raises(ba.InputError, match="other data"):
        ba.compare([SMALL], {"a": replace(SUBJECTS["a"], fixations=None)}, tmp_path, searches=4)


def test_a_subject_with_a_failed_model_is_left_out_of_every_sum():
    class Brittle(ba.AARM):
        def likelihood(self, data, space):
            def fail(values):
                raise RuntimeError("out of luck")

            return fail if data.subject == "b" else super().likelihood(data, space)

    results = ba.compare(
        {"sound": SMALL, "brittle": Brittle("lasso", "none")},
        SUBJECTS,
        searches=4,
        workers=ba.Workers(1),
    )
    scores = results.tables["comparison"]
    assert "out of luck" in results.failed["brittle for subject b"]
    assert sorted(results.tables["ranking"]["aic"]) == sorted(
        scores["aic"][scores["subject"] == "a"]
    )
    assert not results.verdict.good


@pytest.mark.system
def test_evidence_and_loo_share_their_draws(tmp_path):
    one = {"a": SUBJECTS["a"]}
    ba.compare([SMALL], one, tmp_path, method="evidence")
    (draws,) = tmp_path.glob("models/*/draws/a.h5")
    written = draws.stat().st_mtime_ns
    elpd = [
        ba.compare([SMALL], one, tmp_path, method="loo", observed=kind).tables["comparison"][
            "elpd_loo"
        ][0]
        for kind in ("choices", "fixations", "both")
    ]
    assert draws.stat().st_mtime_ns == written
    assert elpd[0] + elpd[1] == pytest.approx(elpd[2], abs=1)


@pytest.mark.parametrize(
    ("own", "polished", "gap"),
    [({"runner_up": -12.0}, -10.0, 2), ({"runner_up": -19.0}, -7.0, 3), ({}, -10.0, 0)],
)
def test_the_search_gap_is_between_the_two_best_maxima(own, polished, gap):
    record = with_search_gap(own | {"log_likelihood": -10.0}, {"log_likelihood": polished})
    assert record["search_gap"] == gap


@pytest.mark.parametrize("gap", [0, 500])
def test_searches_that_disagree_put_the_ranking_in_doubt(gap, monkeypatch):
    search = Surface.search

    def disagreeing(surface, *arguments):
        found = search(surface, *arguments)
        return found._replace(runner_up=surface(found.point)[0] - gap)

    monkeypatch.setattr(Surface, "search", disagreeing)
    models = [
        ba.AARM("unconstrained", "none"),
        ba.AARM("unconstrained", "none", fixed={"theta": 9}),
    ]
    results = ba.compare(dict(zip("ab", models, strict=True)), SUBJECTS, workers=ba.Workers(1))
    assert results.tables["comparison"]["search_gap"].tolist() == pytest.approx([gap] * 4, abs=0.1)
    # Two models and two subjects, on AIC's scale.
    assert results.tables["ranking"]["search_se"].tolist() == pytest.approx([0, 4 * gap], abs=0.5)
    assert ("numerical error 2,000" in results.found) == bool(gap)


def test_a_fit_without_a_gap_is_doubted_as_the_persons_other_fits_are(monkeypatch):
    search = Surface.search

    def disagreeing(surface, *arguments):
        found, gap = search(surface, *arguments), 300 * ("theta" in surface.space.names)
        return found._replace(runner_up=surface(found.point)[0] - gap)

    monkeypatch.setattr(Surface, "search", disagreeing)
    models = [ba.AARM("unconstrained", "none", fixed=fixed) for fixed in ({}, {"theta": 9})]
    results = ba.compare(dict(zip("ab", models, strict=True)), SUBJECTS, workers=ba.Workers(1))
    # For each of two subjects, a square of 300² and half of that, and then AIC's factor of 2.
    assert results.tables["ranking"]["search_se"].max() == pytest.approx(2 * 300 * 3**0.5, abs=1)


QUICK = {"searches": 4, "workers": ba.Workers(1)}
PAPER = ba.AARM("unconstrained", "none", prior_set="paper")


def sizes(results):
    return results.tables["comparison"].groupby("label")["n_parameters"].first().to_dict()


@pytest.mark.usefixtures("undrawn")
def test_dwell_times_can_be_compared_though_nu_is_free_by_default():
    data = SUBJECTS["a"]
    timed = {"a": replace(data, fixations=None, dwell=200.0 * data.fixations)}
    results = ba.compare({"paper": PAPER, "ours": SMALL}, timed, **QUICK)
    assert results.tables["comparison"]["over_guessing"].notna().all()


@pytest.mark.usefixtures("undrawn")
def test_a_folder_gives_no_model_the_defaults_of_another(tmp_path):
    one, ours = {"a": SUBJECTS["a"]}, ba.AARM("unconstrained", "none")
    assert sizes(ba.compare({"paper": PAPER}, one, tmp_path, **QUICK)) == {"paper": 5}
    assert sizes(ba.compare({"ours": ours}, one, tmp_path, **QUICK)) == {"ours": 7}
    for _ in range(2):
        both = ba.compare({"paper": PAPER, "ours": ours}, one, tmp_path, **QUICK)
        assert sizes(both) == {"paper": 7, "ours": 7}


@pytest.mark.usefixtures("undrawn")
def test_a_label_cannot_take_the_baselines_scores():
    model = ba.AARM("unconstrained", "none")
    assert sizes(ba.compare({"guessing": model}, SUBJECTS, method="cv", **QUICK)) == {"guessing": 7}


@pytest.mark.usefixtures("undrawn")
def test_a_winner_that_loses_to_guessing_is_no_good_verdict_and_caveats_are_kept():
    class Contrary(ba.AARM):
        def caveats(self, data):
            return ["It is no likelihood."]

    model = Contrary("unconstrained", "none", fixed={"gamma0": 1e-6, "alpha0": [0.01, 9, 0.01]})
    verdict = ba.compare([model], SUBJECTS, **QUICK).verdict
    assert not verdict.good
    assert {"NO MODEL IS BETTER THAN GUESSING.", "It is no likelihood."} <= set(verdict.details)
