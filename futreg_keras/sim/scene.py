"""Floor plans: where things stand, and how far a point is from the nearest of them."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.poses import relative
from futreg_keras.sim.shapes import FOOTPRINTS, TARGET_RADIUS, TARGETS

ROBOT_RADIUS = 0.15


class Thing(NamedTuple):
    """A target or a piece of furniture, and its pose."""

    kind: str
    x: float
    y: float
    yaw: float = 0.0

    @property
    def position(self) -> np.ndarray:
        return np.array([self.x, self.y])

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Metres from each of the points [..., 2] to this thing's edge."""
        if self.kind in TARGETS:
            return np.linalg.norm(points - self.position, axis=-1) - TARGET_RADIUS
        local = relative(self[1:], np.insert(points, 2, 0, axis=-1))[..., :2]
        return np.linalg.norm(np.maximum(np.abs(local) - FOOTPRINTS[self.kind], 0), axis=-1)


@dataclass(frozen=True)
class Room:
    """Walls centred on the origin, and furniture. `style` seeds the colours and the lights."""

    half_size: tuple[float, float]
    furniture: tuple[Thing, ...]
    style: int = 0


@dataclass(frozen=True)
class Scene:
    """A room with targets and loose boxes in it."""

    room: Room
    things: tuple[Thing, ...] = ()

    def adding(self, thing: Thing) -> "Scene":
        return Scene(self.room, (*self.things, thing))

    def without(self, kind: str) -> "Scene":
        return Scene(self.room, tuple(thing for thing in self.things if thing.kind != kind))

    def find(self, kind: str) -> Thing:
        return next(thing for thing in self.things if thing.kind == kind)

    def clearance(self, points: ArrayLike) -> np.ndarray:
        """Metres from each of the points [..., 2] to the nearest wall or thing."""
        points = np.asarray(points, float)
        walls = (self.room.half_size - np.abs(points)).min(axis=-1)
        things = (*self.room.furniture, *self.things)
        return np.min([walls, *(thing.distance(points) for thing in things)], axis=0)

    def free_point(self, rng: np.random.Generator, margin: float) -> np.ndarray:
        """A uniform point of the floor, at least `margin` from everything."""
        while True:
            points = rng.uniform(-1, 1, (16, 2)) * self.room.half_size
            if len(free := points[self.clearance(points) >= margin]):
                return free[0]


_NORTH, _WEST, _SOUTH = np.pi / 2, np.pi, -np.pi / 2

OFFICE = Room(
    (3.5, 3.0),
    (
        Thing("desk", -2.1, 2.65, _SOUTH),
        Thing("chair", -2.3, 2.15, 1.8),
        Thing("desk", -0.4, 2.65, _SOUTH),
        Thing("chair", -0.65, 2.2, 1.3),
        Thing("cabinet", 1.5, 2.75, _SOUTH),
        Thing("shelf", 3.33, 1.5, _WEST),
        Thing("sofa", 3.12, -1.3, _WEST),
        Thing("cabinet", -2.6, -2.75, _NORTH),
        Thing("shelf", -3.33, -0.2),
        Thing("desk", 0.3, -2.3, _WEST),
        Thing("chair", -0.3, -2.1, 0.2),
        Thing("chair", 1.3, 0.7, 3.6),
    ),
)


@cache
def new_room(style: int) -> Room:
    """A room with its own size, layout, colours and lights. Style 0 is the office's."""
    rng = np.random.default_rng(style)
    half = (rng.uniform(3.0, 4.0), rng.uniform(2.6, 3.3))
    furniture: list[Thing] = []
    for kind in ("desk", "desk", "sofa", "shelf", "shelf", "cabinet", "cabinet", "desk"):
        depth, width = FOOTPRINTS[kind]
        for _ in range(50):
            wall = int(rng.integers(4))
            yaw, axis = wall * np.pi / 2, wall % 2
            inward = np.array([np.cos(yaw), np.sin(yaw)])
            along = inward[::-1] * rng.uniform(-1, 1) * (half[1 - axis] - width)
            centre = along - inward * (half[axis] - depth)
            if all(other.distance(centre) > width + 0.1 for other in furniture):
                furniture.append(Thing(kind, centre[0], centre[1], yaw))
                break
    for _ in range(3):
        x, y = Scene(Room(half, tuple(furniture))).free_point(rng, 0.35)
        furniture.append(Thing("chair", x, y, rng.uniform(-np.pi, np.pi)))
    return Room(half, tuple(furniture), style)
