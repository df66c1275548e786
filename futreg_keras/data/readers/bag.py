"""ROS 1 and ROS 2 bags, read with no ROS installed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from futreg_keras.data.clock import clock_note, clock_offset
from futreg_keras.data.mapped import take
from futreg_keras.data.readers import bag_geometry as geometry
from futreg_keras.data.readers.alignment import Stream, align
from futreg_keras.data.readers.bag_files import Message, is_finished, messages
from futreg_keras.data.readers.frames import FrameStack, Size
from futreg_keras.data.readers.plausibility import never_moves
from futreg_keras.data.ros_images import is_depth, message_samples
from futreg_keras.data.run import Run

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
CAMERA_INFO = ("sensor_msgs/CameraInfo",)
ODOMETRY = ("nav_msgs/Odometry",)
TF = ("tf2_msgs/TFMessage", "tf/tfMessage")
POSES = ("geometry_msgs/PoseStamped", "geometry_msgs/PoseWithCovarianceStamped")
NOT_WHERE_THE_ROBOT_IS = re.compile("goal|initialpose|setpoint|tf_static")
NOT_A_PLAIN_CAMERA = re.compile(r"/(infra\d?|ir)/")
UNFINISHED = "the recorder did not close the bag, or it is truncated, so its end may be missing"


class _Contents:
    """A first look through a bag: every pose, and the first message of each other topic."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.counts: Counter[str] = Counter()
        self.kept: dict[str, list[Message]] = defaultdict(list)
        for message in messages(files):
            self.counts[message.topic] += 1
            if message.type in ODOMETRY + TF + POSES or message.topic not in self.kept:
                self.kept[message.topic].append(message)
        static = [self.kept[topic] for topic in self.topics(TF) if "tf_static" in topic]
        links = (link for part in static for message in part for link in message.parse().transforms)
        self.mounts, self.base = geometry.mounts(links)

    def topics(self, types: tuple[str, ...]) -> list[str]:
        return [topic for topic in sorted(self.kept) if self.kept[topic][0].type in types]

    def named(self, argument: str, name: str, types: tuple[str, ...]) -> str:
        for topic in self.topics(types):
            if topic.strip("/") == name.strip("/"):
                return topic
        raise ValueError(f"{argument}={name!r} is no topic of the right type here. {self}")

    def __str__(self) -> str:
        topics = (f"{name} ({n} {self.kept[name][0].type})" for name, n in self.counts.items())
        return f"The bag's topics: {', '.join(sorted(topics))}"


def read_bag(
    files: Sequence[Path], size: Size, image_topic: str | None, pose_topic: str | None
) -> Run:
    """One recording, in one file or several."""
    bag = _Contents(files)
    if not bag.counts:
        raise ValueError("the bag holds no messages: it is empty, or truncated at its start")
    metadata, unfinished = files[0].with_name("metadata.yaml"), not all(map(is_finished, files))
    if unfinished and metadata.is_file():  # It is written last, so it knows what was recorded.
        listed = map(int, re.findall(rb"message_count: (\d+)", metadata.read_bytes()))
        if max(listed, default=0) > bag.counts.total():
            raise ValueError("the bag is truncated: metadata.yaml counts more messages")
    if not bag.topics(ODOMETRY + TF + POSES):
        raise _no_pose(bag)
    topic = _choose_camera(bag, image_topic)
    track, notes = _choose_track(bag, pose_topic)
    frame = bag.kept[topic][0].parse().header.frame_id.strip("/")
    camera = geometry.camera_of(frame, bag.mounts.get(frame))
    quarter_turns = int(camera.get("roll", 0) // 90)
    stack, clocks = FrameStack(bag.counts[topic], size), []
    for number, message in enumerate(m for m in messages(files) if m.topic == topic):
        image = message.parse()
        try:
            stack.add(np.rot90(message_samples(image, stack.shortest_side), -quarter_turns))
        except ValueError as error:
            raise ValueError(f"message {number} on {topic}: {error}") from error
        clocks.append((_stamp(image), message.arrival / 10**9, number))
    images = _stream(np.array(clocks)[:, :2], np.arange(len(clocks)))

    camera["aspect"], on_its_side = stack.aspect, bool(quarter_turns % 2)
    for name in sorted(bag.topics(CAMERA_INFO), key=len):  # The nearest namespace comes last.
        if topic.startswith(name.rpartition("/")[0] + "/"):
            recorded = 1 / stack.aspect if on_its_side else stack.aspect
            camera |= geometry.field_of_view(bag.kept[name][0].parse(), recorded, on_its_side)
    if quarter_turns:
        mounting = "on its side" if on_its_side else "upside down"
        notes.append(f"/tf_static has the camera {mounting}, so the frames were turned upright")
    if "camera_height" in camera and "footprint" not in bag.base:
        notes.append(f"the camera's height is from {bag.base}, which is taken to be on the floor")
    notes += [f"it was split into {len(files)} parts, which were joined"] * (len(files) > 1)
    notes += [UNFINISHED] * unfinished
    frames = stack.finish()
    camera = {key: round(float(value), 6) for key, value in camera.items()}

    def aligned(offset: float) -> Run:
        found = align(images, track, offset)
        return Run(
            take(frames, np.array(found.kept)),
            np.array(found.poses),
            np.array(found.times),
            dropped=dict(found.dropped),
            notes=(*notes, *stack.notes, *found.notes),
            breaks=tuple(found.breaks),
            camera=camera,
        )

    if not (offset := clock_offset(run := aligned(0))):
        return run
    run = aligned(offset)
    return replace(run, notes=(*run.notes, clock_note(offset)))


def _stamp(message: Any) -> float:
    return (message.header.stamp.sec * 10**9 + message.header.stamp.nanosec) / 10**9


def _stream(clocks: np.ndarray, values: np.ndarray) -> Stream:
    return Stream(clocks[:, 0], clocks[:, 1], values)[np.argsort(clocks[:, 1], kind="stable")]


def _only(argument: str, choices: list[str]) -> str:
    if len(choices) > 1:
        raise ValueError(f"pass {argument}= to choose one of {', '.join(choices)}")
    return choices[0]


def _choose_camera(bag: _Contents, name: str | None) -> str:
    if name:
        return bag.named("image_topic", name, IMAGES)
    cameras: dict[str, str] = {}
    # Of one camera's raw and compressed topics, the one with more frames comes last and stays.
    for topic in sorted(bag.topics(IMAGES)[::-1], key=bag.counts.__getitem__):
        first = bag.kept[topic][0].parse()
        if not is_depth(first.format if hasattr(first, "format") else first.encoding):
            cameras[topic.removesuffix("/compressed")] = topic
    if not cameras:
        raise ValueError(f"no camera images were found. {bag}")
    topics = sorted(cameras.values())
    plain = [topic for topic in topics if not NOT_A_PLAIN_CAMERA.search(topic)]
    return _only("image_topic", plain or topics)


def _choose_track(bag: _Contents, name: str | None) -> tuple[Stream, list[str]]:
    """The robot's poses, with notes: from odometry that moves, then /tf, then pose topics."""
    child, notes, still = None, [], {}
    choices = [
        [topic for topic in bag.topics(types) if not NOT_WHERE_THE_ROBOT_IS.search(topic)]
        for types in (ODOMETRY, TF, POSES)
    ]
    if name:
        name, _, child = name.partition(":")
        choices = [[bag.named("pose_topic", name, ODOMETRY + TF + POSES)]]
    for topics in choices:
        tracks = {k: v for topic in topics for k, v in _tracks(bag, topic, child).items()}
        if not tracks:
            continue
        chosen = _only("pose_topic", list(tracks))
        names, rows = tracks[chosen]
        poses = geometry.planar(rows[:, 2:], names, bag.mounts.get(names[2]))
        if never_moves(poses):
            still[chosen] = _stream(rows[:, :2], poses)
            continue
        notes += [f"the pose on {topic} never changes, so {chosen} was used" for topic in still]
        notes += ["NED axes were converted"] * bool(geometry.NED.search(" ".join(names)))
        return _stream(rows[:, :2], poses), notes
    if still:  # Too short to have moved, or refused later.
        return next(iter(still.values())), []
    raise _no_pose(bag)


def _no_pose(bag: _Contents) -> ValueError:
    return ValueError(
        "no pose was found. Record Odometry, PoseStamped, PoseWithCovarianceStamped, or /tf from "
        f"odom to base_link; pose_topic='/tf' lists other frames. {bag}"
    )


def _tracks(bag: _Contents, topic: str, child: str | None) -> dict[str, tuple[tuple, np.ndarray]]:
    """The topic's candidates for the robot's pose, by the `pose_topic` that would choose each.

    Each has its topic and frames, and rows of a stamp, an arrival, a position and a quaternion.
    """
    rows: dict[tuple[str, str], list[tuple]] = defaultdict(list)
    is_tf = bag.kept[topic][0].type in TF
    for message in bag.kept[topic]:
        for item in message.parse().transforms if is_tf else [message.parse()]:
            pose = item.transform if is_tf else getattr(item.pose, "pose", item.pose)
            edge = item.header.frame_id.strip("/"), getattr(item, "child_frame_id", "").strip("/")
            row = (_stamp(item), message.arrival / 10**9, *geometry.numbers(pose))
            rows[edge if is_tf else next(iter(rows), edge)].append(row)

    def joins(fixed: str, base: str) -> bool:
        return bool(geometry.FIXED_FRAME.search(fixed) and geometry.BASE_FRAME.search(base))

    edges = list(rows)
    if is_tf and child:
        edges = [edge for edge in rows if edge[1] == child.strip("/")]
    elif is_tf:
        edges = [edge for edge in rows if joins(*edge)] or [e for e in rows if joins(*e[::-1])]
    if not edges and child is not None:
        links = ", ".join(f"{topic}:{frame} (from {parent})" for parent, frame in rows)
        raise ValueError(f"pass pose_topic= to choose the robot's frame among {links}")
    return {
        f"{topic}:{edge[1]}" if is_tf else topic: ((topic, *edge), np.array(rows[edge]))
        for edge in edges
    }
