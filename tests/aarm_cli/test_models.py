"""Rivals, observation terms and users' models, through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import bayes_aarm as ba
from aarm_cli import own_models
from tests.support import aarm, learner

pytestmark = pytest.mark.usefixtures("undrawn")
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "my_alcove.py"
BRIEF = "--sampler de --iterations 60 --jobs 1"
DESIGN = "--design shepard-1 --trials 16 --fixation-rate 3"
OWN = """
import numpy as np
import bayes_aarm as ba
from dataclasses import replace

open("ran", "w").close()

class Coin(ba.Model):
    def parameters(self, data):
        return [ba.Parameter.fraction("p")]

    def pointwise(self, values, data):
        p = values["p"][:, None]
        return {"choices": np.log(np.where(data.choice == 1, p, 1 - p))}

    def respond(self, values, data, rng):
        return [replace(data, choice=1 * (rng.random(len(data)) < p)) for p in values["p"]]
"""


@pytest.mark.system
def test_rivals_are_ranked_together_with_the_same_terms_and_against_guessing(run):
    line = "compare data.csv --subject a --searches 4 --jobs 1 --model lasso --memory none"
    assert run(line)[0] == 0
    status, said = run(f"{line} --model alcove --nodes all")
    assert (status, "better than guessing" in said) == (0, True)
    assert "does not fix them: gaze_lapse, nu" in Path("results/report.html").read_text()
    assert "fits best for" not in said
    scores = pd.read_csv("results/comparison.csv").set_index("model")
    assert scores["n_parameters"].to_dict() == {"lasso": 9, "alcove": 8}
    np.testing.assert_allclose(
        scores["log_likelihood_choices"] + scores["log_likelihood_fixations"],
        scores["log_likelihood"],
    )
    np.testing.assert_allclose(
        scores["over_guessing_choices"], scores["log_likelihood_choices"] - 32 * np.log(0.5)
    )
    guessing, data = ba.Guessing(), learner("a")
    found = minimize(
        lambda x: -guessing.log_likelihood({"nu": np.exp(x[0]), "gaze_perseveration": x[1]}, data),
        [0, 0],
        method="Nelder-Mead",
        bounds=[(-14, 3), (-0.999999, 0.999999)],
        options={"initial_simplex": [[0, 0], [0.5, 0], [0, 0.5]]},
    )
    best = -found.fun
    np.testing.assert_allclose(scores["over_guessing"], 4 - 2 * best - scores["aic"], atol=0.01)


@pytest.mark.parametrize("method", ["aic", "cv", "loo", "evidence"])
def test_guessing_has_the_same_score_by_every_method(run, method):
    options = "--searches 4 --jobs 1" if method in ("aic", "cv") else BRIEF
    line = f"compare data.csv --no-fixations --model guessing --model prototype --method {method}"
    status, said = run(f"{line} {options}")
    assert status == 0, said
    guessing = pd.read_csv("results/ranking.csv").set_index("model").loc["guessing"]
    assert guessing.filter(regex="^(?!over).*_choices").item() == pytest.approx(64 * np.log(0.5))
    assert guessing["over_guessing"] == 0


@pytest.mark.system
def test_a_poor_fit_is_said_everywhere_but_leaves_the_exit_status_alone(run):
    table = pd.read_csv("data.csv")
    table.loc[table["subject"] == "b", ["fix1", "fix2", "fix3"]] = 2
    table.to_csv("data.csv", index=False)
    line = "fit data.csv --model unconstrained --memory none --shared-alpha0 --strict --jobs 1"
    status, said = run(f"{line} --subject b --fix nu=1 --figures none")
    assert (status, "Converged" in said, "POOR FIT" in said, "Leave out --fix nu" in said) == (
        0,
        True,
        True,
        True,
    )
    assert 'class="verdict"' in Path("results/report.html").read_text()
    checks = pd.read_csv("results/adequacy.csv")
    assert " ".join(checks.columns[:7]) == "subject check kind observed expected p flagged"
    assert checks.query("check == 'dispersion'")[["observed", "flagged"]].values.tolist() == [
        [0, True]
    ]


@pytest.mark.system
def test_dwell_times_replace_counts(run):
    table = pd.read_csv("data.csv")
    table.assign(**{f"ms{j}": 200 * table[f"fix{j}"] for j in (1, 2, 3)}).to_csv(
        "data.csv", index=False
    )
    line = f"fit data.csv --subject a --model gcm --dwell ms1,ms2,ms3 {BRIEF} --figures none"
    assert run(line)[0] == 0
    assert {"looks", "precision"} < set(pd.read_csv("results/summary.csv")["parameter"])
    assert set(pd.read_csv("results/adequacy.csv")["kind"]) == {"choices", "dwell"}
    assert run(f"{line} --no-fixations")[0] == 2


def test_a_folder_never_runs_the_code_that_it_names(run):
    Path("mine.py").write_text(OWN)
    line = "data.csv --no-fixations --model mine.py:Coin"
    assert run(f"fit {line} {BRIEF} --out fit")[0] == 0
    assert run(f"compare {line} --model guessing --searches 4 --jobs 1 --out compare")[0] == 0
    Path("ran").unlink()
    Path("mine.py").write_text(OWN + "\n")
    for folder in ("fit", "compare"):
        status, said = run(f"report {folder} --jobs 1")
        assert (status, "--model" in said) == (2, True)
    assert (
        "mine.py:Coin"
        in json.loads(Path("compare/command.json").read_text())["result"]["arguments"]
    )
    Path("compare/study.json").rename("study.json")
    assert run("report compare --jobs 1")[0] == 2
    record = json.loads(Path("compare/command.json").read_text())
    for arguments in (["compare", "data.csv", "--model", "mine.py"], ["simulate", "--no-response"]):
        record["result"]["arguments"] = arguments
        Path("compare/command.json").write_text(json.dumps(record))
        assert "no study.json" in run("report compare")[1]
    assert not Path("ran").exists()
    Path("study.json").rename("compare/study.json")
    for folder in ("fit", "compare"):
        assert run(f"report {folder} --jobs 1 --model mine.py:Coin")[0] == 0


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("x = (", "mine.py:Coin", "mine.py, line 1: SyntaxError"),
        ("\nimport nothing_here", "mine.py:Coin", "mine.py, line 2: ModuleNotFoundError"),
        (OWN, "mine.py:Die", "Name one of: mine.py:Coin"),
        (OWN, "mine.py", "Name one of: mine.py:Coin"),
        (OWN.replace("def respond", "def answer"), "mine.py:Coin", "must define respond"),
        (OWN, "mine.py:Coin --memory none", "takes no memory"),
        ("", "alcove --memory none", "does not apply"),
        ("", "guessing --no-fixations", "nothing to estimate"),
        ("", "gcm --free mu", "Unknown parameter of gcm"),
    ],
    ids=range(9),
)
def test_a_model_that_cannot_be_used_says_why(run, code, name, message):
    Path("mine.py").write_text(code)
    status, said = run(f"fit data.csv --model {name}")
    assert (status, message in said) == (2, True), said


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("alcove", ba.ALCOVE),
        pytest.param("sustain", ba.SUSTAIN, marks=pytest.mark.slow),
        pytest.param("gcm", ba.GCM, marks=pytest.mark.slow),
        pytest.param("prototype", ba.Prototype, marks=pytest.mark.slow),
        ("mine.py:MyALCOVE", None),
    ],
)
def test_each_model_goes_through_every_command(run, name, kind):
    shutil.copy(EXAMPLE, "mine.py")
    model = (kind or own_models.load(name))()

    def table(line, file):
        status, said = run(f"{line} --model {name}")
        assert status == 0, said
        return pd.read_csv(file)

    simulated = table(f"simulate {DESIGN} --out simulated.csv", "simulated.csv")
    wanted = ba.simulate(model, design=ba.Design("shepard-1", 16, 3), subject="s1")
    assert simulated.to_numpy().tolist() == wanted.data.to_frame().to_numpy().tolist()
    space = model.space(wanted.data)
    truth = {key: each[0] for key, each in space.columns(space.values(wanted.parameters)).items()}

    summary = table(f"fit simulated.csv {BRIEF} --figures none --out fit", "fit/summary.csv")
    direct = ba.fit(model, wanted.data, sampler=ba.DEMCMC(iterations=60, burn_in=15)).summary()
    assert summary["parameter"].tolist() == direct["parameter"].tolist() == list(truth)
    assert summary["mean"].tolist() == pytest.approx(direct["mean"].tolist())
    Path("fit/summary.csv").unlink()
    assert table("report fit --jobs 1 --figures none", "fit/summary.csv").equals(summary)

    scores = table(f"recover {DESIGN} {BRIEF} --out recover", "recover/recovery.csv")
    assert scores.set_index("parameter")["truth"].to_dict() == pytest.approx(truth)
    ranks = table(f"calibrate {DESIGN} {BRIEF} --replicates 2 --out c", "c/ranks.csv")
    assert ranks["parameter"].value_counts()[list(truth)].tolist() == [2] * len(truth)
    line = f"recover-models {DESIGN} --model guessing --replicates 1 --searches 4 --jobs 1"
    scores = table(line, "results/comparison.csv")
    assert scores["label"].value_counts().to_dict() == {"guessing": 2, model.label: 2}


@pytest.mark.system
def test_a_users_rule_reaches_worker_processes(run):
    shutil.copy(EXAMPLE, "mine.py")
    line = "compare data.csv --model mine.py:MyALCOVE --searches 4"
    done = aarm(*line.split(), "--jobs", "2", "--out", "workers")
    assert done.returncode == 0, done.stderr
    run(f"{line} --jobs 1")
    assert pd.read_csv("workers/comparison.csv").equals(pd.read_csv("results/comparison.csv"))


def test_a_comparison_names_a_mistake_and_a_parameter_that_two_classes_share(run):
    Path("mine.py").write_text(OWN.replace("fraction", "fractoin"))
    assert "mine.py, line 10: AttributeError" in run("compare data.csv --model mine.py:Coin")[1]
    said = run("compare data.csv --model lasso,sustain --memory both --fix eta=0.2 --method none")[
        1
    ]
    assert "AARM and SUSTAIN each have a parameter eta" in said
