"""A network with its weights fixed, made fast for one example at a time."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.python.convert import ConverterError

from futreg_keras import runtime
from futreg_keras.layers.precision import run_in_float32

Tensors = dict[str, tf.Tensor]
Arrays = dict[str, np.ndarray]

STATUSES = ("searching", "approaching", "arrived", "not_found", "blind", "blocked")
GIVEN_UP = ("not_found", "blind", "blocked")  # A driver ends the drive on these.
BROKEN = "The network's outputs are not finite, or its status is unknown. Train it again."


def frozen(network: keras.Model) -> Callable[[Tensors], Tensors]:
    """The network as a function, with the weights that it has now as constants.

    There is always a "status", which is past the end of `STATUSES` if the outputs are broken.
    Without AVX-512, oneDNN has no fast kernel for a single frame and weights that may change.
    """
    values = list(zip(network.weights, network.get_weights(), strict=True))
    if not all(np.isfinite(value).all() for _, value in values):  # A fast ReLU can hide a NaN.
        raise ValueError("The network's weights are not finite. Train it again.")

    def call(inputs: Tensors) -> Tensors:
        constants = [(weight, tf.constant(value)) for weight, value in values]
        with keras.StatelessScope(constants), run_in_float32(network):
            outputs = dict(network(inputs, training=False))
        moves = tf.reduce_any(outputs["action"] != 0, 1)
        plain = tf.where(moves, STATUSES.index("approaching"), STATUSES.index("arrived"))
        status = tf.reshape(tf.cast(outputs.get("status", plain), tf.int32), [-1])
        numbers = tf.concat([outputs[name] for name in ("action", "values", "memory")], 1)
        sound = tf.reduce_all(tf.abs(numbers) < np.inf, 1) & (status >= 0)
        return outputs | {"status": tf.where(sound, status, len(STATUSES))}

    return call


def watched(network: keras.Model) -> Callable[[], tf.Tensor]:
    """Tells whether any weight differs from what it is now. One graph, as each episode asks."""
    values = [(weight.value, tf.constant(weight.numpy())) for weight in network.weights]

    def has_changed() -> tf.Tensor:
        return tf.reduce_any([False, *(tf.reduce_any(weight != was) for weight, was in values)])

    return tf.function(has_changed, autograph=False).get_concrete_function()


def compiled(network: keras.Model) -> Callable[..., Arrays]:
    """`frozen` for a batch of one, from arrays by name to arrays by name.

    It runs on LiteRT, or on TensorFlow if a user's layer needs an operation that LiteRT lacks.
    """
    call = frozen(network)
    zeros = {name: np.zeros((1, *one.shape[1:]), one.dtype) for name, one in network.input.items()}
    specs = {name: tf.TensorSpec(one.shape, one.dtype, name) for name, one in zeros.items()}
    graph = tf.function(lambda **inputs: call(inputs), autograph=False)
    graph = graph.get_concrete_function(**specs)
    try:
        with runtime.silenced():
            content = tf.lite.TFLiteConverter.from_concrete_functions(
                [graph], tf.Module()
            ).convert()
            run = Interpreter(
                model_content=content, num_threads=runtime.threads()
            ).get_signature_runner()
            run(**zeros)  # Some refusals come only now.
        return run
    except (ConverterError, RuntimeError, ValueError):
        return lambda **inputs: {name: one.numpy() for name, one in graph(**inputs).items()}
