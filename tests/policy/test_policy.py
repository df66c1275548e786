"""Decisions run on a copy of the weights, which has to be both fresh and fast."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import keras
import numpy as np
import pytest
from keras import layers, ops
from toys import counter, frame

import futreg_keras as fk
from futreg_keras.policy.inference import compiled
from futreg_keras.training.fitting import FusedAdam

RELEASED = Path(__file__).parent / "version_1" / "shipped"
DECIDE = f"""
from unittest import mock
import numpy as np
import futreg_keras as fk
from futreg_keras.robot import agent, specs
from tf_agents.trajectories import restart
policy, frame = fk.load_policy({str(RELEASED)!r}), np.zeros((64, 64, 3), np.uint8)
with mock.patch("futreg_keras.policy.inference.Interpreter", side_effect=RuntimeError):  # a refusal
    policy.act(frame, "cone")
driver = agent.as_py_policy(policy)
driver.action(restart(specs.observation(policy, frame, "cone")), driver.get_initial_state(1))
"""


def test_a_new_episode_uses_the_networks_new_weights():
    policy = counter()
    assert policy.act(frame(), "cup")[0] == pytest.approx(0.2)
    policy.network.set_weights([2 * weight for weight in policy.network.get_weights()])
    assert policy.act(frame(), "cup")[0] == pytest.approx(0.2)
    policy.reset()
    assert policy.act(frame(), "cup")[0] == pytest.approx(0.4)


def test_a_new_episode_uses_weights_that_an_optimiser_changed_in_place():
    policy = counter()
    before, weights = policy.act(frame(), "cup"), policy.network.weights
    FusedAdam(0.01).apply([keras.ops.ones_like(weight) for weight in weights], weights)
    policy.reset()
    assert policy.act(frame(), "cup")[0] < before[0] - 0.005


def test_a_new_episode_with_the_same_weights_converts_nothing():
    policy = counter()
    with mock.patch("futreg_keras.policy.policy.compiled", wraps=compiled) as convert:
        for _ in range(3):
            policy.reset()
            policy.act(frame(), "cup")
    assert convert.call_count == 1


def test_the_shipped_policy_decides_quietly_on_litert_as_keras_does(capfd):
    policy, agreed = fk.load_policy(), []

    def act(seen, target):
        inputs = {"frame": policy.prepare(seen) / 255, "target": policy.target_index(target)}
        inputs["memory"] = policy.memory
        expected = policy.network.predict_on_batch({n: np.array([v]) for n, v in inputs.items()})
        decision = policy.decide(seen, target)
        for name in ("action", "values"):
            agreed.append(np.allclose(decision[name], expected[name][0], rtol=1e-3, atol=1e-3))
        return decision["action"]

    actor = SimpleNamespace(reset=policy.reset, act=act, robot=policy.robot)
    with mock.patch("futreg_keras.sim.trials.tqdm", lambda trials, **_: trials):
        fk.run_trials(actor, "clutter", trials=1, seed=4242, targets=["cone"])
    assert type(policy._run).__name__ == "SignatureRunner"
    assert len(agreed) > 10 and all(agreed) and capfd.readouterr() == ("", "")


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
