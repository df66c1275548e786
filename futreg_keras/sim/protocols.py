"""The four trial protocols: where the robot, the target and the other things start."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from futreg_keras.poses import wrap
from futreg_keras.sim.scene import OFFICE, Room, Scene, Thing, new_room
from futreg_keras.sim.shapes import TARGETS


class Protocol(NamedTuple):
    max_steps: int
    max_heading: float = np.radians(60)
    box: bool = False
    new_room: bool = False


PROTOCOLS = {
    "paper": Protocol(19),
    "search": Protocol(40, max_heading=np.pi),
    "clutter": Protocol(30, box=True),
    "new_room": Protocol(19, new_room=True),
}

_STANDING_ROOM = 0.4
_CLEAR_OF_LINE = 0.5
_TRIALS_PER_ROOM = 5


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that makes a trial the same for every model; `seed` is for the motion noise."""

    scene: Scene
    start: np.ndarray
    target: str
    max_steps: int
    seed: int

    @property
    def other_targets(self) -> list[str]:
        kinds = [thing.kind for thing in self.scene.things]
        return [kind for kind in kinds if kind in TARGETS and kind != self.target]


def _place(
    kind: str,
    scene: Scene,
    start: np.ndarray,
    rng: np.random.Generator,
    keep_off: np.ndarray | None,
) -> Thing | None:
    """A target 2-4 m from `start` with a line of sight, away from the points `keep_off`."""
    for _ in range(60):
        x, y = point = scene.free_point(rng, _STANDING_ROOM)
        thing = Thing(kind, x, y, rng.uniform(-np.pi, np.pi))
        if (
            2 <= np.linalg.norm(point - start) <= 4
            and scene.clearance(np.linspace(start, point, 80)).min() > 0.03
            and (keep_off is None or thing.distance(keep_off).min() > _CLEAR_OF_LINE)
        ):
            return thing
    return None


def lay_out(room: Room, rules: Protocol, target: str, rng: np.random.Generator) -> Trial:
    """A random trial under `rules`, with two other targets placed as the first is."""
    others = rng.choice([name for name in TARGETS if name != target], 2, replace=False).tolist()
    while True:
        scene, line = Scene(room), None
        start = scene.free_point(rng, _STANDING_ROOM)
        for kind in (target, *others):
            if (thing := _place(kind, scene, start, rng, line)) is None:
                break
            scene = scene.adding(thing)
            line = np.linspace(start, scene.find(target).position, 80)
        else:
            offset = scene.find(target).position - start
            length = float(np.linalg.norm(offset))
            if rules.box:
                x, y = centre = start + offset / length * rng.uniform(0.8, length - 0.8)
                if scene.clearance(centre) < 0.25:  # it would overlap the furniture
                    continue
                scene = scene.adding(Thing("box", x, y, rng.uniform(-np.pi, np.pi)))
            heading = np.arctan2(offset[1], offset[0]) + rng.uniform(-1, 1) * rules.max_heading
            pose = np.append(start, wrap(heading))
            return Trial(scene, pose, target, rules.max_steps, int(rng.integers(2**31)))


def draw_trial(protocol: str, target: str, index: int, seed: int = 0) -> Trial:
    """Trial number `index` of a target. It depends on these arguments and on nothing else."""
    if protocol not in PROTOCOLS:
        raise ValueError(f"`protocol` must be one of {list(PROTOCOLS)}. Received: {protocol!r}")
    if target not in TARGETS:
        raise ValueError(f"The simulated targets are {list(TARGETS)}. Received: {target!r}")
    rules = PROTOCOLS[protocol]
    rng = np.random.default_rng(
        [seed, list(PROTOCOLS).index(protocol), TARGETS.index(target), index]
    )
    room = new_room(1 + 1000 * seed + index // _TRIALS_PER_ROOM) if rules.new_room else OFFICE
    return lay_out(room, rules, target, rng)
