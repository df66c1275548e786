"""Frames gathered one at a time, so that a long recording is never in memory at full size."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from futreg_keras.body import Lens
from futreg_keras.data.clock import synchronised
from futreg_keras.data.images import crop_resize, resize, whole_shape
from futreg_keras.data.lens import straighten
from futreg_keras.data.readers.camera_info import Calibration, optics
from futreg_keras.data.readers.mounting import Aim
from futreg_keras.data.readers.plausibility import check_plausible
from futreg_keras.data.ros_images import eight_bits, file_samples
from futreg_keras.data.run import Run

MAX_FRAMES = 1_000_000
MAX_BYTES = 8 * 10**9
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_ASKEW = 3  # degrees of yaw or roll that may stay in the frames
Size = int | Literal["whole"] | None


class FrameStack:
    """Room for up to `count` frames of one camera, each straightened and resized as it is added."""

    def __init__(
        self, count: int, size: Size, calibration: Calibration | None, aim: Aim | None = None
    ) -> None:
        check_count(count)
        self.count, self.size, self.calibration, self.aim = count, size, calibration, aim or Aim()
        self.frames = np.zeros((0, 0, 0, 3), np.uint8)
        self.decoded_shape: tuple[int, ...] = ()
        self.bits: list[int] = []
        self.camera: dict[str, Any] = {}
        self.lens: Lens | None = None
        self.notes: list[str] = []
        # From twice the size that is kept, a JPEG resizes as the full frames of a drive do.
        self.shortest_side = size and 2 * (whole_shape(4 / 3)[0] if size == "whole" else size)

    def add(self, samples: np.ndarray | Callable[[int | None], np.ndarray]) -> None:
        """The samples, or a function that decodes them to no less than a shortest side."""

        def upright(side: int | None) -> tuple[np.ndarray, int]:
            recorded = samples(side) if callable(samples) else samples
            return eight_bits(np.rot90(recorded, -self.aim.quarter_turns))

        frame, bits = upright(self.shortest_side)
        if not self.bits:
            self.decoded_shape = frame.shape
            self._begin(upright(None)[0])
        if frame.shape != self.decoded_shape:
            raise ValueError("this image is not of the same size as the run's first")
        self.frames[len(self.bits)] = self._resized(straighten(frame, self.lens))
        self.bits.append(bits)

    def _begin(self, first: np.ndarray) -> None:
        aim = self.aim
        if self.calibration:
            found = optics(self.calibration, first.shape, aim.rotation, aim.quarter_turns)
            self.camera, self.notes = found
        if not self.camera and aim.askew > MAX_ASKEW:
            raise ValueError(
                f"the camera is mounted {aim.askew:.0f} degrees askew, and only its calibration "
                "can take that out. Record its camera_info, or give a camera_info.yaml"
            )
        self.lens = Lens(**self.camera["lens"]) if "lens" in self.camera else None
        self.camera["aspect"] = first.shape[1] / first.shape[0]
        height, width, _ = self._resized(first).shape
        if self.count * height * width * 3 > MAX_BYTES:
            raise ValueError(
                f"{self.count:,} frames of {width}x{height} are past the limit of "
                f"{MAX_BYTES / 1e9:g} GB a run; pass a small `size=`, such as 64"
            )
        self.frames = np.empty((self.count, height, width, 3), np.uint8)

    def _resized(self, frame: np.ndarray) -> np.ndarray:
        if self.size == "whole":
            return resize(frame, whole_shape(self.camera["aspect"]))
        return crop_resize(frame, self.size) if self.size else frame

    def finish(self) -> np.ndarray:
        """The frames, with those of 16-bit samples on the scale of the run's brightest."""
        check_count(len(self.bits))
        frames, most = self.frames[: len(self.bits)], max(self.bits)
        for frame, bits in zip(frames, self.bits, strict=True):
            if 8 < bits < most:
                frame >>= most - bits
        if 8 < most < 16:
            self.notes.append(f"the 16-bit samples hold {most}-bit values, and were scaled as such")
        return frames


def check_count(count: int) -> None:
    if not count:
        raise ValueError("there are no frames")
    if count > MAX_FRAMES:
        raise ValueError(f"there are more frames than the limit of {MAX_FRAMES:,} a run")


def run_of_images(
    paths: Sequence[Path],
    size: Size,
    calibration: Calibration | None,
    poses: np.ndarray,
    notes: Sequence[str] = (),
    **rest: Any,
) -> Run:
    stack = FrameStack(len(paths), size, calibration)
    for path in paths:
        if not path.is_file():
            raise ValueError(f"the image {path} is missing")
    for path in paths:
        try:
            stack.add(partial(file_samples, path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    return paired_run(stack, poses, notes, **rest)


def paired_run(stack: FrameStack, poses: np.ndarray, notes: Sequence[str], **rest: Any) -> Run:
    """A run of frames that came with a pose each. `rest` are further fields of it."""
    run = Run(stack.finish(), poses, notes=(*notes, *stack.notes), camera=stack.camera, **rest)
    check_plausible(run.poses, run.times)
    return synchronised(run)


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
