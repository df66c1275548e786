"""The numbers in the navigator's rules. Lengths are metres, and angles are radians."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from futreg_keras.body import Robot
from futreg_keras.pinhole import Camera

_USUAL_RADIUS = 0.2  # where none is given; such a policy is never armed
_LEAST_STOP = 0.27  # from the robot's edge to a target's centre, which is not known exactly
_FURTHEST = 3.5
_LEAST_DROP = 0.12  # Nearer to the horizon than this, a row says too little of its distance.


@dataclass(frozen=True)
class Settings:
    """What a user may want to change. The rest stands beside the rule that uses it.

    Attributes:
        margin: what the guard keeps between the robot's edge and all that is not seen floor.
        comfort: nearer to an obstacle than this, a route costs more.
        patience: the steps after which it gives up a search.
        detour: the steps that it may go on for without getting nearer to a target that it saw.
        sweep: whether a search begins with a full turn on the spot.
        fade: what seen floor loses for each metre driven, since odometry drifts.
        compass: whether turns are corrected by how far the scene slid.
        floor_ranging: whether a near target is ranged by where the floor ends at it.
    """

    margin: float = 0.06
    comfort: float = 0.25
    patience: int = 140
    detour: int = 12
    sweep: bool = True
    fade: float = 0.1
    compass: bool = True
    floor_ranging: bool = True


class Body(NamedTuple):
    """What the rules need of a `Robot`, with nothing unknown."""

    camera: Camera
    radius: float
    top: float
    stop_distance: float
    max_step: float
    max_turn: float
    candidates: np.ndarray

    @classmethod
    def of(cls, robot: Robot, camera: Camera) -> "Body":
        radius = robot.radius or _USUAL_RADIUS
        stop = max(robot.stop_distance, radius + _LEAST_STOP)
        steps = robot.max_step, robot.max_radians, robot.candidates
        return cls(camera, radius, robot.top, stop, *steps)

    @property
    def near(self) -> float:
        """How far ahead of the lens the floor comes into view."""
        return self._ahead(0.97)

    @property
    def far(self) -> float:
        """And how far ahead of it the floor is mapped."""
        reach = self.camera.floor_depth(self.camera.horizon + _LEAST_DROP)
        return float(min(self._ahead(-0.97), reach, _FURTHEST))

    @property
    def slope(self) -> float:
        """Metres to the side for each metre ahead, at the edge of the view."""
        return 0.96 * self.camera.spread * self.camera.tilt[0]

    def _ahead(self, v: float) -> float:
        return float(self.camera.locate(0, self.camera.floor_depth(v))[0] - self.camera.ahead)
