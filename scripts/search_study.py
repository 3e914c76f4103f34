"""How far two seeds' maxima differ, beside the error that is reported. See docs/validation.md.

python scripts/search_study.py TRIALS.csv OUT [EVERY [SKIP]]

EVERY 3 takes every third person, after leaving out the first SKIP.
"""

import sys
from pathlib import Path

import numpy as np

import bayes_aarm as ba
from bayes_aarm.models.aarm.variants import VARIANTS

MODELS = [ba.AARM(v, memory) for v in VARIANTS for memory in ("none", "primacy", "recency", "both")]


def main(source: str, out: str, every: str = "1", skip: str = "0") -> None:
    people = dict(list(ba.read_trials(source).items())[int(skip) :: int(every)])
    runs = [ba.compare(MODELS, people, Path(out, str(seed)), seed=seed).tables for seed in (0, 1)]
    first, second = (run["comparison"].set_index(["subject", "label"]) for run in runs)
    lead = first["log_likelihood"] - second["log_likelihood"]
    print(f"Within 1: {np.mean(lead.abs() < 1):.1%} of {len(lead)}. At most {lead.abs().max():.1f}")
    doubted = np.concatenate([first["search_gap"][lead < -1], second["search_gap"][lead > 1]]) > 0.5
    print(f"A gap over 0.5 for {doubted.mean():.0%} of the misses", end=", ")
    print(f"and {np.mean(first['search_gap'] > 0.5):.0%} of all fits")
    rankings = [run["ranking"].set_index("label") for run in runs]
    for own, other in (rankings, rankings[::-1]):
        moved = other["aic"] - other["aic"][own.index[0]] - own["delta_aic"]
        z = (moved / own["search_se"]).drop(own.index[0])
        print(f"Best: {own.index[0]}. Gaps moved by up to {moved.abs().max():.1f}", end=", ")
        print(f"{np.sqrt(np.mean(z**2)):.2f} search_se (root mean square), {z.abs().max():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
