"""The commands of the manual run as written, on files laid out as each program saves them."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bayes_aarm as ba

DOCS = Path(__file__).parents[3] / "docs"
CLEAN = pd.read_csv(Path(__file__).parent / "cases" / "stray_keys.clean.csv")
NAMED = CLEAN.rename(columns={"x1": "fins", "x2": "spots"})


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return [block.replace("\\\n", "").removeprefix("aarm ").strip() for block in blocks]


def psychopy():
    names = ["participant", "trials.thisN", "fins", "spots", "corrAns", "key_resp.keys"]
    trials = NAMED.fillna("None").set_axis(names, axis=1)
    welcome = pd.DataFrame({"participant": ["p01"], "go.keys": "space"})
    Path("psychopy").mkdir()
    pd.concat([welcome, trials]).assign(**{"": ""}).to_csv(
        "psychopy/p01.csv", index=False, encoding="utf-8-sig"
    )
    Path("psychopy/p01.psydat").touch()
    Path("psychopy/p01.log").touch()


def gorilla(name="gorilla.csv", screen="Screen Name", spreadsheet=""):
    """A trial has a row for each event. One that timed out has none with a response."""
    names = [spreadsheet + column for column in ("fins", "spots", "ANSWER")]
    names = ["Participant Private ID", "Trial Number", *names, "Response"]
    trials = NAMED.set_axis(names, axis=1).assign(**{screen: "classify"})
    crosses, limits = trials.assign(**{screen: "cross", "Response": ""}), trials.assign(Response="")
    rows = pd.concat([crosses, trials.dropna(), limits]).sort_index(kind="stable")
    assert len(trials.dropna()) < len(trials)
    Path(name).write_text(rows.to_csv(index=False) + "END OF FILE\n")


def builder2():
    gorilla("builder2.csv", "Screen", "Spreadsheet: ")


def eprime():
    names = ["Subject", "Trial", "fins", "spots", "Probe.CRESP", "Probe.RESP"]
    trials = NAMED.set_axis(names, axis=1).assign(Block=2 + CLEAN.index // 10)
    trials = trials.assign(**{"Trial": 1 + CLEAN.index % 10, "Procedure[Block]": "Learn"})
    practice = trials[:2].assign(**{"Block": 1, "Trial": "NULL", "Procedure[Block]": "Practice"})
    rows = pd.concat([practice, trials]).to_csv(sep="\t", index=False)
    Path("eprime.txt").write_text(f"C:\\data\\merged.emrg3\n{rows}", "utf-16")


def jspsych():
    events = [{"trial_type": "instructions", "view_history": [{"page_index": 0}]}]
    for row in NAMED.itertuples():
        picture, key = f"img/{row.fins}{row.spots}.png", {"A": "f", "B": "j"}.get(row.choice)
        events.append({"task": "classify", "stimulus": picture, "response": key})
        events[-1]["category"] = row.category
        events.append({"task": "feedback", "stimulus": "<p>Right,\nwell done</p>"})
    events = [each | {"trial_index": n, "subject_id": "p01"} for n, each in enumerate(events)]
    Path("jspsych.json").write_text(json.dumps(events))
    rows = [f"{fins}{spots}.png,{fins},{spots}\n" for fins in "01" for spots in "01"]
    Path("pictures.csv").write_text("".join(["file,fins,spots\n", *rows]))


def eyelink():
    trials = NAMED.rename(columns={"subject": "RECORDING_SESSION_LABEL", "trial": "TRIAL_INDEX"})
    areas = [trials.assign(IA_LABEL=f"{a}_IA", IA_FIXATION_COUNT=len(a)) for a in ("fins", "spots")]
    pd.concat(areas).sort_index().to_csv(
        "eyelink.xls", sep="\t", index=False, na_rep=".", encoding="utf-16"
    )
    return CLEAN.assign(fix1=4, fix2=5)


@pytest.mark.parametrize("export", [psychopy, gorilla, builder2, eprime, jspsych, eyelink])
def test_each_recipe(run, export):
    twin = export()
    recipes = commands("how-to/read-files.md")
    assert len(recipes) == 6
    (line,) = [each for each in recipes if each.startswith(f"check {export.__name__}")]
    status, said = run(f"{line} --save study.toml")
    assert status == 0, said
    subjects, clean = ba.read_trials("study.toml"), ba.read_trials(CLEAN if twin is None else twin)
    assert (subjects["p01"].fingerprint(), subjects.warnings) == (clean["p01"].fingerprint(), [])


def test_the_tutorials_export_is_read_as_a_plain_reading_of_it_gives(run):
    raw = pd.read_csv(shutil.copy(DOCS / "examples" / "export.csv", "."), keep_default_na=False)
    assert [run(line)[0] for line in commands("tutorial.md")[1:3]] == [2, 0]
    exported = ba.read_trials("study.toml")
    assert (len(exported), exported.warnings) == (8, [])
    for name, rows in raw[raw["phase"] == "learning"].groupby("participant"):
        data = exported[name]
        assert data.choice.tolist() == [
            {"f": 0, "j": 1, "None": -1}[k] for k in rows["answer.keys"]
        ]
        assert data.feedback.tolist() == (rows["label"] == "Wug").tolist()
        assert data.features[:, 0].tolist() == (rows["Colour"] == "red").tolist()
        assert data.fixations.tolist() == rows.filter(like="Looks").astype(int).values.tolist()
