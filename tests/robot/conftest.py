"""A simulated robot with faults to switch on."""

import base64
import json
import socket
import threading
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from futreg_keras.robot import ros_robot
from futreg_keras.robot.ros_robot import RobotSettings, RosRobot
from futreg_keras.robot.simulated import CAMERA, ODOMETRY, SimulatedRobot

RAW = ("/camera/image_raw", "sensor_msgs/Image")
TWIST, STAMPED = "geometry_msgs/Twist", "geometry_msgs/TwistStamped"


class EmptyFloor:
    """In place of an episode: stripes that shift with the pose, and a red corner whose green is
    the distance driven."""

    trial = SimpleNamespace(seed=0)

    def __init__(self):
        self.pose, self.shape = np.zeros(3), (48, 64, 3)

    def move_to(self, pose):
        self.pose = pose

    def observe(self):
        # Two rates, so that no move shifts all the stripes by a whole period.
        shifts = np.dot([(9, 7, 11), (13, -5, 7)], self.pose).repeat(self.shape[0] // 2)
        phase = np.linspace(0, 15, self.shape[1]) - shifts[:, None]
        frame = np.full(self.shape, 128 + 90 * np.sin(phase)[..., None]).astype(np.uint8)
        frame[:16, :16] = 200, round(abs(self.pose[0]) * 100) % 256, 20
        return frame


class FaultyRobot(SimulatedRobot):
    """Logs each command. It has no command timeout, so that only the client can stop it.

    It can also be a ROS 1 robot, want `TwistStamped`, and send hazards, raw frames and fragments.
    """

    ros, stamped_commands = 2, False
    has_rosapi, hazard_topics = True, ()  # each a topic and its type
    fragment_size = 10_000_000  # rosbridge splits a longer message

    def __init__(self, **options):
        self.commands, self.stuck = [], False
        self.tamper = lambda topic, message: message
        self.before_request = lambda request: None
        self.when_moving = None
        for name in [name for name in options if hasattr(FaultyRobot, name)]:
            setattr(self, name, options.pop(name))
        super().__init__(EmptyFloor(), **{"fast": True, "command_timeout": np.inf, **options})

    def _handle(self, client, request, advertised):
        self.before_request(request)
        if self.stamped_commands and request.get("type") in (TWIST, STAMPED):
            request = request | {"type": {STAMPED: TWIST, TWIST: STAMPED}[request["type"]]}
        elif self.stamped_commands and request["op"] == "publish":
            request = request | {"msg": request["msg"].get("twist")}
        super()._handle(client, request, advertised)

    def _topics(self):
        if not self.has_rosapi:
            return "Service /rosapi/topics does not exist"
        topics = dict([ODOMETRY, CAMERA, *self.hazard_topics])
        topics["/cmd_vel"] = STAMPED if self.stamped_commands else TWIST
        types = [kind.replace("/", "/msg/" if self.ros == 2 else "/") for kind in topics.values()]
        return {"topics": list(topics), "types": types}

    def _listen(self, client):
        def send_in_fragments(text):
            size = self.fragment_size
            parts = [text[start : start + size] for start in range(0, len(text), size)]
            for number, part in enumerate(parts):
                fields = {"op": "fragment", "id": 0, "total": len(parts), "num": number}
                whole = json.dumps(fields | {"data": part}) if len(parts) > 1 else text
                type(client).send(client, whole)

        client.send = send_in_fragments
        super()._listen(client)

    def _header(self, frame_id):
        header = super()._header(frame_id)
        if self.ros == 1:
            header["stamp"] = {"secs": header["stamp"]["sec"], "nsecs": header["stamp"]["nanosec"]}
        return header

    def _film(self, listening):
        super()._film(listening)
        if RAW in listening:
            frame = self.episode.observe()
            height, width, _ = frame.shape
            image = {"height": height, "width": width, "step": 3 * width, "is_bigendian": 0}
            image |= {"encoding": "bgr8", "header": self._header("camera")}
            data = base64.b64encode(frame[..., ::-1].tobytes()).decode()
            self._publish(RAW, image | {"data": data})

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
def slow_link(cleanup):
    """Gives an address for a server, through which all that it sends shares so many Mbit/s."""

    def start(server, megabits):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        wire, free_at = threading.Lock(), [0.0]

        def copy(source, sink, seconds_a_byte):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError), sink:
                while data := source.recv(16384):
                    if seconds_a_byte:
                        with wire:
                            begins = max(free_at[0], time.monotonic())
                            arrives = free_at[0] = begins + len(data) * seconds_a_byte
                        time.sleep(max(arrives - time.monotonic(), 0))
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_RDWR)

        def accept():
            with suppress(OSError):
                while True:
                    client, _ = listener.accept()
                    bridge = socket.create_connection(server._server.socket.getsockname())
                    for way in (client, bridge, 0), (bridge, client, 8e-6 / megabits):
                        threading.Thread(target=copy, args=way, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        return f"ws://{host}:{port}"

    return start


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
