"""The ideal robot's trials and recordings against `released.npz`, which version 0.1.0 made."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from futreg_keras.sim import TARGETS
from futreg_keras.sim.cached import simulated_dataset
from futreg_keras.sim.scene import OFFICE
from futreg_keras.sim.trials import Episode, draw_trial, scripted_expert


@pytest.fixture(scope="module")
def released():
    with np.load(Path(__file__).with_name("released.npz")) as arrays:
        return dict(arrays)


def assert_same_picture(frame, expected):
    # Another graphics driver rounds a few pixels another way.
    assert np.abs(frame.astype(int) - expected).mean() < 1


@pytest.mark.parametrize("protocol", ["paper", "search", "clutter"])
def test_trials_are_as_released(released, protocol):
    trials = [draw_trial(protocol, target, index) for target in TARGETS for index in range(3)]
    for trial, expected in zip(trials, released[protocol], strict=True):
        things = np.ravel([thing[1:] for thing in trial.scene.things])
        np.testing.assert_allclose([*trial.start, trial.seed, *things], expected, 0, 1e-9)
    episode = Episode(trials[4])
    assert_same_picture(episode.observe()[::2, ::2], released[f"{protocol}_frame"])
    scripted_expert(episode)
    np.testing.assert_allclose(episode.path, released[f"{protocol}_path"], 0, 1e-9)


def test_recordings_are_as_released(released, tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path))
    dataset = simulated_dataset("ideal", replace(OFFICE, targets=("cone",)), 1, 200, 3)
    runs = {"exploration": dataset.exploration[0], "demonstration": dataset.expert["cone"][2]}
    for name, run in runs.items():
        np.testing.assert_allclose(run.poses[::5], released[name], 0, 1e-9)
        assert_same_picture(run.frames[-1], released[f"{name}_frame"])
