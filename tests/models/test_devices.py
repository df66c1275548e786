"""Training on several devices, with two logical CPUs standing in for GPUs."""

import os
import subprocess
import sys

import numpy as np

TRAIN = """
import itertools, sys
import futreg_keras as fk
import keras, numpy as np, tensorflow as tf

cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
count = int(sys.argv[1])
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)

from futreg_keras import recipes
from futreg_keras.study import training
from futreg_keras.models import regressors

replicas = set()

class Count(keras.layers.Layer):
    def call(self, x):
        replicas.add(tf.distribute.get_strategy().num_replicas_in_sync)
        return x

rng = np.random.default_rng(0)
frame, later = rng.random((2, 4, 64, 64, 3), np.float32)
inputs = {"frame": frame, "next_frame": later, "action": rng.random((4, 3), np.float32)}
stream = lambda rng: itertools.repeat((inputs, {"reconstruction": frame}))

training.reseed(0)
coder = regressors.autoencoder()
counted = keras.Model(coder.input, Count()(coder.output))
first = training.train("coder", counted, recipes.AUTOENCODER, stream, None, 3, 0)
enc, dec = coder.get_layer("encoder"), coder.get_layer("decoder")
frozen, enc.trainable = enc.get_weights(), False
model = regressors.future_regressor(enc, regressors.conv_dynamics(), dec)
trainer = regressors.state_trainer(model)
second = training.train("state", trainer, recipes.STATE_REGRESSOR, stream, None, 2, 0)

assert max(replicas) == count
assert all(map(np.array_equal, frozen, enc.get_weights()))
assert not any(isinstance(w.value, tf.distribute.DistributedValues) for w in model.weights)
np.savez(sys.argv[2], losses=[*first.loss, *second.loss], future=coder({"frame": frame}))
"""


def test_two_mirrored_devices_learn_what_one_does(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(TRAIN)
    environment = os.environ | {"FUTREG_WORKSPACE": str(tmp_path)}
    for count in "12":
        command = [sys.executable, script, count, tmp_path / count]
        subprocess.run(command, check=True, env=environment)
    one, two = (np.load(tmp_path / f"{count}.npz") for count in "12")
    assert one["losses"][2] < one["losses"][0]
    np.testing.assert_allclose(two["losses"], one["losses"], rtol=0.02)
    np.testing.assert_allclose(two["future"], one["future"], atol=0.01)
