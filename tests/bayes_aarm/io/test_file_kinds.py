"""Every kind of file gives the data of its CSV."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyreadstat
import pytest

import bayes_aarm as ba

HERE = Path(__file__).parent
CSV = HERE / "cases" / "test_rows_with_answer.clean.csv"
FRAME = pd.read_csv(CSV)


def essence(source, **options):
    subjects = ba.read_trials(source, **options)
    return {name: data.fingerprint() for name, data in subjects.items()}


@pytest.mark.parametrize("name", ["trials.xls", "trials.rds", "trials.rda"])
def test_old_excel_and_r(name):
    """The workbook has a merged subject and a hidden copy. R's factors have levels B, A."""
    assert essence(HERE / "files" / name) == essence(CSV)


def test_spss_with_its_own_missing_values(tmp_path):
    coded = FRAME.assign(**{c: FRAME[c].map({"A": 1, "B": 2}) for c in ("category", "choice")})
    path = tmp_path / "trials.sav"
    pyreadstat.write_sav(coded.fillna(9), str(path), missing_ranges={"category": [9]})
    assert essence(path) == essence(CSV)


def test_json_as_records_lines_columns_and_jspsych_events(tmp_path):
    records = json.loads(FRAME.to_json(orient="records"))
    events = [{"subject": "p01", "view_history": [{"page": 1}]}, *records]
    bare = [{k: v for k, v in each.items() if k != "subject"} for each in records]
    for name, text in {
        "events.json": json.dumps(events),
        "wrapped.json": json.dumps({"subject": "p01", "trials": bare}),
        "columns.json": json.dumps({c: [each[c] for each in records] for c in FRAME}),
        "lines.jsonl": "\n".join(map(json.dumps, records)),
    }.items():
        (tmp_path / name).write_text(text)
        assert essence(tmp_path / name) == essence(CSV), name


@pytest.mark.parametrize("suffix", [".rds", ".rda", ".sav", ".json", ".xls", ".xlsx", ".parquet"])
@pytest.mark.parametrize("content", [b"", b"[1, 2]", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0"])
def test_a_damaged_file_is_named(tmp_path, suffix, content):
    (tmp_path / f"broken{suffix}").write_bytes(content)
    with pytest.raises(ba.InputError, match=f"broken{suffix}"):
        ba.read_trials(tmp_path / f"broken{suffix}")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ba.InputError, match=re.escape('pip install ".[formats]"')):
        ba.read_trials(HERE / "files" / "trials.rds")


def test_a_folder_reads_no_trial_twice_and_no_settings(tmp_path):
    shutil.copy(CSV, tmp_path / "trials.csv")
    shutil.copytree(HERE / "files", tmp_path, dirs_exist_ok=True)
    (tmp_path / "settings.json").write_text("{}")
    assert essence(tmp_path) == essence(CSV)
    assert "settings.json" in ba.read_trials(tmp_path).notes[0]


def test_merged_cells_and_hidden_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME[:12].set_index(["subject", "category", "trial"]).to_excel(book, sheet_name="data")
        FRAME.assign(subject="old").to_excel(book, sheet_name="backup")
        book.sheets["backup"].sheet_state = "hidden"
        assert len(book.sheets["data"].merged_cells.ranges) == 2
    assert essence(tmp_path / "book.xlsx") == essence(FRAME[:12])
    assert "skipped: backup" in ba.read_trials(tmp_path / "book.xlsx").notes[0]


def test_a_formula_needs_a_saved_value_only_where_it_is_read(tmp_path):
    path, saved = tmp_path / "book.xlsx", tmp_path / "saved.xlsx"
    FRAME.assign(unused="=1+1").to_excel(path, index=False)
    assert essence(path) == essence(CSV)
    book = openpyxl.load_workbook(path)
    book.active["E17"] = '=""'
    book.save(path)
    with pytest.raises(ba.InputError, match=r"row 17, column category.*no saved value\. Open"):
        ba.read_trials(path)
    with zipfile.ZipFile(path) as before, zipfile.ZipFile(saved, "w") as after:
        for name in before.namelist():  # As Excel saves a formula that gives empty text.
            after.writestr(name, before.read(name).replace(b'r="E17"', b'r="E17" t="str"'))
    assert essence(saved) == essence(CSV)


@pytest.mark.parametrize(
    ("label", "encodings"),
    [
        *(
            (label, "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be")
            for label in ("β1", "猫", "Ж", "→")
        ),
        *((label, "utf-8 cp1252") for label in ("é", "µ", "£1", "Müller")),
    ],
)
def test_a_few_letters_outside_ascii(tmp_path, label, encodings):
    for encoding in encodings.split():
        for rows in (1, 30):
            text = "x1,category,choice\n" + "0,A,A\n" * rows + f"1,{label},A\n"
            (tmp_path / "s.csv").write_bytes(text.encode(encoding))
            assert label in ba.read_trials(tmp_path / "s.csv")["s"].categories, encoding


@pytest.mark.parametrize(
    "cell",
    ["x" * 200_000, "well, yes, no, maybe\nor, again, not", '{"a": 1,\n"b": [1, 2, 3, 4]}'],
    ids=["long", "two lines", "json"],
)
@pytest.mark.parametrize("place", [0, 3, 6])
def test_any_text_in_an_unused_column(tmp_path, cell, place):
    table = FRAME.copy()
    table.insert(place, "remark", [cell, *[""] * (len(FRAME) - 1)])
    table.to_csv(tmp_path / "remarks.csv", index=False)
    assert essence(tmp_path / "remarks.csv") == essence(CSV)


@pytest.mark.parametrize("rows", [[3], [3, 4], [3, 9], [15]])
def test_stray_quotation_marks_never_swallow_trials(tmp_path, rows):
    lines = FRAME.assign(remark="").to_csv(index=False).splitlines()
    for row in rows:
        lines[row] += '"'
    (tmp_path / "ditto.csv").write_text("\n".join(lines))
    with pytest.raises(ba.InputError, match=f"row {rows[0] + 1}: a quotation mark"):
        ba.read_trials(tmp_path / "ditto.csv")
