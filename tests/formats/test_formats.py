"""Files that releases wrote must open, whole, in every later one. Never regenerate these."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
from bayes_aarm.studies.workers import Progress
from tests.formats import record

HERE = Path(__file__).parent


def test_draws_of_version_1_open_and_extend(tmp_path):
    path = shutil.copy(HERE / "draws-1.h5", tmp_path / "s.h5")
    fit = ba.load_fit(path)
    assert fit.converged
    assert fit.draws["theta"].shape == (8, 512)
    assert fit.summary()["mean"].tolist() == pytest.approx([1.00844538, 0.91536728, 0.40320304])
    longer = ba.fit(fit.model, fit.data, sampler=ba.Tempered(chains=4, min_ess=5000), path=path)
    assert longer.summary()["ess_bulk"].min() >= 5000
    assert longer.snapshot.evaluations > fit.snapshot.evaluations


def test_scores_of_version_1_are_reused(tmp_path):
    fit = ba.load_fit(HERE / "draws-1.h5")
    stored = tmp_path / "models" / "unconstrained_none_shared" / "aic" / "s.json"
    stored.parent.mkdir(parents=True)
    written = Path(shutil.copy(HERE / "scores-1.json", stored)).stat().st_mtime_ns
    results = ba.compare([fit.model], {"s": fit.data}, tmp_path, searches=4)
    assert results.tables["comparison"]["aic"][0] == pytest.approx(141.5308879)
    assert stored.stat().st_mtime_ns == written


RELEASE = json.loads((HERE / "release-1.json").read_text())
DOCUMENTED = set((HERE / "documented.txt").read_text().split())
"""The names that the docs of a release showed. A member counts for each class that had it."""


@pytest.mark.parametrize("number", [1, 2])
def test_documented_names_arguments_and_flags_are_all_still_there(number):
    release, now = json.loads((HERE / f"release-{number}.json").read_text()), record.surface()
    for name, arguments in release["names"].items():
        if not {name, f"*.{name.rpartition('.')[2]}"} & DOCUMENTED:
            continue
        present = now["names"][name]
        assert all(argument in present for argument in arguments), name
        positional = [each for each in arguments if each[1] == "POSITIONAL_OR_KEYWORD"]
        assert present[: len(positional)] == positional, name
        added = [each for each in present if each not in arguments]
        assert all(each[2] is not None or each[1] == "VAR_KEYWORD" for each in added), name
    for command, flags in release["flags"].items():
        assert flags.items() <= now["flags"][command].items(), command


RELEASES = {n: json.loads((HERE / f"release-{n}.json").read_text()) for n in (1, 2)}


def unpack(folder, release=1):
    with zipfile.ZipFile(HERE / f"release-{release}.zip") as archive:
        archive.extractall(folder)


def stored_work(folder):
    files = [*folder.rglob("*.h5"), *folder.glob("*/**/*.json")]
    # LOO is computed again from the draws, since its standard error has been mended.
    return {file: file.read_bytes() for file in files if file.parent.name != "loo"}


# Wrong values that have been mended, and prose.
CHANGED = {"ess_bulk", "ess_tail", "verdict", "frequency", "omnibus_risk"}
CHANGED |= {"exceedance", "protected_exceedance", "elpd_loo_se", "search_se"}
# A group's simulations have other random numbers.
SIMULATED = {"predicted", "q025", "q975"}


def assert_keeps(tables):
    """Every row and column, in order and with its values. Columns may have been added."""
    for file, before in tables.items():
        after = pd.read_csv(file)
        kept = [
            n for n in before if n not in CHANGED and not re.match(r"attention.*(]|al|_sd)$", n)
        ]
        if file.parent.name.startswith("fit-group"):
            if file.stem == "adequacy":  # It now has a row for each person, not each sequence.
                assert set(after["subject"]) == set(before["subject"])
                continue
            if file.stem in ("checks", "curves", "predictive"):
                kept = [name for name in kept if name not in SIMULATED]
            if file.stem in ("group", "contrasts", "conditions"):  # Shares are now log shares.
                before, after = (t[~t["parameter"].str.match("share")] for t in (before, after))
                after = after[after.get("statistic", after["parameter"]) != "tau"]
        assert [name for name in after if name in before] == list(before), file
        pd.testing.assert_frame_equal(
            *(t[kept].reset_index(drop=True) for t in (after, before)),
            rtol=1e-4,
            atol=1e-6,
            obj=str(file),
        )


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("release", "study"), [(n, s) for n in RELEASES for s in RELEASES[n]["studies"]]
)
@pytest.mark.system
def test_a_folder_of_a_release_is_reported_and_resumed(run, tmp_path, release, study):
    unpack(tmp_path, release)
    folder = tmp_path / study
    work, tables = stored_work(folder), {file: pd.read_csv(file) for file in folder.glob("*.csv")}
    # The command records the study anew, which the report then reads without the data.
    again = f"{RELEASES[release]['studies'][study]} --out {study}"
    for line in [f"report {study}", again, f"report {study}"]:
        for file in tables:
            file.unlink()
        status, said = run(f"{line} --jobs 1")
        assert status == 0, said
        assert_keeps(tables)
        for data in ("trials.csv", "choices.csv", "people.csv") if line == again else ():
            (tmp_path / data).unlink(missing_ok=True)
    assert work.items() <= stored_work(folder).items()
    assert all(
        Path(file).exists() for file in RELEASES[release]["files"] if file.startswith(f"{study}/")
    )


@pytest.mark.parametrize("name", record.CHECKPOINTS)
@pytest.mark.parametrize("release", RELEASES)
def test_a_checkpoint_of_a_release_resumes(tmp_path, release, name):
    unpack(tmp_path, release)
    path = tmp_path / "stopped" / f"{name}.h5"
    stopped = ba.load_fit(path)
    assert "NOT FINISHED" in stopped.verdict()
    resumed = ba.fit(stopped.model, stopped.data, sampler=record.CHECKPOINTS[name], path=path)
    before, after = (each.snapshot.draws.points for each in (stopped, resumed))
    thin = resumed.snapshot.facts["thin"]
    assert np.array_equal(after[:, : before.shape[1] // thin], before[:, ::thin])
    # Another processor rounds differently, so only the Monte Carlo error can be asked for.
    summary = resumed.summary()
    assert np.all(
        abs(summary["mean"] - RELEASES[release]["unbroken_means"][name]) < 6 * summary["mcse_mean"]
    )


def test_a_first_release_run_with_another_prior_is_still_refused(run, tmp_path):
    unpack(tmp_path)
    line = RELEASE["studies"]["fit"].replace("normal(0,0.5)", "normal(0,0.500001)")
    assert "priors that differ for theta" in run(f"{line} --out fit")[1]
    assert "differ for" in run(f"{RELEASE['studies']['compare']} --fix gamma0=1 --out compare")[1]


def test_an_interrupted_study_of_the_first_release_is_not_reported_as_a_fit(run, tmp_path):
    unpack(tmp_path)
    for file in Path("recover-many").glob("*.*"):
        file.unlink()
    status, said = run("report recover-many")
    assert (status, "simulated subjects" in said) == (2, True)


def test_every_stored_run_of_the_second_release_opens(tmp_path):
    unpack(tmp_path, 2)
    files = sorted(tmp_path.rglob("*.h5"))
    assert len(files) == 23
    for file in files:
        fit = (ba.load_group if file.name == "group.h5" else ba.load_fit)(file)
        assert all(np.isfinite(draws).all() for draws in fit.draws.values()), file
        if file.parent.name.startswith("fit-group"):
            stored = pd.read_csv(file.with_name("quantities.csv"))["mean"].tolist()
            assert fit.summary()["mean"].tolist()[: len(stored)] == pytest.approx(stored), file


@pytest.mark.system
@pytest.mark.usefixtures("undrawn")
def test_a_killed_group_run_of_the_second_release_is_reported_and_resumed(run, tmp_path):
    unpack(tmp_path, 2)
    status, said = run("report stopped-group")
    assert (status, "NOT FINISHED" in said) == (1, True)
    assert len(pd.read_csv("stopped-group/contrasts.csv")) == 1
    before = ba.load_group("stopped-group/group.h5").snapshot.evaluations
    seen = []

    class Watcher(Progress):
        def sampling(self, snapshot):
            seen.append(snapshot.evaluations)

    summary = record.group_run("stopped-group", Watcher()).fit.summary()
    assert seen[0] >= before
    assert np.all(
        abs(summary["mean"] - RELEASES[2]["unbroken_means"]["group"]) < 6 * summary["mcse_mean"]
    )
