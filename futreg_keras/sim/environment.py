"""The judge's trials as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from futreg_keras.data.images import whole_shape
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.trials import OUT_OF_STEPS, Episode
from futreg_keras.sim.world import AnyRobot, AnyWorld, as_world, simulated_robot, target_names

Step = tuple[dict, float, bool, bool, dict]


class OfficeEnv(gymnasium.Env):
    """A new trial at each reset, or always `trial`. Ending well earns a reward of one.

    The arguments are those of `run_trials`. After `reset(seed=s)`, resets go through the trials of
    `run_trials(seed=s)`, taking the targets in turn. `episode` is the trial in progress.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        protocol: str = "paper",
        robot: AnyRobot = None,
        world: AnyWorld = None,
        targets: Sequence[str] | None = None,
        self_stop: bool = False,
        trial: Trial | None = None,
        render_mode: str | None = None,
        change: str | None = None,
    ) -> None:
        self.protocol, self.render_mode, self._trial = protocol, render_mode, trial
        self.change = change
        self.robot = trial.robot if trial else simulated_robot(robot)
        self.room = trial.scene.room if trial else as_world(world)
        self.targets = target_names(self.room, targets)
        self._seed, self._resets = int(self.np_random.integers(2**31)), 0
        self.episode = Episode(self._draw(), self_stop)
        frame = spaces.Box(0, 255, (*whole_shape(self.robot.aspect), 3), np.uint8)
        target = spaces.Discrete(len(self.targets))
        self.observation_space = spaces.Dict(frame=frame, target=target)
        self.action_space = spaces.Box(-self.robot.max_action, self.robot.max_action)

    def _draw(self) -> Trial:
        # The seed also moves the first target, for callers who give every reset a new one.
        target = self.targets[(self._seed + self._resets) % len(self.targets)]
        index = self._resets // len(self.targets)
        return self._trial or draw_trial(
            self.protocol, target, index, self._seed, self.robot, self.room, self.change
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self._seed, self._resets = (self._seed, self._resets + 1) if seed is None else (seed, 0)
        self.episode = Episode(self._draw(), self.episode.self_stop)
        observation, *_, info = self._report()
        return observation, info

    def step(self, action: np.ndarray) -> Step:
        self.episode.step(action)
        return self._report()

    def give_up(self, status: str = "not_found") -> Step:
        """In place of a step, say that the target is not there, as `absent` asks."""
        self.episode.give_up(status)
        observation, reward, *_, info = self._report()
        return observation, reward, True, False, info

    def render(self) -> Any:
        return self._frame.copy() if self.render_mode else None

    def _report(self) -> Step:
        episode, name = self.episode, self.episode.trial.target
        self._frame = episode.observe()
        observation = {"frame": self._frame.copy(), "target": np.int64(self.targets.index(name))}
        truncated = episode.outcome == OUT_OF_STEPS
        info = {"target": name, "outcome": episode.outcome}
        return observation, float(episode.success), episode.done and not truncated, truncated, info
