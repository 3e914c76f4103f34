"""What takes a fit into a paper: its tables, ArviZ, R, and its people on a new design."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import bayes_aarm as ba
from samplers.analysis import arviz_calls
from tests.support import SMALL, learner

pytestmark = pytest.mark.usefixtures("undrawn")
RESPONSES = ["choice", "fixations", "responses"]
PEOPLE = {
    name: replace(learner(name, n), condition=np.full(n, condition))
    for name, n, condition in [("a", 32, "easy"), ("b", 16, "easy"), ("c", 24, "hard")]
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    assert ba.fit_all(SMALL, PEOPLE, folder, workers=ba.Workers(1), figures="none").converged
    return folder


@pytest.fixture
def fitted(stored, run):
    return Path(shutil.copytree(stored, "fitted"))


def figures(folder):
    return {path.relative_to(folder / "figures").as_posix() for path in folder.rglob("*.png")}


def test_figures_can_wait_and_their_numbers_are_in_tables(run, fitted):
    assert figures(fitted) == set()
    page = re.sub("</?a\\b[^>]*>", "", (fitted / "report.html").read_text())
    assert page.index("What was found") < page.index("3 of 3 subjects converged")
    assert "72 trials of 3 subjects" in page
    assert "Contraction" in (fitted / "parameters.tex").read_text()
    curves = pd.read_csv(fitted / "curves.csv").query("measure == 'Accuracy' & condition == 'easy'")
    a, b = ((PEOPLE[s].choice == PEOPLE[s].feedback).reshape(-1, 8).mean(axis=1) for s in "ab")
    assert curves["observed"].tolist() == pytest.approx((a + b[[0, 1, 1, 1]]) / 2)
    assert set(pd.read_csv(fitted / "predictive.csv")["subject"].fillna("")) == {"", *PEOPLE}

    assert run("report fitted --figures group --jobs 1")[0] == 0
    assert figures(fitted) == {f"group.{name}.png" for name in ("curves", "forest", "predictive")}
    assert run("report fitted --figures some")[0] == 2


@pytest.mark.system
def test_a_page_that_would_be_too_large_names_the_figures_that_it_leaves_out(
    run, fitted, monkeypatch
):
    monkeypatch.setattr("bayes_aarm.reports.fit.MOST_PICTURE_BYTES", 0)
    assert run("report fitted --jobs 1")[0] == 0
    page = (fitted / "report.html").read_text()
    assert (page.count("<img"), "only in figures/b." in page) == (3, True)
    assert "b/traces.png" in figures(fitted)


@pytest.mark.system
def test_a_fit_without_figures_leaves_none_of_other_draws(run):
    line = "fit data.csv --subject a --model unconstrained --memory none --shared-alpha0"
    assert run(line)[0] == 0
    assert run(f"{line} --figures none")[0] == 0
    assert "a/corner.png" in figures(Path("results"))
    assert run(f"{line} --figures none --seed 1 --overwrite")[0] == 0
    assert figures(Path("results")) == set()


def test_export_gives_the_draws_to_r_and_everything_to_arviz(run, fitted):
    status, said = run("export fitted --subject a")
    assert (status, "a.draws.nc, a.draws.csv" in said) == (0, True)
    fit, table = ba.load_fit("fitted/draws/a.h5"), pd.read_csv("fitted/export/a.draws.csv")
    assert list(table) == [".chain", ".iteration", ".draw", "theta", "gamma0", "alpha0"]
    assert table[".draw"].is_unique
    by_chain = table.pivot(index=".chain", columns=".iteration", values="theta")
    np.testing.assert_allclose(by_chain, fit.draws["theta"])
    tree = arviz_calls.load().from_netcdf("fitted/export/a.draws.nc")
    total = tree["log_likelihood"]["responses"].sum("trial")
    stored = fit.snapshot.draws.log_likelihood[:, total["draw"]]
    np.testing.assert_allclose(total, stored, atol=1e-7)
    assert set(tree["observed_data"].data_vars) == set(RESPONSES)

    assert run("export fitted --format csv --out tables")[0] == 0
    assert sorted(p.name for p in Path("tables").iterdir()) == [f"{s}.draws.csv" for s in PEOPLE]
    for wrong in ("fitted --subject z", "fitted --format xls", "tables", "data.csv"):
        assert run(f"export {wrong}")[0] == 2


@pytest.mark.parametrize("fixations", [True, False])
def test_arviz_needs_no_further_argument(fixations):
    az, data = arviz_calls.load(), learner().only(np.arange(32) != 5)
    data = data if fixations else replace(data, fixations=None)
    fits = {
        "aarm": ba.fit(SMALL, data),
        "fixed": ba.fit(ba.AARM(**SMALL.options(), fixed={"gamma0": 0.01, "nu": 1}), data),
    }
    trees = {name: fit.to_arviz() for name, fit in fits.items()}
    terms = trees["aarm"]["log_likelihood"]["responses"].to_numpy().reshape(-1, 31)
    plain = np.sum(np.log(len(terms)) - logsumexp(-terms, axis=0))
    loo = az.loo(trees["aarm"])
    assert (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) == pytest.approx(plain, abs=0.3)
    assert set(az.compare(trees).index) == set(fits)
    observed, simulated = trees["aarm"]["observed_data"], trees["aarm"]["posterior_predictive"]
    assert np.array_equal(observed["features"], np.delete(data.features, 5, axis=0))
    assert simulated["trial"].values.tolist() == np.delete(data.trial, 5).tolist()
    if fixations:
        assert (simulated["fixations"].sum("feature") == observed["fixations"].sum("feature")).all()
    assert "log_likelihood" not in fits["aarm"].to_arviz(complete=False)


@pytest.mark.system
@pytest.mark.arviz
def test_arviz_draws_the_predictive_check(stored):
    az, tree = arviz_calls.load(), ba.load_fit(stored / "draws" / "a.h5").to_arviz()
    if hasattr(az, "plot_ppc"):
        assert [axes.get_xlabel() for axes in az.plot_ppc(tree)] == RESPONSES
    else:
        assert set(az.plot_ppc_dist(tree).viz["plot"].data_vars) == set(RESPONSES)


def test_fitted_people_run_on_a_new_design(run, fitted):
    status, said = run("simulate --truths fitted --design shepard-4 --trials 16 --truth theta=2")
    assert status == 0, said
    truths = pd.read_csv("results/simulated.truth.csv").set_index("subject")
    assert list(truths.index) == list(PEOPLE)
    assert "beta" not in truths  # The model is the fit's own, and not the default.
    assert set(truths["theta"]) == {2}
    for name, gamma0 in truths["gamma0"].items():
        assert np.isclose(
            ba.load_fit(f"fitted/draws/{name}.h5").draws["gamma0"], gamma0, 1e-12
        ).any()
    assert len(ba.read_trials("results/simulated.csv")["c"]) == 16

    said = run("simulate --truths fitted --model lasso --subjects 4 --trials 8 --out more.csv")[1]
    assert "The truths have no lambda, eta, epsilon" in said
    assert set(ba.read_trials("more.csv")) == {"a", "b", "c", "a#2"}
    status, said = run("simulate --truths fitted --model alcove --out other.csv")
    assert (status, "not of alcove" in said) == (2, True)


def test_a_table_of_truths_and_the_options_of_the_model_and_the_reader(run):
    Path("truths.csv").write_text("gamma0,theta\n0.2,1\n0.4,3\n")
    line = "simulate --truths truths.csv --trials 8 --fixation-link softmax --prior-set paper"
    assert run(line)[0] == 0
    assert pd.read_csv("results/simulated.truth.csv")["theta"].tolist() == [1, 3]
    latent = pd.read_csv("results/simulated.latent.csv").query("subject == 's2'").iloc[-1]
    gaze, attention = (latent.filter(like=n).to_numpy(float) for n in ("share[", "attention["))
    assert np.diff(np.log(gaze)) == pytest.approx(3 * np.diff(attention))
    assert run(line.replace("paper", "other"))[0] == 2

    table = pd.read_csv("data.csv").replace({"A": "k", "B": "K"}).eval("x1 = 900 * x1")
    table.to_csv("odd.csv", index=False)
    assert run("check odd.csv")[0] == 2
    assert run("check odd.csv --exact-labels --scale-features --save odd.toml")[0] == 0
    data = ba.read_trials("odd.toml")["a"]
    assert (data.categories, data.features.max()) == (("K", "k"), 1)
