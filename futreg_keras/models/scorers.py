"""The paper's ways to decide, and the policy network that each one becomes.

A scorer maps {"frame", "target", "candidates"} to {"values"}, or straight to {"action"}.
"""

import keras
from keras import layers, ops

from futreg_keras.layers import ActionMap, BestAction, Candidates, TargetAttention
from futreg_keras.layers.common import Shape, Tensor
from futreg_keras.models.blocks import (
    Spec,
    action_input,
    centre,
    conv,
    frame_input,
    parts,
    target_input,
)
from futreg_keras.models.regressors import state_error

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def summarise(features: Tensor, target: Tensor, spec: Spec) -> Tensor:
    """A feature map and a target to 64 numbers."""
    found = layers.Dense(64, "elu")(TargetAttention(spec.targets)(features, target))
    around = conv(8, 4, features.shape[1] // 4)(features)
    around = layers.Dense(16, "elu")(layers.Flatten()(around))
    return layers.Dense(64, "elu")(layers.Concatenate()([found, around]))


def vision_cnn(spec: Spec) -> keras.Model:
    """The trunk of cloning, of Q and of the value CNN."""
    frame, target = frame_input(spec.frame_size), target_input()
    features = conv(32)(conv(32, 3, 2)(conv(16, 4, 2)(centre(frame))))
    return keras.Model([frame, target], summarise(features, target, spec), name="vision")


def scorer_inputs(spec: Spec, count: int | None = None) -> dict[str, Tensor]:
    """A frame, a target, and all the candidates or `count` of them."""
    candidates = keras.Input((count or len(spec.candidates), 3), name="candidates")
    frame = frame_input(spec.frame_size)
    return {"frame": frame, "target": target_input(), "candidates": candidates}


def q_function(spec: Spec) -> keras.Model:
    """Q(frame, action)."""
    inputs = scorer_inputs(spec)
    features = vision_cnn(spec)([inputs["frame"], inputs["target"]])
    actions = ActionMap(32, scale=spec.action_scale)(inputs["candidates"])
    joined = layers.Concatenate()([layers.RepeatVector(len(spec.candidates))(features), actions])
    values = layers.Flatten()(layers.Dense(1)(layers.Dense(128, "elu")(joined)))
    return keras.Model(inputs, {"values": values}, name="q")


def cloning(spec: Spec) -> keras.Model:
    """action = f(frame)."""
    inputs = scorer_inputs(spec)
    hidden = layers.Dense(128, "elu")(vision_cnn(spec)([inputs["frame"], inputs["target"]]))
    action = layers.Rescaling([1 / scale for scale in spec.action_scale])(layers.Dense(3)(hidden))
    return keras.Model(inputs, {"action": action}, name="cloning")


def cloning_labels(spec: Spec) -> keras.Model:
    """Cloning as a classifier over the candidates."""
    inputs = scorer_inputs(spec)
    hidden = layers.Dense(128, "elu")(vision_cnn(spec)([inputs["frame"], inputs["target"]]))
    values = layers.Dense(len(spec.candidates))(hidden)
    return keras.Model(inputs, {"values": values}, name="cloning_labels")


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


def value_cnn(spec: Spec) -> keras.Model:
    """V(frame, target)."""
    frame, target = frame_input(spec.frame_size), target_input()
    value = layers.Dense(1)(vision_cnn(spec)([frame, target]))
    return keras.Model([frame, target], value, name="value")


def state_value(state_shape: Shape, spec: Spec) -> keras.Model:
    """V(state, target)."""
    state, target = keras.Input(state_shape), target_input()
    value = layers.Dense(1)(summarise(conv(32)(conv(32)(state)), target, spec))
    return keras.Model([state, target], value, name="value")


def imagined_values(
    regressor: keras.Model, value: keras.Model, state: Tensor, inputs: dict[str, Tensor]
) -> Tensor:
    """V(future) for each candidate: of the imagined frame, or of the state if `value` takes one."""
    dynamics, dec = parts(regressor, "dynamics", "decoder")
    count = inputs["candidates"].shape[1]
    actions = ops.reshape(inputs["candidates"], (-1, 3))
    futures = dynamics([ops.repeat(state, count, axis=0), actions])
    if value.input_shape[0] == dec.output_shape:
        futures = dec(futures)
    values = value([futures, ops.repeat(inputs["target"], count, axis=0)])
    return 5 * ops.reshape(values, (-1, count))  # V is in metres, and a few centimetres decide.


def value_of_futures(regressor: keras.Model, value: keras.Model, spec: Spec) -> keras.Model:
    """The paper's scorer."""
    inputs = scorer_inputs(spec)
    state = regressor.get_layer("encoder")(inputs["frame"])
    values = imagined_values(regressor, value, state, inputs)
    return keras.Model(inputs, {"values": values}, name="value_of_futures")


def joint_trainer(
    regressor: keras.Model, value: keras.Model, spec: Spec, count: int
) -> keras.Model:
    """The values of `count` candidates, and an output for each of the other losses."""
    enc, dynamics, dec = parts(regressor, "encoder", "dynamics", "decoder")
    inputs = scorer_inputs(spec, count) | {"action": action_input()}
    state = enc(inputs["frame"])
    outputs = {"values": imagined_values(regressor, value, state, inputs)}
    predicted = dynamics([state, inputs["action"]])
    if value.input_shape[0] == dec.output_shape:
        outputs["value_now"] = value([inputs["frame"], inputs["target"]])
        outputs["future"] = dec(predicted)
    else:
        inputs |= {key: frame_input(spec.frame_size, key) for key in ("next_frame", "noisy_frame")}
        actual = ops.stop_gradient(enc(inputs["next_frame"]))
        outputs["value_now"] = value([state, inputs["target"]])
        outputs["state_error"] = state_error(predicted, actual)
        outputs["reconstruction"] = dec(enc(inputs["noisy_frame"]))
    return keras.Model(inputs, outputs)
