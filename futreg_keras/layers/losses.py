"""Losses that several models share."""

from keras import ops

from futreg_keras.layers.common import Tensor

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def pixel_error(actual: Tensor, predicted: Tensor) -> Tensor:
    """Each frame's mean absolute error. Keras's "mae" is slow over three channels."""
    errors = ops.abs(predicted - actual)
    return ops.mean(ops.reshape(errors, (ops.shape(errors)[0], -1)), axis=1)


def minimise(_: Tensor, output: Tensor) -> Tensor:
    """The loss for an output that is itself an error."""
    # One for each example: Keras does not divide a scalar among mirrored devices.
    return ops.mean(ops.reshape(output, (ops.shape(output)[0], -1)), axis=1)


def choice_loss(costs: Tensor, values: Tensor, temperature: float = 0.05) -> Tensor:
    """How far the `values` are from preferring the cheap candidates. `temperature` is in metres."""
    preferences = ops.softmax(-costs / temperature)
    return -ops.sum(preferences * ops.log_softmax(values), axis=-1)
