"""Pairs of frames one action apart, chosen by distance and angle so that any frame rate works."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from futreg_keras.data.run import Run
from futreg_keras.poses import MAX_DISTANCE, MAX_TURN, relative


def frame_ahead(poses: np.ndarray, distance: float, turn: float = np.inf) -> np.ndarray:
    """For each pose, the fractional index at which the robot has first gone `distance` metres or
    turned `turn` radians from it; NaN where the run ends before that."""
    ahead, before = np.full(len(poses), np.nan), np.zeros(len(poses))
    waiting = np.arange(len(poses))
    for offset in range(1, len(poses)):
        if not len(waiting := waiting[waiting + offset < len(poses)]):
            break
        moved = relative(poses[waiting], poses[waiting + offset])
        progress = np.maximum(np.hypot(*moved[:, :2].T) / distance, np.abs(moved[:, 2]) / turn)
        there = progress >= 1
        done = waiting[there]
        ahead[done] = done + offset - (progress[there] - 1) / (progress[there] - before[done])
        before[waiting] = progress
        waiting = waiting[~there]
    return ahead


@dataclass(frozen=True, eq=False)
class Pairs:
    """`actions[i]` took the robot from `frames[first[i]]` to `frames[second[i]]`."""

    frames: np.ndarray
    first: np.ndarray
    second: np.ndarray
    actions: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frames, the actions and the future frames of `rows`, as float32 in 0..1."""
        frame, future = (to_float(self.frames[end[rows]]) for end in (self.first, self.second))
        return frame, self.actions[rows].astype(np.float32), future


def to_float(frames: np.ndarray) -> np.ndarray:
    return np.multiply(frames, np.float32(1 / 255), dtype=np.float32)


def to_bytes(frames: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(frames, 0, 1) * 255).astype(np.uint8)


def make_pairs(runs: Sequence[Run], sizes: Sequence[float] = (1.0,)) -> Pairs:
    """Each frame with the one nearest to a step later, for steps of each of `sizes` times the
    largest (0.3 m or 30 degrees). No pair crosses a gap or an odometry reset."""
    ends, start = [np.empty((2, 0), int)], 0
    for run in runs:
        for segment in run.segments():
            for size in sizes:
                ahead = frame_ahead(run.poses[segment], size * MAX_DISTANCE, size * MAX_TURN)
                first = np.flatnonzero(np.isfinite(ahead))
                second = np.maximum(np.rint(ahead[first]).astype(int), first + 1)
                ends.append(np.stack([first, second]) + start + segment.start)
        start += len(run)
    first, second = np.concatenate(ends, axis=1)
    if not len(first):
        raise ValueError(
            f"The robot never moves 0.3 m or turns 30 degrees in {[run.name for run in runs]}, "
            "so there is no pair of frames one step apart. Record longer runs."
        )
    poses = np.concatenate([run.poses for run in runs])
    frames = np.concatenate([run.frames for run in runs])
    return Pairs(frames, first, second, relative(poses[first], poses[second]))
