"""What several layers share."""

import inspect
from typing import Any

import keras

Tensor = Any
Shape = Any

_PACKAGE = "futreg_keras"


def serialisable(layer: Any) -> Any:
    """Lets a saved model name one of the library's classes.

    A notebook's copy of such a class stands for the library's, so that what is built of it opens
    anywhere. Once it is edited it is the reader's own, and cannot be taken for the library's.
    """
    if layer.__module__.split(".")[0] == _PACKAGE:
        return keras.saving.register_keras_serializable(_PACKAGE)(layer)
    ours = keras.saving.get_registered_object(f"{_PACKAGE}>{layer.__name__}")
    return ours if ours and _definition(ours) == _definition(layer) else layer


def _definition(layer: type) -> tuple[object, ...]:
    members = {
        name: inspect.getsource(value).strip() if inspect.isfunction(value) else value
        for name, value in vars(layer).items()
        if inspect.isfunction(value) or not name.startswith("__")
    }
    return layer.__bases__, members


def arguments(layer: keras.Layer, *names: str) -> dict[str, Any]:
    """The layer's attributes of these names, for its `get_config`."""
    return {name: getattr(layer, name) for name in names}


def positive(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"`{name}` must be a positive integer. Received: {name}={value!r}")
    return value
