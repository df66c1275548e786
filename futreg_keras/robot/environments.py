"""A ROS robot as a TF-Agents environment."""

from datetime import datetime
from pathlib import Path

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from tf_agents.environments import py_environment
from tf_agents.trajectories import time_step

from futreg_keras import runtime
from futreg_keras.data.lens import straighten
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run
from futreg_keras.policy import Policy
from futreg_keras.robot.arming import check_policy
from futreg_keras.robot.ros_robot import RosRobot, View
from futreg_keras.robot.settings import SIMULATED
from futreg_keras.robot.specs import action_spec, observation, observation_spec


class RosEnvironment(py_environment.PyEnvironment):
    """A drive to `target`, which ends at the zero action or at the robot's step limit.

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
        self._steps = 0
        self._unsaved = False
        self.recording: Path | None = None

    def observation_spec(self) -> dict:
        return observation_spec(self._policy)

    def action_spec(self) -> object:
        return action_spec(self._policy.robot)

    def close(self) -> None:
        try:
            self._robot.disarm()
        finally:
            if self._unsaved:
                frames, poses, times = map(np.array, zip(*self._views, strict=True))
                folder = self._recordings / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
                write_run(folder, Run(frames, poses, times))
                self.recording, self._unsaved = folder, False

    def _reset(self) -> time_step.TimeStep:
        if self._unsaved:
            self.close()
        self._views, self._steps = [], 0
        return time_step.restart(self._observe())

    def _step(self, action: np.ndarray) -> time_step.TimeStep:
        self._unsaved |= self._robot.armed
        self._steps += 1
        try:
            self._robot.move(action, self._policy.robot)
            seen = self._observe()
        except BaseException:
            self.close()
            raise
        arrived = not np.any(action)
        if not arrived and self._steps < self._robot.settings.max_steps:
            return time_step.transition(seen, reward=0.0)
        self.close()
        return (time_step.termination if arrived else time_step.truncation)(seen, reward=0.0)

    def _observe(self) -> dict:
        view = self._robot.look()
        if self._is_real:
            self._policy.check_camera(view.frame)
        self._views.append(view)
        return observation(self._policy, straighten(view.frame, self._lens), self.target)
