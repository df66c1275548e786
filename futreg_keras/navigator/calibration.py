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
_UNITS = {"field_of_view": "degrees across the frame", "pitch": "degrees down", "height": "metres"}
_DEGREES_A_STEP = 30.0  # of pitch; the other two move by their logarithms
# By how many steps the pictures may differ from robot.toml: odometry is off by a few percent.
_TOLERANCES = {"field_of_view": np.log(1.15), "pitch": 4 / _DEGREES_A_STEP, "height": np.log(1.25)}
# A degree or two of pitch makes up for a quarter of a low camera's height, even on a good floor.
_RIVALS = _TOLERANCES | {"height": np.log(1.5)}
_CLEAR_MATCH, _CLEAR_GAIN = 0.35, 0.08  # correlations
_CLEAR_LEAD = 0.04  # over a rival camera, as a share of what the best one leaves unexplained
_STANDARD_ERRORS = 2
_MOST_UNEVEN = np.log(1.15)  # between the heights that two halves of the floor give


class _Evidence:
    """The pairs of frames that a `merit` likes best, compared on a grid of the later frame."""

    def __init__(self, pairs: Pairs, merit: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
        best = np.flatnonzero(merit >= np.quantile(merit, 0.7))
        rows = best[np.linspace(0, len(best) - 1, _PAIRS).astype(int)]
        self.before, later = (
            _detail(pairs.frames[end[rows]]) for end in (pairs.first, pairs.second)
        )
        self.actions, (self.u, self.v) = pairs.actions[rows], np.reshape(np.meshgrid(u, v), (2, -1))
        self.later, self.count = _sample(later, self.u, self.v), len(set(rows))

    def matches(self, camera: Camera, every: int = 1, part: slice = slice(None)) -> np.ndarray:
        """The correlation between each predicted frame and the real one."""
        u, v = camera.before(self.u[part], self.v[part], self.actions[::every])
        inside = np.maximum(abs(u), abs(v)) < 1
        guess, real = _sample(self.before[::every], u, v) * inside, self.later[::every, part]
        return (guess * real).sum(1) / np.sqrt((guess**2).sum(1) * (real**2).sum(1) + 1e-9)

    def match(self, camera: Camera, every: int = 1) -> float:
        return float(self.matches(camera, every).mean())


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


def _nudged(camera: Camera, name: str, step: float) -> Camera:
    value = getattr(camera, name)
    value = value + _DEGREES_A_STEP * step if name == "pitch" else value * np.exp(step)
    return camera._replace(**{name: float(value)})


class _Pictures:
    """What the turns and the straight stretches of some runs say of their camera."""

    def __init__(self, runs: Sequence[Run], robot: Robot) -> None:
        pairs = make_pairs(runs, replace(robot, max_step=0.24, max_turn=18), (1 / 3, 1))
        metres, turn = np.hypot(*pairs.actions[:, :2].T), abs(pairs.actions[:, 2])
        across = np.linspace(-0.6, 0.6, 28)
        self.turns = _Evidence(pairs, turn / (metres + 0.03), across, np.linspace(-0.8, 0.5, 12))
        ahead = -turn / (metres + 1e-3) - (pairs.actions[:, 0] <= 0)
        self.straights = _Evidence(pairs, ahead, across, np.linspace(0.35, 0.92, 12))

    def of(self, name: str) -> _Evidence:
        return self.turns if name == "field_of_view" else self.straights

    def fit(self, camera: Camera, free: list[str]) -> Camera:
        """A coarse search for the `free` numbers, and then a fine one."""
        tried = {name: _TRIED[name] if name in free else [getattr(camera, name)] for name in _TRIED}
        for is_repeat in False, True:
            cameras = [camera._replace(field_of_view=view) for view in tried["field_of_view"]]
            best = max(cameras, key=lambda one: self.turns.match(one, 2))
            if is_repeat and best == camera:
                break
            cameras = [
                best._replace(pitch=p, height=h) for p in tried["pitch"] for h in tried["height"]
            ]
            camera = max(
                cameras, key=lambda c: self.straights.match(c, 4) + self.turns.match(c, 10)
            )
        return self._refined(camera, free, precision=0.002)

    def _refined(self, camera: Camera, free: list[str], precision: float, every: int = 1) -> Camera:
        if not free:
            return camera

        def nudged(steps: np.ndarray) -> Camera:
            moved = camera
            for name, step in zip(free, steps, strict=True):
                value = getattr(_nudged(camera, name, step), name)
                moved = moved._replace(**{name: float(np.clip(value, *_TRIED[name][[0, -1]]))})
            return moved

        def loss(steps: np.ndarray) -> float:
            one = nudged(steps)
            return -self.turns.match(one, every) - self.straights.match(one, every)

        start = np.vstack([np.zeros(len(free)), 0.06 * np.eye(len(free))])
        options = {"initial_simplex": start, "xatol": precision, "fatol": np.inf}
        return nudged(minimize(loss, start[0], method="Nelder-Mead", options=options).x)

    def _show_a_floor(self, camera: Camera) -> bool:
        """Whether the far and the near half of the floor lie equally deep. Reflections do not:
        walls seem deeper in the near half, and a ceiling is deeper than any height tried."""
        cameras = [_nudged(camera, "height", step) for step in np.linspace(-0.5, 0.5, 21)]
        middle = len(self.straights.v) // 2
        far, near = (
            max(cameras, key=lambda one: self.straights.matches(one, 2, half).sum()).height
            for half in (slice(middle), slice(middle, None))
        )
        return bool(abs(np.log(near / far)) < _MOST_UNEVEN and near < _TRIED["height"][-1])

    def determine(self, name: str, best: Camera, free: list[str]) -> bool:
        """Whether `best` clearly beats its rivals: the cameras with a clearly different `name`, in
        which the other `free` numbers make up for that as well as they can."""
        is_at_an_end = getattr(best, name) in _TRIED[name][[0, -1]]
        if is_at_an_end or self.of(name).match(best) < _CLEAR_MATCH:
            return False
        if name != "field_of_view" and not self._show_a_floor(best):
            return False
        if name == "height" and "pitch" in free and not self.determine("pitch", best, free):
            return False
        others, both = [other for other in free if other != name], (self.turns, self.straights)
        for step in _RIVALS[name], -_RIVALS[name]:
            rival = self._refined(_nudged(best, name, step), others, precision=0.015, every=3)
            leads = np.array([one.matches(best) - one.matches(rival) for one in both])
            error = np.sqrt(np.sum(leads.var(1) / [one.count for one in both]))
            unexplained = sum(1 - one.match(best) for one in both)
            if leads.mean(1).sum() - _STANDARD_ERRORS * error < _CLEAR_LEAD * unexplained:
                return False
        return True


def calibrate(runs: Sequence[Run], robot: Robot) -> tuple[Camera, list[str]]:
    """The robot's camera, with what is not known learned, and the objections to using it: given
    numbers that the pictures contradict, or else missing ones that they do not determine."""
    pictures, names = _Pictures(runs, robot), [*_KEYS]
    guess = Camera.of(robot.filled_from(Robot(None, 0.3, 0.0, 0.0, 60.0)))
    unknown = [name for name in names if _KEYS[name] in robot.unknown]
    seen = pictures.fit(guess, names)
    camera = seen if unknown == names else pictures.fit(guess, unknown)
    contradictions, requests = [], []
    for name, key in _KEYS.items():
        evidence = pictures.of(name)
        fits_badly = evidence.match(seen) > evidence.match(camera) + _CLEAR_GAIN
        given, shown = getattr(camera, name), getattr(seen, name)
        low, high = (getattr(_nudged(seen, name, way * _TOLERANCES[name]), name) for way in (-1, 1))
        if name in unknown:
            if fits_badly or not pictures.determine(name, camera, unknown):
                requests.append(
                    f"The robot's `{key}` is not given, and the pictures do not determine it. "
                    f"Measure it, and put it in robot.toml, in {_UNITS[name]}."
                )
        elif fits_badly and not low <= given <= high and pictures.determine(name, seen, names):
            contradictions.append(
                f"The robot's `{key}` is given as {given:.3g}, but the pictures move as if it were "
                f"{shown:.3g}. Measure it again, and check the odometry's scale."
            )
    return camera, contradictions or requests
