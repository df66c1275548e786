"""A simulated robot with faults to switch on."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from futreg_keras.robot import ros_robot
from futreg_keras.robot.ros_robot import RobotSettings, RosRobot
from futreg_keras.robot.simulated import SimulatedRobot


class EmptyFloor:
    """In place of an episode: stripes that shift with the pose, and a red corner whose green is
    the distance driven."""

    trial = SimpleNamespace(seed=0)

    def __init__(self):
        self.pose, self.shape = np.zeros(3), (48, 64, 3)

    def move_to(self, pose):
        self.pose = pose

    def observe(self):
        phase = np.linspace(0, 15, self.shape[1]) - self.pose @ (9, 7, 11)
        frame = np.full(self.shape, 128 + 90 * np.sin(phase)[:, None]).astype(np.uint8)
        frame[:16, :16] = 200, round(abs(self.pose[0]) * 100) % 256, 20
        return frame


class FaultyRobot(SimulatedRobot):
    """Logs each command. It has no command timeout, so that only the client can stop it."""

    def __init__(self, **options):
        self.commands, self.stuck = [], False
        self.tamper = lambda topic, message: message
        self.before_request = lambda request: None
        self.when_moving = None
        for name in [name for name in options if hasattr(SimulatedRobot, name)]:
            setattr(self, name, options.pop(name))
        super().__init__(EmptyFloor(), **{"fast": True, "command_timeout": np.inf, **options})

    def _handle(self, client, request, advertised):
        self.before_request(request)
        super()._handle(client, request, advertised)

    def _obey(self, speed, turn_rate):
        self.commands.append((speed, turn_rate))
        if self.when_moving and self.velocity.any():
            fault, self.when_moving = self.when_moving, None
            fault()
        super()._obey(speed, turn_rate)

    def _roll(self):
        if self.stuck:
            self.velocity = np.zeros(2)
        else:
            super()._roll()

    def _publish(self, topic, message):
        if message := message if topic[0] == "/cmd_vel" else self.tamper(topic[0], message):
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
def connect(cleanup, monkeypatch):
    """Opens a `RosRobot`. Unless `checked`, arming skips the test of the base."""
    check_base = ros_robot.check_base

    def open_robot(address, armed=True, checked=False, timeout=30.0, **settings):
        monkeypatch.setattr(ros_robot, "check_base", check_base if checked else lambda *_: None)
        robot = cleanup.enter_context(RosRobot(address, RobotSettings(timeout=timeout, **settings)))
        if armed:
            robot.arm()
        return robot

    return open_robot
