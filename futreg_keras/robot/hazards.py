"""A base's own bumper, cliff and wheel drop messages: Create 3's, Kobuki's and TurtleBot3's."""

import json
import threading
from contextlib import ExitStack
from os.path import commonprefix

from websockets.exceptions import ConnectionClosed

from futreg_keras.robot.rosbridge import RobotError, open_socket
from futreg_keras.robot.settings import RobotSettings

BUMP, CLIFF, STALL, WHEEL_DROP = "a bump", "a cliff", "stalled wheels", "a dropped wheel"
# By a detection's type. Its backup limit (0) and a nearby object (5) are no reason to stop.
CREATE_3 = {1: BUMP, 2: CLIFF, 3: STALL, 4: WHEEL_DROP}
KOBUKI = {"BumperEvent": BUMP, "CliffEvent": CLIFF, "WheelDropEvent": WHEEL_DROP}
TURTLEBOT3_FLOOR = 1000  # its infrared sensor reads less over a drop, and 0 if it is switched off
TURTLEBOT3_CLIFF = 1  # the message's own constant
USUAL_TOPICS = {
    "/hazard_detection": "irobot_create_msgs/HazardDetectionVector",
    "/sensor_state": "turtlebot3_msgs/SensorState",
    "/mobile_base/events/bumper": "kobuki_msgs/BumperEvent",
    "/mobile_base/events/cliff": "kobuki_msgs/CliffEvent",
    "/mobile_base/events/wheel_drop": "kobuki_msgs/WheelDropEvent",
    "/events/bumper": "kobuki_ros_interfaces/BumperEvent",
    "/events/cliff": "kobuki_ros_interfaces/CliffEvent",
    "/events/wheel_drop": "kobuki_ros_interfaces/WheelDropEvent",
}


class Hazards:
    """Listens to those of `types`' topics that report hazards, and keeps the first that comes.

    If the bridge named no topics, it listens to the usual ones.
    """

    def __init__(self, address: str, settings: RobotSettings, types: dict[str, str]):
        self._address, self._found = address, ""
        self._types = _nearest(types or USUAL_TOPICS, settings.odometry_topic)
        self._first_reading: float | None = None
        with ExitStack() as stack:
            if self._types:
                self._socket = stack.enter_context(open_socket(address, settings.timeout))
                threading.Thread(target=self._listen, daemon=True).start()
            self.close = stack.pop_all().close

    def check(self) -> None:
        if self._found:
            raise RobotError(self._found)

    def _listen(self) -> None:
        try:
            for topic, kind in self._types.items():  # with no throttle, which could drop an event
                self._socket.send(json.dumps({"op": "subscribe", "topic": topic, "type": kind}))
            while True:
                operation = json.loads(self._socket.recv())
                if operation["op"] == "publish" and not self._found:
                    topic = operation["topic"]
                    if hazard := self._read(self._types[topic].split("/")[-1], operation["msg"]):
                        self._found = f"The base reports {hazard} on {topic}."
        except ConnectionClosed:
            failure = f"Lost the connection to {self._address}."
        except (ValueError, KeyError, TypeError) as error:
            failure = f"Cannot read a message on {' or '.join(self._types)}: {error!r}"
        self._found = self._found or failure

    def _read(self, kind: str, fields: dict) -> str | None:
        if kind in KOBUKI:
            return KOBUKI[kind] if fields["state"] else None
        if kind == "HazardDetectionVector":
            kinds = (detection["type"] for detection in fields["detections"])
            return next(filter(None, map(CREATE_3.get, kinds)), None)
        # Few TurtleBot3s have the cliff sensor, so only a change from the first reading counts.
        reading = fields["cliff"] or 0
        first = self._first_reading = (
            reading if self._first_reading is None else self._first_reading
        )
        if reading < TURTLEBOT3_FLOOR <= first or (first, reading) == (0, TURTLEBOT3_CLIFF):
            return CLIFF
        return BUMP if fields["bumper"] else None


def _nearest(types: dict[str, str], odometry_topic: str) -> dict[str, str]:
    """One topic of each hazard type. Where robots share a network, it is the odometry's robot's."""

    def nearness(topic: str) -> tuple[int, int]:
        shared = commonprefix([topic.split("/"), odometry_topic.split("/")])
        return len(shared), -topic.count("/")

    topics = {types[topic]: topic for topic in sorted(types, key=nearness)}
    return {topic: kind for kind, topic in topics.items() if kind in USUAL_TOPICS.values()}
