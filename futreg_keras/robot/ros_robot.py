"""A differential drive with a camera, moved by actions and closed on odometry."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.body import Robot
from futreg_keras.robot.base import MAX_LAG, Base, poses_differ
from futreg_keras.robot.base_check import check_base
from futreg_keras.robot.camera import FRESH_SECONDS, Camera, View, decode
from futreg_keras.robot.hazards import Hazards
from futreg_keras.robot.legs import Leg
from futreg_keras.robot.motion import Motion
from futreg_keras.robot.rosbridge import RobotError, topic_types
from futreg_keras.robot.settings import RobotSettings

Result = TypeVar("Result")
NUDGE_SECONDS = 0.5  # for which a late action is followed, if the robot has not moved meanwhile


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
        self._hazards: Hazards | None = None
        self._pursuit: Future[None] | None = None
        with ExitStack() as stack:
            for ending in signal.Signals:
                if ending.name in ("SIGTERM", "SIGHUP") and _is_unhandled(ending):
                    stack.callback(signal.signal, ending, signal.signal(ending, self._exit_once))
            # Separate connections, so that odometry and commands never wait behind a large frame.
            self._base = Base(address, self.settings)
            stack.callback(self._base.odometry.close)
            self._camera = Camera(address, self.settings)
            stack.callback(self._camera.images.close)
            self._base.sensors.append(self._camera.images)
            self._base.sense()
            self._motion = Motion(self._base, self._check)
            # Commands leave from a thread of their own, where no interrupt can cut a stop short.
            self._wheels = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            self._resources = stack.pop_all()

    def arm(self) -> None:
        """Test the base with a slow turn on the spot and back. If it passes, allow it to move."""
        if not self.armed:
            self.armed = True
            self._guarded(self._engage)
            self._guarded(check_base, self._motion, lambda: self._camera.look(self._base))

    def disarm(self) -> None:
        """Stop, and refuse further moves. Raises if odometry does not confirm the stop."""
        if self.armed or self._pursuit:
            self.armed = False
            self._wheels.submit(self._release).result()
            self._end_pursuit()

    def look(self) -> View:
        """A frame taken after this call began, with the robot at rest."""
        return self._guarded(self._camera.look, self._base)

    def latest_frame(self) -> np.ndarray:
        """The camera's next frame, whether or not the robot is at rest."""
        images = self._camera.images
        return decode(images.newest(after=images.last.stamp).fields)

    def move(self, action: ArrayLike, limits: Robot | None = None) -> None:
        """Turn, drive and turn through `action`, cut to one step of `limits`, and stop."""
        self._require_armed()
        self._guarded(lambda: self._motion.step((limits or Robot()).limit(action)))

    def follow(self, action: ArrayLike, seen: View, limits: Robot | None = None) -> View:
        """Follow `action` from where `seen` was taken, and return the next view while moving.

        Unless it is called again first, the robot stops at the action's end, or when `seen` is
        no longer fresh. The zero action stops it. One that is no arc or turn runs as a `move`.
        """
        self._require_armed()
        with self._disarmed_by_faults():
            action = (limits or Robot()).limit(action)
            if leg := self._motion.as_leg(action, seen.pose, self._deadline(seen)):
                pursuit = self._steer(leg)
                image = self._camera.await_next(seen)
                self._motion.decided.clear()
                if view := self._camera.locate(image, seen, self._base):
                    self._require_armed()
                    return view
                # Frames are late, so the action runs out before the next look.
                self._motion.decided.set()
                wait([pursuit])
            elif action.any():
                self._guarded(self._motion.step, action, seen.pose)
            return self.look()

    def close(self) -> None:
        with self._resources:
            self.disarm()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _engage(self) -> None:
        types = topic_types(self.address, self.settings.timeout)
        self._hazards = Hazards(self.address, self.settings, types)
        self._base.engage(types)

    def _release(self) -> None:
        try:
            self._base.release()
        finally:
            hazards, self._hazards = self._hazards, None
            if hazards:
                hazards.close()

    def _deadline(self, seen: View) -> float:
        now = self._base.odometry.newest().stamp
        near = self._motion.driving.near, self._motion.turning.near
        if poses_differ(seen.pose, self._base.pose_at(now), *near):
            return seen.time + FRESH_SECONDS
        return max(seen.time + FRESH_SECONDS, now + NUDGE_SECONDS)  # or a slow computer never moves

    def _steer(self, leg: Leg) -> Future[None]:
        self._motion.wanted = leg
        self._motion.decided.set()
        pursuit = self._pursuit
        if not pursuit or pursuit.done():
            self._require_armed()
            pursuit = self._pursuit = self._wheels.submit(self._pursue)
        return pursuit

    def _pursue(self) -> None:
        """A fault stops the robot here, since the caller may be busy. Its next call raises it."""
        try:
            self._motion.pursue()
        except BaseException:
            if self.armed:  # If not, `disarm` ended the pursuit, and will stop the robot.
                self.armed = False
                self._release()
                raise

    def _end_pursuit(self) -> None:
        """Wait until the robot has stopped following, and raise what went wrong meanwhile."""
        self._motion.wanted = None
        self._motion.decided.set()
        if pursuit := self._pursuit:
            fault = pursuit.exception()
            self._pursuit = None
            if fault:
                raise fault

    @contextmanager
    def _disarmed_by_faults(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.disarm()
            raise

    def _guarded(self, work: Callable[..., Result], *arguments: object) -> Result:
        with self._disarmed_by_faults():
            self._end_pursuit()
            result = self._wheels.submit(work, *arguments).result()
            self._check_hazards()
            return result

    def _require_armed(self) -> None:
        if not self.armed:
            self._end_pursuit()
            raise RobotError("The robot is not armed, so it was not moved.")
        with self._disarmed_by_faults():
            self._check_hazards()

    def _check_hazards(self) -> None:
        if hazards := self._hazards:
            hazards.check()

    def _check(self) -> None:
        """All that must hold before another command to move."""
        if not self.armed:
            raise RobotError("The robot was disarmed in mid-step.")
        self._check_hazards()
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
