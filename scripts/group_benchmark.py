"""Groups, for docs/validation.md and docs/benchmark.md. Times are CPU seconds on one core.

    python scripts/group_benchmark.py converge trials.csv --model unconstrained --memory none
    python scripts/group_benchmark.py converge trials.csv --seeds 5 --effect gamma0 "C(type)"
    python scripts/group_benchmark.py growth trials.csv --effect gamma0 "C(type)"
    python scripts/group_benchmark.py scale
    python scripts/group_benchmark.py nuts
    python scripts/group_benchmark.py race

Without a file, the people are simulated. `nuts` and `race` need the `benchmark` extra. No time
includes compiling.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import gammaln

import bayes_aarm as ba
from bayes_aarm import catalog
from bayes_aarm.inference.fitting import sample
from bayes_aarm.inference.group_fit import GroupFit
from bayes_aarm.pooling.formulas import predictors_in
from bayes_aarm.pooling.population import GroupModel
from samplers import diagnose
from samplers.analysis.diagnostics import quick_r_hat
from samplers.base.target import Array
from samplers.hierarchy import Hierarchical

PLAIN = ba.AARM("unconstrained", "none", fixed={"nu": 1})
NUTS_WARM_UP, NUTS_DRAWS = 500, 2000
MB = 1e-6 if sys.platform == "darwin" else 1e-3  # In one unit of `ru_maxrss`.


class Matching(ba.CategoryModel):
    """Knows each answer, so its race has one mean for the right option and one for the wrong."""

    def parameters(self, data: Any) -> list[ba.Parameter]:
        return []

    @staticmethod
    def learn(features: Any, feedback: Any, log_choice: Any, attention: Any) -> None:
        for t in range(len(features)):
            log_choice[t, feedback[t]] = 40.0
            for j in range(features.shape[1]):
                attention[t, j] = 1.0


def simulated(model: Any, n: int, trials: int, fixations: int = 4) -> dict[str, Any]:
    """People who learn Shepard's type II, with an sd of 0.4 around the model's example."""
    design, rng = ba.Design("shepard-2", trials, fixations), np.random.default_rng(0)
    people = {}
    for person in range(n):
        data = ba.simulate(model, design=design, seed=person, subject=f"s{person}").data
        space = model.space(data)
        middle = space.unconstrain(space.values(model.example(data)))
        values = space.constrain(rng.normal(middle, 0.4))
        people[data.subject] = model.respond(values, data, rng)[0]
    return people


def compile_for(model: Any, people: Mapping[str, Any]) -> None:
    few = GroupModel(model, dict(list(people.items())[:2]))
    sample(few, sampler=Hierarchical(budget=1), threads=1)


def timed(joint: GroupModel, **options: Any) -> tuple[GroupFit, float]:
    began = time.process_time()

    def follow(snapshot: Any) -> None:
        if (points := snapshot.draws.points).size:
            where = f"{snapshot.activity}, {snapshot.facts['sweeps']:,} sweeps"
            seconds = time.process_time() - began
            print(f"{seconds:.0f} s: {where}, R-hat {quick_r_hat(points):.4f}", file=sys.stderr)

    fit = sample(joint, threads=1, progress=follow, **options)
    seconds = time.process_time() - began
    print(f"{seconds:.1f} s, {fit.snapshot.evaluations:,} evaluations. {fit.verdict()}", flush=True)
    return fit, seconds


def converge(options: argparse.Namespace) -> None:
    effects = dict(options.effect)
    model = catalog.make_model(options.model, memory=options.memory) if options.model else ba.AARM()
    if options.file:
        read = ba.read_choices if isinstance(model, ba.Decoy) else ba.read_trials
        people: Mapping[str, Any] = read(options.file, predictors=predictors_in(effects.values()))
    else:
        people = simulated(model, 12, 64)
    compile_for(model, people)
    sampler, fits = Hierarchical(budget=options.budget), list[Any]()
    for seed in range(1, options.seeds + 1):  # Even seeds take the people in reverse.
        ordered = dict(list(people.items())[:: 1 if seed % 2 else -1])
        levels = {p.name: p.levels for p in fits[0].joint.predictors if p.levels} if fits else {}
        joint = GroupModel(model, ordered, effects=effects, levels=levels)
        fits.append(timed(joint, sampler=sampler, seed=seed)[0])
    print(fits[0])
    if len(fits) > 1:
        means, errors = ([f.diagnosis.column(name) for f in fits] for name in ("mean", "mcse_mean"))
        ratios = np.var(means, axis=0, ddof=1) / np.mean(np.square(errors), axis=0)
        print(f"sd of the means / MCSE, root mean square: {np.sqrt(ratios.mean()):.2f}")


def whole_command(*arguments: str) -> tuple[float, float]:
    """The CPU seconds and the peak memory of `aarm fit-group`, with its report."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "aarm_cli", "fit-group", *arguments, "--jobs=1"]
        child = subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL)
        _, child.returncode, used = os.wait4(child.pid, 0)
    seconds = used.ru_utime + used.ru_stime
    print(f"{seconds:.0f} s, {used.ru_maxrss * MB:.0f} MB, status {child.returncode}", flush=True)
    return seconds, used.ru_maxrss


def growth(options: argparse.Namespace) -> None:
    """A whole file against the mean of its tenths, since one tenth may be easy or hard."""
    given = [options.file, *(f"--effect={name} ~ {terms}" for name, terms in options.effect)]
    people = [f"--subject={name}" for name in ba.read_trials(options.file)]
    whole_command(*given, *people[::10])  # Compiles.
    tenths = np.mean([whole_command(*given, *people[k::10]) for k in range(10)], axis=0)
    longer, larger = whole_command(*given) / tenths
    print(f"Ten times the people take {longer:.1f} times as long, and {larger:.1f} the memory.")


def scale(options: argparse.Namespace) -> None:
    """The time of a sweep, and then memory and the file with as many draws as are ever kept."""
    from samplers.hierarchy import ensemble, rounds

    model = ba.AARM()
    people = simulated(model, 700, 32)
    compile_for(model, people)
    for n in (44, 175, 700):
        target = GroupModel(model, dict(list(people.items())[:n]), outsiders=False).target(1)
        rng = np.random.default_rng(0)
        start, schedule = rounds.begin(target, None, rng, 1), ensemble.Schedule(0, 40, 1, 1)
        began = time.process_time()
        ensemble.advance(target, start, schedule, rng)
        sweep = (time.process_time() - began) / schedule.last
        print(
            f"{n} people: {sweep * 1e3:.2f} ms a sweep, {sweep / n * 1e6:.1f} µs a person",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "group.h5"
        fit = timed(GroupModel(model, people), sampler=Hierarchical(budget=1), path=path)[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(
            f"{len(fit.person_draws.population)} draws of each person: a file of "
            f"{path.stat().st_size / 1e6:.0f} MB, and a peak of "
            f"{peak * MB:.0f} MB in memory"
        )


def jax_likelihood(people: list[Any]) -> Callable[[Any], Any]:
    """`PLAIN` for people with equally many trials, (people, 5) -> (people,), as one JAX scan.

    It merges repeated stimuli, as ours does.
    """
    import jax
    import jax.numpy as jnp

    x, feedback, choice, counts = (
        np.array([getattr(data, name) for data in people])
        for name in ("features", "feedback", "choice", "fixations")
    )
    stimuli = np.unique(x.reshape(-1, x.shape[2]), axis=0)
    distances = np.abs(x[:, :, None] - stimuli)
    taught = feedback[..., None] == np.arange(2)
    stored = 1.0 * taught[..., None] * (distances == 0).all(axis=3)[:, :, None]
    memory = np.cumsum(stored, axis=1) - stored
    constant = (gammaln(counts.sum(axis=2) + 1) - gammaln(counts + 1).sum(axis=2)).sum(axis=1)

    def person(point: Any, *trials: Any) -> Any:
        theta, gamma0 = jnp.exp(point[:2])

        def trial(log_alpha: Any, each: Any) -> Any:
            distance, strength, told, chosen, looks = each
            alpha, known = jnp.exp(log_alpha), strength.any(axis=1)
            activation = strength * jnp.exp(-distance @ alpha)
            sums, moments = activation.sum(axis=1) + 1e-100, activation @ distance
            share = jnp.where(known[chosen], sums[chosen] / sums.sum() * known.sum(), 1) / 2
            gradient = known[told] * (moments.sum(axis=0) / sums.sum() - moments[told] / sums[told])
            moved = jnp.clip(log_alpha + gamma0 * gradient * alpha, -30, 10)
            return moved, jnp.log(share) + looks @ jax.nn.log_softmax(theta * log_alpha)

        return jax.lax.scan(trial, point[2:], trials)[1].sum()

    inputs = distances, memory, feedback, choice, 1.0 * counts
    return lambda points: jax.vmap(person)(points, *inputs) + constant


def jax_race(people: list[Any]) -> Callable[[Any], Any]:
    """The lognormal race of `Matching`, (people, 4) -> (people,)."""
    import jax.numpy as jnp
    from jax.scipy.stats import norm

    rt = np.array([data.rt for data in people])
    sign = np.array([np.where(data.choice == data.feedback, 0.5, -0.5) for data in people])

    def likelihood(points: Any) -> Any:
        location, (evidence, shift, spread) = points[:, :1], jnp.exp(points.T[1:, :, None])
        log_time = jnp.log(rt - shift)
        winner = norm.logpdf(log_time, location - sign * evidence, spread) - log_time
        return (winner + norm.logsf(log_time, location + sign * evidence, spread)).sum(axis=1)

    return likelihood


def nuts_draws(
    joint: GroupModel, likelihood: Callable[[Any], Any], start: Array, centred: bool
) -> tuple[Array, float]:
    """One chain of NumPyro's NUTS with its defaults. `start` has a row for each person."""
    import jax
    import jax.numpy as jnp
    from numpyro.infer import NUTS

    jax.config.update("jax_enable_x64", True)
    middle, width = np.transpose([joint.moments[name] for name in joint.space.names])
    ours = [joint.likelihoods.log_likelihood(i, x[None])[0] for i, x in enumerate(start)]
    np.testing.assert_allclose(likelihood(start), ours, rtol=1e-8)

    def potential(rows: Any) -> Any:
        mean, sd, own = rows[0], jnp.exp(rows[1]), rows[2:]
        values, white = (own, (own - mean) / sd) if centred else (mean + sd * own, own)
        squares = jnp.sum(((mean - middle) / width) ** 2 + (sd / width) ** 2)
        total = likelihood(values).sum() + (1 - centred * len(own)) * rows[1].sum()
        return (squares + jnp.sum(white**2)) / 2 - total

    kernel = NUTS(potential_fn=potential)
    mean, sd = start.mean(axis=0), width / 2
    rows = np.vstack([mean, np.log(sd), start if centred else (start - mean) / sd])
    state = kernel.init(jax.random.PRNGKey(0), NUTS_WARM_UP, jnp.asarray(rows), (), {})
    step = jax.jit(lambda state: kernel.sample(state, (), {}))
    jax.block_until_ready(step(step(state)))
    began, draws, steps = time.process_time(), [], []
    for _ in range(NUTS_WARM_UP + NUTS_DRAWS):
        state = step(state)
        draws.append(np.concatenate([state.z[0], np.exp(state.z[1])]))
        steps.append(int(state.num_steps))
    print(f"NUTS took {np.mean(steps):.0f} gradients a draw.")
    return np.array(draws[NUTS_WARM_UP:]), time.process_time() - began


def nuts(options: argparse.Namespace) -> None:
    against_nuts(PLAIN, simulated(PLAIN, 12, 64), jax_likelihood, centred=False)


def race(options: argparse.Namespace) -> None:
    """The textbook race, without practice or stray times. Such strong data suit centring."""
    model = Matching(times="lognormal-race", fixed={"rt_practice": 0, "rt_stray": 0})
    against_nuts(model, simulated(model, 20, 400, 0), jax_race, centred=True)


def against_nuts(model: Any, people: dict[str, Any], in_jax: Any, centred: bool) -> None:
    """NUTS starts from one of our draws, and both sides pay for their warm-up."""
    compile_for(model, people)
    moments = GroupModel(model, people).moments
    halves = {f"sd[{name}]": f"halfnormal({sd})" for name, (_, sd) in moments.items()}
    joint = GroupModel(model, people, hyperpriors=halves, outsiders=False)  # As in `nuts_draws`.
    fit, seconds = timed(joint, seed=1)
    start = fit.person_draws.vectors[-1]
    draws, nuts_seconds = nuts_draws(joint, in_jax(joint.sequences), start, centred)
    theirs = diagnose(dict(zip(joint.names, draws.T[:, None], strict=True)))
    rates = []
    for name, found, spent in ("ours", fit.diagnosis, seconds), ("NUTS", theirs, nuts_seconds):
        ess = found.column("ess_bulk").min()
        rates.append(ess / spent)
        print(f"{name}: a least bulk ESS of {ess:.0f} in {spent:.1f} s, {rates[-1]:.1f} a second")
    gaps = fit.diagnosis.column("mean") - theirs.column("mean")
    gaps /= np.hypot(fit.diagnosis.column("mcse_mean"), theirs.column("mcse_mean"))
    print(
        f"Ratio {rates[0] / rates[1]:.1f}. The means differ by at most {abs(gaps).max():.1f} MCSE."
    )


def main() -> None:
    studies = {study.__name__: study for study in (converge, growth, scale, nuts, race)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--model")
    parser.add_argument("--memory")
    parser.add_argument("--effect", nargs=2, action="append", default=[])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--budget", type=int, default=Hierarchical.budget)
    options = parser.parse_args()
    studies[options.study](options)


if __name__ == "__main__":
    main()
