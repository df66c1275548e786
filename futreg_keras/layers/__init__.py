"""Serialisable Keras 3 layers. They know nothing of files, simulators or robots."""

from futreg_keras.layers import navigation, version_1  # noqa: F401  (saved networks name them)
from futreg_keras.layers.action import ActionMap, BestAction, Candidates
from futreg_keras.layers.attention import TargetAttention
from futreg_keras.layers.camera import GroundCamera
from futreg_keras.layers.routing import RowFilter
from futreg_keras.layers.subpixel import SubPixelConv

__all__ = [
    "ActionMap",
    "BestAction",
    "Candidates",
    "GroundCamera",
    "RowFilter",
    "SubPixelConv",
    "TargetAttention",
]
