import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from keras import layers, ops

import futreg_keras as fk
from futreg_keras.data.images import crop_resize
from futreg_keras.sim.shapes import TARGETS

PAGE = (Path(__file__).resolve().parents[1] / "docs" / "export.md").read_text(encoding="utf-8")
[SCRIPT] = [code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if "class " in code]
ON_A_BARE_ROBOT = f"""
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "futreg_keras", "PIL"]))
{SCRIPT}
policy, steps, actions = LitePolicy("policy.tflite"), np.load("steps.npz"), []
for frame, target, first in zip(steps["frames"], steps["targets"], steps["firsts"]):
    if first:
        policy.reset()
    actions.append(policy.act(frame, target))
np.save("actions.npy", actions)
"""


class InKeras(fk.Policy):
    """Decides through Keras itself, since `Policy` runs on LiteRT too, and keeps every step."""

    def reset(self):
        self.state, self.first = np.zeros((1, self.memory_size), np.float32), True

    def act(self, frame, target):
        inputs = {
            "frame": self.prepare(frame)[None] / np.float32(255),
            "target": np.int32([self.target_index(target)]),
            "memory": self.state,
        }
        outputs = self.network.predict_on_batch(inputs)
        self.steps.append((frame, target, self.first, outputs["action"][0]))
        self.state, self.first = outputs["memory"], False
        return outputs["action"][0]


class Untrained(InKeras):
    """A policy with random weights, whose choices depend on frame, target and memory alike."""

    def __init__(self, memory_size):
        keras.utils.set_random_seed(0)
        frame = keras.Input((32, 32, 3), name="frame")
        target = keras.Input((), dtype="int32", name="target")
        memory = keras.Input((memory_size,), name="memory")
        seen = layers.Flatten()(layers.Conv2D(8, 5, strides=4)(frame - 0.5))
        parts = [seen * 4, ops.one_hot(target, len(TARGETS)), memory * 8]
        features = layers.Dropout(0.5)(layers.Concatenate()(parts))
        values = layers.Dense(12)(features)
        action = layers.Embedding(12, 3)(ops.top_k(values, 1)[1][:, 0]) * np.float32([1, 0, 10])
        remembered = layers.Dense(memory_size, "tanh")(features) if memory_size else memory * 1
        network = keras.Model(
            {"frame": frame, "target": target, "memory": memory},
            {"action": action, "memory": remembered, "values": values},
        )
        super().__init__(network, TARGETS)


def agreement(policy, folder, protocols, forget=False):
    """The share of steps on which the documented script acts as the Keras policy does."""
    policy.steps = steps = []
    for protocol in protocols:
        fk.run_trials(policy, protocol, trials=1, seed=4242, self_stop=True)
    frames, targets, firsts, expected = zip(*steps, strict=True)
    firsts = np.logical_or(firsts, forget)
    assert len(steps) >= 100 and len(np.unique(expected, axis=0)) >= 3
    np.savez(folder / "steps.npz", frames=frames, targets=targets, firsts=firsts)
    fk.export_litert(policy, folder / "policy.tflite")
    subprocess.run([sys.executable, "-c", ON_A_BARE_ROBOT], cwd=folder, check=True)
    return np.isclose(np.load(folder / "actions.npy"), expected, atol=1e-4).all(axis=1).mean()


def test_the_documented_script_acts_as_the_shipped_policy(tmp_path):
    protocols = ["paper", "search", "clutter", "new_room"]
    shipped = fk.load_policy()
    policy = InKeras(shipped.network, shipped.targets, None, shipped.robot, (), shipped.whole_frame)
    assert agreement(policy, tmp_path, protocols) >= 0.99


@pytest.mark.parametrize("memory_size", [0, 16])
def test_the_documented_script_acts_as_an_untrained_policy(tmp_path, memory_size):
    assert agreement(Untrained(memory_size), tmp_path, ["search"]) >= 0.99


def test_the_comparison_notices_lost_memory(tmp_path):
    assert agreement(Untrained(16), tmp_path, ["search"], forget=True) < 0.9


def test_frames_of_any_shape_are_resized_as_in_training_and_names_survive(tmp_path, capfd):
    policy = Untrained(0)
    policy.targets = ["tasse à café", 'the "red" one']
    capfd.readouterr()
    path = fk.export_litert(policy, tmp_path / "new folder" / "policy.tflite")
    assert capfd.readouterr() == ("", "")
    assert list(path.parent.iterdir()) == [path]
    script = {}
    exec(SCRIPT, script)
    lite = script["LitePolicy"](path)
    assert lite.targets == policy.targets and fk.Robot(**lite.about["robot"]) == policy.robot
    assert lite.about["problems"] == policy.problems
    lite.act(np.zeros((9, 9, 3), np.uint8), unicodedata.normalize("NFD", policy.targets[0]))
    assert lite.status == "approaching"

    resize = Interpreter(str(path)).get_signature_runner("crop_resize")
    rng = np.random.default_rng(0)
    for shape in [(480, 640), (641, 360), (32, 32), (1, 1), *rng.integers(2, 200, (30, 2))]:
        frame = rng.integers(0, 256, (*shape, 3), np.uint8)[..., ::-1]
        error = np.round(resize(frame=frame)["image"] * 255) - crop_resize(frame, 32)
        assert np.abs(error).max() <= 2 and abs(error.mean()) < 0.1, shape


def test_the_script_of_release_0_1_still_drives(tmp_path):
    kept, script = Path(__file__).parent / "policy" / "version_1", {}
    exec((kept / "lite_policy.txt").read_text(), script)
    lite = script["LitePolicy"](fk.export_litert(fk.load_policy(kept / "shipped"), tmp_path / "a"))
    recorded = np.load(kept / "decisions.npz")
    actions = [lite.act(frame, "cone") for frame in recorded["frames"]]
    np.testing.assert_allclose(actions, recorded["shipped_action"], atol=2e-3)


def test_odometry_reaches_the_map_in_place_of_the_last_action(tmp_path):
    policy, script = fk.load_policy(Path(__file__).parent / "policy/version_2/shipped"), {}
    exec(SCRIPT, script)
    lite = script["LitePolicy"](fk.export_litert(policy, tmp_path / "policy.tflite"))
    for frame in np.load(Path(__file__).parent / "policy/version_1/decisions.npz")["frames"][:3]:
        lite.act(frame, "cone", moved=(0.05, 0, 0.1))
        pose = policy.decide(frame, "cone", moved=(0.05, 0, 0.1))["pose"]
        np.testing.assert_allclose(lite.memory, policy.memory, atol=1e-3)
    assert pose == pytest.approx((0.149, 0.015, 0.3), abs=1e-3)


def test_something_that_is_not_a_policy_leaves_the_old_file(tmp_path):
    (tmp_path / "policy.tflite").write_text("old")
    with pytest.raises(ValueError, match="load_policy"):
        fk.export_litert("my-policy-folder", tmp_path / "policy.tflite")
    assert (tmp_path / "policy.tflite").read_text() == "old"
