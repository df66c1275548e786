"""What a demonstration teaches at each frame. Every label is made from the robot's poses alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from futreg_keras.data.pairs import frame_ahead
from futreg_keras.data.run import Run
from futreg_keras.poses import MAX_DISTANCE, MAX_TURN, arc, compose, relative

CANDIDATES = np.concatenate(
    [
        arc(0.0, np.radians([-30, -15, 15, 30])),
        *(arc(length, np.radians(np.arange(-30, 31, 10))) for length in (0.15, 0.3)),
    ]
).astype(np.float32)

LOOK_AHEAD = 1.0
# A demonstration is taken to end this far short of its target, facing it.
REACH = 0.4
METRES_PER_RADIAN = 0.6
TEMPERATURE = 0.05


def cost(waypoints: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Metres plus weighted radians left to each waypoint [N, 3] after each action [(N,) K, 3]."""
    x, y, _ = np.moveaxis(relative(actions, waypoints[:, None]), -1, 0)
    return np.hypot(x, y) + METRES_PER_RADIAN * np.abs(np.arctan2(y, x))


@dataclass(frozen=True, eq=False)
class Lessons:
    """A row for each labelled frame; poses are in the robot's frame at that moment.

    Attributes:
        frames: uint8 [N, S, S, 3].
        targets: the index of the target's name.
        actions: the expert's next step, or what is left of the run.
        waypoints: where the expert was `LOOK_AHEAD` metres on; near the end, the goal.
        goals: `REACH` beyond the last pose; NaN if a gap or a reset lies on the way there.
        futures: the row of the frame nearest to the end of the step.
        future_actions: the step to that very frame.
        whole: whether a whole step was left.
    """

    frames: np.ndarray
    targets: np.ndarray
    actions: np.ndarray
    waypoints: np.ndarray
    goals: np.ndarray
    futures: np.ndarray
    future_actions: np.ndarray
    whole: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)


def _pose_ahead(poses: np.ndarray, index: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    smooth = [poses[:, 0], poses[:, 1], np.unwrap(poses[:, 2])]
    between = np.stack([np.interp(index, np.arange(len(poses)), axis) for axis in smooth], -1)
    return relative(poses, np.where(np.isfinite(index)[:, None], between, otherwise))


def make_lessons(expert: Mapping[str, Sequence[Run]]) -> Lessons:
    """Label every frame of the demonstrations, which are listed by target."""
    parts, start = [], 0
    for target, runs in enumerate(expert.values()):
        for run in runs:
            for segment in run.segments():
                poses = run.poses[segment]
                goal = compose(poses[-1], (REACH, 0, 0))
                step = frame_ahead(poses, MAX_DISTANCE, MAX_TURN)
                future = np.rint(np.nan_to_num(step, nan=len(poses) - 1)).astype(int)
                parts.append(
                    (
                        run.frames[segment],
                        np.full(len(poses), target, np.int32),
                        _pose_ahead(poses, step, poses[-1]),
                        _pose_ahead(poses, frame_ahead(poses, LOOK_AHEAD), goal),
                        relative(poses, goal) * (1 if segment.stop == len(run) else np.nan),
                        start + future,
                        relative(poses, poses[future]),
                        np.isfinite(step),
                    )
                )
                start += len(poses)
    if not parts:
        raise ValueError("This needs demonstrations: runs under expert/<target>/ in the data set.")
    return Lessons(*(np.concatenate(column) for column in zip(*parts, strict=True)))
