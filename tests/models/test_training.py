"""`train` learns from the right batches, however many steps it runs at once."""

import itertools

import keras
import numpy as np
import pytest

from futreg_keras.layers import losses as losses_module
from futreg_keras.study import training


@pytest.mark.parametrize("updates", [3, 40, 400, 440, 500])
def test_each_batch_is_used_once_and_in_order(updates, tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path))
    frame = keras.Input((1,), name="frame")
    echo = frame + 0 * keras.layers.Dense(1)(frame)

    def numbered(rng):
        return (({"frame": np.float32([[n], [n]])}, {}) for n in itertools.count())

    model, losses = keras.Model({"frame": frame}, echo), {"echo": (losses_module.minimise, 1)}
    curve = training.train("echo", model, losses, numbered, None, updates, seed=0)
    assert curve.updates.iloc[-1] == updates
    assert curve.loss.tolist() == pytest.approx(np.arange(updates).reshape(len(curve), -1).mean(1))


def test_pixel_error_is_each_frames_mean_absolute_error():
    actual, predicted = np.random.default_rng(0).random((2, 5, 8, 6, 3), np.float32)
    expected = np.abs(actual - predicted).mean((1, 2, 3))
    assert np.array(losses_module.pixel_error(actual, predicted)) == pytest.approx(expected)
