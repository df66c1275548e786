"""The paper's five ways to decide, and the policy network that each one becomes.

A scorer maps {"frame", "target", "candidates"} to {"values"}, or straight to {"action"}. Its other
outputs are there for its other losses.
"""

import keras
from keras import layers, ops

from futreg_keras.data.labels import CANDIDATES
from futreg_keras.layers.action import ActionMap, BestAction, Candidates
from futreg_keras.layers.common import ACTION_SCALE, Tensor
from futreg_keras.models.blocks import action_input, frame_input, target_input, vision_cnn
from futreg_keras.models.regressors import parts, state_error


def _inputs(count: int = len(CANDIDATES)) -> dict[str, Tensor]:
    candidates = keras.Input((count, 3), name="candidates")
    return {"frame": frame_input(), "target": target_input(), "candidates": candidates}


def _features(inputs: dict[str, Tensor], targets: int) -> Tensor:
    return vision_cnn(targets)([inputs["frame"], inputs["target"]])


def action_head(features: Tensor) -> Tensor:
    return layers.Rescaling([1 / scale for scale in ACTION_SCALE])(layers.Dense(3)(features))


def closeness(action: Tensor, candidates: Tensor) -> Tensor:
    """Values for a model that has none: how near each candidate is to its action."""
    gaps = layers.Rescaling(list(ACTION_SCALE))(candidates - ops.expand_dims(action, 1))
    return -ops.sum(ops.square(gaps), -1)


def cloning(targets: int) -> keras.Model:
    """a = f(frame), regressed on the expert's action."""
    inputs = _inputs()
    action = action_head(layers.Dense(128, "elu")(_features(inputs, targets)))
    return keras.Model(inputs, {"action": action}, name="cloning")


def cloning_labels(targets: int) -> keras.Model:
    """Cloning as a classifier over the candidates, on the labels that the values get."""
    inputs = _inputs()
    logits = layers.Dense(len(CANDIDATES))(layers.Dense(128, "elu")(_features(inputs, targets)))
    return keras.Model(inputs, {"values": logits}, name="cloning_labels")


def q_function(targets: int) -> keras.Model:
    """Q(frame, action)."""
    inputs = _inputs()
    state = layers.RepeatVector(len(CANDIDATES))(_features(inputs, targets))
    joined = layers.Concatenate()([state, ActionMap(32)(inputs["candidates"])])
    values = layers.Flatten()(layers.Dense(1)(layers.Dense(128, "elu")(joined)))
    return keras.Model(inputs, {"values": values}, name="q")


def value_of_frames(value: keras.Model) -> keras.Model:
    """V(frame), to warm a value CNN up on real frames."""
    frame, target = frame_input(), target_input()
    return keras.Model({"frame": frame, "target": target}, {"value_now": value([frame, target])})


def value_of_futures(
    regressor: keras.Model, value: keras.Model, compared: int | None = None
) -> keras.Model:
    """V(future) for each candidate: of the imagined frame, or of the state if `value` takes one.

    With `compared`, it is the model to train. It takes that many candidates, and also predicts
    the future of the expert's "action", which is known.
    """
    enc, dynamics, dec = parts(regressor)
    count = compared or len(CANDIDATES)
    inputs = _inputs(count)
    in_pixels = value.inputs[0].shape == dec.outputs[0].shape
    state = enc(inputs["frame"])
    actions = ops.reshape(inputs["candidates"], (-1, 3))
    futures = dynamics([ops.repeat(state, count, axis=0), actions])
    futures = dec(futures) if in_pixels else futures
    values = value([futures, ops.repeat(inputs["target"], count, axis=0)])
    # Values are in metres, and a few centimetres decide.
    outputs = {"values": 5 * ops.reshape(values, (-1, count))}
    if compared:
        inputs["action"] = action_input()
        predicted = dynamics([state, inputs["action"]])
        outputs["value_now"] = value([inputs["frame"] if in_pixels else state, inputs["target"]])
        if in_pixels:
            outputs["future"] = dec(predicted)
        else:
            inputs |= {name: frame_input(name) for name in ("next_frame", "noisy_frame")}
            actual = ops.stop_gradient(enc(inputs["next_frame"]))
            outputs["state_error"] = state_error(predicted, actual)
            outputs["reconstruction"] = dec(enc(inputs["noisy_frame"]))
    return keras.Model(inputs, outputs, name="value_of_futures")


def policy_network(scorer: keras.Model) -> keras.Model:
    """The scorer's best candidate, or its own action. These policies remember nothing."""
    frame, target, memory = frame_input(), target_input(), keras.Input((1,), name="memory")
    candidates = Candidates(CANDIDATES.tolist(), name="candidates")(memory)
    outputs = dict(scorer({"frame": frame, "target": target, "candidates": candidates}))
    if "action" in outputs:
        outputs["values"] = closeness(outputs["action"], candidates)
    else:
        outputs["action"] = BestAction()(outputs["values"], candidates)
    inputs = {"frame": frame, "target": target, "memory": memory}
    return keras.Model(inputs, outputs | {"memory": layers.Identity()(memory)}, name="policy")
