"""How the shipped policy behaves when things go wrong, and what the check says of it."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import futreg_keras as fk
from futreg_keras.body import IDEAL
from futreg_keras.data.dataset import Dataset
from futreg_keras.models import scorers
from futreg_keras.models.blocks import Spec
from futreg_keras.navigator.check import check
from futreg_keras.navigator.eyes import Eyes
from futreg_keras.navigator.guarded import with_guard
from futreg_keras.navigator.parallax import CHANNELS
from futreg_keras.pinhole import centres
from futreg_keras.sim.cached import simulated_dataset
from futreg_keras.sim.camera import render
from futreg_keras.sim.scene import OFFICE, Part, Scene
from futreg_keras.sim.trials import Episode, as_player, draw_trial

SEED = 4242


@pytest.fixture(scope="module")
def policy():
    return fk.load_policy()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUTREG_WORKSPACE", str(tmp_path_factory.mktemp("workspace")))
        made = simulated_dataset("ideal", None, 2, 300, 1, "whole", seed=SEED)
    return replace(made, held_out=dict.fromkeys(["", *made.targets], 1))


@pytest.mark.parametrize("fault", ["black", "covered", "frozen", "frozen with noise"])
def test_a_failed_camera_makes_it_blind_before_it_moves_again(policy, fault):
    episode, rng = Episode(draw_trial("paper", "cone", 0, SEED)), np.random.default_rng(0)
    policy.reset()
    for _ in range(4):
        frame = episode.observe()
        episode.step(policy.act(frame, "cone"))
    glow = np.zeros_like(frame) + np.linspace(40, 70, len(frame))[:, None, None] * (1, 0.4, 0.3)
    picture = {"black": 0 * frame + 4, "covered": glow}.get(fault, frame)
    for _ in range(4):
        noise = rng.normal(0, 2 * (fault != "frozen"), frame.shape)
        dx, dy, turn = policy.act(np.uint8(np.clip(picture + noise, 0, 255)), "cone")
        assert dx == dy == 0 and turn != 0
    assert policy.status == "blind"


def opening(policy, change):
    """The statuses and the metres of a drive whose frames are changed."""
    episode, metres = Episode(draw_trial("paper", "cone", 0, SEED)), 0
    policy.reset()
    while not episode.done and policy.status in ("searching", "approaching"):
        action = policy.act(change(episode.observe()), "cone")
        episode.step(action)
        metres += np.hypot(*action[:2])
    return policy.status, metres


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame[::-1, ::-1],
        lambda frame: frame[::-1],
        lambda frame: frame[:, ::-1],
        lambda frame: frame[..., ::-1],
        lambda frame: frame[32:96, 32:96],
    ],
    ids=["upside down", "flipped", "mirrored", "BGR", "narrow lens"],
)
def test_it_does_not_drive_with_a_camera_that_is_not_the_trained_one(policy, change):
    assert opening(policy, change) == ("blind", 0)


def test_with_no_floor_in_sight_it_does_not_say_that_the_target_is_absent(policy):
    status, metres = opening(
        policy, lambda frame: np.vstack([frame[:48], frame[:48][::-1], frame[:32]])
    )
    assert status == "blind" and metres == 0


@pytest.mark.parametrize("change", ["rug", "webcam", "low_box", "overhang"])
def test_it_copes_with_an_ordinary_room(policy, change):
    trials = fk.run_trials(policy, "blocked", 1, SEED, change=change)
    assert trials.success.sum() >= 5 and not trials.collided.any()


@pytest.mark.parametrize("bearing", [-0.1, 0, 0.1])
def test_it_sets_off_for_a_target_straight_ahead_however_often_it_is_asked(policy, bearing):
    trial = draw_trial("paper", "cone", 0, SEED)
    x, y = trial.goal - trial.start[:2]
    start = np.append(trial.start[:2], np.arctan2(y, x) + bearing)
    as_player(policy)(episode := Episode(replace(trial, start=start), interval=0.2))
    assert episode.success


def test_with_no_way_to_its_target_it_soon_says_so(policy):
    trial = draw_trial("paper", "cone", 0, SEED)
    x, y = line = trial.goal - trial.start[:2]
    at = (*(trial.start[:2] + 0.6 * line), 0.08)
    fence = Part("box", (0.05, 20, 0.08), at, (0.3, 0.25, 0.2, 1), np.arctan2(y, x))
    episode = Episode(replace(trial, scene=replace(trial.scene, props=(fence,)), max_steps=150))
    as_player(policy)(episode)
    assert policy.status == "blocked" and episode.steps <= 30 and not episode.collided


def test_its_map_follows_odometry_and_refuses_nonsense(policy):
    policy.reset()
    for x, moved in (0, (9, 9, 9)), (0.05, (0.05, 0, 0)), (0.15, (0.1, 0, 0)):
        decision = policy.decide(render(Scene(OFFICE), (x, 0, 0), IDEAL), "cone", moved)
    assert policy.uses_odometry and decision["pose"] == pytest.approx((0.15, 0, 0), abs=0.02)
    with pytest.raises(ValueError, match="three finite numbers"):
        policy.act(render(Scene(OFFICE), (0, 0, 0), IDEAL), "cone", (0, np.nan, 0))


def test_its_eyes_see_the_same_in_frames_of_any_shape():
    eyes, rng = Eyes.shipped(), np.random.default_rng(0)
    other = eyes.for_frames(96, 176).for_frames(*eyes.shape)
    inputs = [np.float32(rng.random(shape)) for shape in [(1, 128, 128, 3), (1, 32, 32, CHANNELS)]]
    np.testing.assert_allclose(
        *(one(*map(tf.constant, inputs))[1] for one in (eyes, other)), atol=1e-4
    )


def test_it_takes_the_central_square_of_an_ordinary_cameras_frame(policy):
    frame, decisions = render(Scene(OFFICE), (0, 0, 0), IDEAL), []
    for picture in frame, np.pad(frame, [(0, 0), (22, 22), (0, 0)]):
        policy.reset()
        decisions.append(policy.decide(picture, "cone")["floor"])
    np.testing.assert_array_equal(*decisions)


def test_it_gives_up_on_a_target_that_is_not_there(policy):
    trials = fk.run_trials(policy, "absent", 1, SEED, ["bin", "cone"])
    assert trials.outcome.tolist() == ["ended well"] * 2


def test_it_imagines_a_turn_better_than_copying_would(policy):
    now, later = (render(Scene(OFFICE), (0, 0, yaw), IDEAL) for yaw in (0.3, 0.5))
    imagined = policy.imagine(now, (0, 0, 0.2))[0]
    assert abs(1.0 * imagined - later).mean() < 0.5 * abs(1.0 * now - later).mean()


def test_the_guard_keeps_a_reckless_model_off_the_furniture(policy):
    spec = Spec(64, len(policy.targets), IDEAL.candidates.tolist(), [3, 6, 2])
    scorer = scorers.cloning(spec)
    *_, kernel, _ = weights = scorer.get_weights()
    scorer.set_weights([*weights[:-2], 0 * kernel, np.array([0.9, 0, 0])])  # always straight on
    reckless = fk.Policy(scorers.policy_network(scorer, spec), policy.targets)
    options = ("search", 2, SEED, ["ball", "bin"])
    assert fk.run_trials(reckless, *options).collided.mean() >= 0.75
    assert not fk.run_trials(with_guard(reckless, policy), *options).collided.any()
    assert "seen floor" in check(reckless, Dataset([], {})).problems[0]
    with pytest.raises(ValueError, match="comes from a navigator"):
        with_guard(reckless, reckless)


def test_the_check_passes_it_on_new_runs(policy, dataset):
    verdict = check(policy, dataset)
    assert verdict.problems == [] and len(verdict.scores) == len(verdict.pictures) == 8
    assert not policy.problems and "resnet18" in policy.credits[0]


def test_the_check_fails_a_mask_that_is_floor_right_up_to_the_horizon(policy, dataset, monkeypatch):
    decide, below = fk.Policy.decide, centres(32)[:, None].repeat(32, 1) - policy.camera.horizon
    monkeypatch.setattr(fk.Policy, "decide", lambda *given: decide(*given) | {"floor": below})
    verdict = check(policy, replace(dataset, expert={}), calibrated=True)
    assert verdict.scores["floor above horizon %"].max() == 0
    assert any("false floor % is 100" in problem for problem in verdict.problems)


def test_the_check_names_swapped_and_missing_targets_and_a_wrong_camera(policy, dataset):
    expert = {"ball": dataset.expert["cone"], "cone": dataset.expert["cone"]}
    taller = fk.Policy(
        policy.network, policy.targets, None, replace(IDEAL, camera_height=0.7), whole_frame=True
    )
    problems = "\n".join(check(taller, replace(dataset, expert=expert)).problems)
    for words in "expert/ball: found % is", "sent to ['cone']", "'plant' is held", "camera_height":
        assert words in problems
    assert "expert/cone" not in problems
