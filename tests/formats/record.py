"""Records what the installed version writes and offers, for later versions to be held to.

    python -m tests.formats.record NAME    # at a release: writes NAME.zip and NAME.json

The archive has a results folder for each command, without its figures and page.
"""

import inspect
import json
import shlex
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import bayes_aarm as ba
import recovery
import samplers
from aarm_cli.commands import app
from bayes_aarm.aarm import supplement
from bayes_aarm.inference.person_fit import PersonFit
from bayes_aarm.studies.workers import Progress

MODEL = "--model unconstrained --memory none --shared-alpha0"
TWO = f"{MODEL} --model lasso"
BRIEF = "--sampler de --iterations 40 --chains 8"
DESIGN = "--design shepard-1 --trials 16 --fixation-rate 3"
SHORT = "--budget 3000"
GROUPS = f"{DESIGN} {MODEL} {SHORT} --fix theta=1 --people 4 --replicates 2"
SIMULATED = {
    "people.csv": f"simulate {DESIGN} --subjects 6",
    "trials.csv": f"simulate {DESIGN} --subjects 2",
    "choices.csv": "simulate --model adaptive-gain --trials 100 --subjects 3",
}
STUDIES = {
    "fit": f"fit trials.csv {MODEL} {BRIEF} --prior 'theta=normal(0,0.5)'",
    "fit-decoy": "fit choices.csv --subject s1 --model range --sampler emcee --iterations 40",
    "compare": f"compare trials.csv {TWO} --searches 4",
    "compare-loo": f"compare trials.csv --subject s1 {TWO} {BRIEF} --method loo",
    "compare-evidence": f"compare trials.csv --subject s1 {TWO} {BRIEF} --method evidence",
    "compare-cv": "compare choices.csv --model range --model divisive --method cv --searches 4",
    "recover": f"recover {DESIGN} {MODEL} {BRIEF} --truth theta=1.5",
    "recover-many": f"recover {DESIGN} {MODEL} {BRIEF} --replicates 3 --range theta=0.5:2",
    "calibrate": f"calibrate {DESIGN} {MODEL} {BRIEF} --replicates 3",
    "recover-models": f"recover-models {DESIGN} {TWO} --replicates 2 --searches 4",
    "decoy-map": "decoy-map choices.csv",
    "fit-group": f"fit-group people.csv {MODEL} {SHORT} --effect 'gamma0 ~ phase + dose'",
    "fit-group-within": f"fit-group sessions.csv {MODEL} {SHORT} --effect 'theta ~ phase' "
    "--column sequence=phase",
    "fit-group-shares": f"fit-group people.csv --model gcm {SHORT} --effect 'share ~ phase'",
    "fit-group-decoy": f"fit-group choices.csv --model range {SHORT} --shared all",
    "compare-groups": f"compare-groups people.csv {MODEL} {SHORT} --effect 'gamma0 ~ phase' "
    "--fix theta=1 --max-refits 0",
    "power": f"power {GROUPS} --effect gamma0=0.7",
    "recover-group": f"recover-group {GROUPS} --effect gamma0=0.7",
    "calibrate-group": f"calibrate-group {GROUPS} --effect gamma0",
}
CHECKPOINTS = {
    "tempered": ba.Tempered(chains=4),
    "de": ba.DEMCMC(iterations=300, burn_in=50, chains=4),
}
CHECKPOINTED = {"gamma0": 0.5, "alpha0": 0.3}
"""The fixed values of the model that is stopped in mid-run, which keep its file small."""


def _arguments(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name not in ("self", "cls")
    ]


def surface():
    """Each public name with its arguments, and each command with its flags."""
    names = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (ba, recovery, samplers)
        for name in package.__all__
    }
    names |= {
        f"{supplement.__name__}.{name}": each
        for name, each in vars(supplement).items()
        if getattr(each, "__module__", None) == supplement.__name__ and name[0] != "_"
    }
    names["bayes_aarm.Fit"], found = PersonFit, {}  # It is what `fit` returns.
    for name, each in names.items():
        found[name] = []
        with suppress(ValueError, TypeError):  # Exceptions and protocols have no signature.
            found[name] = _arguments(each)
        for member in dir(each) if inspect.isclass(each) else ():
            if member[0] != "_" and not hasattr(Exception, member) and not hasattr(tuple, member):
                method = getattr(each, member)
                found[f"{name}.{member}"] = _arguments(method) if callable(method) else []
    commands = typer.main.get_command(app).commands
    flags = {
        name: {flag: repr(p.default) for p in command.params for flag in p.opts}
        for name, command in commands.items()
    }
    return {"names": found, "flags": flags}


def _checkpoint(name, sampler):
    def stop(snapshot):
        if snapshot.draws.points.size:
            raise KeyboardInterrupt

    model = ba.AARM("unconstrained", "none", shared_alpha0=True, fixed=CHECKPOINTED)
    data = ba.read_trials("trials.csv")["s1"]
    with suppress(KeyboardInterrupt):
        ba.fit(model, data, sampler=sampler, path=f"stopped/{name}.h5", progress=stop)
    return ba.fit(model, data, sampler=sampler).summary()["mean"].tolist()


def _add_predictors():
    """The level that comes first in the file is the later in the alphabet."""
    people = pd.read_csv("people.csv")
    number = people["subject"].str[1:].astype(int) - 1
    people["phase"] = np.where(number % 2, "post", "pre")
    people.assign(dose=number // 2 + 1).to_csv("people.csv", index=False)
    people["subject"] = "s" + (number // 2).astype(str)
    people.to_csv("sessions.csv", index=False)


class _Killer(Progress):
    def sampling(self, snapshot):
        if snapshot.draws.points.size:
            raise KeyboardInterrupt


def group_run(out, progress):
    """The run that is stopped once it has draws, and that tests resume."""
    model = ba.AARM("unconstrained", "none", shared_alpha0=True, fixed={"theta": 1})
    people = ba.read_trials("people.csv", predictors=["phase"])
    workers = ba.Workers(1, progress=progress)
    return ba.fit_group(model, people, out, effects={"gamma0": "phase"}, workers=workers)


def main(stem):
    stem = Path(stem).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for out, line in (SIMULATED | STUDIES).items():
            if out == "fit":
                _add_predictors()
            words = [*shlex.split(line), "--out", out, *["--jobs", "1"] * (out in STUDIES)]
            subprocess.run([sys.executable, "-m", "aarm_cli", *words], check=True)
        means = {name: _checkpoint(name, sampler) for name, sampler in CHECKPOINTS.items()}
        with suppress(KeyboardInterrupt):
            group_run("stopped-group", _Killer())
        means["group"] = group_run(None, Progress()).fit.summary()["mean"].tolist()
        files = sorted(path for path in Path().rglob("*") if path.is_file())
        with zipfile.ZipFile(stem.with_suffix(".zip"), "w", zipfile.ZIP_LZMA) as archive:
            for path in files:
                if path.suffix not in (".png", ".pdf", ".html", ".lock") and path.name != ".lock":
                    content = path.read_bytes().replace(scratch.encode(), b"/moved-away")
                    archive.writestr(path.as_posix(), content)
    written = [path.as_posix() for path in files if path.name[0] != "."]
    record = surface() | {"studies": STUDIES, "files": written, "unbroken_means": means}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()]
    stem.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
