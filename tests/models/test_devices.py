"""Training on several devices, with two logical CPUs standing in for GPUs."""

import subprocess
import sys

import numpy as np

TRAIN = """
import sys
import futreg_keras as fk
import keras, numpy as np, tensorflow as tf

cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
count = int(sys.argv[1])
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)

import dataclasses
from futreg_keras import recipes
from futreg_keras.models import regressors
from futreg_keras.profiles import QUICK

replicas = set()

class Count(keras.layers.Layer):
    def call(self, x):
        replicas.add(tf.distribute.get_strategy().num_replicas_in_sync)
        return x

def dynamics(shape, spec):
    model = regressors.conv_dynamics(shape, spec)
    return keras.Model(model.input, Count()(model.output), name="dynamics")

profile = dataclasses.replace(QUICK, autoencoder_updates=3, regressor_updates=2)
profile = dataclasses.replace(profile, decision_updates=1, imagined_updates=1)
study = fk.Study(profile, sys.argv[3])
model, history = recipes.train_state_regressor(study, dynamics)
coder, first = study.load("autoencoder"), study.curves("autoencoder")["autoencoder"]

assert max(replicas) == count
if count > 1:  # A frozen regressor and batch normalisation are mirrored too.
    before, policy = model.get_weights(), study.policy_from(model)
    assert all(map(np.array_equal, before, model.get_weights()))
    assert np.isfinite(policy.act(study.held_out.exploration[0].frames[0], "door")).all()
frozen = [one.get_layer("encoder").get_weights() for one in (coder, model)]
assert all(map(np.array_equal, *frozen)) and model.get_layer("encoder").trainable
assert not any(isinstance(w.value, tf.distribute.DistributedValues) for w in model.weights)
frame, action, _ = study.pairs(study.held_out).take(np.arange(4))
losses = [*first.loss, *history.history["loss"], *history.history["val_loss"]]
np.savez(sys.argv[2], losses=losses, future=model({"frame": frame, "action": action}))
"""


def test_two_mirrored_devices_learn_what_one_does(tmp_path, record):
    record("expert/door")
    data = record("exploration", "abcdef")
    script = tmp_path / "train.py"
    script.write_text(TRAIN)
    for count in "12":
        command = [sys.executable, script, count, tmp_path / count, data]
        subprocess.run(command, check=True)
    one, two = (np.load(tmp_path / f"{count}.npz") for count in "12")
    assert one["losses"][2] < one["losses"][0]
    np.testing.assert_allclose(two["losses"], one["losses"], rtol=0.02)
    np.testing.assert_allclose(two["future"], one["future"], atol=0.01)
