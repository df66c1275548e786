"""The layers that `geometric` policies of format version 1 name, so that those still open."""

from futreg_keras.layers.version_1 import memory, planner, sightings  # noqa: F401
