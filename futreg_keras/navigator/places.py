"""Frames drawn evenly along the way that the robot went, and the changes that any view may get."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from futreg_keras.data.augment import recolour
from futreg_keras.data.mapped import JoinedFrames
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.data.run import Run
from futreg_keras.poses import relative

_METRES_PER_RADIAN = 0.4
_PATH_SPACING = 0.04
_MID_GREY = 120


class Places:
    """The frames of some runs, as rows, each with the path that the robot drove from it."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.frames = JoinedFrames([run.frames for run in runs])
        self.poses = np.concatenate([run.poses for run in runs])
        counts = [piece.stop - piece.start for run in runs for piece in run.segments()]
        self.ends = np.repeat(np.cumsum(counts), counts)  # of each row's segment
        moves = relative(np.roll(self.poses, 1, 0), self.poses)
        moves[np.cumsum(counts) - counts] = 0
        self.metres = np.hypot(moves[:, 0], moves[:, 1]).cumsum()
        # By motion and not by time, so that a stop weighs as one place.
        self.motion = np.diff(self.metres, prepend=0) + _METRES_PER_RADIAN * abs(moves[:, 2])

    def __len__(self) -> int:
        return len(self.poses)

    def spread(self, count: int, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """`count` rows, evenly spaced by weighted motion."""
        total = np.cumsum(self.motion * weights)
        return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])

    def path(self, row: int, metres: float) -> np.ndarray:
        """Points [N, 2] along the next `metres` driven, in the robot's frame at `row`."""
        way = slice(row, self.ends[row])
        gone = self.metres[way] - self.metres[row]
        marks = np.arange(0, min(metres, gone[-1]) + _PATH_SPACING / 2, _PATH_SPACING)
        points = [np.interp(marks, gone, axis) for axis in self.poses[way, :2].T]
        return relative(self.poses[row], np.c_[*points, 0 * marks])[:, :2]


def relight(frame: np.ndarray, rng: np.random.Generator, repaint: float) -> np.ndarray:
    """A uint8 frame at another exposure and, with a chance of `repaint`, in other colours."""
    if rng.random() < repaint:
        frame = to_bytes(recolour(to_float(frame)[None], rng)[0])
    # Half of the time as a camera that sets its own exposure would.
    exposed = _MID_GREY / max(frame[::8, ::8].mean(), _MID_GREY / 3) if rng.random() < 0.5 else 1
    gain = exposed * np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.025, 3))
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.1))
    return np.asarray(
        Image.fromarray(frame).point(to_bytes(gain[:, None] * levels).ravel().tolist())
    )
