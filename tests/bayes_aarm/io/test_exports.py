"""Files in the shapes of labs' exports. `NAME.clean.csv` is the right reading of each."""

import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import typer

import bayes_aarm as ba
from bayes_aarm import catalog

CASES = Path(__file__).parent / "cases"
EYELINK = (
    "--column subject=RECORDING_SESSION_LABEL --features fins,spots,tail "
    "--fixations IA_FIXATION_COUNT --column area=IA_LABEL"
)
GORILLA = (
    "--column 'subject=Participant Private ID' --column 'trial=Trial Number' "
    "--column category=ANSWER --column choice=Response --features fins,spots"
)
OPTIONS = {
    "eyelink_long.txt": EYELINK,
    "decoy_minus_999.csv": "--missing -999",
    "test_block_zero.csv": "",
    "test_rows_with_answer.csv": "--no-feedback test=1",
    "ids_per_group.csv": "--column subject=group --column subject=subject",
    "decoy_abc.csv": "--recode C=d",
    "keys_reversed.csv": "--recode 1=2 --recode 2=1",
    "psychopy_routine_rows.csv": "--column subject=participant --column trial=trials.thisN "
    "--column category=corrAns --column choice=answer.keys --features fins,spots "
    "--no-response None",
    "psychopy_similar_names.csv": "--column subject=participant --column choice=key_resp_2.keys",
    "gorilla_events.csv": f"{GORILLA} --where 'Zone Type=response_keyboard'",
    "features_in_filename.csv": "--stimuli stimuli.csv --column stimulus=picture",
    "headerless.txt": "--names trial,category,choice,rt,x1,x2",
    "named_phases.csv": "--column block=phase",
    "stray_keys.csv": "--no-response 100 --no-response 32 --no-response 59 --no-response 113",
}

BUILT_ONCE = cache(typer.main.get_command)


@pytest.fixture
def check(run, monkeypatch):
    """`aarm check` among the cases. Gives the subjects, or None, and what was said."""
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    pictures = [f"{n:03b}" for n in range(8)]
    rows = [f"img/{name}.png,{','.join(name)}\n" for name in pictures]
    Path("stimuli.csv").write_text("".join(["picture,x1,x2,x3\n", *rows]))
    monkeypatch.setattr(typer.main, "get_command", BUILT_ONCE)
    found, read = [], catalog.read
    monkeypatch.setattr(catalog, "read", lambda *given: found.append(read(*given)) or found[-1])

    def check(line):
        status, said = run(f"check {line}")
        return found.pop()[0] if status == 0 else None, said

    return check


def prints(subjects):
    return [data.fingerprint() for data in subjects.values()]


def twin(name):
    read = ba.read_choices if "decoy" in name else ba.read_trials
    return read(CASES / f"{Path(name).stem}.clean.csv")


def advice(said):
    """The first options that a message says to pass."""
    word = r"""(?:"[^"]*"|'[^']*'|[^\s']*[^\s'.,])"""
    return re.search(rf"pass ((?:--[a-z-]+(?: (?!--){word})? ?)+)", said)[1]


def frame(name):
    return pd.read_csv(CASES / f"{name}.csv", dtype=str, keep_default_na=False)


@pytest.mark.parametrize("name", OPTIONS)
def test_each_export_reads_as_its_twin_without_a_warning(check, name):
    subjects, said = check(f"{name} {OPTIONS[name]}")
    assert subjects, said
    assert prints(subjects) == prints(twin(name))
    assert subjects.warnings == twin(name).warnings == []


@pytest.mark.parametrize(
    ("name", "options", "refused"),
    [
        ("decoy_minus_999.csv", "", False),
        ("keys_reversed.csv", "", False),
        ("ids_per_group.csv", "", True),
        ("decoy_abc.csv", "", True),
        ("named_phases.csv", "", True),
        ("stray_keys.csv", "", True),
        ("gorilla_events.csv", GORILLA, True),
        ("psychopy_routine_rows.csv", OPTIONS["psychopy_routine_rows.csv"][:-18], True),
    ],
)
def test_following_the_advice_gives_the_twin(check, name, options, refused):
    subjects, said = check(f"{name} {options}")
    assert (subjects is None) == refused
    assert "no response at all" not in said
    mended, _ = check(f"{name} {options} {advice(said)}")
    assert prints(mended) == prints(twin(name))


def test_advice_that_would_corrupt_the_data_is_not_given(check):
    assert "block=" not in check("ids_per_group.csv")[1]
    assert "--no-response" not in check("decoy_abc.csv")[1]


@pytest.mark.parametrize("keys", [{"A": "j", "B": "f"}, {"A": "B", "B": "C"}])
def test_keys_that_are_not_the_categories_get_a_recoding(check, keys):
    table = frame("stray_keys.clean")
    table.assign(choice=table["choice"].replace(keys | {"": "timeout"})).to_csv("keys.csv")
    said = check("keys.csv")[1]
    assert "--no-response timeout." in said
    mended, _ = check(f"keys.csv {advice(said)} --no-response timeout")
    assert prints(mended) == prints(twin("stray_keys"))


def test_a_timeout_is_not_offered_as_a_decoy_that_nobody_chose(check):
    frame("decoy_abc").replace({"C": "timeout"}).to_csv("late.csv")
    assert "--recode" not in check("late.csv")[1]


def test_errors_count_each_distinct_value(check):
    said = check("stray_keys.csv")[1]
    assert "row 5, column choice: found '100' 5 times, '32' once (row 16), '59' once" in said


def test_a_row_for_each_area_is_pointed_out(check):
    subjects, _ = check("eyelink_long.txt --features fins,spots,tail")
    (warning,) = subjects.warnings
    assert "TRIAL_INDEX repeats on 16 rows" in warning
    assert "--column area=IA_LABEL" in warning


def test_text_that_is_called_xls(check):
    shutil.copy("eyelink_long.txt", "report.xls")
    assert prints(check(f"report.xls {EYELINK}")[0]) == prints(twin("eyelink_long"))


def test_areas_in_any_order_under_other_names_and_with_rows_left_out(check):
    table = pd.read_csv("eyelink_long.txt", sep="\t")
    table["IA_LABEL"] = table["IA_LABEL"].map({"fins": "top", "spots": "mid", "tail": "end"})
    cross = table[::3].assign(IA_LABEL="cross", IA_FIXATION_COUNT=9)
    pd.concat([table[table["IA_FIXATION_COUNT"] > 0], cross])[::-1].to_csv("long.csv", index=False)
    assert "--areas" in check(f"long.csv {EYELINK}")[1]
    subjects, said = check(f"long.csv {EYELINK} --areas top,mid,end")
    assert prints(subjects) == prints(twin("eyelink_long"))
    assert "left out: cross" in said
    times, _ = check(f"eyelink_long.txt {EYELINK.replace('--fixations', '--dwell')}")
    assert times["p01"].dwell.tolist() == subjects["p01"].fixations.tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1\tspots\t0\t.\t1\t0\t1\tB\tA", "1\tspots\t0\t.\t1\t0\t1\tB\tB", "row 3.*must agree"),
        ("1\tspots", "1\tfins", "row 3.*already has a row for that area"),
        ("2\tspots\t0", "2\tspots\t.", "row 6, column IA_FIXATION_COUNT"),
    ],
)
def test_areas_that_do_not_add_up_to_a_trial(check, old, new, message):
    Path("long.txt").write_text(Path("eyelink_long.txt").read_text().replace(old, new))
    assert re.search(message, check(f"long.txt {EYELINK}")[1])


def test_a_change_of_order_and_a_gap_are_pointed_out(check):
    subjects, _ = check("test_block_zero.csv --column block=cycle")
    assert (prints(subjects), subjects.warnings) == (prints(twin("test_block_zero")), [])
    restarting = frame("test_block_zero").assign(trial=[1, 2, 3, 4] * 4)
    assert "keeps that place" in ba.read_trials(restarting, columns={"block": "cycle"}).warnings[0]
    assert "skip 3 trials. The learner lacks" in check("missed_rows_removed.csv")[1]
    assert "lacks" not in check("missed_rows_removed.clean.csv")[1]


def test_named_blocks_go_in_each_subjects_own_order():
    first = frame("named_phases")
    second = first.assign(subject="p02").replace({"learn": "probe", "probe": "learn"})
    subjects = ba.read_trials(pd.concat([first, second]), columns={"block": "phase"})
    assert prints(subjects) == 2 * prints(twin("named_phases"))


def test_each_rule_says_how_many_rows_it_removed(check):
    said = check(f"gorilla_events.csv {GORILLA} --where 'Zone Type!=fixation'")[1]
    assert '--where "Zone Type!=fixation" removed 10 rows' in said
    assert "no stimulus and no response removed 3 rows" in said


def test_a_closing_remark_can_be_left_out(check):
    text = Path("gorilla_events.csv").read_text()
    Path("g.csv").write_text(text.replace("END OF FILE,,,,,,,", "END OF FILE"))
    assert "row 24 has 1 cell" in check(f"g.csv {GORILLA}")[1]
    subjects, _ = check(f"g.csv {OPTIONS['gorilla_events.csv']}")
    assert prints(subjects) == prints(twin("gorilla_events"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("headerless.txt", "no header.*6 columns.*--names"),
        ("headerless.txt --names a,b,c", "has 6 cells, but --names gives 3"),
        ("named_phases.csv --where phase=lern", "no row has 'lern'.*'learn' \\(12\\)"),
        ("named_phases.csv --where phas=learn", "Is it 'phase'"),
        ("named_phases.csv --where 'trial>=3'", "takes COLUMN=VALUE"),
        ("named_phases.csv --where phase=learn --where phase=probe", "no trials left"),
        ("keys_reversed.csv --recode 1=2 --recode 1=3", "two meanings"),
        ("keys_reversed.csv --exclude p1", "Did you mean 'p01'"),
        ("keys_reversed.csv --column choice=a --column choice=b", "twice"),
        ("decoy_abc.csv --no-feedback trial=1 --model adaptive-gain", "does not apply"),
        ("features_in_filename.csv --column stimulus=picture", "--stimuli FILE"),
        ("features_in_filename.csv --stimuli stimuli.csv", "--column stimulus=NAME"),
        (
            "psychopy_similar_names.csv --column subject=participant --column choice=keyresp2keys",
            "two columns that could be",
        ),
    ],
)
def test_options_that_cannot_apply(check, line, message):
    subjects, said = check(line)
    assert subjects is None
    assert re.search(message, said)


def test_an_excluded_subject_need_not_be_readable(check):
    table = frame("decoy_abc.clean")
    pd.concat([table, table.assign(subject="p02", choice="")]).to_csv("two.csv")
    assert "--exclude p02" in check("two.csv")[1]
    assert prints(check("two.csv --exclude p02")[0]) == prints(twin("decoy_abc"))


def test_stimuli_by_number_and_what_is_wrong_with_them():
    stimuli = pd.DataFrame(
        [[int(f"{n:b}"), *f"{n:03b}"] for n in range(8)], columns=["no", "x1", "x2", "x3"]
    )

    def read(stimuli):
        trials = frame("features_in_filename").assign(x1=5)
        return ba.read_trials(trials, stimuli=stimuli, columns={"stimulus": "picture"})

    assert prints(read(stimuli)) == prints(twin("features_in_filename"))
    with pytest.raises(ba.InputError, match=r"'111\.png' 2 times.*Add it there"):
        read(stimuli[:-1])
    with pytest.raises(ba.InputError, match="already has a row"):
        read(pd.concat([stimuli, stimuli[:1].assign(x1=1)]))


def test_the_options_serve_decoy_choices_too(tmp_path):
    table = frame("decoy_abc").assign(set=lambda t: "s" + t["trial"], site="x", zone="key")
    sets = table[["set", "a_1", "a_2", "b_1", "b_2", "d_1", "d_2"]]
    rows = table[["site", "subject", "trial", "zone", "set", "choice"]]
    rows = pd.concat(
        [rows, rows.assign(zone="cross", choice=""), rows[:1].assign(set="", choice="")]
    )
    rows.to_csv(tmp_path / "bare.txt", sep=" ", header=False, index=False, na_rep=".")
    text = (tmp_path / "bare.txt").read_text().replace(" \n", " .\n").replace("  ", " . ")
    (tmp_path / "bare.txt").write_text(text)
    subjects = ba.read_choices(
        tmp_path / "bare.txt",
        names=list(rows),
        columns={"subject": ["site", "subject"], "stimulus": "set"},
        stimuli=sets,
        where={"zone": "key"},
        recode={"C": "d"},
    )
    assert list(subjects) == ["x-p01"]
    assert prints(subjects) == prints(twin("decoy_abc"))


def test_a_code_is_blanked_before_choices_are_renamed_but_spares_trial_numbers():
    table = frame("keys_reversed.clean").replace({"category": {"1": "0", "2": "1"}})
    table.loc[0, "choice"] = "0"
    data = ba.read_trials(table, recode={1: 0, 2: 1}, no_response=[0])["p01"]
    assert data.feedback.tolist() == twin("keys_reversed")["p01"].feedback.tolist()
    assert data.choice.tolist() == [-1, *twin("keys_reversed")["p01"].choice[1:]]
    data = ba.read_trials(frame("keys_reversed.clean").replace({"choice": {"2": "9"}}), missing=9)
    assert (len(data["p01"]), set(data["p01"].choice)) == (24, {0, -1})


def changed(column, rows, value, name="eyelink_long.clean"):
    table = frame(name)
    table.loc[rows, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (changed("x1", [2], "-999"), "'-999'.*--where \"x1!=-999\""),
        (changed("fix2", [2], "999"), "'999'.*--missing 999"),
        (changed("fix2", [2], "412"), "row 3, column fix2: found '412'.*outweighs"),
        (changed(["category", "choice"], [2, 3], "-99"), "--missing -99"),
        (changed(["category", "choice"], [2, 3], ""), "neither feedback nor a choice, on 2 rows"),
        (changed(["d_1", "d_2"], [1], "-1", "decoy_abc.clean"), "--missing -1"),
    ],
)
def test_what_reads_but_probably_means_something_else(table, message):
    (warning,) = (ba.read_choices if "d_1" in table else ba.read_trials)(table).warnings
    assert re.search(message, warning)


def test_one_person_with_swapped_keys_gets_no_advice_to_recode_everyone():
    clean = frame("keys_reversed.clean")
    people = [clean.assign(subject=name) for name in ("a", "b")]
    (warning,) = ba.read_trials(pd.concat([*people, frame("keys_reversed")])).warnings
    assert "subject p01 (0.12)" in warning
    assert "--recode" not in warning


def test_a_feature_in_other_units(check):
    frame("stray_keys.clean").replace({"x2": {"1": "1000"}}).to_csv("wide.csv")
    subjects, said = check("wide.csv")
    assert "x2 spans 1000" in subjects.warnings[0]
    assert prints(check(f"wide.csv {advice(said)}")[0]) == prints(twin("stray_keys"))


@pytest.mark.parametrize("labels", ["A a B b", "1.1 1.10 2", "Li Na K"])
def test_labels_can_be_kept_as_typed(check, labels):
    labels = labels.split()
    table = pd.DataFrame({"x1": 0, "category": [*labels, "NA"], "choice": [*labels, labels[0]]})
    table.to_csv("labels.csv")
    subjects, said = check("labels.csv")
    assert len(subjects["labels"].categories) < len(labels)
    subjects, _ = check(f"labels.csv {advice(said)}")
    assert sorted(subjects["labels"].categories) == sorted(labels)
    assert subjects.warnings == []


def test_among_many_columns_the_nearest_come_first():
    table = frame("stray_keys.clean").rename(columns={"choice": "the_choice_key"})
    others = pd.DataFrame(0, table.index, [f"timing{n}" for n in range(226)])
    with pytest.raises(ba.InputError, match="232 columns, the 40 nearest are: the_choice_key"):
        ba.read_trials(others.join(table))


def test_advice_can_be_pasted_into_a_shell():
    with pytest.raises(ba.InputError) as caught:
        ba.read_trials(frame("stray_keys.clean").replace({"choice": {"": "too slow; $x"}}))
    assert shlex.split(advice(str(caught.value))) == ["--no-response", "too slow; $x"]


def test_picks_of_an_option_that_is_never_available_can_be_blanked():
    table = frame("decoy_abc.clean").assign(unavailable="d")
    with pytest.raises(ba.InputError, match=r"found 'd' 2 times.*pass --blank-unavailable"):
        ba.read_choices(table)
    subjects = ba.read_choices(table, no_response="d")
    assert (subjects["p01"].available[:, 2].sum(), subjects.warnings) == (0, [])
    assert "blanks every" in ba.read_choices(frame("decoy_abc.clean"), no_response="d").warnings[0]


def test_a_slip_is_not_offered_as_a_category_that_nobody_chose():
    table = frame("keys_reversed.clean").assign(choice=["q", *"1" * 23])
    with pytest.raises(ba.InputError, match="pass --no-response q"):
        ba.read_trials(table)


@pytest.mark.parametrize("levels", [(-9, 0, 9), (1, 99, 1), (97, 98, 99), (200, 600, 999)])
def test_levels_that_only_look_like_codes(levels):
    table = frame("keys_reversed.clean").assign(x1=levels * 8)
    assert ba.read_trials(table, features="x1").warnings == []
