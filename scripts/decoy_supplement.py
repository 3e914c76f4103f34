"""Redraws the figures of the supplement of Dumbalska, Li, Tsetsos & Summerfield (2020).

    python scripts/decoy_supplement.py OUT [FILE]

Figure S3 is fitted to the pooled choices in FILE, or without one, to a simulated subject.
"""

import sys
from pathlib import Path
from typing import Any

import decoy_figures as supplement
import numpy as np
import pandas as pd
from decoy_figures import STANDARD, model_map, transfer
from matplotlib.figure import Figure

import bayes_aarm as ba
from bayes_aarm.models.decoy import plain
from bayes_aarm.plots import style
from bayes_aarm.plots.maps import draw_map, maps_plot
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.choices import Choices

VALUES = np.linspace(0.005, 1, 200)
SHARE = "pA / (pA + pB)"


def sweeps() -> Figure:
    """Each row of Table S1, as departures from each map's own mean."""
    maps = {}
    for row, changes in supplement.SWEEPS.items():
        for change in changes:
            values = model_map(ba.Decoy(), STANDARD | change)
            maps[f"{row}: " + ", ".join(f"{k} = {v + 0:.3g}" for k, v in change.items())] = (
                values - values.mean()
            )
    return maps_plot(
        maps, influence.TARGETS, f"{SHARE}, less the map's mean", columns=5, centre=0, size=2.1
    )


@style.styled
def s1() -> Figure:
    figure, axes = style.panels(4, 4, width=3.3, height=2.8)
    for n, name in enumerate(["adaptive-gain", "recurrent"]):
        values = model_map(
            ba.Decoy(name), {k: v for k, v in STANDARD.items() if k != "s" or n == 0}
        )
        figure.colorbar(
            draw_map(axes[n], values, influence.TARGETS, 0.5, values.max() - 0.5),
            label=SHARE,
            shrink=0.8,
        )
        axes[n].set(title=name, xlabel="Attribute 1", ylabel="Attribute 2")
        axes[2].plot(VALUES, transfer(name, STANDARD, VALUES), color=style.colour(n), label=name)
        effects = influence.box_effects(values[None]).iloc[0]
        axes[3].bar(
            np.arange(4) + 0.4 * n - 0.2, effects / effects.abs().max(), 0.4, color=style.colour(n)
        )
    axes[2].set(xlabel="Attribute value", ylabel="Utility")
    axes[2].legend()
    axes[3].set_xticks(range(4), influence.BOXES, rotation=30)
    axes[3].set_ylabel("Effect / the model's largest")
    return figure


@style.styled
def s4_and_s5() -> Figure:
    figure, axes = style.panels(6, 3)
    for n, k in enumerate([0.001, 0.25, 0.5, 0.75, 1]):
        look: dict[str, Any] = {"color": style.colour(n), "label": f"k = {k}"}
        for panel, s in zip(axes, [0.05, 0.1, 0.5, 1], strict=False):
            panel.plot(
                VALUES,
                transfer("grandmother", {"beta1": 1, "beta2": 1, "k": k, "s": s}, VALUES),
                **look,
            )
            panel.set(title=f"S4: s = {s}", xlabel="$v$", ylabel="Utility")
        axes[4].plot(VALUES, plain.compression(VALUES, 0.5, k), **look)
        axes[5].plot(VALUES, np.exp(plain.compression(VALUES, 0.5, k)), **look)
    axes[4].set(title="S5A", xlabel="$v$", ylabel=r"$(v^k - \mu^k) / k$")
    axes[5].set(title="S5B", xlabel="$v$", ylabel=r"$\exp((v^k - \mu^k) / k)$")
    axes[0].legend()
    return figure


@style.styled
def s3(data: Choices) -> Figure:
    table, maps = supplement.model_space(data)
    observed = influence.smoothed(influence.cell_shares(data, data.a_above_b)[None])
    x, y = supplement.embed(
        np.concatenate([maps, np.nan_to_num(observed, nan=float(np.nanmean(observed)))])
    ).T
    figure, axes = style.panels(3, 3, width=4.4, height=3.8)
    for panel, (name, label) in zip(
        axes, {"beta1": r"$\beta_1$", "beta2": r"$\beta_2$", "k": "$k$"}.items(), strict=True
    ):
        figure.colorbar(panel.scatter(x[:125], y[:125], c=table[name][:125], s=16), label=label)
        for n in range(125, 129):
            panel.plot(
                x[n],
                y[n],
                "os^D"[n - 125],
                color="k",
                fillstyle="none",
                markersize=9,
                label=table["model"][n],
            )
        panel.plot(
            x[-1], y[-1], "x", color=style.RED, markersize=11, markeredgewidth=2.5, label="data"
        )
        panel.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def main(out: str, file: str | None = None) -> None:
    people = list(ba.read_choices(file).values()) if file else [ba.simulate(ba.Decoy()).data]
    frame = (
        pd.concat([person.to_frame() for person in people])
        .assign(subject="all")
        .drop(columns="trial")
    )
    # The reader's limit is for one person, so a large study gives a random sample of its trials.
    pooled = ba.read_choices(frame.sample(min(len(frame), 50_000), random_state=0))["all"]
    for name, figure in {
        "table_s1": sweeps(),
        "figure_s1": s1(),
        "figures_s4_s5": s4_and_s5(),
        "figure_s3": s3(pooled),
    }.items():
        style.save(figure, Path(out) / name)
        print(Path(out) / f"{name}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
