"""What several layers share."""

from typing import Any

import keras

Tensor = Any
Shape = Any

serialisable = keras.saving.register_keras_serializable("futreg_keras")


def arguments(layer: keras.Layer, *names: str) -> dict[str, Any]:
    """The layer's attributes of these names, for its `get_config`."""
    return {name: getattr(layer, name) for name in names}


def positive(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"`{name}` must be a positive integer. Received: {name}={value!r}")
    return value
