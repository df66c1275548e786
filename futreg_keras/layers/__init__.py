"""Serialisable Keras 3 layers. They know nothing of files, simulators or robots."""

from futreg_keras.layers import navigation  # noqa: F401  (saved networks name its layers)
from futreg_keras.layers.action import ActionMap, BestAction, Candidates
from futreg_keras.layers.attention import TargetAttention
from futreg_keras.layers.moving import Coordinates, MoveAndPaint
from futreg_keras.layers.subpixel import SubPixelConv

__all__ = [
    "ActionMap",
    "BestAction",
    "Candidates",
    "Coordinates",
    "MoveAndPaint",
    "SubPixelConv",
    "TargetAttention",
]
