"""Kinds of base, and what the tests of a moving robot share."""

import time

import pytest

from futreg_keras.robot.rosbridge import RobotError

BASES = {
    "usual": {},
    "nimble": {"deadband": (0, 0), "inertia": 0, "command_delay": 0, "odometry_delay": 0},
    "deadband": {"deadband": (0.1, 0.35)},
    "heavy": {"acceleration": (0.25, 0.8), "inertia": 0.25},
    "late": {"command_delay": 0.25, "odometry_delay": 0.25},
}


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_stopped_for_good(server, robot):
    eventually(lambda: server.commands[-1] == (0, 0) and not server.velocity.any())
    assert not robot.armed
    with pytest.raises(RobotError, match="not armed"):
        robot.move((0.3, 0, 0))
    assert server.commands[-1] == (0, 0)


def shifted(message, seconds):
    stamp = message["header"]["stamp"]
    return message | {"header": {"stamp": stamp | {"sec": stamp["sec"] + seconds}}}
