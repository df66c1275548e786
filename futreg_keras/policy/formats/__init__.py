"""The layers that only policies saved by earlier releases name, so that those still open."""

from futreg_keras.policy.formats import camera, memory, planner, routing, sightings  # noqa: F401
