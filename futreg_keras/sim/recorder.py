"""Simulated runs: the scripted expert drives with a person's imprecision, at 10 Hz."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from futreg_keras.body import IDEAL, Robot
from futreg_keras.data.images import crop_resize
from futreg_keras.data.run import Run
from futreg_keras.poses import arc, compose, relative
from futreg_keras.sim.decor import MAX_OBSTACLES
from futreg_keras.sim.expert import Route
from futreg_keras.sim.protocols import Protocol, lay_out, standing_room
from futreg_keras.sim.scene import OFFICE, Room, Scene, Thing
from futreg_keras.sim.senses import SPEED, TURN_RATE, Senses
from futreg_keras.sim.shapes import TARGET_RADIUS
from futreg_keras.sim.world import measure

RATE = 10
_MAX_FRAMES = 600  # to one goal
_KEY_FRAMES = 3  # for which a key is held
_STOPS_EARLY, _STOPS_LATE = 0.08, 0.06  # metres, with keys
_FACING = 0.1  # radians
_SAFETY_GAP = 0.04
# Sets the recordings' random streams apart from those of every trial.
_STREAM = 2018

Drive = tuple[Scene, list[np.ndarray]]


def _steer(
    route: Route, pose: np.ndarray, rng: np.random.Generator, wobble: float
) -> Iterator[np.ndarray]:
    """Poses along a route, with a wandering error of `wobble` radians in the heading."""
    pace, stop = rng.uniform(0.85, 1.15), route.robot.stop_distance + rng.uniform(-0.02, 0.02)
    radius, error = measure(route.robot, "radius"), rng.normal(0, wobble)
    for _ in range(_MAX_FRAMES):
        remaining = route.remaining(pose) - stop
        clearance = float(route.scene.clearance(pose[:2]))
        error = 0.96 * error + 0.28 * rng.normal(0, wobble)
        care = np.clip(min(remaining, 5 * (clearance - (radius + 0.1))), 0, 1)
        bearing = route.bearing(pose) + care * error
        if remaining < 0.01 and abs(bearing) < _FACING:
            return
        aligned = np.clip((0.8 - abs(bearing)) / 0.5, 0, 1)
        speed = pace * SPEED * aligned * np.clip(4 * remaining + 0.2, 0, 1)
        turn = np.clip(2 * bearing, -TURN_RATE, TURN_RATE)
        moved = compose(pose, arc(speed / RATE, turn / RATE))
        if route.scene.clearance(moved[:2]) < min(radius + _SAFETY_GAP, clearance):
            moved[:2] = pose[:2]
        yield (pose := moved)


def _press_keys(
    route: Route, pose: np.ndarray, rng: np.random.Generator, wobble: float
) -> Iterator[np.ndarray]:
    """As `_steer`, at full speed or none. It ends when no key would help."""
    seconds = np.arange(1, _KEY_FRAMES + 1) / RATE
    radius, error = measure(route.robot, "radius"), rng.normal(0, wobble)
    stop = route.robot.stop_distance + rng.uniform(-_STOPS_LATE, _STOPS_EARLY - SPEED * seconds[-1])
    stop = max(stop, radius + TARGET_RADIUS + 0.01)
    for _ in range(_MAX_FRAMES // _KEY_FRAMES):
        clearance = float(route.scene.clearance(pose[:2]))
        error = 0.88 * error + 0.47 * rng.normal(0, wobble)
        care = np.clip(
            min(route.remaining(pose) - stop - 0.1, 5 * (clearance - radius - 0.1)), 0, 1
        )
        bearing = route.bearing(pose) + care * error
        turns = np.sign(bearing) * (abs(bearing) > _FACING) * TURN_RATE * seconds
        held = compose(pose, arc(SPEED * seconds, turns))
        is_safe = route.scene.clearance(held[:, :2]).min() >= min(radius + _SAFETY_GAP, clearance)
        if abs(bearing) > 0.45 or not is_safe or route.remaining(held[-1]) < stop:
            if not turns.any():
                return
            held = compose(pose, arc(0, turns))
        yield from held
        pose = held[-1]


def _pause(robot: Robot, rng: np.random.Generator) -> int:
    """How many frames a driver with keys stands still at one end of a run."""
    return int(rng.integers(RATE + 1)) if robot.faults else 0


def demonstration_path(
    target: str, index: int, seed: int, robot: Robot = IDEAL, room: Room = OFFICE
) -> Drive:
    """The scene and the true poses of one demonstration; every third goes round an obstacle."""
    rng = np.random.default_rng([seed, _STREAM, room.objects.index(target), index])
    rules = Protocol(0, np.radians(90), obstacle=index % 3 == 2)
    drive = _press_keys if robot.faults else _steer
    for _ in range(20):
        trial = lay_out(replace(room, targets=room.objects), rules, target, rng, robot)
        route = trial.route()
        poses = [trial.start] * (1 + _pause(robot, rng))
        poses += drive(route, trial.start, rng, np.radians(14))
        if route.remaining(poses[-1]) <= robot.stop_distance + _STOPS_EARLY:
            return trial.scene, poses + poses[-1:] * _pause(robot, rng)
    raise ValueError(f"The scripted driver cannot reach {target!r}: the room is too tight.")


def steady_steps(target: str, index: int, seed: int, robot: Robot, room: Room) -> np.ndarray:
    """At each frame of a demonstration, the step that its driver would take with no wander."""
    scene, poses = demonstration_path(target, index, seed, robot, room)
    route = Route(scene.without(target), scene.find(target).position, robot)
    drive, rng = _press_keys if robot.faults else _steer, np.random.default_rng(0)
    steps = np.zeros((len(poses), 3))
    for step, pose in zip(steps, poses, strict=True):
        for later in drive(route, pose, rng, 0.0):
            dx, dy, turn = move = relative(pose, later)
            share = max(np.hypot(dx, dy) / robot.max_step, abs(turn) / robot.max_radians)
            step[:] = move / max(share, 1)
            if share >= 1:
                break
    return steps


def exploration_path(
    index: int, steps: int, seed: int, robot: Robot = IDEAL, room: Room = OFFICE
) -> Drive:
    """A wander between random places, among three objects and some loose obstacles."""
    rng = np.random.default_rng([seed, _STREAM, len(room.objects), index])
    scene = Scene(replace(room, targets=room.objects))
    objects = dict.fromkeys(room.objects[(3 * index + i) % len(room.objects)] for i in range(3))
    for kind in [*objects] + [room.obstacle] * MAX_OBSTACLES:
        with suppress(ValueError):  # a small room holds fewer
            x, y = scene.free_point(rng, 0.9)
            scene = scene.adding(Thing(kind, x, y, rng.uniform(-np.pi, np.pi)))
    start = np.append(scene.free_point(rng, standing_room(robot)), rng.uniform(-np.pi, np.pi))
    poses, last = [start] * (1 + _pause(robot, rng)), max(steps - 1 - _pause(robot, rng), 0)
    drive = _press_keys if robot.faults else _steer
    while len(poses) < steps:
        route = Route(scene, scene.free_point(rng, 0.2), robot)
        poses += list(drive(route, poses[-1], rng, np.radians(20))) or poses[-1:] * robot.faults
    return scene, [poses[min(step, last)] for step in range(steps)]


def film(drive: Drive, robot: Robot, size: int | str, name: str) -> Run:
    """What the robot records of a drive: whole frames, or central squares of `size` pixels."""
    scene, poses = drive[0], np.array(drive[1])
    times = np.arange(len(poses)) / RATE
    # The start is a random draw of this run's own, so it can seed the faults.
    senses = Senses(scene, robot, np.random.default_rng(poses[0].view(np.uint32)))
    frames = []
    for step in range(len(poses)):
        since = slice(max(step - 1, 0), step + 1)
        frame = senses.frame(poses[since], times[since])
        frames.append(frame if isinstance(size, str) else crop_resize(frame, size))
    return Run(np.stack(frames), senses.odometry(poses), times, name)
