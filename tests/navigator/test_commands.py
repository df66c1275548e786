"""`futreg train` and `futreg check`, with a few updates."""

import json
import shutil
from dataclasses import astuple, replace
from unittest import mock

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

import futreg_keras as fk
from futreg_keras.body import PRESETS, Robot
from futreg_keras.cli import main
from futreg_keras.data.dataset import cached_dataset
from futreg_keras.data.readers import write_run
from futreg_keras.navigator import training
from futreg_keras.navigator.check import check
from futreg_keras.navigator.evidence import driven_over
from futreg_keras.navigator.guard import Hazards
from futreg_keras.navigator.planner import Plan
from futreg_keras.navigator.settings import Settings
from futreg_keras.pinhole import Camera, centres
from futreg_keras.profiles import Amounts
from futreg_keras.sim.cached import simulated_dataset

TINY = Amounts(12, 12, 2, 25, 2)
ROBOT = PRESETS["turtlebot3"]
TOML = "radius = 0.11\ncamera_height = 0.15\ncamera_ahead = 0.07\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A workspace, a folder with a trunk, and a data set of the cone and, aside, the ball."""
    home = tmp_path_factory.mktemp("navigator")
    kernels = {("conv1", "bn1"): (64, 3, 7, 7)}
    kernels["layer2.0.downsample.0", "layer2.0.downsample.1"] = (128, 64, 1, 1)
    for stage, block, number in np.ndindex(2, 2, 2):
        name, width = f"layer{stage + 1}.{block}", 64 << stage
        shape = (width, width if block or number else 64, 3, 3)
        kernels[f"{name}.conv{number + 1}", f"{name}.bn{number + 1}"] = shape
    rng, weights = np.random.default_rng(0), {}
    for (conv, norm), shape in kernels.items():
        weights[f"{conv}.weight"] = rng.normal(0, 0.03, shape).astype("float32")
        for key, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{key}"] = np.full(shape[0], value, "float32")
    (home / "trunk").mkdir()
    save_file(weights, home / "trunk/model.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUTREG_WORKSPACE", str(home / "workspace"))
        patch.setattr(Amounts.__init__, "__defaults__", astuple(TINY))
        room = replace(fk.sim.scene.OFFICE, targets=("ball", "cone"))
        dataset = simulated_dataset(ROBOT, room, 2, 300, 3, "whole")
        groups = {"data/exploration": dataset.exploration, "ball": dataset.expert["ball"][:2]}
        for group, runs in (groups | {"data/expert/<cone>": dataset.expert["cone"]}).items():
            for run in runs:
                write_run(home / group / run.name, run)
        (home / "data/robot.toml").write_text(TOML)
        yield home


def train(data, out, *options):
    return main(["train", str(data), "--out", str(out), *map(str, options)])


def test_recordings_become_a_checked_policy_and_a_new_target_retrains_only_the_finder(
    home, tmp_path, capsys
):
    data = shutil.copytree(home / "data", tmp_path / "data")
    assert train(data, tmp_path / "first") == 0
    assert "Not fit to drive" in capsys.readouterr().out
    policy = fk.load_policy(tmp_path / "first")
    assert policy.targets == ("<cone>",) and policy.robot.camera_height == 0.15
    assert policy.robot.field_of_view == pytest.approx(62, abs=3)
    assert any("would stop %" in problem for problem in policy.problems)
    report = (tmp_path / "first/check.html").read_text(encoding="utf-8")
    assert "<cone>" not in report and report.count("<img") == 12

    policy.record_check([], tmp_path / "first")
    assert main(["check", str(tmp_path / "first"), str(data)]) == 1
    assert json.loads((tmp_path / "first/policy.json").read_text())["check"]["problems"]

    shutil.copytree(home / "ball", data / "expert/ball")
    capsys.readouterr()
    cameras = {*home.glob("workspace/cache/camera-*")}
    with mock.patch("futreg_keras.navigator.check.calibrate") as calibrate_again:
        assert train(data, tmp_path / "second") == 0
    assert cameras and cameras == {*home.glob("workspace/cache/camera-*")}
    assert not calibrate_again.called
    out, err = capsys.readouterr()
    assert "Training the finder" in err and "Training the check" not in err
    assert "No demonstration of 'ball' is held out" in out


@pytest.mark.parametrize(
    ("toml", "words"),
    [(TOML.replace("0.15", "0.3"), "camera_height"), (TOML + "field_of_view = 90", "field_of")],
)
def test_training_stops_if_the_pictures_contradict_the_camera(home, tmp_path, capsys, toml, words):
    data = shutil.copytree(home / "data", tmp_path / "data")
    (data / "robot.toml").write_text(toml)
    assert train(data, tmp_path / "policy") == 1
    assert words in capsys.readouterr().err and not (tmp_path / "policy").exists()


def test_a_distorting_lens_is_taken_out_for_training_the_check_and_the_drive(home, tmp_path):
    data, focal = shutil.copytree(home / "data", tmp_path / "data"), 80 / np.tan(np.radians(31))
    matrix, terms = np.array([[focal, 0, 79.5], [0, focal, 59.5], [0, 0, 1]]), [-0.35, 0.1, 0, 0]
    bent = matrix @ np.diag([1.1, 1.1, 1]) + [[0, 0, 4], [0, 0, -3], [0, 0, 0]]
    pixels = np.float32(np.indices((160, 120)).T.reshape(-1, 1, 2))
    sources = cv2.undistortPoints(pixels, bent, np.array(terms), P=matrix).reshape(120, 160, 2)
    for file in data.rglob("*.png"):
        cv2.imwrite(file, cv2.remap(cv2.imread(file), sources, None, cv2.INTER_LINEAR))
    (data / "camera_info.yaml").write_text(
        f"image_width: 160\nimage_height: 120\ncamera_matrix: {{data: {bent.tolist()}}}\n"
        f"distortion_coefficients: {{data: {terms}}}"
    )
    assert train(data, tmp_path / "policy") == 0
    policy, run = fk.load_policy(tmp_path / "policy"), cached_dataset(data, "whole").exploration[0]
    live = cv2.imread(data / "exploration" / run.name / "000020.png", cv2.IMREAD_COLOR_RGB)
    assert (run.frames == policy.prepare(live)).all((1, 2, 3)).any()
    assert not any("lens" in problem for problem in policy.problems)
    assert main(["check", str(tmp_path / "policy"), str(home / "data")]) == 1
    assert "another lens" in fk.load_policy(tmp_path / "policy").problems[0]


def test_a_folder_in_use_and_a_missing_trunk_are_named(home, tmp_path, capsys):
    assert train(home / "data", home / "ball") == 1
    assert "in use" in capsys.readouterr().err
    assert train(home / "data", tmp_path / "new", "--trunk", tmp_path) == 1
    assert "model.safetensors" in capsys.readouterr().err


def test_a_folder_that_cannot_be_written_is_named_before_anything_is_read(home, capsys):
    assert train(home / "no data", out := home / "data/robot.toml/policy") == 1
    assert f"Cannot write {out}" in capsys.readouterr().err


def test_ones_own_trunk_planner_and_guard_are_used_and_the_check_is_not_fooled(home, request):
    def always_straight(body, settings, state, steps):
        return Plan(steps[:, 0] - abs(steps[:, 2]), tf.constant(0.0), tf.zeros((1, 1)))

    def allows_all(body, settings, state, steps):
        return Hazards(steps[:, 0] > 1, steps[:, 0] > 1, steps[:, 1])

    keras.config.set_dtype_policy("mixed_float16")
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    runs = replace(cached_dataset(home / "data", "whole"), robot=Robot(radius=0.11))
    trainer = training.Trainer(runs, trunk=home / "trunk")
    policy = trainer.policy(Settings(sweep=False), always_straight, allows_all)
    assert {layer.compute_dtype for layer in policy.network._flatten_layers()} == {"float32"}
    assert trainer.camera.height == pytest.approx(0.15, abs=0.025)
    assert "`camera_height` is not known" in policy.problems[0]
    assert "finder's trunk is from trunk" in policy.credits[1]
    decision = policy.decide(runs.exploration[0].frames[0], "<cone>")
    assert decision["allowed"].all() and decision["values"].argmax() == 14
    assert any("unguarded" in problem for problem in check(policy, runs, calibrated=True).problems)


def test_floor_behind_what_the_robot_went_round_is_not_labelled():
    camera, ahead = Camera.of(ROBOT), np.arange(0, 3, 0.04)
    straight = driven_over(np.c_[ahead, 0 * ahead], camera, 0.11, (30, 40))
    swerve = driven_over(np.c_[ahead, 0.5 * (abs(ahead - 1) < 0.4)], camera, 0.11, (30, 40))
    beyond = (centres(30) > 0) & (camera.floor_depth(centres(30)) > 1.4)
    assert straight[beyond].any() and swerve[-1].any() and not swerve[beyond].any()
