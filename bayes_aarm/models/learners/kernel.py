"""Runs any learning rule over a batch of parameter sets, one in each SIMD lane.

The number of features is part of the argument types, which lets LLVM keep per-feature values in
registers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.observations.base import Tuned
from bayes_aarm.observations.observer import N_TERMS, Extras, Observer, Responses, combined
from samplers.base.errors import InputError
from samplers.base.target import Array
from samplers.compute import lanes
from samplers.compute.jit import specialise, specialise_helper
from samplers.compute.lanes import WIDTH, filled, fma, if_less, skip, store

IMPOSSIBLE = -1e150
"""A log probability under this comes from `lane_math.LOG_ZERO`, and means -inf."""


class RuleError(InputError):
    """A user's learning rule failed inside compiled code."""


class Rule(NamedTuple):
    """A learning rule for SIMD lanes, prepared for one subject."""

    learn: Any
    """A helper of (layout, table, work, numbers, observer) that calls `observe` on each trial.

    It returns three vectors: one that is positive where doubles were not enough, so that the plain
    version must step in, and two for the model's flags.
    """
    layout: Any
    """The stimuli and feedback, in whatever form `learn` reads."""
    rows: list[tuple[int, float]]
    """For each row of `table`, its column among the values, or else -1 and a constant."""
    n_work: int
    """How many vectors of scratch space `work` must hold."""
    n_numbers: int = 0
    """How many doubles of scratch space `numbers` must hold."""


class Prepared(NamedTuple):
    """Everything about one subject and model that the kernel reads."""

    per_feature: tuple[int, ...]
    layout: Any
    responses: Responses
    extras: Extras | None
    parts: Any
    columns: Array  # Of the links' terms, then of the rule's rows, then of the parts' terms.
    constants: Array
    rule_work: int  # At which vector the rule's scratch space starts.
    n_work: int  # Doubles in all.
    n_numbers: int


# `kernels` puts the rule, the observations and the compiled `_evaluate` in the places of these.
learn: Any = None
prepare: Any = None
evaluate: Any = None


def _evaluate(prepared: Prepared, values: Array, work: Array, trace: Array) -> Array:
    """(3, n): the log-likelihood, and the rule's two vectors for flags.

    The log-likelihood is +inf where the plain version must step in, and NaN for a parameter that
    is not finite. `trace` has an `Observer.trace` for each block of lanes.
    """
    per_feature, layout, responses, extras, parts, columns, constants, rule_work = prepared[:8]
    n, n_numbers = len(values), prepared.n_numbers
    padded = (n + WIDTH - 1) // WIDTH * WIDTH
    out, numbers = np.empty((3, padded)), np.empty(n_numbers)
    table, total = lanes.buffer(work, 0), lanes.local((0,))
    for start in range(0, n, WIDTH):
        total[0] = filled(0.0)
        for row in range(len(columns)):
            column = columns[row]
            table[row] = (
                lanes.gather(values, start, column) if column >= 0 else filled(constants[row])
            )
            total[0] = fma(table[row], 0.0, total[0])
        own, n_lanes = skip(table, len(columns)), min(n - start, WIDTH)
        observer = Observer(
            per_feature, responses, extras, parts, table, own, total, trace[start // WIDTH], n_lanes
        )
        prepare(observer, extras)
        failed, first, second = learn(
            layout, skip(table, N_TERMS), skip(table, rule_work), numbers, observer
        )
        total[0] = if_less(total[0], IMPOSSIBLE, -np.inf, total[0])
        store(out, start, if_less(0.0, failed, np.inf, total[0]))
        store(out, padded + start, first)
        store(out, 2 * padded + start, second)
    return out[:, :n]


def _log_likelihood(prepared: Prepared, values: Array) -> Array:
    work, no_trace = np.empty(prepared.n_work), np.empty((len(values), 0, 0, 0))
    return evaluate(prepared, values, work, no_trace)[0].copy()


def kernels(rule: Rule, parts: Sequence[Tuned]) -> tuple[Any, Any]:
    """`_evaluate` for this rule and these observations, and its first row as samplers call it."""
    prepare_all, observe = combined(tuple((part.prepare, part.score) for part in parts))
    learn_all = specialise_helper(rule.learn, observe=observe)
    whole = specialise(_evaluate, learn=learn_all, prepare=prepare_all)
    return whole, specialise(_log_likelihood, evaluate=whole)
