"""The small networks that learn on the frozen trunk. A `scale` brings each channel to about one."""

import keras
import numpy as np
from keras import layers, ops

from futreg_keras.layers.subpixel import SubPixelConv
from futreg_keras.models.blocks import conv
from futreg_keras.pinhole import centres

_UNLIKELY = -6.0  # the logit with which every cell begins


def floor_head(fine_scale: list[float], scale: list[float]) -> keras.Model:
    """The trunk's features to a logit for "floor", at a stride of 4. It is not told positions."""
    fine = keras.Input((None, None, len(fine_scale)), name="fine")
    coarse = keras.Input((None, None, len(scale)), name="coarse")
    context = _conv(32, 3)(_conv(48)(layers.Rescaling(scale)(coarse)))
    detail = _conv(24)(layers.Rescaling(fine_scale)(fine))
    both = layers.ReLU()(SubPixelConv(24, kernel_size=1)(context) + layers.Conv2D(24, 1)(detail))
    logits = layers.Conv2D(1, 1)(_conv(16)(both))
    return keras.Model({"fine": fine, "coarse": coarse}, logits, name="floor")


def finder_head(shape: tuple[int, ...], scale: list[float], targets: int) -> keras.Model:
    """For each coarse cell: its target's offset in u and log depth, and a logit for each name."""
    coarse = keras.Input((*shape, len(scale)), name="coarse")
    local = _conv(64)(layers.SpatialDropout2D(0.1)(layers.Rescaling(scale)(coarse)))
    wide = _conv(32, 3)(_conv(32, 3)(layers.AveragePooling2D(2, padding="same")(local)))
    wide = layers.UpSampling2D(2)(wide)[:, : shape[0], : shape[1]]
    features = _conv(64)(layers.Concatenate()([local, _conv(32, 3)(_conv(32)(local)), wide]))
    start = keras.initializers.Constant(_UNLIKELY)
    logits = layers.Conv2D(targets, 1, bias_initializer=start)(features)
    # A cell's row says much of the distance to what stands on the floor there.
    rows = ops.zeros_like(features[..., :1]) + 3 * centres(shape[0])[:, None, None]
    place = layers.Conv2D(2, 1)(_conv(32)(layers.Concatenate()([features, rows])))
    place = layers.Rescaling([0.2, 1.0])(place)
    return keras.Model({"coarse": coarse}, layers.Concatenate()([place, logits]), name="finder")


def driver_head(
    shape: tuple[int, ...], scale: list[float], candidates: np.ndarray, clone: bool
) -> keras.Model:
    """The coarse features and the goal to the candidates' values or, with `clone`, an action."""
    coarse, goal = keras.Input((*shape, len(scale)), name="coarse"), keras.Input((2,), name="goal")
    features = _conv(32)(layers.SpatialDropout2D(0.1)(layers.Rescaling(scale)(coarse)))
    around = layers.Dense(48, "relu")(layers.Flatten()(conv(16, 3, 2)(conv(16, 3, 2)(features))))
    heading = layers.Dense(64, "relu")(ops.append(goal / 2, 2 * ops.normalize(goal), -1))
    hidden = layers.Dense(128, "relu")(layers.Concatenate()([around, heading]))
    choice = layers.Dense(3 if clone else len(candidates))(layers.Dense(128, "relu")(hidden))
    if clone:
        choice = layers.Rescaling(candidates.max(0).tolist())(choice)
    return keras.Model({"coarse": coarse, "goal": goal}, choice, name="driver")


def _conv(filters: int, kernel: int = 1) -> layers.Layer:
    return layers.Conv2D(filters, kernel, padding="same", activation="relu")
