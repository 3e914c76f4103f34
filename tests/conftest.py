import shlex
import sys

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from tests.support import learner

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but saved blank. Drawing is most of the time of a small run."""
    monkeypatch.setattr("bayes_aarm.plots.style.as_pdf", lambda figure: b"")
    monkeypatch.setattr("bayes_aarm.plots.style.pixels", lambda figure: Image.new("RGB", (1, 1)))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in a folder that holds data.csv."""
    from aarm_cli.main import main

    monkeypatch.chdir(tmp_path)
    pd.concat([learner(name).to_frame() for name in ("a", "b")]).to_csv("data.csv", index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["aarm", *shlex.split(line)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code, "".join(capsys.readouterr())

    return run
