"""What is saved comes back as it was, and nothing old is taken for new."""

import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers, ops

import futreg_keras as fk
from futreg_keras.data import batches
from futreg_keras.data.cache import cached, digest
from futreg_keras.layers import TargetAttention, losses
from futreg_keras.models import regressors
from futreg_keras.profiles import PROFILES
from futreg_keras.study import evaluation, experiments
from futreg_keras.study.model_file import StaleModel

X = np.float32([[1, 2]])

CELL = """
import futreg_keras as fk, keras, sys
from keras import ops
GAIN = 3

def helper(x):
    return GAIN * x

class Inner(keras.layers.Layer):
    def call(self, x):
        return helper(x)

class Outer(keras.layers.Layer):
    def __init__(self, shift, **options):
        super().__init__(**options)
        self.shift, self.inner = shift, Inner()

    def call(self, x):
        return self.inner(x) + self.shift

def model():
    x = keras.Input((2,))
    y = keras.layers.Lambda(lambda y: ops.square(y) + GAIN)(Outer(1.0)(x))
    return keras.Model(x, keras.layers.Activation(helper)(y))
"""


def small(*before):
    x = keras.Input((2,))
    return keras.Model(x, layers.Dense(2)(keras.Sequential(before)(x) if before else x))


def entries(workspace, kind="model"):
    return sorted(workspace.glob(f"cache/{kind}-*"))


def test_a_users_layers_load_in_a_process_that_never_defined_them(study, data):
    save = "study = fk.Study('quick', sys.argv[1]); study.save('../mine 1', model())"
    subprocess.run([sys.executable, "-c", CELL + save, data], check=True)
    study = fk.Study("quick", data)
    assert study.saved == ["../mine 1"]
    assert study.load("../mine 1")(X).numpy().tolist() == [[57, 156]]


def test_a_policy_that_the_first_release_saved_opens_and_is_not_stale(study):
    study.models.folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("saved_by_0c14775.zip"), study.models.folder / "old.zip")
    policy, frame = study.policy("old"), np.full((48, 64, 3), 200, np.uint8)
    assert policy.targets == study.targets and study.curves("old")["old"].loss.tolist() == [2, 1]
    assert policy.act(frame, "red chair") == pytest.approx((0.15, 0, 0))


def test_a_studys_name_is_what_it_was_in_the_first_release(study):
    study._data, study.profile = Path("/tmp/mine"), PROFILES["quick"]
    study.seed, study.frame_size, study._robot = 1, 96, fk.body.PRESETS["turtlebot3"]
    assert study.name == "quick-0587aef5"


def test_the_robots_height_makes_no_model_stale(study, data):
    study.save("mine", small())
    (data / "robot.toml").write_text("height = 0.5")
    assert (taller := fk.Study("tiny", data)).robot.height == 0.5
    assert taller.load("mine").count_params() == 6


def test_saved_code_and_edited_code_stay_apart(study):
    exec(CELL, cell := {"__name__": "__main__"})
    study.save("mine", cell["model"]())
    old = study.load("mine")
    cell["GAIN"] = 1
    assert cell["model"]()(X).numpy().tolist() == [[5, 10]]
    assert old(X).numpy().tolist() == study.load("mine")(X).numpy().tolist() == [[57, 156]]


def test_a_model_that_would_come_back_different_is_refused(study):
    class Gain(layers.Layer):
        gain = 1

        def call(self, x):
            return self.gain * x

    layer = Gain()
    study.save("mine", small(layer))
    before, layer.gain = study.load("mine")(X), 2
    with pytest.raises(ValueError, match="answers differently"):
        study.save("mine", small(layer))
    np.testing.assert_array_equal(study.load("mine")(X), before)


def test_a_model_is_stale_once_any_ancestor_has_changed(study):
    study.save("first", first := small())
    study.save("second", small(study.load("first")))
    study.save("third", small(study.load("second")))
    study.save("in memory", small(first))
    study.save("first", first)  # The same again changes nothing.
    study.load("third"), study.load("in memory")
    study.save("first", small())
    for name in "second", "third", "in memory":
        with pytest.raises(StaleModel, match=f"{name} is out of date: its first"):
            study.load(name)


def test_a_damaged_saved_model_is_reported_and_not_replaced(study):
    study.save("q", small())
    file = study.models.folder / "q.zip"
    whole = file.read_bytes()
    for damaged in whole[:-100], whole[:2000] + bytes(9) + whole[2009:], b"":
        file.write_bytes(damaged)
        with pytest.raises(StaleModel, match="damaged"):
            study.policy("q")
    study.forget("q")
    assert study.saved == []


def test_a_new_target_leaves_what_learned_from_exploration_alone(study, record, workspace):
    study.save("coder", study.load("autoencoder"))
    study.save("cloning", study.policy("cloning"))
    made = entries(workspace)
    grown = fk.Study("tiny", record("expert/door"))
    grown.load("coder"), grown.load("autoencoder")
    assert entries(workspace) == made
    with pytest.raises(StaleModel, match="demonstrations"):
        grown.policy("cloning")
    with pytest.raises(StaleModel, match="exploration"):
        fk.Study("tiny", record("exploration", "c")).load("coder")


def test_the_library_reuses_only_what_the_same_code_settings_and_data_made(
    study, data, workspace, monkeypatch
):
    def key(study):
        """The autoencoder's place in the cache, or None if it would have to be trained."""
        with monkeypatch.context() as patch:
            patch.setattr(keras.utils, "set_random_seed", None)
            try:
                return study.models.library_key("autoencoder")
            except TypeError:
                return None

    first = digest(study.load("autoencoder").get_weights())
    assert key(study) == key(fk.Study(dataclasses.replace(study.profile, trials=9), data))
    assert key(study) is not None
    for change in (
        (batches, "NOISE", 0.1),
        (regressors, "encoder", lambda spec: None),
        (losses.pixel_error, "__code__", losses.minimise.__code__),
        (regressors.conv, "__defaults__", (5, 1)),
        (regressors.SubPixelConv, "build", lambda self, shape: None),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            assert key(study) is None, change
    longer = dataclasses.replace(study.profile, autoencoder_updates=3)
    for other in (
        fk.Study(longer, data),
        fk.Study("tiny", data, seed=1),
        fk.Study("tiny", data, robot=fk.Robot(max_step=0.2)),
        fk.Study("tiny", data, frame_size=96),
    ):
        assert key(other) is None and other.name != study.name

    (entry,) = entries(workspace)
    (entry / "model.zip").write_bytes(b"cut")
    assert digest(study.load("autoencoder").get_weights()) == first


def test_a_patched_library_trains_each_model_once_and_at_every_call(study, workspace, monkeypatch):
    original = regressors.conv_dynamics
    monkeypatch.setattr(regressors, "conv_dynamics", lambda *arguments: original(*arguments))
    study.load("state_regressor")
    assert len(entries(workspace)) == 2
    study.load("autoencoder")
    assert len(entries(workspace)) == 3


def test_a_users_build_is_trained_every_time(study):
    def build(gain):
        state, action = keras.Input((16, 16, 32)), keras.Input((3,))
        shift = layers.Reshape((1, 1, 32))(layers.Dense(32)(action))
        return keras.Model([state, action], state + ops.multiply(gain, shift))

    one, other = (study.regressor("conv", lambda gain=gain: build(gain)) for gain in (0.0, 1.0))
    assert digest(one.get_weights()) != digest(other.get_weights()) and not study.saved


def test_an_interrupted_result_is_made_again():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", 1, interrupted)
    folder = cached("thing", 1, lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.parent.rglob("[!.]*")] == [folder.name, "whole"]


def test_any_object_is_scored_and_only_the_librarys_trials_are_cached(workspace, monkeypatch):
    class Still(fk.Policy):
        def act(self, frame, target):
            return 0.0, 0.0, 0.0

    class Turn:
        def reset(self):
            pass

        def act(self, frame, target):
            return 0.0, 0.0, 0.5

    study = fk.Study(PROFILES["tiny"], robot="turtlebot3")
    parent = study.policy("cloning")
    assert parent.robot == study.robot and study.whole.exploration[0].frames.shape[2] == 160
    ours = experiments.trials_of(study, "cloning")
    (entry,) = entries(workspace, "trials")
    lines = (entry / "trials.csv").read_text().splitlines(keepends=True)
    (entry / "trials.csv").write_text("".join(lines[:4]))
    assert experiments.trials_of(study, "cloning").equals(ours)
    assert len(ours) == 7 and set(ours.robot) == {"turtlebot3"}

    key = study.models.library_key("cloning")
    with monkeypatch.context() as patch:  # Whatever its weights, it would now act otherwise.
        patch.setattr(study.models, "library_key", lambda name: key)
        patch.setattr(study, "policy", lambda name: Turn())
        patch.setattr(TargetAttention, "call", None)
        assert set(experiments.trials_of(study, "cloning").outcome) == {"out of steps"}
    made = entries(workspace, "trials")
    assert len(made) == 2

    study.save("cloning", Still(parent.network, parent.targets))
    study.save("turn", Turn())
    for name in "cloning", "turn":
        assert set(experiments.trials_of(study, name).outcome) == {"out of steps"}
    assert entries(workspace, "trials") == made
    errors = evaluation.action_errors(study, {name: study.policy(name) for name in study.saved})
    held_out = study.examples(study.held_out)
    steps = np.hypot(*held_out.actions[held_out.whole, :2].T)
    assert errors.cm[:2].tolist() == pytest.approx([100 * steps.mean()] * 2)
