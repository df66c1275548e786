"""Seeded `tf.data` pipelines. A batch is (inputs, labels), each keyed by the model's names."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from futreg_keras.data.augment import MIRRORED_POSE, recolour
from futreg_keras.data.labels import LOOK_AHEAD, Examples
from futreg_keras.data.pairs import Pairs, to_float
from futreg_keras.poses import compose, relative

Batch = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]
Cost = Callable[[np.ndarray, np.ndarray], np.ndarray]

NOISE = 0.05  # that the autoencoder learns to remove
UNSEEN_BEARING = np.radians(75)  # where a target that is not in view is taken to be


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


def transitions(pairs: Pairs, size: int, rng: np.random.Generator, augment: bool = False) -> Batch:
    """For a future regressor. `augment` plays a quarter backwards, and repaints half."""
    frame, action, future = pairs.take(rng.integers(len(pairs), size=size))
    if augment:
        back, half = slice(0, None, 4), slice(size // 2)
        frame[back], future[back] = future[back].copy(), frame[back].copy()
        action[back] = relative(action[back], (0, 0, 0))
        both = recolour(np.concatenate([frame[half], future[half]], 1), rng)
        frame[half], future[half] = np.split(both, 2, axis=1)
    return {"frame": frame, "action": action, "next_frame": future}, {"future": future}


def decisions(
    examples: Examples,
    size: int,
    rng: np.random.Generator,
    cost: Cost,
    candidates: np.ndarray,
    compared: int | None = None,
    noisy: bool = False,
    wrong_names: float = 0.0,
) -> Batch:
    """For the models that choose; half of a batch is mirrored. The label of "values" is `cost`.

    A frame is shown with all the candidates or, where imagining them all would be slow, with
    `compared` of them (the cheapest, and others at random) and with the expert's own action,
    whose future is known. `noisy` adds what an autoencoder learns from.

    A share of `wrong_names` get a name at random. If it is another target's, that one is seldom in
    view, and the labels say to turn left and look for it. Or any object would do as a target.
    """
    mirrored = np.arange(size) < size // 2
    sign = np.where(mirrored[:, None], MIRRORED_POSE, 1)

    def view(rows: np.ndarray) -> np.ndarray:
        frames = examples.frames[rows]
        frames[mirrored] = frames[mirrored, :, ::-1]
        return to_float(frames)

    rows = rng.choice(len(examples), size, p=examples.odds)
    frame, waypoints = view(rows), examples.waypoints[rows] * sign
    actions = np.tile(candidates, (size, 1, 1))
    own, drawn = examples.targets[rows], rng.choice(examples.targets, size)
    inputs = {"frame": frame, "target": np.where(rng.random(size) < wrong_names, drawn, own)}
    labels = {"action": np.float32(examples.actions[rows] * sign)}
    wrong, (step, _, turn) = inputs["target"] != own, candidates.max(0)
    waypoints[wrong] = compose((0, 0, UNSEEN_BEARING), (LOOK_AHEAD * step, 0, 0))
    labels["action"][wrong] = 0, 0, turn
    if compared:
        order = rng.random(actions.shape[:2])
        order[np.arange(size), cost(waypoints, actions).argmin(axis=1)] = -1
        actions = candidates[order.argsort()[:, :compared]]
        inputs["action"] = np.float32(examples.future_actions[rows] * sign)
        labels["future"] = inputs["next_frame"] = view(examples.futures[rows])
    if noisy:
        labels["reconstruction"], inputs["noisy_frame"] = frame, add_noise(frame, rng)
    inputs["candidates"], labels["values"] = actions, np.float32(cost(waypoints, actions))
    labels["value_now"] = np.float32(-cost(waypoints, np.zeros((1, 3))))
    return inputs, labels
