"""What several layers share."""

from typing import Any

import keras

Tensor = Any
Shape = Any

serialisable = keras.saving.register_keras_serializable("futreg_keras")

# Brings the largest dx, dy and dyaw of a step to about one.
ACTION_SCALE = (1 / 0.3, 1 / 0.15, 1 / 0.5)


def positive(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"`{name}` must be a positive integer. Received: {name}={value!r}")
    return value
