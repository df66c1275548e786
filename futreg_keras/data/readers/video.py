"""The frames of compressed video, in a bag's messages or in a file."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from futreg_keras.data.ros_images import check_size, format_of

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
# By what a message may call its codec: "h264", "libx264" or "hevc_nvenc;yuv420p", say.
DECODERS = {r"[hx]\.?264": "h264", r"[hx]\.?265|hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
UNDECODED = "with no key frame to decode from"


def decoder_of(message: Any) -> str | None:
    """FFmpeg's name for the codec of a message of video; None for a picture by itself."""
    name = format_of(message).lower()
    return next((DECODERS[key] for key in DECODERS if re.search(key, name)), None)


def packet_frames(decoder: str, packets: Iterable[Any]) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame that the messages give whole, in the order shown, with its message's number."""
    codec: Any = av.CodecContext.create(decoder, "r")
    serials, is_whole = [], False

    def decoded() -> Iterator[av.VideoFrame]:
        nonlocal is_whole
        for number, message in enumerate(packets):
            serials.append(getattr(message, "pts", 0))
            packet = av.Packet(bytes(message.data))
            packet.pts = number
            try:
                yield from codec.decode(packet) if packet.size else ()  # An empty one would end it.
            except av.InvalidDataError:  # As before the first key frame.
                is_whole = False
        yield from codec.decode(None)

    last, are_counted = -np.inf, False
    for frame in decoded():
        # After a lost message, H.264 paints on the wrong picture, and says nothing of it.
        step, last = serials[frame.pts] - last, serials[frame.pts]
        are_counted |= step == 1
        is_whole = frame.key_frame or (is_whole and not (are_counted and step > 1))
        if is_whole := is_whole and not frame.is_corrupt:
            yield frame.pts, _samples(frame)


def videos_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in VIDEO_SUFFIXES)


def count_frames(file: Path) -> int:
    """How many frames it holds at most, without decoding them."""
    return sum(packet.size > 0 for packet in _read(file, "demux"))


def file_frames(file: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each upright frame, with its time in seconds."""
    for frame in _read(file, "decode"):
        if frame.is_corrupt:
            raise ValueError(f"the video {file.name} is damaged at {frame.time:.1f} s")
        yield frame.time, np.rot90(_samples(frame), frame.rotation // 90)


def _read(file: Path, how: str) -> Iterator[Any]:
    try:
        with av.open(file.absolute()) as container:
            yield from getattr(container, how)(video=0)
    except (av.FFmpegError, IndexError) as error:
        raise ValueError(f"the video {file.name} is truncated or damaged ({error})") from error


def _samples(frame: av.VideoFrame) -> np.ndarray:
    check_size(frame.height, frame.width)
    return frame.to_ndarray(format="rgb24")
