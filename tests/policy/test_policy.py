"""Decisions run on a copy of the weights, which has to be both fresh and fast."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers, ops

import futreg_keras as fk
from futreg_keras.policy.inference import compiled
from futreg_keras.sim.trials import Episode, draw_trial

DECIDE = """
from unittest import mock
import futreg_keras as fk
from futreg_keras.robot import agent, simulator_environment
from futreg_keras.sim.trials import draw_trial
policy = fk.load_policy()
step = simulator_environment.SimulatorEnvironment(policy, draw_trial("paper", "cone", 0, 0)).reset()
with mock.patch("futreg_keras.policy.inference.Interpreter", side_effect=RuntimeError):  # a refusal
    policy.act(step.observation["frame"], "cone")
driver = agent.as_py_policy(policy)
driver.action(step, driver.get_initial_state(1))
"""


def test_a_new_episode_uses_the_networks_new_weights():
    policy, rng = fk.load_policy(), np.random.default_rng(0)
    frame = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    inputs = {"frame": frame[None] / 255, "target": np.int32([0]), "memory": policy.memory[None]}
    before = policy.decide(frame, policy.targets[0])["values"]
    policy.network.set_weights([0.9 * weight for weight in policy.network.get_weights()])
    policy.reset()
    after = policy.decide(frame, policy.targets[0])["values"]
    assert not np.allclose(before, after, atol=1e-2)
    assert after == pytest.approx(policy.network.predict_on_batch(inputs)["values"][0], abs=1e-3)


def test_the_shipped_policy_decides_quietly_on_litert_as_keras_does(capfd):
    policy, episode = fk.load_policy(), Episode(draw_trial("clutter", "cone", 0, seed=4242))
    assert type(compiled(policy.network)).__name__ == "SignatureRunner"
    while not episode.done:
        frame = episode.observe()[::2, ::2]
        inputs = {"frame": frame / 255, "target": policy.targets.index("cone")}
        inputs["memory"] = policy.memory
        expected = policy.network.predict_on_batch({n: np.array([v]) for n, v in inputs.items()})
        decision = policy.decide(frame, "cone")
        for name, value in expected.items():
            assert decision[name] == pytest.approx(value[0], abs=1e-3), name
        episode.step(decision["action"])
    assert episode.steps > 5 and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("memory_size", [0, 2])
@pytest.mark.parametrize("operation", [ops.sin, ops.tan, ops.arctan])  # LiteRT has only the first.
def test_a_users_network_decides_whatever_it_is_made_of(operation, memory_size, capfd):
    inputs = {
        "frame": keras.Input((4, 4, 3), name="frame"),
        "target": keras.Input((), dtype="int32", name="target"),
        "memory": keras.Input((memory_size,), name="memory"),
    }
    action = operation(layers.GlobalAveragePooling2D()(inputs["frame"]))
    outputs = {"action": action, "values": 2 * action, "memory": inputs["memory"] + 1}
    policy = fk.Policy(keras.Model(inputs, outputs), ["cup"])  # which never uses the target
    first, second = (policy.decide(np.full((8, 8, 3), 51, np.uint8), "cup") for _ in range(2))
    assert first["action"] == pytest.approx([float(operation(0.2))] * 3, abs=1e-6)
    assert first["memory"].tolist() == [1] * memory_size
    assert second["memory"].tolist() == [2] * memory_size
    assert capfd.readouterr() == ("", "")


def test_decisions_avoid_onednns_reference_convolution_without_avx512():
    settings = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    log = subprocess.check_output([sys.executable, "-c", DECIDE], env=os.environ | settings)
    if b"isa:Intel AVX2" not in log:
        pytest.skip("needs oneDNN on x86-64")
    assert b"exec,cpu,convolution," in log and b"convolution,ref" not in log
