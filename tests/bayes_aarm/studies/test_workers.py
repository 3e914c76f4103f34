import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
import recovery
from bayes_aarm.core.files import file_stems, write_csv
from bayes_aarm.studies.jobs import Job
from bayes_aarm.studies.workers import Progress
from tests.support import SMALL, learner

QUICK = ba.DEMCMC(iterations=300, burn_in=100)


def test_a_failed_or_crashed_task_leaves_the_rest_to_finish(tmp_path):
    def work(n, place):
        if n == 1:
            raise ValueError("no good")
        if n == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return n, place.threads

    outcomes = {
        name: rest
        for name, *rest in ba.Workers(2).run(
            (Job(str(n), partial(work, n)) for n in range(5)), 5, tmp_path
        )
    }
    assert outcomes.pop("1") == [None, "ValueError: no good"]
    assert "died" in outcomes.pop("2")[1]
    assert outcomes == {str(n): [(n, 1), None] for n in (0, 3, 4)}


@pytest.mark.system
def test_hostile_ids_stay_text_and_draws_do_not_depend_on_the_company(tmp_path):
    names = ["<b>x</b>", "../x", "=1+1", "$a^$"]
    subjects = {name: learner(name) for name in names}
    results = ba.fit_all(SMALL, subjects, tmp_path / "out", sampler=QUICK, workers=ba.Workers(2))
    page = (tmp_path / "out" / "report.html").read_text()
    assert not results.failed
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert "<b>" not in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "'=1+1" in set(pd.read_csv(tmp_path / "out" / "summary.csv")["subject"])
    alone = ba.fit(SMALL, subjects["../x"], sampler=QUICK)
    assert np.array_equal(
        ba.load_fit(tmp_path / "out" / "draws" / f"{file_stems(names)['../x']}.h5").points(),
        alone.points(),
    )


def test_file_names_are_distinct_even_without_letter_case(tmp_path):
    stems = file_stems(["a", "A", "S1", "con", "a b", "a_b", "é", "è", "x" * 300, "."])
    assert len({stem.lower() for stem in stems.values()}) == 10
    assert (stems["S1"], stems["a_b"]) == ("S1", "a_b")
    assert max(map(len, stems.values())) < 80
    write_csv(pd.DataFrame({"@x": ["-1", "-a", "+1+1"], "y": -1.5}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'@x,y\n-1,-1.5\n'-a,-1.5\n'+1+1,-1.5\n"


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback. The workers' folder is not the study's."""
    from distributed import Client

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, elsewhere = f"tcp://127.0.0.1:{port}", tmp_path / "elsewhere"
    elsewhere.mkdir()
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["scheduler", "--port", str(port)],
        *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2,
    ]
    running = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *common],
            cwd=elsewhere,
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, running[1]
    finally:
        for process in running:
            process.kill()
            process.wait()


@pytest.mark.system
def test_a_cluster_that_loses_a_worker_gives_the_local_results(cluster, tmp_path):
    client, victim = cluster

    class Saboteur(Progress):
        def done(self, outcome):
            time.sleep(0.1)
            victim.kill()

    def study(out, workers):
        return recovery.recover_many(
            SMALL,
            8,
            design=ba.Design("shepard-1", 16, 2),
            out=tmp_path / out,
            sampler=QUICK,
            workers=workers,
        )

    remote = study("remote", ba.Workers(client=client, progress=Saboteur()))
    assert len(client.nthreads()) == 1
    assert not remote.failed
    assert len(list(tmp_path.glob("remote/draws/*.h5"))) == 8
    pd.testing.assert_frame_equal(
        remote.tables["recovery"], study("local", ba.Workers(1)).tables["recovery"]
    )
