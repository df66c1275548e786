"""The layers that only policies saved by earlier releases name, so that those still open."""

from futreg_keras.policy.formats import version_1, version_2  # noqa: F401
