"""Synthetic bags of a robot on a circle, whose frames carry their own number."""

import io
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from futreg_keras.data.readers import read_run
from futreg_keras.poses import relative, wrap

ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
TF = "tf2_msgs/msg/TFMessage"
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
START = 1_700_000_000
IMAGE_TIMES = 0.13 + np.arange(40) / 5
POSE_TIMES = np.arange(165) / 20


def truth(t):
    yaw = 2.5 + 0.2 * np.asarray(t)  # Crosses pi at 3.2 s.
    return np.stack([1.5 * np.sin(yaw), -1.5 * np.cos(yaw), wrap(yaw)], -1)


class Bag:
    """Collects messages; `stamp` maps a message's true time to its header's."""

    def __init__(self, kind="mcap"):
        self.kind, self.store, self.messages = kind, ROS1 if kind == "bag" else ROS2, []

    def new(self, name, *fields):
        package, _, name = name.rpartition("/")
        return self.store.types[f"{package or 'geometry'}_msgs/msg/{name}"](*fields)

    def header(self, seconds, frame="odom"):
        stamp = self.store.types["builtin_interfaces/msg/Time"](
            *divmod(round(seconds * 1e9), 10**9)
        )
        return self.new("std/Header", *([0] if self.kind == "bag" else []), stamp, frame)

    def camera(
        self, topic="/image", encoding="bgr8", stamp=lambda t: START + t, delay=0.05, picture=None
    ):
        for number, t in enumerate(IMAGE_TIMES):
            header = self.header(stamp(t), "lens")
            pixels = picture(t) if picture else np.full((4, 6, 3), [number, 9, 200], np.uint8)
            if encoding == "png":
                Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
                data = np.frombuffer(file.getvalue(), np.uint8)
                image = self.new("sensor/CompressedImage", header, "png", data)
            else:
                data = pixels[..., ::-1].ravel()
                image = self.new("sensor/Image", header, 4, 6, encoding, 0, 18, data)
            self.messages.append((t + delay, topic, image))
        return self

    def poses(self, topic="/odom", kind="Odometry", stamp=lambda t: START + t, **options):
        for t in options.get("times", POSE_TIMES):
            x, y, yaw = options.get("pose", truth)(t)
            header, zeros = self.header(stamp(t), options.get("parent", "odom")), np.zeros(36)
            turn = options.get("quaternion", (0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
            turn, shift = self.new("Quaternion", *turn), self.new("Vector3", x, y, 0)
            pose = self.new("Pose", self.new("Point", x, y, 0), turn)
            uncertain = self.new("PoseWithCovariance", pose, zeros)
            if kind == "Odometry":
                twist = self.new("TwistWithCovariance", self.new("Twist", shift, shift), zeros)
                child = options.get("child", "base_link")
                message = self.new("nav/Odometry", header, child, uncertain, twist)
            elif kind == "tf":
                child, link = options.get("child", "base_link"), self.new("Transform", shift, turn)
                message = self.new(
                    "tf2/TFMessage", [self.new("TransformStamped", header, child, link)]
                )
            else:
                message = self.new(kind, header, pose if kind == "PoseStamped" else uncertain)
            self.messages.append((t, topic, message))
        return self

    def mount(self, parent, child, shift=(0, 0, 0), roll_pitch_yaw=(0, 0, 0)):
        turn = Rotation.from_euler("xyz", roll_pitch_yaw, degrees=True).as_quat()
        link = self.new("Transform", self.new("Vector3", *shift), self.new("Quaternion", *turn))
        links = [self.new("TransformStamped", self.header(0, parent), child, link)]
        self.messages.append((0, "/tf_static", self.new("tf2/TFMessage", links)))
        return self

    def calibration(self, focal_length, topic="/camera_info"):
        matrix = np.array([focal_length, 0, 300, 0, focal_length, 200, 0, 0, 1.0])
        roi = self.new("sensor/RegionOfInterest", 0, 0, 0, 0, False)
        fields = "plumb_bob", np.zeros(5), matrix, np.zeros(9), np.zeros(12), 0, 0, roi
        info = self.new("sensor/CameraInfo", self.header(START), 400, 600, *fields)
        self.messages.append((0, topic, info))
        return self

    def between(self, start, stop):
        part = Bag(self.kind)
        part.messages = [message for message in self.messages if start <= message[0] < stop]
        return part

    def save(self, path, **options):
        """As one file with this name."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            self.write(Path(scratch), **options)
            return Path(shutil.move(next(Path(scratch).rglob(f"*.{self.kind}")), path))

    def write(self, folder, arrival=START, compression="NONE"):
        if self.kind == "bag":
            path = folder / "run.bag"
            writer, serialize = rosbag1.Writer(path), ROS1.serialize_ros1
        else:
            path = folder / "run"
            plugin = rosbag2.StoragePlugin["MCAP" if self.kind == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
            if compression != "NONE":
                mode = rosbag2.CompressionMode[compression]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
            serialize = ROS2.serialize_cdr
        connections = {}
        with writer:
            for t, topic, message in sorted(self.messages, key=lambda entry: entry[0]):
                name = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, name, typestore=self.store)
                writer.write(
                    connections[topic], round((arrival + t) * 1e9), serialize(message, name)
                )
        return path


def assert_right(run, missing=(), tolerance=1e-4):
    numbers = [number for number in range(len(IMAGE_TIMES)) if number not in missing]
    assert run.frames[:, 0, 0].tolist() == [[number, 9, 200] for number in numbers]
    assert sum(run.dropped.values()) == len(missing)
    assert np.abs(relative(truth(IMAGE_TIMES[numbers]), run.poses)).max() < tolerance


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
@pytest.mark.parametrize("encoding", ["bgr8", "png"])
def test_every_container_reads_and_is_left_untouched(tmp_path, kind, encoding):
    path = Bag(kind).camera(encoding=encoding).poses().write(tmp_path, arrival=START + 100)
    path = path.rename(path.with_stem("take #2 at 50%25?"))
    before = contents(tmp_path)
    for source in path, *path.glob(f"*.{kind}"):
        run = read_run(source)
        assert_right(run)
        np.testing.assert_allclose(run.times - START, IMAGE_TIMES, atol=1e-5)
        assert (run.segments(), run.notes) == ([slice(0, 40)], ())
    assert read_run(path, size=2).frames.shape == (40, 2, 2, 3)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_compressed_ros2_bags(tmp_path, compression):
    path = Bag("db3").camera().poses().write(tmp_path, compression=compression)
    before = contents(tmp_path)
    assert_right(read_run(path))
    assert contents(tmp_path) == before


def test_an_old_ros2_bag_with_no_definitions_or_metadata(tmp_path):
    path = Bag("db3").camera().poses().write(tmp_path)
    (path / "metadata.yaml").unlink()
    with closing(sqlite3.connect(path / "run.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    assert_right(read_run(path))


@pytest.mark.parametrize("kind", ["PoseStamped", "PoseWithCovarianceStamped", "tf"])
def test_every_source_of_pose(tmp_path, kind):
    assert_right(read_run(Bag().camera().poses("/where", kind).write(tmp_path)))


def elsewhere(t):
    return 9.0, 9.0, 0.0


def test_the_one_sensible_choice_is_found(tmp_path):
    bag = Bag().camera().camera("/image/compressed", "png")
    bag.camera("/depth/image", "16UC1").camera("/infra1/image")
    bag.poses("/tf", "tf", child="base_footprint").poses("/goal", "PoseStamped", pose=elsewhere)
    bag.poses("/tf", "tf", pose=elsewhere, parent="map", child="odom")
    bag.poses("/tf", "tf", pose=elsewhere, parent="base_footprint", child="base_link")
    assert_right(read_run(bag.write(tmp_path)))


def test_other_choices_are_listed_and_can_be_named(tmp_path):
    bag = Bag().camera("/left").camera("/right").poses().poses("/other", pose=elsewhere)
    path = bag.poses("/tf", "tf", child="chassis").write(tmp_path)
    with pytest.raises(ValueError, match="image_topic=.*/left, /right"):
        read_run(path)
    with pytest.raises(ValueError, match="pose_topic=.*/odom, /other"):
        read_run(path, image_topic="left")
    with pytest.raises(ValueError, match="'/odom' is no topic of the right type.*/left"):
        read_run(path, image_topic="/odom")
    with pytest.raises(ValueError, match="/tf:chassis"):
        read_run(path, image_topic="/left", pose_topic="/tf")
    for topic in "/odom", "/tf:chassis":
        assert_right(read_run(path, image_topic="/left", pose_topic=topic))


def test_late_images_keep_their_header_stamps(tmp_path):
    assert_right(read_run(Bag().camera(delay=1.5).poses().write(tmp_path)))


def test_a_bag_converted_one_topic_after_the_other(tmp_path):
    assert_right(read_run(Bag().camera(delay=60).poses().write(tmp_path)))


def test_a_simulator_clock_that_starts_at_zero(tmp_path):
    def stamp(t):
        return t - IMAGE_TIMES[0]

    bag = Bag().camera(stamp=stamp).poses(stamp=stamp, times=IMAGE_TIMES[0] + POSE_TIMES)
    assert_right(read_run(bag.write(tmp_path)))


@pytest.mark.parametrize(
    "stamp, note",
    [
        (lambda t: 0, "stamps are missing"),
        (lambda t: START, "stamps are missing"),
        (lambda t: 50 + t, "matched by arrival"),
        (lambda t: START + 3 + t, "matched by arrival"),
    ],
)
def test_a_camera_without_the_poses_clock_is_matched_by_arrival(tmp_path, stamp, note):
    run = read_run(Bag().camera(stamp=stamp, delay=0.01).poses().write(tmp_path))
    assert_right(run, tolerance=0.005)
    assert note in run.notes[0]


@pytest.mark.parametrize("simulated", ["camera", "poses"])
@pytest.mark.parametrize(
    "clock",
    [
        lambda t: 41 + 0.6 * t,
        lambda t: 5 + 0.98 * t,
        lambda t: 2 * t,
        lambda t: 9 + t + np.sin(t) / 3,
    ],
)
def test_simulation_time_beside_wall_time(tmp_path, simulated, clock):
    stamps = {"camera": {}, "poses": {}} | {simulated: {"stamp": clock}}
    run = read_run(
        Bag().camera(delay=0, **stamps["camera"]).poses(**stamps["poses"]).write(tmp_path)
    )
    assert_right(run)
    assert len(run.notes) == 1 and "different rates" in run.notes[0]


def test_uneven_delivery_is_not_taken_for_another_rate(tmp_path):
    bag, rng = Bag().camera(stamp=lambda t: 50 + t, delay=0), np.random.default_rng(0)
    bag.messages = [(t + rng.choice([0, 0, 0.15]), *rest) for t, *rest in bag.messages]
    assert_right(read_run(bag.poses().write(tmp_path)))


@pytest.mark.parametrize(
    "wrong, reason",
    [
        (0, "with no stamp"),
        (START + 1000, "stamped out of order"),
        (START - 1000, "stamped out of order"),
        (START + IMAGE_TIMES[8], "stamped out of order"),
        (START + IMAGE_TIMES[9], "with a repeated stamp"),
    ],
)
def test_one_bad_stamp_costs_one_frame(tmp_path, wrong, reason):
    bag = Bag().camera(stamp=lambda t: wrong if t == IMAGE_TIMES[10] else START + t).poses()
    run = read_run(bag.write(tmp_path))
    assert_right(run, missing=[10])
    assert run.dropped == {reason: 1}


@pytest.mark.parametrize("step", [-100, -3, 100])
@pytest.mark.parametrize("both", [True, False])
def test_a_clock_that_jumps_splits_the_run(tmp_path, step, both):
    def stamp(t):
        return START + t + step * (t > 4.02)

    bag = Bag().camera(stamp=stamp, delay=0.01)
    run = read_run((bag.poses(stamp=stamp) if both else bag.poses()).write(tmp_path))
    assert_right(run, missing=[20], tolerance=0.005)
    assert run.segments() == [slice(0, 20), slice(20, 39)]


def test_no_pose_is_invented_in_a_gap_or_past_the_end(tmp_path):
    times = POSE_TIMES[(POSE_TIMES <= 2) | ((POSE_TIMES >= 3) & (POSE_TIMES <= 7.6))]
    run = read_run(Bag().camera().poses(times=times).write(tmp_path))
    assert_right(run, missing=[10, 11, 12, 13, 14, 38, 39])
    assert run.dropped == {"in a gap or jump of the poses": 5, "before or after the poses": 2}
    assert run.segments() == [slice(0, 10), slice(10, 33)]


def test_a_jump_too_small_to_show_between_frames_still_splits(tmp_path):
    bag = Bag().camera().poses(pose=lambda t: truth(t) + [0.15 * (t > 4.02), 0, 0])
    assert read_run(bag.write(tmp_path)).segments() == [slice(0, 20), slice(20, 40)]


def test_stops_and_turns_on_the_spot_are_kept(tmp_path):
    bag = Bag().camera().poses(pose=lambda t: (1, 1, max(0, t - 4)))
    run = read_run(bag.write(tmp_path))
    assert (run.segments(), run.dropped) == ([slice(0, 40)], {})


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"times": []}, "no pose was found.*/image"),
        ({"times": POSE_TIMES + 50}, "40 before or after the poses"),
        ({"pose": lambda t: (np.nan, 0, 0)}, "NaN"),
        ({"quaternion": (0, 0, 0, 0)}, "quaternion"),
        ({"quaternion": (0, 0, 0.4, 1)}, "quaternion.*length 1.08"),
        ({"pose": lambda t: (1, 2, 3)}, "never moves"),
        ({"pose": lambda t: truth(t) + [0, 0, np.pi / 2]}, "sideways"),
        ({"pose": lambda t: truth(t) + [0, 0, np.pi]}, "backwards"),
        ({"pose": lambda t: relative(truth(t) + [1, 0, 0], 0)}, "inverted"),
        ({"pose": lambda t: (5 * t, 0, 0)}, "centimetres"),
        ({"quaternion": (-0.5, 0.5, -0.5, 0.5)}, "z up"),
        ({"pose": lambda t: truth(t) + [round(t * 20) % 2 * 0.5, 0, 0]}, "one source"),
    ],
)
def test_poses_that_cannot_be_right(tmp_path, options, cause):
    with pytest.raises(ValueError, match=f"run.bag: .*{cause}"):
        read_run(Bag("bag").camera().poses(**options).write(tmp_path))


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_a_truncated_bag_is_named(tmp_path, kind):
    path = Bag(kind).camera().poses().write(tmp_path)
    (file,) = tmp_path.rglob(f"*.{kind}")
    for share in 0.9, 0.5, 0.1, 0:
        os.truncate(file, int(file.stat().st_size * share))
        for source in path, file:
            with pytest.raises(ValueError, match="run.*truncated"):
                read_run(source)


def test_a_damaged_image_is_named(tmp_path):
    bag = Bag("bag").camera().poses()
    bag.messages[7][2].data = np.zeros(5, np.uint8)
    with pytest.raises(ValueError, match="run.bag: message 7 on /image: damaged"):
        read_run(bag.write(tmp_path))
