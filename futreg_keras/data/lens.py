"""A real lens's frames, straightened: as a centred pinhole with square pixels would have seen them.

Places in a frame are (u, v), each from -1 to 1, rightward and downward.
"""

from bisect import bisect
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from futreg_keras.body import Lens
from futreg_keras.pinhole import centres

FIELDS_OF_VIEW = np.arange(100, 1201) / 10  # A wider pinhole leaves few pixels for what is ahead.
SAME_LENS = 0.04  # in u or v: about a degree
_GRID = (48, 64)


def sources(lens: Lens, shape: tuple[int, ...]) -> np.ndarray:
    """For each pixel of a straightened frame, its (u, v) in the camera's: [height, width, 2]."""
    (height, width), spread = shape[:2], np.tan(np.radians(lens.field_of_view) / 2)
    focal = width / 2 / spread, height / 2 / spread * lens.width / lens.height
    pinhole = _matrix(focal, ((width - 1) / 2, (height - 1) / 2))
    u, v = (cv2.fisheye if lens.fisheye else cv2).initUndistortRectifyMap(
        _matrix(lens.focal, lens.centre),
        np.array(lens.distortion),
        cv2.Rodrigues(np.array(lens.rotation))[0],
        pinhole,
        (width, height),
        cv2.CV_32FC1,
    )
    for _ in range(lens.quarter_turns):
        u, v = -v, u
    return np.stack([u, v], -1)


def shifts(lens: Lens | None, shape: tuple[int, ...] = _GRID) -> np.ndarray:
    """How far `sources` are from the pixels themselves. With no lens, nothing moves."""
    places = np.stack(np.meshgrid(centres(shape[1]), centres(shape[0])), -1)
    return sources(lens, shape) - places if lens else np.zeros_like(places)


def are_alike(first: Lens | None, second: Lens | None, within: float = SAME_LENS) -> bool:
    return bool(np.abs(shifts(first) - shifts(second)).max() < within)


def widest(lens: Lens) -> Lens:
    """`lens` with the widest field of view that its picture fills."""

    def is_too_wide(field_of_view: float) -> bool:
        places = sources(replace(lens, field_of_view=field_of_view), _GRID)
        # Beyond where it was calibrated, a polynomial may turn back into the picture.
        rises = (np.diff(places[..., 0], axis=1) > 0).all() and (np.diff(places.T[1]) > 0).all()
        return not (rises and (np.abs(places) <= 1 - 1 / np.flip(_GRID)).all())

    if not (fitting := bisect(FIELDS_OF_VIEW, False, key=is_too_wide)):
        raise ValueError("by its calibration, the camera sees too little of what is straight ahead")
    return replace(lens, field_of_view=float(FIELDS_OF_VIEW[fitting - 1]))


def straighten(frame: np.ndarray, lens: Lens | None) -> np.ndarray:
    """An upright frame of the camera, at any resolution, as the pinhole's at the same one."""
    if lens is None:
        return frame
    pixels = _pixels(lens, frame.shape[:2])
    return cv2.remap(frame, *pixels, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(2)
def _pixels(lens: Lens, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    u, v = np.moveaxis(sources(lens, shape), -1, 0)
    return (u + 1) * shape[1] / 2 - 0.5, (v + 1) * shape[0] / 2 - 0.5


def _matrix(focal: tuple[float, ...], centre: tuple[float, ...]) -> np.ndarray:
    return np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]])


def for_straight_frames(policy: Any) -> Any:
    """Anything with `act`, for a data set's or the simulator's frames, which no lens distorts."""
    return policy.without_lens() if hasattr(policy, "without_lens") else policy
