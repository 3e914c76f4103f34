"""Which parameters each AARM variant has, with their supports and priors."""

import math
from dataclasses import replace

from bayes_aarm.core.parameters import Parameter
from bayes_aarm.core.priors import Prior
from bayes_aarm.core.transforms import Log, LogRate, Probit, StickBreaking
from bayes_aarm.tasks.category.trials import Trials

VARIANTS = {
    "unconstrained": ("alpha0",),
    "competition": ("alpha0", "beta"),
    "lasso": ("alpha0", "lambda"),
    "competitive-lasso": ("alpha0", "beta", "lambda"),
    "ridge": ("alpha0", "kappa"),
    "competitive-ridge": ("alpha0", "beta", "kappa"),
    "sum-to-one": ("share0",),
    "norm-below-one": ("share0", "rho"),
    "norm-above-one": ("share0", "rho"),
}
MEMORIES = {
    "none": (),
    "primacy": ("eta", "epsilon"),
    "recency": ("eta", "epsilon"),
    "both": ("eta", "epsilon"),
    "separate": ("eta", "epsilon_primacy", "epsilon_recency"),
}
PRIOR_SETS = ("default", "paper")


def parameters(
    trials: Trials, variant: str, memory: str, link: str, prior_set: str, shared_alpha0: bool
) -> list[Parameter]:
    """Supports and transforms are those of the supplement's Table 3."""
    constrained, paper = "share0" in VARIANTS[variant], prior_set == "paper"
    spread = 1.0 if paper else trials.spread

    def normal(mean: float, sd: float, unit_power: int = 0) -> Prior:
        """For the log of a parameter that scales with the features' unit to `unit_power`."""
        return Prior("normal", (0.0, 1.0) if paper else (mean + unit_power * math.log(spread), sd))

    def decay(name: str, symbol: str) -> Parameter:
        return Parameter(
            name, Probit(), normal(0, 1), symbol, prior_scale=LogRate() if paper else None
        )

    features = trials.feature_names
    kappa = normal(0, 1) if paper else Prior("beta", (0.7, 5.0), unit=spread**2)
    known = [
        Parameter("theta", Log(), normal(0, 1, link == "softmax" and not constrained), r"\theta"),
        Parameter("gamma0", Log(), normal(-1, 1.5), r"\gamma_0", open_below="ridge" in variant),
        Parameter(
            "alpha0",
            Log(),
            normal(-0.5, 1, -1),
            r"\alpha_0",
            () if shared_alpha0 else features,
            open_below=True,
        ),
        Parameter(
            "share0", StickBreaking(), Prior("dirichlet", (1.0,)), "b_0", features, open_below=True
        ),
        Parameter("beta", Log(), normal(-3, 1.5), r"\beta"),
        Parameter("lambda", Log(), normal(-3, 1.5, 1), r"\lambda"),
        # κ has the features' unit squared. Table 3's bound of 1 is taken in units of their spread.
        Parameter("kappa", Probit(high=max(1.0, spread**2)), kappa, r"\kappa"),
        Parameter("delta", Log(), normal(1, 1.25, -1), r"\delta"),
        Parameter("rho", Log(low=1.0), normal(0, 1), r"\rho")
        if variant == "norm-above-one"
        else Parameter("rho", Probit(), normal(0, 1), r"\rho", open_below=True),
        decay("eta", r"\eta"),
        decay("epsilon", r"\epsilon"),
        decay("epsilon_primacy", r"\epsilon_\mathrm{primacy}"),
        decay("epsilon_recency", r"\epsilon_\mathrm{recency}"),
    ]
    wanted = {"gamma0", "delta", *VARIANTS[variant], *MEMORIES[memory]}
    if trials.gaze is not None:
        wanted.add("theta")
    return [
        replace(p, fixed=(1.0,)) if p.name == "delta" and not constrained else p
        for p in known
        if p.name in wanted
    ]
