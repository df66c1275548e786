"""A simulated robot on 127.0.0.1 that speaks rosbridge and moves in time as commanded."""

import base64
import io
import json
import math
import threading
from collections import deque
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue

import numpy as np
from PIL import Image
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from futreg_keras import poses
from futreg_keras.robot.settings import SIMULATED
from futreg_keras.sim.trials import MOTION_NOISE, Episode

TICK = 0.05  # seconds
FAST_PATIENCE = 0.7  # seconds; less than the silence that stops a client
BOOT_TIME = 1000.0  # like a real robot's, its clock is not the laptop's
FRICTION = 1e-3  # a slower wheel stands still
ODOMETRY = ("/odom", "nav_msgs/Odometry")
COMMANDS = ("/cmd_vel", "geometry_msgs/Twist")
CAMERA = ("/camera/image_raw/compressed", "sensor_msgs/CompressedImage")


class SimulatedRobot(AbstractContextManager["SimulatedRobot"]):
    """Serves `episode`, with its trial's robot, at `.address`. Odometry is a few percent off.

    It is a ROS 2 robot on the default topics of `RobotSettings`. The class attributes are faults
    that real robots have. Set them to rehearse a worse one.

    Args:
        fast: the clock ticks once for each command, so a drive runs as fast as the computer can.
            It keeps real time again when commands stop coming.
        camera_rate: frames a second on the robot's clock.
        command_timeout: seconds without a command after which the base stops by itself.
            `math.inf` is a base that has no timeout.
    """

    deadband = (0.04, 0.2)  # m/s and rad/s: slower commands do not turn the wheels
    acceleration = (1.0, 3.0)  # at most, m/s² and rad/s²
    inertia = 0.08  # seconds, the time constant with which the wheels follow
    command_delay, odometry_delay = 0.05, 0.05  # seconds

    def __init__(
        self,
        episode: Episode,
        fast: bool = False,
        camera_rate: float = 5.0,
        command_timeout: float = 0.5,
    ):
        self.fast, self.camera_rate, self.command_timeout = fast, camera_rate, command_timeout
        self.time = BOOT_TIME
        self._subscribers: set[tuple[ServerConnection, tuple[str, str]]] = set()
        self._throttles: dict[ServerConnection, float] = {}  # the least seconds between messages
        self._sent_at: dict[ServerConnection, float] = {}
        self._late_odometry: deque[tuple[float, dict]] = deque()
        self._lock, self._wake, self._closed = threading.Lock(), threading.Event(), False
        self.place(episode)
        self._ready = threading.Event()
        self._clock = threading.Thread(target=self._run, daemon=True)
        self._clock.start()
        self._ready.wait()
        self._server = serve(self._listen, "127.0.0.1", 0, compression=None, ping_interval=None)
        self.address = "ws://{}:{}".format(*self._server.socket.getsockname())
        SIMULATED.add(self.address)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def place(self, episode: Episode) -> None:
        """Stand the robot at the start of another trial."""
        with self._lock:
            self.episode = episode
            self.odometry, self.velocity = np.zeros(3), np.zeros(2)
            self._commands = deque([(self.time, np.zeros(2))])
            self._late_odometry.clear()
            self._rng = np.random.default_rng(episode.trial.seed)
            self._slip = self._rng.normal(1, MOTION_NOISE, 2)

    def close(self) -> None:
        self._closed = True
        SIMULATED.discard(self.address)
        self._server.shutdown()
        self._clock.join()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self, client: ServerConnection) -> None:
        """As in rosbridge, requests wait in a queue, and what waits at a hang-up is thrown away."""
        requests: SimpleQueue[dict] = SimpleQueue()
        gone, advertised = threading.Event(), set[tuple[str, str]]()

        def drain() -> None:
            while (request := requests.get()) and not gone.is_set():
                self._handle(client, request, advertised)
            self._subscribers -= {each for each in self._subscribers.copy() if each[0] is client}

        threading.Thread(target=drain, daemon=True).start()
        with suppress(ConnectionClosed):
            for text in client:
                requests.put(json.loads(text))
        gone.set()
        requests.put({})

    def _handle(self, client: ServerConnection, request: dict, advertised: set) -> None:
        """A wrong topic or type gets no reply."""
        topic = request.get("topic", ""), request.get("type", "")
        if request["op"] == "call_service":
            with suppress(ConnectionClosed):
                client.send(json.dumps({"op": "service_response", "values": self._topics()}))
        elif request["op"] == "subscribe":
            self._throttles[client] = request.get("throttle_rate", 0) / 1000
            self._subscribers.add((client, topic))
        elif request["op"] == "advertise":
            advertised.add(topic)
        elif request["op"] == "publish" and topic[0] == COMMANDS[0] and COMMANDS in advertised:
            self._obey(request["msg"]["linear"]["x"], request["msg"]["angular"]["z"])
            self._publish(COMMANDS, request["msg"])

    def _topics(self) -> dict[str, list[str]]:
        """As rosapi lists them."""
        topics = dict([ODOMETRY, COMMANDS, CAMERA])
        types = [kind.replace("/", "/msg/") for kind in topics.values()]
        return {"topics": list(topics), "types": types}

    def _obey(self, speed: float, turn_rate: float) -> None:
        self._commands.append((self.time + self.command_delay, np.array([speed, turn_rate])))
        if self.fast:
            self._wake.set()

    def _run(self) -> None:
        try:
            self.episode.observe()  # a thread's first frame is slow, and would look like a fault
        finally:
            self._ready.set()
        next_frame, commanded = self.time, False
        while not self._closed:
            # A fast clock waits longer in mid-move, lest a busy computer change the drive.
            moving = commanded and self._commands[-1][1].any()
            commanded = self._wake.wait(FAST_PATIENCE if moving else TICK)
            self._wake.clear()
            with self._lock:
                self.time += TICK
                self._roll()
                self._late_odometry.append((self.time + self.odometry_delay, self._pose()))
                due = []
                while self._late_odometry and self._late_odometry[0][0] < self.time + TICK / 2:
                    due.append(self._late_odometry.popleft()[1])
            if self.time >= next_frame:
                next_frame = self.time + 1 / self.camera_rate - TICK / 2
                self._film({topic for _, topic in self._subscribers.copy()})
            for message in due:
                self._publish(ODOMETRY, message)

    def _roll(self) -> None:
        before = self.velocity
        if before.any():
            self.odometry = poses.compose(self.odometry, poses.arc(*before * TICK))
            moved = poses.arc(*before * TICK * self._slip)
            self.episode.move_to(poses.compose(self.episode.pose, moved))
        while len(self._commands) > 1 and self._commands[1][0] < self.time - TICK / 2:
            self._commands.popleft()
        came, wanted = self._commands[0]
        fresh = self.time - came <= self.command_timeout
        wanted = wanted * fresh * (np.abs(wanted) >= self.deadband)
        change = (wanted - before) * TICK / max(self.inertia, TICK)
        reach = np.multiply(self.acceleration, TICK)
        self.velocity = before + np.clip(change, -reach, reach)
        self.velocity[np.abs(self.velocity) < FRICTION] = 0
        if before.any() and not self.velocity.any():
            self._slip = self._rng.normal(1, MOTION_NOISE, 2)

    def _pose(self) -> dict:
        x, y, yaw = self.odometry
        orientation = {"x": 0.0, "y": 0.0, "z": math.sin(yaw / 2), "w": math.cos(yaw / 2)}
        pose = {"position": {"x": x, "y": y, "z": 0.0}, "orientation": orientation}
        twist = {"linear": {"x": self.velocity[0]}, "angular": {"z": self.velocity[1]}}
        return {"header": self._header("odom"), "pose": {"pose": pose}, "twist": {"twist": twist}}

    def _film(self, listening: set[tuple[str, str]]) -> None:
        if CAMERA in listening:
            Image.fromarray(self.episode.observe()).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            image = {"header": self._header("camera"), "format": "rgb8; jpeg compressed bgr8"}
            self._publish(CAMERA, image | {"data": base64.b64encode(jpeg.getvalue()).decode()})

    def _header(self, frame_id: str) -> dict:
        seconds, nanoseconds = divmod(round(self.time * 1e9), 10**9)
        return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame_id}

    def _publish(self, topic: tuple[str, str], message: dict) -> None:
        text = json.dumps({"op": "publish", "topic": topic[0], "msg": message})
        for client, subscribed in self._subscribers.copy():
            due = self._sent_at.get(client, 0) + self._throttles[client] - TICK / 2
            # A throttle spares the link, whose time a fast clock does not keep.
            if subscribed == topic and (self.fast or self.time > due):
                self._sent_at[client] = self.time
                with suppress(ConnectionClosed):
                    client.send(text)
