"""Endless seeded batches for `fit()`: each is (inputs, labels), keyed by the model's names."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from futreg_keras.data.augment import MIRRORED_POSE, recolour
from futreg_keras.data.labels import CANDIDATES, TEMPERATURE, Lessons, cost
from futreg_keras.data.pairs import Pairs, to_float
from futreg_keras.poses import relative

Batch = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]


def noisy_frames(pairs: Pairs, size: int, rng: np.random.Generator) -> Iterator[Batch]:
    """For the denoising autoencoder."""
    while True:
        clean = to_float(pairs.frames[rng.integers(len(pairs.frames), size=size)])
        yield {"frame": add_noise(clean, rng)}, {"reconstruction": clean}


def add_noise(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return frames + 0.05 * rng.standard_normal(frames.shape, np.float32)


def transitions(
    pairs: Pairs,
    size: int,
    rng: np.random.Generator,
    both_ways: bool = False,
    augment: bool = False,
) -> Iterator[Batch]:
    """For a future regressor. `both_ways` plays a quarter backwards; `augment` repaints half."""
    while True:
        frame, action, future = pairs.take(rng.integers(len(pairs), size=size))
        if both_ways:
            back = slice(0, None, 4)
            frame[back], future[back] = future[back].copy(), frame[back].copy()
            action[back] = relative(action[back], (0, 0, 0))
        if augment:
            both = recolour(np.concatenate([frame[: size // 2], future[: size // 2]], 1), rng)
            frame[: size // 2], future[: size // 2] = np.split(both, 2, axis=1)
        yield {"frame": frame, "action": action, "next_frame": future}, {"future": future}


def preferences(waypoints: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """How much of the choice each action deserves: a softmax of its pose-made cost."""
    return softmax(-cost(waypoints, actions) / TEMPERATURE, axis=-1).astype(np.float32)


def decisions(
    lessons: Lessons, size: int, rng: np.random.Generator, compared: int | None = None
) -> Iterator[Batch]:
    """For the paper's models; half of each batch is mirrored.

    A state is shown with all the candidates or, where imagining them all would be slow, with
    `compared` random ones and with the expert's own action, whose future is known.
    """
    # A demonstration is mostly driving straight on, so the rare sharp turns are drawn more often.
    odds = 1 + 4 * np.minimum(np.abs(np.arctan2(*lessons.waypoints[:, 1::-1].T)), 0.8)
    mirrored = np.arange(size) < size // 2
    sign = np.where(mirrored[:, None], MIRRORED_POSE, 1)

    def view(rows: np.ndarray) -> np.ndarray:
        frames = lessons.frames[rows]
        frames[mirrored] = frames[mirrored, :, ::-1]
        return to_float(frames)

    while True:
        rows = rng.choice(len(lessons), size, p=odds / odds.sum())
        frame, waypoints = view(rows), lessons.waypoints[rows] * sign
        actions = np.tile(CANDIDATES, (size, 1, 1))
        inputs = {"frame": frame, "target": lessons.targets[rows]}
        labels = {"action": np.float32(lessons.actions[rows] * sign)}
        if compared:
            actions = actions[0, rng.random(actions.shape[:2]).argsort()[:, :compared]]
            inputs["action"] = np.float32(lessons.future_actions[rows] * sign)
            labels["future"] = inputs["next_frame"] = view(lessons.futures[rows])
            labels["reconstruction"], inputs["noisy_frame"] = frame, add_noise(frame, rng)
        inputs["candidates"], labels["values"] = actions, preferences(waypoints, actions)
        labels["value_now"] = np.float32(-cost(waypoints, np.zeros((1, 3))))
        yield inputs, labels
