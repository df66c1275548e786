"""The navigator's map and guard, for the paper's models."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from PIL import Image

from futreg_keras.navigator.eyes import Eyes
from futreg_keras.navigator.guard import guard
from futreg_keras.navigator.network import network
from futreg_keras.navigator.planner import Plan
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import State
from futreg_keras.navigator.step import Seen, step
from futreg_keras.policy import Policy
from futreg_keras.policy.inference import Tensors
from futreg_keras.policy.traced import Traced

_METRES_PER_LOGIT = 0.05  # the temperature at which learned values were trained


def with_guard(policy: Policy, geometric: Policy) -> Policy:
    """`policy`, less the candidates that leave the floor that a navigator would have seen."""
    if geometric.camera is None:
        raise ValueError("The guard comes from a navigator, as `futreg train` makes one.")
    if policy.whole_frame or policy.memory_size != 1:
        raise ValueError("Only a policy like the paper's, with no memory, can be given the guard.")
    if not np.allclose(policy.candidates, geometric.candidates, atol=1e-6):
        raise ValueError("The two policies must have the same `max_step` and `max_turn`.")
    body, settings = Body.of(geometric.robot, geometric.camera), Settings(sweep=False)
    valued = keras.Model(policy.network.input, policy.network.output["values"], name="unguarded")

    def cropped(frame: tf.Tensor) -> Tensors:
        return {"frame": central_square(frame, policy.frame_shape[0])}

    def heads(frame: Any, target: Any, _: Any) -> dict[str, Any]:
        square = Traced.call_on(cropped, {"frame": frame}, "square")
        memory = 0 * ops.cast(target, "float32")[:, None]
        return {"values": valued(square | {"target": target, "memory": memory})}

    def rules(state: State, values: tf.Tensor, **seen: tf.Tensor) -> tuple[State, Tensors]:
        plan = Plan(_METRES_PER_LOGIT * values, tf.constant(0.0), tf.zeros((1, 1)))
        return step(body, settings, lambda *_: plan, guard, state, Seen(**seen))

    eyes = Eyes.shipped().for_frames(*geometric.frame_shape[:2])
    guarded, credits = (
        network(body, eyes, heads, rules, settings),
        policy.credits + geometric.credits,
    )
    return Policy(guarded, policy.targets, None, geometric.robot, credits, whole_frame=True)


def central_square(frame: tf.Tensor, size: int) -> tf.Tensor:
    """`crop_resize`, as two matrix products."""
    side = min(frame.shape[:2])
    for length in frame.shape[:2]:
        box = (length - side) / 2, 0, (length + side) / 2, length
        identity = Image.fromarray(np.eye(length, dtype="float32"))
        weights = np.array(identity.resize((size, length), Image.Resampling.BILINEAR, box))
        frame = tf.transpose(frame, (1, 2, 0)) @ weights
    return tf.transpose(frame, (1, 2, 0))
