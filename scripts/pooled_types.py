"""Does one parameter set for everyone give the order of Shepard's types? See docs/validation.md.

python scripts/pooled_types.py TRIALS.csv OUT [MODEL ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_aarm as ba

TRIALS, DRAWS = 128, 200
MODELS = {
    "aarm": ba.AARM(),
    "alcove": ba.ALCOVE(),
    "sustain": ba.SUSTAIN(),
    "gcm": ba.GCM(),
    "prototype": ba.Prototype(),
}


def observed_errors(data: ba.Trials) -> float:
    """Trials after the criterion count as correct."""
    hits, scored = data.proportions()["Accuracy"]["correct"]
    return float(np.sum(scored[:TRIALS] & ~hits[:TRIALS]) / TRIALS)


def main(source: str, out: str, *names: str) -> None:
    people = ba.read_trials(
        source, fixations=[], predictors=["type"], columns={"condition": "type"}
    )
    types = pd.Series([int(data.predictors["type"][0]) for data in people.values()], name="type")
    observed = pd.Series(map(observed_errors, people.values())).groupby(types)
    print("people", observed.agg(["mean", "sem"]).round(3).T, sep="\n", flush=True)
    for name in names or MODELS:
        model = MODELS[name]
        fit = ba.fit_group(model, people, Path(out, name), shared="all").fit
        assert fit is not None
        values = fit.values(0, DRAWS)
        # Each person's own trials, going round again for those who stopped early.
        errors = pd.DataFrame(
            1 - model.predictions(values, data.resized(TRIALS))["p_correct"].mean(axis=1)
            for data in people.values()
        )
        by_type = errors.groupby(types).mean()
        in_order = (by_type.diff().iloc[1:] > 0).all().mean()
        total = sum(model.log_likelihood(values.row(0), data) for data in people.values())
        print(f"{name}: {fit.verdict()}")
        print(f"In the types' order in {in_order:.0%} of draws. Log-likelihood {total:.0f}.")
        print(by_type.quantile([0.025, 0.5, 0.975], axis=1).round(3), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
