"""The camera, from the simplest future regressor there is: a flat floor, and all else far away.

The right camera is the one with which that predicts a frame best from the one before. Turns give
the field of view, and the floor that slides by on straight stretches gives the height and pitch.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.optimize import minimize

from futreg_keras.body import Robot
from futreg_keras.data.pairs import Pairs, make_pairs
from futreg_keras.data.run import Run
from futreg_keras.pinhole import Camera

_PAIRS = 100
_TRIED = {
    "field_of_view": np.geomspace(25, 150, 36),
    "pitch": np.arange(-12.0, 60, 3),
    "height": np.geomspace(0.05, 2, 26),
}
_KEYS = {"field_of_view": "field_of_view", "pitch": "camera_pitch", "height": "camera_height"}
# By how much the pictures may differ from robot.toml: odometry is seldom better than a few percent.
_MOST_RATIO, _MOST_DEGREES = {"field_of_view": 1.15, "height": 1.25}, 4.0
_CLEAR_MATCH, _CLEAR_GAIN = 0.35, 0.08  # correlations


class _Evidence:
    """The pairs of frames that a `merit` likes best, compared on a grid of the later frame."""

    def __init__(self, pairs: Pairs, merit: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
        best = np.flatnonzero(merit >= np.quantile(merit, 0.7))
        rows = best[np.linspace(0, len(best) - 1, _PAIRS).astype(int)]
        self.before, later = (
            _detail(pairs.frames[end[rows]]) for end in (pairs.first, pairs.second)
        )
        self.actions, (self.u, self.v) = pairs.actions[rows], np.reshape(np.meshgrid(u, v), (2, -1))
        self.later = _sample(later, self.u, self.v)

    def match(self, camera: Camera, every: int = 1) -> float:
        """The mean correlation between the predicted frames and the real ones."""
        u, v = camera.before(self.u, self.v, self.actions[::every])
        inside = np.maximum(abs(u), abs(v)) < 1
        guess, real = _sample(self.before[::every], u, v) * inside, self.later[::every]
        return float(
            np.mean((guess * real).sum(1) / np.sqrt((guess**2).sum(1) * (real**2).sum(1) + 1e-9))
        )


def _detail(frames: np.ndarray) -> np.ndarray:
    """Grey frames without their noise and their shading, which exposure and reflections change."""
    grey = frames.mean(-1, dtype=np.float32)
    detail = gaussian_filter(grey, (0, 1.2, 1.2)) - gaussian_filter(grey, (0, 5, 5))
    return np.tanh(detail / 4)


def _sample(images: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    count, height, width = images.shape
    rows = np.clip((v + 1) * height / 2 - 0.5, 0, height - 1) + height * np.arange(count)[:, None]
    columns = np.broadcast_to((u + 1) * width / 2 - 0.5, rows.shape)
    return map_coordinates(images.reshape(-1, width), [rows, columns], order=1, mode="nearest")


def _fit(turns: _Evidence, straights: _Evidence, camera: Camera, free: list[str]) -> Camera:
    """A coarse search for the `free` numbers, and then a fine one."""
    if not free:
        return camera
    tried = {name: _TRIED[name] if name in free else [getattr(camera, name)] for name in _TRIED}
    for _ in range(2):
        cameras = [camera._replace(field_of_view=view) for view in tried["field_of_view"]]
        camera = max(cameras, key=lambda one: turns.match(one, 2))
        cameras = [
            camera._replace(pitch=p, height=h) for p in tried["pitch"] for h in tried["height"]
        ]
        camera = max(cameras, key=lambda one: straights.match(one, 4) + turns.match(one, 10))

    def nudged(steps: np.ndarray) -> Camera:
        changes = {}
        for name, step in zip(free, steps, strict=True):
            value = getattr(camera, name)
            value = value + 30 * step if name == "pitch" else value * np.exp(step)
            changes[name] = float(np.clip(value, *_TRIED[name][[0, -1]]))
        return camera._replace(**changes)

    def loss(steps: np.ndarray) -> float:
        return -turns.match(nudged(steps)) - straights.match(nudged(steps))

    start = np.vstack([np.zeros(len(free)), 0.06 * np.eye(len(free))])
    options = {"initial_simplex": start, "xatol": 0.002}
    return nudged(minimize(loss, start[0], method="Nelder-Mead", options=options).x)


def calibrate(runs: Sequence[Run], robot: Robot) -> tuple[Camera, list[str]]:
    """The robot's camera, with what is not known learned, and what the pictures say against it."""
    pairs = make_pairs(runs, replace(robot, max_step=0.24, max_turn=18), (1 / 3, 1))
    metres, turn = np.hypot(*pairs.actions[:, :2].T), abs(pairs.actions[:, 2])
    across = np.linspace(-0.6, 0.6, 28)
    turns = _Evidence(pairs, turn / (metres + 0.03), across, np.linspace(-0.8, 0.5, 12))
    ahead = -turn / (metres + 1e-3) - (pairs.actions[:, 0] <= 0)
    straights = _Evidence(pairs, ahead, across, np.linspace(0.35, 0.92, 12))

    guess = Camera.of(robot.filled_from(Robot(None, 0.3, 0.0, 0.0, 60.0)))
    unknown = [name for name, key in _KEYS.items() if key in robot.unknown]
    seen = _fit(turns, straights, guess, [*_KEYS])
    camera = seen if len(unknown) == len(_KEYS) else _fit(turns, straights, guess, unknown)
    objections = []
    for name, key in _KEYS.items():
        given, shown = getattr(camera, name), getattr(seen, name)
        if name == "pitch":
            differs = abs(given - shown) > _MOST_DEGREES
        else:
            differs = max(given / shown, shown / given) > _MOST_RATIO[name]
        evidence = turns if name == "field_of_view" else straights
        is_clear = evidence.match(seen) > max(_CLEAR_MATCH, evidence.match(camera) + _CLEAR_GAIN)
        if name not in unknown and differs and is_clear:
            objections.append(
                f"The robot's `{key}` is given as {given:.3g}, but the pictures move as if it were "
                f"{shown:.3g}. Measure it again, and check the odometry's scale."
            )
    return camera, objections
