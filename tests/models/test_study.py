"""Every model through the real pipeline, on a few frames and a few updates."""

import dataclasses
import subprocess
import sys

import keras
import numpy as np
import pytest

import futreg_keras as fk
from futreg_keras.data.cache import cached, digest
from futreg_keras.data.labels import make_lessons
from futreg_keras.data.pairs import Pairs
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run
from futreg_keras.poses import arc, compose
from futreg_keras.profiles import QUICK
from futreg_keras.study import evaluation, training
from futreg_keras.study.experiments import trials_of
from futreg_keras.study.study import PAPER_MODELS

UPDATES = {name: 2 for name in vars(QUICK) if name.endswith("updates")}
TINY = dataclasses.replace(QUICK, dreams=8, **UPDATES)
TARGETS = ("50% $box_1", "red chair")
FRAME = np.random.default_rng(0).integers(256, size=(48, 80, 3), dtype=np.uint8)

RELOAD = """
import sys, numpy, futreg_keras as fk
frame = numpy.load(sys.argv[1])
for folder in sys.argv[2:]:
    policy = fk.load_policy(folder)
    steps = [policy.decide(frame, policy.targets[1]) for _ in range(2)]
    numpy.savez(folder + ".npz", **steps[-1])
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path / "workspace"))


@pytest.fixture
def study(tmp_path):
    rng = np.random.default_rng(0)
    path = compose((0, 0, 0), arc(np.arange(12) * 0.1, np.arange(12) * 0.05))
    for group in ("exploration", *(f"expert/{target}" for target in TARGETS)):
        for name in "ab":
            frames = rng.integers(256, size=(12, 30, 40, 3), dtype=np.uint8)
            write_run(tmp_path / "mine" / group / name, Run(frames, path))
    return fk.Study(TINY, tmp_path / "mine")


def test_every_policy_trains_and_reloads_in_a_new_process(study, tmp_path):
    names, expected = [*PAPER_MODELS, "cloning_labels", "cloning_plus", "geometric"], {}
    for name in names:
        policy = study.policy(name)
        assert policy.targets == TARGETS and np.isfinite(study.curves[name].loss).all()
        policy.save(tmp_path / name)
        expected[name] = [policy.decide(FRAME, TARGETS[1]) for _ in range(2)][-1]
    np.save(tmp_path / "frame.npy", FRAME)
    paths = [tmp_path / name for name in ("frame.npy", *names)]
    subprocess.run([sys.executable, "-c", RELOAD, *paths], check=True)
    for name in names:
        for key, value in np.load(tmp_path / f"{name}.npz").items():
            np.testing.assert_allclose(value, expected[name][key], atol=1e-5, err_msg=name)


def test_training_repeats_with_its_seed_and_is_cached_by_what_it_depends_on(study, monkeypatch):
    def weights(study):
        return digest(study.policy("q").network.get_weights())

    first, cache = weights(study), fk.runtime.workspace() / "cache"
    assert weights(study) == first and len(list(cache.iterdir())) == 1
    monkeypatch.setenv("FUTREG_WORKSPACE", str(cache.parent / "cold"))
    assert weights(study) == first

    data = cache.parent.parent / "mine"
    longer = fk.Study(dataclasses.replace(TINY, decision_updates=3), data)
    reseeded = fk.Study(TINY, data, seed=1)
    edited = fk.Study(TINY, data)
    edited.train.expert[TARGETS[0]][0].frames[:] = 0
    assert len({first, *map(weights, (longer, reseeded, edited))}) == 4
    assert len({study.results, longer.results, reseeded.results}) == 3


def test_a_fingerprint_ignores_automatic_names_and_nothing_else():
    class Scale(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    original = Scale

    class Scale(keras.layers.Layer):  # noqa: F811  (as when a notebook's cell is edited)
        def call(self, x):
            return 3 * x

    def model(activation="relu", start="ones", last=original):
        x = keras.Input((2,))
        return keras.Model(
            x, last()(keras.layers.Dense(2, activation, kernel_initializer=start)(x))
        )

    models = [model(), model(), model("elu"), model(start="zeros"), model(last=Scale)]
    prints = [training.fingerprint(one) for one in models]
    assert prints[0] == prints[1] and len(set(prints)) == 4


def test_an_interrupted_result_is_made_again():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", 1, interrupted)
    folder = cached("thing", 1, lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.parent.rglob("*")] == [folder.name, "whole"]


def test_a_policy_refuses_bad_input_and_overwrites_nothing(study, tmp_path):
    policy = study.policy("cloning")
    with pytest.raises(ValueError, match="red chair.*moon"):
        policy.act(FRAME, "moon")
    with pytest.raises(ValueError, match="uint8"):
        policy.act(FRAME[..., 0], TARGETS[0])
    with pytest.raises(ValueError, match="in use"):
        policy.save(tmp_path / "mine")
    with pytest.raises(FileNotFoundError):
        fk.load_policy(tmp_path / "nowhere")
    policy.save(tmp_path / "saved")
    (tmp_path / "saved/network.keras").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="Cannot open the policy"):
        fk.load_policy(tmp_path / "saved")
    (tmp_path / "saved/policy.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="version 99"):
        fk.load_policy(tmp_path / "saved")
    with pytest.raises(ValueError, match="need your robot"):
        trials_of(study, "q")


def test_scores_of_a_known_error():
    frames = np.uint8([0, 51])[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    pairs = Pairs(frames, np.array([0]), np.array([1]), np.zeros((1, 3)))
    scores = evaluation.prediction_scores({}, pairs).iloc[0]
    assert scores.l1 == pytest.approx(0.2) and scores.psnr == pytest.approx(13.98, abs=0.01)


def test_the_constant_action_is_fitted_on_the_training_runs():
    def lessons(step):
        path = np.arange(9)[:, None] * np.array(step)
        return make_lessons({"door": [Run(np.zeros((9, 2, 2, 3), np.uint8), path)]})

    errors = evaluation.action_errors({}, lessons((0.1, 0, 0)), lessons((0, 0, 0.1))).iloc[0]
    assert (errors.cm, errors.degrees) == pytest.approx((30, 30))
