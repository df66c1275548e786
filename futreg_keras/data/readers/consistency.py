"""Refuse runs that are sound by themselves, but would mislead as part of a data set."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from futreg_keras.data.images import whole_shape
from futreg_keras.data.readers.bag import UNFINISHED
from futreg_keras.data.readers.camera_info import ASPECT_TOLERANCE
from futreg_keras.data.readers.plausibility import never_moves
from futreg_keras.data.run import Run

REST = 0.3  # seconds for which a robot has stood still, if it has arrived


def check_aspects(runs: Mapping[Path, Run], aspect: float, source: Path | str) -> None:
    for path, run in runs.items():
        fits = run.frames.shape[1:3] == whole_shape(aspect)
        if not fits or abs(run.camera["aspect"] / aspect - 1) > ASPECT_TOLERANCE:
            raise ValueError(
                f"The frames' aspect (width over height) is {run.camera['aspect']:.3f} in {path}, "
                f"but {aspect:.3f} in {source}. Whole frames must come from one camera in one "
                "mode, since each mode sees a different part of the room. Take the odd runs out."
            )


def check_distinct(runs: Mapping[Path, Run]) -> None:
    """A copy, even a trimmed one, would count twice or be scored against its own training."""
    owners: dict[tuple[int, bytes], Path] = {}
    sizes = {}
    for path, run in runs.items():
        times = np.zeros(len(run)) if run.times is None else run.times
        keys = set(zip(run.frame_hashes.tolist(), map(bytes, np.c_[run.poses, times]), strict=True))
        sizes[path] = len(keys)
        for other, shared in Counter(owners.setdefault(key, path) for key in keys).items():
            if other != path and shared > min(sizes[path], sizes[other]) / 2:
                raise ValueError(
                    f"{other} and {path} are the same recording, or one is a copy of a part of the "
                    "other. Take the duplicate out."
                )


def check_ending(demonstrations: Mapping[Path, Run]) -> None:
    """The last pose says where the target is, so it must not have been lost in a crash."""
    for path, run in demonstrations.items():
        if UNFINISHED in run.notes and run.times is not None:
            start = max(np.searchsorted(run.times, run.times[-1] - REST) - 1, 0)
            if not never_moves(run.poses[start:]):
                raise ValueError(
                    f"{path} is unfinished or truncated, and ends with the robot still driving, so "
                    "its goal may be wrong. Take it out or, if it does end at the target, close it "
                    "with `rosbag reindex`, `mcap recover` or `ros2 bag convert`."
                )
