"""A study file stands for its flags, in every command and in Python."""

import re
import tomllib
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import typer

import bayes_aarm as ba
import recovery
from bayes_aarm.core.model import model_settings

RAW = """Who,Site,"Hue, rated",Size,Answer,Key,Phase,Age,LooksHue,LooksSize
1,a,0,1,A,f,learn,20,1,2
1,a,1,0,B,j,learn,20,0,3
1,a,1,1,B,-9,learn,20,2,2
1,a,0,0,A,j,test,20,1,1
1,a,0,0,A,j,practice,20,1,1
1,b,0,1,A,f,learn,30,1,0
1,b,1,0,B,late,learn,30,4,0
1,b,1,0,B,j,learn,30,4,1
2,b,1,0,B,,learn,40,,
"""
FLAGS = (
    "--column subject=Site --column subject=Who --column category=Answer --column choice=Key "
    "--features Size --fixations LooksSize --recode f=A --recode j=B --missing -9 "
    "--no-response late --where Phase!=practice --no-feedback Phase=test --exclude b-2"
)
BUILT_ONCE = cache(typer.main.get_command)


class Asked(Exception):
    """Stands in for a study, and holds what it was given."""


@pytest.fixture
def study(run, monkeypatch):
    """Saves lab/study.toml. Calling it adds lines to that."""
    monkeypatch.setattr(typer.main, "get_command", BUILT_ONCE)
    Path("raw.csv").write_text(RAW)
    assert run(f"check raw.csv {FLAGS} --save lab/study.toml")[0] == 0
    saved = Path("lab/study.toml").read_text()
    return lambda *lines: Path("lab/study.toml").write_text(saved + "\n".join(lines))


@pytest.fixture
def asked(run, monkeypatch):
    """The arguments with which a command line calls its study."""

    def stop(*first, **named):
        raise Asked(first, named)

    for name in ("fit_all", "compare", "fit_group", "compare_groups"):
        monkeypatch.setattr(ba, name, stop)
    monkeypatch.setattr(recovery, "power", stop)

    def asked(line):
        with pytest.raises(Asked) as caught:
            run(f"{line} --jobs 1")
        return caught.value.args

    return asked


def prints(subjects):
    return {name: data.fingerprint() for name, data in subjects.items()}


def test_it_gives_the_data_of_its_flags_from_any_folder(study, asked, monkeypatch):
    (_, flagged), _ = asked(f"fit raw.csv {FLAGS}")
    assert list(flagged) == ["a-1", "b-1"]
    assert tomllib.loads(Path("lab/study.toml").read_text())["data"] == "../raw.csv"
    assert prints(asked("fit lab/study.toml")[0][1]) == prints(flagged)
    monkeypatch.chdir("lab")
    assert prints(ba.read_trials("study.toml")) == prints(flagged)
    assert prints(ba.read_study("study.toml").subjects) == prints(flagged)


def test_it_holds_the_analysis(study, asked):
    study(
        'model = "lasso"\nmemory = "none"\nseed = 7\nshared = "beta"\nfree = ["nu"]',
        'correlated = ["gamma0", "theta"]\nhyperpriors.sd = "halfcauchy(1)"',
        '[priors]\ntheta = "normal(0, 0.5)"\n[fixed]\nlambda = 0.2\n[effects]\ngamma0 = "Age"',
    )
    wanted = ba.AARM(
        "lasso", "none", free=["nu"], priors={"theta": "normal(0, 0.5)"}, fixed={"lambda": 0.2}
    )
    (model, people), named = asked("fit-group lab/study.toml")
    described = ba.read_study("lab/study.toml")
    assert model_settings(model) == model_settings(described.model) == model_settings(wanted)
    assert (named["seed"], described.seed, named["shared"]) == (7, 7, ["beta"])
    assert named["correlated"] == [["gamma0", "theta"]]
    assert named["effects"] == described.group["effects"] == {"gamma0": "Age"}
    assert named["hyperpriors"] == described.group["hyperpriors"] == {"sd": "halfcauchy(1)"}
    for subjects in (people, described.subjects):
        assert subjects["b-1"].predictors["Age"].tolist() == [30] * 3
    assert asked("compare-groups lab/study.toml")[1]["effects"] == [{}, {"gamma0": "Age"}]
    (model, _, design), _ = asked("power --design lab/study.toml --effect theta=1")
    assert model_settings(model) == model_settings(wanted)
    assert design.source.fingerprint() == people["a-1"].fingerprint()


def test_a_flag_overrides_it(study, asked, run):
    study('seed = 7\nmemory = "none"\npriors.theta = "normal(0, 2)"\nfixed = {beta=1, gamma0=2}')
    line = (
        "--seed 0 --prior 'beta=normal(0,3)' --no-fixations --column condition=Site --exclude b-1"
    )
    (model, subjects), named = asked(f"fit lab/study.toml {line}")
    priors = {"theta": "normal(0, 2)", "beta": "normal(0,3)"}
    wanted = ba.AARM(memory="none", priors=priors, fixed={"gamma0": 2})
    assert (named["seed"], model_settings(model)) == (0, model_settings(wanted))
    assert (list(subjects), subjects["a-1"].fixations) == (["a-1"], None)
    given = {"columns": {"condition": "Site"}, "exclude": ["b-1"], "fixations": []}
    assert prints(ba.read_trials("lab/study.toml", **given)) == prints(subjects)
    assert "override fixations" in run("check lab/study.toml --dwell LooksSize")[1]


def test_several_models_are_for_a_comparison(study, asked, run):
    study('model = ["lasso", "guessing"]\nmemory = "none"')
    assert len(asked("compare lab/study.toml")[0][0]) == 2
    assert "Choose it with --model" in run("fit lab/study.toml")[1]
    assert type(asked("fit lab/study.toml --model guessing")[0][0]) is ba.Guessing
    with pytest.raises(ba.InputError, match="lists lasso, guessing"):
        ba.read_study("lab/study.toml")


@pytest.mark.parametrize("named", ['"own.py:Own"', '"own.py,lasso"', '["lasso", "OWN.PY"]'])
def test_it_never_runs_code(study, asked, run, named):
    code = "import bayes_aarm as ba\nopen('ran', 'w').close()\nclass Own(ba.Guessing): pass\n"
    for folder in (".", "lab"):
        Path(folder, "own.py").write_text(code)
    study(f"model = {named}")
    for line in ("check", "fit", "compare", "simulate --design"):
        status, said = run(f"{line} lab/study.toml")
        assert (status, "never runs code" in said) == (2, True)
    with pytest.raises(ba.InputError, match="never runs code"):
        ba.read_study("lab/study.toml")
    assert type(ba.read_study("lab/study.toml", model=ba.Guessing).model) is ba.Guessing
    assert not Path("ran").exists()
    assert type(asked("fit lab/study.toml --model own.py:Own")[0][0]).__name__ == "Own"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('modle = "lasso"', "Did you mean 'model'"),
        ('model = "laso"', "Did you mean 'lasso'"),
        ("model = lasso", "not valid TOML"),
        ('seed = "one"', "expected seed = 1"),
        ("priors = 3", "expected priors = {"),
        ('[priors]\ntheta = "normal(0, 1)"\nmodel = "lasso"', "Move it above"),
        ('stimuli = "lost.csv"', "lost.csv, which does not exist"),
    ],
)
def test_what_is_wrong_in_it(study, run, lines, message):
    study(lines)
    status, said = run("check lab/study.toml")
    assert (status, message in said) == (2, True), said


def test_saving_loses_nothing(study, run):
    study('model = ["lasso", "gcm"]\npriors.theta = "normal(0, 2)"\n')
    before = Path("lab/study.toml").read_text()
    assert "--overwrite" in run(f"check raw.csv {FLAGS} --save lab/study.toml")[1]
    assert "ends in .toml" in run(f"check raw.csv {FLAGS} --save raw.csv --overwrite")[1]
    assert run("check raw.csv --save lab/study.toml --overwrite")[0] == 2
    assert (Path("lab/study.toml").read_text(), Path("raw.csv").read_text()) == (before, RAW)
    assert run("check lab/study.toml --no-fixations --save lab/study.toml --overwrite")[0] == 0
    after = tomllib.loads(Path("lab/study.toml").read_text())
    assert after == tomllib.loads(before) | {"fixations": []}


def test_as_notepad_saves_it_and_with_a_comma_in_a_name(study, asked):
    text = Path("lab/study.toml").read_text().replace('"Size"', '"Hue, rated"')
    Path("lab/study.toml").write_text(f'{text}subjects = "b-1"', "utf-8-sig", newline="\r\n")
    (data,) = asked("fit lab/study.toml")[0][1].values()
    assert (data.subject, data.feature_names) == ("b-1", ("Hue, rated",))


def test_decoy_choices_and_a_table_of_stimuli(run):
    Path("sets.csv").write_text("set,a_1,a_2,b_1,b_2,d_1,d_2\n1,8,200,3,100,6,400\n")
    Path("picks.csv").write_text("set,choice\n1,A\n1,C\n")
    flags = "--stimuli sets.csv --column stimulus=set --recode C=d --less-is-better 2"
    assert run(f"check picks.csv {flags} --save deep/er/study.toml")[0] == 0
    data = ba.read_choices("deep/er/study.toml")["picks"]
    assert (data.choice.tolist(), data.options[0, :, 1].tolist()) == ([0, 2], [0.75, 1, 0.25])
    assert type(ba.read_study("deep/er/study.toml").model) is ba.Decoy
    with pytest.raises(ba.InputError, match="less_is_better, which this task does not take"):
        ba.read_trials("deep/er/study.toml")


@pytest.mark.system
@pytest.mark.usefixtures("undrawn")
def test_a_comparison_runs_from_it_and_its_report_has_the_warnings(study, run):
    study('model = "guessing"')
    status, said = run("compare lab/study.toml --where Age!=99 --searches 4 --jobs 1")
    assert status == 0, said
    assert pd.read_csv("results/comparison.csv")["model"].tolist() == ["guessing"] * 2
    assert "no row has" in said
    assert "no row has" in Path("results/report.html").read_text()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("where", "Age=20"),
        ("exclude", "b-1"),
        ("no_feedback", "LooksHue=2"),
        ("missing", "late"),
        ("no_response", "slow"),
        ("recode", "k=B"),
    ],
)
@pytest.mark.parametrize("tables", [False, True])
def test_rules_add_up(study, asked, run, key, value, tables):
    if tables:
        text = Path("lab/study.toml").read_text()
        text = re.sub(r"where = \[.*?\]", 'where.Phase = ["learn", "test"]', text, flags=re.S)
        text = re.sub(r"recode = \[.*?\]", 'recode = {f = "A", j = "B"}', text, flags=re.S)
        Path("lab/study.toml").write_text(text)
    flag = f"--{key.replace('_', '-')} {value}"
    wanted = prints(asked(f"fit raw.csv {FLAGS} {flag}")[0][1])
    assert prints(asked(f"fit lab/study.toml {flag}")[0][1]) == wanted
    assert prints(ba.read_trials("lab/study.toml", **{key: value})) == wanted
    status, said = run(f"check lab/study.toml {flag} --save again.toml")
    assert (status, "override" in said) == (0, False)
    assert prints(ba.read_study("again.toml").subjects) == wanted


def test_flags_only_narrow_its_subjects_and_add_to_what_is_free(study, asked, run):
    study('subjects = ["a-1", "b-1"]\nfree = ["nu"]')
    (model, subjects), _ = asked("fit lab/study.toml --exclude a-1 --free gaze_lag")
    assert list(subjects) == list(ba.read_trials("lab/study.toml", exclude="a-1")) == ["b-1"]
    assert model_settings(model) == model_settings(ba.AARM(free=["nu", "gaze_lag"]))
    study('subjects = ["a-1"]')
    for flag in ("--subject b-1", "--exclude a-1"):
        assert run(f"check lab/study.toml {flag}")[0] == 2


def test_reversed_attributes_add_up(run):
    Path("picks.csv").write_text("a_1,a_2,b_1,b_2,d_1,d_2,choice\n8,200,2,100,6,400,a\n")
    assert run("check picks.csv --less-is-better 2 --save s.toml")[0] == 0
    assert run("check s.toml --less-is-better 1 --save t.toml")[0] == 0
    for subjects in (ba.read_choices("t.toml"), ba.read_choices("s.toml", less_is_better=1)):
        assert subjects["picks"].options[0, 0].tolist() == [0.25, 0.75]


def test_levels_come_from_it_and_a_flag_replaces_only_its_own(study, asked):
    study('effects.gamma0 = "Site + Phase"\nlevels = {Site = ["b, too", "a"], Phase = ["x", 2]}')
    wanted = {"Site": ["b, too", "a"], "Phase": ["x", "2"]}
    assert asked("fit-group lab/study.toml")[1]["levels"] == wanted
    named = asked("compare-groups lab/study.toml --levels Phase=test,learn --particles 64")[1]
    assert (named["levels"], named["particles"]) == (wanted | {"Phase": ["test", "learn"]}, 64)
