"""A robot's camera: frames that are new by their stamps, and by what they show."""

import base64
import math
import threading
import time
from contextlib import suppress
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from PIL import Image

from futreg_keras.data.ros_images import eight_bits, message_samples
from futreg_keras.robot.base import MAX_LAG, Base, poses_differ
from futreg_keras.robot.rosbridge import Message, RobotError, Rosbridge
from futreg_keras.robot.settings import RobotSettings

CAMERA_RATE = 10  # at most, a second
FRESH_SECONDS = 0.8  # after which a moving robot no longer goes by a frame
DECISION_SECONDS = 0.14  # at least, between the frames that a moving robot decides on
PING_SECONDS, CALM_SECONDS = 0.04, 2.0
HEADROOM = 1.5  # the time between frames, over the time that one takes to cross the link
BUSY_SHARE = 0.8  # of that time, above which the link is taken to be full
ROWS, COLUMNS, CELL = 15, 20, 4  # pictures are compared by cells, in which noise averages out
PERCENTILE = 95  # of the cells: a clock printed on a frozen picture is no sign of life
MIN_CHANGE, PLAIN_DETAIL = 5.0, 10.0  # grey levels
NOISE_FACTOR, DETAIL_SHARE = 4.0, 0.2
# How far the robot may go with no change in the picture. A plain wall looks alike from any angle.
MAX_METRES, MAX_RADIANS, MAX_PLAIN_RADIANS = 0.25, math.radians(8), math.radians(140)


class View(NamedTuple):
    """An RGB frame, the pose it was taken from, and its time on the robot's clock."""

    frame: np.ndarray
    pose: np.ndarray
    time: float


class Camera:
    def __init__(self, address: str, settings: RobotSettings):
        is_compressed = settings.image_topic.endswith("/compressed")
        kind = "sensor_msgs/CompressedImage" if is_compressed else "sensor_msgs/Image"
        self.images = Rosbridge(address, settings.image_topic, kind, settings.timeout, CAMERA_RATE)
        self._last_change: View | None = None
        threading.Thread(target=self._suit_rate, daemon=True).start()

    def look(self, base: Base) -> View:
        base.rest()
        # Only the stamp tells when a frame was taken: one that arrives now may be seconds old.
        rested = max(base.time, self.images.newest().stamp)
        deadline = time.monotonic() + 2 * self.images.timeout
        while (image := self.images.newest()).stamp <= rested and time.monotonic() < deadline:
            base.command(0.0, 0.0)
            base.sense()
        lead = image.stamp - base.odometry.newest().stamp
        if image.stamp <= rested or lead > self.images.timeout:
            raise self.out_of_step(lead, base)
        return self._unfrozen(View(decode(image.fields), base.pose, image.stamp))

    def await_next(self, seen: View) -> Message:
        """The frame to decide on after `seen`."""
        image = self.images.newest()
        while image.stamp < seen.time + DECISION_SECONDS:
            image = self.images.newest(after=image.stamp)
        return image

    def locate(self, image: Message, seen: View, base: Base) -> View | None:
        """`image` with the pose at its stamp, or None if it is too far from the odometry's time."""
        is_spanned = base.odometry.wait(image.stamp - 1e-6, MAX_LAG)
        if not is_spanned or base.odometry.last.stamp - image.stamp > FRESH_SECONDS:
            return None
        view = View(decode(image.fields), base.pose_at(image.stamp), image.stamp)
        base.check_jump(seen.pose, view.pose, view.time - seen.time)
        return self._unfrozen(view)

    def out_of_step(self, lead: float, base: Base) -> RobotError:
        cause = f"The {'odometry is' if lead > 0 else 'frames are'} late, or their clocks differ."
        return RobotError(
            f"The stamps on {self.images.topic} are {abs(lead):.1f} s "
            f"{'ahead of' if lead > 0 else 'behind'} those on {base.odometry.topic}. "
            + (lead < 0 and self.images.link_fault or cause)
        )

    def _suit_rate(self) -> None:
        """Ask for no more frames than the link carries, since any more would queue and grow old."""
        shortest, longest = 1 / CAMERA_RATE, BUSY_SHARE * self.images.timeout
        period, crossing, since = shortest, 0.0, time.monotonic()
        with suppress(RobotError):  # Whoever waits for a frame reports a lost connection.
            while True:
                crossing = max(crossing, waited := self.images.round_trip(longest))
                is_full = waited > BUSY_SHARE * period
                if is_full or time.monotonic() > since + CALM_SECONDS:
                    suited = max(min(HEADROOM * crossing, longest), shortest)
                    if suited > period if is_full else suited < BUSY_SHARE * period:
                        self.images.subscribe(period := suited)
                    crossing, since = waited, time.monotonic()
                time.sleep(PING_SECONDS)

    def _unfrozen(self, view: View) -> View:
        if self._last_change is None or has_changed(self._last_change.frame, view.frame):
            self._last_change = view
        radians = MAX_RADIANS if _detail(view.frame) > PLAIN_DETAIL else MAX_PLAIN_RADIANS
        if poses_differ(self._last_change.pose, view.pose, MAX_METRES, radians):
            raise RobotError(
                f"The picture on {self.images.topic} stays the same as the robot moves. The camera "
                "is frozen, covered or facing a blank wall, or the wheels are slipping."
            )
        return view


def decode(image: dict) -> np.ndarray:
    """The uint8 picture in an image message as the bridge writes it."""
    message = SimpleNamespace(**image | {"data": base64.b64decode(image["data"])})
    return eight_bits(message_samples(message))[0]


def has_changed(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two frames differ by more than noise and compression explain."""
    difference = _cells(after) - _cells(before)
    change = np.percentile(np.abs(difference.mean((1, 3))), PERCENTILE)
    noise = np.median(difference.std((1, 3))) / CELL
    return change > max(MIN_CHANGE, NOISE_FACTOR * noise, DETAIL_SHARE * _detail(before))


def _detail(frame: np.ndarray) -> float:
    """The change that a turn by one cell would bring."""
    return float(np.percentile(np.abs(np.diff(_cells(frame).mean((1, 3)))), PERCENTILE))


def _cells(frame: np.ndarray) -> np.ndarray:
    size = COLUMNS * CELL, ROWS * CELL
    grey = Image.fromarray(frame).convert("F").resize(size, Image.Resampling.BOX)
    return np.asarray(grey).reshape(ROWS, CELL, COLUMNS, CELL)
