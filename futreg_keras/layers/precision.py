"""Full precision, whatever mixed precision a program has asked of Keras.

A map in metres needs more than three digits, and LiteRT's built-in operations are float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import keras


@contextmanager
def built_in_float32() -> Iterator[None]:
    """For the layers that are made meanwhile. It is a decorator too."""
    chosen = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(chosen)


@contextmanager
def run_in_float32(network: keras.Model) -> Iterator[None]:
    """For a network that was built with mixed precision, whose weights are float32 anyway."""
    layers = network._flatten_layers()
    mixed = {one: one.dtype_policy for one in layers if one.compute_dtype != one.variable_dtype}
    try:
        for layer in mixed:
            layer.dtype_policy = "float32"
        yield
    finally:
        for layer, chosen in mixed.items():
            layer.dtype_policy = chosen
