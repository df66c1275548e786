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
DISCOVERY_SECONDS = 3.0  # ROS 2 takes a few seconds to discover a topic
SUBSCRIPTIONS = 3


class RobotError(RuntimeError):
    """The robot, or the link to it, is not fit to drive."""


class Message(NamedTuple):
    """A ROS message, stamped on the robot's clock and received on ours."""

    fields: dict
    stamp: float
    received: float


class Rosbridge:
    """One connection, subscribed to one topic, which is stale after `timeout` silent seconds.

    A sensor is read at most `rate` times a second. With no `rate` the topic is one that we publish:
    every message comes back, with its number in place of a stamp.
    """

    def __init__(self, address: str, topic: str, kind: str, timeout: float, rate: float = 0):
        self.address, self.topic, self.timeout, self._rate = address, topic, timeout, rate
        self.last, self.failure = Message({}, stamp=0.0, received=0.0), ""
        self._changed = threading.Condition()
        self._silence = (
            f"Nothing came on {topic}. Nothing publishes it yet, its name or type ({kind}) is "
            "wrong, or the bridge's QoS does not match its publisher's: see the bridge's log."
        )
        with ExitStack() as stack:
            try:
                # A failed keepalive would close the socket before the stop is written to it.
                connection = connect(
                    address,
                    max_size=MAX_MESSAGE_BYTES,
                    compression=None,
                    proxy=None,
                    close_timeout=timeout,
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
            self._subscribe(kind)
            self.close = stack.pop_all().close

    def newest(self, after: float = 0.0) -> Message:
        """The newest message, once there is one stamped later than `after`."""
        self.wait(after, seconds=self.last.received + self.timeout - time.monotonic())
        message = self.last
        if message.stamp <= after or time.monotonic() - message.received > self.timeout:
            raise RobotError(f"{self.topic} went stale: nothing new for {self.timeout:g} s.")
        return message

    def wait(self, after: float, seconds: float) -> bool:
        """Whether a message stamped later than `after` comes in time."""
        with self._changed:
            self._changed.wait_for(lambda: self.failure or self.last.stamp > after, seconds)
        if self.failure:
            raise RobotError(self.failure)
        return self.last.stamp > after

    def send(self, op: str, **fields: object) -> None:
        try:
            self._socket.send(json.dumps({"op": op, "topic": self.topic} | fields, allow_nan=False))
        except ConnectionClosed as error:
            raise RobotError(f"Lost the connection to {self.address}.") from error

    def _subscribe(self, kind: str) -> None:
        period = round(1000 / self._rate) if self._rate else 0
        # The bridge suits its QoS to the publishers of the moment, so a late one needs a new try.
        for _ in range(SUBSCRIPTIONS):
            self.send("subscribe", type=kind, queue_length=1, throttle_rate=period)
            if not self._rate or self.wait(0.0, max(self.timeout, DISCOVERY_SECONDS)):
                return
            self.send("unsubscribe")
        raise RobotError(self._silence)

    def _receive(self) -> None:
        fragments: list[str] = []
        try:
            while True:
                operation = json.loads(self._socket.recv())
                if operation["op"] == "fragment":
                    self._silence = (
                        f"The messages on {self.topic} are so large that they come in fragments, "
                        "and none came whole. Use a compressed topic or a smaller picture."
                    )
                    in_order = operation["num"] == len(fragments)
                    fragments = fragments if in_order else []  # a busy bridge drops some
                    if operation["num"] == len(fragments):
                        fragments.append(operation["data"])
                    if len(fragments) == int(operation["total"]):
                        operation, fragments = json.loads("".join(fragments)), []
                if operation["op"] == "publish" and operation["topic"] == self.topic:
                    self._keep(operation["msg"])
        except ConnectionClosed:
            failure = f"Lost the connection to {self.address}."
        except (ValueError, KeyError, TypeError) as error:
            failure = f"Cannot read a message on {self.topic}: {error!r}"
        with self._changed:
            self.failure = failure
            self._changed.notify_all()

    def _keep(self, fields: dict) -> None:
        seconds = self.last.stamp + 1
        if self._rate:
            stamp = fields["header"]["stamp"]
            whole, nano = ("secs", "nsecs") if "secs" in stamp else ("sec", "nanosec")
            seconds = stamp[whole] + stamp[nano] * 1e-9
        self._silence = f"The messages on {self.topic} have no header stamp to tell their age."
        with self._changed:
            # A hung driver may repeat its last message, which is no sign of life.
            if seconds > self.last.stamp:
                self.last = Message(fields, seconds, time.monotonic())
                self._changed.notify_all()
