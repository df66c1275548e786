"""A simulated robot with faults to switch on."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from futreg_keras.robot.ros_robot import RobotSettings, RosRobot
from futreg_keras.robot.simulated import SimulatedRobot


class EmptyFloor:
    """In place of an episode: its frames are red, with the distance driven in the green."""

    trial = SimpleNamespace(seed=0)

    def __init__(self):
        self.pose, self.shape = np.zeros(3), (6, 8, 3)

    def move_to(self, pose):
        self.pose = pose

    def observe(self):
        return np.full(self.shape, (200, round(abs(self.pose[0]) * 100) % 256, 20), np.uint8)


class FaultyRobot(SimulatedRobot):
    """Logs each command. It has no command timeout, so that only the client can stop it."""

    def __init__(self, **options):
        self.commands, self.stuck = [], False
        self.tamper = lambda topic, message: message
        self.when_moving = None
        super().__init__(EmptyFloor(), **{"fast": True, "command_timeout": np.inf, **options})

    def _obey(self, speed, turn_rate):
        self.commands.append((speed, turn_rate))
        if self.when_moving and self.velocity.any():
            fault, self.when_moving = self.when_moving, None
            fault()
        super()._obey(speed, turn_rate)

    def _roll(self):
        if not self.stuck:
            super()._roll()

    def _publish(self, topic, message):
        if message := self.tamper(topic[0], message):
            super()._publish(topic, message)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    def start(**options):
        server = cleanup.enter_context(FaultyRobot(**options))
        assert server.address.startswith("ws://127.0.0.1:")
        return server

    return start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def connect(cleanup):
    def open_robot(address, armed=True, timeout=30.0, **settings):
        robot = cleanup.enter_context(RosRobot(address, RobotSettings(timeout=timeout, **settings)))
        if armed:
            robot.arm()
        return robot

    return open_robot
