"""Frames drawn evenly along the way that the robot went, and the changes that any view may get."""

from collections.abc import Sequence

import cv2
import numpy as np

from futreg_keras.data.augment import recolour
from futreg_keras.data.mapped import JoinedFrames
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.data.run import Run
from futreg_keras.pinhole import centres
from futreg_keras.poses import relative

_METRES_PER_RADIAN = 0.4
_PATH_SPACING = 0.04
_MID_GREY, _POOR_CAMERAS = 120, 0.4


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


def repainted(frame: np.ndarray, rng: np.random.Generator, times: int = 1) -> np.ndarray:
    frames = to_float(frame)[None]
    for _ in range(times):
        frames = recolour(frames, rng)
    return to_bytes(frames[0])


def relight(frame: np.ndarray, rng: np.random.Generator, repaint: float) -> np.ndarray:
    """A uint8 frame in another light, perhaps through a poor camera and, with a chance of
    `repaint`, in other colours."""
    if rng.random() < repaint:
        frame = repainted(frame, rng)
    # Half of the time as a camera that sets its own exposure would.
    exposed = _MID_GREY / max(frame[::8, ::8].mean(), _MID_GREY / 3) if rng.random() < 0.5 else 1
    gain = exposed * np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.1) * np.array([1, 0, -1]))
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.1))
    frame = cv2.LUT(np.ascontiguousarray(frame), to_bytes(levels[:, None, None] * gain))
    return _degraded(frame, rng) if rng.random() < _POOR_CAMERAS else frame


def _degraded(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weak colour, vignetting, blur, noise and JPEG."""
    harshness = rng.random() * rng.uniform(0.5, 1, 5)
    fading, vignette, blur, noise, loss = harshness * (0.65, 0.3, 1.8, 10, 70)
    radii = centres(frame.shape[0])[:, None] ** 2 + centres(frame.shape[1]) ** 2
    light = cv2.transform(np.float32(frame), (1 - fading) * np.eye(3) + fading / 3)
    light = cv2.GaussianBlur(
        light * np.float32(1 - vignette * radii[..., None]), (0, 0), 0.2 + blur
    )
    light += noise * rng.standard_normal(light.shape, np.float32)
    quality = cv2.IMWRITE_JPEG_QUALITY, int(95 - loss)
    _, jpeg = cv2.imencode(".jpg", np.uint8(light.clip(0, 255)), quality)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
