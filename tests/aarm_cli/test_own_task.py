"""The documented bandit, a task from outside the package, through the commands."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("undrawn")]
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "bandit.py"
MODEL = "--model bandit.py:RescorlaWagner"
TRUTH = {"rate": 0.6, "beta": 6}
TRUE = " ".join(f"--truth {name}={value}" for name, value in TRUTH.items())


@pytest.fixture
def succeeds(run):
    def succeeds(line):
        status, said = run(f"{line} {MODEL}")
        assert status == 0, said
        return said

    shutil.copy(EXAMPLE, ".")
    succeeds(f"simulate {TRUE} --subjects 3 --out pulls.csv")
    return succeeds


def test_a_file_is_checked_saved_as_a_study_and_fitted(succeeds, run):
    pulls = pd.read_csv("pulls.csv").rename(columns={"choice": "key"})
    pulls.replace({"left": "f"}).to_csv("raw.csv", index=False)
    assert "Expected one of left, right" in run(f"check raw.csv --column choice=key {MODEL}")[1]
    said = succeeds("check raw.csv --column choice=key --recode f=left --save study.toml")
    assert "3 subjects, 480 trials" in said
    said = succeeds("fit study.toml --subject s1 --jobs 1 --strict --figures none")
    assert "POOR FIT" not in said
    summary = pd.read_csv("results/summary.csv").set_index("parameter")
    assert ((summary["mean"] - pd.Series(TRUTH)).abs() < 3 * summary["sd"]).all()
    assert summary.loc["rate", "sd"] < 0.15  # The prior's is 0.23.
    succeeds("report results --jobs 1")
    succeeds("export results")


def test_a_group_is_fitted(succeeds):
    succeeds("fit-group pulls.csv --jobs 1 --budget 1 --shared beta")
    people = pd.read_csv("results/summary.csv").query("parameter == 'rate'")
    assert people["mean"].tolist() == pytest.approx([TRUTH["rate"]] * 3, abs=0.2)


def test_the_model_that_made_the_data_wins(succeeds):
    succeeds("compare pulls.csv --model bandit.py:WinStayLoseShift --searches 4 --jobs 1")
    best, other = pd.read_csv("results/ranking.csv").itertuples()
    assert (best.model, other.delta_aic > 10) == ("RescorlaWagner", True)


def test_its_parameters_are_recovered_on_its_own_design(succeeds, run):
    Path("reversals").mkdir()  # A folder of the design's name is not taken for data.
    succeeds(f"recover {TRUE} --design reversals --jobs 1 --out reversals")
    scores = pd.read_csv("reversals/recovery.csv").set_index("parameter")
    assert scores["truth"].to_dict() == TRUTH
    assert scores["z"].abs().max() < 3
    status, said = run(f"recover --design shepard-1 {MODEL}")
    assert (status, "reversals" in said) == (2, True), said
