"""A task and a model of your own: a two-armed bandit, and a Rescorla-Wagner learner.

aarm simulate --model bandit.py:RescorlaWagner --subjects 8 --out bandit.csv
aarm fit bandit.csv --model bandit.py:RescorlaWagner
"""

import numpy as np

import bayes_aarm as ba


def reversals(n_trials, rng):
    """One arm pays on 80% of trials and the other on 20%. They swap every 40 trials."""
    p_left = np.where(np.arange(n_trials) // 40 % 2, 0.2, 0.8)
    return {
        "payoff_left": rng.random(n_trials) < p_left,
        "payoff_right": rng.random(n_trials) < 1 - p_left,
    }


# The file says what each arm would have paid, since a simulated person may pull the other one.
BANDIT = ba.choice_task(
    options=["left", "right"],
    columns=["payoff_left", "payoff_right"],
    designs={"reversals": (reversals, 160)},
)


class RescorlaWagner(ba.Learner):
    """The value of the chosen arm moves towards what it paid."""

    task = BANDIT

    def parameters(self, data):
        return [
            ba.Parameter.fraction("rate", "normal(-0.5, 0.75)", meaning="the learning rate"),
            ba.Parameter.positive("beta", "normal(1.25, 0.75)", meaning="the inverse temperature"),
        ]

    @staticmethod
    def learn(payoff, chosen, log_choice, rate, beta):
        value = np.full(2, 0.5)
        for t in range(len(payoff)):
            for arm in range(2):
                log_choice[t, arm] = beta * value[arm]
            arm = chosen.on(t)  # The person's choice in a fit, and its own in a simulation.
            if arm >= 0:
                value[arm] += rate * (payoff[t, arm] - value[arm])


class WinStayLoseShift(ba.Learner):
    """A rival that remembers only the last trial."""

    task = BANDIT

    def parameters(self, data):
        return [ba.Parameter.positive("bias", meaning="the log odds of following the rule")]

    @staticmethod
    def learn(payoff, chosen, log_choice, bias):
        for t in range(len(payoff) - 1):
            arm = chosen.on(t)
            if arm >= 0:
                log_choice[t + 1, arm] = bias if payoff[t, arm] > 0 else -bias
