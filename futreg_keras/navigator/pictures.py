"""What a policy made of a frame: the floor that it saw, its map, its goal and its plan."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from futreg_keras.data.files import staged, write_file
from futreg_keras.navigator.occupancy import CELL
from futreg_keras.policy import STATUSES
from futreg_keras.poses import compose, relative

HEIGHT, _CAPTION = 240, 20  # pixels
_MAP_METRES = 6.0
_FLOOR, _OBSTACLE, _UNSEEN = (190, 230, 215), (40, 40, 40), (150, 150, 150)
_SEEN, _GOAL, _PLAN = (0, 158, 115), (213, 94, 0), (0, 114, 178)
_AROUND = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
_NO_GOAL = {"cost": np.zeros((1, 1)), "goal": np.zeros(3)}  # as a guard has neither
LEGEND = (
    "Floor is green. On the map, where the robot faces up, obstacles are black and what has not "
    "been seen is grey. The goal is an orange ring, and the plan is a blue line."
)

Decision = dict[str, np.ndarray]


def in_map(decision: Decision) -> np.ndarray:
    """The robot's pose, from the map's middle cell."""
    return decision["pose"] - CELL * np.floor(decision["pose"] / CELL + 0.5) * (1, 1, 0)


def plan(decision: Decision) -> np.ndarray:
    """The points [N, 2], in the robot's frame, that lead downhill on the cost to go."""
    cost = np.pad(decision["cost"], 1, constant_values=np.inf)
    cells = [np.array(cost.shape) // 2]
    while (step := _AROUND[cost[tuple((cells[-1] + _AROUND).T)].argmin()]).any():
        if cost[tuple(cells[-1] + step)] == cost[tuple(cells[-1])]:
            break
        cells.append(cells[-1] + step)
    return relative(in_map(decision), np.insert((cells - cells[0]) * 2 * CELL, 2, 0, 1))[:, :2]


def _mark(draw: ImageDraw.ImageDraw, route: np.ndarray, goal: np.ndarray | None) -> None:
    if len(route) > 1:
        draw.line([tuple(point) for point in route], _PLAN, 3)
    if goal is not None:
        draw.circle(tuple(goal), 8, outline=_GOAL, width=3)


def _from_above(decision: Decision, radius: float, route: np.ndarray) -> Image.Image:
    """The map round the robot, which faces up."""
    grid, scale = decision["map"], HEIGHT / _MAP_METRES
    origin = np.array([0.5, 0.65]) * HEIGHT
    y, x = (origin[:, None, None] - np.mgrid[:HEIGHT, :HEIGHT][::-1]) / scale
    places = compose(in_map(decision), np.stack([x, y, 0 * x], -1))[..., :2]
    rows, columns = np.clip(np.rint(places / CELL) + len(grid) // 2, 0, len(grid) - 1).astype(int).T
    kinds = np.sign(grid[rows, columns].T).astype(int)
    picture = Image.fromarray(np.array([_UNSEEN, _FLOOR, _OBSTACLE], np.uint8)[kinds])
    draw, (*goal, belief) = ImageDraw.Draw(picture), decision["goal"]
    _mark(draw, origin - scale * route[:, ::-1], origin - scale * np.flip(goal) if belief else None)
    draw.circle(tuple(origin), radius * scale, "white", "black")
    draw.line([tuple(origin), tuple(origin - (0, 2 * radius * scale))], "black")
    draw.line([(8, HEIGHT - 8), (8 + scale, HEIGHT - 8)], "black", 2)
    draw.text((12 + scale, HEIGHT - 15), "1 m", "black")
    return picture


def overlay(policy: Any, frame: np.ndarray, decision: Decision, note: str = "") -> Image.Image:
    """The frame, with a caption and, for a policy that maps, all that `LEGEND` names."""
    size = round(HEIGHT * frame.shape[1] / frame.shape[0]), HEIGHT
    panels = [Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)]
    if camera := policy.camera:
        logits = Image.fromarray(decision["floor"]).resize(size, Image.Resampling.BILINEAR)
        panels[0].paste(_SEEN, mask=Image.fromarray(np.uint8(90) * (np.asarray(logits) > 0)))
        decision = _NO_GOAL | decision
        route = plan(decision)

        def pixels(points: np.ndarray) -> np.ndarray:
            return (np.stack(camera.project(*points.T), -1) + 1) / 2 * size

        ahead = np.logical_and.accumulate(camera.depth(route[2:, 0]) > 0.05)
        goal = decision["goal"]
        shown = pixels(goal[:2]) if goal[2] and camera.depth(goal[0]) > 0.05 else None
        _mark(ImageDraw.Draw(panels[0]), pixels(route[2:][ahead]), shown)
        panels.append(_from_above(decision, policy.robot.radius or 0.1, route))

    picture = Image.new("RGB", (sum(panel.width for panel in panels), HEIGHT + _CAPTION), "white")
    picture.paste(Image.fromarray(np.hstack(panels)))
    dx, dy, turn = decision["action"]
    step = f"{100 * np.hypot(dx, dy):.0f} cm, {np.degrees(turn):+.0f}°"
    caption = f"{note}{STATUSES[decision['status']].replace('_', ' ')}: {step}"
    ImageDraw.Draw(picture).text((4, HEIGHT + 2), caption, "black", ImageFont.load_default(14))
    return picture


def save_animation(
    path: str | Path, policy: Any, frames: Sequence[np.ndarray], target: str
) -> None:
    """Replay a drive's frames through `policy`, as a looping GIF of its overlays."""
    policy.reset()
    pictures = []
    for number, frame in enumerate(frames, 1):
        picture = overlay(policy, frame, policy.decide(frame, target), f"step {number}, ")
        # The default palette would spend its colours on the floor, and turn a small target grey.
        pictures.append(picture.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1000))
        if policy.status not in ("searching", "approaching"):
            break
    milliseconds = [500] * (len(pictures) - 1) + [2000]
    with staged(Path(path)) as draft:
        pictures[0].save(draft, "GIF", append_images=pictures[1:], duration=milliseconds, loop=0)


def write_report(
    path: Path,
    scores: pd.DataFrame,
    problems: list[str],
    advice: list[str],
    pictures: dict[str, list[Image.Image]],
) -> None:
    """A check's verdict, scores and replays, as one HTML file."""
    parts = ['<!doctype html><meta charset="utf-8"><title>Check</title>']
    parts.append(f"<h1>{'Not fit' if problems else 'Fit'} to drive</h1>")
    parts += [f"<p>{html.escape(problem)}</p>" for problem in problems]
    parts += [f"<p>To make it better: {html.escape(text)}</p>" for text in advice]
    parts += [scores.to_html(na_rep="–"), f"<p>{LEGEND}</p>"]
    for name, replay in pictures.items():
        parts.append(f"<h2>{html.escape(name)}</h2>")
        for picture in replay:
            picture.save(file := io.BytesIO(), "JPEG", quality=85)
            data = base64.b64encode(file.getvalue()).decode()
            parts.append(f'<img alt="A replayed frame" src="data:image/jpeg;base64,{data}">')
    write_file(path, "\n".join(parts).encode())
