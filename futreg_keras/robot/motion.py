"""Turns and straight drives that end where they should, despite lag, inertia and a deadband."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from futreg_keras import poses
from futreg_keras.robot.base import Base
from futreg_keras.robot.rosbridge import RobotError

MAX_LAG = 0.75  # seconds from a command to the odometry that shows it
MAX_BURSTS = 6
GAIN, HEADING_GAIN = 2.0, 1.0  # speed for each unit still to go, 1/s
CRAWL_GROWTH = 1.5


@dataclass
class Axis:
    """Driving or turning, in metres or radians."""

    index: int  # in a pose
    limit: float  # the fastest command
    near: float  # an error that is not worth correcting
    tolerance: float  # a larger error is a fault
    crawl: float = 0.5  # the slowest command, as a share of the limit; it grows past a deadband


class Motion:
    """Moves `base` in bursts, each from rest to rest. `check` raises if it must not go on."""

    def __init__(self, base: Base, check: Callable[[], None]):
        self.base, self.check = base, check
        self.driving = Axis(0, base.settings.max_speed, near=0.01, tolerance=0.05)
        self.turning = Axis(2, base.settings.max_turn_rate, near=0.02, tolerance=0.1)
        self._coast = 0.0  # how far the robot rolls on after a stop, in seconds at the crawl

    def step(self, action: np.ndarray) -> None:
        first, distance, second = poses.turn_drive_turn(action)
        self.base.sense()
        line = poses.compose(self.base.pose, (0, 0, first))
        if abs(distance) > self.driving.near / 2:
            self.approach(line, self.turning)
            self.approach(poses.compose(line, (distance, 0, 0)), self.driving)
        self.approach(poses.compose(line, (distance, 0, second)), self.turning)

    def approach(self, goal: np.ndarray, axis: Axis, may_overshoot: bool = False) -> None:
        """Turn to the goal's heading, or drive along that heading until level with the goal."""
        error = self._error(goal)[axis.index]
        for attempt in range(MAX_BURSTS):
            if abs(error) <= (axis.near if attempt else axis.near / 2):
                return
            self._burst(goal, axis)
            before, error = error, self._error(goal)[axis.index]
            if -np.sign(before) * error > axis.tolerance and not may_overshoot:
                by = (
                    f"{np.degrees(abs(error)):.0f} degrees" if axis.index else f"{abs(error):.2f} m"
                )
                raise RobotError(f"The robot overshot by {by}: the link is slow or it is too fast.")
            if not self.base.responded:
                if abs(error) <= 2 * axis.near:  # too short a burst to start the wheels
                    return
                at_limit = max(axis.crawl, GAIN * abs(error) / axis.limit) >= 1
                if at_limit or self.base.claimed > self.turning.near:
                    raise self.not_following()
                axis.crawl = min(CRAWL_GROWTH * axis.crawl, 1)
        if abs(error) > axis.tolerance and not may_overshoot:
            raise self.not_following()

    def not_following(self) -> RobotError:
        settings = self.base.settings
        if self.base.claimed > self.turning.near and not self.base.responded:
            return RobotError(f"{settings.odometry_topic} reports only speeds, not a moving pose.")
        return RobotError(
            "The robot does not follow its commands. Its wheels are stuck, the speed limits are "
            f"too low for its motors, or its base does not listen on {settings.command_topic} "
            f"with stamped_commands={settings.stamped_commands}."
        )

    def _burst(self, goal: np.ndarray, axis: Axis) -> None:
        """Never commands more than the whole way, so late odometry cannot carry it too far."""
        base, start, crawl = self.base, self.base.pose, axis.crawl * axis.limit
        error = self._error(goal)
        direction, unsent, period = np.sign(error[axis.index]), abs(error[axis.index]), 0.0

        def astray() -> bool:
            dx, dy, turn = poses.relative(start, base.pose)
            wrong = -direction * turn if axis.index else max(-direction * dx, abs(dy) - abs(dx))
            return wrong > axis.near

        base.begin()
        while base.still_for <= MAX_LAG and not astray():
            self.check()
            left = min(unsent, direction * error[axis.index] - base.responded * self._coast * crawl)
            if left <= crawl * period / 2:
                break
            speed = np.clip(GAIN * left, crawl, axis.limit)
            steering = np.clip(HEADING_GAIN * error[2], -self.turning.limit, self.turning.limit)
            base.command(*((0, direction * speed) if axis.index else (direction * speed, steering)))
            if not base.odometry.wait(base.time, base.settings.timeout / 3):
                break  # wait out a gap at rest
            period = base.sense()
            unsent, error = unsent - speed * period, self._error(goal)
        was_moving = base.responded
        base.rest()
        if was_moving:
            self._coast = direction * (error - self._error(goal))[axis.index] / crawl
        if astray():
            raise RobotError(
                f"{base.odometry.topic} shows the robot going another way than it was told. The "
                "odometry or the motors are reversed, or the axes are NED: ROS wants x forward, "
                "y left and turns counter-clockwise."
            )
        if base.responded and base.lag > MAX_LAG:
            raise RobotError(
                f"Commands take {base.lag:.1f} s to show on {base.odometry.topic}, and the limit "
                f"on lag is {MAX_LAG} s. The link is slow, or the odometry is late."
            )

    def _error(self, goal: np.ndarray) -> np.ndarray:
        return -poses.relative(goal, self.base.pose)
