"""ALCOVE as your own rule. Fit it with `aarm fit trials.csv --model my_alcove.py:MyALCOVE`."""

import numpy as np

import bayes_aarm as ba


class MyALCOVE(ba.CategoryModel):
    free_by_default = ("gaze_lapse",)  # Attention can reach 0 on a feature that is looked at.

    def parameters(self, data):
        priors = {"c": (1.5, 0.75), "phi": (0.7, 0.75), "rate": (-2, 0.75), "shift": (-2, 1.5)}
        return [ba.Parameter.positive(name, f"normal{prior}") for name, prior in priors.items()]

    @staticmethod
    def learn(x, feedback, log_choice, attention, c, phi, rate, shift):
        (T, D), K, n, a = x.shape, log_choice.shape[1], 0, np.zeros(len(x))
        node, w, alpha = np.zeros((T, D), np.float64), np.zeros((T, K)), np.full(D, 1 / D)
        for t in range(T):
            for j in range(D):
                attention[t, j] = alpha[j] = max(alpha[j], 0)
                node[n, j] = x[t, j]
            a[n], new = 1.0, feedback[t] >= 0
            for i in range(n):
                distance, same = 0.0, True
                for j in range(D):
                    distance += alpha[j] * abs(x[t, j] - node[i, j])
                    same &= x[t, j] == node[i, j]
                a[i], new = np.exp(-c * distance), new and not same
            n += new
            for k in range(K):
                out = 0.0
                for i in range(n):
                    out += w[i, k] * a[i]
                log_choice[t, k] = phi * out
                error = max(1 - out, 0) if k == feedback[t] else min(-1 - out, 0)
                for i in range(n if feedback[t] >= 0 else 0):
                    for j in range(D):
                        alpha[j] -= shift * c * error * w[i, k] * a[i] * abs(x[t, j] - node[i, j])
                    w[i, k] += rate * error * a[i]
