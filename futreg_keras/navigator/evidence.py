"""What a recording itself says of its floor, with no label: the check scores a policy by this."""

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from futreg_keras.data.pairs import to_float
from futreg_keras.navigator import parallax
from futreg_keras.pinhole import Camera, centres

_SIGHT_SLACK = 0.12  # metres beside the robot that a line of sight may cross, and be trusted
_BASELINES = 0.08, 0.45  # metres between two frames
_NEARER, _BETTER = 1.5, 1.6  # times as near as the floor, and the lead in the sweep's errors


def driven_over(
    path: np.ndarray, camera: Camera, radius: float, shape: tuple[int, int]
) -> np.ndarray:
    """Which cells of a frame show floor on the `path`, with nothing that could stand before it."""
    u, v = np.meshgrid(centres(shape[1]), centres(shape[0]))
    points = np.stack(camera.locate(u, camera.floor_depth(v)), -1)
    gaps = KDTree(path).query(points, distance_upper_bound=radius + _SIGHT_SLACK)[0]
    in_sight = np.logical_and.accumulate(np.isfinite(gaps)[::-1])[::-1]
    return in_sight & (gaps < radius)


def raised(key: np.ndarray, frame: np.ndarray, motion: np.ndarray, camera: Camera) -> np.ndarray:
    """Which cells below the horizon moved, since the `key` frame, as only something well above the
    floor could. A reflection moves as if it were below the floor, and so does not count."""
    rows, columns = np.array(frame.shape[:2]) // 4
    if not _BASELINES[0] < np.hypot(*motion[:2]) < _BASELINES[1]:
        return np.zeros((rows, columns), bool)
    floor = 1 / camera.floor_depth(centres(rows))[:, None, None]
    planes = np.concatenate([floor * parallax.LEVELS, 0 * floor + parallax.WALLS], -1)
    errors = parallax.errors_between(
        to_float(key), to_float(frame), np.float32(motion), parallax.Projection.of(camera)
    )
    errors = uniform_filter(errors[..., : planes.shape[-1]], (3, 3, 1))
    nearer, further = (
        np.where(which, errors, np.inf).min(-1)
        for which in (planes > _NEARER * floor, planes <= floor)
    )
    return (nearer + _BETTER < further) & (centres(rows)[:, None] > camera.horizon + 2 / rows)
