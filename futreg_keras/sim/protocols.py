"""The trial protocols: where the robot, the target and the other things start."""

from typing import Literal, NamedTuple

import numpy as np

from futreg_keras.body import IDEAL, Robot
from futreg_keras.poses import wrap
from futreg_keras.sim.changes import CHANGES, EVERYWHERE, changed
from futreg_keras.sim.scene import Room, Scene, Thing, new_room
from futreg_keras.sim.shapes import TARGET_RADIUS
from futreg_keras.sim.trial import Trial
from futreg_keras.sim.world import (
    AnyRobot,
    AnyWorld,
    as_world,
    measure,
    simulated_robot,
    target_names,
)


class Protocol(NamedTuple):
    """With `own_stop`, a trial ends well only by the policy's own word."""

    max_steps: int
    max_heading: float = np.pi
    distance: tuple[float, float] = (2, 4)
    target: Literal["in sight", "hidden", "absent"] = "in sight"
    obstacle: bool = False
    new_room: bool = False
    own_stop: bool = False


# A protocol's place in this list seeds its trials, so a new one goes at the end.
PROTOCOLS = {
    "paper": Protocol(19, np.radians(60)),
    "search": Protocol(40),
    "clutter": Protocol(30, np.radians(60), obstacle=True),
    "new_room": Protocol(19, np.radians(60), new_room=True),
    "open": Protocol(60, distance=(1.5, 3.2), own_stop=True),
    "blocked": Protocol(60, distance=(1.5, 3.2), obstacle=True, own_stop=True),
    "hidden": Protocol(150, distance=(0, 6), target="hidden", own_stop=True),
    "absent": Protocol(150, distance=(0, 6), target="absent", own_stop=True),
}

_CLEAR_OF_LINE = 0.5
_OBSTACLE_FROM_ENDS = 0.8
_ATTEMPTS = 300
_LAYOUTS = 20  # in which to look for a way round a change's prop


def standing_room(robot: Robot) -> float:
    """How far from all else the robot starts, and a target stands."""
    return max(0.4, measure(robot, "radius") + 0.2)


def _is_hidden(scene: Scene, start: np.ndarray, target: Thing, robot: Robot) -> bool:
    """Whether no pixel of `target` shows as the robot turns on the spot."""
    from futreg_keras.sim.camera import is_visible  # here, so that floor plans need no renderer

    dx, dy = target.position - start
    beside = np.outer([-1, 0, 1], [-dy, dx]) / np.hypot(dx, dy) * (TARGET_RADIUS + 0.05)
    if scene.clearance(np.linspace(start, target.position + beside, 200)).min(axis=0).max() > 0:
        return False
    # The floor plan is not enough: a camera sees under a chair and over a sofa.
    turns = np.arange(0, measure(robot, "field_of_view") / 2 + 15, 3)
    headings = np.arctan2(dy, dx) + np.radians(np.outer(turns, [1, -1]).ravel()[1:])
    scene = scene.adding(target)
    return not any(is_visible(scene, (*start, yaw), target.kind, robot) for yaw in headings)


def _attempt(
    room: Room, rules: Protocol, kinds: list[str], robot: Robot, rng: np.random.Generator
) -> Trial | None:
    """A trial of the first of `kinds`, or None if its start leaves no place for something."""
    scene, target, margin = Scene(room), kinds[0], standing_room(robot)
    start = scene.free_point(rng, margin)
    nearest = max(rules.distance[0], robot.stop_distance + margin)
    line, bearing = np.array([start]), 0.0
    for kind in kinds[1:] if rules.target == "absent" else kinds:
        for _ in range(60):
            x, y = point = scene.free_point(rng, margin)
            thing = Thing(kind, x, y, rng.uniform(-np.pi, np.pi))
            if not nearest <= np.linalg.norm(point - start) <= rules.distance[1]:
                continue
            if np.linalg.norm(line - point, axis=1).min() - TARGET_RADIUS <= _CLEAR_OF_LINE:
                continue
            if rules.target == "in sight":
                if scene.clearance(np.linspace(start, point, 80)).min() > 0.03:
                    break
            elif kind != target or _is_hidden(scene, start, thing, robot):
                break
        else:
            return None
        scene = scene.adding(thing)
        if kind == target:
            line, offset = np.linspace(start, point, 80), point - start
            bearing = np.arctan2(offset[1], offset[0])
    if rules.obstacle:
        length = float(np.linalg.norm(offset))
        gap = min(_OBSTACLE_FROM_ENDS, length / 2)
        x, y = centre = start + offset / length * rng.uniform(gap, length - gap)
        if scene.clearance(centre) < 0.25:  # it would overlap the furniture
            return None
        scene = scene.adding(Thing(room.obstacle, x, y, rng.uniform(-np.pi, np.pi)))
    pose = np.append(start, wrap(bearing + rng.uniform(-1, 1) * rules.max_heading))
    seed = int(rng.integers(2**31))
    return Trial(scene, pose, target, rules.max_steps, seed, robot, rules.own_stop)


def _can_be_won(trial: Trial) -> bool:
    if trial.scene.clearance(trial.start[:2]) < standing_room(trial.robot):
        return False
    return not trial.own_stop or trial.goal is None or trial.route().is_passable(trial.start)


def lay_out(
    room: Room, rules: Protocol, target: str, rng: np.random.Generator, robot: Robot = IDEAL
) -> Trial:
    """A random trial under `rules`, with two other targets if the room has them."""
    names = [name for name in room.targets if name != target]
    others = rng.choice(names, min(2, len(names)), replace=False).tolist()
    for _ in range(_ATTEMPTS):
        trial = _attempt(room, rules, [target, *others], robot, rng)
        if trial and _can_be_won(trial):
            return trial
    raise ValueError(
        f"This room has no place where {target!r} is {rules.target}, {rules.distance[0]} to "
        f"{rules.distance[1]} m from the robot and within its reach, with room for the rest."
    )


def draw_trial(
    protocol: str,
    target: str,
    index: int,
    seed: int = 0,
    robot: AnyRobot = None,
    world: AnyWorld = None,
    change: str | None = None,
) -> Trial:
    """Trial number `index` of a target. It depends on these arguments and on nothing else."""
    room = as_world(world)
    if protocol not in PROTOCOLS:
        raise ValueError(f"`protocol` must be one of {list(PROTOCOLS)}. Received: {protocol!r}")
    (target,) = target_names(room, [target])
    rules = PROTOCOLS[protocol]
    if change not in (None, *CHANGES):
        raise ValueError(f"`change` must be one of {list(CHANGES)}. Received: {change!r}")
    if change not in (None, *EVERYWHERE) and rules.target != "in sight":
        raise ValueError(
            f"{change!r} needs a straight line to the target, and {protocol!r} has none. "
            f"Its changes are {list(EVERYWHERE)}."
        )
    rng = np.random.default_rng(
        [seed, list(PROTOCOLS).index(protocol), room.objects.index(target), index]
    )
    if rules.new_room:
        if room.folder:
            raise ValueError("`new_room` draws offices of its own, so it takes no `world`.")
        room = new_room(int(rng.integers(1, 2**31)))
    for _ in range(_LAYOUTS):
        plain = lay_out(room, rules, target, rng, simulated_robot(robot))
        if trial := (changed(plain, change) if change else plain):
            return trial
    raise ValueError(f"This room is too tight to leave a way round {change!r}.")
