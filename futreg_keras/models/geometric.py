"""The geometric future regressor: predict depth, warp the frame, and paint in the rest."""

import keras
from keras import layers, ops

from futreg_keras.layers.camera import GroundCamera
from futreg_keras.layers.common import Tensor
from futreg_keras.layers.subpixel import SubPixelConv
from futreg_keras.models.blocks import action_input, centre, conv, frame_input


def _u_net(image: Tensor, outputs: int, name: str) -> Tensor:
    start = keras.Input(image.shape[1:])
    fine = conv(32, 3, 2)(conv(16, 4, 2)(start))
    middle = conv(48, 3, 2)(fine)
    coarse = conv(64)(conv(64, 3, 2)(middle))
    middle = conv(48)(middle + SubPixelConv(48, kernel_size=1)(coarse))
    fine = conv(32)(fine + SubPixelConv(32, kernel_size=1)(middle))
    return keras.Model(start, SubPixelConv(outputs, 4)(fine), name=name)(image)


def geometric_regressor(
    field_of_view: float | None = None,
    pitch: float | None = None,
    height: float | None = None,
    ahead: float = 0.0,
    frame_size: int = 64,
) -> keras.Model:
    """{"frame", "action"} to the next frame. The camera's arguments are `GroundCamera`'s."""
    frame, action = frame_input(frame_size), action_input()
    camera = GroundCamera(field_of_view, pitch, height, ahead, name="camera")
    floor = ops.stop_gradient(camera(frame, operation="floor"))
    raw = _u_net(layers.Concatenate()([centre(frame), floor]), 1, "depth")
    parallax = layers.Activation("softplus", name="parallax")(0.5 * raw - 1.5)
    warped = camera(frame, parallax, action, operation="forward")
    painted = ops.sigmoid(0.5 * _u_net(centre(ops.stop_gradient(warped)), 4, "fill"))
    trust = ops.minimum(1.5 * painted[..., 3:], 1.0)
    # Resampling blurs a little, which one linear filter can undo.
    detail = layers.Conv2D(3, 3, padding="same", kernel_initializer="zeros")(warped[..., :3] - 0.5)
    future = trust * (warped[..., :3] + detail) + (1 - trust) * painted[..., :3]
    future = ops.clip(future, 0, 1)
    return keras.Model({"frame": frame, "action": action}, future, name="regressor")


def geometric_trainer(regressor: keras.Model) -> keras.Model:
    """Adds the same image loss backwards in time, and a prior of a bare, smooth floor."""
    inputs = regressor.input | {"next_frame": frame_input(regressor.output.shape[1], "next_frame")}
    parallax = regressor.get_layer("parallax").output
    camera = regressor.get_layer("camera")
    past = camera(inputs["next_frame"], parallax, inputs["action"], operation="backward")
    past_error = ops.abs(past[..., :3] - inputs["frame"]) * past[..., 3:]
    down, across = parallax[:, 1:] - parallax[:, :-1], parallax[:, :, 1:] - parallax[:, :, :-1]
    steps = [down, across, 0.2 * parallax]
    prior = layers.Add()([layers.GlobalAveragePooling2D()(ops.abs(step)) for step in steps])
    outputs = {"future": regressor.output, "past_error": past_error, "prior": prior}
    return keras.Model(inputs, outputs)
