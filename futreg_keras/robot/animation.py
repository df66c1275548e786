"""A drive as a GIF: what the robot sees, imagines and picks at each step."""

from collections.abc import Sequence
from pathlib import Path

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import rankdata
from tf_agents.trajectories import Trajectory

from futreg_keras import poses
from futreg_keras.policy import Policy

CHOSEN = "#d55e00"
LEFT, RIGHT = poses.arc(0.15, [poses.MAX_TURN, -poses.MAX_TURN])


def draw_step(
    policy: Policy, frame: np.ndarray, step: Trajectory, number: int, dpi: int = 100
) -> Image.Image:
    """One of the steps that `drive` returns, with the camera frame that it acted on."""
    action = np.asarray(step.action)
    futures = policy.imagine(frame, np.stack([LEFT, RIGHT, action]))
    layout = [["sees", "picks"]]
    if futures is not None:
        layout = [["sees", "left", "next", "picks"], ["sees", "right", "next", "picks"]]
    widths = [1, 1] if futures is None else [1, 0.485, 1, 1]
    figure = Figure(figsize=(2.3 * sum(widths) + 0.5, 2.95), dpi=dpi)
    margins = {"left": 0.005, "right": 0.93, "top": 0.9, "bottom": 0.175, "wspace": 0.06}
    axes = figure.subplot_mosaic(
        layout, width_ratios=widths, gridspec_kw=margins | {"hspace": 0.06}
    )

    pictures = {"sees": frame}
    if futures is not None:
        pictures |= zip(("left", "right", "next"), futures, strict=True)
        axes["next"].set_title("Imagines (illustration)", x=0.24)
        axes["next"].set_xlabel("after the step it picks", color=CHOSEN)
        axes["right"].set_xlabel("left, right")
    for name, picture in pictures.items():
        axes[name].imshow(picture, interpolation="bilinear")
        axes[name].set(xticks=[], yticks=[])
    target = policy.targets[int(step.observation["target"])]
    axes["sees"].set_title("Sees")
    axes["sees"].set_xlabel(f"step {number}, target: {target}", parse_math=False)

    # By rank, since one ruinous candidate would give all the rest the same colour.
    picks, ranks = axes["picks"], rankdata(step.policy_info["values"])
    picks.scatter(*_turn_and_length(policy.candidates), c=ranks, s=70, cmap="cividis")
    picks.scatter(*_turn_and_length(action), s=240, facecolor="none", edgecolor=CHOSEN, lw=2.5)
    picks.set_title("Picks (yellow is best)" if action.any() else "Has arrived")
    picks.set(xlabel="turn, left to right (°)", ylabel="distance (cm)")
    picks.margins(0.1)
    picks.invert_xaxis()
    picks.yaxis.set(ticks_position="right", label_position="right")

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def save_animation(
    path: str | Path,
    policy: Policy,
    frames: Sequence[np.ndarray],
    steps: Sequence[Trajectory],
    dpi: int = 100,
) -> None:
    """Write `steps` from `drive`, with the environment's `frames`, as a looping GIF."""
    if not 0 < len(steps) <= len(frames):
        raise ValueError(f"Each step needs a frame. Received: {len(steps)=}, {len(frames)=}")
    drawn = (draw_step(policy, frames[i], step, i + 1, dpi) for i, step in enumerate(steps))
    # The default palette would spend its colours on the floor, and turn a small target grey.
    pictures = [picture.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1000) for picture in drawn]
    milliseconds = [500] * (len(pictures) - 1) + [2000]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pictures[0].save(path, "GIF", append_images=pictures[1:], duration=milliseconds, loop=0)


def _turn_and_length(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dx, dy, turn = np.transpose(actions)
    return np.degrees(turn), 100 * np.copysign(np.hypot(dx, dy), dx)
