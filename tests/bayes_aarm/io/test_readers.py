"""Files as labs save them give the same data as a clean file, or an error that names the cause."""

import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_aarm as ba
from bayes_aarm.io import sheets
from bayes_aarm.tasks.decoy.scaling import common_scale

CLEAN = """subject,trial,x1,x2,category,choice,fix1,fix2
007,1,0.5,1,1,2,3,0
007,2,-1.25,0,2,,1,1
007,3,2,1,,1,0,0
007,10,0,0,1,1,2,5
Zoë,1,1,1,2,2,1,0
Zoë,2,0,1,1,2,0,4
"""
HEADER, *ROWS = CLEAN.splitlines()
DECOYS = """subject,a_1,a_2,b_1,b_2,d_1,d_2,choice,second_choice,unavailable
1,0.8,200,0.3,100,0.6,400,A,d,
1,0.8,200,0.3,100,,,b,a,
1,0.8,200,0.3,100,0.9,100,b,,d
"""


@pytest.fixture
def read(tmp_path):
    def read(content, reader=ba.read_trials, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path, **options)

    return read


def essence(subjects):
    return {name: (data.fingerprint(), data.categories) for name, data in subjects.items()}


def test_a_clean_file(read):
    subjects = read(CLEAN)
    first = subjects["007"]
    assert list(subjects) == ["007", "Zoë"]
    assert first.features.tolist() == [[0.5, 1], [-1.25, 0], [2, 1], [0, 0]]
    assert (first.feedback.tolist(), first.choice.tolist()) == ([0, 1, -1, 0], [1, -1, 0, 0])
    assert first.fixations.tolist() == [[3, 0], [1, 1], [0, 0], [2, 5]]


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "case and spaces": CLEAN.replace(HEADER, HEADER.upper()).replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "title": "Experiment 2; pilot\nExported on Monday, by the lab\n\n" + CLEAN,
    "R's write.csv": "\n".join([f'"",{HEADER}', *(f'"{n}",{row}' for n, row in enumerate(ROWS))]),
    "R's write.table": "\n".join([HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS))]),
    "NA and NaN": CLEAN.replace(",,", ",NA,", 1).replace(",,", ",NaN,"),
    "rows out of order": "\n".join([HEADER, *reversed(ROWS)]),
    "1.0 beside 1": CLEAN.replace("0,0,1,1,2,5", "0,0,1.0,1.00,2.0,5"),
    "files joined end to end": "\n".join([HEADER, *ROWS[:4], HEADER, *ROWS[4:]]),
    "untracked trial": CLEAN.replace(",1,0,0\n", ",1,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_the_same_as_a_clean_file(read, content):
    assert essence(read(content)) == essence(read(CLEAN))


def test_excel_parquet_frames_and_folders(read, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"subject": str})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="readme")
        frame.to_excel(book, startrow=2, index=False)
    frame.to_parquet(tmp_path / "data.parquet")
    (tmp_path / "people").mkdir()
    for name, rows in frame.groupby("subject"):
        rows.drop(columns="subject").to_csv(tmp_path / "people" / f"{name}.csv")
    for source in [
        frame,
        frame.set_index(["subject", "trial"]),
        *(tmp_path / name for name in ("book.xlsx", "data.parquet", "people")),
    ]:
        assert essence(ba.read_trials(source)) == essence(read(CLEAN))


def test_a_labs_own_names_words_blocks_and_text_features(read):
    own = (
        "Who,Run,N,Colour,Size,Label,Key\np,2,1,Red,1,cat,timeout\np,1,2,blue "
        ",2,Dog,CAT\np,1,1,red,3,cat,dog\n"
    )
    columns = {
        "subject": "Who",
        "block": "Run",
        "trial": "N",
        "category": "Label",
        "choice": "Key",
        "condition": "Run",
    }
    subjects = read(own, columns=columns, features=["Colour", "Size"], no_response=["Timeout"])
    data = subjects["p"]
    assert data.features.tolist() == [[1, 3], [0, 2], [1, 1]]
    assert (data.choice.tolist(), data.condition.tolist()) == ([1, 0, -1], ["1", "1", "2"])
    assert subjects.notes[0].lower() == "colour is coded as blue = 0, red = 1."
    assert "alpha0[Colour]" in ba.AARM().target(data).names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("007,3,", "007,2,", "row 4, column trial.*duplicate"),
        ("0.5,1,1,2", "0.5,1,1,0", "row 2, column choice: found '0'.*categories \\(1, 2\\)"),
        ("0.5,1,1,2", "0.5,1,1,timeout", "row 2, column choice.*--no-response"),
        ("-1.25", "", "row 3, column x1: found an empty cell"),
        ("-1.25", "inf", "row 3, column x1.*finite"),
        ("2,5", "2,-5", "row 5, column fix2.*count"),
        ("2,5", "2.5,5", "row 5, column fix1.*count"),
        ("2,5", "2,", "row 5, column fix2"),
        ("2,5", '2,"1,000"', "row 5, column fix2"),
        ("fix2", "other", "do not match the features"),
        ("x2", "x3", "no column 'x2'"),
        ("x2", "X1", "two columns"),
        ("subject", "participant", "--column subject=participant"),
        ("0.5", "0,5", "row 2 has 9 cells"),
        ("0.5", '"0,5"', "mixes ',' and '.'"),
        ("0.5", '"0.5', "row 2: a quotation mark"),
        ("Zoë,2,0,1,1,2,0,4\n", "Zoë,2,0", "row 7 has 3 cells"),
        ("Zoë,2", ",2", "row 7, column subject"),
        ("Zoë,2,0,1,1", "Zoë,2,0,1,2", "subject Zoë gets 1 different categories"),
    ],
)
def test_errors_name_row_column_and_remedy(read, old, new, message):
    with pytest.raises(ba.InputError, match=message):
        read(CLEAN.replace(old, new))


def test_a_number_that_could_be_thousands_is_refused(read):
    with pytest.raises(ba.InputError, match="thousands separator"):
        read(CLEAN.replace("0.5", '"1,250"').replace("-1.25", "3"))


def test_all_problems_are_listed_at_once(read):
    with pytest.raises(ba.InputError) as caught:
        read(CLEAN.replace("-1.25", "?").replace("2,5", "2,-5").replace("007,3,", "007,2,"))
    assert len(str(caught.value).splitlines()) == 3


def test_milliseconds_get_a_warning(read):
    assert (
        "milliseconds"
        in read(re.sub(r"(\d)\n", r"\g<1>320\n", CLEAN).replace("fix2320", "fix2")).warnings[0]
    )


def test_a_mistyped_category_is_mended_or_pointed_out(read):
    words = "x1,category,choice\n0,cat,dog\n1,dog,dog\n0,{},cat\n"
    for typed in ("Cat.", "ｃａｔ"):
        assert read(words.format(typed))["data"].feedback.tolist() == [0, 1, 0]
    assert "row 4: the category 'cta'" in read(words.format("cta")).warnings[0]


def test_limits_are_refused(read, monkeypatch):
    wide = pd.DataFrame({"category": [1, 2], "choice": 1} | {f"x{n + 1}": 0 for n in range(65)})
    with pytest.raises(ba.InputError, match="limit is 64"):
        ba.read_trials(wide)
    with pytest.raises(ba.InputError, match="limit is 50,000"):
        ba.read_trials(pd.DataFrame({"category": np.arange(50_001) % 2, "choice": 1, "x1": 0}))
    monkeypatch.setattr(sheets, "MAX_FILE_BYTES", 10)
    with pytest.raises(ba.InputError, match="the limit is"):
        read(CLEAN)


@given(
    st.sampled_from([(CLEAN, ba.read_trials), (DECOYS, ba.read_choices)]),
    st.integers(0, 200),
    st.integers(0, 30),
    st.binary(max_size=6) | st.sampled_from([b",", b"\n", b'"', b"1e999"]),
)
def test_damage_never_gives_a_traceback(tmp_path_factory, case, start, length, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(case[0].encode()[:start] + junk + case[0].encode()[start + length :])
    try:
        subjects = case[1](path)
    except ba.InputError:
        return
    assert all(len(data) for data in subjects.values())


def test_decoy_choices(read):
    data = read(DECOYS, ba.read_choices, less_is_better=[2])["1"]
    np.testing.assert_allclose(data.options[0], [[0.8, 0.75], [0.3, 1], [0.6, 0.25]])
    assert data.available.tolist() == [[1, 1, 1], [1, 1, 0], [1, 1, 0]]
    assert (data.choice.tolist(), data.second.tolist()) == ([0, 1, 1], [2, -1, -1])
    assert ba.read_choices(data.to_frame())["1"].fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("A,d", "c,d", "row 2, column choice.*a, b or d"),
        ("A,d", "d,d", "differs"),
        ("b,,d\n", "b,,d\nTotal,2.4,600,0.9,300,1.5,500,,,\n", "row 5.*totals"),
        ("b,,d", "d,,d", "row 4.*unavailable"),
        ("0.6,400", "0.6,", "row 2, column d_2"),
    ],
)
def test_decoy_errors(read, old, new, message):
    with pytest.raises(ba.InputError, match=message):
        read(DECOYS.replace(old, new), ba.read_choices)


@given(
    st.lists(st.integers(-(10**5), 10**5).map(lambda n: n / 100), min_size=2, unique=True),
    st.booleans(),
)
def test_the_common_scale_is_within_0_and_1_and_keeps_the_order(values, reverse):
    values = np.sort(values)
    scaled, _ = common_scale(values, reverse)
    assert 0 < scaled.min() < scaled.max() <= 1
    assert np.all(np.diff(scaled[::-1] if reverse else scaled) > 0)
    if not reverse and values[0] > 0 and values[-1] <= 1:
        assert np.array_equal(scaled, values)


def test_fixations_follow_their_features_in_any_order(read):
    clean, turned = read(CLEAN)["007"], read(CLEAN, features=["x2", "x1"])
    assert turned["007"].fixations.tolist() == clean.fixations[:, ::-1].tolist()
    assert "Fixations are counted by fix2 on x2, fix1 on x1." in turned.notes
    named = CLEAN.replace("fix1,fix2", "LooksSize,LooksHue").replace("x1,x2", "Size,Hue")
    with pytest.raises(ba.InputError, match="--fixations LooksHue,LooksSize"):
        read(named, features=["Hue", "Size"], fixations=["LooksSize", "LooksHue"])
    with pytest.raises(ba.InputError, match="--fixations fix2,fix1"):
        read(CLEAN, features=["x2", "x1"], fixations=["fix1", "fix2"])


def test_the_files_of_a_folder_come_in_natural_order_and_none_is_lost(tmp_path):
    for block in range(1, 13):
        row = f"s,{block},{block % 2},1"
        (tmp_path / f"block{block}.csv").write_text(f"subject,x1,category,choice\n{row}\n")
    (tmp_path / "README.txt").write_text("Twelve blocks.")
    (tmp_path / "block1.mat").touch()
    assert ba.read_trials(tmp_path)["s"].features.ravel().tolist() == list(range(1, 13))
    (tmp_path / "block13.xls").touch()
    with pytest.raises(ba.InputError, match=r"block13\.xls"):
        ba.read_trials(tmp_path)


@pytest.mark.parametrize("name", ["trial_num", "Trial Index", "trials.thisN"])
def test_rows_out_of_the_order_of_a_likely_trial_column_get_a_warning(read, name):
    header = HEADER.replace("trial", name)
    assert not read("\n".join([header, *ROWS])).warnings
    (warning,) = read("\n".join([header, *reversed(ROWS)])).warnings
    assert shlex.split(warning.split("--column")[1])[0] == f"trial={name}."


@pytest.mark.parametrize("column", ["subject", "x1", "category", "choice", "fix1"])
def test_a_broken_formula_is_never_a_blank(tmp_path, column):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str)
    frame.loc[1, column] = "#REF!"
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    with pytest.raises(ba.InputError, match=f"row 3, column {column}: found '#REF!'"):
        ba.read_trials(tmp_path / "data.xlsx")


def test_a_placeholder_for_no_feedback_gets_a_warning(read):
    (warning,) = read(
        CLEAN.replace("007,3,2,1,,", "007,3,2,1,None,") + "007,11,2,1,None,1,0,0"
    ).warnings
    assert "'None' appears 2 times" in warning
