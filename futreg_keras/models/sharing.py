"""One frame and many actions, with the work that the actions do not touch done only once."""

from typing import Any

import keras
import numpy as np
from keras import ops, tree
from keras.backend import is_keras_tensor

from futreg_keras.layers.common import Tensor
from futreg_keras.models.blocks import action_input, frame_input


def check_regressor(regressor: Any, size: int) -> None:
    """Refuse, before any training, what does not turn a frame and an action into a frame."""
    frames = np.full((2, size, size, 3), 0.5, np.float32)
    wanted = f'A regressor is a Keras model from {{"frame", "action"}} to a frame of {size} pixels.'
    if not isinstance(regressor, keras.Model):
        raise ValueError(f"{wanted} Received: {regressor!r}")
    if isinstance(regressor, keras.Function) and not isinstance(regressor.input, dict):
        raise ValueError(f"{wanted} Give its inputs to `keras.Model` as such a dictionary.")
    future = regressor({"frame": frames, "action": np.zeros((2, 3), np.float32)})
    if getattr(future, "shape", None) != frames.shape:
        raise ValueError(f"{wanted} Its output is {tree.map_structure(np.shape, future)}.")


def for_each_action(regressor: keras.Model, count: int, size: int) -> keras.Model:
    """`regressor` for B frames of `size` and B * `count` actions, with the same weights."""
    inputs = {"frame": frame_input(size), "action": action_input()}
    plain = regressor(inputs | {"frame": ops.repeat(inputs["frame"], count, axis=0)})
    whole = keras.Model(inputs, plain, name="imagination")
    if not isinstance(regressor, keras.Function):  # A subclass shows nothing of its structure.
        return whole
    shared = keras.Model(inputs, _repeating_late(regressor, inputs, count), name="imagination")
    rng = np.random.default_rng(0)
    probe = {"frame": rng.random((2, size, size, 3)), "action": rng.random((2 * count, 3))}
    # They differ if the model folds the batch into another axis.
    return shared if np.allclose(shared(probe), whole(probe), atol=1e-3) else whole


def _repeating_late(regressor: keras.Model, inputs: dict[str, Tensor], count: int) -> Tensor:
    """Repeats what comes of the frame only where it meets something that comes of the action."""
    of_action = [inputs["action"]]

    def is_of_action(value: Any) -> bool:
        return any(value is tensor for tensor in of_action)

    def repeated(value: Any) -> Any:
        is_of_frame = is_keras_tensor(value) and value.shape[:1] == (None,)
        return ops.repeat(value, count, 0) if is_of_frame and not is_of_action(value) else value

    def call(layer: Any, *arguments: Any, **options: Any) -> Any:
        if not any(map(is_of_action, tree.flatten((arguments, options)))):
            return layer(*arguments, **options)
        arguments, options = tree.map_structure(repeated, (arguments, options))
        outputs = layer(*arguments, **options)
        of_action.extend(tree.flatten(outputs))
        return outputs

    clone = keras.models.clone_model(regressor, inputs, lambda layer: layer, call)
    return repeated(clone.output)
