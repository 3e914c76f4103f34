"""The tutorial's page and notebook agree, and a new run of the notebook says what they say."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tutorial


def test_the_notebook_and_the_page_have_the_same_text_commands_output_and_figures():
    page, book = tutorial.PAGE.read_text("utf-8"), tutorial.stored()
    outputs = tutorial.outputs_of(book)
    assert book == tutorial.notebook(page, outputs), "Run `make docs`."
    filled, figures = tutorial.filled(page, outputs)
    assert filled == page, "Output is not edited by hand. Run `make tutorial`."
    assert {f"figures/{path.name}" for path in tutorial.DOCS.glob("figures/*")} == figures.keys()
    assert all((tutorial.DOCS / name).read_bytes() == png for name, png in figures.items())


def verdicts(output):
    """Its words that the tutorial explains. Numbers differ between processors."""
    words = r"^Error|^Converged|\d+ of \d+ subjects converged|^[A-Z][A-Z ]+[A-Z]\b|Flagged: .*"
    return re.findall(words, "".join(output.get("text", ())), re.MULTILINE)


@pytest.mark.system
@pytest.mark.usefixtures("undrawn")
def test_the_notebook_runs_and_finds_what_the_text_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tutorial.DOCS / "examples" / "export.csv", ".")
    book = tutorial.stored()
    statuses, outputs = zip(*map(tutorial.run, tutorial.code(book["cells"])), strict=True)
    assert (statuses[0], set(statuses[1:])) == (2, {0}), outputs
    stored = tutorial.outputs_of(book)
    assert list(outputs[:2]) == stored[:2], "Run `make tutorial`."
    assert list(map(verdicts, outputs)) == list(map(verdicts, stored)), "Run `make tutorial`."

    assert "attention_share[Colour]" in pd.read_csv("fit/predictions.csv")
    flagged = pd.read_csv("fit/adequacy.csv").query("flagged")
    assert (set(flagged["check"]), "P03" in set(flagged["subject"])) == ({"chance"}, True)
    plain, steady = (
        pd.read_csv(f"{folder}/adequacy.csv").query("check == 'dispersion'")
        for folder in ("independent", "fit")
    )
    assert plain["flagged"].tolist() == [True]
    assert (plain["expected"] - plain["observed"]).min() > 0.2
    assert (steady["expected"] - steady["observed"]).abs().max() < 0.15
    *close, last = pd.read_csv("comparison/ranking.csv").itertuples()
    assert (last.model, last.delta_aic > 3 * last.delta_se) == ("gcm", True)
    assert [(row.model, row.contender) for row in close] == [
        ("alcove", True),
        ("unconstrained", True),
    ]
    assert close[1].bic < close[0].bic
    (effect,) = pd.read_csv("group/contrasts.csv").itertuples()
    assert np.exp([effect.hdi_low, effect.mean, effect.hdi_high]) == pytest.approx(
        [2.5, 6, 14], rel=0.2
    )
    assert pd.read_csv("group/summary.csv")["p_learner"].min() > 0.5
