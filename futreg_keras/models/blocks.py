"""The inputs and the small networks that the paper's models share."""

import keras
from keras import layers, ops

from futreg_keras.layers.attention import TargetAttention
from futreg_keras.layers.common import Tensor
from futreg_keras.layers.subpixel import SubPixelConv

IMAGE_SIZE = 64
STATE_SHAPE = (16, 16, 32)


def frame_input(name: str = "frame") -> Tensor:
    return keras.Input((IMAGE_SIZE, IMAGE_SIZE, 3), name=name)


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


def encoder() -> keras.Model:
    """Enc: a frame to a 16x16 feature map."""
    frame = frame_input()
    features = conv(32, 4, 2)(conv(16, 4, 2)(centre(frame)))
    return keras.Model(
        frame, features + layers.Conv2D(32, 3, padding="same")(features), name="encoder"
    )


def decoder() -> keras.Model:
    """Dec: a 16x16 feature map to a frame."""
    state = keras.Input(STATE_SHAPE)
    return keras.Model(state, ops.sigmoid(0.25 * SubPixelConv(3, 4)(state)), name="decoder")


def _summarise(features: Tensor, target: Tensor, targets: int) -> Tensor:
    """Where the target is, and a few numbers on what else is in the way."""
    found = layers.Dense(64, "elu")(TargetAttention(targets)(features, target))
    around = conv(8, 4, features.shape[1] // 4)(features)
    around = layers.Dense(16, "elu")(layers.Flatten()(around))
    return layers.Dense(64, "elu")(layers.Concatenate()([found, around]))


def vision_cnn(targets: int) -> keras.Model:
    """A frame and a target to 64 features: the trunk of cloning, of Q and of the value CNN."""
    frame, target = frame_input(), target_input()
    features = conv(32)(conv(32, 3, 2)(conv(16, 4, 2)(centre(frame))))
    return keras.Model([frame, target], _summarise(features, target, targets), name="vision")


def value_cnn(targets: int) -> keras.Model:
    """V(frame, target)."""
    frame, target = frame_input(), target_input()
    value = layers.Dense(1)(vision_cnn(targets)([frame, target]))
    return keras.Model([frame, target], value, name="value")


def state_value(targets: int) -> keras.Model:
    """V(state, target), for a state of the autoencoder."""
    state, target = keras.Input(STATE_SHAPE), target_input()
    features = conv(32)(conv(32)(state))
    value = layers.Dense(1)(_summarise(features, target, targets))
    return keras.Model([state, target], value, name="value")
