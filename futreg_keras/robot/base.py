"""A robot's base: its odometry, its velocity commands, and a stop that is confirmed."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from futreg_keras import poses
from futreg_keras.robot.rosbridge import RobotError, Rosbridge
from futreg_keras.robot.settings import RobotSettings

ODOMETRY_RATE = 50  # at most, a second
HISTORY = 2 * ODOMETRY_RATE  # messages, in which to find where a frame was taken
MAX_LAG = 0.75  # seconds from a command to the odometry that shows it
STILL_METRES, STILL_RADIANS, STILL_SPEED = 0.0025, 0.005, 0.05
JUMP_METRES, JUMP_RADIANS = 0.1, 0.2
STILL_SECONDS = 0.2
FIRST_STOPS, FIRST_ECHO_SECONDS = 3, 1.0
RESPONSE_SECONDS = 2.0  # after which a command is taken to have had no effect
REST_SECONDS, CONFIRM_SECONDS, RETRY_SECONDS = 4.0, 5.0, 0.05
TWIST, STAMPED_TWIST = "geometry_msgs/Twist", "geometry_msgs/TwistStamped"


class Base:
    """`pose` and `time` are the odometry's, and `lag` is how long it last took to show a command.

    Commands have a connection of their own, from `engage` to `release`.
    """

    def __init__(self, address: str, settings: RobotSettings):
        self.settings = settings
        self._commands: Rosbridge | None = None
        topic, kind = settings.odometry_topic, "nav_msgs/Odometry"
        self.odometry = Rosbridge(address, topic, kind, settings.timeout, ODOMETRY_RATE, HISTORY)
        self.sensors = [self.odometry]  # whose stamps tell the robot's time
        self.is_stamped, self._round_trip = False, 0.0
        self.pose, self.time, self.lag = np.zeros(3), 0.0, 0.0
        self.responded, self.claimed = True, 0.0  # claimed: the motion that its speeds add up to
        self._began = self._driven_at = 0.0
        self._mark()

    def engage(self, types: dict[str, str]) -> None:
        """Open the command topic, given the type of each topic that the bridge knows."""
        topic, timeout = self.settings.command_topic, self.settings.timeout
        stamped = self.settings.stamped_commands
        self.is_stamped = types.get(topic) == STAMPED_TWIST if stamped is None else stamped
        kind = STAMPED_TWIST if self.is_stamped else TWIST
        self._commands = Rosbridge(self.odometry.address, topic, kind, timeout)
        self._commands.send("advertise", type=kind, queue_size=1)
        for _ in range(FIRST_STOPS):  # slowly, or a slow bridge would begin with a backlog
            self.command(0.0, 0.0)
            if self._commands.wait(0.0, FIRST_ECHO_SECONDS):
                return

    def release(self) -> None:
        """Repeat a stop until the robot rests. Only then hang up: the bridge drops what waits."""
        if self._commands is None:
            return
        deadline = time.monotonic() + CONFIRM_SECONDS
        with closing(self._commands) as link:
            while self._commands:
                try:
                    self.rest()
                    self._commands = None
                except RobotError as error:
                    if link.failure or time.monotonic() > deadline:
                        self._commands = None
                        alarm = f"STOP NOT CONFIRMED: the robot may still be moving. {error}"
                        logging.getLogger(__name__).critical(alarm)  # an interrupt may hide errors
                        raise RobotError(alarm) from error
                    time.sleep(RETRY_SECONDS)

    def command(self, speed: float, turn_rate: float) -> None:
        """Send a velocity, and wait to hear it back from ROS, so that none queue in the bridge."""
        if self._commands is None:
            return
        twist: dict = {
            "linear": {"x": float(speed), "y": 0.0, "z": 0.0},
            "angular": {"x": 0.0, "y": 0.0, "z": float(turn_rate)},
        }
        if self.is_stamped:
            twist = {"header": {"stamp": self._stamp(), "frame_id": "base_link"}, "twist": twist}
        if speed or turn_rate:
            self._driven_at = self.time
        heard, patience = self._commands.last.stamp, self.settings.timeout / 2
        sent = time.monotonic()
        self._commands.send("publish", msg=twist)
        # None comes back until ROS has connected the topic.
        if heard and not self._commands.wait(heard, patience):
            raise RobotError(f"The bridge is stalled: a command waited for over {patience:g} s.")
        self._round_trip = time.monotonic() - sent

    def begin(self) -> None:
        """Start to time the response to the commands that follow."""
        self.command(0.0, 0.0)
        self.sense()
        self._began, self.responded, self.claimed = self.time, False, 0.0
        self._mark()

    def rest(self, seconds: float = STILL_SECONDS) -> None:
        """Send zeros until odometry that is newer than the first has stood still this long."""
        self.command(0.0, 0.0)
        self.sense()
        since, overdue = self.time, self.countdown(REST_SECONDS)
        while True:
            shown = self._driven_at + self.lag if self.responded else self._began + RESPONSE_SECONDS
            if self.time >= max(since, shown, self._moved_at) + seconds:
                return
            if overdue():
                raise RobotError("The robot does not come to rest. Is something else driving it?")
            self.command(0.0, 0.0)
            self.sense()

    def sense(self) -> float:
        """Wait for the next pose, and return the seconds since the last."""
        message = self.odometry.newest(after=self.time)
        pose, before, then = self._read_pose(message.fields), self.pose, self.time
        self.pose, self.time = pose, message.stamp
        twist = message.fields.get("twist", {}).get("twist")
        if twist:
            speed = np.abs(np.array([twist["linear"]["x"], twist["angular"]["z"]], float)).max()
            self.claimed += speed * (self.time - then) if speed > STILL_SPEED else 0
        if poses_differ(self._still_pose, pose, STILL_METRES, STILL_RADIANS):
            self._mark()
            if not self.responded:
                self.responded, self.lag = True, self.time - self._began
        if then:
            self.check_jump(before, pose, self.time - then)
        return self.time - then

    def check_jump(self, before: np.ndarray, after: np.ndarray, seconds: float) -> None:
        metres = JUMP_METRES + 2 * seconds * self.settings.max_speed
        radians = JUMP_RADIANS + 2 * seconds * self.settings.max_turn_rate
        if poses_differ(before, after, metres, radians):
            raise RobotError(f"The pose on {self.odometry.topic} jumped.")

    def pose_at(self, stamp: float) -> np.ndarray:
        """The pose at a moment that the odometry's history spans. Any thread may ask."""
        history = self.odometry.history.copy()
        before = [message for message in history if message.stamp < stamp][-1:]
        around = before + [message for message in history if message.stamp >= stamp][:1]
        times = np.array([message.stamp for message in around])
        known = np.array([self._read_pose(message.fields) for message in around])
        x, y, yaw = poses.interpolate(np.array(stamp), times, known)
        return np.array([x, y, poses.wrap(yaw)])

    def check_lag(self) -> None:
        if self.responded and self.lag > MAX_LAG:
            raise RobotError(
                f"Commands take {self.lag:.1f} s to show on {self.odometry.topic}, and the limit "
                f"on lag is {MAX_LAG} s. The link is slow, or the odometry is late."
            )

    @property
    def still_for(self) -> float:
        """Seconds without motion, on the robot's clock or, should that crawl, on ours."""
        ours = time.monotonic() - self._moved_here - self.settings.timeout
        return max(self.time - self._moved_at, ours)

    def countdown(self, seconds: float) -> Callable[[], bool]:
        """Tells when this long has passed, on either clock."""
        theirs, ours = self.time + seconds, time.monotonic() + seconds + self.settings.timeout
        return lambda: self.time > theirs or time.monotonic() > ours

    def _stamp(self) -> dict[str, int]:
        """The robot's time when a command sent now arrives. A controller ignores an old command.

        Left to itself, the bridge would use its own clock, which is not Gazebo's.
        """
        newest, now = self.odometry.last, time.monotonic()
        told = max(each.last.stamp + now - each.last.received for each in self.sensors)
        # Capped, since a stamp in the future would put off the base's own timeout.
        seconds = min(told + self._round_trip, newest.stamp + MAX_LAG)
        is_ros_1 = "secs" in newest.fields["header"]["stamp"]
        names = ("secs", "nsecs") if is_ros_1 else ("sec", "nanosec")
        return dict(zip(names, divmod(round(seconds * 1e9), 10**9), strict=True))

    def _mark(self) -> None:
        self._still_pose, self._moved_at, self._moved_here = self.pose, self.time, time.monotonic()

    def _read_pose(self, fields: dict) -> np.ndarray:
        position, orientation = (fields["pose"]["pose"][key] for key in ("position", "orientation"))
        # The bridge writes NaN as null, which NumPy turns back.
        x, y, z, w = np.array([orientation[key] for key in "xyzw"], float)
        yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        pose = np.array([position["x"], position["y"], yaw], float)
        if not np.isfinite(pose).all() or not any((x, y, z, w)):
            raise RobotError(
                f"The pose on {self.odometry.topic} is not valid: {position}, {orientation}. "
                "Odometry that reports only speeds is not enough."
            )
        return pose


def poses_differ(one: np.ndarray, other: np.ndarray, metres: float, radians: float) -> bool:
    dx, dy, turn = poses.relative(one, other)
    return math.hypot(dx, dy) > metres or abs(turn) > radians
