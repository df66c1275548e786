"""The navigator as one Keras network: the learned heads, with the traced rules round them."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from futreg_keras.layers.action import Candidates
from futreg_keras.layers.precision import built_in_float32
from futreg_keras.models.blocks import action_input, target_input
from futreg_keras.navigator import parallax, state
from futreg_keras.navigator.eyes import Eyes
from futreg_keras.navigator.geometry import compose
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.pinhole import Camera, centres
from futreg_keras.policy.inference import Tensors
from futreg_keras.policy.traced import Traced

# From the frame, the target and the trunk's coarse features, to further tensors for the rules.
FurtherHeads = Callable[[Any, Any, Any], dict[str, Any]]
Rules = Callable[..., tuple[state.State, Tensors]]


@built_in_float32()
def network(
    body: Body, eyes: Eyes, heads: FurtherHeads, rules: Rules, settings: Settings
) -> keras.Model:
    """The plane sweep, the eyes, any further `heads`, and then the `rules`."""
    first = state.zeros(*eyes.shape)

    def look_back(frame: tf.Tensor, memory: tf.Tensor) -> Tensors:
        now, before = parallax.brightness(frame), state.unpacked(memory, first)
        key, motion = before.sight.key, compose(before.sight.since_key, before.moved)
        if before.progress.steps == 0:
            key, motion = now, tf.zeros(3)
        errors, slip = parallax.plane_sweep(key, now, motion, parallax.Projection.of(body.camera))
        return {"errors": errors, "slip": slip}

    def decide(memory: tf.Tensor, **seen: tf.Tensor) -> Tensors:
        after, decision = rules(state.unpacked(memory, first), **seen)
        return decision | {"memory": state.packed(after)}

    frame, target = keras.Input((*eyes.shape, 3), name="frame"), target_input()
    memory = keras.Input((len(state.packed(first)),), name="memory")
    inputs = {"frame": frame, "target": target, "memory": memory}
    swept = Traced.call_on(look_back, {"frame": frame, "memory": memory}, "parallax")
    coarse, free_space = eyes(frame, swept["errors"])
    seen = inputs | swept | {"free_space": free_space} | heads(frame, target, coarse)
    about = {"camera": body.camera._asdict(), "settings": asdict(settings)}
    outputs = Traced.call_on(decide, seen, "rules", **about)
    outputs["candidates"] = Candidates(body.candidates.tolist(), name="candidates")(memory)
    return keras.Model(inputs, outputs, name="policy")


@built_in_float32()
def floor_regressor(camera: Camera, shape: tuple[int, ...]) -> keras.Model:
    """The future regressor that calibrates the camera: {"frame", "action"} to the next frame, if
    all below the horizon were floor and all above it far away."""
    u, v = np.reshape(np.meshgrid(*map(centres, shape[::-1])), (2, -1))

    def warp(frame: tf.Tensor, action: tf.Tensor) -> Tensors:
        sources = tf.stack(camera.before(u, v, action[None], tf)[::-1], -1)
        pixels = tf.clip_by_value(sources + 1, 0, 1.999) * (np.float32(shape) / 2)
        return {"future": tf.reshape(tf.gather_nd(frame, tf.cast(pixels, tf.int32)), frame.shape)}

    inputs = {"frame": keras.Input((*shape, 3), name="frame"), "action": action_input()}
    return keras.Model(inputs, Traced.call_on(warp, inputs, "warp")["future"], name="regressor")
