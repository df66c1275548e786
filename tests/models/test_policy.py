"""Decisions run on a copy of the weights, which has to be both fresh and fast."""

import os
import subprocess
import sys

import numpy as np
import pytest

import futreg_keras as fk

DECIDE = """
import futreg_keras as fk
from futreg_keras.robot import agent, environments
from futreg_keras.sim.trials import draw_trial
policy = fk.load_policy()
step = environments.SimulatorEnvironment(policy, draw_trial("paper", "cone", 0, 0)).reset()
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


def test_decisions_avoid_onednns_reference_convolution_without_avx512():
    settings = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    log = subprocess.check_output([sys.executable, "-c", DECIDE], env=os.environ | settings)
    if b"isa:Intel AVX2" not in log:
        pytest.skip("needs oneDNN on x86-64")
    assert b"exec,cpu,convolution," in log and b"convolution,ref" not in log
