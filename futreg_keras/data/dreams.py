"""Dreamed practice: views imagined off the expert's path, and labelled from its poses."""

from collections.abc import Callable, Iterator

import numpy as np
from tqdm import trange

from futreg_keras.data.augment import MIRRORED_POSE, recolour
from futreg_keras.data.batches import Batch, preferences
from futreg_keras.data.labels import CANDIDATES, Lessons
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.poses import relative

Imagine = Callable[[dict[str, np.ndarray]], np.ndarray]


def draw_rows(lessons: Lessons, count: int, rng: np.random.Generator) -> np.ndarray:
    """Frames whose goal is known, favouring the rare ones in which it is far off to the side."""
    odds = np.nan_to_num(1 + 4 * np.minimum(np.abs(np.arctan2(*lessons.goals[:, 1::-1].T)), 1))
    return rng.choice(len(lessons), count, p=odds / odds.sum())


def draw_detours(goals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moves of up to 0.3 m and 45 degrees; shorter near the goal, not to dream inside it."""
    room = np.clip(np.hypot(*goals[:, :2].T) - 0.25, 0.15, 0.6)[:, None] / 2
    shift = room * rng.uniform(-1, 1, (len(goals), 2)) / np.sqrt(2)
    return np.float32(np.c_[shift, rng.uniform(-1, 1, len(goals)) * np.radians(45)])


def dream(
    imagine: Imagine, lessons: Lessons, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`count` imagined frames, the row of `lessons` each started from, and the move it made."""
    rows = draw_rows(lessons, count, rng)
    detours = draw_detours(lessons.goals[rows], rng)
    frames = np.empty((count, *lessons.frames.shape[1:]), np.uint8)
    for start in trange(0, count, 64, desc="Dreaming", leave=False, delay=1):
        part = slice(start, start + 64)
        inputs = {"frame": to_float(lessons.frames[rows[part]]), "action": detours[part]}
        frames[part] = to_bytes(imagine(inputs))
    return frames, rows, detours


def practice(
    lessons: Lessons,
    size: int,
    rng: np.random.Generator,
    imagine: Imagine | None = None,
    dreams: int = 0,
    augment: bool = True,
) -> Iterator[Batch]:
    """Batches for a navigator: half dreamed if it can `imagine`; mirrored and repainted too."""
    dreamed = dream(imagine, lessons, dreams, rng) if imagine else None
    while True:
        rows = draw_rows(lessons, size, rng)
        frames, detours = lessons.frames[rows], np.zeros((size, 3))
        if dreamed:
            picked = rng.integers(dreams, size=size // 2)
            frames[1::2], rows[1::2], detours[1::2] = (column[picked] for column in dreamed)
        poses = relative(
            detours, [lessons.goals[rows], lessons.waypoints[rows], lessons.actions[rows]]
        )
        frames = to_float(frames)
        if augment:
            mirrored = rng.random(size) < 0.5
            frames[mirrored] = frames[mirrored, :, ::-1]
            poses[:, mirrored] *= MIRRORED_POSE
            frames[size // 4 :] = recolour(frames[size // 4 :], rng)
        goals, waypoints, actions = np.float32(poses)
        # When driving, the goal comes from memory and is a little off.
        remembered = goals[:, :2] * rng.normal(1, 0.08, (size, 2)).astype(np.float32)
        yield (
            {"frame": frames, "goal": remembered},
            {
                "sightings": np.c_[goals[:, :2], np.float32(lessons.targets[rows])],
                "values": preferences(waypoints, CANDIDATES),
                "action": actions,
            },
        )
