"""A ROS robot as a TF-Agents environment."""

import math
from datetime import datetime
from pathlib import Path

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from tf_agents.environments import py_environment
from tf_agents.trajectories import time_step

from futreg_keras import poses, runtime
from futreg_keras.data.lens import straighten
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run
from futreg_keras.policy import Policy
from futreg_keras.robot.arming import check_policy
from futreg_keras.robot.ros_robot import RosRobot, View
from futreg_keras.robot.settings import SIMULATED
from futreg_keras.robot.specs import MOVED_SPEC, action_spec, observation, observation_spec

STEP_SECONDS = 3.0  # count as a step, however little the robot moves in them


class RosEnvironment(py_environment.PyEnvironment):
    """A drive to `target`, which ends at the zero action or at the robot's step limit.

    A policy that `uses_odometry` decides while the robot moves, and its observation says how far
    it has "moved" since the last frame. Any other gets `whole_steps`, from rest to rest.

    However it ends, the robot is disarmed and the drive is saved as a run in `recording`, a new
    folder under `recordings`. Nothing judges a real robot, so the reward is always zero.
    Only a `SimulatedRobot` may be driven by a policy that has `problems`.
    """

    def __init__(
        self, policy: Policy, robot: RosRobot, target: str, recordings: str | Path | None = None
    ):
        super().__init__(handle_auto_reset=True)
        self._policy, self._robot, self.target = policy.without_lens(), robot, target
        self._is_real = robot.address not in SIMULATED
        if self._is_real:
            check_policy(policy)
        self._lens = policy.robot.lens if self._is_real else None
        self._recordings = Path(recordings or runtime.workspace() / "drives").expanduser()
        self._recordings.mkdir(parents=True, exist_ok=True)  # fail before the drive, not after
        self._views: list[View] = []
        self._steps = 0.0
        self.whole_steps = not policy.uses_odometry
        self._unsaved = False
        self.recording: Path | None = None

    def observation_spec(self) -> dict:
        moved = {"moved": MOVED_SPEC} if self._policy.uses_odometry else {}
        return observation_spec(self._policy) | moved

    def action_spec(self) -> object:
        return action_spec(self._policy.robot)

    def close(self) -> None:
        try:
            self._robot.disarm()
        finally:
            if self._unsaved:
                frames, places, times = map(np.array, zip(*self._views, strict=True))
                folder = self._recordings / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
                write_run(folder, Run(frames, places, times))
                self.recording, self._unsaved = folder, False

    def _reset(self) -> time_step.TimeStep:
        if self._unsaved:
            self.close()
        self._views, self._steps = [], 0.0
        return time_step.restart(self._observe(self._robot.look()))

    def _step(self, action: np.ndarray) -> time_step.TimeStep:
        self._unsaved |= self._robot.armed
        try:
            seen = self._observe(self._carry_out(action))
        except BaseException:
            self.close()
            raise
        arrived = not np.any(action)
        if not arrived and self._steps < self._robot.settings.max_steps:
            return time_step.transition(seen, reward=0.0)
        self.close()
        return (time_step.termination if arrived else time_step.truncation)(seen, reward=0.0)

    def _carry_out(self, action: np.ndarray) -> View:
        body = self._policy.robot
        if self.whole_steps:
            self._steps += 1
            self._robot.move(action, body)
            return self._robot.look()
        last = self._views[-1]
        view = self._robot.follow(action, last, body)
        dx, dy, turn = poses.relative(last.pose, view.pose)
        shares = math.hypot(dx, dy) / body.max_step, abs(turn) / body.max_radians
        self._steps += min(max(*shares, (view.time - last.time) / STEP_SECONDS), 1)
        return view

    def _observe(self, view: View) -> dict:
        if self._is_real:
            self._policy.check_camera(view.frame)
        seen = observation(self._policy, straighten(view.frame, self._lens), self.target)
        if self._policy.uses_odometry:
            last = self._views[-1] if self._views else view
            seen["moved"] = poses.relative(last.pose, view.pose).astype(np.float32)
        self._views[math.ceil(self._steps) :] = [view]  # Only each step's last view is kept.
        return seen
