"""ROS 1 and ROS 2 bags, read through `rosbags` with no ROS installed."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from futreg_keras.data.readers.alignment import Stream, align
from futreg_keras.data.readers.frames import FrameStack, Size
from futreg_keras.data.ros_images import decode_compressed, decode_raw, is_depth
from futreg_keras.data.run import Run

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
ODOMETRY = ("nav_msgs/msg/Odometry",)
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
POSES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
NOT_WHERE_THE_ROBOT_IS = re.compile("goal|initialpose|setpoint|tf_static")
NOT_A_PLAIN_CAMERA = re.compile(r"/(infra\d?|ir)/")
FIXED_FRAME = re.compile("odom|map|world")
BASE_FRAME = re.compile("base(_link|_footprint)?$")


class _QuotedPath(type(Path())):  # type: ignore[misc]
    """rosbags formats a `.db3` path into an SQLite URI, where "#", "?" and "%" would change it."""

    def __format__(self, spec: str) -> str:
        return quote(str(self))


def read_bag(path: Path, size: Size, image_topic: str | None, pose_topic: str | None) -> Run:
    # Older ROS 2 bags carry no message definitions.
    with _damage_named():
        bag = AnyReader([_QuotedPath(path)], default_typestore=get_typestore(Stores.LATEST))
        bag.open()
    with closing(bag):
        if not _topics(bag, ODOMETRY + TF + POSES):
            raise _no_pose(bag)
        camera = _choose_camera(bag, image_topic)
        stack = FrameStack(bag.topics[camera].msgcount, size)
        clocks = []
        for number, (arrival, message) in enumerate(_messages(bag, camera)):
            try:
                stack.add(_decode(message))
            except ValueError as error:
                raise ValueError(f"message {number} on {camera}: {error}") from error
            clocks.append((_stamp(message), arrival))
            if number == 0:  # The first image has met the limits, and the slow part is still ahead.
                track = _choose_track(bag, pose_topic)
    stamps, arrivals = np.array(clocks).T
    found = align(Stream(stamps, arrivals, np.arange(len(clocks))), track)
    return Run(
        stack.keep(found.kept),
        np.array(found.poses),
        np.array(found.times),
        dropped=dict(found.dropped),
        notes=tuple(found.notes),
        breaks=tuple(found.breaks),
        camera={"aspect": stack.aspect},
    )


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rosbags lets its parsers' and decompressors' own errors through.
        raise ValueError(
            f"the bag is truncated, damaged or unreadable ({error}). If recording was cut short, "
            "`rosbag reindex`, `ros2 bag reindex` or `mcap recover` may mend a copy"
        ) from error


def _messages(bag: AnyReader, topic: str) -> Iterator[tuple[float, Any]]:
    """Each message on `topic`, with its arrival time."""
    info, count = bag.topics[topic], 0
    with _damage_named():
        for count, (connection, arrival, data) in enumerate(bag.messages(info.connections), 1):
            if count <= info.msgcount:
                yield arrival / 10**9, bag.deserialize(data, connection.msgtype)
        if count != info.msgcount:
            raise ValueError(f"it lists {info.msgcount} messages on {topic}, but holds {count}")


def _stamp(message: Any) -> float:
    return (message.header.stamp.sec * 10**9 + message.header.stamp.nanosec) / 10**9


def _decode(image: Any) -> np.ndarray:
    if hasattr(image, "format"):
        return decode_compressed(image.data, image.format)
    return decode_raw(
        image.data, image.height, image.width, image.encoding, image.step, bool(image.is_bigendian)
    )


def _topics(bag: AnyReader, types: tuple[str, ...]) -> list[str]:
    return [name for name, info in bag.topics.items() if info.msgtype in types and info.msgcount]


def _listing(bag: AnyReader) -> str:
    topics = (f"{name} ({info.msgcount} {info.msgtype})" for name, info in bag.topics.items())
    return f"The bag's topics: {', '.join(topics) or 'none'}"


def _no_pose(bag: AnyReader) -> ValueError:
    return ValueError(
        "no pose was found. Record Odometry, PoseStamped, PoseWithCovarianceStamped, or /tf from "
        f"odom to base_link; pose_topic='/tf' lists other frames. {_listing(bag)}"
    )


def _named(bag: AnyReader, argument: str, name: str, types: tuple[str, ...]) -> str:
    for topic in _topics(bag, types):
        if topic.strip("/") == name.strip("/"):
            return topic
    raise ValueError(f"{argument}={name!r} is no topic of the right type here. {_listing(bag)}")


def _only(argument: str, choices: list[str]) -> str:
    if len(choices) > 1:
        raise ValueError(f"pass {argument}= to choose one of {', '.join(choices)}")
    return choices[0]


def _choose_camera(bag: AnyReader, name: str | None) -> str:
    if name:
        return _named(bag, "image_topic", name, IMAGES)
    cameras: dict[str, str] = {}
    # Of one camera's raw and compressed topics, the one with more frames comes last and stays.
    for topic in sorted(_topics(bag, IMAGES)[::-1], key=lambda topic: bag.topics[topic].msgcount):
        _, first = next(_messages(bag, topic))
        if not is_depth(first.format if hasattr(first, "format") else first.encoding):
            cameras[topic.removesuffix("/compressed")] = topic
    if not cameras:
        raise ValueError(f"no camera images were found. {_listing(bag)}")
    topics = sorted(cameras.values())
    plain = [topic for topic in topics if not NOT_A_PLAIN_CAMERA.search(topic)]
    return _only("image_topic", plain or topics)


def _choose_track(bag: AnyReader, name: str | None) -> Stream:
    """The robot's poses: from odometry if there is any, then from /tf, then from pose topics."""
    if name:
        topic, _, child = name.partition(":")
        topic = _named(bag, "pose_topic", topic, ODOMETRY + TF + POSES)
        return _planar(_read_tracks(bag, topic, child))
    for types in ODOMETRY, TF, POSES:
        tracks: dict[str, array] = {}
        for topic in _topics(bag, types):
            if not NOT_WHERE_THE_ROBOT_IS.search(topic):
                tracks |= _read_tracks(bag, topic)
        if tracks:
            return _planar(tracks)
    raise _no_pose(bag)


def _read_tracks(bag: AnyReader, topic: str, child: str | None = None) -> dict[str, array]:
    """The topic's candidates for the robot's pose, by the `pose_topic` that would choose each."""
    rows: dict[tuple[str, str], array] = defaultdict(lambda: array("d"))

    def add(edge: tuple[str, str], arrival: float, stamped: Any, p: Any, q: Any) -> None:
        rows[edge].extend((_stamp(stamped), arrival, p.x, p.y, q.x, q.y, q.z, q.w))

    if bag.topics[topic].msgtype not in TF:
        for arrival, message in _messages(bag, topic):
            pose = getattr(message.pose, "pose", message.pose)
            add(("", ""), arrival, message, pose.position, pose.orientation)
        return {topic: rows["", ""]}
    for arrival, message in _messages(bag, topic):
        for link in message.transforms:
            edge = link.header.frame_id.strip("/"), link.child_frame_id.strip("/")
            add(edge, arrival, link, link.transform.translation, link.transform.rotation)
    if child:
        edges = [edge for edge in rows if edge[1] == child.strip("/")]
    else:
        edges = [edge for edge in rows if FIXED_FRAME.search(edge[0])]
        edges = [edge for edge in edges if BASE_FRAME.search(edge[1])]
    if not edges and child is not None:
        links = ", ".join(f"{topic}:{frame} (from {parent})" for parent, frame in rows)
        raise ValueError(f"pass pose_topic= to choose the robot's frame among {links}")
    return {f"{topic}:{edge[1]}": rows[edge] for edge in edges}


def _planar(tracks: dict[str, array]) -> Stream:
    topic = _only("pose_topic", list(tracks))
    table = np.array(tracks[topic]).reshape(-1, 8)
    stamps, arrivals, x, y = table[:, :4].T
    length = np.linalg.norm(table[:, 4:], axis=1)
    if len(bad := np.flatnonzero(~np.isfinite(table).all(1) | (length == 0))):
        raise ValueError(f"pose {bad[0]} on {topic} is NaN, or its quaternion is all zero")
    qx, qy, qz, qw = table[:, 4:].T / length
    if np.median(1 - 2 * (qx**2 + qy**2)) < 0.5:
        raise ValueError(
            f"the poses on {topic} do not have z up, as in a camera's optical frame. "
            "Pass pose_topic= to choose the base's pose"
        )
    steps = np.diff(x + 1j * y)
    darts = (np.abs(steps[1:]) > 0.05) & (np.abs(steps[1:] + steps[:-1]) < np.abs(steps[1:]) / 2)
    if darts.sum() > max(10, len(darts) / 10):
        raise ValueError(f"the poses on {topic} dart back and forth; they need one source, not two")
    yaw = np.arctan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy**2 + qz**2))
    return Stream(stamps, arrivals, np.stack([x, y, yaw], -1))
