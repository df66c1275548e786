"""Seeded `tf.data` pipelines. A batch is (inputs, labels), each keyed by the model's names."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from futreg_keras.data.augment import MIRRORED_POSE
from futreg_keras.data.labels import Examples
from futreg_keras.data.pairs import Pairs, to_float

Batch = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]
Cost = Callable[[np.ndarray, np.ndarray], np.ndarray]

NOISE = 0.05  # that the autoencoder learns to remove
LIGHT = 0.1  # the spread of the logarithm of a demonstration frame's random brightness


def pipeline(
    draw: Callable[[np.random.Generator], Batch], model: keras.Model, seed: int
) -> tf.data.Dataset:
    """Endless batches of one shape, with what `model` takes and gives, made while it trains.

    An output that has no label is itself an error, and gets zeros.
    """

    def batch(number: int) -> Batch:
        inputs, labels = draw(np.random.default_rng([seed, number]))
        zeros = np.zeros(len(next(iter(inputs.values()))), np.float32)
        labels = {name: labels.get(name, zeros) for name in model.output}
        return {name: inputs[name] for name in model.input}, labels

    first = batch(0)
    like = tf.nest.flatten(first)

    def tensors(number: tf.Tensor) -> Batch:
        # A batch depends on its number alone. Op determinism would not prefetch one with a state.
        flat = tf.numpy_function(
            lambda n: tf.nest.flatten(batch(n)), [number], [one.dtype for one in like], False
        )
        shaped = map(tf.ensure_shape, flat, [one.shape for one in like])
        return tf.nest.pack_sequence_as(first, list(shaped))

    options = tf.data.Options()
    options.autotune.enabled = False  # A fit's end would wait for the tuner's ever longer sleep.
    return tf.data.Dataset.counter().map(tensors).prefetch(2).with_options(options)


def add_noise(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return frames + NOISE * rng.standard_normal(frames.shape, np.float32)


def noisy_frames(pairs: Pairs, size: int, rng: np.random.Generator) -> Batch:
    """For the denoising autoencoder."""
    clean = to_float(pairs.frames[rng.choice(pairs.first, size)])
    return {"frame": add_noise(clean, rng)}, {"reconstruction": clean}


def _mirrored(frames: np.ndarray) -> np.ndarray:
    """As floats, with every second frame flipped."""
    frames[::2] = frames[::2, :, ::-1]
    return to_float(frames)


def _mirrored_poses(poses: np.ndarray) -> np.ndarray:
    poses = poses.astype(np.float32)
    poses[::2] *= MIRRORED_POSE
    return poses


def transitions(pairs: Pairs, size: int, rng: np.random.Generator) -> Batch:
    """For a future regressor; half of a batch is mirrored."""
    rows = rng.integers(len(pairs), size=size)
    frame, future = (_mirrored(pairs.frames[end[rows]]) for end in (pairs.first, pairs.second))
    action = _mirrored_poses(pairs.actions[rows])
    return {"frame": frame, "action": action, "next_frame": future}, {"future": future}


def _seen(examples: Examples, rows: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    light = np.exp(LIGHT * rng.standard_normal((len(rows), 1, 1, 1), np.float32))
    return {"frame": light * _mirrored(examples.frames[rows]), "target": examples.targets[rows]}


def goals(examples: Examples, size: int, rng: np.random.Generator, cost: Cost) -> Batch:
    """For the value of a real frame, which is minus the `cost` that is left to the goal."""
    odds = examples.goal_odds * np.isfinite(examples.goals[:, 0])
    rows = rng.choice(len(examples), size, p=odds / odds.sum())
    left = cost(_mirrored_poses(examples.goals[rows]), np.zeros((1, 3)))
    return _seen(examples, rows, rng), {"value": np.float32(-left)}


def decisions(
    examples: Examples,
    size: int,
    rng: np.random.Generator,
    cost: Cost,
    candidates: np.ndarray,
    compared: int | None = None,
) -> Batch:
    """For the models that choose. The label of "values" is each candidate's `cost`.

    A frame is shown with all the candidates or, where imagining them all would be slow, with
    `compared` of them: the cheapest, and others at random. Those are for a value, and are drawn
    with its odds.
    """
    rows = rng.choice(len(examples), size, p=examples.goal_odds if compared else examples.odds)
    inputs = _seen(examples, rows, rng)
    costs = np.float32(cost(_mirrored_poses(examples.waypoints[rows]), candidates))
    shown = np.tile(np.arange(len(candidates)), (size, 1))
    if compared:
        order = rng.random(costs.shape)
        order[np.arange(size), costs.argmin(axis=1)] = -1
        shown = order.argsort()[:, :compared]
    labels = {"values": np.take_along_axis(costs, shown, 1)}
    labels["action"] = _mirrored_poses(examples.actions[rows])
    return inputs | {"candidates": candidates[shown]}, labels
