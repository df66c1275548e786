"""A rosbridge client for ROS 1 and ROS 2 that keeps only the newest message of a topic.

It never reconnects and holds nothing back to send later, so no old command can be replayed.
"""

import json
import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException
from websockets.sync.client import connect

MAX_MESSAGE_BYTES = 2**26  # a raw 4K frame in base64 is 33 MB
MIN_CONNECT_SECONDS = 5.0  # ROS 2 takes a few seconds to discover a topic


class RobotError(RuntimeError):
    """The robot, or the link to it, is not fit to drive."""


class Message(NamedTuple):
    """A ROS message, stamped on the robot's clock and received on ours."""

    fields: dict
    stamp: float
    received: float


class Rosbridge:
    """One connection, subscribed to one topic, which is stale after `timeout` silent seconds."""

    def __init__(self, address: str, topic: str, kind: str, rate: float, timeout: float):
        self.address, self.topic, self.timeout = address, topic, timeout
        self._newest = Message({}, stamp=0.0, received=0.0)
        self._heard = False
        self._failure = ""
        self._changed = threading.Condition()
        patience = max(timeout, MIN_CONNECT_SECONDS)
        with ExitStack() as stack:
            try:
                connection = connect(
                    address,
                    max_size=MAX_MESSAGE_BYTES,
                    compression=None,
                    proxy=None,
                    open_timeout=patience,
                    close_timeout=timeout,
                    # A failed keepalive would close the socket before the stop is written to it.
                    ping_interval=None,
                )
                self._socket = stack.enter_context(connection)
            except InvalidURI as error:
                raise ValueError(
                    f"`address` must look like 'ws://robot:9090'. Received: {address!r}"
                ) from error
            except (OSError, WebSocketException) as error:
                raise RobotError(f"No rosbridge answers at {address}: {error}") from error
            threading.Thread(target=self._receive, daemon=True).start()
            period = round(1000 / rate)
            self.send(op="subscribe", topic=topic, type=kind, queue_length=1, throttle_rate=period)
            if not self._wait(after=0.0, seconds=patience):
                raise RobotError(
                    f"The messages on {topic} have no header stamp, so their age is unknown."
                    if self._heard
                    else f"Nothing came on {topic} in {patience:g} s. Check the topic's name, "
                    f"and that its type is {kind}: the bridge reports neither mistake."
                )
            self.close = stack.pop_all().close

    def newest(self, after: float = 0.0) -> Message:
        """The newest message, once there is one stamped later than `after`."""
        self._wait(after, seconds=self._newest.received + self.timeout - time.monotonic())
        message = self._newest
        if message.stamp <= after or time.monotonic() - message.received > self.timeout:
            raise RobotError(f"{self.topic} went stale: nothing new for {self.timeout:g} s.")
        return message

    def send(self, **operation: object) -> None:
        try:
            self._socket.send(json.dumps(operation, allow_nan=False))
        except ConnectionClosed as error:
            raise RobotError(f"Lost the connection to {self.address}.") from error

    def ping(self) -> None:
        """Return once the bridge has read all that was sent to it."""
        try:
            answered = self._socket.ping(ack_on_close=True).wait(self.timeout)
        except ConnectionClosed as error:
            raise RobotError(f"Lost the connection to {self.address}.") from error
        if not answered:
            raise RobotError(f"{self.address} is frozen: no answer for {self.timeout:g} s.")

    def _wait(self, after: float, seconds: float) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or self._newest.stamp > after, seconds)
        if self._failure:
            raise RobotError(self._failure)
        return self._newest.stamp > after

    def _receive(self) -> None:
        try:
            while True:
                operation = json.loads(self._socket.recv())
                if operation["op"] == "publish" and operation["topic"] == self.topic:
                    self._keep(operation["msg"])
        except ConnectionClosed:
            failure = f"Lost the connection to {self.address}."
        except (ValueError, KeyError, TypeError) as error:
            failure = f"Cannot read a message on {self.topic}: {error!r}"
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def _keep(self, fields: dict) -> None:
        stamp = fields["header"]["stamp"]
        whole, nano = ("secs", "nsecs") if "secs" in stamp else ("sec", "nanosec")
        message = Message(fields, stamp[whole] + stamp[nano] * 1e-9, time.monotonic())
        with self._changed:
            self._heard = True
            # A hung driver may repeat its last message, which is no sign of life.
            if message.stamp > self._newest.stamp:
                self._newest = message
                self._changed.notify_all()
