"""The simulated data set: the scripted expert drives with a person's imprecision, at 10 Hz."""

from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from futreg_keras.data.dataset import Dataset
from futreg_keras.data.images import crop_resize
from futreg_keras.data.run import Run
from futreg_keras.poses import arc, compose
from futreg_keras.sim.camera import render
from futreg_keras.sim.decor import MAX_BOXES
from futreg_keras.sim.expert import STAND_OFF, Route
from futreg_keras.sim.protocols import Protocol, lay_out
from futreg_keras.sim.scene import OFFICE, ROBOT_RADIUS, Scene, Thing
from futreg_keras.sim.shapes import TARGETS

_RATE = 10.0
_SPEED, _TURN_RATE = 0.29, np.radians(30)
# Sets the recordings' random streams apart from those of every trial.
_STREAM = 2018


def _drive(
    route: Route, pose: np.ndarray, rng: np.random.Generator, wobble: float
) -> Iterator[np.ndarray]:
    """Poses along a route, with a wandering error of `wobble` radians in the heading."""
    pace, stop = rng.uniform(0.85, 1.15), STAND_OFF + rng.uniform(-0.02, 0.02)
    error = rng.normal(0, wobble)
    for _ in range(600):
        remaining = route.remaining(pose) - stop
        clearance = float(route.scene.clearance(pose[:2]))
        error = 0.96 * error + 0.28 * rng.normal(0, wobble)
        care = np.clip(min(remaining, 5 * (clearance - 0.25)), 0, 1)
        bearing = route.bearing(pose) + care * error
        if remaining < 0.01 and abs(bearing) < 0.1:
            return
        aligned = np.clip((0.8 - abs(bearing)) / 0.5, 0, 1)
        speed = pace * _SPEED * aligned * np.clip(4 * remaining + 0.2, 0, 1)
        turn = np.clip(2 * bearing, -_TURN_RATE, _TURN_RATE)
        moved = compose(pose, arc(speed / _RATE, turn / _RATE))
        if route.scene.clearance(moved[:2]) < min(ROBOT_RADIUS + 0.04, clearance):
            moved[:2] = pose[:2]
        yield (pose := moved)


def _film(scene: Scene, poses: list[np.ndarray], size: int, name: str) -> Run:
    frames = np.stack([crop_resize(render(scene, pose), size) for pose in poses])
    return Run(frames, np.array(poses), np.arange(len(poses)) / _RATE, name)


def demonstration_path(target: str, index: int, seed: int) -> tuple[Scene, list[np.ndarray]]:
    """The scene and the poses of one demonstration; every third goes round a loose box."""
    rng = np.random.default_rng([seed, _STREAM, TARGETS.index(target), index])
    trial = lay_out(OFFICE, Protocol(0, np.radians(90), box=index % 3 == 2), target, rng)
    route = Route(trial.scene.without(target), trial.scene.find(target).position)
    return trial.scene, [trial.start, *_drive(route, trial.start, rng, np.radians(14))]


def exploration_path(index: int, steps: int, seed: int) -> tuple[Scene, list[np.ndarray]]:
    """A wander between random places, among three targets and some loose boxes."""
    rng = np.random.default_rng([seed, _STREAM, len(TARGETS), index])
    scene = Scene(OFFICE)
    for kind in [TARGETS[(3 * index + i) % len(TARGETS)] for i in range(3)] + ["box"] * MAX_BOXES:
        x, y = scene.free_point(rng, 0.9)
        scene = scene.adding(Thing(kind, x, y, rng.uniform(-np.pi, np.pi)))
    poses = [np.append(scene.free_point(rng, 0.4), rng.uniform(-np.pi, np.pi))]
    while len(poses) < steps:
        poses += _drive(Route(scene, scene.free_point(rng, 0.2)), poses[-1], rng, np.radians(20))
    return scene, poses[:steps]


def record_dataset(runs: int, steps: int, demonstrations: int, size: int, seed: int) -> Dataset:
    """`runs` explorations of `steps` frames, and `demonstrations` runs to each target."""
    dataset = Dataset([], {target: [] for target in TARGETS})
    with tqdm(total=runs + demonstrations * len(TARGETS), desc="Recording", unit="run") as bar:
        for index in range(runs):
            path = exploration_path(index, steps, seed)
            dataset.exploration.append(_film(*path, size, f"run{index:02}"))
            bar.update()
        for target in TARGETS:
            for index in range(demonstrations):
                path = demonstration_path(target, index, seed)
                dataset.expert[target].append(_film(*path, size, f"run{index:02}"))
                bar.update()
    return dataset
