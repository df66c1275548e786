"""Refuse poses that no wheeled robot can have driven, naming the likely cause."""

import numpy as np

from futreg_keras.data.continuity import find_breaks, places
from futreg_keras.poses import relative, wrap

MAX_USUAL_STEP, MAX_UNTIMED_STEP = 2.0, 0.9  # metres between frames
MAX_USUAL_SPEED = 4.0  # metres a second
MAX_USUAL_TURN = 1.2  # radians between frames
MAX_TURN_RATE = 10.0  # radians a second
MIN_FRAMES = 10  # to tell that a robot never moves
STRIDE, MIN_STRIDES = 0.08, 5  # metres, well above any jitter, to tell which way it faces


def never_moves(poses: np.ndarray) -> bool:
    return len(places(poses)) == 1


def check_moves(poses: np.ndarray) -> None:
    if len(poses) >= MIN_FRAMES and never_moves(poses):
        raise ValueError(
            "the robot never moves. If it did, these poses were not filled in, as when odometry "
            "gives only speeds; record /tf as well"
        )


def check_plausible(poses: np.ndarray, times: np.ndarray | None) -> None:
    driven = np.ones(len(poses) - 1, bool)
    driven[find_breaks(poses, times) - 1] = False
    if not driven.any():
        return
    change = np.diff(poses, axis=0)[driven]
    steps = np.hypot(change[:, 0], change[:, 1])
    seconds = 0.0 if times is None else np.diff(times)[driven].sum()
    moving, longest, speed = steps[steps > 0.01], MAX_UNTIMED_STEP, 0.0
    if times is not None and seconds:  # By whole seconds, as poses may come in bursts.
        elapsed, longest = np.cumsum(np.diff(times)[driven]), MAX_USUAL_STEP
        ticks = np.linspace(0, seconds, min(int(seconds), len(steps)) + 2)
        speeds = np.diff(np.interp(ticks, elapsed, np.cumsum(steps), left=0)) / ticks[1]
        speed = float(np.quantile(np.append(speeds[speeds > 0.05], 0), 0.75))
    if speed > MAX_USUAL_SPEED or (len(moving) and np.median(moving) > longest):
        raise ValueError(
            f"the robot moves up to {steps.max():.3g} m from one pose to the next, faster than it "
            "can drive. x and y must be in metres, not centimetres or millimetres; in a poses.csv, "
            "you can head the columns 'x (cm)' and 'y (cm)' instead"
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
    _check_heading(poses, np.cumsum(np.append(0, ~driven)))


def _check_heading(poses: np.ndarray, segments: np.ndarray) -> None:
    starts = places(poses, (STRIDE, np.inf))
    poses, within = poses[starts], np.diff(segments[starts]) == 0

    def travel(poses: np.ndarray) -> tuple[float, float]:
        """How much of the path goes forward, from -1 to 1, and how much sideways, from 0 to 1."""
        x, y, turn = relative(poses[:-1], poses[1:])[within].T
        # A sensor off the centre swings sideways in a tight turn, so those are left out.
        metres = np.hypot(x, y) * (np.abs(turn) < 2 * np.hypot(x, y))
        if np.count_nonzero(metres) < MIN_STRIDES:
            return np.nan, np.nan
        angle = np.arctan2(y, x) - turn / 2
        return metres @ np.cos(angle) / metres.sum(), metres @ np.sin(angle) ** 2 / metres.sum()

    forward, sideways = travel(poses)
    if sideways > 0.4 or forward < -0.8 or (forward < 0.8 and travel(relative(poses, 0))[0] > 0.95):
        way = "backwards" if forward < -0.8 else "sideways to its heading"
        raise ValueError(
            f"the robot keeps driving {way}. These must be the poses of the base, with x forward. "
            "Are they a turned sensor's, is the yaw offset, or is the transform inverted?"
        )
