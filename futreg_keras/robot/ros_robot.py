"""A differential drive with a camera, moved one action at a time and closed on odometry."""

import base64
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras import poses
from futreg_keras.data import ros_images
from futreg_keras.robot.rosbridge import RobotError, Rosbridge

CAMERA_RATE, ODOMETRY_RATE = 10, 50  # at most, a second
GAIN = 2.0  # speed for each unit still to go, 1/s
CRAWL = 0.25  # the slowest command, as a share of the limit: motors stall near zero
NEAR_METRES, NEAR_RADIANS = 0.005, 0.01
JUMP_METRES, JUMP_RADIANS = 0.1, 0.2
STILL_SECONDS = 0.2
STUCK_SECONDS = 2.0

Result = TypeVar("Result")


@dataclass(frozen=True)
class RobotSettings:
    """Topics and limits. An image topic that ends in `/compressed` carries `CompressedImage`."""

    image_topic: str = "/camera/image_raw/compressed"
    odometry_topic: str = "/odom"
    command_topic: str = "/cmd_vel"
    stamped_commands: bool = False  # TwistStamped in place of Twist
    max_speed: float = 0.15  # m/s
    max_turn_rate: float = 0.5  # rad/s
    max_steps: int = 40
    timeout: float = 1.0  # seconds of silence that stop the robot

    def __post_init__(self) -> None:
        for name in ("max_speed", "max_turn_rate", "max_steps", "timeout"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise ValueError(f"`{name}` must be a positive number. Received: {value!r}")


class View(NamedTuple):
    """An RGB frame, the pose it was taken from, and its time on the robot's clock."""

    frame: np.ndarray
    pose: np.ndarray
    time: float


class RosRobot:
    """A robot behind rosbridge. It sends no command until `arm()`, and any fault disarms it.

    Example:
        with RosRobot("ws://robot:9090") as robot:
            frame = robot.look().frame
            robot.arm()
            robot.move((0.2, 0.0, 0.0))
    """

    def __init__(self, address: str, settings: RobotSettings | None = None):
        self.settings = settings = settings or RobotSettings()
        self.armed = False
        self._compressed = settings.image_topic.endswith("/compressed")
        with ExitStack() as stack:

            def subscribe(topic: str, kind: str, rate: float) -> Rosbridge:
                bridge = Rosbridge(address, topic, kind, rate, settings.timeout)
                stack.callback(bridge.close)
                return bridge

            # Two connections, so that odometry and commands never wait behind a large frame.
            self._base = subscribe(settings.odometry_topic, "nav_msgs/Odometry", ODOMETRY_RATE)
            kind = "sensor_msgs/CompressedImage" if self._compressed else "sensor_msgs/Image"
            self._camera = subscribe(settings.image_topic, kind, CAMERA_RATE)
            self._read_odometry()
            # Commands leave from a thread of their own, where no interrupt can cut a stop short.
            self._wheels = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            self._resources = stack.pop_all()

    def arm(self) -> None:
        """Allow the robot to move."""
        kind = "TwistStamped" if self.settings.stamped_commands else "Twist"
        topic = self.settings.command_topic
        self._base.send(op="advertise", topic=topic, type=f"geometry_msgs/{kind}", queue_size=1)
        self.armed = True

    def disarm(self) -> None:
        """End any move with a zero velocity, and refuse further ones."""
        if self.armed:
            self.armed = False
            self._wheels.submit(self._stop).result()

    def look(self) -> View:
        """A frame taken after this call began, with the robot at rest."""
        return self._guarded(self._look)

    def move(self, action: ArrayLike) -> None:
        """Turn, drive and turn through `action`, cut to the limits of one step, and stop."""
        if not self.armed:
            raise RobotError("The robot is not armed, so it was not moved.")
        self._guarded(self._move, action)

    def close(self) -> None:
        with self._resources:
            self.disarm()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _guarded(self, work: Callable[..., Result], *arguments: object) -> Result:
        try:
            return self._wheels.submit(work, *arguments).result()
        except BaseException:
            self.disarm()
            raise

    def _move(self, action: ArrayLike) -> None:
        try:
            action = np.asarray(action, float)
            if action.shape != (3,) or not np.isfinite(action).all():
                raise ValueError(f"`action` must be three finite numbers. Received: {action}")
            first, distance, second = poses.turn_drive_turn(poses.limit(action))
            self._read_odometry()
            line = poses.compose(self._pose, (0, 0, first))
            if abs(distance) > NEAR_METRES:
                self._approach(line, turning=True)
                self._approach(poses.compose(line, (distance, 0, 0)), turning=False)
            self._approach(poses.compose(line, (distance, 0, second)), turning=True)
        finally:
            self._stop()

    def _approach(self, goal: np.ndarray, turning: bool) -> None:
        """Turn to the goal's heading, or drive along that heading until level with the goal."""
        axis, near, limit = (
            (2, NEAR_RADIANS, self.settings.max_turn_rate)
            if turning
            else (0, NEAR_METRES, self.settings.max_speed)
        )
        direction = -np.sign(poses.relative(goal, self._pose)[axis])
        closest, overdue = math.inf, self._countdown()
        while True:
            self._sense()
            if not self.armed:
                raise RobotError("The robot was disarmed in mid-step.")
            error = -poses.relative(goal, self._pose)
            remaining = direction * error[axis]
            if remaining <= near:
                return
            if remaining < closest - near:
                closest, overdue = remaining, self._countdown()
            if overdue() or remaining > closest + 20 * near:
                raise RobotError(
                    "The robot does not follow its commands. Its wheels are stuck, or its base "
                    f"does not listen on {self.settings.command_topic} with "
                    f"stamped_commands={self.settings.stamped_commands}."
                )
            speed = direction * max(GAIN * remaining, CRAWL * limit)
            self._command(*((0.0, speed) if turning else (speed, GAIN * error[2])))

    def _look(self) -> View:
        self._read_odometry()
        still_pose, still_since, overdue = self._pose, self._time, self._countdown()
        while self._time - still_since < STILL_SECONDS:
            self._hold()
            dx, dy, turn = poses.relative(still_pose, self._pose)
            if math.hypot(dx, dy) > NEAR_METRES / 2 or abs(turn) > NEAR_RADIANS / 2:
                still_pose, still_since = self._pose, self._time
            if overdue():
                raise RobotError("The robot does not come to rest. Is something else driving it?")

        # Only the stamp tells when a frame was taken: one that arrives now may be seconds old.
        rested = max(self._time, self._camera.newest().stamp)
        deadline = time.monotonic() + 2 * self.settings.timeout
        while (image := self._camera.newest()).stamp <= rested and time.monotonic() < deadline:
            self._hold()
        self._read_odometry()
        lead = image.stamp - self._time
        if image.stamp <= rested or lead > self.settings.timeout:
            raise RobotError(
                f"The stamps on {self.settings.image_topic} are {abs(lead):.1f} s "
                f"{'ahead of' if lead > 0 else 'behind'} those on {self.settings.odometry_topic}. "
                "The frames arrive late, or the camera and the base keep different clocks."
            )
        return View(self._decode(image.fields), self._pose, image.stamp)

    def _countdown(self) -> Callable[[], bool]:
        """Tells when `STUCK_SECONDS` have passed on the robot's clock or, should it crawl, ours."""
        theirs = self._time + STUCK_SECONDS
        ours = time.monotonic() + STUCK_SECONDS + self.settings.timeout
        return lambda: self._time > theirs or time.monotonic() > ours

    def _hold(self) -> None:
        if self.armed:
            self._command(0.0, 0.0)
        self._sense()

    def _sense(self) -> None:
        """Wait for the next pose, and check all that must hold before another command."""
        # Without the bridge's answer, commands would pile up in the socket of a frozen one.
        self._base.ping()
        pose, then = self._pose, self._time
        self._read_odometry(after=then)
        self._camera.newest()
        dx, dy, turn = poses.relative(pose, self._pose)
        slack = 2 * (self._time - then)
        if (
            math.hypot(dx, dy) > JUMP_METRES + slack * self.settings.max_speed
            or abs(turn) > JUMP_RADIANS + slack * self.settings.max_turn_rate
        ):
            raise RobotError(f"The pose on {self.settings.odometry_topic} jumped.")

    def _read_odometry(self, after: float = 0.0) -> None:
        message = self._base.newest(after)
        reported = message.fields["pose"]["pose"]
        position, orientation = reported["position"], reported["orientation"]
        # The bridge writes NaN as null, which NumPy turns back.
        x, y, z, w = np.array([orientation[key] for key in "xyzw"], float)
        yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        pose = np.array([position["x"], position["y"], yaw], float)
        if not np.isfinite(pose).all() or not any((x, y, z, w)):
            raise RobotError(f"The pose on {self.settings.odometry_topic} is not valid: {pose}")
        self._pose, self._time = pose, message.stamp

    def _decode(self, image: dict) -> np.ndarray:
        data = base64.b64decode(image["data"])
        if self._compressed:
            return ros_images.decode_compressed(data, image["format"])
        layout = (image[key] for key in ("height", "width", "encoding", "step", "is_bigendian"))
        return ros_images.decode_raw(data, *layout)

    def _command(self, speed: float, turn_rate: float) -> None:
        fastest, sharpest = self.settings.max_speed, self.settings.max_turn_rate
        twist: dict = {
            "linear": {"x": float(np.clip(speed, -fastest, fastest)), "y": 0.0, "z": 0.0},
            "angular": {"x": 0.0, "y": 0.0, "z": float(np.clip(turn_rate, -sharpest, sharpest))},
        }
        if self.settings.stamped_commands:
            # The bridge stamps a header that has no stamp, on the robot's clock.
            twist = {"header": {"frame_id": "base_link"}, "twist": twist}
        self._base.send(op="publish", topic=self.settings.command_topic, msg=twist)

    def _stop(self) -> None:
        # With the connection lost, only the base's own command timeout can stop it.
        with suppress(RobotError):
            self._command(0.0, 0.0)
