"""Floor plans: where things stand, and how far a point is from the nearest of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.sim.shapes import FOOTPRINTS, TARGET_RADIUS, TARGETS, Vector, blocked_floor

_FLAT = 0.005  # metres; a robot drives over what is lower


class Thing(NamedTuple):
    """A target or a piece of furniture, and its pose."""

    kind: str
    x: float
    y: float
    yaw: float = 0.0

    @property
    def position(self) -> np.ndarray:
        return np.array([self.x, self.y])


class Part(NamedTuple):
    """An upright box, cylinder, ellipsoid or plane of a prop, by its half sizes and its centre.

    The `look` "floor" gives it the floor's texture, and "sun" its own light.
    """

    shape: str
    size: Vector
    at: Vector
    rgba: Vector
    yaw: float = 0.0
    look: str = ""


class Drop(NamedTuple):
    """A step down from wall to wall. All that is ahead of the pose `edge` is `depth` lower."""

    edge: Vector
    depth: float

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Metres from each of the points [..., 2] to the edge; negative beyond it."""
        x, y, yaw = self.edge
        return ((x, y) - points) @ (np.cos(yaw), np.sin(yaw))


@dataclass(frozen=True)
class Room:
    """A rectangle of walls, and furniture. `style` seeds the colours and the lights.

    A room read from a `folder` has `walls` (x0, y0, x1, y1) inside that rectangle. Its recordings
    show all its `objects`; only `targets` are demonstrated, and only they stand in trials.
    """

    half_size: tuple[float, float]
    furniture: tuple[Thing, ...]
    style: int = 0
    centre: tuple[float, float] = (0.0, 0.0)
    walls: tuple[tuple[float, ...], ...] = ()
    objects: tuple[str, ...] = TARGETS
    targets: tuple[str, ...] = TARGETS
    obstacle: str = "box"
    folder: Path | None = None
    contents: str = ""  # a hash of the folder's files

    def distance_to_walls(self, points: np.ndarray) -> np.ndarray:
        """Metres from each of the points [..., 2] to the nearest wall; negative outside."""
        if not self.walls:
            return (self.half_size - np.abs(points - self.centre)).min(axis=-1)
        x0, y0, x1, y1 = np.transpose(self.walls)
        x, y, dx, dy = points[..., :1] - x0, points[..., 1:] - y0, x1 - x0, y1 - y0
        along = np.clip((x * dx + y * dy) / (dx**2 + dy**2), 0, 1)
        distance = np.hypot(x - along * dx, y - along * dy).min(axis=-1)
        # From inside, a ray along +x crosses an odd number of walls.
        spans = (points[..., 1:] < y0) != (points[..., 1:] < y1)
        crossings = (spans & ((y * dx - x * dy) * dy > 0)).sum(axis=-1)
        return np.where(crossings % 2, distance, -distance)


@dataclass(frozen=True)
class Scene:
    """A room with targets, loose obstacles and props in it. Its floor reflects a share `gloss`."""

    room: Room
    things: tuple[Thing, ...] = ()
    props: tuple[Part, ...] = ()
    gloss: float = 0.0
    drop: Drop | None = None

    def adding(self, thing: Thing) -> "Scene":
        return replace(self, things=(*self.things, thing))

    def without(self, kind: str) -> "Scene":
        return replace(self, things=tuple(thing for thing in self.things if thing.kind != kind))

    def find(self, kind: str) -> Thing:
        return next(thing for thing in self.things if thing.kind == kind)

    @cached_property
    def _footprints(self) -> dict[float, np.ndarray]:
        return {}

    def _footprints_below(self, top: float) -> np.ndarray:
        """What is solid up to `top`, as rectangles with a rim: a disc is a point with a rim."""
        rows: list[Vector] = []
        for kind, x, y, yaw in (*self.room.furniture, *self.things):
            if self.room.folder or kind in TARGETS:
                rows.append((x, y, 1, 0, 0, 0, TARGET_RADIUS))
                continue
            cos, sin = np.cos(yaw), np.sin(yaw)
            for dx, dy, *half in blocked_floor(kind, top):
                rows.append((x + cos * dx - sin * dy, y + sin * dx + cos * dy, cos, sin, *half, 0))
        for shape, (depth, width, height), (x, y, z), _, yaw, _ in self.props:
            if z + height > _FLAT and z - height <= top:
                outline = (0, 0, depth) if shape == "cylinder" else (depth, width, 0)
                rows.append((x, y, np.cos(yaw), np.sin(yaw), *outline))
        return np.reshape(rows, (-1, 7)).T

    def distance_to_things(self, points: np.ndarray, top: float = np.inf) -> np.ndarray:
        """Metres from each of the points [..., 2] to the nearest edge of what is below `top`."""
        if top not in self._footprints:
            self._footprints[top] = self._footprints_below(top)
        x, y, cos, sin, depth, width, rim = self._footprints[top]
        dx, dy = points[..., :1] - x, points[..., 1:] - y
        ahead = np.maximum(np.abs(cos * dx + sin * dy) - depth, 0)
        beside = np.maximum(np.abs(cos * dy - sin * dx) - width, 0)
        return (np.sqrt(ahead**2 + beside**2) - rim).min(axis=-1, initial=np.inf)

    def clearance(self, points: ArrayLike, top: float = np.inf) -> np.ndarray:
        """Metres from each of the points [..., 2] to the nearest wall, or thing below `top`."""
        points = np.asarray(points, float)
        return np.minimum(self.room.distance_to_walls(points), self.distance_to_things(points, top))

    def free_point(self, rng: np.random.Generator, margin: float) -> np.ndarray:
        """A uniform point of the floor, at least `margin` from everything."""
        for _ in range(200):
            points = rng.uniform(-1, 1, (16, 2)) * self.room.half_size + self.room.centre
            if len(free := points[self.clearance(points) >= margin]):
                return free[0]
        raise ValueError(f"The room is too small: no place in it is {margin:.2f} m from all else.")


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
            if Scene(Room(half, tuple(furniture))).distance_to_things(centre) > width + 0.1:
                furniture.append(Thing(kind, centre[0], centre[1], yaw))
                break
    for _ in range(3):
        x, y = Scene(Room(half, tuple(furniture))).free_point(rng, 0.35)
        furniture.append(Thing("chair", x, y, rng.uniform(-np.pi, np.pi)))
    return Room(half, tuple(furniture), style)
