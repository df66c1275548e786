"""What recorders leave behind, also when they crash or split, and how a data set takes it."""

import os
import shutil
import sqlite3
import struct
import unicodedata
from contextlib import closing, suppress

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1
from test_bags import ROS1, ROS2, START, Bag, assert_right, contents, truth

from futreg_keras.data.dataset import cached_dataset, read_dataset
from futreg_keras.data.readers import read_run, write_run


def drive(kind="bag"):
    return Bag(kind).camera().poses()


def write_mcap(path, bag, closed=True, **options):
    """With MCAP's own writer, and a topic whose definition is unknown."""
    encoding = "ros1" if bag.kind == "bag" else "cdr"
    serialize = ROS1.serialize_ros1 if bag.kind == "bag" else ROS2.serialize_cdr
    with open(path, "wb") as file:
        writer, channels = Writer(file, **options), {}
        writer.start()
        odd = writer.register_channel("/odd", "cdr", writer.register_schema("a/B", "unknown", b""))
        writer.add_message(odd, 0, b"?", 0)
        for t, topic, message in sorted(bag.messages, key=lambda entry: entry[0]):
            name, arrival = message.__msgtype__, round((START + t) * 1e9)
            if topic not in channels:
                schema = writer.register_schema(name, "", b"")
                channels[topic] = writer.register_channel(topic, encoding, schema)
            writer.add_message(channels[topic], arrival, bytes(serialize(message, name)), arrival)
        if closed:
            writer.finish()
    return path


def unclosed(path):
    """As `rosbag record` leaves a bag when killed: no index, and its last chunk's size not set."""
    data = bytearray(path.read_bytes())
    field = data.index(b"index_pos=") + 10
    data[field : field + 8] = bytes(8)
    chunk = data.index(b"size=", 4096) + 5
    (size,) = struct.unpack_from("<I", data, chunk)
    length = data.index(struct.pack("<I", size), chunk + 4)
    data[chunk : chunk + 4] = data[length : length + 4] = bytes(4)
    path.write_bytes(data[: length + 4 + size - 10])
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"use_chunking": False},
        {"compression": CompressionType.LZ4, "chunk_size": 2000},
        {"use_statistics": False, "repeat_channels": False, "repeat_schemas": False},
    ],
)
@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_mcap_however_it_was_written(tmp_path, kind, options):
    run = read_run(write_mcap(tmp_path / "run.mcap", drive(kind), **options))
    assert_right(run)
    assert not run.notes


@pytest.mark.parametrize("options", [{"use_chunking": False}, {"chunk_size": 2000}])
def test_a_killed_mcap_is_read_as_far_as_it_goes(tmp_path, options):
    path = write_mcap(tmp_path / "run_0.mcap", drive("mcap"), closed=False, **options)
    os.truncate(path, path.stat().st_size - 30)
    run = read_run(tmp_path)
    assert_right(run)
    assert "did not close" in run.notes[0]


def test_a_flipped_byte_is_damage(tmp_path):
    path = write_mcap(tmp_path / "run.mcap", drive("mcap"), compression=CompressionType.NONE)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 255
    path.write_bytes(data)
    with pytest.raises(ValueError, match="run.mcap is truncated or damaged"):
        read_run(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_random_damage_gives_a_run_or_a_value_error(tmp_path, kind):
    path, rng = drive(kind).save(tmp_path / f"run.{kind}"), np.random.default_rng(0)
    sound, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(15):
        data = sound.copy()
        data[rng.integers(len(data), size=20)] = rng.integers(256, size=20)
        path.write_bytes(data.tobytes())
        refused += 1
        with suppress(ValueError):
            assert len(read_run(path)) <= 40
            refused -= 1
    assert refused


def test_ros1_bags_that_are_active_or_have_a_topic_with_no_definition(tmp_path):
    path = drive().save(tmp_path / "a.bag.active")
    assert_right(read_run(path))
    assert_right(read_run(unclosed(path)))
    with rosbag1.Reader(drive().save(tmp_path / "b.bag")) as old:
        with rosbag1.Writer(tmp_path / "c.bag") as new:
            new.write(new.add_connection("/odd", "a/msg/B", msgdef="", md5sum="*"), 1, b"?")
            copies = {
                c.id: new.add_connection(c.topic, c.msgtype, typestore=ROS1)
                for c in old.connections
            }
            for connection, arrival, data in old.messages():
                new.write(copies[connection.id], arrival, data)
    assert_right(read_run(tmp_path / "c.bag"))


def test_messages_in_a_write_ahead_log_are_read_and_left_there(tmp_path):
    live = drive("db3").save(tmp_path / "live/run_0.db3")
    with closing(sqlite3.connect(live)) as database:
        late = database.execute("SELECT * FROM messages WHERE id > 100").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 100; PRAGMA journal_mode=WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late)
        database.commit()
        shutil.copytree(live.parent, tmp_path / "killed")
    before = contents(tmp_path)
    assert_right(read_run(tmp_path / "killed"))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["mcap", "db3"])
def test_a_split_and_compressed_folder_after_a_crash(tmp_path, kind):
    first = drive(kind).between(0, 4).save(tmp_path / f"run_0.{kind}")
    first.with_suffix(f".{kind}.zstd").write_bytes(zstandard.compress(first.read_bytes()))
    first.unlink()
    drive(kind).between(4, 9).save(tmp_path / f"run_1.{kind}")
    (tmp_path / f"run_1.{kind}.zstd").write_bytes(b"\x28\xb5")
    (tmp_path / f"run_2.{kind}").touch()
    assert_right(read_run(tmp_path))
    listing = ", ".join(f"run_{index}.{kind}" for index in range(4))
    (tmp_path / "metadata.yaml").write_text(f"rosbag2_bagfile_information: [{listing}]")
    with pytest.raises(ValueError, match="lists is missing"):
        read_run(tmp_path)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path))
    drive().save(tmp_path / "exploration/wander.bag")
    return tmp_path


@pytest.mark.parametrize(
    "kind, names",
    [
        ("bag", ["demo_0.bag", "demo_1.bag.active"]),
        ("bag", ["2024-05-01-10-00-00_0.bag", "2024-05-01-10-00-04_1.bag"]),
        ("bag", ["take/demo_9.bag", "take/demo_10.bag"]),
        ("mcap", ["demo_0.mcap", "demo_1.mcap"]),
    ],
)
def test_the_parts_of_a_split_recording_are_one_run(data, kind, names):
    for name, span in zip(names, [(0, 4), (4, 9)], strict=True):
        drive(kind).between(*span).save(data / "expert/mug" / name)
    (run,) = cached_dataset(data, None).expert["mug"]
    assert_right(run)
    assert len(run.segments()) == 1 and "2 parts" in run.notes[0]


def test_numbered_runs_are_not_parts_and_a_missing_part_is_named(data):
    for index in range(2):
        late = Bag("bag").camera(stamp=lambda t, i=index: START + 20 * i + t)
        late.poses(stamp=lambda t, i=index: START + 20 * i + t)
        late.save(data / f"expert/mug/demo_{index}.bag", arrival=START + 20 * index)
        drive().save(data / f".bin/a_2024-05-01-10-00-0{index}_{2 * index}.bag")
    assert len(read_dataset(data, 4).expert["mug"]) == 2
    (data / ".bin").rename(data / "expert/bin")
    with pytest.raises(ValueError, match="part of a split recording is missing"):
        read_dataset(data, 4)


@pytest.mark.parametrize("name", ["wander.orig.bag", "wander.bag.orig.active", "wander.bag.zip"])
def test_a_backup_is_left_out_with_a_note(data, name):
    drive().save(data / "exploration" / name)
    (run,) = cached_dataset(data, 4).exploration
    assert name in run.notes[0]


@pytest.mark.parametrize("name", ["exploration/wander (1).bag", "held_out/exploration/cut.bag"])
def test_any_other_copy_is_refused(data, name):
    drive().between(2, 6).save(data / name)
    with pytest.raises(ValueError, match="same recording"):
        read_dataset(data, 4)


def test_an_unfinished_demonstration_must_end_at_rest(data):
    unclosed(drive().save(data / "expert/mug/a.bag.active"))
    with pytest.raises(ValueError, match="still driving"):
        read_dataset(data, 4)
    arrived = Bag("bag").camera().poses(pose=lambda t: truth(min(t, 7)))
    unclosed(arrived.save(data / "expert/mug/a.bag.active"))
    assert len(read_dataset(data, 4).expert["mug"]) == 1


def test_folder_names_as_people_type_them(data):
    run = read_run(data / "exploration/wander.bag")
    write_run(data / "Expert" / unicodedata.normalize("NFD", "café") / "a", run.cut(0, 20))
    write_run(data / "held-out/EXPERT/café/b", run.cut(20, 40))
    write_run(data / "drives/saved", run)
    found = read_dataset(data, 4)
    assert (found.targets, found.held_out) == (("caf\xe9",), {"caf\xe9": 1})
    (data / "heldout").mkdir()
    with pytest.raises(ValueError, match="spelled two ways"):
        read_dataset(data, 4)


@pytest.mark.parametrize(
    "name",
    [
        "exploration/monday.zip",
        "exploration/wander2.zip",
        "exploration/monday.mp4",
        "exploration/monday.bag.part",
        "exploration/monday.csv",
        "expert/mug.bag",
        "monday.mcap",
        "demos/mug/a/poses.csv",
        "held_out/a.bag",
    ],
)
def test_nothing_that_looks_like_a_run_is_passed_over(data, name):
    (data / name).parent.mkdir(parents=True, exist_ok=True)
    (data / name).write_text("image,x,y,yaw")
    with pytest.raises(ValueError, match="looks like a recording, but would not be read"):
        read_dataset(data, 4)
