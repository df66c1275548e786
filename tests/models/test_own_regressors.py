"""Any model from a frame and an action to a frame becomes a policy."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import futreg_keras as fk
from futreg_keras.data.cache import digest
from futreg_keras.models.blocks import action_input, frame_input
from futreg_keras.models.sharing import for_each_action

FRAME = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)


def functional(body):
    inputs = {"frame": frame_input(64), "action": action_input()}
    return keras.Model(inputs, body(*inputs.values()))


def u_net(frame, action):
    skip = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same", name="first")(frame))
    low = layers.Conv2D(4, 3, 2, "same", trainable=False)(skip)
    low = low * layers.Reshape((1, 1, 4))(layers.Dense(4)(action))
    both = layers.Concatenate()([skip, layers.UpSampling2D()(low)])
    return frame + layers.Conv2D(3, 1)(both)


def folded(frame, action):
    """Its batch holds pixels, which must not be repeated one by one."""
    shift = ops.repeat(action, 64 * 64, axis=0)
    return ops.reshape(ops.reshape(frame, (-1, 3)) + shift, (-1, 64, 64, 3))


def deaf(frame, action):
    return layers.Conv2D(3, 1)(frame) + 0 * action[:, None, None]


class Subclassed(keras.Model):
    def call(self, inputs):
        return inputs["frame"] + inputs["action"][:, None, None]


@pytest.mark.parametrize("body", [u_net, folded, deaf, None])
@pytest.mark.parametrize("frames, count", [(1, 18), (3, 2)])
def test_sharing_a_frame_changes_no_future(body, frames, count):
    regressor, rng = functional(body) if body else Subclassed(), np.random.default_rng(count)
    frame, action = rng.random((frames, 64, 64, 3), "f"), rng.random((frames * count, 3), "f")
    shared = for_each_action(regressor, count, 64)({"frame": frame, "action": action})
    plain = regressor({"frame": frame.repeat(count, 0), "action": action})
    np.testing.assert_allclose(shared, plain, atol=1e-5)


def test_a_frame_is_encoded_once(monkeypatch):
    regressor, sizes = functional(u_net), []
    imagine, first = for_each_action(regressor, 18, 64), regressor.get_layer("first")
    call = first.call
    monkeypatch.setattr(first, "call", lambda frames: sizes.append(len(frames)) or call(frames))
    imagine({"frame": np.zeros((1, 64, 64, 3), "f"), "action": np.zeros((18, 3), "f")})
    assert sizes == [1]


@pytest.mark.parametrize("body", [u_net, None])
def test_a_regressor_becomes_a_policy_and_is_left_as_it_was(study, body, tmp_path):
    regressor = functional(body) if body else Subclassed()
    before = digest(regressor.get_weights()), [layer.trainable for layer in regressor.layers]
    policy = study.policy_from(regressor)
    assert before == (digest(regressor.get_weights()), [one.trainable for one in regressor.layers])
    values = policy.decide(FRAME, "red chair")["values"]
    assert len(set(values)) == 18 and policy.imagine(FRAME, policy.candidates).shape[0] == 18
    study.save("mine", policy)
    policy.save(tmp_path / "policy")
    for again in study.policy("mine"), fk.load_policy(tmp_path / "policy"):
        np.testing.assert_allclose(again.decide(FRAME, "red chair")["values"], values, atol=1e-5)


def test_the_papers_regressor_becomes_the_papers_policy(study):
    own, ours = study.policy_from(study.regressor("conv")), study.policy("scene_conv")
    values = [policy.decide(FRAME, "red chair")["values"] for policy in (own, ours)]
    np.testing.assert_allclose(*values, atol=1e-6)


def test_what_is_no_regressor_is_refused_before_any_training(study, workspace):
    model = functional(u_net)
    for wrong, cause in (
        ("conv", "Received: 'conv'"),
        (keras.Model([*model.input.values()], model.output), "dictionary"),
        (keras.Model(model.input, model.output[:, ::2]), r"\(2, 32, 64, 3\)"),
        (keras.Model(model.input, {"future": model.output}), "future"),
    ):
        with pytest.raises(ValueError, match=cause):
            study.policy_from(wrong)
    assert not [*workspace.glob("cache/model-*")]
