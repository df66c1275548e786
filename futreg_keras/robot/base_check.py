"""The test that a base must pass when it is armed."""

from collections.abc import Callable
from pathlib import Path

from futreg_keras import poses
from futreg_keras.robot.base import MAX_LAG
from futreg_keras.robot.motion import Motion
from futreg_keras.robot.rosbridge import RobotError

CONNECT_SECONDS = 1.0  # for ROS to connect the base to a new publisher
FIRST_TURN = 0.06  # radians
MAX_RUN_ON, STOPPED_SECONDS, PATIENCE_SECONDS = 1.5, 0.5, 4.0


def check_base(motion: Motion, look: Callable[[], object]) -> None:
    """Turn a little to prove the odometry, fall silent in a turn, and turn back."""
    base, turning = motion.base, motion.turning
    base.rest(CONNECT_SECONDS)
    look()
    start = base.pose
    motion.approach(poses.compose(start, (0, 0, FIRST_TURN)), turning, may_overshoot=True)

    rate = turning.slowest
    base.begin()
    while not base.responded:
        if base.still_for > MAX_LAG:
            raise motion.not_following()
        motion.check()
        base.command(0.0, rate)
        base.sense()
    turned, overdue = 0.0, base.countdown(PATIENCE_SECONDS)
    while base.still_for < STOPPED_SECONDS:
        motion.check()
        before = base.pose
        base.sense()
        turned += poses.relative(before, base.pose)[2]
        if turned > rate * (base.lag + MAX_RUN_ON) or overdue():
            raise RobotError(
                "The base has no command timeout: it kept turning when the commands ceased, as it "
                f"would if the link failed. Copy {Path(__file__).with_name('watchdog.py')} to the "
                "robot and run it there (see docs/driving.md)."
            )
    look()  # a camera that is already frozen shows here
    motion.approach(start, turning, may_overshoot=True)
