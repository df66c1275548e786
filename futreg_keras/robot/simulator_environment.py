"""The simulator as a TF-Agents environment."""

from collections.abc import Sequence

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from tf_agents.environments import py_environment
from tf_agents.trajectories import time_step

from futreg_keras.data.images import whole_shape
from futreg_keras.policy import Policy
from futreg_keras.robot import specs
from futreg_keras.sim.environment import OfficeEnv, Step
from futreg_keras.sim.protocols import Trial
from futreg_keras.sim.trials import Episode
from futreg_keras.sim.world import AnyRobot, AnyWorld


class SimulatorEnvironment(py_environment.PyEnvironment):
    """`OfficeEnv` for TF-Agents: a new trial at each reset, or always `trial`.

    With a `policy`, frames and target indices are as it needs them, and its robot is the default.
    `episode` holds the judge's verdict, and `frames` what the camera saw at its full size.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        trial: Trial | None = None,
        self_stop: bool = True,
        *,
        protocol: str = "paper",
        robot: AnyRobot = None,
        world: AnyWorld = None,
        targets: Sequence[str] | None = None,
        seed: int | None = None,
    ):
        super().__init__(handle_auto_reset=True)
        if policy and not trial:
            robot, targets = robot or policy.robot, targets or policy.targets
        self._office = OfficeEnv(protocol, robot, world, targets, self_stop, trial)
        self._policy, self._seed = policy and policy.without_lens(), seed
        self.frames: list[np.ndarray] = []

    @property
    def episode(self) -> Episode:
        return self._office.episode

    def observation_spec(self) -> dict:
        if self._policy:
            return specs.observation_spec(self._policy)
        shape = (*whole_shape(self._office.robot.aspect), 3)
        return specs.frame_and_target(shape, len(self._office.targets))

    def action_spec(self) -> object:
        return specs.action_spec(self._office.robot)

    def render(self, mode: str = "rgb_array") -> np.ndarray:
        if mode != "rgb_array" or not self.frames:
            raise ValueError(f'Call `reset`, and render in the mode "rgb_array". Received: {mode=}')
        return self.frames[-1]

    def give_up(self, status: str = "not_found") -> time_step.TimeStep:
        """In place of a step, say that the target is not there, as `absent` asks."""
        self._current_time_step = self._convert(self._office.give_up(status))
        return self._current_time_step

    def _reset(self) -> time_step.TimeStep:
        seen, _ = self._office.reset(seed=self._seed)
        self._seed, self.frames = None, []
        return time_step.restart(self._observe(seen))

    def _step(self, action: np.ndarray) -> time_step.TimeStep:
        return self._convert(self._office.step(action))

    def _convert(self, step: Step) -> time_step.TimeStep:
        seen, reward, terminated, truncated, _ = step
        if terminated:
            return time_step.termination(self._observe(seen), reward)
        kind = time_step.truncation if truncated else time_step.transition
        return kind(self._observe(seen), reward)

    def _observe(self, seen: dict) -> dict:
        self.frames.append(seen["frame"])
        if self._policy:
            return specs.observation(self._policy, seen["frame"], self.episode.trial.target)
        return {"frame": seen["frame"], "target": np.array(seen["target"], np.int32)}
