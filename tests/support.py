"""Data, known targets and the statistical harness that the tests share."""

import runpy
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

import bayes_aarm as ba

AARM = [str(Path(sysconfig.get_path("scripts"), "aarm"))]
"""The installed command."""


def aarm(*arguments, **options):
    return subprocess.run([*AARM, *map(str, arguments)], capture_output=True, text=True, **options)


def example(name):
    """What a file in docs/examples defines, by name."""
    return runpy.run_path(str(Path(__file__).parents[1] / "docs" / "examples" / name))


def random_trials(rng, n=25, d=3, k=2, repeats=False, unit=1.0, fixations=True):
    """With blank choices, transfer trials and trials without fixations."""
    feedback = np.where(rng.random(n) < 0.15, -1, rng.integers(k, size=n))
    feedback[rng.choice(n, k, replace=False)] = np.arange(k)
    features = rng.integers(2, size=(n, d)) if repeats else rng.normal(size=(n, d))
    return ba.Trials(
        subject="s",
        trial=np.arange(1, n + 1),
        features=unit * features,
        feedback=feedback,
        choice=rng.integers(-1, k, size=n),
        fixations=rng.poisson(1.0, (n, d)) if fixations else None,
        feature_names=tuple(f"x{j + 1}" for j in range(d)),
        categories=tuple("ABCDEFGH"[:k]),
    )


def learner(subject="s", trials=32, seed=0):
    """A small subject whose posterior is quick to sample."""
    return ba.simulate(
        ba.AARM(), design=ba.Design("shepard-1", trials, 4), seed=seed, subject=subject
    ).data


SMALL = ba.AARM("unconstrained", "none", shared_alpha0=True, fixed={"nu": 1})
"""Three parameters, which is few enough for quadrature."""


@dataclass
class Known:
    """A target under a wide normal prior, with a map that makes each coordinate standard normal."""

    p: int
    log_density: object
    whiten: object
    prior_sd: float = 8.0

    @property
    def names(self):
        return tuple(f"x{j}" for j in range(self.p))

    def sample_prior(self, rng, n):
        return rng.normal(0, self.prior_sd, (n, self.p))

    def log_prior(self, points):
        return -0.5 * np.sum((points / self.prior_sd) ** 2, axis=1) - self.p * np.log(
            self.prior_sd * np.sqrt(2 * np.pi)
        )

    def log_likelihood(self, points):
        return self.log_density(points) - self.log_prior(points)


def _gaussian(white):
    return -0.5 * np.sum(white**2, axis=1)


def _from_whitening(p, whiten):
    return Known(p, lambda x: _gaussian(whiten(x)), whiten)


_WHITEN = np.linalg.inv(
    np.linalg.cholesky((0.1 * np.eye(4) + 0.9) * np.outer(*[[0.1, 1, 2, 0.5]] * 2))
)
TARGETS = {
    "correlated normal": _from_whitening(4, lambda x: (x - 1) @ _WHITEN.T),
    "banana": _from_whitening(
        2, lambda x: np.stack([x[..., 0], 2 * x[..., 1] - x[..., 0] ** 2], axis=-1)
    ),
    "heavy tails": Known(
        3,
        lambda x: -3 * np.log1p(x**2 / 5).sum(axis=1),
        lambda x: stats.norm.ppf(stats.t.cdf(x, 5)),
    ),
}


def two_modes():
    """Weights 0.2 and 0.8 in 9 dimensions. The modes differ in width, and are over 35 sd apart."""

    def log_density(x):
        return np.logaddexp(
            np.log(0.2) + _gaussian((x + 3) / 0.5) - 9 * np.log(0.5),
            np.log(0.8) + _gaussian((x - 3) / 0.25) - 9 * np.log(0.25),
        )

    return Known(9, log_density, None, prior_sd=4.0)


def worst_z(target, points):
    """How far (chains, draws, p) are from the target, in standard errors, over moments and tails.

    Errors come from batch means of the average over chains, so chains need not be independent.
    """
    white = target.whiten(points)
    checks = [
        white,
        white**2 - 1,
        (np.abs(white) > stats.norm.ppf(0.975)) - 0.05,
        white * np.roll(white, 1, axis=2),
    ]
    series = np.concatenate(checks, axis=2).mean(axis=0)
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(series, 25)])
    return np.max(np.abs(batches.mean(axis=0)) / stats.sem(batches))


Z_LIMIT = 5.0
"""With 24 degrees of freedom and 16 checks, a correct sampler exceeds this once in 1,500 runs."""
