"""ROS 1 and ROS 2 bags, read with no ROS installed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from futreg_keras.data.readers import bag_geometry as geometry
from futreg_keras.data.readers.alignment import Stream, aligned_run
from futreg_keras.data.readers.bag_files import FFMPEG, FOXGLOVE, Message, is_finished, messages
from futreg_keras.data.readers.camera_info import Calibration
from futreg_keras.data.readers.frames import FrameStack, Size
from futreg_keras.data.readers.mounting import Aim, aim_of
from futreg_keras.data.readers.plausibility import never_moves
from futreg_keras.data.readers.video import UNDECODED, decoder_of, packet_frames
from futreg_keras.data.ros_images import format_of, is_depth, message_samples
from futreg_keras.data.run import Run

VIDEO = (FFMPEG, FOXGLOVE)
IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage", *VIDEO)
CAMERA_INFO = ("sensor_msgs/CameraInfo",)
ODOMETRY = ("nav_msgs/Odometry",)
TF = ("tf2_msgs/TFMessage", "tf/tfMessage")
POSES = ("geometry_msgs/PoseStamped", "geometry_msgs/PoseWithCovarianceStamped")
NOT_WHERE_THE_ROBOT_IS = re.compile("goal|initialpose|setpoint|tf_static")
NOT_A_PLAIN_CAMERA = re.compile(r"/(infra\d?|ir)/")
TRANSPORT = re.compile("/(compressed(_video)?|ffmpeg|foxglove|h26[45])$")
RECTIFIED = re.compile("(?<![a-z])(rect|rectified|undistorted)(?![a-z])", re.IGNORECASE)
LOWEST_CAMERA = 0.02  # metres; a transform that puts it lower was never measured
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
        self.mounts, self.base = geometry.mounts(self._links(True), self._links(False))

    def _links(self, static: bool) -> Iterator[Any]:
        for topic in self.topics(TF):
            for message in self.kept[topic] if ("tf_static" in topic) == static else ():
                yield from message.parse().transforms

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
    files: Sequence[Path],
    size: Size,
    calibration: Calibration | None,
    image_topic: str | None,
    pose_topic: str | None,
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
    track, base_height, notes = _choose_track(bag, pose_topic)
    place, aim, remarks = _place_camera(bag, topic, base_height)
    calibration = calibration or _calibration(bag, topic)
    if calibration and RECTIFIED.search(topic):
        calibration = calibration.rectified()
    stack = FrameStack(bag.counts[topic], size, calibration, aim)
    images = _read_images(files, bag.kept[topic][0], stack)
    frames = stack.finish()
    notes += remarks
    notes += [f"it was split into {len(files)} parts, which were joined"] * (len(files) > 1)
    notes += [UNFINISHED] * unfinished + stack.notes
    dropped = {UNDECODED: bag.counts[topic] - len(frames)}
    return aligned_run(frames, images, track, notes, place | stack.camera, dropped)


def _read_images(files: Sequence[Path], first: Message, stack: FrameStack) -> Stream:
    """Put the frames of the `first` message's topic on the stack, and give their times."""
    clocks, numbers = [], []

    def parsed() -> Iterator[Any]:
        for message in messages(files):
            if message.topic == first.topic:
                image = message.parse()
                clocks.append((_stamp(image), message.arrival / 10**9))
                yield image

    pictures: Iterator[Any] = enumerate(partial(message_samples, image) for image in parsed())
    if decoder := decoder_of(first.parse()):
        pictures = packet_frames(decoder, parsed())
    elif first.type in VIDEO:
        raise ValueError(f"the video on {first.topic} is none of H.264, H.265, VP9 and AV1")
    for number, samples in pictures:
        try:
            stack.add(samples)
        except ValueError as error:
            raise ValueError(f"message {number} on {first.topic}: {error}") from error
        numbers.append(number)
    if not numbers:
        raise ValueError(f"the video on {first.topic} is damaged, or has no key frame")
    # A codec may send a frame ahead of those that are shown before it.
    times = np.array(clocks)
    times = np.c_[times[numbers, 0], times[sorted(numbers), 1]]
    return _stream(times, np.arange(len(numbers)))


def _place_camera(
    bag: _Contents, topic: str, base_height: float | None
) -> tuple[dict[str, float], Aim, list[str]]:
    """What the transforms say of the camera: values under `Robot`'s names, its aim, and notes."""
    first = bag.kept[topic][0].parse()
    frame = getattr(first, "header", first).frame_id.strip("/")
    if frame not in bag.mounts or frame == bag.base:
        return {}, Aim(), []
    aim, notes = aim_of(frame, bag.mounts[frame])
    ahead, _, height = bag.mounts[frame].translation
    place = {"camera_ahead": ahead, "camera_pitch": aim.pitch, "roll": 90 * aim.quarter_turns}
    if "footprint" in bag.base:
        base_height = 0.0
    if base_height is None:
        notes.append(
            f"the camera is {height:.3f} m above {bag.base}, but nothing says how far that is "
            "above the floor, so the camera's height is not known; give it in robot.toml"
        )
    elif base_height + height >= LOWEST_CAMERA:
        place["camera_height"] = base_height + height
    return {key: round(float(value), 6) for key, value in place.items()}, aim, notes


def _calibration(bag: _Contents, topic: str) -> Calibration | None:
    """That of the nearest namespace that holds the topic, unless it is blank."""
    names = [
        name for name in bag.topics(CAMERA_INFO) if topic.startswith(name.rpartition("/")[0] + "/")
    ]
    found = Calibration.of_message(bag.kept[max(names, key=len)][0].parse()) if names else None
    return None if found is None or found.is_blank else found


def _stamp(message: Any) -> float:
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return (stamp.sec * 10**9 + stamp.nanosec) / 10**9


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
    videos = bag.topics(VIDEO)
    # Of one camera's topics, the one with the most frames comes last and stays. Video's count half.
    for topic in sorted(
        bag.topics(IMAGES)[::-1], key=lambda t: bag.counts[t] / (1 + (t in videos))
    ):
        if topic in videos or not is_depth(format_of(bag.kept[topic][0].parse())):
            cameras[TRANSPORT.sub("", topic)] = topic
    if not cameras:
        raise ValueError(f"no camera images were found. {bag}")
    topics = sorted(cameras.values())
    plain = [topic for topic in topics if not NOT_A_PLAIN_CAMERA.search(topic)]
    return _only("image_topic", plain or topics)


def _choose_track(bag: _Contents, name: str | None) -> tuple[Stream, float | None, list[str]]:
    """The robot's poses, the base's height if they give it, and notes.

    They are from odometry that moves, or else from /tf, or else from a pose topic.
    """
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
        mount = bag.mounts.get(names[2])
        poses = geometry.planar(rows[:, 2:], names, mount)
        if never_moves(poses):
            still[chosen] = _stream(rows[:, :2], poses)
            continue
        notes += [f"the pose on {topic} never changes, so {chosen} was used" for topic in still]
        notes += ["NED axes were converted"] * bool(geometry.NED.search(" ".join(names)))
        height = None if mount is None else geometry.base_height(rows[:, 2:], mount)
        return _stream(rows[:, :2], poses), height, notes
    if still:  # Too short to have moved, or refused later.
        return next(iter(still.values())), None, []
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
            edge = geometry.edge_of(item)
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
