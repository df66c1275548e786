"""The messages in ROS 1, MCAP and SQLite bag files.

Each file is read from its start, with no index and none of its own message definitions. So a crash
loses only what was never written, and a topic that is not used cannot get in the way.
"""

import io
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import zstandard
from mcap import records
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2
from rosbags.rosbag1.reader import Header, RecordType, decompressors, read_bytes, read_uint32
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

BAG_NAME = re.compile(r"(.*)\.(bag|mcap|db3)(\.orig)?(\.active|\.zstd)?", re.IGNORECASE)
# `rosbag record` gives each part of a split recording its own date, and then its number.
PART_NAME = re.compile(r"(.*?)(\d{4}(?:-\d\d){5}_)?(\d+)")
LONGEST_SEAM = 1.0  # seconds between two parts of one recording
ROS1, MCAP, ZSTD = b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n", b"\x28\xb5\x2f\xfd"
FFMPEG, FOXGLOVE = "ffmpeg_image_transport_msgs/FFMPEGPacket", "foxglove_msgs/CompressedVideo"
# The types that are read and that ROS itself does not ship.
ROS1_TYPES = {
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    FFMPEG: "Header header, uint8[] data, int32 img_width, int32 img_height, string encoding",
    FOXGLOVE: "time timestamp, string frame_id, uint8[] data, string format",
}
ROS2_TYPES = {
    FFMPEG: "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, "
    "uint8 flags, bool is_bigendian, uint8[] data",
    FOXGLOVE: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
}


class Message(NamedTuple):
    topic: str
    type: str  # without its package's "/msg"
    arrival: int  # nanoseconds
    data: bytes
    is_ros1: bool

    def parse(self) -> Any:
        store = _types(self.is_ros1)
        name = self.type.replace("tf/tf", "tf2_msgs/TF").replace("/", "/msg/")
        try:
            if self.is_ros1:
                return store.deserialize_ros1(self.data, name)
            packed = self.data.startswith(ZSTD)
            return store.deserialize_cdr(
                zstandard.decompress(self.data) if packed else self.data, name
            )
        except Exception as error:  # The parsers and the decompressor raise errors of their own.
            raise ValueError(f"a message on {self.topic} is damaged ({error})") from error


@cache
def _types(is_ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    for name, fields in (ROS1_TYPES if is_ros1 else ROS2_TYPES).items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), name.replace("/", "/msg/")))
    return store


def is_bag(path: Path) -> bool:
    return bool(BAG_NAME.fullmatch(path.name)) and path.is_file()


def is_backup(bag: Path) -> bool:
    """Whether `rosbag reindex` or a compressor left this beside the file that is to be read."""
    name = bag.name.replace(".orig.", ".").removesuffix(".zstd")
    originals = {name, name.removesuffix(".active")} if name != bag.name else set()
    return any(bag.with_name(original).is_file() for original in originals)


def is_finished(file: Path) -> bool:
    """Whether the recorder closed the file, as far as the file shows."""
    with open(file, "rb") as stream:
        start = stream.read(4096)
        stream.seek(max(file.stat().st_size - len(MCAP), 0))
        if start.startswith(MCAP):
            return stream.read() == MCAP
    return any(start) and b"index_pos=" + bytes(8) not in start and not _logs(file)


def messages(files: Sequence[Path]) -> Iterator[Message]:
    """The messages of each file in turn. One that was never closed is read as far as it goes."""
    for file in files:
        finished = is_finished(file)
        try:
            yield from _read(file)
        except Exception as error:  # As in `parse`.
            if isinstance(error, OSError) and error.errno:  # The disk's fault, not the bag's.
                raise
            if finished or isinstance(error, sqlite3.Error):
                raise ValueError(
                    f"{file.name} is truncated or damaged ({error}). Copy it again; failing that, "
                    "`rosbag reindex`, `mcap recover` or sqlite3's `.recover` may mend a copy"
                ) from error


def recordings(bags: Sequence[Path]) -> list[list[Path]]:
    """Bag files in natural order, with the parts of each split recording together."""
    found: list[list[Path]] = []
    span = cache(_span)

    def continues(*pair: Path) -> bool:
        first, second = (PART_NAME.fullmatch(BAG_NAME.sub(r"\1", bag.name)) for bag in pair)
        if not first or not second or first[1] != second[1]:
            return False
        if first[2] and second[2] and (step := int(second[3]) - int(first[3])) > 0:
            if step > 1:
                raise ValueError(f"A part of a split recording is missing before {pair[1]}.")
            return True
        before, after = map(span, pair)
        return bool(before and (not after or abs(after[0] - before[1]) < LONGEST_SEAM * 1e9))

    for bag in bags:
        if found and continues(found[-1][-1], bag):
            found[-1].append(bag)
        else:
            found.append([bag])
    return found


def _span(file: Path) -> tuple[int, int] | None:
    """The first and last arrival: from the index, which is quick, if there is one to trust."""
    if is_finished(file):
        reader = rosbag1.Reader if file.suffix == ".bag" else rosbag2.Reader
        with suppress(Exception), reader(file) as bag:
            return (bag.start_time, bag.end_time) if bag.message_count else None
    arrivals = [message.arrival for message in messages([file])]
    return (min(arrivals), max(arrivals)) if arrivals else None


def _logs(file: Path) -> list[Path]:
    """What a killed recorder leaves beside a database, with its last messages."""
    logs = (file.with_name(file.name + ending) for ending in ("-wal", "-journal"))
    return [log for log in logs if log.is_file() and log.stat().st_size]


def _read(file: Path) -> Iterator[Message]:
    with ExitStack() as stack:
        stream = stack.enter_context(open(file, "rb"))
        if (start := stream.peek()).startswith(ROS1):
            stream.seek(len(ROS1))
            yield from _read_ros1(stream, file.stat().st_size)
        elif start.startswith(MCAP):
            yield from _read_mcap(stream)
        elif start.startswith(ZSTD):
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "unpacked")
            with open(copy, "wb") as unpacked:
                zstandard.ZstdDecompressor().copy_stream(stream, unpacked)
            yield from _read(copy)
        elif logs := _logs(file):  # SQLite writes as it replays a log, so it gets a copy.
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
            copies = [shutil.copyfile(path, Path(scratch, path.name)) for path in (file, *logs)]
            yield from _read_sqlite(copies[0].as_uri())
        elif start.startswith(b"SQLite"):
            yield from _read_sqlite(f"{file.absolute().as_uri()}?immutable=1")
        else:
            raise ValueError("it does not begin as a ROS bag does")


def _read_ros1(stream: BinaryIO, size: int) -> Iterator[Message]:
    def unpack(source: BinaryIO, end: int) -> Iterator[tuple[Header, bytes]]:
        while source.tell() < end:
            header, data = Header.read(source), read_bytes(source, read_uint32(source))
            if header.get_uint8("op") != RecordType.CHUNK:
                yield header, data
            elif data:  # An unfinished chunk says that it is empty, and its records follow it.
                data = decompressors[header.get_string("compression")](data)
                yield from unpack(io.BytesIO(data), len(data))

    topics = {}
    for header, data in unpack(stream, size):
        if "index_pos" in header and header.get_uint64("index_pos") > size:
            raise ValueError("it ends before its index")
        if header.get_uint8("op") == RecordType.CONNECTION:
            fields = Header.read(io.BytesIO(len(data).to_bytes(4, "little") + data))
            topics[header["conn"]] = header.get_string("topic"), fields.get_string("type")
        elif header.get_uint8("op") == RecordType.MSGDATA:
            yield Message(*topics[header["conn"]], header.get_time("time"), data, True)


def _read_mcap(stream: BinaryIO) -> Iterator[Message]:
    exact: Any = SimpleNamespace(read=partial(read_bytes, stream))  # Half a message is none.
    types, channels = {0: "with no type"}, {}
    for record in StreamReader(exact, validate_crcs=True).records:
        if isinstance(record, records.Schema):
            types[record.id] = record.name.replace("/msg/", "/")
        elif isinstance(record, records.Channel):
            channels[record.id] = record
        elif isinstance(record, records.Message):
            channel = channels[record.channel_id]
            is_ros1 = channel.message_encoding == "ros1"
            name = types[channel.schema_id]
            yield Message(channel.topic, name, record.log_time, record.data, is_ros1)


def _read_sqlite(uri: str) -> Iterator[Message]:
    query = """SELECT name, replace(type, '/msg/', '/'), timestamp, data, 0
        FROM messages CROSS JOIN topics ON topics.id = topic_id ORDER BY messages.id"""
    with closing(sqlite3.connect(uri, uri=True)) as database:
        yield from map(Message._make, database.execute(query))
