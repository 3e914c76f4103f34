"""Guessers, slow learners, strategies and reliability in simulated groups. See docs/validation.md.

python scripts/class_studies.py STUDY REPLICATES
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import logsumexp

import bayes_aarm as ba
from bayes_aarm.inference import estimates, reliability
from bayes_aarm.inference.fitting import sample
from bayes_aarm.inference.group_fit import GroupFit
from bayes_aarm.pooling.population import GroupModel

MODEL = ba.AARM("unconstrained", "none", shared_alpha0=True)
EFFECTS = {"gamma0": "arm"}
Values = dict[str, Any]


def person(
    number: int, values: Values, design: ba.Design, rng: Generator, model: Any = MODEL
) -> Any:
    """In the arm `a` if the number is even. Without values, a guesser with any bias."""
    seed = int(rng.integers(2**31))
    data = ba.simulate(model, values or None, design, seed=seed, subject=f"s{number}").data
    choice = data.choice if values else (rng.random(len(data)) < rng.random()).astype(int)
    return replace(data, choice=choice, predictors={"arm": np.full(len(data), "ab"[number % 2])})


def learners(n: int, means: Any, sd: float, design: ba.Design, rng: Generator) -> tuple[Any, Any]:
    """With their true log gamma0 and alpha0. `means` has those of each arm."""
    logs = rng.normal(np.resize(means, (n, 2)), sd)
    values = (dict(zip(("gamma0", "alpha0"), row, strict=True)) for row in np.exp(logs))
    return [person(k, own, design, rng) for k, own in enumerate(values)], logs


def fit(people: list[Any], rng: Generator, **pooling: Any) -> GroupFit:
    joint = GroupModel(MODEL, {data.subject: data for data in people}, **pooling)
    return sample(joint, int(rng.integers(2**31)), threads=1)


def effect(found: GroupFit) -> Any:
    return estimates.contrast_table(found).iloc[0]


def guessers(rng: Generator) -> Values:
    """How far one and two guessers among 16 move the contrast, in sds, and what classes cost."""
    design = ba.Design("shepard-2", 128, 0)
    people = learners(14, [[-1.5, 0], [-0.3, 0]], 0.4, design, rng)[0]
    extra = [person(k, {}, design, rng) for k in (15, 17)]
    found = {}
    for outsiders in (True, False):
        clean, *rest = (
            effect(fit(people + extra[:n], rng, effects=EFFECTS, outsiders=outsiders))
            for n in ((0, 1, 2) if outsiders else (0, 2))
        )
        name = "default" if outsiders else "no outsiders"
        found[f"width, {name}"] = clean["hdi_high"] - clean["hdi_low"]
        for n, own in zip((2, 1), rest[::-1], strict=False):
            found[f"{n} guessers, {name}"] = abs(own["mean"] - clean["mean"]) / clean["sd"]
    return found | {"ratio of widths": found["width, default"] / found["width, no outsiders"]}


def slow(rng: Generator) -> Values:
    """Those in the first arm are honest, and near chance."""
    people, logs = learners(
        16, [[-2.5, -0.5], [-0.5, -0.5]], 0.5, ba.Design("shepard-2", 96, 0), rng
    )
    found = fit(people, rng, effects=EFFECTS)
    row, own = effect(found), estimates.residuals(found)["alpha0"].own.mean(axis=0)
    return {
        "covered": row["hdi_low"] < 2 < row["hdi_high"],
        "estimate of 2": row["mean"],
        "accuracy of the slow": np.mean([d.choice == d.feedback for d in people[::2]]),
        "slow taken for guessers": found.probabilities["guessing"][::2].mean(),
        "reliability of alpha0": reliability.table(found).set_index("parameter")["mean"]["alpha0"],
        "squared correlation": np.corrcoef(own, logs[:, 1])[0, 1] ** 2,
        "converged": found.converged,
    }


def calibration(rng: Generator) -> Values:
    """Everything is drawn from the prior."""
    design = ba.Design("shepard-1", 32, 0)
    example = {f"s{k}": person(k, {}, design, rng) for k in range(10)}
    joint = GroupModel(MODEL, example)
    shares, population = rng.dirichlet(joint.kinds.weights), joint.sample_prior(rng, 1)
    classes, (wide,) = rng.choice(3, 10, p=shares), joint.target(1).wide
    logs = joint.hierarchy.sample_people(population, rng)[0]
    logs[classes == 2] = rng.normal(wide.mean, np.diag(wide.root), logs.shape)[classes == 2]
    values = [dict(zip(joint.dimensions, row, strict=True)) for row in np.exp(logs)]
    people = [person(k, {} if classes[k] == 1 else values[k], design, rng) for k in range(10)]
    found = fit(people, rng)
    draws = np.column_stack([found.population(), found.shares()[:, 0]])
    ranks = np.mean(draws < np.r_[population[0], shares], axis=0)
    chances, truly = found.probabilities.to_numpy(), classes[:, None] == np.arange(3)
    return dict(zip(joint.coordinates, ranks, strict=True)) | {"pairs": np.dstack([chances, truly])}


def strategies(rng: Generator) -> Values:
    """Set against each person's evidence under the true populations and shares."""
    design, models = (
        ba.Design("shepard-2", 96, 0),
        {"alcove": ba.ALCOVE(), "prototype": ba.Prototype()},
    )
    template, people, crowds = person(0, {}, design, rng), dict[str, Any](), []
    for model, n in zip(models.values(), (12, 8), strict=True):
        space = model.space(template)
        middle = space.unconstrain(space.values(model.example(template)))
        crowds.append(space.constrain(rng.normal(middle, 0.4, (20_000 + n, middle.size))))
        for row in range(n):
            data = person(len(people), space.row(crowds[-1].take(np.r_[row])), design, rng, model)
            people[data.subject] = data
    evidence = [
        [
            logsumexp(m.likelihood(d, m.space(d))(crowd.take(slice(-20_000, None))))
            for d in people.values()
        ]
        for m, crowd in zip(models.values(), crowds, strict=True)
    ]
    truth = np.repeat([0, 1], [12, 8])
    joint = GroupModel.mixed({label: GroupModel(m, people) for label, m in models.items()})
    found = sample(joint, int(rng.integers(2**31)), threads=1)
    chances = found.probabilities
    return {
        "right by exact evidence": np.mean(np.argmax(evidence + np.log([[12], [8]]), 0) == truth),
        "right among the models": np.mean(chances[[*models]].to_numpy().argmax(axis=1) == truth),
        "right among all classes": np.mean(chances.to_numpy().argmax(axis=1) == truth),
        "converged": found.converged,
    }


def main(study: str, replicates: str) -> None:
    work = {f.__name__: f for f in (guessers, slow, calibration, strategies)}[study]
    table = pd.DataFrame(work(np.random.default_rng(seed)) for seed in range(int(replicates)))
    if "pairs" not in table:
        print(table.astype(float).agg(["mean", "median", "max"]).T.round(3))
        return
    chance, truly = np.concatenate(table.pop("pairs").tolist()).reshape(-1, 2).T
    bins = pd.DataFrame({"stated": chance, "true": truly}).groupby(np.minimum(chance // 0.2, 4))
    print(bins.mean().assign(n=bins.size()).round(3))
    print(table.apply(lambda ranks: stats.kstest(ranks, "uniform").pvalue).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
