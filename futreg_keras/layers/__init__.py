"""Serialisable Keras 3 layers. They know nothing of files, simulators or robots."""

from futreg_keras.layers.action import ActionMap, BestAction, Candidates
from futreg_keras.layers.attention import TargetAttention
from futreg_keras.layers.camera import GroundCamera
from futreg_keras.layers.memory import Navigate, Remember
from futreg_keras.layers.planner import Plan
from futreg_keras.layers.routing import RowFilter
from futreg_keras.layers.sightings import SightingLoss, Sightings
from futreg_keras.layers.subpixel import SubPixelConv

__all__ = [
    "ActionMap",
    "BestAction",
    "Candidates",
    "GroundCamera",
    "Navigate",
    "Plan",
    "Remember",
    "RowFilter",
    "SightingLoss",
    "Sightings",
    "SubPixelConv",
    "TargetAttention",
]
