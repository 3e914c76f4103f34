"""An observation of your own: response times that are longer where the learner is unsure.

aarm fit trials.csv --model response_times.py:TimedGCM
"""

import numpy as np
from scipy import stats

import bayes_aarm as ba


class ResponseTimes(ba.Observation):
    kind = "times"  # Its name in tables and verdicts.
    field = "rt"  # The file's column, in seconds.
    parameters = (
        ba.Parameter.real("baseline", "normal(0, 1)", meaning="the log time when sure"),
        ba.Parameter.real("slowing", "normal(0, 1)", meaning="the cost of being unsure"),
        ba.Parameter.positive("spread", "normal(-1, 0.5)", meaning="the sd of log times"),
    )

    def distribution(self, latent, values):
        """A lognormal for each parameter set and trial."""
        doubt = 1 - np.exp(latent.log_choice).max(axis=2)
        mean = values["baseline"][:, None] + values["slowing"][:, None] * doubt
        return stats.lognorm(values["spread"][:, None], scale=np.exp(mean))

    def log_density(self, latent, values, data):
        return self.distribution(latent, values).logpdf(self.of(data))

    def simulate(self, latent, values, data, rng):
        return self.distribution(latent, values).rvs(latent.log_choice.shape[:2], random_state=rng)

    def on_even_scale(self, means):
        """Optional: the predictive check counts a gap by its ratio."""
        return np.log(means)


class TimedGCM(ba.GCM):
    observations = (*ba.GCM.observations, ResponseTimes())
