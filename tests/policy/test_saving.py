"""A policy's folder opens whole, or says which file is at fault."""

import inspect
import json
import shutil
import subprocess
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from toys import NAMES, ROBOT, counter, frame

import futreg_keras as fk
from futreg_keras.policy.formats import version_2
from futreg_keras.policy.traced import Traced

# Saved by release 0.1.0, with the decisions that it made: the policy that it shipped, and an
# untrained model of the paper's.
VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2 = Path(__file__).parent / "version_2"  # The same of commit 0c14775, on the same frames.


@pytest.fixture
def folder(tmp_path):
    regressor = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    policy = counter(
        (6, 8), regressor=regressor, robot=ROBOT, credits=["Ünïcode."], whole_frame=True
    )
    policy.record_check([])
    policy.save(tmp_path / "policy")
    return tmp_path / "policy"


def edit(folder, **changes):
    about = json.loads((folder / "policy.json").read_bytes())
    (folder / "policy.json").write_text(json.dumps(about | changes))


def test_everything_is_saved(folder):
    policy = fk.load_policy(folder)
    assert (policy.targets, policy.robot, policy.credits) == (NAMES, ROBOT, ("Ünïcode.",))
    assert policy.whole_frame and policy.frame_shape == (6, 8, 3) and policy.regressor
    assert policy.problems == []
    assert policy.act(frame(), "door") == pytest.approx((0.2, 2, 0))


@pytest.mark.parametrize("name", ["shipped", "scene_conv"])
def test_version_1_decides_as_it_did_and_saves_anew(name, tmp_path):
    recorded, policy = np.load(VERSION_1 / "decisions.npz"), fk.load_policy(VERSION_1 / name)
    assert policy.robot == fk.Robot() and "not been checked" in policy.problems[-1]
    policy.record_check([])
    policy.save(tmp_path)
    policy = fk.load_policy(tmp_path)
    assert not any("check" in problem for problem in policy.problems)
    decisions = [policy.decide(seen, "cone") for seen in recorded["frames"]]
    for output in ("action", "values"):
        made = [decision[output] for decision in decisions]
        np.testing.assert_allclose(made, recorded[f"{name}_{output}"], atol=2e-3)
    assert policy.status == ("arrived" if name == "shipped" else "approaching")
    if name == "shipped":
        imagined = policy.imagine(recorded["frames"][0], [0.15, 0, 0.2])
        np.testing.assert_allclose(imagined.astype(int), recorded["shipped_imagined"], atol=1)


def test_version_2_decides_as_it_did_and_keeps_its_verdict_unless_its_guard_is_off(tmp_path):
    recorded, frames = np.load(VERSION_2 / "decisions.npz"), np.load(VERSION_1 / "decisions.npz")
    fk.load_policy(VERSION_2 / "shipped").save(tmp_path)
    policy = fk.load_policy(tmp_path)
    assert policy.problems == [] and policy.camera.height == 0.4 and not policy.uses_odometry
    decisions = [policy.decide(seen, "cone") for seen in frames["frames"]]
    for output in "action", "values", "status", "goal":
        np.testing.assert_allclose([one[output] for one in decisions], recorded[output], atol=5e-3)
    imagined = policy.imagine(frames["frames"][0], [0.15, 0, 0.2])
    np.testing.assert_array_equal(imagined, recorded["imagined"])
    next(one for one in policy.network.layers if isinstance(one, version_2.Guard)).margin = -0.15
    assert "guard" in policy.problems[0]


def traced(gain):
    def rule(action):
        if action[1] > 0:
            action *= gain
        return {"action": action}

    def change(outputs):
        return outputs | Traced.call_on(rule, {"action": outputs["action"]}, "rules", gain=gain)

    return counter(change=change, robot=ROBOT)


def test_traced_rules_open_without_their_code_and_a_verdict_covers_them(tmp_path):
    policy, other = traced(2.0), traced(3.0)
    policy.record_check([])
    policy.save(tmp_path)
    other.check = policy.check
    assert "changed" in other.problems[0]
    program = """
import futreg_keras as fk, numpy as np
policy, frame = fk.load_policy("."), np.full((8, 8, 3), 51, np.uint8)
np.save("actions", [policy.act(frame, "cup"), policy.act(frame, "door")])
assert policy.problems == []
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "actions.npy"), [(0.2, 0, 0), (0.4, 4, 2)], 1e-5)
    batch = {"frame": np.zeros((2, 8, 8, 3)), "target": np.int32([0, 1]), "memory": np.ones((2, 1))}
    assert other.network.predict_on_batch(batch)["action"].tolist() == [[0, 0, 1], [0, 3, 3]]


@pytest.mark.parametrize("name", ["shipped", "scene_conv"])
@pytest.mark.parametrize("change", [lambda names: names[1:], lambda names: ["mug", *names]])
def test_version_1_with_a_name_added_or_removed_is_refused(name, change, tmp_path):
    folder = shutil.copytree(VERSION_1 / name, tmp_path / name)
    edit(folder, targets=change(json.loads((folder / "policy.json").read_bytes())["targets"]))
    with pytest.raises(ValueError, match=r"policy.json does not fit.*knows \d targets"):
        fk.load_policy(folder)


@pytest.mark.parametrize(
    "changes",
    [
        {"targets": NAMES[1:]},
        {"targets": [*NAMES, "mug"]},
        {"targets": NAMES[::-1]},
        {"targets": "cup"},
        {"targets": None},
        {"resize": {"crop": "central square", "shape": [6, 8, 3]}},
        {"resize": {"crop": "whole frame", "shape": [8, 8, 3]}},
        {"resize": {"crop": "top", "shape": [6, 8, 3]}},
        {"robot": {"radius": 11}},
        {"robot": {"wheels": 2}},
        {"check": {"problems": []}},
        {"check": {"digest": "", "problems": ""}},
        {"format_version": 4},
    ],
    ids=str,
)
def test_a_description_that_does_not_fit_is_refused(folder, changes):
    edit(folder, **changes)
    with pytest.raises(ValueError, match="policy.json"):
        fk.load_policy(folder)


def test_a_description_as_an_editor_saves_it_reads_the_same(folder):
    about = json.loads((folder / "policy.json").read_bytes())
    text = unicodedata.normalize("NFD", json.dumps(about, ensure_ascii=False, indent=1))
    (folder / "policy.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    policy = fk.load_policy(folder)
    assert policy.targets == NAMES and policy.problems == []


@pytest.mark.parametrize("name", ["policy.json", "network.keras", "regressor.keras"])
def test_a_missing_or_damaged_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 0xFF]) + whole[middle + 1 :]
    for content in (b"", b"[]", whole[:middle], flipped):
        (folder / name).write_bytes(content)
        with pytest.raises(ValueError, match=f": {name} (is damaged|cannot be read)"):
            fk.load_policy(folder)
    (folder / name).unlink()
    with pytest.raises(FileNotFoundError, match=f": {name} is missing"):
        fk.load_policy(folder)


def test_a_file_in_place_of_the_folder_is_named(folder):
    with pytest.raises(FileNotFoundError, match="is not a folder"):
        fk.load_policy(folder / "network.keras")


def test_a_layer_that_is_not_imported_is_not_called_damage(tmp_path):
    class Mine(keras.layers.Identity):
        pass

    counter(change=lambda outputs: outputs | {"values": Mine()(outputs["values"])}).save(tmp_path)
    with pytest.raises(ValueError, match="network.keras cannot be built.*'Mine'") as error:
        fk.load_policy(tmp_path)
    assert len(str(error.value)) < 1000


class Doubled(keras.layers.Dense):
    def call(self, values):
        return 2 * super().call(values)


def test_a_layer_of_ones_own_opens_in_a_new_process_once_it_is_defined(tmp_path):
    policy = counter(change=lambda outputs: outputs | {"action": Doubled(3)(outputs["values"])})
    policy.save(tmp_path)
    program = f"""
import traceback, futreg_keras as fk, keras, numpy as np
try:
    fk.load_policy(".")
except ValueError:
    open("message", "w").write(traceback.format_exc())
{inspect.getsource(Doubled)}
np.save("action", fk.load_policy(".").act(np.full((8, 8, 3), 51, np.uint8), "cup"))
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "action.npy"), policy.act(frame(), "cup"), 1e-5)
    message = (tmp_path / "message").read_text()
    assert "class 'Doubled'. Define or import it" in message and "config" not in message


def test_a_folder_in_use_is_left_alone(folder):
    with pytest.raises(ValueError, match="in use"):
        counter().save(folder)
    assert fk.load_policy(folder).whole_frame


def test_problems_are_empty_only_when_measured_and_passed():
    policy = counter()
    assert len(policy.problems) == 3
    policy.record_check([])
    assert ["radius" in policy.problems[0], "camera_height" in policy.problems[1]] == [True, True]
    policy = counter(robot=ROBOT)
    policy.record_check(["It takes walls for floor."])
    assert policy.problems == ["It takes walls for floor."]
    policy.record_check([])
    assert policy.problems == []
    policy.robot = replace(ROBOT, radius=0.2)
    assert "changed" in policy.problems[0]


def test_a_new_verdict_changes_nothing_else_in_the_folder(folder):
    network = (folder / "network.keras").read_bytes()
    fk.load_policy(folder).record_check(["It is lost."], folder)
    assert fk.load_policy(folder).problems == ["It is lost."]
    assert (folder / "network.keras").read_bytes() == network and len([*folder.iterdir()]) == 3


def test_changed_weights_count_as_unchecked(folder):
    policy = fk.load_policy(folder)
    policy.network.set_weights([1.001 * weight for weight in policy.network.get_weights()])
    policy.network.save(folder / "network.keras")
    assert "changed" in policy.problems[0] and fk.load_policy(folder).problems == policy.problems
