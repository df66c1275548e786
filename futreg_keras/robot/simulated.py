"""A simulated robot on 127.0.0.1 that speaks rosbridge and moves in time as commanded."""

import base64
import io
import json
import math
import threading
from contextlib import suppress
from typing import Self

import numpy as np
from PIL import Image
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from futreg_keras import poses
from futreg_keras.sim.trials import MOTION_NOISE, Episode

TICK = 0.05  # seconds
BOOT_TIME = 1000.0  # like a real robot's, its clock is not the laptop's
ACCELERATION = np.array([1.0, 3.0])  # m/s², rad/s²
ODOMETRY = ("/odom", "nav_msgs/Odometry")
RAW = ("/camera/image_raw", "sensor_msgs/Image")
COMPRESSED = ("/camera/image_raw/compressed", "sensor_msgs/CompressedImage")


class SimulatedRobot:
    """Serves `episode` at `.address`. Its odometry starts from zero and is a few percent off.

    Args:
        ros: 1 or 2, the version whose headers it writes.
        stamped_commands: the base takes `TwistStamped` in place of `Twist`.
        fast: the clock ticks once for each command, so a drive runs as fast as the computer can.
            It keeps real time again when commands stop coming.
        camera_rate: frames a second on the robot's clock.
        command_timeout: seconds without a command after which the base stops by itself.
    """

    def __init__(
        self,
        episode: Episode,
        ros: int = 2,
        stamped_commands: bool = False,
        fast: bool = False,
        camera_rate: float = 5.0,
        command_timeout: float = 0.5,
    ):
        self.ros, self.stamped_commands, self.fast = ros, stamped_commands, fast
        self.camera_rate, self.command_timeout = camera_rate, command_timeout
        self.time = BOOT_TIME
        self._subscribers: dict[ServerConnection, tuple[str, str]] = {}
        self._lock, self._wake, self._closed = threading.Lock(), threading.Event(), False
        self.place(episode)
        self._ready = threading.Event()
        self._clock = threading.Thread(target=self._run, daemon=True)
        self._clock.start()
        self._ready.wait()
        self._server = serve(self._listen, "127.0.0.1", 0, compression=None, ping_interval=None)
        self.address = "ws://{}:{}".format(*self._server.socket.getsockname())
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def place(self, episode: Episode) -> None:
        """Stand the robot at the start of another trial."""
        with self._lock:
            self.episode = episode
            self.odometry, self.velocity = np.zeros(3), np.zeros(2)
            self._command, self._commanded_at = np.zeros(2), self.time
            self._rng = np.random.default_rng(episode.trial.seed)
            self._slip = self._rng.normal(1, MOTION_NOISE, 2)

    def close(self) -> None:
        self._closed = True
        self._server.shutdown()
        self._clock.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self, client: ServerConnection) -> None:
        """As on the real bridge, a wrong topic or type gets no reply, and leaving sends no stop."""
        wanted = "geometry_msgs/TwistStamped" if self.stamped_commands else "geometry_msgs/Twist"
        advertised = {}
        with suppress(ConnectionClosed):
            for request in map(json.loads, client):
                if request["op"] == "subscribe":
                    self._subscribers[client] = request["topic"], request["type"]
                elif request["op"] == "advertise":
                    advertised[request["topic"]] = request["type"]
                elif request["op"] == "publish" and request["topic"] == "/cmd_vel":
                    if advertised.get("/cmd_vel") == wanted:
                        twist = request["msg"]["twist"] if self.stamped_commands else request["msg"]
                        self._obey(twist["linear"]["x"], twist["angular"]["z"])
        self._subscribers.pop(client, None)

    def _obey(self, speed: float, turn_rate: float) -> None:
        self._command, self._commanded_at = np.array([speed, turn_rate]), self.time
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
            commanded = self._wake.wait(1.0 if commanded and self._command.any() else TICK)
            self._wake.clear()
            with self._lock:
                self.time += TICK
                self._roll()
            listening = set(self._subscribers.copy().values())
            if self.time >= next_frame:
                next_frame = self.time + 1 / self.camera_rate - TICK / 2
                for topic in listening & {RAW, COMPRESSED}:
                    self._publish(topic, self._image(topic))
            self._publish(ODOMETRY, self._pose())

    def _roll(self) -> None:
        before = self.velocity
        if before.any():
            self.odometry = poses.compose(self.odometry, poses.arc(*before * TICK))
            moved = poses.arc(*before * TICK * self._slip)
            self.episode.move_to(poses.compose(self.episode.pose, moved))
        # A command acts a tick after it came, and the motors take time to follow it.
        fresh = self.time - self._commanded_at <= self.command_timeout
        reach = ACCELERATION * TICK
        self.velocity = np.clip(self._command * fresh, before - reach, before + reach)
        if before.any() and not self.velocity.any():
            self._slip = self._rng.normal(1, MOTION_NOISE, 2)

    def _pose(self) -> dict:
        x, y, yaw = self.odometry
        orientation = {"x": 0.0, "y": 0.0, "z": math.sin(yaw / 2), "w": math.cos(yaw / 2)}
        pose = {"position": {"x": x, "y": y, "z": 0.0}, "orientation": orientation}
        return {"header": self._header("odom"), "pose": {"pose": pose}}

    def _image(self, topic: tuple[str, str]) -> dict:
        frame = self.episode.observe()
        height, width, _ = frame.shape
        fields: dict
        if topic == COMPRESSED:
            jpeg = io.BytesIO()
            Image.fromarray(frame).save(jpeg, "JPEG", quality=90)
            fields, data = {"format": "rgb8; jpeg compressed bgr8"}, jpeg.getvalue()
        else:
            fields = {"height": height, "width": width, "step": 3 * width, "is_bigendian": 0}
            fields["encoding"], data = "bgr8", frame[..., ::-1].tobytes()
        return {"header": self._header("camera"), "data": base64.b64encode(data).decode(), **fields}

    def _header(self, frame_id: str) -> dict:
        names = ("secs", "nsecs") if self.ros == 1 else ("sec", "nanosec")
        stamp = dict(zip(names, divmod(round(self.time * 1e9), 10**9), strict=True))
        return {"stamp": stamp, "frame_id": frame_id}

    def _publish(self, topic: tuple[str, str], message: dict) -> None:
        for client, subscribed in self._subscribers.copy().items():
            if subscribed == topic:
                with suppress(ConnectionClosed):
                    client.send(json.dumps({"op": "publish", "topic": topic[0], "msg": message}))
