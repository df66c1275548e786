"""One recording of a robot, simulated or real."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from futreg_keras.data.continuity import find_breaks
from futreg_keras.data.mapped import release


@dataclass(frozen=True, eq=False)
class Run:
    """Frames uint8 [T, H, W, 3] in RGB, poses [T, 3] and, when known, times [T] in seconds.

    `dropped` counts the recording's other frames by why they were left out, and `notes` says what
    else its reader had to decide. `breaks` lists frames that the reader knows to start a new
    segment, as it may have seen more than these poses show. `camera` is what the recording says
    of its camera, under `Robot`'s names.
    """

    frames: np.ndarray
    poses: np.ndarray
    times: np.ndarray | None = None
    name: str = ""
    dropped: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    breaks: tuple[int, ...] = ()
    camera: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        frames, poses = np.asarray(self.frames), np.asarray(self.poses, float)
        times = None if self.times is None else np.asarray(self.times, float)
        where = f"Run {self.name!r}" if self.name else "Run"
        if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
            raise ValueError(
                f"{where}: `frames` must be a non-empty RGB uint8 array [T, height, width, 3]. "
                f"Received: dtype={frames.dtype}, shape={frames.shape}"
            )
        count = len(frames)
        for label, values, shape in ("poses", poses, (count, 3)), ("times", times, (count,)):
            if values is None:
                continue
            if values.shape != shape:
                raise ValueError(
                    f"{where}: {count} frames need `{label}` of shape {shape}. "
                    f"Received: shape={values.shape}"
                )
            if len(bad := np.argwhere(~np.isfinite(values))):
                raise ValueError(f"{where}: `{label}` is NaN or infinite at frame {bad[0, 0]}.")
        if times is not None and len(back := np.flatnonzero(np.diff(times) < 0)):
            raise ValueError(f"{where}: `times` runs backwards at frame {back[0] + 1}.")
        if not all(0 < index < count for index in self.breaks):
            raise ValueError(
                f"{where}: `breaks` must be in 1..{count - 1}. Received: {self.breaks}"
            )
        notes, breaks = tuple(self.notes), tuple(map(int, self.breaks))
        vars(self).update(frames=frames, poses=poses, times=times, notes=notes, breaks=breaks)

    def __len__(self) -> int:
        return len(self.poses)

    def __repr__(self) -> str:
        count, height, width, _ = self.frames.shape
        return f"Run({self.name!r}, {count} frames of {width}x{height})"

    @property
    def details(self) -> dict[str, Any]:
        """The fields that are not arrays."""
        return {key: getattr(self, key) for key in ("name", "dropped", "notes", "breaks", "camera")}

    @cached_property
    def frame_hashes(self) -> np.ndarray:
        """Eight bytes a frame. They are stored and cut with the run, so none is made twice."""
        hashes = [hashlib.sha256(frame.tobytes()).digest()[:8] for frame in self.frames]
        release(self.frames)
        return np.frombuffer(b"".join(hashes), np.uint64)

    @property
    def digest(self) -> str:
        """A hash of the frames, poses, times and breaks."""
        total = hashlib.sha256(repr((self.frames.shape, self.breaks)).encode())
        for array in self.frame_hashes, self.poses, self.times:
            total.update(b"" if array is None else array.tobytes())
        return total.hexdigest()[:20]

    def segments(self) -> list[slice]:
        """The stretches with no gap or odometry reset in them. Every frame is in exactly one."""
        found = find_breaks(self.poses, self.times).tolist()
        edges = sorted({0, *found, *self.breaks, len(self)})
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def metres(self) -> float:
        """The distance driven within segments."""
        steps = (np.diff(self.poses[segment, :2], axis=0) for segment in self.segments())
        return float(sum(np.hypot(*step.T).sum() for step in steps))

    def cut(self, start: int, stop: int) -> "Run":
        """Frames `start` to `stop`, as a slice counts them, sharing this run's memory."""
        start, stop, _ = slice(start, stop).indices(len(self))
        starts = [segment.start for segment in self.segments()]
        part = replace(
            self,
            frames=self.frames[start:stop],
            poses=self.poses[start:stop],
            times=None if self.times is None else self.times[start:stop],
            name=f"{self.name}[{start}:{stop}]",
            dropped={},
            breaks=tuple(index - start for index in starts if start < index < stop),
        )
        vars(part)["frame_hashes"] = self.frame_hashes[start:stop]
        return part
