"""What passes between an environment and a policy."""

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from tf_agents.specs import ArraySpec

from futreg_keras.policy import Policy

ACTION_SPEC = ArraySpec((3,), np.float32, "action")


def observation_spec(policy: Policy) -> dict[str, ArraySpec]:
    return {
        "frame": ArraySpec(policy.frame_shape, np.uint8, "frame"),
        "target": ArraySpec((), np.int32, "target"),
    }


def observation(policy: Policy, frame: np.ndarray, target: str) -> dict[str, np.ndarray]:
    """A camera frame of any size and a target's name, in the form of `observation_spec`."""
    return {
        "frame": policy.prepare(frame),
        "target": np.array(policy.target_index(target), np.int32),
    }
