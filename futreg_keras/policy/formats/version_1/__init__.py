"""The layers of policies in format 1."""

# ruff: noqa: F401
from futreg_keras.policy.formats.version_1 import camera, memory, planner, routing, sightings
