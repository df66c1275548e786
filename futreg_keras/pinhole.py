"""A pinhole camera over a flat floor.

A place in the frame is (u, v), each from -1 to 1, rightward and downward. A place on the floor is
(x, y) in the robot's frame. Depth is measured along the optical axis.
"""

from typing import Any, NamedTuple

import numpy as np

from futreg_keras.body import Robot

Array = Any  # Only arithmetic is done on them, so they may be tensors too.
_NEAREST = 1e-3


class Camera(NamedTuple):
    """The camera of a `Robot`, in its units, with nothing unknown."""

    height: float
    ahead: float
    pitch: float
    field_of_view: float
    aspect: float

    @classmethod
    def of(cls, robot: Robot) -> "Camera":
        height, pitch, view = robot.camera_height, robot.camera_pitch, robot.field_of_view
        if height is None or pitch is None or view is None:
            raise ValueError(f"The camera's height, pitch and field of view are needed: {robot}")
        return cls(height, robot.camera_ahead or 0.0, pitch, view, robot.aspect)

    @property
    def spread(self) -> float:
        """Half the frame's width at a depth of one."""
        return float(np.tan(np.radians(self.field_of_view) / 2))

    @property
    def tilt(self) -> tuple[float, float]:
        return float(np.cos(np.radians(self.pitch))), float(np.sin(np.radians(self.pitch)))

    @property
    def horizon(self) -> float:
        return float(-np.tan(np.radians(self.pitch)) * self.aspect / self.spread)

    @property
    def matrix(self) -> np.ndarray:
        """From (u, v, 1, 1 / depth) to the robot's homogeneous (x, y, z, w)."""
        (cos, sin), down = self.tilt, self.spread / self.aspect
        rows = [
            [0, -down * sin, cos, self.ahead],
            [-self.spread, 0, 0, 0],
            [0, -down * cos, -sin, self.height],
            [0, 0, 0, 1],
        ]
        return np.array(rows, np.float32)

    def depth(self, x: Array) -> Array:
        cos, sin = self.tilt
        return (x - self.ahead) * cos + self.height * sin

    def project(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Where the floor at (x, y) is seen. What is behind the camera lands far outside."""
        depth = np.maximum(self.depth(x), _NEAREST)
        return -y / (depth * self.spread), self.horizon + self._drop / depth

    def look(self, bearing: Array, elevation: Array) -> tuple[Array, Array]:
        """Where a direction is seen. Radians, to the left and upward."""
        (cos, sin), forward, up = self.tilt, np.cos(bearing), np.tan(elevation)
        scale = (forward * cos - up * sin) * self.spread
        return -np.sin(bearing) / scale, -(up * cos + forward * sin) * self.aspect / scale

    def floor_depth(self, v: Array) -> Array:
        """The depth of the floor in a row; from the horizon up, as good as infinite."""
        return self._drop / np.maximum(v - self.horizon, _NEAREST)

    def locate(self, u: Array, depth: Array) -> tuple[Array, Array]:
        """The floor at this depth in this column."""
        cos, sin = self.tilt
        return (depth - self.height * sin) / cos + self.ahead, -u * depth * self.spread

    def before(
        self, u: np.ndarray, v: np.ndarray, actions: Array, maths: Any = np
    ) -> tuple[Array, Array]:
        """Where places [P] were seen before each of `actions` [N, 3], if all below the horizon is
        floor and all above it is far away: two of [N, P]. For tensors, `maths` is `keras.ops`."""
        (cos, sin), down = self.tilt, v * self.spread / self.aspect
        nearness = np.maximum(v - self.horizon, 0) / self._drop
        x, y = cos - down * sin + self.ahead * nearness, -u * self.spread
        dx, dy, turn = actions[:, :1], actions[:, 1:2], actions[:, 2:]
        forward = maths.cos(turn) * x - maths.sin(turn) * y + (dx - self.ahead) * nearness
        left = maths.sin(turn) * x + maths.cos(turn) * y + dy * nearness
        down = sin + down * cos
        scale = maths.maximum(forward * cos + down * sin, _NEAREST) * self.spread
        return -left / scale, (down * cos - forward * sin) * self.aspect / scale

    @property
    def _drop(self) -> float:
        """How far below the horizon the floor at a depth of one is."""
        return self.height * self.aspect / (self.spread * self.tilt[0])


def centres(count: int) -> np.ndarray:
    """The u or v of the middle of each of `count` columns or rows."""
    return ((np.arange(count) + 0.5) * 2 / count - 1).astype(np.float32)
