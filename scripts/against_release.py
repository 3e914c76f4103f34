"""The CPU time of whole commands, beside that of another installation. See docs/benchmark.md.

    python scripts/against_release.py OTHER/bin/aarm rehder_hoffman2005.csv [--seeds 2]

Both sides have compiled beforehand. They are given this version's default model and priors, but
without the perseveration of gaze, which earlier releases lack.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

import bayes_aarm as ba

MODEL = ba.AARM(fixed={"gaze_perseveration": 0})


def cpu_seconds(*command: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        before = os.times()
        subprocess.run([*command, "--jobs", "1", "--out", out], check=True, capture_output=True)
        after = os.times()
    spent = after.children_user + after.children_system
    return spent - before.children_user - before.children_system


def default_model(data: Any) -> list[str]:
    """The prior of eta has never changed, and naming it would switch off the compiled loop."""
    free = [p for p in MODEL.space(data).free if p.name != "eta"]
    return ["--free=nu", *(f"--prior={p.name}={p.prior}" for p in free)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other")
    parser.add_argument("file")
    parser.add_argument("--seeds", type=int, default=2, help="One says little: rounds differ.")
    parser.add_argument("--only", default="everyone,recover")
    options = parser.parse_args()
    first = next(iter(ba.read_trials(options.file).values()))
    fit = ["fit", options.file, *default_model(first)]
    works = {"everyone": fit, "recover": ["recover", *default_model(ba.simulate(MODEL).data)]}

    def show(name: str, there: float, here: float) -> None:
        print(f"{name}: {there:.1f} s there, {here:.1f} s here: {here / there:.2f}", flush=True)

    def both(*arguments: str) -> list[float]:
        return [
            cpu_seconds(options.other, *arguments),
            cpu_seconds(sys.executable, "-m", "aarm_cli", *arguments, "--fix=gaze_perseveration=0"),
        ]

    both(*fit, f"--subject={first.subject}", "--figures=none")
    both(*works["recover"], "--trials=40")
    for name in options.only.split(","):
        times = []
        for seed in range(options.seeds):
            times.append(both(*works[name], f"--seed={seed}"))
            show(f"{name}, seed {seed}", *times[-1])
        show(f"{name}, all seeds", *np.sum(times, axis=0))


if __name__ == "__main__":
    main()
