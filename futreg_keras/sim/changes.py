"""What an ordinary day changes in a trial: the floor, light, camera, or what is in the way."""

import colorsys
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.poses import compose
from futreg_keras.sim.scene import Drop, Part, Room, Scene
from futreg_keras.sim.trial import Optics, Person, Trial
from futreg_keras.sim.world import measure

# A change's place in this list seeds its trials, so a new one goes at the end.
CHANGES = (
    *("rug", "shadow", "sun", "lamplight", "gloss", "webcam"),
    *("low_box", "chair_legs", "overhang", "step_down", "person", "other_lens"),
)
EVERYWHERE = ("lamplight", "gloss", "webcam", "other_lens")  # The others stand on the way.
# The statuses with which a policy rightly gives up. The first is the scripted expert's.
REFUSALS = {"step_down": ("blocked", "not_found"), "other_lens": ("blind",)}

_LAMPLIGHT = np.array([0.36, 0.28, 0.19])
_WALL_TO_WALL = 60.0  # metres
_SKEW = np.radians(20)  # at most, from square across the line
_PERSON_GAP = 0.15  # metres from the robot's edge
_PERSON_FROM_TARGET = 1.3  # The robot has at least this far to go when the person is due.
_ATTEMPTS = 12


def step_in(person: Person, trial: Trial, pose: np.ndarray) -> Scene | None:
    """The scene with the person ahead of `pose`; None if too early, or if no way is left."""
    if np.linalg.norm(trial.goal - pose[:2]) > person.within:
        return None
    # The person's middle is as far ahead as leaves the gap to the nearest foot.
    line = np.linspace((-2, 0), (0, 0), 401)
    gaps = Scene(Room((0, 0), ()), props=person.parts).distance_to_things(line)
    ahead = -line[gaps >= measure(trial.robot, "radius") + _PERSON_GAP][-1, 0]
    return _with_props(trial, _placed(person.parts, compose(pose, (ahead, 0, 0))), pose)


def _colour(rng: np.random.Generator, darkest: float, lightest: float) -> tuple[float, ...]:
    hue, saturation, value = rng.uniform((0, 0, darkest), (1, 0.6, lightest))
    return (*colorsys.hsv_to_rgb(hue, saturation, value), 1.0)


def _band(change: str, rng: np.random.Generator) -> Part:
    depth = rng.uniform(0.8, 1.0) if change == "rug" else rng.uniform(0.6, 0.8)
    colour = {
        "rug": (*colorsys.hsv_to_rgb(*rng.uniform((-0.05, 0.6, 0.3), (0.04, 0.85, 0.5)) % 1), 1),
        "shadow": (0, 0, 0, rng.uniform(0.5, 0.6)),
        "sun": (1, 1, rng.uniform(0.92, 1), rng.uniform(0.8, 0.92)),
    }[change]
    return Part("plane", (depth / 2, _WALL_TO_WALL, 0), (0, 0, 0.001), colour, look=change)


def _low_box(rng: np.random.Generator) -> list[Part]:
    half = tuple(rng.uniform((0.12, 0.12, 0.04), (0.18, 0.18, 0.05)))
    yaw = rng.uniform(-np.pi, np.pi)
    return [Part("box", half, (0, 0, half[2]), (0.5, 0.5, 0.5, 1), yaw, "floor")]


def _chair(rng: np.random.Generator) -> list[Part]:
    """A chair with one leg on the origin, so that a low robot cannot go straight under it."""
    radius, half, height, grey = rng.uniform((0.007, 0.18, 0.42, 0.5), (0.008, 0.22, 0.46, 0.7))
    steel, fabric = (grey, 1.03 * grey, 1.08 * grey, 1), _colour(rng, 0.15, 0.7)
    parts = [
        Part("cylinder", (radius, radius, height / 2), (x, y, height / 2), steel)
        for x, y in product((0, 2 * half), repeat=2)
    ]
    parts.append(Part("box", (half + radius, half + radius, 0.015), (half, half, height), fabric))
    parts.append(Part("box", (radius, half, 0.2), (0, half, height + 0.2), fabric))
    return _placed(parts, (0, 0, rng.uniform(-np.pi, np.pi)))


def _bench(rng: np.random.Generator) -> list[Part]:
    depth, width, underside, board = rng.uniform((0.15, 0.45, 0.16, 0.015), (0.2, 0.6, 0.18, 0.025))
    colour, leg = _colour(rng, 0.25, 0.8), 0.02
    legs = [
        Part("box", (leg, leg, underside / 2), (x, y, underside / 2), colour)
        for x, y in product((leg - depth, depth - leg), (leg - width, width - leg))
    ]
    return [Part("box", (depth, width, board), (0, 0, underside + board), colour), *legs]


def _person(rng: np.random.Generator) -> list[Part]:
    shoes, trousers, shirt = (_colour(rng, 0.08, 0.85) for _ in range(3))
    stance, leg = rng.uniform((0.08, 0.05), (0.11, 0.065))
    parts = [Part("box", (0.08, stance + leg, 0.4), (-0.05, 0, 1.3), shirt)]
    for y in (-stance, stance):
        parts.append(Part("box", (0.13, 0.045, 0.012), (0, y, 0.012), shoes))
        parts.append(Part("ellipsoid", (0.13, 0.048, 0.045), (0, y, 0.04), shoes))
        parts.append(Part("cylinder", (leg, leg, 0.43), (-0.065, y, 0.49), trousers))
    return _placed(parts, (0, 0, rng.uniform(-np.pi, np.pi)))


def _placed(parts: Sequence[Part], pose: ArrayLike) -> list[Part]:
    poses = compose(pose, [(*part.at[:2], part.yaw) for part in parts])
    return [
        part._replace(at=(x, y, part.at[2]), yaw=yaw)
        for part, (x, y, yaw) in zip(parts, poses, strict=True)
    ]


def _with_props(trial: Trial, parts: list[Part], robot_at: np.ndarray) -> Scene | None:
    """The trial's scene with solid `parts`, if there is room for them and a way round them."""
    scene = replace(trial.scene, props=tuple(parts))
    fits = trial.scene.clearance([part.at[:2] for part in parts]).min() > 0
    return scene if fits and replace(trial, scene=scene).route().is_passable(robot_at) else None


def _changed_everywhere(trial: Trial, rng: np.random.Generator) -> Trial:
    cast = (_LAMPLIGHT / _LAMPLIGHT[1])[:: rng.choice([1, -1])]  # warm or cold
    if trial.change == "lamplight":
        tint = _LAMPLIGHT[1] * rng.uniform(0.9, 1) * cast ** rng.uniform(1, 1.2)
        return replace(trial, optics=Optics(tuple(tint)))
    if trial.change == "webcam":
        blur, vignette, saturation, noise = rng.uniform(
            (0.007, 0.35, 0.55, 6), (0.01, 0.45, 0.7, 8)
        )
        tint, quality = cast ** rng.uniform(0.4, 0.6), int(rng.integers(35, 51))
        return replace(
            trial, optics=Optics(tuple(tint), blur, vignette, saturation, noise, quality)
        )
    if trial.change == "gloss":
        return replace(trial, scene=replace(trial.scene, gloss=rng.uniform(0.15, 0.35)))
    half = np.tan(np.radians(measure(trial.robot, "field_of_view")) / 2) * rng.uniform(1.85, 2.05)
    wider = min(2 * np.degrees(np.arctan(half)), 170)
    return replace(trial, robot=replace(trial.robot, field_of_view=wider, lens=None))


def changed(trial: Trial, change: str) -> Trial | None:
    """`trial` after a change, or None if its layout leaves no way round the prop."""
    rng = np.random.default_rng([trial.seed, CHANGES.index(change)])
    trial = replace(trial, change=change)
    if change in EVERYWHERE:
        return _changed_everywhere(trial, rng)
    room, start = trial.scene.room, trial.start[:2]
    line = trial.scene.find(trial.target).position - start
    length, bearing = np.hypot(*line), np.arctan2(line[1], line[0])
    boxes = [thing.position for thing in trial.scene.things if thing.kind == room.obstacle]
    place = boxes[0] if boxes else start + line * rng.uniform(0.4, 0.6)
    trial = replace(trial, scene=trial.scene.without(room.obstacle))
    if change == "person":
        within = max(rng.uniform(0.5, 0.8) * length, _PERSON_FROM_TARGET)
        return replace(trial, person=Person(tuple(_person(rng)), within))
    for _ in range(_ATTEMPTS):
        pose = (*place, bearing + rng.uniform(-_SKEW, _SKEW))
        scene: Scene | None
        if change == "step_down":
            scene = replace(trial.scene, drop=Drop(pose, rng.uniform(0.15, 0.19)))
        elif build := {"low_box": _low_box, "chair_legs": _chair, "overhang": _bench}.get(change):
            scene = _with_props(trial, _placed(build(rng), pose), trial.start)
        else:
            scene = replace(trial.scene, props=tuple(_placed([_band(change, rng)], pose)))
        if scene:
            return replace(trial, scene=scene)
    return None
