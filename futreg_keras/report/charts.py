"""Plots of numbers: paths, learning curves and success rates. `width` is in inches."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from futreg_keras.data.dataset import Dataset
from futreg_keras.report.names import PROTOCOLS, colour, in_order, label
from futreg_keras.report.statistics import complete, interval
from futreg_keras.report.style import COLUMN, PAGE, lines, styled
from futreg_keras.report.tables import PAPER_TABLE_2, differing


def _panels(count: int, width: float | None) -> tuple[Figure, list[Axes]]:
    """As many to a row as there is room for."""
    width = width or (PAGE if count > 1 else COLUMN)
    rows = -(-count // max(int(width / lines(10)), 1))
    figure = plt.figure(figsize=(width, lines(10 * rows + 2)))
    return figure, [figure.add_subplot(rows, -(-count // rows), 1 + n) for n in range(count)]


@styled
def paths(dataset: Dataset, width: float = PAGE) -> Figure:
    """Every run from above, a panel for each group. A dot ends each unbroken stretch."""
    groups = [("exploration", dataset.exploration), *dataset.expert.items()]
    figure, panels = _panels(len(groups), width)
    for axes, (name, runs) in zip(panels, groups, strict=True):
        for index, run in enumerate(runs):
            for segment in run.segments():
                x, y, _ = run.poses[segment].T
                axes.plot(x, y, "o-", color=f"C{index % 6}", lw=0.8, markevery=[-1], ms=2.5)
        axes.set(title=name, xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", "datalim")
    return figure


@styled
def learning_curves(curves: Mapping[str, Any], width: float | None = None) -> Figure:
    """A panel for each model, from its Keras history or a table of `loss` and `val_loss`."""
    figure, panels = _panels(len(curves), width)
    for axes, name in zip(panels, in_order(curves), strict=True):
        curve = pd.DataFrame(getattr(curves[name], "history", curves[name]))
        x = curve.get("updates", np.arange(1, len(curve) + 1))
        axes.plot(x, curve.loss, ".-", color=colour(name), label="training")
        if "val_loss" in curve and curve.val_loss.notna().any():
            axes.plot(x, curve.val_loss, ".--", color="black", lw=0.8, label="validation")
        axes.set(title=label(name), xlabel="updates" if "updates" in curve else "epoch")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.set_ylabel("loss" if axes.get_subplotspec().is_first_col() else "")
    figure.legend(
        handles=max((axes.lines for axes in panels), key=len), loc="outside lower center", ncols=2
    )
    return figure


@styled
def success_rates(
    trials: pd.DataFrame, protocols: Sequence[str] = ("paper",), width: float | None = None
) -> Figure:
    """Mean simulated success with 95% intervals, by protocol, model, robot and world."""
    if (trials := complete(trials[trials.protocol.isin(protocols)])).empty:
        raise ValueError(f"There are no trials of the protocols {protocols}.")
    keys = differing(trials)
    groups = [
        group
        for model in in_order(trials.model)
        for group in trials[trials.model == model].groupby(["model", *keys], sort=False)
    ]
    names = [", ".join([label(model), *place]) for (model, *place), _ in groups]
    size = (width or (PAGE if len(protocols) > 1 else COLUMN), lines(5 + 1.3 * len(groups)))
    figure, grid = plt.subplots(1, len(protocols), figsize=size, sharey=True, squeeze=False)
    marks = {}
    for axes, protocol in zip(grid[0], protocols, strict=True):
        for row, ((model, *_), everywhere) in enumerate(groups):
            if (own := everywhere[everywhere.protocol == protocol]).empty:
                continue
            rate, low, high = interval(own)
            axes.plot([low, rate, high], [row] * 3, "o-", color=colour(model), markevery=[1])
            if len(seeds := 100 * own.groupby("seed").success.mean()) > 1:
                below = [row + 0.35] * len(seeds)
                (marks["each seed"],) = axes.plot(seeds, below, "k|", ms=2.5, mew=0.6)
            if protocol == "paper" and model in PAPER_TABLE_2:
                (marks["paper (real)"],) = axes.plot(PAPER_TABLE_2[model][-1], row, "kx", mew=0.7)
        title = PROTOCOLS.get(protocol, protocol) * (len(protocols) > 1)
        axes.set(xlim=(-4, 104), ylim=(len(groups) - 0.4, -0.6), xlabel="success (%)", title=title)
        axes.set(xticks=[0, 50, 100], yticks=range(len(groups)), yticklabels=names)
        axes.grid(color="0.92")
    if marks:
        figure.legend(marks.values(), marks, loc="outside upper right", ncols=2)
    return figure
