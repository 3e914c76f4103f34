"""What the benchmark measures against: the code that a modeller writes today, and other samplers.

The AARM versions are of the default model (competitive LASSO, both memory biases, power link), on
the same unconstrained scale and with the same priors as ours.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy.special import gammaln

import bayes_aarm as ba
from samplers.base.target import Array


def multinomial(model: Any) -> Any:
    """With the paper's likelihood, which the peers are given. `freeing` can still add terms."""
    return model.with_defaults({"free": []})


MODEL = multinomial(ba.AARM())


@numba.njit(cache=True)
def _pairwise(
    values: Array, x: Array, feedback: Array, choice: Array, fixations: Array, k: int
) -> float:
    """Plain loops over pairs of trials, with one `math.exp` for each and powers from a table."""
    n, d = x.shape
    theta, gamma0, (beta, lasso, eta, epsilon) = values[0], values[1], values[-4:]
    log_alpha, forget = np.log(values[2 : 2 + d]), 1 - epsilon ** np.arange(n + 1)
    sums, moments, h, distance = np.empty(k), np.empty((k, d)), np.empty(d), np.empty(d)
    alpha, seen, total = np.empty(d), np.zeros(k), 0.0
    for t in range(n):
        norm = 0.0
        for j in range(d):
            alpha[j] = math.exp(log_alpha[j])
            norm += math.exp(theta * log_alpha[j])
        for j in range(d):
            total += fixations[t, j] * (theta * log_alpha[j] - math.log(norm))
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
    data = trials.features, trials.feedback, trials.choice, counts, len(trials.categories)

    def likelihood(points: Array) -> Array:
        values = target.space.constrain(points)
        rest = [values[name] for name in ("gamma0", "alpha0", "beta", "lambda", "eta", "epsilon")]
        rows = np.column_stack([values.get("theta", np.ones(len(points))), *rest])
        return np.array([_pairwise(row, *data) for row in rows]) + constant

    return likelihood


def baseline_sampler(
    model: Any, trials: Any, start: Array | None, burn_in: int
) -> tuple[Array, float]:
    """19 walkers, 4,000 iterations of emcee's DE move. Gives (chains, draws, p) and seconds."""
    import emcee

    target, rng = model.target(trials), np.random.default_rng(0)
    likelihood = baseline_likelihood(target, trials)

    def density(points: Array) -> Array:
        return np.nan_to_num(
            target.log_prior(points) + likelihood(points), nan=-np.inf, posinf=-np.inf
        )

    walkers = (
        target.sample_prior(rng, 19)
        if start is None
        else start + 1e-3 * rng.normal(size=(19, len(start)))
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


def jax_posterior(trials: Any) -> Callable[[Any], Any]:
    """The log posterior as a JAX scan. It merges repeated stimuli, as ours does."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    tables, (counts, constant), k = (
        MODEL.target(trials).space.tables,
        _counts(trials),
        len(trials.categories),
    )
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
        counts,
        slot.ravel(),
        seen,
        np.arange(len(trials)) + 1,
    )

    def posterior(point: Any) -> Any:
        (theta, gamma0), (beta, lasso) = jnp.exp(point[:2]), jnp.exp(point[-4:-2])
        eta, epsilon = jax.scipy.special.ndtr(point[-2:])

        def trial(state: Any, each: Any) -> Any:
            (log_alpha, lasting, fading), (x, feedback, choice, looks, place, known, number) = (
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
            return (moved, lasting, fading), (choice >= 0) * chosen + looks @ jax.nn.log_softmax(
                theta * log_alpha
            )

        empty = jnp.zeros(len(stored))
        total = jax.lax.scan(trial, (point[2:-4], empty, empty), inputs)[1].sum() + constant
        return (
            total + tables.constant - 0.5 * jnp.sum((point - tables.mean) ** 2 * tables.precision)
        )

    return posterior


NUTS_DRAWS, POCO_DRAWS = (4, 500), 4096


def nuts(trials: Any) -> tuple[Array, float]:
    """NumPyro's NUTS with a dense mass matrix, from the prior, after 500 warm-up steps."""
    import jax
    from numpyro.infer import MCMC, NUTS

    target, posterior = MODEL.target(trials), jax_posterior(trials)
    example = target.to_unconstrained(MODEL.example(trials))
    np.testing.assert_allclose(
        posterior(example), target.log_prior(example) + target.log_likelihood(example), rtol=1e-8
    )
    chains, draws = NUTS_DRAWS
    kernel = NUTS(potential_fn=lambda point: -posterior(point), dense_mass=True)
    mcmc = MCMC(
        kernel,
        num_warmup=500,
        num_samples=draws,
        num_chains=chains,
        chain_method="sequential",
        progress_bar=False,
    )
    began = time.perf_counter()
    mcmc.run(
        jax.random.PRNGKey(0),
        init_params=jax.numpy.asarray(target.sample_prior(np.random.default_rng(0), chains)),
    )
    return np.asarray(mcmc.get_samples(group_by_chain=True)), time.perf_counter() - began


def poco(trials: Any) -> tuple[Array, float]:
    """pocoMC with its defaults on our likelihood. Gives its importance weights and seconds."""
    import pocomc
    from scipy.stats import norm

    target = MODEL.target(trials, threads=1)
    tables = target.space.tables
    prior = pocomc.Prior(
        [norm(*pair) for pair in zip(tables.mean, tables.precision**-0.5, strict=True)]
    )
    target.log_likelihood(tables.mean)
    began = time.perf_counter()
    sampler = pocomc.Sampler(prior, target.log_likelihood, vectorize=True, random_state=0)
    sampler.run(n_total=POCO_DRAWS, n_evidence=0, progress=False)
    return sampler.posterior()[1], time.perf_counter() - began
