"""Nothing stale is reused, and nothing finished is lost."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
import recovery
from aarm_cli.progress import Display
from tests.support import AARM, SMALL, aarm, learner

pytestmark = pytest.mark.usefixtures("undrawn")
MODEL = "--model unconstrained --memory none"
QUICK = f"{MODEL} --sampler de --iterations 200 --jobs 1"
FIT = f"fit data.csv {QUICK} --figures none"


@pytest.fixture
def interrupted(run, monkeypatch):
    """Runs a command line, with Ctrl-C once its first job is done."""

    def stop(self, snapshot):
        if self._done:
            raise KeyboardInterrupt

    def interrupted(line):
        with monkeypatch.context() as patch:
            patch.setattr(Display, "sampling", stop)
            assert run(line)[0] == 130

    return interrupted


@pytest.mark.parametrize("flag", ["--overwrite", ""])
@pytest.mark.system
def test_an_interrupted_overwrite_resumes_with_or_without_the_flag(run, interrupted, flag):
    for name in "ab":
        ba.fit(
            SMALL,
            learner(name),
            sampler=ba.DEMCMC(iterations=20, burn_in=5),
            path=f"results/draws/{name}.h5",
        )
    interrupted(f"{FIT} --seed 1 --overwrite")
    finished = Path("results/draws/a.h5").stat().st_mtime_ns
    assert run(f"{FIT} --seed 1 {flag}")[0] == 0
    assert Path("results/draws/a.h5").stat().st_mtime_ns == finished
    assert ba.load_fit("results/draws/b.h5").seed == 1
    if flag:  # Once it has ended, the flag starts afresh again.
        assert run(f"{FIT} --seed 1 --overwrite --subject a")[0] == 0
        assert Path("results/draws/a.h5").stat().st_mtime_ns != finished


def test_more_iterations_extend_a_run_as_its_verdict_advises(run):
    line = f"fit data.csv --subject a {MODEL} --sampler de --figures none"
    assert "--iterations" in run(f"{line} --iterations 200")[1]
    first = ba.load_fit("results/draws/a.h5").draws["theta"]
    assert run(f"{line} --iterations 400")[0] == 0
    longer = ba.load_fit("results/draws/a.h5").draws["theta"]
    assert longer.shape == (19, 350)
    assert np.array_equal(longer[:, :150], first)
    assert "burn_in 50, not 60" in run(f"{line} --iterations 400 --burn-in 60")[1]


def test_renamed_features_relabel_the_estimates_and_a_damaged_polish_is_redone(run):
    line = f"compare data.csv {MODEL} --model lasso --subject a --searches 4 --jobs 1"
    line += " --no-fixations --features"
    run(f"{line} x1,x2,x3")
    before = pd.read_csv("results/estimates.csv")
    pd.read_csv("data.csv").rename(columns={"x1": "x2", "x2": "x1"}).to_csv("data.csv", index=False)
    Path("results/polished/a.json").write_text("{")
    assert run(f"{line} x2,x1,x3")[0] == 0
    after = pd.read_csv("results/estimates.csv")
    assert after["alpha0[x2]"].equals(before["alpha0[x1]"])
    assert not after["alpha0[x2]"].equals(before["alpha0[x2]"])


def test_a_prior_that_frees_a_parameter_has_it_searched(run):
    run(f"compare data.csv {MODEL} --subject a --searches 4 --prior 'delta=normal(0,1)' --jobs 1")
    (estimates,) = pd.read_csv("results/estimates.csv").to_dict("records")
    (scores,) = pd.read_csv("results/comparison.csv").to_dict("records")
    names = [
        "theta",
        "gamma0",
        "delta",
        "nu",
        "gaze_perseveration",
        *(f"alpha0[x{j}]" for j in (1, 2, 3)),
    ]
    values = {name: estimates[name] for name in names[:5]}
    values["alpha0"] = [estimates[name] for name in names[5:]]
    model = ba.AARM("unconstrained", "none", priors={"delta": "normal(0, 1)"})
    assert (scores["n_parameters"], estimates["delta"] != 1) == (len(names), True)
    assert scores["log_likelihood"] == pytest.approx(model.log_likelihood(values, learner("a")))


def test_the_report_of_an_interrupted_study_is_its_own_and_says_what_is_missing(run, interrupted):
    interrupted(f"recover --design shepard-1 --trials 16 --replicates 3 {QUICK}")
    status, said = run("report results --jobs 1")
    assert (status, "1 of 3" in said or "0 of 3" in said, said.count("not finished")) == (
        1,
        True,
        2,
    )
    assert set(pd.read_csv("results/recovery.csv")["replicate"]) == {1}
    assert not Path("results/convergence.csv").exists()
    assert not Path("results/draws/replicate-3.h5").exists()


@pytest.mark.system
def test_the_report_of_an_interrupted_fit_counts_those_not_begun(run, interrupted):
    interrupted(FIT)
    Path("results/draws/b.h5").unlink()
    status, said = run("report results --jobs 1 --figures none")
    assert (status, "of 2 subjects" in said) == (1, True)


def test_a_study_from_python_is_reported_from_its_record(run):
    truths = recovery.Truths(
        {"theta": np.float64(1)}, {"gamma0": (0.1, 1)}, pd.DataFrame({"alpha0": [0.3, 0.1 + 0.2]})
    )
    sampler = ba.DEMCMC(iterations=60, burn_in=20)
    design = ba.Design(learner(), 16)
    recovery.recover_many(SMALL, 2, truths, design, "study", sampler=sampler, workers=ba.Workers(1))
    table = Path("study/recovery.csv").read_bytes()
    Path("study/recovery.csv").unlink()
    assert run("report study --jobs 1")[0] == 0
    assert Path("study/recovery.csv").read_bytes() == table
    record = json.loads(Path("study/study.json").read_text())
    record["result"]["arguments"]["sampler"]["object"][0] = "Popen"
    Path("study/study.json").write_text(json.dumps(record))
    assert run("report study") == (
        2,
        "Error: study.json is damaged. Run the study again to write it anew.\n",
    )


@pytest.mark.system
@pytest.mark.parametrize("module", ["typer", "numpy", "pandas", "numba"])
def test_ctrl_c_during_start_up_is_no_traceback(run, module):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with subprocess.Popen(
        [*AARM, "fit", "data.csv"], env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if f" {module}." in line)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert (process.returncode, "Traceback" in said, "Interrupted" in said) == (130, False, True)


@pytest.mark.system
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_workers_stop_quietly_with_their_run(run, how):
    import psutil

    line = f"fit data.csv {MODEL} --sampler de --iterations 10000000 --thin 1000 --jobs 2"
    with subprocess.Popen(
        [*AARM, *line.split()], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        deadline = time.monotonic() + 240

        def workers():
            children = psutil.Process(process.pid).children()
            return [child for child in children if "popen_loky" in " ".join(child.cmdline())]

        # Ctrl-C reaches workers as they start. A kill comes once they hold their locks.
        while time.monotonic() < deadline and (
            len(workers()) < 2
            or (how == signal.SIGKILL and not Path("results/draws/a.h5").exists())
        ):
            time.sleep(0.05)
        time.sleep(0.2)
        started = workers()
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        said = process.communicate(timeout=60)[1]  # It ends when the last worker has gone.
    assert (len(started), "Traceback" in said) == (2, False), said


@pytest.mark.system
def test_a_cache_folder_that_cannot_be_written_does_not_stop_a_run(run):
    Path("blocked").touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("blocked/cache").absolute())}
    done = aarm(*FIT.split(), "--subject", "a", env=environment)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
