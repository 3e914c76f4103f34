"""`--scheduler` through the command, with a scheduler and workers in processes of their own."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
import samplers

pytestmark = pytest.mark.system
MODEL = "--model unconstrained --memory none --shared-alpha0"
BRIEF = "--sampler de --iterations 100"
DESIGN = "--design shepard-1 --trials 16"
SHORT_SLICES = (
    "from aarm_cli.main import main; from bayes_aarm.studies import cluster; "
    "cluster._FIRST_SLICE = cluster._LONGEST_SLICE = 0.5; main()"
)
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "my_alcove.py"


class Cluster:
    """On loopback. Its folder is not the study's."""

    def __init__(self, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address, self.folder, self.processes = f"tcp://127.0.0.1:{port}", folder, []
        self.scheduler = self._start("scheduler", "--port", str(port))
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)

    def _start(self, *words, **environment):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.processes.append(
            subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *local],
                cwd=self.folder,
                env=os.environ | environment,
                stderr=subprocess.DEVNULL,
            )
        )
        return self.processes[-1]

    def worker(self, **environment):
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny", **environment)

    def command(self, line):
        words = [sys.executable, "-c", SHORT_SLICES, *line.split(), "--scheduler", self.address]
        self.processes.append(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
        return self.processes[-1]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(run, tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("elsewhere"))
    yield started
    for process in started.processes:
        process.kill()
        process.communicate()


@pytest.mark.usefixtures("undrawn")
def test_every_command_gives_the_local_results(cluster, run):
    cluster.worker()
    run("simulate --model adaptive-gain --trials 100 --subjects 2 --out decoy.csv")
    shutil.copy(EXAMPLE, "mine.py")
    studies = {
        f"fit data.csv --subject a --model mine.py:MyALCOVE {BRIEF} --figures none": "summary",
        f"compare data.csv {MODEL} --model lasso --searches 4": "comparison",
        f"recover {DESIGN} {MODEL} {BRIEF}": "recovery",
        f"calibrate {DESIGN} {MODEL} {BRIEF} --replicates 2": "ranks",
        f"recover-models {DESIGN} {MODEL} --model lasso --searches 4 --replicates 1": "comparison",
        "decoy-map decoy.csv": "effects",
    }
    for n, (line, table) in enumerate(studies.items()):
        status, said = run(f"{line} --out remote{n} --scheduler {cluster.address}")
        assert (status, "Traceback" in said) == (0, False), said
        assert run(f"{line} --out local{n} --jobs 1")[0] == 0
        pd.testing.assert_frame_equal(
            *(pd.read_csv(f"{d}{n}/{table}.csv") for d in ("remote", "local"))
        )
    Path("remote2/recovery.csv").unlink()
    assert run(f"report remote2 --scheduler {cluster.address}")[0] == 0
    assert pd.read_csv("remote2/recovery.csv").equals(pd.read_csv("local2/recovery.csv"))


def test_checkpoints_outlive_a_worker_and_the_scheduler(cluster):
    line = f"fit data.csv --subject a {MODEL} --sampler de --burn-in 100 --thin 20"
    process, path = cluster.command(f"{line} --iterations 100000000"), Path("results/draws/a.h5")
    assert any("no workers" in said for said in process.stderr)
    worker = cluster.worker()
    wait_until(path.exists)
    worker.kill()  # As at its wall time.
    assert any("no workers" in said for said in process.stderr)
    first = ba.load_fit(path).snapshot.evaluations
    cluster.worker()
    wait_until(lambda: ba.load_fit(path).snapshot.evaluations > first)
    cluster.scheduler.kill()
    said = process.communicate(timeout=120)[1]
    assert (process.returncode, "scheduler was lost" in said, "Traceback" in said) == (
        1,
        True,
        False,
    ), said

    stopped = ba.load_fit(path)
    sampler = ba.DEMCMC(iterations=stopped.snapshot.facts["iterations"] + 200, burn_in=100, thin=20)
    resumed, unbroken = (
        ba.fit(stopped.model, stopped.data, sampler=sampler, path=p) for p in (path, None)
    )
    assert np.array_equal(resumed.points(), unbroken.points())


def test_a_worker_with_other_code_is_refused(cluster, tmp_path):
    for package in (ba, samplers):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package.__path__[0], tmp_path / "other" / package.__name__, ignore=ignore)
    (tmp_path / "other" / "bayes_aarm" / "studies" / "cluster.py").unlink()
    cluster.worker(PYTHONPATH=str(tmp_path / "other"))
    process = cluster.command(f"fit data.csv {MODEL} {BRIEF}")
    said = process.communicate(timeout=120)[1]
    assert (process.returncode, "Install the same everywhere" in said) == (2, True), said
    assert not list(Path().glob("results/draws/*"))
