"""Figures made of frames: imagined futures, values, a trajectory and failures."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from futreg_keras.report.style import BLUE, GREEN, GREY, ORANGE, PAGE, RED, label, styled
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.shapes import FOOTPRINTS, TARGET_RADIUS, TARGETS

Sample = Mapping[str, Any]


def _picture(axes: Axes, image: np.ndarray, title: str = "") -> None:
    axes.imshow(image, cmap="cividis")
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=7, pad=2)
    axes.spines[:].set_visible(False)


def _describe(action: np.ndarray) -> str:
    turn = round(np.degrees(action[2]))
    way = f"{abs(turn)}° {'left' if turn > 0 else 'right'}" if turn else "straight"
    return f"{100 * np.hypot(*action[:2]):.0f} cm\n{way}"


@styled
def grid(rows: Mapping[str, Any], titles: Sequence[str] = ()) -> Figure:
    """Named rows of images, with optional column titles."""
    columns = max(map(len, rows.values()))
    size = (PAGE, min(1.2, (PAGE - 0.3) / columns) * len(rows) + 0.3 * bool(len(titles)))
    figure, cells = plt.subplots(len(rows), columns, figsize=size, squeeze=False)
    figure.get_layout_engine().set(w_pad=0.01, h_pad=0.01, wspace=0, hspace=0)
    for number, (name, images) in enumerate(rows.items()):
        for column, image in enumerate(images):
            _picture(cells[number, column], image, titles[column] if titles and not number else "")
        cells[number, 0].set_ylabel(label(name).replace(", ", ",\n"), fontsize=6.5)
    return figure


def futures(sample: Sample) -> Figure:
    """One frame, and what each model imagines after each action."""
    rows = {
        name: [sample["frame"], *images]
        for name, images in zip(sample["models"], sample["futures"], strict=True)
    }
    return grid(rows, ["Now", *map(_describe, sample["actions"])])


@styled
def values(sample: Sample) -> Figure:
    """Held-out frames, and how each model shares its choice among the candidates."""
    models, candidates = sample["models"], sample["candidates"]
    size = (PAGE, 1.25 * len(sample["frames"]) + 0.5)
    figure, cells = plt.subplots(
        len(sample["frames"]),
        1 + len(models),
        figsize=size,
        squeeze=False,
        width_ratios=[1] + [1.4] * len(models),
    )
    lengths, turns = np.hypot(*candidates[:, :2].T).round(2), np.degrees(candidates[:, 2])
    for row, (picture, *plots) in enumerate(cells):
        _picture(picture, sample["frames"][row], f"target: {sample['targets'][row]}")
        for axes, model, value in zip(plots, models, sample["values"][:, row], strict=True):
            for length, marker in zip(np.unique(lengths), ("^", "s--", "o-"), strict=True):
                chosen, name = lengths == length, f"{100 * length:.0f} cm"
                axes.plot(turns[chosen], value[chosen] - value.max(), marker, label=name)
            expert = np.degrees(sample["expert"][row, 2])
            axes.axvline(expert, color=GREY, linestyle=":", label="demonstrated turn")
            axes.set(xlim=(34, -34), title="" if row else label(model))
        plots[0].set_ylabel("value, less the best")
    for axes in cells[-1, 1:]:
        axes.set_xlabel("turn (°, left is positive)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _floor_plan(axes: Axes, trial: Trial) -> None:
    room = trial.scene.room
    width, height = room.half_size
    axes.add_patch(Rectangle((-width, -height), 2 * width, 2 * height, fc="#faf8f4", ec="0.2"))
    for kind, x, y, yaw in (*room.furniture, *trial.scene.things):
        if kind in TARGETS:
            colour = RED if kind == trial.target else GREY
            axes.add_patch(Circle((x, y), TARGET_RADIUS, color=colour))
            if kind == trial.target:
                axes.add_patch(Circle((x, y), 0.5, fill=False, color=RED, linestyle=":", lw=0.8))
            continue
        depth, span = FOOTPRINTS[kind]
        shape = Rectangle(
            (x - depth, y - span),
            2 * depth,
            2 * span,
            angle=np.degrees(yaw),
            rotation_point="center",
        )
        shape.set(facecolor=ORANGE if kind == "box" else "0.82", edgecolor="0.6", linewidth=0.4)
        axes.add_patch(shape)
    axes.set(xlim=(-width - 0.05, width + 0.05), ylim=(-height - 0.05, height + 0.05))
    axes.set_axis_off()


def _path(axes: Axes, path: np.ndarray) -> None:
    x, y, yaw = path.T
    axes.plot(x, y, "o-", color=BLUE, markersize=1.8, linewidth=0.9)
    heading = (0.35 * np.cos(yaw[0]), 0.35 * np.sin(yaw[0]))
    axes.arrow(x[0], y[0], *heading, color=GREEN, width=0.03, zorder=3)
    axes.set_aspect("equal")


def _name_things(axes: Axes, trial: Trial, path: np.ndarray) -> None:
    """Each name goes under or over its thing, wherever it is clear of the path and the rest."""
    taken = [*path[:, :2], *((x, y) for _, x, y, _ in trial.scene.things)]
    for kind, x, y, _ in trial.scene.things:
        places = np.array([(x + dx, y + dy) for dx in (0, -0.15, 0.15) for dy in (-0.32, 0.32)])
        others = np.array([point for point in taken if tuple(point) != (x, y)])
        gaps = np.linalg.norm((places[:, None] - others) / (3, 1), axis=-1)  # Names are wide.
        taken.append(places[gaps.min(1).clip(max=0.3).argmax()])
        axes.text(*taken[-1], kind, ha="center", va="center", fontsize=6.5)


@styled
def trajectory(sample: Sample) -> Figure:
    """The paper's Figure 2: a path from above, and the frames seen along it."""
    figure = plt.figure(figsize=(PAGE, 2.6))
    plan, film = figure.subfigures(1, 2, width_ratios=[1, 1.35])
    axes, path = plan.subplots(), sample["path"]
    if "trial" in sample:
        trial = draw_trial("paper", str(sample["target"]), *sample["trial"].tolist())
        _floor_plan(axes, trial)
        _name_things(axes, trial, path)
        axes.plot([2.2, 3.2], [-2.8, -2.8], color="0.2")
        axes.text(2.7, -2.72, "1 m", ha="center")
    else:
        axes.set(xlabel="x (m)", ylabel="y (m)")
    _path(axes, path)
    axes.set_title(str(sample["title"]))
    shown = np.linspace(0, len(path) - 1, 6).round().astype(int)
    for letter, step, cell in zip("abcdef", shown, film.subplots(2, 3).flat, strict=True):
        _picture(cell, sample["frames"][step], f"{letter}: {sample['unit']} {step}")
        badge = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "edgecolor": BLUE, "lw": 0.6}
        axes.text(*path[step, :2], letter, ha="center", va="center", fontsize=6, bbox=badge)
    return figure


@styled
def failures(sample: Sample) -> Figure:
    """A column for each failed trial: its path from above, its first frame and its last."""
    count = len(sample["captions"])
    figure, cells = plt.subplots(3, max(count, 5), figsize=(PAGE, 4), squeeze=False)
    for axes in cells[:, count:].flat:
        axes.set_axis_off()
    for number, (plan, first, last) in enumerate(cells.T[:count]):
        protocol, target = map(str, sample["settings"][number])
        _floor_plan(plan, draw_trial(protocol, target, *sample["trials"][number].tolist()))
        _path(plan, sample["paths"][number])
        plan.set_title(sample["captions"][number], fontsize=7)
        _picture(first, sample["frames"][number, 0], "first frame")
        _picture(last, sample["frames"][number, 1], "last frame")
    return figure
