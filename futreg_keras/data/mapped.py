"""Frames that stay on disk: mapped into memory, and let go of as soon as they have been read."""

import mmap
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

_OPEN_FILES = 10_240  # The most that macOS grants.


def map_frames(path: Path) -> np.ndarray:
    """The array in a `.npy` file, read-only."""
    if sys.platform != "win32":
        import resource

        # Each map holds its file open, and a usual limit of 256 or 1,024 is a few hundred runs.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _OPEN_FILES:
            wanted = min(_OPEN_FILES, hard) if hard > 0 else _OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return np.load(path, mmap_mode="r")


def mapping(frames: np.ndarray) -> mmap.mmap | None:
    """The read-only map that `frames` is a view of, if there is one."""
    while isinstance(frames.base, np.ndarray):
        frames = frames.base
    return (
        frames.base if isinstance(frames.base, mmap.mmap) and not frames.flags.writeable else None
    )


def release(frames: np.ndarray) -> None:
    """Hand back mapped pages, which count as this process's memory once they have been touched."""
    if (pages := mapping(frames)) is not None and sys.platform != "win32":
        pages.madvise(mmap.MADV_DONTNEED)


def take(frames: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`frames[rows]`, with no copy if the rows are one stretch, so that they can stay on disk."""
    return frames[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else frames[rows]


class JoinedFrames:
    """The frames of several runs, indexed as if they had been concatenated.

    An index is a number, a slice, a mask or an array of rows of any shape, and gives a copy.
    """

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        if len(shapes := {part.shape[1:] for part in parts}) != 1:
            raise ValueError(f"The runs' frames must have one shape. Received: {sorted(shapes)}")
        self.parts = list(parts)
        self.starts = np.cumsum([0, *map(len, parts)])
        self.shape = (int(self.starts[-1]), *shapes.pop())
        self._rows = np.arange(self.shape[0])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: ArrayLike | slice) -> np.ndarray:
        rows = self._rows[index if isinstance(index, slice) else np.asarray(index)]
        owners = np.searchsorted(self.starts, rows, "right") - 1
        frames = np.empty((*rows.shape, *self.shape[1:]), self.parts[0].dtype)
        for owner in np.unique(owners):
            own = owners == owner
            frames[own] = self.parts[owner][rows[own] - self.starts[owner]]
            release(self.parts[owner])
        return frames
