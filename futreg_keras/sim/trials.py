"""The judge: runs a policy's steps, and says how a trial ended."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from futreg_keras.poses import compose, turn_drive_turn
from futreg_keras.sim.camera import is_visible
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.senses import SPEED, TURN_RATE, Senses
from futreg_keras.sim.world import (
    AnyRobot,
    AnyWorld,
    as_world,
    measure,
    robot_label,
    simulated_robot,
    target_names,
    world_label,
)

MOTION_NOISE = 0.05
OUTCOMES = ("ended well", "collided", "false arrival", "out of steps")
ENDED_WELL, COLLIDED, FALSE_ARRIVAL, OUT_OF_STEPS = OUTCOMES


class Actor(Protocol):
    def reset(self) -> None: ...
    def act(self, frame: np.ndarray, target: str) -> ArrayLike: ...


class Episode:
    """One trial in progress. `path` holds the true pose at the start and after each step."""

    def __init__(self, trial: Trial, self_stop: bool = False) -> None:
        self.trial, self.self_stop = trial, self_stop or trial.own_stop
        self.pose = trial.start.copy()
        self.path = [self.pose]
        self.steps = 0
        self.outcome: str | None = None
        self._goal = np.full(2, np.nan) if trial.goal is None else trial.goal
        self._rng = np.random.default_rng(trial.seed)
        self._senses = Senses(trial.scene, trial.robot, self._rng.spawn(1)[0])
        self._motion = self.pose[None], np.zeros(1)  # the last move's poses and times

    @property
    def done(self) -> bool:
        return self.outcome is not None

    @property
    def success(self) -> bool:
        return self.outcome == ENDED_WELL

    @property
    def collided(self) -> bool:
        return self.outcome == COLLIDED

    @property
    def distance(self) -> float:
        """Metres to the target; NaN if it is absent."""
        return float(np.linalg.norm(self._goal - self.pose[:2]))

    def observe(self) -> np.ndarray:
        return self._senses.frame(*self._motion)

    def _arrived(self) -> bool:
        trial = self.trial
        near = self.distance <= trial.success_distance
        return near and is_visible(trial.scene, self.pose, trial.target, trial.robot)

    def move_to(self, poses: ArrayLike) -> bool:
        """Pass through one pose, or several close together; returns whether the trial is over."""
        poses = np.atleast_2d(np.asarray(poses, float))
        touching = self.trial.scene.clearance(poses[:, :2]) < measure(self.trial.robot, "radius")
        passed = [self.pose]
        for pose, touches in zip(poses, touching, strict=True):
            if self.done:
                break
            self.pose = pose
            passed.append(pose)
            if touches:
                self.outcome = COLLIDED
            elif not self.self_stop and self._arrived():
                self.outcome = ENDED_WELL
        dx, dy, turn = np.diff(np.unwrap(passed, axis=0), axis=0, prepend=[passed[0]]).T
        seconds = np.maximum(np.hypot(dx, dy) / SPEED, np.abs(turn) / TURN_RATE)
        self._motion = np.array(passed), seconds.cumsum()
        return self.done

    def _count_step(self) -> None:
        if self.done:
            raise ValueError("This trial is over.")
        self.steps += 1

    def step(self, action: ArrayLike) -> None:
        """Run an action as turn, drive, turn, judged every centimetre and every three degrees."""
        action = self.trial.robot.limit(action)
        self._count_step()
        if self.self_stop and not action.any():
            self.outcome = ENDED_WELL if self._arrived() else FALSE_ARRIVAL
        noisy = action * (1 + self._rng.normal(0, MOTION_NOISE, 3))
        first, distance, last = turn_drive_turn(self._senses.true_motion(noisy))
        pose, way = self.pose, []
        for leg in np.array([(0, 0, first), (distance, 0, 0), (0, 0, last)]):
            count = int(abs(leg[0]) / 0.01 + abs(leg[2]) / np.radians(3)) + 1
            way.append(compose(pose, np.linspace(0, leg, count + 1)[1:]))
            pose = way[-1][-1]
        self.move_to(np.concatenate(way))
        self.path.append(self.pose)
        if not self.done and self.steps >= self.trial.max_steps:
            self.outcome = OUT_OF_STEPS

    def give_up(self, status: str = "not_found") -> None:
        """End the trial here, in place of a step. That is right only if the target is absent."""
        self._count_step()
        self.path.append(self.pose)
        is_right = status == "not_found" and self.trial.goal is None
        self.outcome = ENDED_WELL if is_right else OUT_OF_STEPS


Player = Callable[[Episode], None]


def as_player(policy: Actor, wrong_name: bool = False) -> Player:
    """Plays an episode with frames and a name alone: with `wrong_name`, another target's there."""
    if hasattr(policy, "without_lens"):  # The simulator's frames are already straight.
        policy = policy.without_lens()

    def play(episode: Episode) -> None:
        name = episode.trial.other_targets[0] if wrong_name else episode.trial.target
        policy.reset()
        while not episode.done:
            action = policy.act(episode.observe(), name)
            if (status := getattr(policy, "status", "")) in ("not_found", "blind", "blocked"):
                episode.give_up(status)
            else:
                episode.step(action)

    return play


def scripted_expert(episode: Episode) -> None:
    """Plays an episode from the simulator's state, which also tells it if the target is absent."""
    if episode.trial.goal is None:
        return episode.give_up()
    route = episode.trial.route()
    while not episode.done:
        episode.step(route.step(episode.pose))


def judge(
    play: Player,
    protocol: str = "paper",
    trials: int = 18,
    seed: int = 0,
    targets: Sequence[str] | None = None,
    self_stop: bool = False,
    robot: AnyRobot = None,
    world: AnyWorld = None,
) -> pd.DataFrame:
    """`run_trials` for anything that plays an episode, such as the scripted expert."""
    robot, room = simulated_robot(robot), as_world(world)
    if not isinstance(trials, int | np.integer) or trials < 1:
        raise ValueError(f"Need a trial or more of each target. Received: trials={trials!r}")
    order = list(product(target_names(room, targets), range(trials)))
    rows = []
    for name, index in tqdm(order, desc=f"Trials ({protocol})", leave=False, delay=1):
        trial = draw_trial(protocol, name, index, seed, robot, room)
        play(episode := Episode(trial, self_stop))
        rows.append(
            {
                "target": trial.target,
                "trial": index,
                "success": episode.success,
                "steps": episode.steps,
                "collided": episode.collided,
                "distance": round(episode.distance, 3),
                "in_view": trial.goal is not None
                and is_visible(trial.scene, trial.start, trial.target, robot),
                "outcome": episode.outcome or OUT_OF_STEPS,
                "trial_seed": seed,
                "robot": robot_label(robot),
                "world": world_label(room),
                "room": trial.scene.room.style,
            }
        )
    return pd.DataFrame(rows)


def run_trials(
    policy: Actor,
    protocol: str = "paper",
    trials: int = 18,
    seed: int = 0,
    targets: Sequence[str] | None = None,
    self_stop: bool = False,
    robot: AnyRobot = None,
    world: AnyWorld = None,
) -> pd.DataFrame:
    """Simulated trials of any object with `reset()` and `act(frame, target)`.

    Args:
        protocol: "paper", "search", "clutter", "new_room", "open", "blocked", "hidden" or "absent".
        trials: how many for each target. The same seed gives every policy the same trials.
        targets: names; by default the office's seven, or in another world the policy's own.
        self_stop: only the zero action ends a trial well, and only where the robot has arrived.
            The last four protocols always ask for this.
        robot: a `Robot` or a preset's name; by default the policy's own, or else "ideal".
        world: a world's folder, or what `read_world` returns; by default the office.

    Returns:
        A row for each trial: target, trial, success, steps, collided, distance (m, at the end),
        in_view (whether the first frame shows the target), outcome, trial_seed, robot, world and
        room.
    """
    room = as_world(world)
    if robot is None:
        robot = getattr(policy, "robot", None)
    if targets is None and room.folder:
        targets = getattr(policy, "targets", None)
    return judge(as_player(policy), protocol, trials, seed, targets, self_stop, robot, room)
