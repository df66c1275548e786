"""The simulator as a TF-Agents environment."""

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from tf_agents.environments import py_environment
from tf_agents.trajectories import time_step

from futreg_keras.policy import Policy
from futreg_keras.robot.specs import ACTION_SPEC, observation, observation_spec
from futreg_keras.sim.protocols import Trial
from futreg_keras.sim.trials import Episode


class SimulatorEnvironment(py_environment.PyEnvironment):
    """One simulated trial, seen as `policy` needs it. Success earns a reward of one.

    `episode` holds the judge's verdict, and `frames` what the camera saw at its full size.
    """

    def __init__(self, policy: Policy, trial: Trial, self_stop: bool = True):
        super().__init__(handle_auto_reset=True)
        self._policy, self.target = policy, trial.target
        self.episode = Episode(trial, self_stop)
        self.frames: list[np.ndarray] = []

    def observation_spec(self) -> dict:
        return observation_spec(self._policy)

    def action_spec(self) -> object:
        return ACTION_SPEC

    def _reset(self) -> time_step.TimeStep:
        self.episode, self.frames = Episode(self.episode.trial, self.episode.self_stop), []
        return time_step.restart(self._observe())

    def _step(self, action: np.ndarray) -> time_step.TimeStep:
        self.episode.step(action)
        outcome = time_step.termination if self.episode.done else time_step.transition
        return outcome(self._observe(), reward=float(self.episode.success))

    def _observe(self) -> dict:
        self.frames.append(self.episode.observe())
        return observation(self._policy, self.frames[-1], self.target)
