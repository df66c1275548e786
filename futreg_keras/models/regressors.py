"""The paper's future regressors. Each maps {"frame", "action"} to the next frame.

All have an "encoder", a "dynamics" and a "decoder", so that a policy can encode a frame once and
imagine many actions from it.
"""

import keras
import numpy as np
from keras import layers, ops

from futreg_keras.layers.action import ActionMap
from futreg_keras.layers.common import Tensor
from futreg_keras.layers.routing import RowFilter
from futreg_keras.layers.subpixel import SubPixelConv
from futreg_keras.models.blocks import (
    STATE_SHAPE,
    action_input,
    conv,
    decoder,
    encoder,
    frame_input,
)


def autoencoder() -> keras.Model:
    frame = frame_input()
    return keras.Model({"frame": frame}, decoder()(encoder()(frame)), name="autoencoder")


def linear_dynamics() -> keras.Model:
    """Figure 1a: the frame's vector beside the action's vector."""
    state, action = keras.Input(STATE_SHAPE), action_input()
    vector = layers.Dense(256, "elu")(layers.Flatten()(conv(32, 3, 2)(state)))
    joined = layers.Dense(512, "elu")(layers.Concatenate()([vector, ActionMap(64)(action)]))
    grid = layers.Reshape((8, 8, 32))(layers.Dense(8 * 8 * 32, "elu")(joined))
    return keras.Model([state, action], SubPixelConv(32)(grid), name="dynamics")


def conv_dynamics() -> keras.Model:
    """Figures 1b and 1c: the frame's feature map beside the action's map."""
    state, action = keras.Input(STATE_SHAPE), action_input()
    action_map = ActionMap(16, side=16)(action)
    joined = layers.Concatenate()([state, action_map])
    moved = RowFilter()(state, layers.Conv2D(16, 1)(joined) + 4 * action_map)
    change = layers.Conv2D(32, 1)(conv(48)(layers.Concatenate()([moved, action_map])))
    return keras.Model([state, action], moved + change, name="dynamics")


def future_regressor(enc: keras.Model, dynamics: keras.Model, dec: keras.Model) -> keras.Model:
    """Equation 1: Dec([Enc(frame), Act(action)])."""
    frame, action = frame_input(), action_input()
    future = dec(dynamics([enc(frame), action]))
    return keras.Model({"frame": frame, "action": action}, future, name="regressor")


def parts(regressor: keras.Model) -> list[keras.Model]:
    return [regressor.get_layer(name) for name in ("encoder", "dynamics", "decoder")]


def state_error(predicted: Tensor, actual: Tensor) -> Tensor:
    """Equation 2's L1 error, in units of the state's own size, which training may change."""
    size = ops.mean(ops.abs(actual), axis=(1, 2, 3)) + np.float32(1e-3)
    return ops.mean(ops.abs(predicted - actual), axis=(1, 2, 3)) / size


def state_trainer(regressor: keras.Model) -> keras.Model:
    """Trains a regressor to predict the next state (equation 2) instead of the next frame."""
    enc, dynamics, _ = parts(regressor)
    frame, action, later = frame_input(), action_input(), frame_input("next_frame")
    error = state_error(dynamics([enc(frame), action]), enc(later))
    return keras.Model(
        {"frame": frame, "action": action, "next_frame": later}, {"state_error": error}
    )
