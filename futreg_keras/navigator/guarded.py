"""The floor guard, for the paper's models."""

import numpy as np

from futreg_keras.navigator.network import Body, guarded_network
from futreg_keras.policy import Policy


def with_guard(policy: Policy, geometric: Policy) -> Policy:
    """`policy`, less the candidates that leave the floor that `geometric` would have seen."""
    if (camera := geometric.camera) is None:
        raise ValueError("The guard comes from a `geometric` policy, as `futreg train` makes one.")
    if policy.whole_frame or policy.memory_size != 1:
        raise ValueError("Only a policy like the paper's, with no memory, can be given the guard.")
    if not np.allclose(policy.candidates, geometric.candidates, atol=1e-6):
        raise ValueError("The two policies must have the same `max_step` and `max_turn`.")
    trunk, floor = map(geometric.network.get_layer, ("trunk", "floor"))
    network = guarded_network(Body.of(geometric.robot, camera), trunk, floor, policy.network)
    credits = [*policy.credits, *geometric.credits]
    return Policy(network, policy.targets, None, geometric.robot, credits, whole_frame=True)
