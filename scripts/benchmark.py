"""Measures the speed and memory figures of docs/benchmark.md, side by side in one run.

    python scripts/benchmark.py [--people FILE] [--only likelihood,fits,...] [--peer-seconds 4]

FILE holds real people with fixations. Without it, simulated ones stand in. The `peers` part needs
the `benchmark` extra. Run it on an idle machine with at least two cores.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import peers as others
from threadpoolctl import threadpool_limits

import bayes_aarm as ba
import samplers
from bayes_aarm.tasks.category.designs import gaussian
from samplers.base.target import Array
from samplers.compute import parallel

DEFAULT = others.DEFAULT
MODEL = others.multinomial(DEFAULT)
"""What kernels are measured on, with `nu` as one of the terms. Fits are of the default model."""
RECOVERY = ba.simulate(DEFAULT)


def show(work: str, result: str, target: str = "") -> None:
    print(f"| {work} | {result} | {target} |", flush=True)


def quickest(*calls: Callable[[], Any], repeats: int = 9) -> list[float]:
    """Each call's shortest time. They take turns, so that a busy moment hits all alike."""
    return list(
        np.min([[timeit.timeit(call, number=1) for call in calls] for _ in range(repeats)], axis=0)
    )


def batch(model: Any, data: Any, n: int = 128) -> tuple[Any, Array]:
    target = model.target(data, threads=1)
    centre = target.to_unconstrained(model.example(data))
    return target, centre + 0.1 * np.random.default_rng(0).normal(size=(n, len(centre)))


def against_baseline(data: Any) -> tuple[float, float, float]:
    """Seconds for our evaluation, the baseline's, and numpy.exp on 79,800 doubles."""
    target, points = batch(MODEL, data)
    baseline, exponents = others.baseline_likelihood(target, data), -np.linspace(0, 20, 79_800)
    np.testing.assert_allclose(baseline(points[:8]), target.log_likelihood(points[:8]), rtol=1e-7)
    out = np.empty_like(exponents)
    ours, theirs, yardstick = quickest(
        partial(target.log_likelihood, points),
        partial(baseline, points[:16]),
        lambda: [np.exp(exponents, out=out) for _ in points],
    )
    return ours / len(points), theirs / 16, yardstick / len(points)


def likelihood(_: argparse.Namespace) -> None:
    for d, k in [(3, 2), (2, 2), (8, 2), (2, 4), (3, 4), (8, 4)]:
        means = np.zeros((k, d))
        means[:, 1] = 5 * np.arange(k)
        template = gaussian(means.tolist(), 400, np.random.default_rng(0))
        ours, theirs, yardstick = against_baseline(
            ba.simulate(MODEL, design=ba.Design(template, fixation_rate=20)).data
        )
        result = (
            f"{ours * 1e6:.0f} µs: {ours / yardstick:.2f} × numpy.exp, {theirs / ours:.1f} × "
            "faster than the baseline"
        )
        show(
            f"Likelihood, 400 continuous trials, D = {d}, K = {k}",
            result,
            "≤ 1.5 × numpy.exp" if (d, k) == (3, 2) else "",
        )
    mack = ba.simulate(MODEL, design=ba.Design("mack-6-1-2", fixation_rate=0)).data
    ours, theirs, _yardstick = against_baseline(mack)
    show(
        "Likelihood, 384 trials of 8 stimuli",
        f"{ours * 1e6:.1f} µs: {theirs / ours:.0f} × faster than the baseline",
        "≥ 30 ×",
    )
    bounded = others.multinomial(ba.AARM("norm-below-one"))
    for name, data in {"continuous": RECOVERY.data, "repeated": mack}.items():
        free, constrained = quickest(
            *(partial(t.log_likelihood, x) for t, x in (batch(m, data) for m in (MODEL, bounded)))
        )
        show(
            f"`norm-below-one` against the default, {name} stimuli",
            f"{constrained / free:.2f} × the time",
        )
    for design, wanted in {"mack-6-1-2": "≤ 12 ×, linear", "paper": "≤ 100 ×, linear"}.items():
        sets = [ba.simulate(MODEL, design=ba.Design(design, n)).data for n in (400, 4000)]
        small, large = quickest(
            *(partial(t.log_likelihood, x) for t, x in (batch(MODEL, data, 32) for data in sets))
        )
        memory = [peak_memory(data) for data in sets]
        show(
            f"Ten times the trials, `{design}`",
            f"{large / small:.1f} × the time, {memory[1] / memory[0]:.1f} × the memory",
            wanted,
        )

    choices = ba.simulate(ba.Decoy()).data
    target, points = batch(ba.Decoy(), choices)
    values = [target.to_natural(point) for point in points]
    np.testing.assert_allclose(
        others.decoy_by_trial(values[0], choices), target.log_likelihood(points[0])
    )
    ours, theirs = quickest(
        partial(target.log_likelihood, points),
        lambda: [others.decoy_by_trial(v, choices) for v in values],
    )
    show(
        "Adaptive gain, 1,000 rankings",
        f"{ours / len(points) * 1e6:.1f} µs: {theirs / ours:.0f} × faster than NumPy over trials",
        "≥ 10 ×",
    )


def avx2(_: argparse.Namespace) -> None:
    """With Numba and NumPy both held to what most laptops have. It needs an x86 processor."""
    wider = np.show_config("dicts")["SIMD Extensions"]["found"]
    said = python(
        f"import sys; sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})\n"
        "from benchmark import *; print(*against_baseline(RECOVERY.data))",
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma",
        NPY_DISABLE_CPU_FEATURES=" ".join(name for name in wider if "512" in name or "V4" in name),
    )[0]
    ours, theirs, yardstick = map(float, said.split())
    show(
        "Likelihood held to AVX2, D = 3, K = 2",
        f"{ours * 1e6:.0f} µs: {ours / yardstick:.2f} × numpy.exp, {theirs / ours:.1f} × faster "
        "than the baseline",
        "≤ 1.2 × numpy.exp",
    )


def on_prior_draws(models: list[Any], data: Any, n: int = 128) -> Array:
    """Each model's CPU seconds for an evaluation. Draws from the prior make lanes differ most."""
    targets = [model.target(data, threads=1) for model in models]
    calls = [
        partial(t.log_likelihood, t.sample_prior(np.random.default_rng(0), n)) for t in targets
    ]
    times = [[timeit.timeit(c, number=1, timer=time.thread_time) for c in calls] for _ in range(8)]
    return np.min(times, axis=0) / n


def rivals(arguments: argparse.Namespace) -> None:
    mine = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "examples" / "my_alcove.py"))
    built_in = [
        others.multinomial(kind()) for kind in (ba.ALCOVE, ba.SUSTAIN, ba.GCM, ba.Prototype)
    ]
    nine = people(arguments.people)
    sets = {
        "nine people": nine,
        "`mack-6-1-2`, choices alone": [
            ba.simulate(MODEL, design=ba.Design("mack-6-1-2", fixation_rate=0)).data
        ],
        "`paper`": [RECOVERY.data],
        "`integration-4`": [ba.simulate(MODEL, design="integration-4").data],
    }
    for name, group in sets.items():
        models = [MODEL, *built_in, others.multinomial(mine["MyALCOVE"]())]
        aarm, *each, own = np.mean([on_prior_draws(models, data) for data in group], axis=0)
        ratios = ", ".join(f"{m.label} {s / aarm:.2f}" for m, s in zip(built_in, each, strict=True))
        show(f"Time over AARM's {aarm * 1e6:.1f} µs, {name}", ratios, "≤ 2 ×")
        show(f"A user's ALCOVE over the built-in one, {name}", f"{own / each[0]:.2f} ×", "≤ 5 ×")

    terms = ["scaling", "lapse", "gaze_lag", "gaze_lapse", "nu"]
    models = [MODEL, MODEL.freeing(terms), *(MODEL.freeing([term]) for term in terms)]
    usual, every, *each = np.sum([on_prior_draws(models, data) for data in nine], axis=0)
    alone = ", ".join(f"{term} {s / usual:.2f}" for term, s in zip(terms, each, strict=True))
    show("AARM with all terms, nine people", f"{every / usual:.2f} × ({alone})", "≤ 2 ×")
    for model in built_in:
        pair = [model, model.freeing(terms)]
        usual, every = np.sum([on_prior_draws(pair, data) for data in nine], axis=0)
        show(f"{model.label} with all terms, nine people", f"{every / usual:.2f} ×", "≤ 2 ×")

    long = nine[0].resized(50_000)
    peaks = (
        f"{m.label} {peak_memory(long, m.freeing(terms)) / 1e6:.0f}" for m in (MODEL, *built_in)
    )
    show("Megabytes for a likelihood of 50,000 trials, all terms", ", ".join(peaks))


def nu(arguments: argparse.Namespace) -> None:
    nine = people(arguments.people)
    for name, group in {"nine people": nine, "the recovery design": [RECOVERY.data]}.items():
        models = [MODEL, MODEL.freeing(["nu"]), DEFAULT]
        without, free, usual = np.sum([on_prior_draws(models, data) for data in group], axis=0)
        said = f"{free / without:.2f} ×; with perseveration too, {usual / without:.2f} ×"
        show(f"The likelihood with `nu` over that without, {name}", said, "≤ 1.2 ×")
    counts = nine[0].fixations.copy()
    counts[5, 0] = 999
    usual, stray = (
        on_prior_draws([DEFAULT], data)[0] for data in (nine[0], replace(nine[0], fixations=counts))
    )
    show("With `nu`, one count of 999", f"{stray / usual:.1f} × the time")


def times(_: argparse.Namespace) -> None:
    races = (None, "lognormal-race", "racing-diffusion")
    for design in ("paper", "integration-4", "mack-6-1-2"):
        plan = ba.Design(design, fixation_rate=0)
        data = ba.simulate(ba.AARM(times=races[1]), design=plan).data
        for kind in (ba.AARM, ba.GCM, ba.ALCOVE, ba.SUSTAIN, ba.Prototype):
            alone, *timed = on_prior_draws([kind(times=race) for race in races], data)
            ratios = ", ".join(
                f"{r} {s / alone:.2f}" for r, s in zip(races[1:], timed, strict=True)
            )
            work = f"{kind.__name__} with times over its {alone * 1e6:.1f} µs without, `{design}`"
            show(work, ratios, "" if design.startswith("mack") else "≤ 1.5 ×")
    told = ba.simulate(MODEL, design=ba.Design("integration-4", None, 0, "right-wrong")).data
    labels, errors = (on_prior_draws([MODEL], d)[0] for d in (told.with_feedback("label"), told))
    show("Right/wrong feedback over labels, `integration-4`", f"{errors / labels:.2f} ×")


def peak_memory(data: Any, model: Any = MODEL) -> int:
    model.log_likelihood(model.example(data), data)  # Compiles.
    tracemalloc.start()
    target, points = batch(model, data, 8)
    tracemalloc.reset_peak()
    target.log_likelihood(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@cache
def people(path: str | None) -> list[Any]:
    """Nine, evenly spaced through the file."""
    if path is None:
        return [
            ba.simulate(MODEL, design=ba.Design("shepard-2", 120, 4), subject=str(n)).data
            for n in range(9)
        ]
    everyone = list(ba.read_trials(path).values())
    return [everyone[int(place)] for place in np.linspace(0, len(everyone) - 1, 9)]


def contest(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"the recovery design": RECOVERY.data} | {
        f"person {data.subject}": data for data in people(arguments.people)[1::3]
    }


@cache
def timed_fit(
    data: Any, threads: int, model: Any = DEFAULT, sampler: Any = None
) -> tuple[Any, float]:
    ba.fit(
        model, data.resized(16), sampler=ba.Tempered(budget=1), threads=threads
    )  # Loads everything.
    began = time.perf_counter()
    fit = ba.fit(model, data, sampler=sampler, threads=threads)
    return fit, time.perf_counter() - began


def worth(points: Array, seconds: float, interacting: bool = False) -> tuple[float, str]:
    """The smallest bulk or tail ESS a second, and a phrase with the verdict."""
    columns = {str(j): points[..., j] for j in range(points.shape[2])}
    found = samplers.diagnose(columns, np.zeros(len(points), int) if interacting else None)
    rate = np.nan_to_num([found.column("ess_bulk"), found.column("ess_tail")]).min() / seconds
    verdict = (
        "" if found.converged else f", not converged (R-hat {found.column('r_hat').max():.2f})"
    )
    return rate, f"{rate:,.{int(rate < 100)}f}{verdict}"


def our_worth(data: Any) -> tuple[float, str]:
    fit, seconds = timed_fit(data, 1)
    return worth(fit.snapshot.draws.points, seconds)


def fits(arguments: argparse.Namespace) -> None:
    paper = others.multinomial(ba.AARM(prior_set="paper"))
    truth = paper.target(RECOVERY.data).to_unconstrained(RECOVERY.parameters)
    baseline = others.baseline_sampler(paper, RECOVERY.data, truth, 300)
    protocol = ba.DEMCMC(burn_in=300, migration=0, start=tuple(truth))
    seconds = timed_fit(RECOVERY.data, 2, paper, protocol)[1]
    show(
        "The paper's protocol, two cores",
        f"{seconds:.1f} s against {baseline[1]:.0f} s: {baseline[1] / seconds:.1f} × faster",
        "≥ 10 ×",
    )
    (_, one), (fit, two) = (timed_fit(RECOVERY.data, threads) for threads in (1, 2))
    show(
        "Default `recover` from the prior, two cores",
        f"{two:.1f} s, converged: {fit.converged}",
        f"< {baseline[1]:.0f} s",
    )
    show("Two cores against one, the recovery design", f"{one / two:.2f} ×", "≥ 1.7 ×")

    for name, data in contest(arguments).items():
        start = DEFAULT.target(data).to_unconstrained(DEFAULT.example(data))
        plan = (start, 300) if data is RECOVERY.data else (None, 1000)
        ours, theirs = our_worth(data), worth(*others.baseline_sampler(DEFAULT, data, *plan))
        show(
            f"ESS a second on one core, {name}",
            f"{ours[1]}; baseline {theirs[1]}: {ours[0] / theirs[0]:.0f} ×",
            "≥ 20 ×",
        )


def shadowed_fit(data: Any) -> tuple[float, float]:
    """Seconds for a fit on one core, and for as many evaluations of the likelihood alone.

    The two take turns every few milliseconds, so that a busy moment hits both alike.
    """
    target, points = batch(DEFAULT, data, 512)
    done, alone = 0, 0.0

    def catch_up(snapshot: Any) -> None:
        nonlocal done, alone
        batches = (snapshot.evaluations - done) // len(points)
        alone += timeit.timeit(partial(target.log_likelihood, points), number=batches)
        done += batches * len(points)

    both = timeit.timeit(partial(ba.fit, DEFAULT, data, threads=1, progress=catch_up), number=1)
    return both - alone, alone


def overhead(arguments: argparse.Namespace) -> None:
    nine = people(arguments.people)
    timed_fit(nine[0], 2)  # Loads everything.
    whole, inside = np.transpose([shadowed_fit(data) for data in nine])
    shares = 1 - inside / whole
    show(
        "Time outside the likelihood, nine people",
        f"{1 - inside.sum() / whole.sum():.1%} of {whole.sum():.0f} s ({shares.min():.0%} to "
        f"{shares.max():.0%})",
        "< 25%",
    )
    target, points = batch(DEFAULT, nine[0], 16_384)
    halves = [partial(parallel.run, target.log_likelihood, [points] * 2, n) for n in (1, 2)]
    alone, paired = np.sum([quickest(*halves, repeats=1) for _ in range(50)], axis=0)
    show(
        "Two cores against one, the machine's own limit (likelihood alone)",
        f"{alone / paired:.2f} ×",
    )
    one, two = np.transpose(
        [
            quickest(*(partial(ba.fit, DEFAULT, data, threads=n) for n in (1, 2)), repeats=3)
            for data in nine
        ]
    )
    show(
        "Two cores against one, nine people",
        f"{one.sum() / two.sum():.2f} × in all ({min(one / two):.2f} to {max(one / two):.2f})",
        "≥ 1.7 ×",
    )


def peer_rates(data: Any, seed: int, seconds: float) -> dict[str, tuple[float, bool]]:
    """Each sampler's ESS a second, ours first, and whether that is only an upper bound."""
    began = time.process_time()
    points = ba.fit(DEFAULT, data, threads=1, seed=seed).snapshot.draws.points
    spent = time.process_time() - began
    draws = np.random.default_rng(seed).permutation(np.concatenate(points))
    rates = {"ours": (worth(points, spent)[0], False)}
    chains = {"NumPyro": others.nuts, "nutpie": others.nutpie, "emcee": others.differential}
    for label, peer in chains.items():
        run = peer(data, draws, max(seconds, spent / 2))
        chains_run, length = run.points.shape[:2]
        if chains_run * length < 200:  # Too few for an ESS, so each counts as independent.
            rates[label] = chains_run * length / run.seconds, True
        else:
            rates[label] = worth(*run, interacting=chains_run > 1)[0], False
    rate, finished = others.poco(data, max(seconds, 8 * spent), seed)
    return rates | {"pocoMC": (rate, not finished)}


def peers(arguments: argparse.Namespace) -> None:
    """CPU seconds on one core. Ours is a whole fit from the prior, and `others.Run` has theirs."""
    if not all(map(find_spec, ["numpyro", "nutpie", "pocomc"])):
        show("The peers", 'not run: pip install ".[benchmark]"')
        return
    if hasattr(os, "sched_setaffinity"):  # JAX would start a thread for each core.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    timed_fit(RECOVERY.data.resized(16), 1)  # Loads everything.
    for name, data in contest(arguments).items():
        runs = [peer_rates(data, seed, arguments.peer_seconds) for seed in range(arguments.seeds)]
        rates, bounds = np.transpose([list(run.values()) for run in runs])
        medians = np.median(rates, axis=1)
        said = "; ".join(
            f"{label} {'under ' * bool(bound.any())}{median:.1f} {each.round(1).tolist()}"
            for label, median, each, bound in zip(runs[0], medians, rates, bounds, strict=True)
        )
        show(
            f"ESS a second on one core, {name}: the median and each seed",
            f"{said}: {medians[0] / medians[1:].max():.1f} × the best",
            "≥ 3 ×",
        )


def python(program: str, **environment: str) -> tuple[str, str, float]:
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(
            [sys.executable, "-c", program],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=True,
        )
    return run.stdout, run.stderr, time.perf_counter() - began


def command(line: str, finally_print: str = "''") -> str:
    """A program that runs an `aarm` command line."""
    return (
        f"import atexit, sys; atexit.register(lambda: print('\\n', {finally_print})); "
        f"sys.argv[1:] = {line.split()}\n"
        "from aarm_cli.main import main; main()"
    )


def startup(_: argparse.Namespace) -> None:
    said, _errors, seconds = python(command("--help", "len({'numba', 'arviz'} & set(sys.modules))"))
    show(
        "`aarm --help`",
        f"{seconds:.2f} s; imports {said.split()[-1]} of Numba and ArviZ",
        "neither",
    )
    with tempfile.TemporaryDirectory() as cache_folder:
        study = command("recover --replicates 2 --design shepard-1 --trials 16 --budget 1 --jobs 2")
        runs = [
            (python(study, NUMBA_CACHE_DIR=cache_folder), len([*Path(cache_folder).glob("*/*")]))
            for _ in range(2)
        ]
    said = "; ".join(
        f"{n} kernels kept, {'with' if 'Compiling' in err else 'no'} notice, {s:.0f} s"
        for (_, err, s), n in runs
    )
    show("A first and a second run with two workers", said, "second: none")


def studies(_: argparse.Namespace) -> None:
    line = "calibrate --model adaptive-gain --replicates {} --jobs {}"
    python(command(line.format(1, 1)))
    for replicates in (20, 200):
        one, two = (python(command(line.format(replicates, jobs)))[2] for jobs in (1, 2))
        show(
            f"Two workers against one, a whole command of {replicates} replicates",
            f"{two:.0f} s against {one:.0f} s: {one / two:.2f} ×",
            "≥ 1.8 ×",
        )
    line = (
        "recover --model range --trials 50 --sampler de --iterations 100 --jobs 2 --replicates {}"
    )
    peak = "__import__('resource').getrusage(0).ru_maxrss"
    few, many = (int(python(command(line.format(n), peak))[0].split()[-1]) for n in (20, 200))
    show("The coordinator's peak memory, 200 replicates against 20", f"{many / few:.2f} ×", "flat")


def main() -> None:
    parts = {
        part.__name__: part
        for part in (likelihood, avx2, rivals, nu, times, fits, overhead, startup, studies, peers)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people")
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--peer-seconds", type=float, default=4)
    parser.add_argument("--seeds", type=int, default=3, help="For the peers.")
    arguments = parser.parse_args()
    print("| work | measured | target |\n|---|---|---|")
    with threadpool_limits(1):
        for name in arguments.only.split(","):
            parts[name](arguments)


if __name__ == "__main__":
    main()
