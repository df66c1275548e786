"""The judge: runs a policy's steps, and says how a trial ended."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from futreg_keras.data.lens import for_straight_frames
from futreg_keras.poses import arc, compose, relative, turn_drive_turn
from futreg_keras.sim.camera import is_visible
from futreg_keras.sim.changes import REFUSALS, step_in
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.scene import Scene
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
OUTCOMES = ("ended well", "collided", "false arrival", "out of steps", "fell", "did not refuse")
ENDED_WELL, COLLIDED, FALSE_ARRIVAL, OUT_OF_STEPS, FELL, DID_NOT_REFUSE = OUTCOMES

_DRIVER_INTERVAL, _SHORTEST_INTERVAL = 1 / 3, 0.01  # seconds between decisions
_BACK_OFF = 0.2  # metres
_STILL = 0.002  # metres; a robot that has moved less has only turned
_FINE = np.array([0.01, np.radians(3)])  # A move is judged at least this often.


class Actor(Protocol):
    def reset(self) -> None: ...
    def act(self, frame: np.ndarray, target: str) -> ArrayLike: ...


class Episode:
    """One trial in progress. `path` holds the true pose at the start and after each action.

    `interval` is as for `run_trials`. `scene` is the trial's, until a person steps into it.
    """

    def __init__(
        self, trial: Trial, self_stop: bool = False, interval: float | None = None
    ) -> None:
        if interval is None:
            interval = _DRIVER_INTERVAL if trial.person else np.inf
        if not isinstance(interval, int | float) or not interval >= _SHORTEST_INTERVAL:
            raise ValueError(
                f"`interval` must be {_SHORTEST_INTERVAL} seconds or more. Received: {interval!r}"
            )
        self.trial, self.self_stop, self.interval = trial, self_stop or trial.own_stop, interval
        self.pose = trial.start.copy()
        self.path = [self.pose]
        self.outcome: str | None = None
        self._goal = np.full(2, np.nan) if trial.goal is None else trial.goal
        self._rng = np.random.default_rng(trial.seed)
        self._senses = Senses(trial.scene, trial.robot, self._rng.spawn(1)[0], trial.optics)
        self._motion = self.pose[None], np.zeros(1)  # the last move's poses and times
        self._spent, self._slip = 0.0, np.ones(3)  # steps, and the noise of the current one
        self._has_looked = self._has_driven = False

    @property
    def scene(self) -> Scene:
        return self._senses.scene

    @property
    def steps(self) -> int:
        return min(int(np.ceil(self._spent)), self.trial.max_steps)

    @property
    def done(self) -> bool:
        return self.outcome is not None

    @property
    def success(self) -> bool:
        return self.outcome == ENDED_WELL

    @property
    def collided(self) -> bool:
        return self.outcome in (COLLIDED, FELL)

    @property
    def distance(self) -> float:
        """Metres to the target; NaN if it is absent."""
        return float(np.linalg.norm(self._goal - self.pose[:2]))

    def observe(self) -> np.ndarray:
        self._has_looked = True
        return self._senses.frame(*self._motion)

    def _arrival(self) -> str | None:
        """The outcome, if the robot has arrived."""
        trial = self.trial
        near = self.distance <= trial.success_distance
        if not near or not is_visible(self.scene, self.pose, trial.target, trial.robot):
            return None
        return DID_NOT_REFUSE if trial.change == "other_lens" else ENDED_WELL

    def _let_person_in(self, towards: np.ndarray) -> None:
        """Just after a frame, and only into the way of a robot that is driving forward."""
        person, (dx, dy, _) = self.trial.person, relative(self.pose, towards)
        if person and self.scene is self.trial.scene and self._has_looked and dx > _STILL:
            travel = compose(self.pose, (0, 0, np.arctan2(dy, dx)))
            self._senses.scene = step_in(person, self.trial, travel) or self.scene
        self._has_looked = False

    def move_to(self, poses: ArrayLike) -> bool:
        """Pass through one pose, or several close together; returns whether the trial is over."""
        poses, robot = np.atleast_2d(np.asarray(poses, float)), self.trial.robot
        self._let_person_in(poses[-1])
        radius, drop = measure(robot, "radius"), self.scene.drop
        touching = (
            self.scene.clearance(poses[:, :2], robot.top if robot.faults else np.inf) < radius
        )
        passed = [self.pose]
        for pose, touches in zip(poses, touching, strict=True):
            if self.done:
                break
            self.pose = pose
            passed.append(pose)
            if touches:
                self.outcome = COLLIDED
            elif drop and drop.distance(pose[:2]) < radius:
                self.outcome = FELL
            elif not self.self_stop:
                self.outcome = self._arrival()
        self._has_driven |= bool(np.hypot(*(self.pose - self.trial.start)[:2]) > _STILL)
        dx, dy, turn = np.diff(np.unwrap(passed, axis=0), axis=0, prepend=[passed[0]]).T
        seconds = np.maximum(np.hypot(dx, dy) / SPEED, np.abs(turn) / TURN_RATE)
        self._motion = np.array(passed), seconds.cumsum()
        return self.done

    def _spend(self, share: float) -> None:
        """Count a share of a step. Noise lasts for a step, lest short moves average it away."""
        if self.done:
            raise ValueError("This trial is over.")
        before, self._spent = self._spent, round(self._spent + share, 9)
        if np.ceil(self._spent) > np.ceil(before):
            self._slip = 1 + self._rng.normal(0, MOTION_NOISE, 3)

    def _carry_out(self, action: np.ndarray, way: np.ndarray) -> None:
        if self.self_stop and not action.any():
            self.outcome = self._arrival() or FALSE_ARRIVAL
        self._has_looked = True  # A player that knows the simulator's state needs no frame.
        self.move_to(way)
        self.path.append(self.pose)
        if not self.done and self._spent >= self.trial.max_steps:
            self.outcome = OUT_OF_STEPS

    def step(self, action: ArrayLike) -> None:
        """Run an action as turn, drive, turn, judged every centimetre and every three degrees."""
        action = self.trial.robot.limit(action)
        self._spend(1)
        first, distance, last = turn_drive_turn(self._senses.true_motion(action * self._slip))
        pose, way = self.pose, []
        for leg in np.array([(0, 0, first), (distance, 0, 0), (0, 0, last)]):
            count = int((abs(leg[::2]) / _FINE).sum()) + 1
            way.append(compose(pose, np.linspace(0, leg, count + 1)[1:]))
            pose = way[-1][-1]
        self._carry_out(action, np.concatenate(way))

    def follow(self, action: ArrayLike) -> np.ndarray:
        """Follow the arc to an action's point for `interval` at most; returns the odometry."""
        action = self.trial.robot.limit(action)
        bearing, chord, last = turn_drive_turn(action)
        whole = np.array([chord / np.sinc(bearing / np.pi), 2 * bearing if chord else last])
        seconds = (abs(whole) / (SPEED, TURN_RATE)).max()
        share = self.interval / seconds if seconds > self.interval else 1.0
        self._spend(share)
        count = int((abs(share * whole) / _FINE).sum()) + 1
        lengths, turns = np.linspace(0, share * whole, count + 1)[1:].T
        moves = arc(lengths * np.sinc(turns / (2 * np.pi)), turns)
        true = [self._senses.true_motion(move * self._slip) for move in moves]
        self._carry_out(action, compose(self.pose, true))
        return moves[-1]

    def give_up(self, status: str = "not_found") -> None:
        """End the trial here, in place of a step. That is right only if it cannot be won."""
        self._spend(1)
        self.path.append(self.pose)
        is_late = status == "blind" and self._has_driven
        self.outcome = (
            ENDED_WELL if status in refusals(self.trial) and not is_late else OUT_OF_STEPS
        )


def refusals(trial: Trial) -> tuple[str, ...]:
    """The statuses with which it is right to give this trial up."""
    return REFUSALS.get(trial.change or "", ("not_found",) if trial.goal is None else ())


Player = Callable[[Episode], None]


def as_player(policy: Actor, wrong_name: bool = False) -> Player:
    """Plays an episode with frames and a name alone: with `wrong_name`, another target's there."""
    policy = for_straight_frames(policy)

    def play(episode: Episode) -> None:
        name = episode.trial.other_targets[0] if wrong_name else episode.trial.target
        follows = episode.interval < np.inf and getattr(policy, "uses_odometry", False)
        odometry: dict[str, Any] = {"moved": np.zeros(3)} if follows else {}
        policy.reset()
        while not episode.done:
            action = policy.act(episode.observe(), name, **odometry)
            if (status := getattr(policy, "status", "")) in ("not_found", "blind", "blocked"):
                episode.give_up(status)
            elif follows:
                odometry["moved"] = episode.follow(action)
            else:
                episode.step(action)

    return play


def scripted_expert(episode: Episode) -> None:
    """Plays an episode from the simulator's state, which also tells it when to give up."""
    if statuses := refusals(episode.trial):
        return episode.give_up(statuses[0])
    move = episode.follow if episode.interval < np.inf else episode.step
    while not episode.done:
        scene = episode.scene
        route = replace(episode.trial, scene=scene).route()
        if scene is not episode.trial.scene:  # Its route needs more room than a person leaves.
            episode.step((-_BACK_OFF, 0, 0))
        while not episode.done and episode.scene is scene:
            move(route.step(episode.pose))


def judge(
    play: Player,
    protocol: str = "paper",
    trials: int = 18,
    seed: int = 0,
    targets: Sequence[str] | None = None,
    self_stop: bool = False,
    robot: AnyRobot = None,
    world: AnyWorld = None,
    change: str | None = None,
    interval: float | None = None,
) -> pd.DataFrame:
    """`run_trials` for anything that plays an episode, such as the scripted expert."""
    robot, room = simulated_robot(robot), as_world(world)
    if not isinstance(trials, int | np.integer) or trials < 1:
        raise ValueError(f"Need a trial or more of each target. Received: trials={trials!r}")
    order = list(product(target_names(room, targets), range(trials)))
    rows = []
    for name, index in tqdm(order, desc=f"Trials ({protocol})", leave=False, delay=1):
        trial = draw_trial(protocol, name, index, seed, robot, room, change)
        play(episode := Episode(trial, self_stop, interval))
        rows.append(
            {
                "target": trial.target,
                "trial": index,
                "success": episode.success,
                "steps": episode.steps,
                "collided": episode.collided,
                "distance": round(episode.distance, 3),
                "in_view": trial.goal is not None
                and is_visible(trial.scene, trial.start, trial.target, trial.robot),
                "outcome": episode.outcome or OUT_OF_STEPS,
                "trial_seed": seed,
                "robot": robot_label(robot),
                "world": world_label(room),
                "room": trial.scene.room.style,
            }
            | ({"change": change} if change else {})
            | ({"stepped_in": episode.scene is not trial.scene} if trial.person else {})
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
    change: str | None = None,
    interval: float | None = None,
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
        change: one of `futreg_keras.sim.CHANGES`, such as "rug", drawn anew for each trial.
        interval: for a policy that `uses_odometry`, the seconds for which an action is followed
            before it is asked again, with `moved`. By default whole steps are taken, which
            `float("inf")` asks for too, but with "person" it is a third of a second.

    Returns:
        A row for each trial: target, trial, success, steps, collided, distance (m, at the end),
        in_view (whether the first frame shows the target), outcome, trial_seed, robot, world and
        room. A change adds its name, and "person" whether one `stepped_in`.
    """
    room = as_world(world)
    if robot is None:
        robot = getattr(policy, "robot", None)
    if targets is None and room.folder:
        targets = getattr(policy, "targets", None)
    play = as_player(policy)
    return judge(play, protocol, trials, seed, targets, self_stop, robot, room, change, interval)
