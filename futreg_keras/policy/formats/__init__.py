"""The layers that only policies saved by earlier releases name, so that those still open."""

from typing import Any

import keras

from futreg_keras.policy.formats import version_1, version_2  # noqa: F401


def about(network: keras.Model) -> dict[str, Any]:
    """What a `Traced` layer would say of itself, for a navigator in format 2."""
    found: dict[str, Any] = {}
    for layer in network.layers:
        if isinstance(layer, version_2.FloorScan):
            found["camera"] = layer.camera
        if isinstance(layer, version_2.Guard) and min(layer.margin, layer.most_margin) <= 0:
            found["problems"] = ["Its guard keeps no margin. Train it again."]
    return found
