"""`fit()`, with a progress bar, a seed, and a cache keyed by the model and its data."""

import functools
import inspect
import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tqdm import tqdm

from futreg_keras.data.batches import Batch
from futreg_keras.data.cache import cached, digest
from futreg_keras.layers import common

_CURVE_POINTS, _LONG_FIT = 20, 400


def reseed(seed: int) -> None:
    """Make the next model's weights, and its layers' names, depend on `seed` alone."""
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)


def _code_in(layer: keras.Layer) -> list[Any]:
    """The modules of this package's layers, and the `call` of any that a user wrote."""
    package = type(layer).__module__.split(".")[0]
    if package == "keras":
        return [code for inner in getattr(layer, "layers", ()) for code in _code_in(inner)]
    return [
        inspect.getmodule(layer) if package == "futreg_keras" else inspect.getsource(layer.call)
    ]


def fingerprint(model: keras.Model) -> str:
    """Changes with the model's graph, its weights and its layers' code."""
    numbers: dict[str, str] = {}

    def renumber(name: re.Match[str]) -> str:
        """Automatic names count up through a process; only their order means anything."""
        return numbers.setdefault(name[0], f"{name[1]}{len(numbers)}")

    config = re.sub(r'"shared_object_id": \d+', "", model.to_json())
    config = re.sub(r'"([a-z][a-z\d_]*?)(_\d+)?"', renumber, config)
    return digest(config, list(dict.fromkeys(_code_in(model))), common, model.get_weights())


@contextmanager
def _as_dataset(batches: Iterator[Batch]) -> Iterator[tf.data.Dataset]:
    """Batches of one fixed shape, each made while the last one trains.

    Op determinism turns tf.data's own prefetch off, and `from_generator` is slower.
    """
    first = next(batches)  # It can take a minute, and here it can be interrupted.
    like = tf.nest.flatten(first)
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(lambda: first)

        def take() -> list[np.ndarray]:
            nonlocal coming
            batch, coming = coming.result(), worker.submit(batches.__next__)
            return tf.nest.flatten(batch)

        def tensors(_: tf.Tensor) -> Batch:
            flat = tf.numpy_function(take, [], [one.dtype for one in like])
            shaped = map(tf.ensure_shape, flat, [one.shape for one in like])
            return tf.nest.pack_sequence_as(first, list(shaped))

        yield tf.data.Dataset.counter().map(tensors)


@functools.cache  # Two mirrored strategies in one process would confuse each other's messages.
def _strategy() -> tf.distribute.Strategy:
    """Mirrored, if there are several GPUs or, with none, several logical CPUs."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) == 1:
        return tf.distribute.get_strategy()
    return tf.distribute.MirroredStrategy([device.name for device in devices])


def _twin(model: keras.Model, names: list[str]) -> keras.Model:
    """The model with only the outputs `names`, to fit, so that it is saved without an optimiser."""
    outputs = model.output if isinstance(model.output, dict) else dict.fromkeys(names, model.output)
    return keras.Model(model.input, {name: outputs[name] for name in names})


def train(
    name: str,
    model: keras.Model,
    losses: Mapping[str, tuple[Any, float]],
    batches: Callable[[np.random.Generator], Iterator[Batch]],
    depends_on: Any,
    updates: int,
    seed: int,
    learning_rate: float = 2e-3,
) -> pd.DataFrame:
    """Fit `model` in place, or give it the weights that the very same fit ended with before.

    Args:
        losses: for each output's name, a Keras loss and its weight.
        batches: makes the endless batches from a random generator.
        depends_on: whatever else decides what the batches hold.

    Returns:
        The learning curve: updates, seconds and each loss.
    """

    def fit(folder: Path) -> None:
        def select(batch: Batch) -> Batch:
            inputs, labels = batch
            nothing = np.zeros(len(inputs["frame"]), np.float32)
            return {n: inputs[n] for n in model.input}, {n: labels.get(n, nothing) for n in losses}

        started = time.perf_counter()
        tf.config.experimental.enable_op_determinism()
        epochs = min(_CURVE_POINTS, updates)
        steps, warm_up = updates // epochs, updates // 20
        rate = keras.optimizers.schedules.CosineDecay(
            learning_rate / 20, updates - warm_up, 0.02, "rate", learning_rate, warm_up
        )
        mirrored = _strategy().num_replicas_in_sync > 1
        # Keras cannot mirror a loop of steps, and a short fit would not win back its tracing.
        at_once = 1 if mirrored or updates < _LONG_FIT else math.gcd(steps, 10)
        with _strategy().scope():
            # Only a copy is mirrored, so that the model itself exports and drives as any other.
            trained = keras.models.clone_model(model, recursive=True) if mirrored else model
            trained.set_weights(model.get_weights())
            twin = _twin(trained, list(losses))
            twin.compile(
                keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=2.0),
                {n: loss for n, (loss, _) in losses.items()},
                {n: weight for n, (_, weight) in losses.items()},
                jit_compile=False,
                steps_per_execution=at_once,
            )
        rows = []
        with tqdm(total=epochs * steps, desc=f"Training {name}", leave=False, mininterval=1) as bar:

            def note(epoch: int, logs: dict[str, float]) -> None:
                seconds = time.perf_counter() - started
                rows.append({"updates": (epoch + 1) * steps, "seconds": seconds, **logs})
                bar.set_postfix(loss=logs["loss"])
                if not np.isfinite(logs["loss"]):
                    raise FloatingPointError(f"Training {name} diverged: its loss is not finite.")

            progress = keras.callbacks.LambdaCallback(
                on_epoch_end=note, on_train_batch_end=lambda batch, logs: bar.update(at_once)
            )
            with _as_dataset(map(select, batches(np.random.default_rng(seed)))) as dataset:
                twin.fit(
                    dataset,
                    epochs=epochs,
                    steps_per_epoch=steps,
                    shuffle=False,
                    verbose=0,
                    callbacks=[progress],
                )
        np.savez(folder / "weights.npz", *trained.get_weights())
        pd.DataFrame(rows).to_csv(folder / "curve.csv", index=False)

    recipe = [
        (n, json.dumps(keras.saving.serialize_keras_object(loss)), weight)
        for n, (loss, weight) in losses.items()
    ]
    devices = [device.name for device in tf.config.list_logical_devices()]
    settings = (updates, seed, learning_rate, devices, keras.__version__, tf.__version__)
    key = (fingerprint(model), recipe, depends_on, settings, inspect.getmodule(train))
    folder = cached("weights", key, fit)
    with np.load(folder / "weights.npz") as weights:
        model.set_weights(list(weights.values()))
    return pd.read_csv(folder / "curve.csv")
