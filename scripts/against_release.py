"""The CPU time of whole commands, beside that of another installation. See docs/validation.md.

python scripts/against_release.py OTHER/bin/aarm rehder_hoffman2005.csv
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PEOPLE = [f"--subject={number}" for number in (4, 18, 29, 43, 57, 68)]


def cpu_seconds(program: str, *arguments: str, cache: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        before = os.times()
        subprocess.run(
            [program, *arguments, "--jobs", "1", "--out", out],
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
            check=True,
            capture_output=True,
        )
        after = os.times()
    spent = after.children_user + after.children_system
    return spent - before.children_user - before.children_system


def main(other: str, file: str) -> None:
    ours, fit = str(Path(sys.executable).with_name("aarm")), ("fit", file, *PEOPLE)
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:

        def both(name: str, *arguments: str) -> tuple[float, float]:
            times = (
                cpu_seconds(other, *arguments, cache=old),
                cpu_seconds(ours, *arguments, cache=new),
            )
            print(
                f"{name}: {times[0]:.1f} s there, {times[1]:.1f} s here: {times[1] / times[0]:.2f}",
                flush=True,
            )
            return times

        both("One person, with compiling", "fit", file, "--subject", "4")
        both("One person", "fit", file, "--subject", "4")
        whole = both("Six people", *fit)[0]
        bare = cpu_seconds(ours, *fit, "--figures", "none", cache=new)
        print(f"Six people without figures: {bare:.1f} s: {bare / whole:.2f}", flush=True)
        both("A short recovery, which compiles the rest", "recover", "--trials=16", "--budget=1")
        # One seed says little, since a run that needs a second round takes half as long again.
        seeds = [both(f"Recover, seed {seed}", "recover", f"--seed={seed}") for seed in range(5)]
        there, here = map(sum, zip(*seeds, strict=True))
        print(f"Recover, five seeds: {there:.0f} s there, {here:.0f} s here: {here / there:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
