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
        (T, D), K = x.shape, log_choice.shape[1]
        node, w, a, n = np.zeros((T, D)), np.zeros((T, K)), np.zeros(T), 0
        alpha, out = np.full(D, 1 / D), np.zeros(K)
        for t in range(T):
            for j in range(D):
                node[n, j], attention[t, j] = x[t, j], alpha[j]
            known, out[:] = False, 0.0
            for i in range(n):
                distance, same = 0.0, True
                for j in range(D):
                    distance += alpha[j] * abs(x[t, j] - node[i, j])
                    same &= x[t, j] == node[i, j]
                a[i], known = np.exp(-c * distance), known or same
                for k in range(K):
                    out[k] += w[i, k] * a[i]
            a[n], n = 1.0, n + (feedback[t] >= 0 and not known)
            for k in range(K):
                log_choice[t, k] = phi * out[k]
                error = max(1 - out[k], 0) if k == feedback[t] else min(-1 - out[k], 0)
                for i in range(n if feedback[t] >= 0 else 0):
                    for j in range(D):
                        alpha[j] -= shift * c * error * w[i, k] * a[i] * abs(x[t, j] - node[i, j])
                    w[i, k] += rate * error * a[i]
            np.maximum(alpha, 0.0, alpha)
