"""Figures made of frames: imagined futures, values, a trajectory and failures."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle

from futreg_keras.report.names import BLUE, GREY, PROTOCOLS, RED, colour, label
from futreg_keras.report.style import PAGE, lines, styled
from futreg_keras.sim.protocols import Trial, draw_trial

Sample = Mapping[str, Any]

_DART = MarkerStyle([(1, 0), (-1, 0.7), (-0.5, 0), (-1, -0.7), (1, 0)])


def _picture(axes: Axes, image: np.ndarray, title: str = "") -> None:
    axes.imshow(image, cmap="cividis")
    axes.set(xticks=[], yticks=[], title=title)
    axes.spines[:].set_visible(False)


def _legend(figure: Figure, panels: Any) -> Figure:
    """One entry for each kind of mark."""
    marks = {line.get_label(): line for axes in panels for line in axes.lines}
    marks = {name: line for name, line in marks.items() if not name.startswith("_")}
    columns = int(figure.get_figwidth() / lines(6))
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=columns, columnspacing=1)
    return figure


def _describe(action: np.ndarray) -> str:
    turn = round(np.degrees(action[2]))
    way = f"{abs(turn)}° {'left' if turn > 0 else 'right'}" if turn else "straight"
    return f"{100 * np.hypot(*action[:2]):.0f} cm\n{way}"


@styled
def grid(rows: Mapping[str, Any], titles: Sequence[str] = (), width: float = PAGE) -> Figure:
    """Named rows of images, with optional column titles."""
    columns, (high, wide) = max(map(len, rows.values())), np.shape([*rows.values()][0][0])[:2]
    side = min(1.2, (width - lines(2)) / columns * high / wide)
    size = (width, side * len(rows) + lines(2) * bool(len(titles)))
    figure, cells = plt.subplots(len(rows), columns, figsize=size, squeeze=False)
    figure.get_layout_engine().set(w_pad=0.01, h_pad=0.01, wspace=0, hspace=0)
    for number, (name, images) in enumerate(rows.items()):
        for column, image in enumerate(images):
            _picture(cells[number, column], image, titles[column] if titles and not number else "")
        cells[number, 0].set_ylabel(re.sub(r"(?<=,) | (?=regressor)", "\n", label(name)))
    return figure


def futures(sample: Sample, **options: Any) -> Figure:
    """One frame, and what each model imagines after each action, under the truth if it is known."""
    rows = {"True future": sample["truth"]} if "truth" in sample else {}
    rows |= dict(zip(sample["models"], sample["futures"], strict=True))
    rows = {name: [sample["frame"], *images] for name, images in rows.items()}
    return grid(rows, ["Now", *map(_describe, sample["actions"])], **options)


@styled
def decision(sample: Sample, width: float = PAGE) -> Figure:
    """A frame, and each candidate's imagined future and value: a row for each length of step."""
    candidates, worth = sample["candidates"], sample["values"]
    lengths, turns = np.hypot(*candidates[:, :2].T).round(2), np.degrees(candidates[:, 2]).round()
    rows = [
        sorted(np.flatnonzero(lengths == one), key=lambda n: -turns[n])
        for one in np.unique(lengths)
    ]
    columns = max(map(len, rows))
    size = (width, len(rows) * (width / (columns + 2.9) + lines(1.6)))
    figure = plt.figure(figsize=size)
    figure.get_layout_engine().set(w_pad=0.015, h_pad=0.015, wspace=0, hspace=0)
    cells = figure.add_gridspec(len(rows), 1 + columns, width_ratios=[2.4] + [1] * columns)
    _picture(figure.add_subplot(cells[:, 0]), sample["frame"], str(sample["title"]))
    for row, shown in enumerate(rows[::-1]):
        for column, number in zip(np.linspace(1, columns, len(shown)), shown, strict=True):
            axes = figure.add_subplot(cells[row, round(column)])
            _picture(axes, sample["futures"][number])
            axes.set_ylabel(f"{100 * lengths[number]:.0f} cm" if number == shown[0] else "")
            title = axes.set_title(
                f"{turns[number]:z.0f}°: {worth[number]:.1f}", pad=3, size="small"
            )
            if number == worth.argmax():
                title.set(color=RED, weight="bold")
                axes.spines[:].set(visible=True, color=RED, linewidth=2.5)
    return figure


@styled
def values(sample: Sample, width: float = PAGE) -> Figure:
    """Held-out frames, and each model's value of each candidate, on one axis."""
    models, candidates, count = sample["models"], sample["candidates"], len(sample["frames"])
    size, ratios = (width, width / 5.5 * count + lines(4)), [1] + [1.4] * len(models)
    figure, cells = plt.subplots(
        count, len(ratios), figsize=size, squeeze=False, width_ratios=ratios
    )
    lengths, turns = np.hypot(*candidates[:, :2].T).round(2), np.degrees(candidates[:, 2])
    worth = sample["values"] - np.max(sample["values"], axis=-1, keepdims=True)
    limits = {
        "xlim": 1.15 * turns.max() * np.array([1, -1]),
        "ylim": worth.min() * np.r_[1.1, -0.15],
    }
    for row, (picture, *plots) in enumerate(cells):
        _picture(picture, sample["frames"][row], str(sample["targets"][row]))
        for axes, model, value in zip(plots, models, worth[:, row], strict=True):
            for length, marker in zip(np.unique(lengths), ("^", "s--", "o-"), strict=False):
                own = lengths == length
                axes.plot([], marker, color=GREY, label=f"{100 * length:.0f} cm")
                axes.plot(turns[own], value[own], marker, color=colour(model))
            shown = np.degrees(sample["expert"][row, 2])
            axes.axvline(shown, color=GREY, linestyle=":", label="demonstrated turn")
            if "labels" in sample:
                best = sample["labels"][row]
                axes.plot(turns[best], value[best], "ko", ms=8, mfc="none", label="training label")
            axes.set(title="" if row else label(model), **limits)
            axes.tick_params(labelleft=axes is plots[0], labelbottom=row == count - 1)
            axes.set_xlabel("turn (°, left is positive)" * (row == count - 1))
        plots[0].set_ylabel("value")
    return _legend(figure, cells.flat)


def _trial(sample: Sample, protocol: str, target: str, numbers: np.ndarray) -> Trial:
    """The sample's `robot` and `world`, if it has them, are as `run_trials` takes them."""
    place = {key: np.asarray(sample.get(key)).item() for key in ("robot", "world")}
    return draw_trial(protocol, str(target), *numbers.tolist(), **place)


def _plan(axes: Axes, path: np.ndarray, trial: Trial | None) -> None:
    """A path from above, on its floor plan unless the simulator now lays that trial out anew."""
    if trial is not None and np.allclose(trial.start, path[0]):
        scene, room = trial.scene, trial.scene.room
        reach = np.linspace(-1, 1, 400)[:, None] * np.add(room.half_size, 0.16)
        x, y = np.meshgrid(*(room.centre + reach).T)
        axes.contourf(x, y, scene.clearance(np.stack([x, y], -1)), [-0.16, 0.01], colors="0.78")
        axes.plot([], "s", color="0.78", ms=6, label="obstacle")
        for name in trial.other_targets:
            axes.plot(*scene.find(name).position, "o", color="0.35", label="other target")
        if trial.goal is not None:
            axes.plot(*trial.goal, "*", color=RED, ms=8, label="target")
    x, y, yaw = path.T
    axes.plot(x, y, "o-", color=BLUE, ms=1.5, lw=0.8, label="path, a dot a step")
    axes.plot(x[0], y[0], marker=_DART.rotated(rad=yaw[0]), color="k", ms=6, ls="", label="start")
    left, bottom = axes.dataLim.min - (0, 0.4)
    axes.plot([left, left + 1], [bottom] * 2, color="0.2", solid_capstyle="butt")
    axes.text(left + 1.15, bottom, "1 m", va="center", size="small")
    axes.set_aspect("equal")
    axes.set_axis_off()


@styled
def trajectory(sample: Sample, width: float = PAGE) -> Figure:
    """The paper's Figure 2: a path from above, and the frames seen along it."""
    layout, size = ["PPPabc", "PPPdef"], (width, width / 3 + lines(4))
    figure, cells = plt.subplot_mosaic([list(row) for row in layout], figsize=size)
    path, trial = sample["path"], None
    if "trial" in sample:
        trial = _trial(sample, "paper", sample["target"], sample["trial"])
    _plan(cells["P"], path, trial)
    badge = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "edgecolor": BLUE, "lw": 0.6}
    for letter, step in zip("abcdef", np.linspace(0, len(path) - 1, 6).round(), strict=True):
        _picture(
            cells[letter], sample["frames"][int(step)], f"{letter}: {sample['unit']} {step:.0f}"
        )
        cells["P"].annotate(
            letter,
            path[int(step), :2],
            (3, 5),
            textcoords="offset points",
            size="small",
            bbox=badge,
        )
    return _legend(figure, [cells["P"]])


@styled
def failures(sample: Sample, width: float = PAGE) -> Figure:
    """A column for each failed trial: its path from above, its first frame and its last."""
    count = len(sample["captions"])
    columns = max(count, 4)
    size = (width, 2.9 * width / columns + lines(4))
    figure, cells = plt.subplots(3, columns, figsize=size, squeeze=False)
    for axes in cells[:, count:].flat:
        axes.set_axis_off()
    for number, (above, *views) in enumerate(cells.T[:count]):
        (protocol, target), path = sample["settings"][number], sample["paths"][number]
        _plan(above, path, _trial(sample, protocol, target, sample["trials"][number]))
        caption = sample["captions"][number]
        above.set_title(caption.replace(f"{protocol}: ", f"{PROTOCOLS[protocol]}\n", 1))
        for axes, frame, name in zip(
            views, sample["frames"][number], ("first", "last"), strict=True
        ):
            _picture(axes, frame)
            axes.set_ylabel(f"{name} frame" * (number == 0))
    return _legend(figure, cells[0])
