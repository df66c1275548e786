"""Frames gathered one at a time, so that a long recording is never in memory at full size."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from futreg_keras.data.images import crop_resize, resize, whole_shape
from futreg_keras.data.ros_images import decode_file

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
        self.filled = 0

    def add(self, frame: np.ndarray) -> None:
        if not self.filled:
            self.recorded_shape = frame.shape
            height, width, _ = self._resized(frame).shape
            if self.count * height * width * 3 > MAX_BYTES:
                raise ValueError(
                    f"{self.count:,} frames of {width}x{height} are past the limit of "
                    f"{MAX_BYTES / 1e9:g} GB a run; pass a small `size=`, such as 64"
                )
            self.frames = np.empty((self.count, height, width, 3), np.uint8)
        if frame.shape != self.recorded_shape:
            raise ValueError(
                f"this image is {frame.shape[1]}x{frame.shape[0]}, but the run's first is "
                f"{self.recorded_shape[1]}x{self.recorded_shape[0]}"
            )
        self.frames[self.filled] = self._resized(frame)
        self.filled += 1

    @property
    def aspect(self) -> float:
        return self.recorded_shape[1] / self.recorded_shape[0]

    def _resized(self, frame: np.ndarray) -> np.ndarray:
        if self.size == "whole":
            return resize(frame, whole_shape(self.aspect))
        return crop_resize(frame, self.size) if self.size else frame

    def keep(self, indices: Sequence[int]) -> np.ndarray:
        """The frames at these rising indices, moved in place, as a copy would double the memory."""
        for target, source in enumerate(indices):
            self.frames[target] = self.frames[source]
        return self.frames[: len(indices)]


def check_count(count: int) -> None:
    if not count:
        raise ValueError("there are no frames")
    if count > MAX_FRAMES:
        raise ValueError(f"there are more frames than the limit of {MAX_FRAMES:,} a run")


def load_images(paths: Sequence[Path], size: Size) -> dict[str, Any]:
    """The `frames` and `camera` of a run."""
    stack = FrameStack(len(paths), size)
    for path in paths:
        if not path.is_file():
            raise ValueError(f"the image {path} is missing")
    for path in paths:
        try:
            stack.add(decode_file(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    return dict(frames=stack.frames, camera={"aspect": stack.aspect})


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
