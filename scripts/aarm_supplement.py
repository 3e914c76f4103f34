"""Redraws Figures 1 to 4 of the AARM supplement, and the animations of its section 1.4.

python scripts/aarm_supplement.py OUT [FRAMES]
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from landscapes import animate, draw_landscape
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import bayes_aarm as ba
from bayes_aarm.aarm.supplement import (
    Learner,
    memory_profile,
    run_learner,
    switch_accuracy,
    switch_learner,
)
from bayes_aarm.plots import style

MEMORIES = ("none", "recency", "primacy")
ENVIRONMENTS = ("dip-switch", "hierarchical-switch")
Frame = Callable[[Axes, int], None]


@style.styled
def memory_figure() -> Figure:
    figure, (left, right) = style.panels(2, 2, width=4, height=3)
    for n, memory in enumerate([*MEMORIES, "both"]):
        for axes, curve in zip((left, right), memory_profile(memory), strict=True):
            axes.plot(
                np.arange(1, 101),
                curve,
                ["-", "--", "-.", ":"][n],
                color=style.colour(n),
                label=memory,
            )
    left.set(xlabel="Trial", ylabel="Effective number of exemplars")
    right.set(xlabel="Trial of encoding", ylabel="Strength on trial 100")
    left.legend(title="Memory")
    return figure


@style.styled
def accuracy_figure() -> Figure:
    figure, all_axes = style.panels(2, 2, width=4, height=3)
    for axes, environment in zip(all_axes, ENVIRONMENTS, strict=True):
        for n, memory in enumerate(MEMORIES):
            curve = switch_accuracy(environment, memory)
            axes.plot(np.arange(1, len(curve) + 1), curve, color=style.colour(n), label=memory)
        axes.axvline(len(curve) / 2 + 0.5, color="k", linestyle="--", linewidth=0.8)
        axes.set(xlabel="Trial", ylabel="Accuracy", title=environment, ylim=(0.2, 1))
    all_axes[0].legend(title="Memory")
    return figure


def reach_of(learners: list[Learner]) -> float:
    return 1.15 * max(learner.attention[:, :2].max() for learner in learners)


@style.styled
def paths_figure(environment: str) -> Figure:
    learners = [switch_learner(environment, memory) for memory in MEMORIES]
    n = len(learners[0].trials)
    figure, all_axes = style.panels(6, 3, width=3.2, height=2.9)
    for axes, (trial, learner) in zip(
        all_axes, ((t, each) for t in (n // 2, n) for each in learners), strict=True
    ):
        draw_landscape(axes, [learner], trial - 1, reach_of(learners))
        axes.set_title(f"Memory {learner.model.memory}, trial {trial}")
    figure.colorbar(axes.collections[-1], ax=all_axes, label="Trial", shrink=0.6)
    figure.suptitle(f"{environment}: yellow is high on the objective, and the star is its top")
    return figure


def over_trials(learners: list[Learner], frames: int) -> Frame:
    trials = np.linspace(1, len(learners[0].trials) - 1, frames).astype(int)

    def draw(axes: Axes, frame: int) -> None:
        draw_landscape(axes, learners, trials[frame], reach_of(learners))
        axes.set_title(f"Trial {trials[frame] + 1}")
        axes.legend(loc="upper right", fontsize=8, facecolor="0.8")

    return draw


def over_penalty(learner: Learner, name: str, frames: int) -> Frame:
    strengths = np.geomspace(0.002, 1, frames)

    def draw(axes: Axes, frame: int) -> None:
        draw_landscape(
            axes, [learner], len(learner.trials) - 1, 2.5, False, **{name: strengths[frame]}
        )
        axes.set_title(rf"$\{name}$ = {strengths[frame]:.3f}")

    return draw


def main(out: str, frames: str = "60") -> None:
    figures = [memory_figure(), accuracy_figure(), *map(paths_figure, ENVIRONMENTS)]
    for n, figure in enumerate(figures, 1):
        style.save(figure, Path(out) / f"figure_{n}")
        print(Path(out) / f"figure_{n}.png")

    n = int(frames)
    films = {
        f"dip_{memory}": over_trials([switch_learner("dip-switch", memory)], n)
        for memory in MEMORIES
    }
    for design in ("rule-2", "integration-2"):
        learners = [
            run_learner(
                ba.AARM(variant, "none"),
                {"gamma0": 0.4, "alpha0": 0.3, **own},
                ba.Design(design, 150, 0),
            )
            for variant, own in {"unconstrained": {}, "competition": {"beta": 0.15}}.items()
        ]
        films[f"competition_{design}"] = over_trials(learners, n)
    films |= {
        "lasso": over_penalty(learners[0], "lambda", n),
        "ridge": over_penalty(learners[0], "kappa", n),
    }
    for name, draw in films.items():
        print(animate(draw, n, Path(out) / name))


if __name__ == "__main__":
    main(*sys.argv[1:])
