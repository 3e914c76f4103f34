"""Measures the verdict on fit for docs/validation.md: its flags on real people, and false ones.

python scripts/adequacy_study.py FILE [--free NAME] [--multinomial] [--simulated] [--out rows.csv]

With --simulated, each person is also simulated from one draw of their posterior, and fitted again.
"""

import argparse

import numpy as np
import pandas as pd

import bayes_aarm as ba
from bayes_aarm.inference.person_fit import PersonFit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--free", action="append", default=[])
    parser.add_argument("--multinomial", action="store_true")
    parser.add_argument("--simulated", action="store_true")
    parser.add_argument("--budget", type=float, default=3e6)
    parser.add_argument("--out")
    arguments = parser.parse_args()
    model = ba.AARM(free=arguments.free, fixed={"nu": 1} if arguments.multinomial else {})
    sampler = ba.Tempered(budget=int(arguments.budget))
    rng, tables = np.random.default_rng(0), []

    def examine(data: ba.Trials, source: str) -> PersonFit:
        fit = ba.fit(model, data, sampler=sampler)
        tables.append(fit.adequacy().assign(source=source, converged=fit.converged))
        if arguments.out:
            pd.concat(tables).to_csv(arguments.out, index=False)
        return fit

    for data in ba.read_trials(arguments.file).values():
        values = examine(data, "real").values()
        if arguments.simulated:
            drawn = values.take(rng.integers(len(values.matrix), size=1))
            examine(model.respond(drawn, data, rng)[0], "simulated")
    for source, rows in pd.concat(tables).groupby("source"):
        flagged, people = rows[rows["flagged"]], rows.drop_duplicates("subject")
        others = flagged["subject"][flagged["check"] != "chance"].nunique()
        print(f"{source}: {len(people)} people, {people['converged'].sum()} converged")
        print(f"any flag: {flagged['subject'].nunique()}; any but chance: {others}")
        print(flagged.groupby(["check", "kind", "finding"]).size().to_string())
        print(rows[rows["check"] == "dispersion"][["observed", "expected"]].median().to_string())


if __name__ == "__main__":
    main()
