"""Where a stream of poses breaks off: gaps in time, and jumps that the robot did not drive.

Each step is judged against the stream's own usual step, so one rule serves odometry at 200 Hz and
a drive that keeps one frame per action.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from futreg_keras.poses import wrap

GAP_FACTOR = 4
SHORTEST_GAP = 0.5  # seconds
JUMP_FACTOR = 3
# Each pair is (metres, radians).
STILL = (0.001, 0.001)
SMALLEST_JUMP = (0.1, 0.2)
BRISK_SECOND = (1.5, 3.0)
LARGEST_LONE_STEP = (0.4, 1.1)
PLACE = (0.02, math.radians(1))  # How far odometry may wander at rest.


def find_breaks(poses: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """The indices of the poses that follow a gap, a jump or an odometry reset."""
    if len(poses) < 2:
        return np.zeros(0, int)
    change = np.diff(poses, axis=0)
    steps = np.stack([np.hypot(change[:, 0], change[:, 1]), np.abs(wrap(change[:, 2]))], -1)
    usual = np.stack([_usual_step(steps[:, axis], axis) for axis in (0, 1)], -1)
    gap = np.zeros(len(steps), bool)
    plausible = np.array(LARGEST_LONE_STEP)
    if times is not None and times[-1] > times[0]:
        waits = np.diff(times)
        usual_wait = np.maximum(_nearby(waits, 0.5), _quantile(waits[waits > 0], 0.5))
        gap = waits > np.maximum(GAP_FACTOR * usual_wait, SHORTEST_GAP)
        # The robot drives on through a few skipped frames.
        usual *= np.maximum(waits / usual_wait, 1)[:, None]
        plausible = np.clip(waits[:, None] * BRISK_SECOND, SMALLEST_JUMP, LARGEST_LONE_STEP)
    jump = (steps > np.maximum(JUMP_FACTOR * usual, plausible)).any(-1)
    # A reset lands on the origin, which gives away jumps too small to stand out by size.
    offset = np.stack([np.hypot(poses[1:, 0], poses[1:, 1]), np.abs(wrap(poses[1:, 2]))], -1)
    at_origin = (offset <= 1.1 * usual).all(-1)
    reset = at_origin & (steps - offset > np.maximum(1.5 * usual, SMALLEST_JUMP)).any(-1)
    return np.flatnonzero(gap | jump | reset) + 1


def places(poses: np.ndarray, size: tuple[float, float] = PLACE) -> np.ndarray:
    """0, and each index at which the robot is over `size` from where it was at the last one."""
    starts, (x0, y0, yaw0) = [], (np.inf, np.inf, np.inf)
    for index, (x, y, yaw) in enumerate(np.c_[poses[:, :2], np.unwrap(poses[:, 2])].tolist()):
        if math.hypot(x - x0, y - y0) > size[0] or abs(yaw - yaw0) > size[1]:
            starts.append(index)
            x0, y0, yaw0 = x, y, yaw
    return np.array(starts, int)


def _usual_step(steps: np.ndarray, axis: int) -> np.ndarray:
    """For each step, a brisk one of the whole stream or of its neighbours, whichever is longer."""
    # The extra value keeps a lone jump from being its own yardstick when the robot stands still.
    moving = np.append(steps[steps > STILL[axis]], SMALLEST_JUMP[axis])
    return np.maximum(_nearby(steps, 0.7), _quantile(moving, 0.75))


def _nearby(values: np.ndarray, share: float) -> np.ndarray:
    windows = sliding_window_view(np.pad(values, 5), 11)
    return np.quantile(windows, share, axis=-1, method="lower")


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, method="lower"))
