"""The inputs and small parts that all models share."""

from dataclasses import dataclass

import keras
from keras import layers

from futreg_keras.layers.common import Tensor


@dataclass(frozen=True)
class Spec:
    """What a model has to know of the data and the robot. `study.spec` is one.

    Attributes:
        frame_size: the side of a frame, in pixels.
        targets: how many names there are.
        candidates: the actions to choose among.
        action_scale: brings the largest dx, dy and dyaw to about one.
    """

    frame_size: int
    targets: int
    candidates: list[list[float]]
    action_scale: list[float]


def frame_input(size: int, name: str = "frame") -> Tensor:
    return keras.Input((size, size, 3), name=name)


def action_input() -> Tensor:
    return keras.Input((3,), name="action")


def target_input() -> Tensor:
    return keras.Input((), dtype="int32", name="target")


def conv(filters: int, kernel: int | tuple[int, int] = 3, stride: int = 1) -> layers.Layer:
    return layers.Conv2D(
        filters, kernel, stride, "same", activation="relu", kernel_initializer="he_uniform"
    )


def centre(frame: Tensor) -> Tensor:
    return layers.Rescaling(4, -2)(frame)


def parts(model: keras.Model, *names: str) -> list[keras.Model]:
    return [model.get_layer(name) for name in names]
