"""A choice and its time, from a race between one accumulator for each option.

With P the model's choice probabilities among K options, and n the trial's place, option c has

    m_c = rt_location - rt_evidence (P_c - 1/K) - rt_practice log n

Its time is lognormal around m_c, or that of a diffusion whose mean time is exp(m_c). The first to
finish gives the choice, and with `rt_shift` added the time. A share `rt_stray` of trials instead
have a random choice and a widely spread time. `race_kernel.py` is tested against this file.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from bayes_aarm.core.data import BLANK, Counts, Dataset
from bayes_aarm.core.parameters import Parameter, Values
from bayes_aarm.core.subjects import counted
from bayes_aarm.core.transforms import LOG_SQRT_2PI, Identity, Log, Logit
from bayes_aarm.observations import race_kernel
from bayes_aarm.observations.base import Finding, Latent, Tuned, draw
from bayes_aarm.observations.choices import ChoiceObservation
from bayes_aarm.observations.links import term
from bayes_aarm.observations.race_kernel import LONGEST, STRAY_SPREAD
from samplers.base.errors import InputError, require_one_of
from samplers.base.priors import Prior
from samplers.base.target import Array

# The priors are for a median time of 1.
_BEFORE = (
    term("rt_location", Identity(), "normal(0.25, 1)", "the log time of an even first trial"),
    term("rt_evidence", Log(), "normal(0.5, 0.75)", "how far a likely option is quicker"),
    term("rt_practice", Identity(), "normal(0.05, 0.15)", "speeding with practice", neutral=0.0),
    term("rt_shift", Log(), "normal(-1.25, 0.75)", "the time outside the race", neutral=0.0),
)
_SPREAD = term("rt_spread", Log(), "normal(-0.25, 0.5)", "the sd of log times", open_below=True)
_THRESHOLD = term("rt_threshold", Log(), "normal(0.4, 0.5)", "the threshold", open_below=True)
_STRAY = term("rt_stray", Logit(), "normal(-4, 1.25)", "the share of stray times", neutral=0.0)
_UNIT_POWERS = {"rt_location": 1.0, "rt_shift": 1.0, "rt_threshold": 0.5}


def log_lognormal(u: Array, m: Array, spread: Any) -> tuple[Array, Array]:
    """The log density and the log survival of one accumulator."""
    z = (np.log(u) - m) / spread
    return -0.5 * z**2 - LOG_SQRT_2PI - np.log(spread * u), log_ndtr(-z)


def log_diffusion(u: Array, m: Array, threshold: Array) -> tuple[Array, Array]:
    drift = threshold * np.exp(-m)
    short, reflected = (threshold - drift * u) / np.sqrt(u), (threshold + drift * u) / np.sqrt(u)
    density = np.log(threshold) - 1.5 * np.log(u) - 0.5 * short**2 - LOG_SQRT_2PI
    returned = 2 * drift * threshold + log_ndtr(-reflected) - log_ndtr(short)
    return density, log_ndtr(short) + np.log(np.maximum(-np.expm1(returned), 1e-300))


def _racing(data: Any) -> Array:
    """(T, K) the options that can be chosen."""
    if hasattr(data, "available"):
        return np.asarray(data.available == 1)
    return np.ones((len(data), len(data.categories)), bool)


def _deadline(data: Dataset) -> Array:
    return np.full(len(data), np.nan) if data.deadline is None else data.deadline


def _time(data: Any) -> Array:
    """(T,) each response's time, the deadline that a trial outlasted, or NaN."""
    return np.where(data.choice == BLANK, _deadline(data), np.where(data.rt > 0, data.rt, np.nan))


class Race(ChoiceObservation):
    """It takes the place of the choices, and reads only `Latent.log_choice`."""

    kind = "times"
    checked_as: ClassVar = dict.fromkeys(("curve", "stimuli"), "choices")
    findings: ClassVar = {
        **ChoiceObservation.findings,
        "quantiles": Finding(
            "times missed",
            "the model misses the spread or the course of the response times. Look at their "
            "quantiles, and compare the other race",
        ),
        "outlier": Finding(
            "unlikely time",
            "one response is far less likely than any that the model makes, and can move the "
            "estimates. Leave out --fix rt_stray",
        ),
    }

    def __init__(self, title: str, width: Parameter) -> None:
        self.title, self._width, self._diffusion = title, width.name, width is _THRESHOLD
        self.parameters = (*_BEFORE, width, _STRAY)  # type: ignore[misc]

    def default_priors(self) -> dict[str, str]:
        return {p.name: p.prior.exactly() for p in self.parameters}

    def parameters_for(self, data: Dataset, priors: Mapping[str, str]) -> list[Parameter]:
        """With these priors moved to the unit of the study's times."""
        if data.rt is None or not data.usual_rt:
            raise InputError(
                f"Subject {data.subject} has no response times. Name their column with --column "
                "rt=NAME (in Python, columns={'rt': NAME}), or leave out --times."
            )
        shifts = {name: power * math.log(data.usual_rt) for name, power in _UNIT_POWERS.items()}
        return [
            replace(p, prior=Prior.parse(priors[p.name]).shifted(shifts.get(p.name, 0.0)))
            for p in self.parameters
        ]

    def describe(self, data: Dataset) -> str:
        late = ", which on a trial without a choice was taken to have outlasted the deadline"
        race = self.title + late * (data.deadline is not None)
        return (
            f". Choices and their times came from {race}. The link from choice probabilities to "
            "that race, speeding with practice and the share of stray times are bayes-aarm's own"
        )

    def caveats(self, data: Any) -> list[str]:
        untimed = np.sum((data.choice != BLANK) & (data.rt <= 0))
        said = (
            f"Subject {data.subject} has {counted(untimed, 'time')} of 0 or less, taken as blank."
        )
        return [said] * bool(untimed)

    def present(self, data: Dataset) -> Array:
        return super().present(data) | ~np.isnan(_deadline(data))

    def _means(self, latent: Latent, values: Values, data: Dataset) -> Array:
        """(n, T, K) m. A model that is always even has no `rt_evidence`."""
        lead = np.exp(latent.log_choice) - 1 / _racing(data).sum(axis=1, keepdims=True)
        practice = np.outer(values["rt_practice"], np.log(data.places))
        usual = values["rt_location"][:, None] - practice
        evidence = np.reshape(values.get("rt_evidence", 0.0), (-1, 1, 1))
        return np.clip(usual[..., None] - evidence * lead, -LONGEST, LONGEST)

    def log_choice(self, latent: Latent, values: Values, data: Dataset) -> Array:
        """(n, T, K) the log probability of each choice, whatever its time."""
        return self._log_chances(self._means(latent, values, data), values, _racing(data))

    def _log_chances(self, m: Array, values: Values, racing: Array) -> Array:
        chances, stray = np.zeros(m.shape), values["rt_stray"][:, None, None]
        for options in np.unique(racing, axis=0):
            trials, n = np.all(racing == options, axis=1), options.sum()
            cells: Any = np.ix_(np.arange(len(m)), trials, options)
            own = np.ascontiguousarray(m[cells].reshape(-1, n))
            widths = np.repeat(values[self._width], trials.sum()).reshape(-1, 1)
            won = race_kernel.chances(own, widths, self._diffusion, race_kernel.space_for(n))
            chances[cells] = (1 - stray) * won.reshape(len(m), -1, n) + stray / n
        with np.errstate(divide="ignore"):
            return np.log(np.minimum(chances, 1))

    def log_density(self, latent: Latent, values: Values, data: Any) -> Array:
        m, racing, time = self._means(latent, values, data), _racing(data), _time(data)
        chosen, answered = data.choice[:, None] == np.arange(m.shape[2]), data.choice != BLANK
        u, stray = time - values["rt_shift"][:, None], values["rt_stray"][:, None]
        accumulator = log_diffusion if self._diffusion else log_lognormal
        with np.errstate(all="ignore"):
            density, survival = accumulator(u[..., None], m, values[self._width][:, None, None])
            race = np.sum(np.where(chosen, density, survival), axis=2, where=racing)
            race = np.where(u > 0, race, np.where(answered, -np.inf, 0))
            density, survival = log_lognormal(time, values["rt_location"][:, None], STRAY_SPREAD)
            strayed = np.where(answered, density - np.log(racing.sum(axis=1)), survival)
            total = np.logaddexp(np.log1p(-stray) + race, np.log(stray) + strayed)
        if (untimed := answered & np.isnan(time)).any():
            chances = self._log_chances(m[:, untimed], values, racing[untimed])
            total[:, untimed] = chances[:, chosen[untimed]]
        return total

    def responses(
        self, latent: Latent, values: Values, data: Any, rng: Generator
    ) -> dict[str, Array]:
        m, racing = self._means(latent, values, data), _racing(data)
        width = values[self._width][:, None, None]
        finish = rng.wald(np.exp(m), width**2) if self._diffusion else rng.lognormal(m, width)
        finish = np.where(racing, finish, np.inf)
        choice, time = finish.argmin(axis=2), finish.min(axis=2) + values["rt_shift"][:, None]
        strays = rng.random(time.shape) < values["rt_stray"][:, None]
        guess = draw(np.broadcast_to(np.where(racing, 0, -np.inf), m.shape), rng)
        anytime = rng.lognormal(values["rt_location"][:, None], STRAY_SPREAD, time.shape)
        choice, time = np.where(strays, guess, choice), np.where(strays, anytime, time)
        answered = self.present(data) & ~(time > _deadline(data))
        return {
            "choice": np.where(answered, choice, BLANK),
            "rt": np.where(answered & ~np.isnan(_time(data)), time, np.nan),
        }

    def tuned(self, data: Any, active: Collection[str]) -> Tuned:
        racing, time = _racing(data), _time(data)
        among = np.cumsum(racing, axis=1)[np.arange(len(data)), data.choice] - 1
        choice = np.where(data.choice == BLANK, BLANK, among).astype(np.int64)
        own = race_kernel.Times(choice, time, np.log(time), np.log(data.places), self._diffusion)
        n_work = race_kernel.n_work(racing.shape[1])
        return Tuned(race_kernel.score, own, race_kernel.prepare, n_work, needs_shares=False)

    def curves(self, data: Any) -> dict[str, dict[str, Any]]:
        limited = ~np.isnan(_deadline(data))
        late = {"Timeouts": {"missed": Counts(limited & (data.choice == BLANK), limited)}}
        return super().curves(data) | (late if limited.any() else {})

    def guessed(self, values: Values, data: Any) -> Array:
        racing = _racing(data)
        even = np.broadcast_to(-np.log(racing.sum(axis=1, keepdims=True)), racing.shape)[None]
        terms = self.log_density(Latent(even, even, even), values, data)
        return terms[:, self.present(data)].sum(axis=1)

    def absorbs_outliers(self, values: Values) -> bool:
        return bool(np.all(values["rt_stray"] > 0))


RACES = {
    "lognormal-race": Race("a lognormal race (Heathcote & Love 2012)", _SPREAD),
    "racing-diffusion": Race("a racing diffusion (Tillman, Van Zandt & Logan 2020)", _THRESHOLD),
}


def race_of(times: str | None) -> Race | None:
    if times is not None:
        require_one_of("model of response times", times, RACES)
    return RACES.get(times or "")
