"""Files whose order or keys could be read in two ways, and the advice that they get."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba

ROOT = Path(__file__).parents[3]


def trials(n, **columns):
    """x1 is each trial's true place in time."""
    labels = np.resize(["A", "B"], n)
    plain = {"subject": "s", "trial": range(1, n + 1), "x1": range(n)}
    return pd.DataFrame(plain | {"category": labels, "choice": labels} | columns)


def histories(data):
    return sorted(part.features[:, 0].tolist() for part in data.sequences())


FOUR = np.arange(32).reshape(4, 8).tolist()
NUMBERINGS = {
    "on": ({}, ""),
    "blocks": ({"trial": [*range(8)] * 4, "run": np.repeat([1, 2, 3, 4], 8)}, "--column block=run"),
    "restarting": ({"trial": [*range(8)] * 4}, ""),
}


@pytest.mark.parametrize("numbering", NUMBERINGS)
def test_problems_in_the_order_a_b_a_b_are_not_joined(run, numbering):
    columns, flag = NUMBERINGS[numbering]
    trials(32, cond=np.repeat(list("ABAB"), 8), **columns).to_csv("abab.csv", index=False)
    line = f"check abab.csv {flag} --column sequence=cond"
    status, said = run(line)
    assert status == 2
    assert "--column restart=cond" in said
    assert run(f"{line} --column restart=cond --save s.toml")[0] == 0
    assert histories(ba.read_trials("s.toml")["s"]) == FOUR


def test_problems_that_people_return_to_or_that_take_turns():
    table = trials(32, cond=np.repeat(list("ABAB"), 8))
    data = ba.read_trials(table, columns={"resume": "cond"})["s"]
    assert histories(data) == [FOUR[0] + FOUR[2], FOUR[1] + FOUR[3]]
    data = ba.read_trials(table.assign(cond=list("AABB") * 8), columns={"sequence": "cond"})["s"]
    assert len(data.sequences()) == 2
    with pytest.raises(ba.InputError, match="one column"):
        ba.read_trials(table, columns={"resume": "cond", "restart": "cond"})


@pytest.mark.parametrize("numbers", [range(24), [*range(12)] * 2, [*range(4)] * 6])
@pytest.mark.parametrize("sequence", [True, False])
def test_a_test_block_numbered_0_stays_last(numbers, sequence):
    table = trials(24, trial=numbers, run=np.repeat([1, 2, 0] * 2, 4), task=np.repeat([1, 2], 12))
    columns = {"block": "run"} | ({"sequence": "task"} if sequence else {})
    data = ba.read_trials(table if sequence else table[:12], columns=columns)["s"]
    assert histories(data) == [[*range(12)], [*range(12, 24)]][: 1 + sequence]


def test_named_blocks_go_in_each_problems_own_order():
    run = np.repeat(["easy", "hard", "hard", "easy"], 4)
    table = trials(16, trial=[*range(4)] * 4, run=run, task=np.repeat([1, 2], 8))
    data = ba.read_trials(table, columns={"block": "run", "sequence": "task"})["s"]
    assert histories(data) == FOUR[:2]


def test_blocks_whose_numbers_go_against_the_file_are_refused():
    table = trials(12, trial=[*range(4)] * 3, run=np.repeat([2, 3, 1], 4))
    with pytest.raises(ba.InputError, match="2, 3, 1 in the file"):
        ba.read_trials(table, columns={"block": "run"})
    as_text = table.assign(run=np.repeat([1, 10, 2], 4))
    data = ba.read_trials(as_text, columns={"block": "run"})["s"]
    assert data.features[::4, 0].tolist() == [0, 8, 4]


def sets(**columns):
    values = {"a_1": 0.8, "a_2": 0.3, "b_1": 0.3, "b_2": 0.8, "d_1": 0.7, "d_2": 0.2}
    return pd.DataFrame({"subject": "s"} | columns | values)


@pytest.mark.parametrize("key", [".", " ", "NA"])
@pytest.mark.parametrize("name", ["keys.csv", "keys.json", "keys.xlsx"])
@pytest.mark.parametrize("decoy", [False, True])
def test_a_key_that_looks_blank_is_told_from_a_timeout(run, key, name, decoy):
    choice = ["f", key, None, key, "f", None]
    table = sets(choice=choice) if decoy else trials(6, choice=choice)
    if name.endswith("json"):
        table.to_json(name, orient="records")
    else:
        (table.to_csv if name.endswith("csv") else table.to_excel)(name, index=False)
    status, said = run(f'check {name} --recode f=A --recode "{key}=B" --save s.toml')
    assert status == 0, said
    assert ba.read_study("s.toml").subjects["s"].choice.tolist() == [0, 1, -1, 1, 0, -1]


def test_a_space_after_each_comma_is_not_the_space_bar(tmp_path):
    (tmp_path / "s.csv").write_text("x1, choice, category\n0, f, A\n1, , B\n")
    with pytest.raises(ba.InputError, match="space bar"):
        ba.read_trials(tmp_path / "s.csv", recode={"f": "A", " ": "B"})


def test_a_full_stop_among_other_keys_is_not_taken_for_a_blank():
    keys = list(",./") * 4
    table = trials(12, category=keys, choice=keys)
    with pytest.raises(ba.InputError, match="--exact-labels"):
        ba.read_trials(table)
    assert len(ba.read_trials(table, exact_labels=True)["s"].categories) == 3


def test_a_code_for_a_blank_does_not_undo_a_filter():
    table = trials(6, rating=[1, 2, -9, 1, -9, 2])
    for where in ("rating!=-9", "rating!="):
        assert ba.read_trials(table, where=where, missing=-9)["s"].trial.tolist() == [1, 2, 4, 6]


def test_an_option_does_not_overrule_the_files_own_directions():
    with pytest.raises(ba.InputError, match="says otherwise"):
        ba.read_choices(sets(choice=["a", "b"], less_is_better=[1, 2]), less_is_better=2)


def test_spss_columns_with_different_codes_are_read_by_their_labels(tmp_path):
    write, path = pytest.importorskip("pyreadstat").write_sav, str(tmp_path / "s.sav")
    table = trials(6, category=[1, 2] * 3, choice=[2, 1, 2, 2, 9, 1], x1=[1, 2, 3] * 2)
    labels = {
        "category": {1: "A", 2: "B"},
        "choice": {1: "B", 2: "A", 9: "late"},
        "x1": {1: "small", 2: "medium", 3: "large"},
    }
    write(table, path, variable_value_labels=labels)
    for options in ({"no_response": 9}, {"no_response": "late", "recode": {1: 2, 2: 1}}):
        data = ba.read_trials(path, **options)["s"]
        assert (data.feedback.tolist(), data.choice.tolist()) == ([0, 1] * 3, [0, 1, 0, 0, -1, 1])
        assert data.features[:3, 0].tolist() == [1, 2, 3]
    labels = {"choice": {1: "B", 2: "A", 3: "D"}, "second_choice": {1: "A", 2: "B", 3: "D"}}
    write(sets(choice=[1, 2, 3], second_choice=[1, 2, 1]), path, variable_value_labels=labels)
    data = ba.read_choices(path)["s"]
    assert (data.choice.tolist(), data.second.tolist()) == ([1, 0, 2], [0, 1, 0])


def test_columns_from_haven_are_read_as_r_shows_them():
    """Saved by R. The choice has the codes of the category reversed, and 9 and 90-99 missing."""
    data = ba.read_trials(Path(__file__).parent / "cases" / "haven.rds")["s"]
    assert (data.feedback.tolist(), data.choice.tolist()) == ([0, 1] * 3, [0, 1, 0, -1, -1, 1])
    assert (data.categories, data.features[:3, 0].tolist()) == (("A", "B"), [1, 2, 3])


PHASES = {"phase": ["practice", "learn", "learn", "test"], "warm_up": [True] + [False] * 3}


@pytest.mark.parametrize(
    "rule",
    [
        {"where": "phase!=practise"},
        {"where": "phase=learn,tset"},
        {"where": "warm_up!=1"},
        {"no_feedback": "phase=tset,practice"},
    ],
)
def test_a_mistyped_value_does_not_let_the_wrong_trials_in(rule):
    with pytest.raises(ba.InputError, match=r"no row has .* Mend that value"):
        ba.read_trials(trials(4, **PHASES), **rule)


@pytest.mark.parametrize("where", ["x1!=-999", "subject!=pilot", "phase=practice,learn,test,probe"])
def test_a_rule_that_can_only_be_idle_is_a_warning(where):
    subjects = ba.read_trials(trials(4, **PHASES), where=where)
    assert (len(subjects["s"]), "no row has" in subjects.warnings[0]) == (4, True)


@pytest.mark.parametrize("text", ["Zone Type=key", "x!=1", "a ~ C(b)", "it's", "a;b", "a&b", ""])
def test_advice_is_in_the_quotation_marks_that_every_shell_knows(text):
    from samplers.base.errors import quoted

    assert (quoted(text), quoted("f=A")) == (f'"{text}"', "f=A")
    assert shlex.split(quoted(text)) == [text]


SINGLY_QUOTED = re.compile(r"--[a-z-]+[ =]('|\S*\{[^{}]*!r\})|\baarm [a-z-]+ '|pip install '")


def messages(source):
    """Each string, with an f-string's fields as they are written."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            yield "".join(
                part.value
                if isinstance(part, ast.Constant)
                else "{!r}"
                if part.conversion > 0
                else "x"
                for part in node.values
            )
        elif isinstance(node, ast.Constant):
            yield str(node.value)


def test_the_scan_finds_each_way_to_advise_in_single_quotation_marks():
    source = """("Use --effect " "'a ~ b'", f"Use --where {rule!r}", f"--fix={name}={value!r}")"""
    assert len({text for text in messages(source) if SINGLY_QUOTED.search(text)}) == 3


@pytest.mark.parametrize(
    "place", ["aarm_cli", "bayes_aarm", "recovery", "samplers", "scripts", "docs", "."]
)
def test_no_advice_has_single_quotation_marks(place):
    texts = []
    for path in ROOT.glob("*.md" if place == "." else f"{place}/**/*"):
        if path.suffix in (".py", ".md", ".html"):
            source = path.read_text("utf-8")
            texts += messages(source) if path.suffix == ".py" else source.splitlines()
    assert texts
    assert [text for text in texts if SINGLY_QUOTED.search(text)] == []
