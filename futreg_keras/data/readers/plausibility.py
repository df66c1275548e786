"""Refuse poses that no wheeled robot can have driven, naming the likely cause."""

import numpy as np

from futreg_keras.data.continuity import find_breaks
from futreg_keras.poses import wrap

MAX_USUAL_STEP = 2.0  # metres between frames
MAX_MEAN_SPEED = 20.0  # metres a second
MAX_USUAL_TURN = 1.2  # radians between frames
MAX_TURN_RATE = 10.0  # radians a second
LATEST_TIME = 1e11  # seconds; today's date in milliseconds is past it


def check_plausible(poses: np.ndarray, times: np.ndarray | None) -> None:
    if times is not None and times[-1] > LATEST_TIME:
        raise ValueError(f"the time {times[-1]:g} is not in seconds; head the column 't (ns)', say")
    driven = np.ones(len(poses) - 1, bool)
    driven[find_breaks(poses, times) - 1] = False
    if not driven.any():
        return
    change = np.diff(poses, axis=0)[driven]
    steps = np.hypot(change[:, 0], change[:, 1])
    seconds = 0.0 if times is None else np.diff(times)[driven].sum()
    moving = steps[steps > 0.01]
    if (len(moving) and np.median(moving) > MAX_USUAL_STEP) or (
        seconds and steps.sum() > MAX_MEAN_SPEED * seconds
    ):
        raise ValueError(
            f"the robot moves up to {steps.max():.3g} m from one pose to the next, faster than it "
            "can drive. x and y must be in metres, and come from one source"
        )

    # Wheels roll where they point, so the path tells which reading of the yaw is right.
    course = np.arctan2(change[:, 1], change[:, 0])
    yaw = poses[:-1, 2][driven]

    def sideways(heading: np.ndarray) -> float:
        return float(np.sum(steps * np.sin(course - heading) ** 2) / max(steps.sum(), 1e-9))

    def fits_better(heading: np.ndarray) -> bool:
        enough = steps.sum() > 0.2 and len(steps) >= 5
        return enough and sideways(yaw) > 0.1 and sideways(heading) < sideways(yaw) / 5

    if np.abs(poses[:, 2]).max() > 2 * np.pi + 0.01:  # Degrees, or radians that were never wrapped.
        turns = np.abs(wrap(np.diff(poses[:, 2])))
        turning = turns[turns > 0.01]
        degrees = (
            fits_better(np.radians(yaw))
            or (len(turning) > 1 and np.quantile(turning, 0.8) > MAX_USUAL_TURN)
            or (seconds and turns.sum() > MAX_TURN_RATE * seconds)
        )
    else:
        degrees = fits_better(np.radians(yaw)) and sideways(np.radians(yaw)) < sideways(0 * yaw) / 5
    if degrees:
        raise ValueError(
            f"yaw, from {poses[:, 2].min():.4g} to {poses[:, 2].max():.4g}, looks like degrees. It "
            "must be in radians; in a poses.csv, you can head the column 'yaw (deg)' instead"
        )
    if (
        np.std(np.unwrap(yaw)) > 0.2
        and fits_better(-yaw)
        and sideways(-yaw) < sideways(0 * yaw) / 2
    ):
        raise ValueError("yaw turns against the path. It must be counter-clockwise, with y left")
