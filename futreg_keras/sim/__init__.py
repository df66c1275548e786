"""MuJoCo rooms, a robot's senses, a scripted expert and the judge of trials."""

from futreg_keras.sim.changes import CHANGES
from futreg_keras.sim.shapes import TARGETS
from futreg_keras.sim.world import read_world

__all__ = ["CHANGES", "TARGETS", "read_world"]
