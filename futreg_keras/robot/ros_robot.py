"""A differential drive with a camera, moved one action at a time and closed on odometry."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.body import Robot
from futreg_keras.robot.base import Base
from futreg_keras.robot.base_check import check_base
from futreg_keras.robot.camera import Camera, View, decode
from futreg_keras.robot.motion import MAX_LAG, Motion
from futreg_keras.robot.rosbridge import RobotError
from futreg_keras.robot.settings import RobotSettings

Result = TypeVar("Result")


class RosRobot(AbstractContextManager["RosRobot"]):
    """A robot behind rosbridge. It sends no command until `arm()`, and any fault disarms it.

    While it is open, SIGTERM and SIGHUP raise `SystemExit`, so that they stop it as Ctrl-C does.

    Example:
        with RosRobot("ws://robot:9090") as robot:
            frame = robot.look().frame
            robot.arm()
            robot.move((0.2, 0.0, 0.0))
    """

    def __init__(self, address: str, settings: RobotSettings | None = None):
        self.address, self.settings, self.armed = address, settings or RobotSettings(), False
        self._exiting = False
        with ExitStack() as stack:
            for ending in signal.Signals:
                if ending.name in ("SIGTERM", "SIGHUP") and _is_unhandled(ending):
                    stack.callback(signal.signal, ending, signal.signal(ending, self._exit_once))
            # Separate connections, so that odometry and commands never wait behind a large frame.
            self._base = Base(address, self.settings)
            stack.callback(self._base.odometry.close)
            self._camera = Camera(address, self.settings)
            stack.callback(self._camera.images.close)
            self._base.sense()
            self._motion = Motion(self._base, self._check)
            # Commands leave from a thread of their own, where no interrupt can cut a stop short.
            self._wheels = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            self._resources = stack.pop_all()

    def arm(self) -> None:
        """Test the base with a slow turn on the spot and back. If it passes, allow it to move."""
        if not self.armed:
            self.armed = True
            self._guarded(self._base.engage)
            self._guarded(check_base, self._motion, lambda: self._camera.look(self._base))

    def disarm(self) -> None:
        """Stop, and refuse further moves. Raises if odometry does not confirm the stop."""
        if self.armed:
            self.armed = False
            self._wheels.submit(self._base.release).result()

    def look(self) -> View:
        """A frame taken after this call began, with the robot at rest."""
        return self._guarded(self._camera.look, self._base)

    def latest_frame(self) -> np.ndarray:
        """The camera's next frame, whether or not the robot is at rest."""
        images = self._camera.images
        return decode(images.newest(after=images.last.stamp).fields)

    def move(self, action: ArrayLike, limits: Robot | None = None) -> None:
        """Turn, drive and turn through `action`, cut to one step of `limits`, and stop."""
        if not self.armed:
            raise RobotError("The robot is not armed, so it was not moved.")
        self._guarded(lambda: self._motion.step((limits or Robot()).limit(action)))

    def close(self) -> None:
        with self._resources:
            self.disarm()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _guarded(self, work: Callable[..., Result], *arguments: object) -> Result:
        try:
            return self._wheels.submit(work, *arguments).result()
        except BaseException:
            self.disarm()
            raise

    def _check(self) -> None:
        """All that must hold before another command to move."""
        if not self.armed:
            raise RobotError("The robot was disarmed in mid-step.")
        lead = self._camera.images.newest().stamp - self._base.odometry.last.stamp
        if lead > MAX_LAG:
            raise self._camera.out_of_step(lead, self._base)

    def _exit_once(self, number: int, _: object) -> None:
        # A closing terminal may signal twice, and the second must not cut the saving short.
        if not self._exiting:
            self._exiting = True
            raise SystemExit(128 + number)


def _is_unhandled(ending: signal.Signals) -> bool:
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and signal.getsignal(ending) == signal.SIG_DFL
