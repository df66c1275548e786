"""A trained network that drives, its folder on disk, and its LiteRT export."""

from futreg_keras.policy.inference import GIVEN_UP, STATUSES
from futreg_keras.policy.policy import SHIPPED, Policy, load_policy

__all__ = ["GIVEN_UP", "SHIPPED", "STATUSES", "Policy", "load_policy"]
