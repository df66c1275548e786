"""A study's data, its settings and its scores, on a few frames and a few updates."""

import dataclasses

import keras
import numpy as np
import pytest

import futreg_keras as fk
from futreg_keras.data.pairs import Pairs
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run
from futreg_keras.models import regressors, scorers
from futreg_keras.study import evaluation
from futreg_keras.study.experiments import trials_of

FRAME = np.random.default_rng(0).integers(256, size=(48, 80, 3), dtype=np.uint8)


@pytest.mark.parametrize("runs", ["a", "ab", "abc", "abcdefghij"])
def test_validation_comes_from_the_training_runs_and_shares_no_frame(record, runs):
    record("expert/door", runs), record("expert/sink", "a")
    study = fk.Study("tiny", record("exploration", runs))
    train, validation, held_out = (
        {
            frame.tobytes()
            for group in (part.exploration, *part.expert.values())
            for run in group
            for frame in run.frames
        }
        for part in (study.train, study.validation, study.held_out)
    )
    assert not (train & validation or train & held_out or validation & held_out)
    assert study.validation.exploration and all(study.train.expert.values())
    assert len(study.validation.expert["door"]) == (len(runs) > 2)


def test_a_fit_has_a_validation_curve_if_there_is_enough_to_set_aside(record):
    profile = dataclasses.replace(fk.profiles.PROFILES["tiny"], validation_batches=1)
    record("expert/door", "ab")
    curves = fk.Study(profile, record("exploration", "abcdef")).curves("cloning", "autoencoder")
    assert np.isfinite(curves["autoencoder"].val_loss).all() and "val_loss" not in curves["cloning"]


def test_the_robot_reaches_the_labels_the_models_and_the_saved_policy(data, tmp_path):
    (data / "robot.toml").write_text("radius = 0.2\nmax_step = 0.5\n")
    study = fk.Study("tiny", data, robot=fk.Robot(max_step=0.2, stop_distance=0.7), frame_size=96)
    assert (study.robot.radius, study.robot.max_step) == (0.2, 0.2)
    examples = study.examples(study.train)
    assert np.hypot(*examples.actions[0, :2]) == pytest.approx(0.2, abs=0.005)
    assert examples.goals[-1] == pytest.approx((0.7, 0, 0))
    study.policy("scene_conv").save(tmp_path / "policy")
    policy = fk.load_policy(tmp_path / "policy")
    assert policy.robot == study.robot and policy.frame_shape == (96, 96, 3)
    assert np.hypot(*policy.candidates[:, :2].T).max() == pytest.approx(0.2)
    assert policy.imagine(FRAME, policy.act(FRAME, "red chair")).shape == (1, 96, 96, 3)


@pytest.mark.parametrize("size", [64, 96, 128])
def test_every_model_is_built_at_each_frame_size(study, size):
    spec = dataclasses.replace(study.spec, frame_size=size)
    inputs = {"frame": np.zeros((1, size, size, 3)), "action": np.zeros((1, 3))}
    state = regressors.state_regressor(regressors.autoencoder(spec), regressors.conv_dynamics, spec)
    models = [state]
    for dynamics in regressors.linear_dynamics, regressors.conv_dynamics:
        models.append(regressors.scene_regressor(dynamics, spec))
    assert [model(inputs).shape for model in models] == [(1, size, size, 3)] * 3
    value = scorers.value_cnn(spec)
    for scorer in scorers.q_function(spec), scorers.value_of_futures(models[-1], value, spec):
        assert scorers.policy_network(scorer, spec).output["values"].shape[1:] == (18,)


@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16"])
def test_the_papers_best_model_trains_and_acts_under_mixed_precision(study, dtype, request):
    keras.config.set_dtype_policy(dtype)
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    policy = study.policy("scene_conv")
    action = policy.act(FRAME, "red chair")
    assert (policy.candidates == np.float32(action)).all(1).any()
    assert policy.imagine(FRAME, action).shape == (1, 64, 64, 3)


def test_the_environment_describes_a_study(data, monkeypatch):
    settings = {"PROFILE": "tiny", "DATA": str(data), "FRAME_SIZE": "96", "PRESET": "turtlebot3"}
    for name, value in (settings | {"WORLD": ""}).items():
        monkeypatch.setenv(f"FUTREG_{name}", value)
    same = fk.Study("tiny", data, seed=2, robot="turtlebot3", frame_size=96)
    assert fk.Study.from_environment(seed=2).name == same.name
    monkeypatch.setenv("FUTREG_FRAME_SIZE", "large")
    with pytest.raises(ValueError, match="frame_size.*large"):
        fk.Study.from_environment()


def test_the_expert_without_its_wander_is_nearer_to_the_expert_than_a_constant():
    errors = evaluation.action_errors(fk.Study("tiny"), {}).set_index("model")
    assert (0 < errors.loc["steady_expert"]).all()
    assert (errors.loc["steady_expert"] < errors.loc["constant"]).all()


def test_bad_input_is_named(study, data):
    for call, cause in (
        (lambda: fk.Study("tiny", data, frame_size=100), "frame_size.*100"),
        (lambda: fk.Study("tiny", data, world=data), "either"),
        (lambda: fk.Study("tiny", data, robot="roomba"), "roomba"),
        (lambda: study.policy("sceen_conv"), "scene_conv.*sceen_conv"),
        (lambda: study.save("expert", object()), "control"),
        (lambda: study.save("", object()), "name"),
        (lambda: (study.save("thing", object()), study.policy("thing")), "not a policy"),
        (lambda: trials_of(study, "q"), "need your robot"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


def test_scores_of_a_known_error():
    frames = np.uint8([0, 51])[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    pairs = Pairs(frames, np.array([0]), np.array([1]), np.zeros((1, 3)))
    scores = evaluation.prediction_scores({}, pairs).iloc[0]
    assert scores.l1 == pytest.approx(0.2) and scores.psnr == pytest.approx(13.98, abs=0.01)


def test_the_constant_action_is_fitted_on_the_training_runs(record):
    data = record("exploration")
    for name, step in ("a", (0.1, 0, 0)), ("b", (0, 0, 0.1)):
        path = np.arange(9)[:, None] * np.array(step)
        write_run(data / "expert/door" / name, Run(np.zeros((9, 30, 40, 3), np.uint8), path))
    errors = evaluation.action_errors(fk.Study("tiny", data), {}).iloc[0]
    assert (errors.cm, errors.degrees) == pytest.approx((30, 30), abs=0.01)
