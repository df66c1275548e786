"""Motion that ends where it should, despite lag, inertia and a deadband."""

import threading
from collections import deque
from collections.abc import Callable

import numpy as np

from futreg_keras import poses
from futreg_keras.robot.base import MAX_LAG, RESPONSE_SECONDS, STILL_METRES, Base, poses_differ
from futreg_keras.robot.legs import GAIN, Axis, Leg
from futreg_keras.robot.rosbridge import RobotError

MAX_BURSTS = 6
CRAWL_GROWTH = 1.5
ARC_SHARE = 0.95  # of an arc is followed, so that an error does not carry the base past its end
DECISION_PATIENCE = 0.05  # seconds


class Motion:
    """Moves `base` in bursts, each from rest to rest. `check` raises if it must not go on.

    Another thread may replace `wanted` while `pursue` runs, and the burst then goes on along it.
    """

    def __init__(self, base: Base, check: Callable[[], None]):
        self.base, self.check = base, check
        self.driving = Axis(0, base.settings.max_speed, near=0.01, tolerance=0.05)
        self.turning = Axis(2, base.settings.max_turn_rate, near=0.02, tolerance=0.1)
        self.wanted: Leg | None = None
        self.decided = threading.Event()  # clear while the next `wanted` is being worked out
        self.decided.set()
        self._coast = 0.0  # how far the robot rolls on after a stop, in seconds at the crawl
        self._sent: deque[tuple[float, np.ndarray]] = deque()  # until when, and how far
        self._owed = np.zeros(2)  # velocity that was too slow to send
        self._mark, self._unanswered, self._run_on = base.pose, 0.0, 0.0

    def step(self, action: np.ndarray, start: np.ndarray | None = None) -> None:
        """Turn, drive and turn to where `action` leads from `start`, by default from here."""
        self.base.sense()
        if start is not None:
            action = poses.relative(self.base.pose, poses.compose(start, action))
        first, distance, second = poses.turn_drive_turn(action)
        line = poses.compose(self.base.pose, (0, 0, first))
        if abs(distance) > self.driving.near / 2:
            self.approach(line, self.turning)
            self.approach(poses.compose(line, (distance, 0, 0)), self.driving)
        self.approach(poses.compose(line, (distance, 0, second)), self.turning)

    def approach(self, goal: np.ndarray, axis: Axis, may_overshoot: bool = False) -> None:
        """Turn to the goal's heading, or drive along that heading until level with the goal."""
        error = Leg(goal, axis, 1.0).left
        for attempt in range(MAX_BURSTS):
            if abs(error(self.base.pose)) <= (axis.near if attempt else axis.near / 2):
                return
            self._burst(Leg(goal, axis, np.sign(error(self.base.pose))), may_overshoot)
            if not self.base.responded:
                if abs(error(self.base.pose)) <= 2 * axis.near:  # too short to start the wheels
                    return
                self._try_harder(axis, abs(error(self.base.pose)))
        if abs(error(self.base.pose)) > axis.tolerance and not may_overshoot:
            raise self.not_following()

    def as_leg(self, action: np.ndarray, start: np.ndarray, deadline: float) -> Leg | None:
        """`action` from `start` as one leg, or None if it is neither an arc nor a turn."""
        first, distance, second = poses.turn_drive_turn(action)
        turn = first + second
        goal = poses.compose(start, poses.arc(ARC_SHARE * distance, ARC_SHARE * turn))
        if abs(distance) <= self.driving.near / 2:
            return Leg(goal, self.turning, np.sign(turn), 0.0, deadline) if turn else None
        if abs(first - second) > self.turning.near:
            return None
        return Leg(goal, self.driving, np.sign(distance), turn / abs(distance), deadline)

    def pursue(self) -> None:
        """Follow `wanted` until it ends or expires with no successor, and come to rest."""
        base, leg = self.base, None
        while (wanted := self.wanted) and wanted is not leg:
            base.sense()
            leg = wanted
            if base.time > leg.deadline or leg.left(base.pose) <= leg.axis.near / 2:
                continue
            start, leg = base.pose, self._burst(leg)
            # Each axis is judged alone, since a base may obey an arc's turn and not its speed.
            is_turn = leg.axis is self.turning
            asked = np.abs([each[int(is_turn)] for _, each in self._sent]).sum()
            has_driven = poses_differ(start, base.pose, STILL_METRES, np.inf)
            if asked > leg.axis.near and not (base.responded if is_turn else has_driven):
                self._try_harder(leg.axis, leg.left(base.pose))

    def not_following(self) -> RobotError:
        settings = self.base.settings
        if self._only_claims_to_move:
            return RobotError(f"{settings.odometry_topic} reports only speeds, not a moving pose.")
        return RobotError(
            "The robot does not follow its commands. Its wheels are stuck, the speed limits are "
            f"too low for its motors, or its base does not listen on {settings.command_topic} "
            f"with stamped_commands={self.base.is_stamped}."
        )

    @property
    def _only_claims_to_move(self) -> bool:
        return self.base.claimed > self.turning.near and not self.base.responded

    def _try_harder(self, axis: Axis, left: float) -> None:
        """After a burst that did not start the wheels."""
        if max(axis.crawl, GAIN * left / axis.limit) >= 1 or self._only_claims_to_move:
            raise self.not_following()
        axis.crawl = min(CRAWL_GROWTH * axis.crawl, 1)

    def _burst(self, leg: Leg, may_overshoot: bool = False) -> Leg:
        """Follow `leg`, and its successors if it is `wanted`. Returns the last, once at rest.

        It never commands more than the whole way, so late odometry cannot carry it too far.
        """
        base, is_pursuit = self.base, np.isfinite(leg.deadline)
        unsent, period, excused, self._run_on = leg.left(base.pose), 0.0, 0.0, 0.0
        self._sent.clear()
        self._owed[:] = 0
        base.begin()
        self._mark_progress()
        while base.still_for <= MAX_LAG and not self._is_astray(leg):
            self.check()
            base.check_lag()
            if is_pursuit and (wanted := self.wanted) is not leg:
                if wanted is None:
                    break
                if wanted.axis is not leg.axis:
                    self._mark_progress()
                leg, unsent = wanted, wanted.left(self._expected_pose())
                excused = max(-unsent, 0)  # what was on its way before this leg was known
            crawl = leg.axis.slowest
            left = min(unsent, leg.left(base.pose) - base.responded * self._coast * crawl)
            is_ignored = self._unanswered > leg.axis.limit * MAX_LAG + leg.axis.tolerance
            if left <= crawl * period / 2 or base.time > leg.deadline or is_ignored:
                break
            velocity = self._pulsed(leg.velocity(left, self._expected_pose(), self.turning))
            base.command(*velocity)
            # A decision is then obeyed at once, and a fast simulated clock does not outrun it.
            self.decided.wait(DECISION_PATIENCE)
            if not base.odometry.wait(base.time, base.settings.timeout / 3):
                break  # wait out a gap at rest
            before, period = base.pose, base.sense()
            self._note(velocity * period)
            asked = abs(velocity[int(leg.axis is self.turning)]) * period
            unsent, self._unanswered = unsent - asked, self._unanswered + asked
            self._check_run_on(leg, before, self._is_driven)
        self._finish(leg)
        if (past := -leg.left(base.pose) - excused) > leg.axis.tolerance and not may_overshoot:
            raise _overshot(leg.axis, past)
        return leg

    def _finish(self, leg: Leg) -> None:
        """Come to rest, learn how far that took, and raise if the burst has shown a fault."""
        base = self.base
        was_moving, was_driven, before = base.responded, self._is_driven, base.pose
        base.rest()
        if was_moving:
            self._coast = (leg.left(before) - leg.left(base.pose)) / leg.axis.slowest
        if self._is_astray(leg):
            raise self._wrong_way(leg.axis)
        base.check_lag()
        self._check_run_on(leg, before, was_driven)

    @property
    def _is_driven(self) -> bool:
        return bool(self._recent(MAX_LAG)[:, 0].any())

    def _check_run_on(self, leg: Leg, before: np.ndarray, is_driven: bool) -> None:
        """A base must not drive on for long once it is only told to turn."""
        self._run_on = (
            0.0 if is_driven else self._run_on + poses.relative(before, self.base.pose)[0]
        )
        if self._run_on > self.driving.tolerance:
            raise _overshot(self.driving, self._run_on)
        if self._run_on < -self.driving.tolerance:
            raise self._wrong_way(leg.axis)

    def _pulsed(self, velocity: np.ndarray) -> np.ndarray:
        """Motors may ignore what is slower than a crawl, so that is sent as a crawl at times."""
        slowest = np.array([self.driving.slowest, self.turning.slowest])
        self._owed += velocity
        pulse = np.sign(self._owed) * slowest * (np.abs(self._owed) > slowest / 2)
        velocity = np.where(np.abs(velocity) >= slowest, velocity, pulse)
        self._owed -= velocity
        return velocity

    def _note(self, commanded: np.ndarray) -> None:
        self._sent.append((self.base.time, commanded))
        while self._sent[0][0] < self.base.time - RESPONSE_SECONDS:
            self._sent.popleft()

    def _recent(self, seconds: float) -> np.ndarray:
        """The metres and radians [N, 2] that each command of the last `seconds` asked for."""
        since = self.base.time - seconds
        return np.reshape([asked for until, asked in self._sent if until > since], (-1, 2))

    def _expected_pose(self) -> np.ndarray:
        """Where the commands that odometry does not show yet will take the base."""
        unseen = self._recent(self.base.lag if self.base.responded else RESPONSE_SECONDS)
        return poses.compose(self.base.pose, poses.arc(*unseen.sum(0)))

    def _mark_progress(self) -> None:
        """Note where the base is on course, and count anew how far it is asked to go from there."""
        self._mark, self._unanswered = self.base.pose, 0.0

    def _is_astray(self, leg: Leg) -> bool:
        """Whether the base has gone a way that no recent command asked for."""
        dx, dy, turn = leg.direction * poses.relative(self._mark, self.base.pose)
        is_turn = leg.axis is self.turning
        onward, wrong = (turn, -turn) if is_turn else (dx, max(-dx, abs(dy) - abs(dx)))
        if any(leg.direction * asked[int(is_turn)] < 0 for _, asked in self._sent):
            self._mark_progress()
            return False
        if onward > leg.axis.near and wrong <= 0:
            self._mark_progress()
            leg.axis.is_proven = True
        return wrong > leg.axis.near

    def _wrong_way(self, axis: Axis) -> RobotError:
        self.check()  # A bumper's message says it best.
        cause = (
            "It has bumped into something and backed off, or something else is moving it."
            if axis.is_proven
            else "The odometry or the motors are reversed, or the axes are NED: ROS wants x "
            "forward, y left and turns counter-clockwise. Or it began against an obstacle."
        )
        topic = self.base.odometry.topic
        return RobotError(f"{topic} shows the robot going another way than it was told. {cause}")


def _overshot(axis: Axis, amount: float) -> RobotError:
    by = f"{np.degrees(amount):.0f} degrees" if axis.index else f"{amount:.2f} m"
    return RobotError(f"The robot overshot by {by}: the link is slow or it is too fast.")
