"""What the navigation layers share."""

import inspect
from typing import Any

import keras
from keras import ops

from futreg_keras.layers.common import Tensor

FAR = 1e3  # A cost or a distance that stands for "never".


class Rule(keras.layers.Layer):
    """A layer with no weights, whose annotated attributes are its saved keyword arguments."""

    def __init__(self, **kwargs: Any) -> None:
        names = inspect.get_annotations(type(self))
        settings = {name: kwargs.pop(name) for name in names if name in kwargs}
        super().__init__(**{"dtype": "float32"} | kwargs)  # Never mixed: these are metres.
        self.__dict__.update(settings)

    def get_config(self) -> dict[str, Any]:
        names = inspect.get_annotations(type(self))
        return super().get_config() | {name: getattr(self, name) for name in names}


def flag(condition: Tensor) -> Tensor:
    return ops.cast(condition, "float32")


def length(x: Tensor, y: Tensor) -> Tensor:
    return ops.sqrt(x * x + y * y + 1e-12)


def rotate(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = ops.cos(angle), ops.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """Each example's `table` [B, ...], flattened, at its own whole-numbered `index` [B, M, N]."""
    size = ops.size(table[0])
    offsets = ops.arange(ops.shape(table)[0])[:, None, None] * size
    return ops.take(ops.ravel(table), ops.cast(index, "int32") + offsets, axis=0)
