"""The paper's autoencoder and future regressors."""

from collections.abc import Callable

import keras
from keras import layers, ops

from futreg_keras.layers import ActionMap, RowFilter, SubPixelConv
from futreg_keras.layers.common import Shape, Tensor
from futreg_keras.models.blocks import Spec, action_input, centre, conv, frame_input, parts

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def encoder(spec: Spec) -> keras.Model:
    """Enc: a frame to a state."""
    frame = frame_input(spec.frame_size)
    features = conv(32, 4, 2)(conv(16, 4, 2)(centre(frame)))
    state = features + layers.Conv2D(32, 3, padding="same")(features)
    return keras.Model(frame, state, name="encoder")


def decoder(state_shape: Shape) -> keras.Model:
    """Dec: a state to a frame."""
    state = keras.Input(state_shape)
    return keras.Model(state, ops.sigmoid(0.25 * SubPixelConv(3, 4)(state)), name="decoder")


def autoencoder(spec: Spec) -> keras.Model:
    frame = frame_input(spec.frame_size)
    state = encoder(spec)(frame)
    restored = decoder(state.shape[1:])(state)
    return keras.Model({"frame": frame}, {"reconstruction": restored}, name="autoencoder")


def future_regressor(coder: keras.Model, dynamics: Callable, spec: Spec) -> keras.Model:
    """Equation 1, from an autoencoder and a function that makes the dynamics."""
    enc, dec = parts(coder, "encoder", "decoder")
    frame, action = frame_input(spec.frame_size), action_input()
    step = dynamics(enc.output_shape[1:], spec)
    step.name = "dynamics"
    future = dec(step([enc(frame), action]))
    return keras.Model({"frame": frame, "action": action}, future, name="regressor")


def linear_dynamics(state_shape: Shape, spec: Spec) -> keras.Model:
    """Figure 1a: the frame's vector beside the action's vector."""
    state, action = keras.Input(state_shape), action_input()
    half, channels = state_shape[0] // 2, state_shape[-1]
    vector = layers.Dense(256, "elu")(layers.Flatten()(conv(32, 3, 2)(state)))
    joined = layers.Concatenate()([vector, ActionMap(64, scale=spec.action_scale)(action)])
    hidden = layers.Dense(512, "elu")(joined)
    grid = layers.Reshape((half, half, 32))(layers.Dense(half * half * 32, "elu")(hidden))
    return keras.Model([state, action], SubPixelConv(channels)(grid))


def conv_dynamics(state_shape: Shape, spec: Spec) -> keras.Model:
    """Figures 1b and 1c: the frame's feature map beside the action's map."""
    state, action = keras.Input(state_shape), action_input()
    _, side, channels = state_shape
    action_map = ActionMap(side, side=side, scale=spec.action_scale)(action)
    joined = layers.Concatenate()([state, action_map])
    moved = RowFilter()(state, layers.Conv2D(side, 1)(joined) + 4 * action_map)
    change = layers.Conv2D(channels, 1)(conv(48)(layers.Concatenate()([moved, action_map])))
    return keras.Model([state, action], moved + change)


def state_error(predicted: Tensor, actual: Tensor) -> Tensor:
    """Equation 2's L1 error, in units of the state's own size."""
    size = ops.mean(ops.abs(actual), axis=(1, 2, 3)) + 1e-3
    return ops.mean(ops.abs(predicted - actual), axis=(1, 2, 3)) / size


def state_trainer(regressor: keras.Model, spec: Spec) -> keras.Model:
    """Equation 2: a regressor's error in the next state."""
    enc, dynamics = parts(regressor, "encoder", "dynamics")
    inputs = {name: frame_input(spec.frame_size, name) for name in ("frame", "next_frame")}
    inputs["action"] = action_input()
    predicted = dynamics([enc(inputs["frame"]), inputs["action"]])
    return keras.Model(inputs, {"state_error": state_error(predicted, enc(inputs["next_frame"]))})
