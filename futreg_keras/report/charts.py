"""Plots of numbers: paths, learning curves and success rates."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from futreg_keras.data.dataset import Dataset
from futreg_keras.report.style import BLUE, COLUMN, GREY, NAMES, PAGE, RED, label, styled
from futreg_keras.report.tables import PAPER_TABLE_2, wilson

_LINES = ("-", "--", ":", "-.")


@styled
def paths(dataset: Dataset) -> Figure:
    """Every run from above, a panel for each group. A break in a run is a break in its line."""
    groups = [("exploration", dataset.exploration), *dataset.expert.items()]
    columns = min(4, len(groups))
    rows = -(-len(groups) // columns)
    figure = plt.figure(figsize=(PAGE, PAGE / max(columns, 2) * rows * 0.9))
    for number, (name, runs) in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, number, title=name, xlabel="x (m)", ylabel="y (m)")
        for index, run in enumerate(runs):
            for segment in run.segments():
                x, y, _ = run.poses[segment].T
                axes.plot(x, y, "o-", color=f"C{index % 6}", lw=0.8, markevery=[-1], ms=2.5)
        axes.set_aspect("equal", "datalim")
    return figure


@styled
def learning_curves(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Training losses, a panel for each kind of loss that these models have."""
    panels = {
        "Reconstruction (L1)": ("loss", ["autoencoder"]),
        "Next frame, exploration (L1)": (
            "future_loss",
            ["linear_regressor", "conv_regressor", "geometric_regressor"],
        ),
        "Choice among 18 (cross-entropy)": ("values_loss", ["cloning_labels", "q"]),
        "Choice among 4 (cross-entropy)": (
            "values_loss",
            ["scene_linear", "scene_conv", "state_conv"],
        ),
    }
    shown = {title: panel for title, panel in panels.items() if set(panel[1]) & set(curves)}
    if len(shown) > 1:
        shown.pop("Reconstruction (L1)", None)
    size = (PAGE if len(shown) > 1 else COLUMN, 2.1)
    figure, grid = plt.subplots(1, len(shown), figsize=size, squeeze=False)
    for axes, (title, (column, names)) in zip(grid[0], shown.items(), strict=True):
        for name, line in zip(names, _LINES, strict=False):
            if name in curves:
                curve = curves[name].dropna(axis=1)
                axes.plot(curve.updates, curve.get(column, curve.loss), line, label=label(name))
        axes.set(title=title, xlabel="updates")
        axes.legend()
    grid[0, 0].set_ylabel("training loss")
    return figure


@styled
def success_rates(trials: pd.DataFrame, protocols: Sequence[str] = ("paper",)) -> Figure:
    """Simulated success with Wilson 95% intervals, a panel for each protocol.

    Where a model has several training seeds, the dot is their mean and a tick marks each.
    """
    present = set(trials.model[trials.protocol == protocols[-1]])
    models = [name for name in NAMES if name in present]
    size = (PAGE if len(protocols) > 1 else COLUMN, 0.8 + 0.17 * len(models))
    figure, grid = plt.subplots(1, len(protocols), figsize=size, sharey=True, squeeze=False)
    for axes, protocol in zip(grid[0], protocols, strict=True):
        own = trials[trials.protocol == protocol]
        rate, low, high = np.transpose([wilson(own[own.model == name]) for name in models])
        errors = np.abs([rate - low, high - rate])
        rows = np.arange(len(models))
        axes.errorbar(rate, rows, xerr=errors, fmt="o", color=BLUE, label="simulated")
        by_seed = 100 * own[own.model.isin(models)].groupby(["model", "seed"]).success.mean()
        by_seed = by_seed[by_seed.groupby("model").transform("size") > 1]
        if len(by_seed):
            places = [models.index(name) for name, _ in by_seed.index]
            axes.plot(by_seed, places, "k|", ms=6, mew=0.7, label="each seed", zorder=3)
        axes.set(xlim=(-4, 104), xlabel="simulated success (%)", title=protocol)
        axes.set_yticks(rows, map(label, models))
        axes.grid(color="0.92")
    if len(protocols) == 1:
        quoted = [(PAPER_TABLE_2[m][-1], row) for row, m in enumerate(models) if m in PAPER_TABLE_2]
        axes.plot(*np.transpose(quoted), "x", color=RED, ms=5, label="the paper's real robot")
        axes.set(title="", xlabel="success (%)")
        figure.legend(loc="outside upper right", ncols=3, columnspacing=1, handletextpad=0.3)
    elif len(by_seed):
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    if models[0].startswith("ablation_"):
        figure.suptitle("Ablations of Geometric: one seed, shorter training", fontsize=8)
    axes.invert_yaxis()
    return figure


@styled
def demonstrations(trials: pd.DataFrame) -> Figure:
    """Success on the `paper` protocol against the number of demonstrations of each target."""
    own = trials[trials.model.str.startswith("demonstrations_")]
    groups = own.groupby(own.model.str.removeprefix("demonstrations_").astype(int))
    counts = list(groups.groups)
    rate, low, high = np.transpose([wilson(group) for _, group in groups])
    figure, axes = plt.subplots(figsize=(COLUMN, 2))
    axes.errorbar(counts, rate, np.abs([rate - low, high - rate]), fmt="o-", capsize=2)
    axes.set(xscale="log", xlabel="demonstrations of each target", ylabel="simulated success (%)")
    axes.set(ylim=(0, 103), title="Geometric, shorter training, one seed")
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.grid(color=GREY, alpha=0.15)
    return figure
