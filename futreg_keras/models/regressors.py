"""The paper's autoencoder and future regressors."""

from collections.abc import Callable

import keras
from keras import layers, ops

from futreg_keras.layers import ActionMap, Coordinates, MoveAndPaint, SubPixelConv
from futreg_keras.layers.common import Shape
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


def mover(source_shape: Shape, joined_shape: Shape, spec: Spec, name: str) -> keras.Model:
    """Moves a source as the joined map says, and paints where nothing was seen."""
    source, joined, action = keras.Input(source_shape), keras.Input(joined_shape), action_input()
    fine = conv(24, 1)(Coordinates()(joined))
    # Two halvings let a cell see as far as a turn carries a pixel.
    middle = conv(32, 3, 2)(fine)
    coarse = conv(32)(conv(32, 3, 2)(middle))
    middle = middle + layers.UpSampling2D(2, interpolation="bilinear")(coarse)
    fine = conv(24)(fine + SubPixelConv(24, kernel_size=1)(middle))
    maps = layers.Conv2D(7 + source_shape[-1], 1, kernel_initializer="zeros")(fine)
    *rates, mask, paint = ops.split(maps, [3, 6, 7], axis=-1)
    # A cell says how far it moves, right and down, for each unit of dx, dy and dyaw.
    step = layers.Rescaling(spec.action_scale)(action)[:, None, None]
    flow = ops.stack([ops.sum(rate * step, axis=-1) for rate in rates], axis=-1)
    # It begins as a copy of the source: no flow, and a mask that is nearly open.
    moved = MoveAndPaint()(source, flow / 8, ops.sigmoid(mask + 3), paint / 4 + 0.5)
    return keras.Model([source, joined, action], moved, name=name)


def scene_regressor(dynamics: Callable, spec: Spec) -> keras.Model:
    """Equation 1. `dynamics` makes the part that joins the action to the frame's state."""
    frame, action = frame_input(spec.frame_size), action_input()
    state = encoder(spec)(frame)
    joined = dynamics(state.shape[1:], spec)([state, action])
    # Sampling between pixels blurs them, so they are sharpened beforehand.
    sharp = frame + 0.35 * (frame - ops.average_pool(frame, 3, 1, "same"))
    future = mover(frame.shape[1:], joined.shape[1:], spec, "decoder")([sharp, joined, action])
    return keras.Model({"frame": frame, "action": action}, future, name="regressor")


def linear_dynamics(state_shape: Shape, spec: Spec) -> keras.Model:
    """Figure 1a: the frame's vector beside the action's vector, unfolded to a map."""
    state, action, side = keras.Input(state_shape), action_input(), state_shape[0]
    vector = layers.Dense(128, "elu")(layers.Flatten()(conv(16, 3, 2)(state)))
    joined = layers.Concatenate()([vector, ActionMap(32, scale=spec.action_scale)(action)])
    unfolded = layers.Dense(side * side * 8)(layers.Dense(128, "elu")(joined))
    return keras.Model([state, action], layers.Reshape((side, side, 8))(unfolded), name="dynamics")


def conv_dynamics(state_shape: Shape, spec: Spec) -> keras.Model:
    """Figures 1b and 1c: the frame's feature map beside the action's map."""
    state, action = keras.Input(state_shape), action_input()
    action_map = ActionMap(8, side=state_shape[0], scale=spec.action_scale)(action)
    return keras.Model([state, action], layers.Concatenate()([state, action_map]), name="dynamics")


def state_regressor(coder: keras.Model, dynamics: Callable, spec: Spec) -> keras.Model:
    """Equation 2. The autoencoder's decoder is there only so that we can look at the state."""
    enc, dec = parts(coder, "encoder", "decoder")
    frame, action = frame_input(spec.frame_size), action_input()
    state = enc(frame)
    joined = dynamics(state.shape[1:], spec)([state, action])
    predicted = mover(state.shape[1:], joined.shape[1:], spec, "R")([state, joined, action])
    predicted = layers.Identity(name="next_state")(predicted)
    return keras.Model({"frame": frame, "action": action}, dec(predicted), name="regressor")


def state_trainer(regressor: keras.Model, spec: Spec) -> keras.Model:
    """A state regressor's L1 error in the next state."""
    enc, predicted = parts(regressor, "encoder", "next_state")
    later = frame_input(spec.frame_size, "next_frame")
    error = ops.abs(predicted.output - enc(later))
    return keras.Model(regressor.input | {"next_frame": later}, {"state_error": error})
