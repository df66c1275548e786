"""Pose algebra in the floor plane.

A pose is (x, y, yaw) in metres and radians, counter-clockwise. An action is the next pose in the
robot's frame: x forward, y left (ROS REP 103). Every function broadcasts over leading axes.
"""

import numpy as np
from numpy.typing import ArrayLike


def wrap(angle: ArrayLike) -> np.ndarray:
    """The same angle in [-pi, pi)."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def compose(pose: ArrayLike, action: ArrayLike) -> np.ndarray:
    """Where `action` takes a robot that stands at `pose`."""
    x, y, yaw = np.moveaxis(np.asarray(pose, float), -1, 0)
    dx, dy, turn = np.moveaxis(np.asarray(action, float), -1, 0)
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.stack([x + cos * dx - sin * dy, y + sin * dx + cos * dy, wrap(yaw + turn)], -1)


def relative(start: ArrayLike, end: ArrayLike) -> np.ndarray:
    """The action that takes a robot from `start` to `end`."""
    start = np.asarray(start, float)
    dx, dy, turn = np.moveaxis(np.asarray(end, float) - start, -1, 0)
    cos, sin = np.cos(start[..., 2]), np.sin(start[..., 2])
    return np.stack([cos * dx + sin * dy, cos * dy - sin * dx, wrap(turn)], -1)


def interpolate(moments: np.ndarray, times: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The poses at `moments`, between `poses` [T, 3] at `times`. Yaw is unwrapped."""
    x, y, yaw = poses.T
    return np.stack([np.interp(moments, times, axis) for axis in (x, y, np.unwrap(yaw))], -1)


def arc(length: ArrayLike, turn: ArrayLike) -> np.ndarray:
    """The action that ends `length` metres away, having turned steadily through `turn`."""
    length, turn = np.broadcast_arrays(np.asarray(length, float), np.asarray(turn, float))
    return np.stack([length * np.cos(turn / 2), length * np.sin(turn / 2), turn], -1)


def turn_drive_turn(action: ArrayLike) -> tuple[float, float, float]:
    """One action as a differential drive runs it; a point behind is reached in reverse."""
    dx, dy, turn = np.asarray(action, float)
    direction = -1.0 if dx < 0 else 1.0
    distance = float(np.hypot(dx, dy))
    first = float(np.arctan2(direction * dy, abs(dx))) if distance else 0.0
    return first, direction * distance, float(wrap(turn - first))
