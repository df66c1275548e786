"""One stretch of motion: a turn on the spot, or an arc, of which a straight is one kind."""

import math
from dataclasses import dataclass

import numpy as np

from futreg_keras import poses

GAIN = 2.0  # speed for each unit still to go, 1/s
LOOKAHEAD = 0.2  # metres in which it aims to be back on its arc
FACING_AWAY = 0.35  # radians off its arc's heading, at which the base only turns


@dataclass
class Axis:
    """Driving or turning, in metres or radians."""

    index: int  # in a pose
    limit: float  # the fastest command
    near: float  # an error that is not worth correcting
    tolerance: float  # a larger error is a fault
    crawl: float = 0.5  # the slowest command, as a share of the limit; it grows past a deadband
    is_proven: bool = False  # odometry has shown it going the way that it was told

    @property
    def slowest(self) -> float:
        return self.crawl * self.limit


@dataclass(frozen=True, eq=False)
class Leg:
    """A turn to the goal's heading, or a drive that ends level with the goal."""

    goal: np.ndarray
    axis: Axis
    direction: float  # 1 or -1
    bend: float = 0.0  # radians of turn for each metre driven
    deadline: float = math.inf  # on the robot's clock

    def left(self, pose: np.ndarray) -> float:
        return -self.direction * poses.relative(self.goal, pose)[self.axis.index]

    def velocity(self, left: float, pose: np.ndarray, turning: Axis) -> np.ndarray:
        """The speed and the turn rate for a base at `pose` that may go `left` further."""
        pace = np.clip(GAIN * left, self.axis.slowest, self.axis.limit)
        if self.axis is turning:
            return np.array([0.0, self.direction * pace])
        dx, dy, turn = poses.relative(self.goal, pose)
        chord = math.hypot(dx, dy)
        aside = self.direction * dy - self.bend * chord**2 / 2
        off = -turn - self.bend * chord - aside / LOOKAHEAD
        pace *= max(1 - (off / FACING_AWAY) ** 2, 0)
        turn_rate = self.bend * pace + GAIN * off * (abs(off) > turning.near / 2)
        share = turning.limit / max(abs(turn_rate), turning.limit)
        clipped = np.clip(turn_rate, -turning.limit, turning.limit)
        return np.array([self.direction * pace * share, clipped])
