"""The judge: runs a policy's steps, and says whether a trial succeeded."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from futreg_keras.poses import compose, limit, turn_drive_turn
from futreg_keras.sim.camera import is_visible, render
from futreg_keras.sim.expert import Route
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.scene import ROBOT_RADIUS
from futreg_keras.sim.shapes import TARGETS

SUCCESS_DISTANCE = 0.5
MOTION_NOISE = 0.05


class Actor(Protocol):
    def reset(self) -> None: ...
    def act(self, frame: np.ndarray, target: str) -> ArrayLike: ...


class Episode:
    """One trial in progress. `path` holds the pose at the start and after each step."""

    def __init__(self, trial: Trial, self_stop: bool = False) -> None:
        self.trial, self.self_stop = trial, self_stop
        self.pose = trial.start.copy()
        self.path = [self.pose]
        self.steps, self.success, self.collided, self.done = 0, False, False, False
        self._goal = trial.scene.find(trial.target).position
        self._rng = np.random.default_rng(trial.seed)

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self._goal - self.pose[:2]))

    def observe(self) -> np.ndarray:
        return render(self.trial.scene, self.pose)

    def _arrived(self) -> bool:
        near = self.distance <= SUCCESS_DISTANCE
        return near and is_visible(self.trial.scene, self.pose, self.trial.target)

    def move_to(self, poses: ArrayLike) -> bool:
        """Pass through one pose, or several close together; returns whether the trial is over."""
        poses = np.atleast_2d(np.asarray(poses, float))
        for pose, clearance in zip(poses, self.trial.scene.clearance(poses[:, :2]), strict=True):
            if self.done:
                break
            self.pose, self.collided = pose, bool(clearance < ROBOT_RADIUS)
            self.success = not (self.collided or self.self_stop) and self._arrived()
            self.done = self.collided or self.success
        return self.done

    def step(self, action: ArrayLike) -> None:
        """Run an action as turn, drive, turn, judged every centimetre and every three degrees."""
        action = np.asarray(action, float)
        if action.shape != (3,) or not np.isfinite(action).all():
            raise ValueError(
                f"An action is three finite numbers (dx, dy, dyaw). Received: {action}"
            )
        if self.done:
            raise ValueError("This trial is over.")
        self.steps += 1
        if self.self_stop and not action.any():
            self.success, self.done = self._arrived(), True
        noisy = limit(action) * (1 + self._rng.normal(0, MOTION_NOISE, 3))
        first, distance, last = turn_drive_turn(noisy)
        pose, way = self.pose, []
        for leg in np.array([(0, 0, first), (distance, 0, 0), (0, 0, last)]):
            count = int(abs(leg[0]) / 0.01 + abs(leg[2]) / np.radians(3)) + 1
            way.append(compose(pose, np.linspace(0, leg, count + 1)[1:]))
            pose = way[-1][-1]
        self.move_to(np.concatenate(way))
        self.path.append(self.pose)
        self.done = self.done or self.steps >= self.trial.max_steps


Player = Callable[[Episode], None]


def as_player(policy: Actor, wrong_name: bool = False) -> Player:
    """Plays an episode with frames and a name alone: with `wrong_name`, another target's there."""

    def play(episode: Episode) -> None:
        name = episode.trial.other_targets[0] if wrong_name else episode.trial.target
        policy.reset()
        while not episode.done:
            episode.step(policy.act(episode.observe(), name))

    return play


def scripted_expert(episode: Episode) -> None:
    """Plays an episode from the simulator's state."""
    scene, target = episode.trial.scene, episode.trial.target
    route = Route(scene.without(target), scene.find(target).position)
    while not episode.done:
        episode.step(route.step(episode.pose))


def judge(
    play: Player,
    protocol: str = "paper",
    trials: int = 18,
    seed: int = 0,
    targets: Sequence[str] | None = None,
    self_stop: bool = False,
) -> pd.DataFrame:
    """`run_trials` for anything that plays an episode, such as the scripted expert."""
    names = TARGETS if targets is None else [targets] if isinstance(targets, str) else list(targets)
    if not isinstance(trials, int | np.integer) or trials < 1 or not names:
        raise ValueError(f"Need a trial and a target. Received: trials={trials!r}, {targets=}")
    rows = {}
    # Trial by trial, so that each new room is built once.
    order = [(position, index) for index in range(trials) for position in range(len(names))]
    for position, index in tqdm(order, desc=f"Trials ({protocol})", leave=False, delay=1):
        run = Episode(draw_trial(protocol, names[position], index, seed), self_stop)
        play(run)
        outcome = (run.success, run.steps, run.collided, round(run.distance, 3))
        rows[position, index] = (names[position], index, *outcome)
    columns = ["target", "trial", "success", "steps", "collided", "distance"]
    return pd.DataFrame([rows[key] for key in sorted(rows)], columns=columns)


def run_trials(
    policy: Actor,
    protocol: str = "paper",
    trials: int = 18,
    seed: int = 0,
    targets: Sequence[str] | None = None,
    self_stop: bool = False,
) -> pd.DataFrame:
    """Simulated trials of any object with `reset()` and `act(frame, target)`.

    Args:
        protocol: "paper", "search", "clutter" or "new_room".
        trials: how many for each target. The same seed gives every policy the same trials.
        targets: names; `None` means all seven.
        self_stop: only the zero action ends a trial well, and only where the robot has arrived.

    Returns:
        A row for each trial: target, trial, success, steps, collided, distance (m, at the end).
    """
    return judge(as_player(policy), protocol, trials, seed, targets, self_stop)
