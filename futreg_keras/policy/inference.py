"""A network with its weights fixed, made fast for one example at a time."""

import os
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.python.convert import ConverterError

from futreg_keras import runtime

Tensors = dict[str, tf.Tensor]
Arrays = dict[str, np.ndarray]

_MOST_THREADS = 4  # The networks are small, and the camera and the robot need cores too.


def frozen(network: keras.Model) -> Callable[[Tensors], Tensors]:
    """The network as a function, with the weights that it has now as constants.

    Without AVX-512, oneDNN has no fast kernel for a single frame and weights that may change.
    """
    values = list(zip(network.weights, network.get_weights(), strict=True))

    def call(inputs: Tensors) -> Tensors:
        with keras.StatelessScope([(weight, tf.constant(value)) for weight, value in values]):
            return network(inputs, training=False)

    return call


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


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
            run = Interpreter(model_content=content, num_threads=_threads()).get_signature_runner()
            run(**zeros)  # Some refusals come only now.
        return run
    except (ConverterError, RuntimeError, ValueError):
        return lambda **inputs: {name: one.numpy() for name, one in graph(**inputs).items()}
