"""The paper's ways to decide, and the policy network that each one becomes.

A scorer maps {"frame", "target", "candidates"} to {"values"}, or straight to {"action"}.
"""

import keras
from keras import layers, ops

from futreg_keras.layers import ActionMap, BestAction, Candidates, TargetAttention
from futreg_keras.layers.common import Shape, Tensor
from futreg_keras.models.blocks import Spec, centre, conv, frame_input, target_input
from futreg_keras.models.sharing import for_each_action


def cloning_labels(spec: Spec) -> keras.Model:
    """A control for the verdict: cloning as a classifier, with Q's labels."""
    inputs = scorer_inputs(spec)
    hidden = layers.Dense(128, "elu")(vision_cnn(spec)([inputs["frame"], inputs["target"]]))
    values = layers.Dense(len(spec.candidates))(hidden)
    return keras.Model(inputs, {"values": values}, name="cloning_labels")


# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def normalised_conv(features: Tensor, filters: int, stride: int = 1) -> Tensor:
    """Without the normalisation the features can grow until they drown out the action."""
    features = layers.Conv2D(filters, 3, stride, "same", use_bias=False)(features)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(features))


def summarise(features: Tensor, target: Tensor, spec: Spec) -> Tensor:
    """A feature map and a target to 128 numbers."""
    attention = TargetAttention(spec.targets, heads=8, contrast=spec.targets > 1)
    found = layers.Dense(64, "elu")(attention(features, target))
    around = normalised_conv(normalised_conv(features, 16, stride=2), 16, stride=2)
    around = layers.Dense(64, "elu")(layers.Flatten()(around))
    return layers.Dense(128, "elu")(layers.Concatenate()([found, around]))


def vision_cnn(spec: Spec) -> keras.Model:
    """The trunk of cloning, of Q and of the value CNN."""
    frame, target = frame_input(spec.frame_size), target_input()
    features = normalised_conv(normalised_conv(conv(16, 4, 2)(centre(frame)), 32, stride=2), 32)
    return keras.Model([frame, target], summarise(features, target, spec), name="vision")


def scorer_inputs(spec: Spec, count: int | None = None) -> dict[str, Tensor]:
    """A frame, a target, and all the candidates or `count` of them."""
    candidates = keras.Input((count or len(spec.candidates), 3), name="candidates")
    frame = frame_input(spec.frame_size)
    return {"frame": frame, "target": target_input(), "candidates": candidates}


def policy_network(scorer: keras.Model, spec: Spec) -> keras.Model:
    """The scorer's best candidate, or its own action. These policies remember nothing."""
    frame, target = frame_input(spec.frame_size), target_input()
    memory = keras.Input((1,), name="memory")
    candidates = Candidates(spec.candidates, name="candidates")(memory)
    outputs = dict(scorer({"frame": frame, "target": target, "candidates": candidates}))
    if "action" in outputs:
        gaps = candidates - ops.expand_dims(outputs["action"], 1)
        outputs["values"] = -ops.sum(ops.square(layers.Rescaling(spec.action_scale)(gaps)), -1)
    else:
        outputs["action"] = BestAction()(outputs["values"], candidates)  # the argmax
    inputs = {"frame": frame, "target": target, "memory": memory}
    return keras.Model(inputs, outputs | {"memory": layers.Identity()(memory)}, name="policy")


def cloning(spec: Spec) -> keras.Model:
    """action = f(frame)."""
    inputs = scorer_inputs(spec)
    hidden = layers.Dense(128, "elu")(vision_cnn(spec)([inputs["frame"], inputs["target"]]))
    action = layers.Rescaling([1 / scale for scale in spec.action_scale])(layers.Dense(3)(hidden))
    return keras.Model(inputs, {"action": action}, name="cloning")


def q_function(spec: Spec) -> keras.Model:
    """Q(frame, action)."""
    inputs = scorer_inputs(spec)
    features = vision_cnn(spec)([inputs["frame"], inputs["target"]])
    actions = ActionMap(32, scale=spec.action_scale)(inputs["candidates"])
    joined = layers.Concatenate()([layers.RepeatVector(len(spec.candidates))(features), actions])
    values = layers.Flatten()(layers.Dense(1)(layers.Dense(128, "elu")(joined)))
    return keras.Model(inputs, {"values": values}, name="q")


def value_cnn(spec: Spec) -> keras.Model:
    """V(frame, target)."""
    frame, target = frame_input(spec.frame_size), target_input()
    value = layers.Dense(1)(vision_cnn(spec)([frame, target]))
    return keras.Model([frame, target], value, name="value")


def value_of_futures(
    regressor: keras.Model, value: keras.Model, spec: Spec, count: int | None = None
) -> keras.Model:
    """The paper's scorer: V(regressor(frame, candidate)), for all candidates or `count` of them."""
    count = count or len(spec.candidates)
    inputs = scorer_inputs(spec, count)
    imagine = for_each_action(regressor, count, spec.frame_size)
    actions = ops.reshape(inputs["candidates"], (-1, 3))
    futures = imagine({"frame": inputs["frame"], "action": actions})
    values = value([futures, ops.repeat(inputs["target"], count, axis=0)])
    values = 5 * ops.reshape(values, (-1, count))  # V is in metres, and a few centimetres decide.
    return keras.Model(inputs, {"values": values}, name="value_of_futures")


def state_value(state_shape: Shape, spec: Spec) -> keras.Model:
    """V(state, target)."""
    state, target = keras.Input(state_shape), target_input()
    features = normalised_conv(normalised_conv(state, 32), 32)
    value = layers.Dense(1)(summarise(features, target, spec))
    return keras.Model([state, target], value, name="value")
