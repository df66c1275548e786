"""Serialisable Keras 3 layers. They know nothing of files, simulators or robots."""

from futreg_keras import runtime

runtime.load_tensorflow()

from futreg_keras.layers.action import ActionMap, BestAction, Candidates  # noqa: E402
from futreg_keras.layers.attention import TargetAttention  # noqa: E402
from futreg_keras.layers.moving import Coordinates, MoveAndPaint  # noqa: E402
from futreg_keras.layers.subpixel import SubPixelConv  # noqa: E402

__all__ = [
    "ActionMap",
    "BestAction",
    "Candidates",
    "Coordinates",
    "MoveAndPaint",
    "SubPixelConv",
    "TargetAttention",
]
