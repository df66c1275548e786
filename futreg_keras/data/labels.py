"""What a demonstration teaches at each frame. Every label is made from the robot's poses alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from futreg_keras.body import Robot
from futreg_keras.data.mapped import JoinedFrames
from futreg_keras.data.pairs import frame_ahead, without_stops
from futreg_keras.data.run import Run
from futreg_keras.poses import compose, interpolate, relative

# In steps. The straight line to a further waypoint cuts the corner that the expert drove round.
LOOK_AHEAD = 2
# How much more often a frame is drawn for each radian that its waypoint or its goal is aside.
WAYPOINT_ODDS, GOAL_ODDS = 4, 20
ASIDE, FAR = 0.8, 2.0  # radians and metres, beyond which the odds grow no more


@dataclass(frozen=True, eq=False)
class Examples:
    """A row for each frame of the demonstrations; poses are in the robot's frame at that moment.

    Attributes:
        frames: uint8 [N, H, W, 3], read from the runs when indexed.
        targets: the index of the target's name.
        actions: the expert's next step, or what is left of the run.
        waypoints: where the expert was `LOOK_AHEAD` steps on; near the end, the goal.
        goals: the stopping distance beyond the last pose; NaN if a gap or a reset lies before it.
        kept: false for the surplus frames of a stop, so that it weighs as one place.
        whole: whether the frame is kept, and a whole step was left.
    """

    frames: JoinedFrames
    targets: np.ndarray
    actions: np.ndarray
    waypoints: np.ndarray
    goals: np.ndarray
    kept: np.ndarray
    whole: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def odds(self) -> np.ndarray:
        """The probability of drawing each row, which favours the rare sharp turns."""
        odds = self.kept * (1 + WAYPOINT_ODDS * _aside(self.waypoints))
        return odds / odds.sum()

    @cached_property
    def goal_odds(self) -> np.ndarray:
        """The same for a value, which learns most from a goal that is far off and to one side.

        A demonstration mostly faces its target, and there any object ahead would do as well.
        """
        goals = np.where(np.isfinite(self.goals), self.goals, self.waypoints)
        far = np.minimum(np.hypot(goals[:, 0], goals[:, 1]), FAR)
        odds = self.kept * far * (1 + GOAL_ODDS * _aside(goals))
        return odds / odds.sum()


def _aside(places: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(np.arctan2(places[:, 1], places[:, 0])), ASIDE)


def _pose_ahead(poses: np.ndarray, index: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    between = interpolate(index, np.arange(len(poses)), poses)
    return relative(poses, np.where(np.isfinite(index)[:, None], between, otherwise))


def make_examples(expert: Mapping[str, Sequence[Run]], robot: Robot) -> Examples:
    """Label every frame of the demonstrations, which are listed by target."""
    parts = []
    for target, runs in enumerate(expert.values()):
        for run in runs:
            for segment in run.segments():
                poses = run.poses[segment]
                goal = compose(poses[-1], (robot.stop_distance, 0, 0))
                step = frame_ahead(poses, robot.max_step, robot.max_radians)
                kept = np.isin(np.arange(len(poses)), without_stops(poses))
                parts.append(
                    (
                        np.full(len(poses), target, np.int32),
                        _pose_ahead(poses, step, poses[-1]),
                        _pose_ahead(poses, frame_ahead(poses, LOOK_AHEAD * robot.max_step), goal),
                        relative(poses, goal) * (1 if segment.stop == len(run) else np.nan),
                        kept,
                        kept & np.isfinite(step),
                    )
                )
    if not parts:
        raise ValueError("This needs demonstrations: runs under expert/<target>/ in the data set.")
    frames = JoinedFrames([run.frames for runs in expert.values() for run in runs])
    return Examples(frames, *(np.concatenate(column) for column in zip(*parts, strict=True)))


# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def cost(waypoints: np.ndarray, actions: np.ndarray, per_radian: float = 0.4) -> np.ndarray:
    """Metres plus weighted radians left to each waypoint [N, 3] after each action [(N,) K, 3]."""
    x, y, _ = np.moveaxis(relative(actions, waypoints[:, None]), -1, 0)
    return np.hypot(x, y) + per_radian * np.abs(np.arctan2(y, x))
