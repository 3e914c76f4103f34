"""What the benchmark measures against: the code that a modeller writes today, and other samplers.

The AARM versions are of the default model (competitive LASSO, both memory biases, power link), on
the same unconstrained scale and with the same priors as ours.
"""

import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy.special import gammaln

import bayes_aarm as ba
from bayes_aarm.observations.fixations import recent_gaze
from samplers.base.target import Array


def multinomial(model: Any) -> Any:
    """With the paper's likelihood. `freeing` can still add terms."""
    return model.with_defaults({"free": []})


DEFAULT = ba.AARM()


@numba.njit(cache=True)
def _log_counts(counts: Array, log_share: Array, nu: float) -> float:
    """The Conway-Maxwell-multinomial, normalised by convolving the features' series."""
    n, total = int(counts.sum()), 0.0
    log_factorial = np.array([math.lgamma(k + 1) for k in range(n + 1)])
    summed = np.ones(1)
    for j in range(len(counts)):
        series = nu * (np.arange(n + 1) * (log_share[j] + math.log(n)) - log_factorial)
        total += series[int(counts[j])] - series.max()
        summed = np.convolve(summed, np.exp(series - series.max()))[: n + 1]
    return total - math.log(summed[n])


@numba.njit(cache=True)
def _pairwise(
    values: Array, x: Array, feedback: Array, choice: Array, fixations: Array, past: Any, k: int
) -> float:
    """Plain loops over pairs of trials, with one `math.exp` for each and powers from a table."""
    n, d = x.shape
    theta, gamma0, (beta, lasso, eta, epsilon, nu, psi) = values[0], values[1], values[-6:]
    log_alpha, forget = np.log(values[2 : 2 + d]), 1 - epsilon ** np.arange(n + 1)
    sums, moments, h, distance = np.empty(k), np.empty((k, d)), np.empty(d), np.empty(d)
    alpha, seen, total = np.empty(d), np.zeros(k), 0.0
    for t in range(n):
        norm = 0.0
        for j in range(d):
            alpha[j] = math.exp(log_alpha[j])
            norm += math.exp(theta * log_alpha[j])
        if nu == 1 and psi == 0:
            for j in range(d):
                total += fixations[t, j] * (theta * log_alpha[j] - math.log(norm))
        elif fixations[t].any():
            drive = (1 - psi * past[1][t]) * theta * log_alpha + psi * past[0][t]
            total += _log_counts(fixations[t], drive - math.log(np.exp(drive).sum()), nu)
        sums[:], moments[:] = 1e-300, 0.0
        for i in range(t):
            exponent = 0.0
            for j in range(d):
                distance[j] = abs(x[t, j] - x[i, j])
                exponent += alpha[j] * distance[j]
            activation = ((1 - forget[i + 1] * forget[t - i]) * (1 - eta) + eta) * math.exp(
                -exponent
            )
            sums[feedback[i]] += activation
            for j in range(d):
                moments[feedback[i], j] += activation * distance[j]
        if choice[t] >= 0:
            total += math.log(
                (sums[choice[t]] / sums.sum() * seen.sum() if seen[choice[t]] else 1) / k
            )
        for j in range(d):
            g = moments[:, j].sum() / sums.sum() - moments[feedback[t], j] / sums[feedback[t]]
            h[j] = (g * seen[feedback[t]] - lasso) * alpha[j]
        for j in range(d):
            log_alpha[j] = min(max(log_alpha[j] + gamma0 * h[j] - beta * (h.sum() - h[j]), -30), 10)
        seen[feedback[t]] = 1
    return total


def _counts(trials: Any) -> tuple[Array, float]:
    counts = np.zeros(trials.features.shape) if trials.fixations is None else 1.0 * trials.fixations
    return counts, gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()


def baseline_likelihood(target: Any, trials: Any) -> Callable[[Array], Array]:
    counts, constant = _counts(trials)
    data = trials.features, trials.feedback, trials.choice, counts
    fixed = recent_gaze(counts), len(trials.categories)

    def likelihood(points: Array) -> Array:
        values = target.space.constrain(points)
        rest = [values[name] for name in ("gamma0", "alpha0", "beta", "lambda", "eta", "epsilon")]
        theta, nu = (values.get(name, np.ones(len(points))) for name in ("theta", "nu"))
        psi = values.get("gaze_perseveration", np.zeros(len(points)))
        rows = np.column_stack([theta, *rest, nu, psi])
        plain = (nu == 1) & (psi == 0)
        return np.array([_pairwise(row, *data, *fixed) for row in rows]) + constant * plain

    return likelihood


def baseline_sampler(
    model: Any, trials: Any, start: Array | None, burn_in: int
) -> tuple[Array, float]:
    """4,000 iterations of emcee's DE move. Gives (chains, draws, p) and seconds.

    It has the paper's 19 walkers, or the two for each parameter that emcee insists on.
    """
    import emcee

    target, rng = model.target(trials), np.random.default_rng(0)
    likelihood = baseline_likelihood(target, trials)

    def density(points: Array) -> Array:
        return np.nan_to_num(
            target.log_prior(points) + likelihood(points), nan=-np.inf, posinf=-np.inf
        )

    n = max(19, 2 * len(target.names))
    walkers = (
        target.sample_prior(rng, n)
        if start is None
        else start + 1e-3 * rng.normal(size=(n, len(start)))
    )
    density(walkers)
    sampler = emcee.EnsembleSampler(
        *walkers.shape, density, moves=emcee.moves.DEMove(), vectorize=True
    )
    began = time.perf_counter()
    with np.errstate(all="ignore"):
        sampler.run_mcmc(
            emcee.State(walkers, random_state=np.random.RandomState(0).get_state()), 4000
        )
    return sampler.get_chain(discard=burn_in).swapaxes(0, 1), time.perf_counter() - began


def decoy_by_trial(values: dict[str, float], data: Any) -> float:
    """Adaptive gain under Plackett-Luce, in NumPy arrays with a row for each trial."""
    centred = data.options - data.options.mean(axis=1, keepdims=True) - [values["c1"], values["c2"]]
    weight = np.exp(
        1 / (1 + np.exp(-centred / values["s"])) @ [values["w"], 1 - values["w"]] / values["tau"]
    )
    rows, total = np.arange(len(data)), weight.sum(axis=1)
    first, second = weight[rows, data.choice], weight[rows, data.second]
    return float(np.log(first / total * second / (total - first)).sum())


def _splits(counts: Array) -> tuple[Array, Array]:
    """Every way to split each trial's fixations among the features, and the trial of each."""
    found = [
        (t, *head, n - sum(head))
        for t, n in enumerate(counts.sum(axis=1).astype(int))
        for head in itertools.product(range(n + 1), repeat=counts.shape[1] - 1)
        if sum(head) <= n
    ]
    return np.array(found, float)[:, 1:], np.array(found)[:, 0]


def jax_posterior(trials: Any) -> Callable[[Any], Any]:
    """The log posterior as a JAX scan. It merges repeated stimuli, as ours does."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    target, counts, k = DEFAULT.target(trials), _counts(trials)[0], len(trials.categories)
    tables, (splits, owner) = target.space.tables, _splits(counts)
    recent, remembered = recent_gaze(counts)
    weights, by_trial = -gammaln(splits + 1).sum(axis=1), (owner, len(counts), True)
    stored, slot = np.unique(
        np.column_stack([trials.feedback, trials.features]), axis=0, return_inverse=True
    )
    members = stored[:, 0] == np.arange(k)[:, None]
    taught = trials.feedback[:, None] == np.arange(k)
    seen = np.cumsum(taught, axis=0) - taught > 0
    inputs = (
        trials.features,
        trials.feedback,
        trials.choice,
        slot.ravel(),
        seen,
        np.arange(len(trials)) + 1,
    )

    def posterior(point: Any) -> Any:
        (theta, gamma0), (beta, lasso) = jnp.exp(point[:2]), jnp.exp(point[-6:-4])
        (eta, epsilon), nu = jax.scipy.special.ndtr(point[-4:-2]), jnp.exp(point[-2])
        psi = 2 * jax.scipy.special.ndtr(point[-1]) - 1

        def trial(state: Any, each: Any) -> Any:
            (log_alpha, lasting, fading), (x, feedback, choice, place, known, number) = (
                state,
                each,
            )
            alpha, distance = jnp.exp(log_alpha), jnp.abs(stored[:, 1:] - x)
            exponent = jnp.where(lasting > 0, -distance @ alpha, -1e30)
            activation = (lasting + fading) * jnp.exp(
                exponent - jax.lax.stop_gradient(exponent.max())
            )
            sums, moments = (
                members @ activation + 1e-100,
                members @ (activation[:, None] * distance),
            )
            chosen = jnp.log(
                jnp.where(known[choice], sums[choice] / sums.sum() * known.sum(), 1) / k
            )
            g = known[feedback] * (
                moments.sum(axis=0) / sums.sum() - moments[feedback] / sums[feedback]
            )
            h, primacy = (g - lasso) * alpha, epsilon**number
            moved = jnp.clip(log_alpha + gamma0 * h - beta * (h.sum() - h), -30, 10)
            lasting = lasting.at[place].add(eta + (1 - eta) * primacy)
            fading = fading.at[place].add((1 - eta) * (1 - primacy)) * epsilon
            return (moved, lasting, fading), ((choice >= 0) * chosen, log_alpha)

        empty = jnp.zeros(len(stored))
        chosen, log_alpha = jax.lax.scan(trial, (point[2:-6], empty, empty), inputs)[1]
        drive = (1 - psi * remembered[:, None]) * theta * log_alpha + psi * recent
        terms = nu * (jnp.sum(splits * drive[owner], axis=1) + weights)
        top = jax.ops.segment_max(jax.lax.stop_gradient(terms), *by_trial)
        normalisers = top + jnp.log(jax.ops.segment_sum(jnp.exp(terms - top[owner]), *by_trial))
        looks = nu * jnp.sum(counts * drive - gammaln(counts + 1)) - normalisers.sum()
        prior = tables.constant - 0.5 * jnp.sum((point - tables.mean) ** 2 * tables.precision)
        return prior + chosen.sum() + looks

    example = target.to_unconstrained(DEFAULT.example(trials)) + 0.3
    expected = target.log_prior(example) + target.log_likelihood(example)
    np.testing.assert_allclose(jax.jit(posterior)(example), expected, rtol=1e-8)
    return posterior


class Run(NamedTuple):
    """What a Markov chain drew in some CPU seconds, which leave out compiling and warm-up.

    Each peer starts among draws from the posterior, so its rate is more than a user would get.
    """

    points: Array  # (chains, draws, p)
    seconds: float


def _stepping(step: Callable[[], Any], seconds: float) -> Run:
    """Call `step`, which gives the chains' next points, until the time is up."""
    began, points = time.process_time(), []
    while time.process_time() - began < seconds:
        points.append(step())
    return Run(np.stack(points, axis=1), time.process_time() - began)


def nuts(trials: Any, draws: Array, seconds: float) -> Run:
    """NumPyro's NUTS. It is given the posterior's covariance, and adapts its step size."""
    import jax
    from numpyro.infer import NUTS

    posterior, warm_up = jax_posterior(trials), 50
    kernel = NUTS(
        potential_fn=lambda point: -posterior(point),
        step_size=0.1,
        inverse_mass_matrix=np.cov(draws.T),
        adapt_mass_matrix=False,
        dense_mass=True,
    )
    state = kernel.init(jax.random.PRNGKey(0), warm_up, jax.numpy.asarray(draws[0]), (), {})
    advance = jax.jit(lambda state: kernel.sample(state, (), {}))

    def step() -> Array:
        nonlocal state
        state = advance(state)
        return np.asarray(state.z)[None]

    for _ in range(warm_up):
        step()
    return _stepping(step, seconds)


def nutpie(trials: Any, draws: Array, seconds: float) -> Run:
    """nutpie's NUTS on the JAX version, in coordinates that the posterior's covariance whitens."""
    import jax
    from nutpie import sample
    from nutpie.compiled_pyfunc import from_pyfunc

    posterior, root = jax_posterior(trials), np.linalg.cholesky(np.cov(draws.T))
    both = jax.jit(jax.value_and_grad(lambda white: posterior(draws[0] + root @ white)))
    p, warm_up = len(root), 100
    points: list[Array] = []
    times: list[float] = []

    def density(white: Array) -> tuple[float, Array]:
        value, gradient = both(white)
        return float(value), np.array(gradient)

    def note(white: Array) -> dict[str, Array]:
        points.append(draws[0] + root @ white)
        times.append(time.process_time())
        return {"x": points[-1]}

    model = from_pyfunc(
        p,
        lambda: density,
        lambda *_: note,
        [np.dtype(float)],
        [(p,)],
        ["x"],
        make_initial_point_fn=lambda _: np.full(p, 0.01),
    )
    options = {"chains": 1, "seed": 0, "progress_bar": False, "blocking": False}
    running = sample(model, tune=warm_up, draws=10**6, **options)
    while len(times) <= warm_up or times[-1] - times[warm_up - 1] < seconds:
        with suppress(TimeoutError):
            running.wait(timeout=0.2)
    running.cancel()
    return Run(np.array(points[warm_up : len(times)])[None], times[-1] - times[warm_up - 1])


def differential(trials: Any, draws: Array, seconds: float) -> Run:
    """emcee's DE move with 32 walkers, on our likelihood."""
    import emcee

    target = DEFAULT.target(trials, threads=1)

    def density(points: Array) -> Array:
        total = target.log_prior(points) + target.log_likelihood(points)
        return np.where(total < np.inf, total, -np.inf)

    sampler = emcee.EnsembleSampler(
        32, draws.shape[1], density, moves=emcee.moves.DEMove(), vectorize=True
    )
    start = emcee.State(draws[:32], random_state=np.random.RandomState(0).get_state())
    states = sampler.sample(start, iterations=None, store=False)
    return _stepping(lambda: next(states).coords.copy(), seconds)


def poco(trials: Any, seconds: float, seed: int) -> tuple[float, bool]:
    """pocoMC with its defaults on our likelihood: its weights' ESS a second, and if it finished.

    If it did not, the rate is a bound. It needs an iteration for each 256 effective draws that it
    still lacks, and each of those is taken to be as quick as its quickest so far. The first,
    which loads libraries, is free.
    """
    import pocomc
    from scipy.special import softmax
    from scipy.stats import norm

    target = DEFAULT.target(trials, threads=1)
    tables, wanted, times = target.space.tables, 4096, []

    class Timed(pocomc.Sampler):
        def _not_termination(self, particles: Any) -> bool:
            times.append(time.process_time())
            in_time = len(times) < 3 or times[-1] - times[1] < seconds
            return in_time and bool(super()._not_termination(particles))

    prior = pocomc.Prior(
        [norm(*pair) for pair in zip(tables.mean, tables.precision**-0.5, strict=True)]
    )
    sampler = Timed(prior, target.log_likelihood, vectorize=True, random_state=seed)
    sampler.run(n_total=wanted, n_evidence=0, progress=False)
    worth = 1 / np.sum(softmax(sampler.particles.compute_logw_and_logz(1.0)[0]) ** 2)
    to_come = max(wanted - worth, 0) // sampler.n_active * np.diff(times).min()
    return max(worth, wanted) / (times[-1] - times[1] + to_come), worth >= wanted
