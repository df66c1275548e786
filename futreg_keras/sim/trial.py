"""One trial, as it is laid out before it begins."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from futreg_keras.body import IDEAL, Robot
from futreg_keras.sim.expert import Route
from futreg_keras.sim.scene import Part, Scene


class Optics(NamedTuple):
    """What becomes of the light on its way into a frame. The defaults are a realistic robot's."""

    tint: tuple[float, ...] = (1.0, 1.0, 1.0)
    blur: float = 0.0  # a standard deviation, in heights of the frame
    vignette: float = 0.0  # the share of the light that the corners lose
    saturation: float = 1.0
    noise: float = 3.0  # levels of 255, a standard deviation
    jpeg_quality: int = 75

    def transmit(self, frame: np.ndarray) -> np.ndarray:
        """The light that reaches the sensor, before exposure, noise and compression."""
        height, width, _ = frame.shape
        light = gaussian_filter(frame * np.float32(self.tint), self.blur * height, axes=(0, 1))
        grey = light.mean(axis=-1, keepdims=True)
        corner = np.add.outer(np.linspace(-1, 1, height) ** 2, np.linspace(-1, 1, width) ** 2) / 2
        return (grey + self.saturation * (light - grey)) * (1 - self.vignette * corner[..., None])


class Person(NamedTuple):
    """Someone who steps into the robot's way once it is `within` so many metres of the target."""

    parts: tuple[Part, ...]
    within: float


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that makes a trial the same for every model; `seed` is for noise and faults."""

    scene: Scene
    start: np.ndarray
    target: str
    max_steps: int
    seed: int
    robot: Robot = IDEAL
    own_stop: bool = False
    change: str | None = None
    optics: Optics | None = None
    person: Person | None = None

    @property
    def goal(self) -> np.ndarray | None:
        """Where the target stands, if it is in the room."""
        return next((each.position for each in self.scene.things if each.kind == self.target), None)

    @property
    def success_distance(self) -> float:
        return self.robot.stop_distance + (0.2 if self.own_stop else 0.1)

    @property
    def other_targets(self) -> list[str]:
        kinds = [thing.kind for thing in self.scene.things]
        return [kind for kind in kinds if kind not in (self.target, self.scene.room.obstacle)]

    def route(self) -> Route:
        """The scripted expert's way to the target, which must be in the room."""
        goal = self.scene.find(self.target).position
        return Route(self.scene.without(self.target), goal, self.robot)
