"""A trained network that drives, its folder on disk, and its LiteRT export."""

from futreg_keras import runtime

runtime.load_tensorflow()

from futreg_keras.policy.inference import GIVEN_UP, STATUSES  # noqa: E402
from futreg_keras.policy.policy import SHIPPED, Policy, load_policy  # noqa: E402

__all__ = ["GIVEN_UP", "SHIPPED", "STATUSES", "Policy", "load_policy"]
