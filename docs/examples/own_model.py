"""A model written outside the package: exemplar categorisation with attention that never moves."""

from dataclasses import replace

import numpy as np

import bayes_aarm as ba
import recovery


class StaticExemplar(ba.Model):
    def parameters(self, data):
        return [
            ba.Parameter.positive("weight", "normal(0, 1)", labels=data.feature_names, symbol="w"),
            ba.Parameter.fraction("lapse", "normal(-1.5, 0.5)"),
        ]

    def probabilities(self, values, data):
        """(parameter sets, trials, categories)."""
        stimuli, which = np.unique(data.features, axis=0, return_inverse=True)
        taught = data.feedback[:, None] == np.arange(len(data.categories))
        stored = np.eye(len(stimuli))[which][:, :, None] * taught[:, None]
        memory = np.cumsum(stored, axis=0) - stored  # Counts before each trial.
        similarity = np.exp(-np.abs(stimuli[:, None] - stimuli) @ values["weight"].T)
        support = (similarity[which].mT @ memory).swapaxes(0, 1) + 1e-9
        lapse = values["lapse"][:, None, None]
        return (1 - lapse) * support / support.sum(axis=2, keepdims=True) + lapse / taught.shape[1]

    def pointwise(self, values, data):
        chosen = self.probabilities(values, data)[:, np.arange(len(data)), data.choice]
        return {"choices": np.where(data.choice >= 0, np.log(chosen), np.nan)}

    def respond(self, values, data, rng):
        p = self.probabilities(values, data)
        drawn = np.argmax(np.log(p) + rng.gumbel(size=p.shape), axis=2)
        return [replace(data, choice=np.where(data.choice >= 0, row, -1)) for row in drawn]


model, design = StaticExemplar(), ba.Design("shepard-2", trials=64, fixation_rate=0)
truth = {"weight": [3, 3, 0.3], "lapse": 0.05}
subjects = {"s1": ba.simulate(model, truth, design, subject="s1").data}

print(ba.fit(model, subjects["s1"]))
print(recovery.recover(model, truth, design, "results/recovery").verdict)
print(
    ba.compare(
        [model, ba.AARM("lasso", "none")], subjects, "results/comparison", searches=8
    ).verdict
)
