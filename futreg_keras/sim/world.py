"""What `robot=` and `world=` mean to the simulator, and worlds read from a folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from futreg_keras.body import IDEAL, PRESETS, Robot, as_robot
from futreg_keras.data.cache import checksum
from futreg_keras.sim.scene import OFFICE, Room
from futreg_keras.sim.shapes import TARGET_RADIUS

AnyRobot = Robot | str | None
AnyWorld = Room | Path | str | None

_OBSTACLE = "block"
_TOLERANCE = 0.02  # metres, on an object's size and place
_LARGEST_ROOM = 60.0  # metres; an outline in centimetres is larger


def simulated_robot(robot: AnyRobot) -> Robot:
    """The robot that is simulated: what is not known of it is as on the ideal robot."""
    if robot is None or robot == Robot():
        return IDEAL
    robot = as_robot(robot)
    camera_height = min(measure(IDEAL, "camera_height"), robot.top)
    robot = robot.filled_from(replace(IDEAL, camera_height=camera_height))
    nearest = round(measure(robot, "radius") + TARGET_RADIUS + 0.05, 3)
    if robot.stop_distance < nearest:
        raise ValueError(
            f"A robot of radius {robot.radius} m would touch a simulated target before it stopped. "
            f"Give it a `stop_distance` of at least {nearest}. Received: {robot.stop_distance}"
        )
    return robot


def measure(robot: Robot, name: str) -> float:
    """One of the measurements that a robot may not know, as it is simulated."""
    return getattr(IDEAL if getattr(robot, name) is None else robot, name)


def as_world(world: AnyWorld) -> Room:
    """The room itself, the one in that folder, or the office."""
    return OFFICE if world is None else world if isinstance(world, Room) else read_world(world)


def target_names(room: Room, targets: Sequence[str] | None) -> tuple[str, ...]:
    """The room's targets, or those that are asked for, however their accents are encoded."""
    names = room.targets if targets is None else [targets] if isinstance(targets, str) else targets
    spelled = {normalize("NFC", name): name for name in room.targets}
    composed = [normalize("NFC", str(name)) for name in names]
    if not composed or not set(composed) <= set(spelled):
        raise ValueError(f"The simulated targets are {list(room.targets)}. Received: {targets!r}")
    return tuple(spelled[name] for name in composed)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def robot_label(robot: Robot) -> str:
    """A preset's name, with or without its height, or else a hash of every measurement."""
    names = [name for name, one in PRESETS.items() if robot in (one, replace(one, height=None))]
    return names[0] if names else "robot-" + _hash(f"{robot!r}{robot.height or ''}")


def world_label(room: Room) -> str:
    """The word "office", or a folder's name with a hash of its files and its targets."""
    if room.folder:
        return f"{room.folder.name}-{_hash(repr((room.contents, room.targets)))}"
    return "office" if room == OFFICE else f"room-{_hash(repr(room))}"


def read_world(folder: str | Path, without: Sequence[str] = ()) -> Room:
    """The world in `folder`. Each object is a target, except "block" and those in `without`."""
    folder = Path(folder).expanduser().resolve()
    for name in ("scene.xml", "outline.csv", "objects"):
        if not (folder / name).exists():
            raise FileNotFoundError(
                f"There is no {folder / name}. A world is a folder with scene.xml, outline.csv "
                "and objects/<name>.obj."
            )
    meshes = sorted((folder / "objects").glob("[!.]*.obj"))
    for mesh in meshes:
        _check_size(mesh)
    objects = tuple(mesh.stem for mesh in meshes if mesh.stem != _OBSTACLE)
    left_out = {without} if isinstance(without, str) else set(without)
    targets = tuple(name for name in objects if name not in left_out)
    if not targets or not left_out <= set(objects):
        raise ValueError(
            f"{folder} needs a target, and `without` may name only its objects. "
            f"It has {list(objects)}. Received: {without=}"
        )
    walls = _read_walls(folder / "outline.csv")
    low, high = walls[:, :2].min(axis=0), walls[:, :2].max(axis=0)
    files = [
        (path.relative_to(folder).as_posix(), checksum(path))
        for path in sorted(folder.rglob("[!.]*"))
        if path.is_file()
    ]
    return Room(
        half_size=tuple((high - low) / 2),
        furniture=(),
        centre=tuple((high + low) / 2),
        walls=tuple(map(tuple, walls.tolist())),
        objects=objects,
        targets=targets,
        obstacle=_OBSTACLE,
        folder=folder,
        contents=_hash(repr(files)),
    )


def _read_walls(path: Path) -> np.ndarray:
    """Rows of x0, y0, x1, y1. A `polygon` column sets furniture apart from the room's outline."""
    try:
        table = pd.read_csv(path).rename(columns=lambda name: name.strip().lower())
        names = table["polygon"] if "polygon" in table else np.zeros(len(table))
        polygons = [
            rows[["x", "y"]].to_numpy(float) for _, rows in table.groupby(names, dropna=False)
        ]
        walls = np.concatenate([np.hstack([ends, np.roll(ends, -1, 0)]) for ends in polygons])
    except (KeyError, ValueError) as error:
        raise ValueError(f"{path} needs the columns x and y, with numbers: {error}") from error
    if min(map(len, polygons)) < 3 or not np.isfinite(walls).all():
        raise ValueError(f"{path}: each polygon needs three corners or more, each with x and y.")
    if (size := np.ptp(walls, axis=0).max()) > _LARGEST_ROOM:
        raise ValueError(f"{path} spans {size:g}. It must be in metres, {_LARGEST_ROOM:g} at most.")
    return walls[(walls[:, :2] != walls[:, 2:]).any(axis=1)]  # a corner may be given twice


def _check_size(mesh: Path) -> None:
    rows = [line.split()[1:4] for line in mesh.read_bytes().splitlines() if line.startswith(b"v ")]
    try:
        x, y, z = np.array(rows, float).T
    except ValueError as error:
        raise ValueError(f"{mesh} is not a Wavefront mesh: its vertices cannot be read.") from error
    if (radius := np.hypot(x, y).max()) > TARGET_RADIUS + _TOLERANCE or abs(z.min()) > _TOLERANCE:
        raise ValueError(
            f"{mesh} must stand on the origin, z up, within a radius of {TARGET_RADIUS} m. "
            f"Its radius is {radius:.3g} and its lowest point is at {z.min():.3g}."
        )
