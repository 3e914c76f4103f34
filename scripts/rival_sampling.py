"""Whether the rivals and the observation terms can be sampled: the figures of docs/validation.md.

python scripts/rival_sampling.py convergence trials.csv   # every person, each rival's defaults
python scripts/rival_sampling.py calibration results      # 200 replicates a run; it resumes
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import bayes_aarm as ba
import recovery


def convergence(arguments: argparse.Namespace) -> None:
    people = ba.read_trials(arguments.path)
    print("| model | converged | median CPU s | most | median evaluations | not converged |")
    for model in (ba.SUSTAIN(), ba.ALCOVE(), ba.GCM(), ba.Prototype()):
        if arguments.only and model.name not in arguments.only:
            continue
        ba.fit(model, next(iter(people.values())), sampler=ba.Tempered(budget=1))  # Compiles.
        seconds, evaluations, failed = [], [], []
        for name, data in people.items():
            began = time.process_time()
            fit = ba.fit(model, data, seed=arguments.seed, threads=1)
            seconds.append(time.process_time() - began)
            evaluations.append(fit.snapshot.evaluations)
            failed += [] if fit.converged else [name]
        print(
            f"| {model.label} | {len(people) - len(failed)} of {len(people)} | "
            f"{np.median(seconds):.1f} | {max(seconds):.0f} | {np.median(evaluations):,.0f} | "
            f"{', '.join(failed)} |",
            flush=True,
        )


def with_dwell(design: ba.Design) -> ba.Design:
    """One order of the design's trials, with a second of gaze on each to be shared out."""
    trials = ba.simulate(ba.Guessing(), design=design).data
    dwell = np.full(trials.features.shape, 1000 / len(trials.feature_names))
    return ba.Design(replace(trials, fixations=None, dwell=dwell))


def calibration(arguments: argparse.Namespace) -> None:
    short = ba.Design("shepard-4", trials=32, fixation_rate=4)
    aarm = ba.AARM("lasso", "none", shared_alpha0=True)
    runs = {
        "guessing": (ba.Guessing(), short),
        "alcove": (ba.ALCOVE(free=["lapse", "gaze_lag"]), short),
        "sustain": (ba.SUSTAIN(), short),
        "gcm": (ba.GCM(), short),
        "prototype-dwell": (ba.Prototype(free=["lapse"]), with_dwell(short)),
        "aarm": (aarm.freeing(aarm.terms), short),
    }
    print("| run | parameters | smallest p | passed | CPU s | verdict |")
    for name, (model, design) in runs.items():
        if arguments.only and name not in arguments.only:
            continue
        began, out = time.process_time(), Path(arguments.path) / name
        result = recovery.calibrate(
            model,
            arguments.replicates,
            design,
            out,
            seed=arguments.seed,
            workers=ba.Workers(arguments.jobs),
        )
        table = result.tables["calibration"]
        worst = table.loc[table["p_value"].idxmin()]
        print(
            f"| {name} | {', '.join(table['parameter'])} | {worst['p_value']:.4f} "
            f"({worst['parameter']}) | {table['passed'].all()} | "
            f"{time.process_time() - began:.0f} | {' '.join(result.verdict.details)} |",
            flush=True,
        )


def main() -> None:
    parts = {"convergence": convergence, "calibration": calibration}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("path")
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
