"""A trained network that drives, its folder on disk, and its LiteRT export."""

from futreg_keras.policy.policy import SHIPPED, Policy, load_policy

__all__ = ["SHIPPED", "Policy", "load_policy"]
