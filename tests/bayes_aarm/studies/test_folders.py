"""What a folder holds is never passed off as the answer to another question."""

from dataclasses import replace

import pandas as pd
import pytest

import bayes_aarm as ba
from bayes_aarm.reports import group_figures
from bayes_aarm.studies.workers import Progress, reporters
from samplers import store
from tests.normal_groups import Measured, people
from tests.support import SMALL, learner

pytestmark = pytest.mark.usefixtures("undrawn")
ONE_CORE = ba.Workers(1)
BRIEF = {"sampler": ba.Hierarchical(budget=3000), "workers": ONE_CORE}
QUICK = ba.DEMCMC(iterations=60, burn_in=20)
GROUP = people([0.3, -0.9, 0.8, 0.1], 0.5)


class Killer(Progress):
    def sampling(self, snapshot):
        raise KeyboardInterrupt


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.*") if file.is_file()}


class Shifted(Measured):
    """Only people who have two trials have `spare`, and only theirs are shifted."""

    shift = 0.0

    def parameters(self, data):
        return [*super().parameters(data), *[ba.Parameter.real("spare")] * (len(data) > 1)]

    idle_parameters = ("spare",)

    def pointwise(self, values, data):
        return super().pointwise({"level": values["level"] + self.shift * (len(data) > 1)}, data)


def fit_group(model, group, out):
    return ba.fit_group(model, group, out, **BRIEF)


def compare_groups(model, group, out):
    return ba.compare_groups([model], group, out, max_refits=0, **BRIEF)


@pytest.mark.parametrize("study", [fit_group, compare_groups])
def test_a_change_that_the_first_person_does_not_feel_makes_another_run(
    study, tmp_path, monkeypatch
):
    group = GROUP | {"s3": GROUP["s3"].resized(2)}
    study(Shifted(), group, tmp_path)
    assert not study(Shifted(), group, tmp_path).failed
    for model in (Shifted(fixed={"spare": 1}), Shifted(priors={"spare": "normal(3, 1)"})):
        with pytest.raises(ba.InputError, match="differ for spare"):
            study(model, group, tmp_path)
    monkeypatch.setattr(Shifted, "shift", 1.0)
    with pytest.raises(ba.InputError, match="code of Shifted has changed"):
        study(Shifted(), group, tmp_path)


@pytest.mark.system
def test_fixing_theta_is_another_run_though_the_first_person_has_no_gaze(tmp_path):
    group = {name: learner(name, 16, seed) for seed, name in enumerate("abc")}
    group["a"] = replace(group["a"], fixations=None)
    fit_group(ba.AARM("unconstrained", "none"), group, tmp_path)
    with pytest.raises(ba.InputError, match="differ for theta"):
        fit_group(ba.AARM("unconstrained", "none", fixed={"theta": 3}), group, tmp_path)


@pytest.mark.parametrize("overwrite", [False, True])
def test_no_study_writes_into_a_folder_of_another_kind(tmp_path, overwrite):
    fit_group(Measured(), GROUP, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ba.InputError, match="holds the results of fit-group"):
        ba.compare([Measured()], GROUP, tmp_path, overwrite=overwrite)
    with pytest.raises(ba.InputError, match="holds the results of fit-group"):
        ba.fit_all(Measured(), GROUP, tmp_path, overwrite=overwrite)
    assert contents(tmp_path) == before


def test_a_killed_run_leaves_no_old_table_and_loses_no_edit(tmp_path):
    subjects = {"a": learner("a")}
    ba.fit_all(SMALL, subjects, tmp_path, sampler=QUICK, workers=ONE_CORE)
    (tmp_path / "adequacy.csv").write_text("my notes")
    (tmp_path / "conditions.csv").write_text("my own file")
    with pytest.raises(KeyboardInterrupt):
        ba.fit_all(
            SMALL,
            subjects,
            tmp_path,
            seed=1,
            overwrite=True,
            workers=ba.Workers(1, progress=Killer()),
        )
    left = {
        file.name: text
        for file, text in contents(tmp_path).items()
        if file.suffix in (".csv", ".html", ".tex", ".png")
    }
    assert left.pop("conditions.csv") == b"my own file"
    ((name, text),) = left.items()
    assert (name.startswith("adequacy.earlier"), text) == (True, b"my notes")


def test_a_groups_tables_are_written_before_any_figure(tmp_path, monkeypatch):
    def killed(fit):
        raise KeyboardInterrupt

    monkeypatch.setattr(group_figures, "corners", killed)
    with pytest.raises(KeyboardInterrupt):
        fit_group(Measured(), GROUP, tmp_path)
    assert len(pd.read_csv(tmp_path / "group.csv")) == 2
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 4


def test_a_folder_keeps_the_defaults_that_it_was_begun_with(tmp_path, monkeypatch):
    def priors(**options):
        subjects, model = {"a": learner("a")}, ba.AARM("unconstrained", "none")
        ba.fit_all(
            model, subjects, tmp_path, sampler=QUICK, workers=ONE_CORE, figures="none", **options
        )
        return [p.describe() for p in ba.load_fit(tmp_path / "draws/a.h5").space.shown]

    before, usual = priors(), ba.AARM._library_defaults

    def changed(model):
        return usual(model) | {
            "free": ["lapse"],
            "priors": usual(model)["priors"] | {"gamma0": "normal(4, 1)"},
        }

    monkeypatch.setattr(ba.AARM, "_library_defaults", changed)
    assert priors() == before
    after = priors(overwrite=True)
    assert {each.split("(")[1].split(")")[0] for each in set(after) - set(before)} == {
        "gamma0",
        "lapse",
    }


def test_a_report_can_be_made_while_the_study_runs(tmp_path):
    ba.fit_all(
        SMALL, {"a": learner("a")}, tmp_path, sampler=QUICK, workers=ONE_CORE, figures="none"
    )
    with store.exclusive(tmp_path):
        assert len(ba.report(tmp_path, workers=ONE_CORE, figures="none").tables["convergence"]) == 1


def test_a_report_keeps_failures_and_edits(tmp_path):
    subjects = {name: learner(name) for name in "ab"}
    ba.fit_all(SMALL, subjects, tmp_path, sampler=QUICK, workers=ONE_CORE, figures="none")
    (tmp_path / "draws/b.h5").unlink()  # As if its job had failed.
    (tmp_path / "summary.csv").write_text("my notes")
    assert list(ba.report(tmp_path, workers=ONE_CORE, figures="none").failed) == ["b"]
    assert [file.read_text() for file in tmp_path.glob("*.earlier-*")] == ["my notes"]


def test_a_report_does_not_go_on_with_a_run_that_was_being_extended(tmp_path):
    def compare(iterations, workers):
        sampler = replace(QUICK, iterations=iterations)
        return ba.compare(
            [SMALL], {"a": learner("a")}, tmp_path, method="loo", sampler=sampler, workers=workers
        )

    compare(60, ONE_CORE)
    before = contents(tmp_path / "models")
    assert "not finished" in str(compare(120, reporters(ONE_CORE)).failed)
    assert contents(tmp_path / "models") == before
