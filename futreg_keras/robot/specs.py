"""What passes between an environment and a policy."""

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
from tf_agents.specs import ArraySpec, BoundedArraySpec

from futreg_keras.body import Robot
from futreg_keras.policy import Policy

# Unbounded, since TF-Agents would clip a policy's step by its parts, and so bend it.
ACTION_SPEC = ArraySpec((3,), np.float32, "action")
MOVED_SPEC = ArraySpec((3,), np.float32, "moved")


def action_spec(robot: Robot) -> BoundedArraySpec:
    return BoundedArraySpec((3,), np.float32, -robot.max_action, robot.max_action, "action")


def frame_and_target(shape: tuple[int, ...], targets: int) -> dict[str, BoundedArraySpec]:
    return {
        # To sample, TF-Agents adds one to the maximum, which overflows a lone 255 under NumPy 2.
        "frame": BoundedArraySpec(shape, np.uint8, 0, [255] * 3, "frame"),
        "target": BoundedArraySpec((), np.int32, 0, targets - 1, "target"),
    }


def observation_spec(policy: Policy) -> dict[str, BoundedArraySpec]:
    return frame_and_target(policy.frame_shape, len(policy.targets))


def observation(policy: Policy, frame: np.ndarray, target: str) -> dict[str, np.ndarray]:
    """A camera frame of any size and a target's name, in the form of `observation_spec`."""
    return {
        "frame": policy.prepare(frame),
        "target": np.array(policy.target_index(target), np.int32),
    }
