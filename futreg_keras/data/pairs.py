"""Pairs of frames one action apart, chosen by distance and angle so that any frame rate works."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from futreg_keras.body import Robot
from futreg_keras.data.continuity import places
from futreg_keras.data.mapped import JoinedFrames
from futreg_keras.data.run import Run
from futreg_keras.poses import relative

STOP = 4  # A place with over this many times the usual number of frames is a stop.


def frame_ahead(poses: np.ndarray, distance: float, turn: float = np.inf) -> np.ndarray:
    """For each pose, the fractional index at which the robot has first gone `distance` metres or
    turned `turn` radians from it; NaN where the run ends before that."""
    track = np.column_stack([poses[:, :2] / distance, np.unwrap(poses[:, 2]) / turn])

    def progress(moved: np.ndarray) -> np.ndarray:
        return np.maximum(np.hypot(moved[:, 0], moved[:, 1]), np.abs(moved[:, 2]))

    # Whole blocks of frames are passed by their bounding boxes, so that a long stop is cheap.
    last_short = np.arange(len(poses))
    for block in 4096, 256, 16, 1:
        window = dict(size=block, axis=0, origin=(block - 1) // 2)  # It ends at its own frame.
        low, high = minimum_filter1d(track, **window), maximum_filter1d(track, **window)
        rows = np.arange(len(poses))
        while len(rows := rows[last_short[rows] + block < len(poses)]):
            end = last_short[rows] + block
            rows = rows[progress(np.maximum(high[end] - track[rows], track[rows] - low[end])) < 1]
            last_short[rows] += block
    ahead, rows = np.full(len(poses), np.nan), last_short < len(poses) - 1
    short, past = (progress(track[last_short[rows] + step] - track[rows]) for step in (0, 1))
    ahead[rows] = last_short[rows] + (1 - short) / (past - short)
    return ahead


def without_stops(poses: np.ndarray) -> np.ndarray:
    """The indices of the frames to learn from, so that a stop weighs as one place.

    Of a stop, only as many frames are kept as a place usually has: its last ones.
    """
    starts = places(poses)
    ends = np.append(starts, len(poses))[1:]
    counts = ends - starts
    usual = np.quantile(np.append(counts, 1), 0.5, method="lower")
    kept = np.where(counts > STOP * usual, usual, counts)
    return np.flatnonzero(np.arange(len(poses)) >= np.repeat(ends - kept, counts))


@dataclass(frozen=True, eq=False)
class Pairs:
    """`actions[i]` took the robot from `frames[first[i]]` to `frames[second[i]]`."""

    frames: np.ndarray | JoinedFrames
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


def make_pairs(runs: Sequence[Run], robot: Robot, sizes: Sequence[float] = (1.0,)) -> Pairs:
    """Each frame with the one nearest to a step later, for steps of each of `sizes` times the
    robot's largest. No pair crosses a gap or an odometry reset, and a stop weighs as one place."""
    ends, start = [np.empty((2, 0), int)], 0
    for run in runs:
        for segment in run.segments():
            poses = run.poses[segment]
            starts = without_stops(poses)
            for size in sizes:
                ahead = frame_ahead(poses, size * robot.max_step, size * robot.max_radians)
                first = starts[np.isfinite(ahead[starts])]
                second = np.maximum(np.rint(ahead[first]).astype(int), first + 1)
                ends.append(np.stack([first, second]) + start + segment.start)
        start += len(run)
    first, second = np.concatenate(ends, axis=1)
    if not len(first):
        raise ValueError(
            f"The robot never moves {robot.max_step:g} m or turns {robot.max_turn:g} degrees in "
            f"{[run.name for run in runs]}, so there is no pair of frames one step apart. "
            "Record longer runs."
        )
    poses = np.concatenate([run.poses for run in runs])
    frames = JoinedFrames([run.frames for run in runs])
    return Pairs(frames, first, second, relative(poses[first], poses[second]))
