"""Losses that several models share."""

from keras import ops

from futreg_keras.layers.common import Tensor, serialisable


@serialisable
def minimise(_: Tensor, output: Tensor) -> Tensor:
    """The loss for an output that is itself an error."""
    # One for each example: Keras does not divide a scalar among mirrored devices.
    return ops.mean(ops.reshape(output, (ops.shape(output)[0], -1)), axis=1)


@serialisable
def pixel_error(actual: Tensor, predicted: Tensor) -> Tensor:
    """Keras's "mae" for frames, without its slow mean over three channels."""
    return minimise(None, ops.abs(predicted - actual))
