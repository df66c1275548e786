"""Frames gathered one at a time, so that a long recording is never in memory at full size."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from futreg_keras.data.images import crop_resize, resize, whole_shape
from futreg_keras.data.ros_images import eight_bits, file_samples
from futreg_keras.data.run import Run

MAX_FRAMES = 1_000_000
MAX_BYTES = 8 * 10**9
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
Size = int | Literal["whole"] | None


class FrameStack:
    """Room for `count` frames of one camera, each resized as it is added."""

    def __init__(self, count: int, size: Size) -> None:
        check_count(count)
        self.count, self.size = count, size
        self.frames = np.zeros((0, 0, 0, 3), np.uint8)
        self.recorded_shape: tuple[int, ...] = ()
        self.bits: list[int] = []
        self.notes: tuple[str, ...] = ()
        # From twice the size that is kept, a JPEG resizes as the full frames of a drive do.
        self.shortest_side = size and 2 * (whole_shape(4 / 3)[0] if size == "whole" else size)

    def add(self, samples: np.ndarray) -> None:
        frame, bits = eight_bits(samples)
        if not self.bits:
            self.recorded_shape = frame.shape
            height, width, _ = self._resized(frame).shape
            if self.count * height * width * 3 > MAX_BYTES:
                raise ValueError(
                    f"{self.count:,} frames of {width}x{height} are past the limit of "
                    f"{MAX_BYTES / 1e9:g} GB a run; pass a small `size=`, such as 64"
                )
            self.frames = np.empty((self.count, height, width, 3), np.uint8)
        if frame.shape != self.recorded_shape:
            raise ValueError("this image is not of the same size as the run's first")
        self.frames[len(self.bits)] = self._resized(frame)
        self.bits.append(bits)

    @property
    def aspect(self) -> float:
        return self.recorded_shape[1] / self.recorded_shape[0]

    def _resized(self, frame: np.ndarray) -> np.ndarray:
        if self.size == "whole":
            return resize(frame, whole_shape(self.aspect))
        return crop_resize(frame, self.size) if self.size else frame

    def finish(self) -> np.ndarray:
        """The frames, with those of 16-bit samples on the scale of the run's brightest."""
        most = max(self.bits)
        for frame, bits in zip(self.frames, self.bits, strict=True):
            if 8 < bits < most:
                frame >>= most - bits
        if 8 < most < 16:
            self.notes = (f"the 16-bit samples hold {most}-bit values, and were scaled as such",)
        return self.frames


def check_count(count: int) -> None:
    if not count:
        raise ValueError("there are no frames")
    if count > MAX_FRAMES:
        raise ValueError(f"there are more frames than the limit of {MAX_FRAMES:,} a run")


def run_of_images(
    paths: Sequence[Path], size: Size, poses: np.ndarray, notes: Sequence[str] = (), **rest: Any
) -> Run:
    stack = FrameStack(len(paths), size)
    for path in paths:
        if not path.is_file():
            raise ValueError(f"the image {path} is missing")
    for path in paths:
        try:
            stack.add(file_samples(path, stack.shortest_side))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    frames, camera = stack.finish(), {"aspect": stack.aspect}
    return Run(frames, poses, notes=(*notes, *stack.notes), camera=camera, **rest)


def numbered_images(folder: Path, prefix: str, digits: int, count: int) -> list[Path]:
    """`<prefix>0.jpg`, `<prefix>1.jpg`, ... in order: one for each of `count` poses."""
    numbered = sorted(
        (int(match[1]), path)
        for path in folder.iterdir()
        if (match := re.fullmatch(rf"{prefix}(\d+)", path.stem))
        and path.suffix.lower() in IMAGE_SUFFIXES
    )
    for expected, (number, path) in enumerate(numbered):
        if number < expected:
            raise ValueError(f"{path} and {numbered[expected - 1][1].name} have the same number")
        if number > expected:
            raise ValueError(f"the image {prefix}{expected:0{digits}d}{path.suffix} is missing")
    if len(numbered) != count:
        raise ValueError(f"there are {count} poses, but {len(numbered)} images in {folder}")
    return [path for _, path in numbered]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts "run2" before "run10"."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
