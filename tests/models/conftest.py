import dataclasses

import numpy as np
import pytest

import futreg_keras as fk
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run
from futreg_keras.poses import arc, compose
from futreg_keras.profiles import PROFILES, QUICK

TINY = dataclasses.replace(
    QUICK,
    name="tiny",
    exploration_runs=2,
    exploration_steps=60,
    demonstrations=2,
    validation_batches=0,
    trials=1,
    **{name: 2 for name in vars(QUICK) if name.endswith("updates")},
)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.setitem(PROFILES, "tiny", TINY)
    return tmp_path / "workspace"


@pytest.fixture
def record(tmp_path):
    """Adds runs of random frames to a group of a user's data set, and returns its folder."""
    rng = np.random.default_rng(0)
    path = compose((0, 0, 0), arc(np.arange(12) * 0.1, np.arange(12) * 0.05))

    def record(group, names="ab"):
        for name in names:
            frames = rng.integers(256, size=(12, 30, 40, 3), dtype=np.uint8)
            write_run(tmp_path / "mine" / group / name, Run(frames, path))
        return tmp_path / "mine"

    return record


@pytest.fixture
def data(record):
    record("expert/50% $box_1"), record("expert/red chair")
    return record("exploration")


@pytest.fixture
def study(data):
    return fk.Study("tiny", data)
