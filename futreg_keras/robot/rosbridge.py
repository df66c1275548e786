"""A rosbridge client for ROS 1 and ROS 2 that keeps only the newest messages of a topic.

It never reconnects and holds nothing back to send later, so no old command can be replayed.
"""

import json
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect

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


@contextmanager
def open_socket(address: str, timeout: float) -> Iterator[ClientConnection]:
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
            socket = stack.enter_context(connection)
        except InvalidURI as error:
            raise ValueError(
                f"`address` must look like 'ws://robot:9090'. Received: {address!r}"
            ) from error
        except (OSError, WebSocketException) as error:
            raise RobotError(f"No rosbridge answers at {address}: {error}") from error
        yield socket


def topic_types(address: str, timeout: float) -> dict[str, str]:
    """Each topic's type, as "package/Name". Empty if the bridge runs without rosapi."""
    # A connection of its own, since a bridge may wait for ever on a service that is not there.
    with open_socket(address, timeout) as socket:
        with suppress(TimeoutError, ConnectionClosed, ValueError, KeyError, TypeError):
            socket.send(json.dumps({"op": "call_service", "service": "/rosapi/topics", "args": {}}))
            values = json.loads(socket.recv(max(timeout, DISCOVERY_SECONDS)))["values"]
            kinds = [kind.replace("/msg/", "/") for kind in values["types"]]
            return dict(zip(values["topics"], kinds, strict=True))
        return {}


class Rosbridge:
    """One connection, subscribed to one topic, which is stale after `timeout` silent seconds.

    A sensor is read at most `rate` times a second. With no `rate` the topic is one that we publish:
    every message comes back, with its number in place of a stamp. `history` has the last `keep`.
    """

    def __init__(
        self, address: str, topic: str, kind: str, timeout: float, rate: float = 0, keep: int = 0
    ):
        self.address, self.topic, self.timeout, self._rate = address, topic, timeout, rate
        self._kind, self._clogged_at = kind, -math.inf
        self.history: deque[Message] = deque(maxlen=keep)
        self.last, self.failure = Message({}, stamp=0.0, received=0.0), ""
        self._changed = threading.Condition()
        self._silence = (
            f"Nothing came on {topic}. Nothing publishes it yet, its name or type ({kind}) is "
            "wrong, or the bridge's QoS does not match its publisher's: see the bridge's log."
        )
        with ExitStack() as stack:
            self._socket = stack.enter_context(open_socket(address, timeout))
            threading.Thread(target=self._receive, daemon=True).start()
            self._await_topic()
            self.close = stack.pop_all().close

    def newest(self, after: float = 0.0) -> Message:
        """The newest message, once there is one stamped later than `after`."""
        self.wait(after, seconds=self.last.received + self.timeout - time.monotonic())
        message = self.last
        if message.stamp <= after or time.monotonic() - message.received > self.timeout:
            stale = f"{self.topic} went stale: nothing new for {self.timeout:g} s."
            raise RobotError(f"{stale} {self.link_fault}".strip())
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

    def subscribe(self, period: float) -> None:
        """Ask for the newest message every `period` seconds. Asking again changes the period."""
        # A queue with no throttle can hang an older bridge when the client leaves.
        milliseconds = round(1000 * period)
        queue_length = 1 if milliseconds else 0
        self.send(
            "subscribe", type=self._kind, queue_length=queue_length, throttle_rate=milliseconds
        )

    def round_trip(self, at_most: float) -> float:
        """Seconds for a ping, whose answer waits behind all that is already on its way to us."""
        began = time.monotonic()
        try:
            self._socket.ping().wait(at_most)
        except ConnectionClosed as error:
            raise RobotError(f"Lost the connection to {self.address}.") from error
        if (waited := time.monotonic() - began) > self.timeout / 2:
            self._clogged_at = time.monotonic()
        return waited

    @property
    def link_fault(self) -> str:
        """A sentence that blames the link, if a round trip has lately been slow."""
        if time.monotonic() - self._clogged_at > 2 * self.timeout:
            return ""
        return "The link is too slow for it, or down. A compressed or smaller picture needs less."

    def _await_topic(self) -> None:
        # The bridge suits its QoS to the publishers of the moment, so a late one needs a new try.
        for _ in range(SUBSCRIPTIONS):
            self.subscribe(1 / self._rate if self._rate else 0)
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
                message = Message(fields, seconds, time.monotonic())
                self.history.append(message)
                self.last = message
                self._changed.notify_all()
