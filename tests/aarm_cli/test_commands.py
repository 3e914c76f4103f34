import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import bayes_aarm as ba
from aarm_cli.commands import app
from samplers.analysis import arviz_calls
from tests.support import AARM, aarm

ROOT = Path(__file__).parents[2]
QUICK = "--model unconstrained --memory none --sampler de --iterations 200 --jobs 1"


@pytest.mark.usefixtures("undrawn")
def test_not_converging_is_loud_but_fails_only_under_strict(run):
    status, said = run(f"fit data.csv --subject a {QUICK}")
    assert (status, "NOT CONVERGED" in said) == (0, True)
    assert "NOT CONVERGED" in Path("results/report.html").read_text()
    assert run(f"fit data.csv --subject b {QUICK} --strict")[0] == 1
    summary = pd.read_csv("results/summary.csv")
    assert (
        " ".join(summary.columns[:11])
        == "subject parameter mean sd hdi_low hdi_high mcse_mean r_hat ess_bulk ess_tail converged"
    )
    assert set(summary["subject"]) == {"a", "b"}
    shutil.rmtree("results/figures")
    assert run("report results --jobs 1")[0] == 0
    assert pd.read_csv("results/summary.csv").equals(summary)
    assert Path("results/figures/a/corner.pdf").exists()


@pytest.mark.usefixtures("undrawn")
@pytest.mark.system
def test_a_report_takes_in_earlier_subjects_only_if_they_were_read_alike(run):
    def reported():
        return set(pd.read_csv("results/summary.csv")["subject"])

    run(f"fit data.csv --subject a {QUICK}")
    said = run(f"fit data.csv --subject b --no-fixations {QUICK}")[1]
    assert (reported(), "read differently: a.h5" in said) == ({"b"}, True)
    Path("results/draws/newest.h5").write_text("damaged")
    said = run("report results --jobs 1")[1]
    assert (reported(), "not all modelled alike" in said) == ({"a", "b"}, True)
    assert "For subject b, the model was instead" in Path("results/report.html").read_text()
    pd.read_csv("data.csv").query("subject == 'a'").to_csv("data.csv", index=False)
    said = run(f"fit data.csv {QUICK}")[1]
    assert (reported(), "not in these data" in said) == ({"a"}, True)
    assert not Path("results/figures/group.forest.png").exists()


def test_results_never_replace_the_data(run):
    before = Path("data.csv").rename("summary.csv").read_bytes()
    assert run(f"fit summary.csv --out . {QUICK}")[0] == 2
    assert Path("summary.csv").read_bytes() == before


def test_a_simulation_spares_a_file_that_has_the_name_of_its_truths(run):
    Path("mine.truth.csv").write_text("theta\n1\n")
    assert run("simulate --truths mine.truth.csv --trials 8 --out mine.csv")[0] == 2
    assert Path("mine.truth.csv").read_text() == "theta\n1\n"


def test_a_true_value_that_overrules_a_fixed_one_is_pointed_out(run):
    assert "although" in run("simulate --trials 8 --truth theta=1 --fix theta=2")[1]
    assert "although" not in run("simulate --trials 8 --truth theta=1 --fix theta=1")[1]


@pytest.mark.system
def test_the_papers_protocol_starts_at_the_truth(run):
    assert run("recover --paper --trials 16 --truth theta=1.5")[0] == 0
    fit = ba.load_fit("results/draws/simulated.h5")
    assert fit.draws["theta"].shape == (19, 3700)
    assert np.exp(fit.sampler.start[0]) == pytest.approx(1.5)
    assert fit.model.prior_set == "paper"
    scores = pd.read_csv("results/recovery.csv")
    assert scores["covered"].equals(scores["truth"].between(scores["hdi_low"], scores["hdi_high"]))
    assert {"corner.png", "corner.pdf", "stimuli.png", "behaviour.pdf"} <= set(
        os.listdir("results")
    )
    Path("results/recovery.csv").unlink()
    shutil.move("results", "moved")
    assert run("report moved")[0] == 0
    assert pd.read_csv("moved/recovery.csv").equals(scores)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit missing.csv", "does not exist"),
        ("fit data.csv --subject z", "Unknown subject 'z'"),
        ("fit data.csv --model adaptive-gain", "no column 'a_1'"),
        ("fit data.csv --ranking pairwise", "does not apply"),
        ("fit data.csv --iterations 10", "--iterations does not apply to the tempered"),
        ("fit . --out .", "mixed up with the data"),
        ("recover --replicates 2 --fix eta=0.5 --range eta=0.1:0.9", "no range"),
        ("fit data.csv --sampler de --chains 5", "at least 22 chains"),
        ("fit data.csv --fix eta=0,5", "one number"),
        ("fit data.csv --prior theta", "NAME=VALUE"),
        ("fit data.csv --seed -1", "seed"),
        ("fit data.csv --jobs 0", "jobs"),
        ("fit data.csv --budget nan", "budget"),
        ("fit data.csv --out data.csv", "output folder"),
        ("simulate --out data.csv", "--overwrite"),
        ("simulate --design nowhere", "neither a file nor"),
        ("recover --truth gamma=1", "Did you mean 'gamma0'"),
        ("recover --trials 10,20", "--replicates"),
        ("recover --replicates 2 --range theta=2:1", "LOW:HIGH"),
        ("recover --replicates 0", "replicates"),
        ("compare data.csv --method waic", "Unknown method"),
        ("compare data.csv --fix gama0=1", "None of the models"),
        ("compare data.csv --observed choices", "Only --method loo"),
        ("decoy-map data.csv --model lasso", "decoy choices"),
        ("report .", "no draws"),
        ("fit data.csv --sampler de --iterations 5", "Raise --iterations"),
        ("fit data.csv --sampler emcee --thin 1000", "Raise --iterations"),
        ("recover --sampler de --iterations 5", "Raise --iterations"),
        ("compare data.csv --method loo --sampler de --iterations 5", "Raise --iterations"),
        ("fit data.csv --prior 'theta=normal(0,1e-300)'", "--fix"),
        ("fit data.csv --prior 'theta=normal(1e300,1)'", "too extreme"),
        ("fit '~nobody-here/x.csv'", "does not exist"),
        ("fit data.csv --column choice=category", "both"),
        ("fit data.csv --features x1,x2,choice", "both"),
        ("fit data.csv --model nowhere.py:Mine", "does not exist"),
    ],
)
def test_bad_input_stops_before_any_work(run, line, message):
    status, said = run(line)
    assert (status, message in said) == (2, True), said
    assert not list(Path().glob("**/*.h5"))


@pytest.mark.usefixtures("undrawn")
@pytest.mark.system
def test_the_decoy_family_needs_no_more_than_its_name(run):
    assert run("simulate --model adaptive-gain --trials 200 --out decoy.csv")[0] == 0
    assert "rankings" in run("check decoy.csv")[1]
    status, said = run("fit decoy.csv --model adaptive-gain --prior 'tau=normal(-2,1)' --fix w=0.5")
    assert (status, "Converged:" in said) == (0, True)
    assert run("recover --model recurrent --trials 200 --out recovered")[0] == 0
    scores = pd.read_csv("recovered/recovery.csv").set_index("parameter")
    assert scores["truth"].to_dict() == {"w": 0.5, "tau": 0.1, "c1": 0, "c2": 0}
    assert scores["z"].abs().max() < 4
    assert scores.loc["w", "contraction"] > 0.9
    assert run("compare decoy.csv --method cv --searches 4 --jobs 1 --out c")[0] == 0
    assert len(pd.read_csv("c/comparison.csv")) == 6


@pytest.mark.system
def test_the_example_of_an_own_model(tmp_path):
    (tmp_path / "example.py").write_text((ROOT / "docs" / "examples" / "own_model.py").read_text())
    said = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert said.count("Converged") == 2
    assert "StaticExemplar" in set(
        pd.read_csv(tmp_path / "results/comparison/comparison.csv")["model"]
    )


@pytest.mark.system
@pytest.mark.usefixtures("undrawn")
def test_a_killed_run_resumes_to_the_unbroken_draws_and_a_second_run_is_refused(run):
    line = (
        "fit data.csv --subject a --model unconstrained --memory none --sampler de "
        "--burn-in 100 --thin 20 --figures none --iterations"
    )
    path, deadline = Path("results/draws/a.h5"), time.monotonic() + 120
    endless = "100000000"
    with subprocess.Popen([*AARM, *line.split(), endless], stderr=subprocess.DEVNULL) as process:
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        status, said = run(f"{line} {endless}")
        process.kill()
    assert (status, "Another run" in said) == (2, True)
    assert arviz_calls.load().from_netcdf(path).posterior["theta"].size > 0
    stopped = ba.load_fit(path)
    assert not stopped.snapshot.finished
    assert run(f"{line} {stopped.snapshot.facts['iterations'] + 200}")[0] == 0
    resumed = ba.load_fit(path)
    unbroken = ba.fit(resumed.model, resumed.data, sampler=resumed.sampler)
    assert np.array_equal(resumed.points(), unbroken.points())


@pytest.mark.parametrize("command", ["", *typer.main.get_command(app).commands])
def test_help_shows_no_type_for_an_option(run, command):
    status, said = run(f"{command} --help")
    assert (status, "--help" in said) == (0, True)
    assert not re.search(r"<(bool|str|int|float|list)", said)


def test_slow_libraries_load_only_when_they_are_needed(tmp_path):
    imported = aarm("fit", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "--subject" in re.sub(r"\x1b\[[0-9;]*m", "", imported.stdout)
    assert not re.search(r"\| +(numba|arviz|numpy)$", imported.stderr, re.MULTILINE)
    # A user's own recovery.py must not be mistaken for our package of that name.
    (tmp_path / "recovery.py").write_text(
        "import sys, bayes_aarm as ba\nba.read_trials\nprint('numba' in sys.modules)\n"
        "ba.AARM(), ba.fit, ba.compare\nprint('arviz' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "recovery.py"], cwd=tmp_path, text=True)
        == "False\nFalse\n"
    )


@pytest.mark.system
def test_only_the_first_run_compiles_even_where_the_package_cannot_be_written(tmp_path):
    for package in ("bayes_aarm", "samplers"):
        shutil.copytree(
            ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # A file in the cache's place stops even root.
    program = "import bayes_aarm as ba; print(ba.__file__); ba.simulate(ba.AARM())"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", program],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        for _ in range(2)
    )
    assert str(tmp_path) in first.stdout
    assert ("Compiling" in first.stderr, second.stderr) == (True, "")
