"""A MuJoCo office, a scripted expert and the judge of trials."""

from futreg_keras.sim.shapes import TARGETS

__all__ = ["TARGETS"]
