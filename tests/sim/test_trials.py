from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import futreg_keras as fk
from futreg_keras.poses import relative
from futreg_keras.sim import TARGETS
from futreg_keras.sim.camera import is_visible
from futreg_keras.sim.protocols import PROTOCOLS, Trial, draw_trial
from futreg_keras.sim.recorder import demonstration_path, exploration_path
from futreg_keras.sim.scene import OFFICE, Room, Scene, Thing
from futreg_keras.sim.trials import Episode, as_player, judge, scripted_expert


class Always:
    def __init__(self, *action):
        self.action, self.told = action, []

    def reset(self):
        self.told.append([])

    def act(self, frame, target):
        self.told[-1].append((frame.dtype, frame.shape, target))
        return self.action


def episode(*things, heading=0.0, self_stop=False):
    scene = Scene(Room((3.5, 3.0), ()), things)
    return Episode(Trial(scene, np.array([0, 0, heading]), "ball", 19, 0), self_stop)


@pytest.mark.parametrize("protocol", ["paper", "search", "clutter", "new_room"])
def test_every_trial_follows_its_protocol(protocol):
    bearings = []
    for index in range(28):
        trial = draw_trial(protocol, TARGETS[index % 7], index, seed=3)
        goal = trial.scene.find(trial.target)
        x, y, _ = relative(trial.start, goal[1:])
        bearings.append(abs(np.degrees(np.arctan2(y, x))))
        line = np.linspace(trial.start[:2], goal.position, 400)
        assert 2 <= np.hypot(x, y) <= 4
        assert trial.scene.without(trial.target).without("box").clearance(line).min() > 0
        assert len(trial.other_targets) == 2
        others = tuple(map(trial.scene.find, trial.other_targets))
        assert Scene(Room((9, 9), ()), others).distance_to_things(line).min() > 0.3
        assert (trial.scene.room != OFFICE) == (protocol == "new_room")
        if protocol == "clutter":
            gaps = np.linalg.norm(line - trial.scene.find("box").position, axis=1)
            assert gaps.min() < 0.01 and min(gaps[0], gaps[-1]) >= 0.8
    assert max(bearings) > 120 if protocol == "search" else 45 < max(bearings) <= 60
    assert trial.max_steps == {"search": 40, "clutter": 30}.get(protocol, 19)


def test_a_step_is_limited_and_noisy():
    moves = []
    for seed in range(60):
        run = Episode(
            Trial(episode(Thing("ball", 3, 0)).trial.scene, np.zeros(3), "ball", 19, seed)
        )
        run.step((5, 0, 3))
        moves.append(run.pose[[0, 2]] / (0.3, np.radians(30)))
    np.testing.assert_allclose(np.mean(moves, 0), 1, atol=0.02)
    np.testing.assert_allclose(np.std(moves, 0), 0.05, atol=0.015)


def test_grazing_a_target_in_mid_step_is_a_collision():
    run = episode(Thing("ball", 3, 0), Thing("cone", 0.15, 0.29))
    assert run.trial.scene.clearance([(0, 0), (0.3, 0)]).min() > 0.15
    run.step((0.3, 0, 0))
    assert run.done and run.collided and not run.success


def test_success_comes_in_mid_step_and_needs_the_target_in_view():
    run = episode(Thing("ball", 0.55, 0))
    run.step((0.3, 0, 0))
    assert run.success and 0.48 < run.distance <= 0.5
    run = episode(Thing("ball", 0.55, 0), heading=np.pi)
    run.step((-0.15, 0, 0))
    assert run.distance < 0.5 and not run.done


def test_a_hidden_target_is_not_visible():
    scene = episode(Thing("ball", 2, 0)).trial.scene
    hidden = Scene(Room((3.5, 3.0), (Thing("cabinet", 1, 0),)), scene.things)
    assert is_visible(scene, (0, 0, 0), "ball") and not is_visible(hidden, (0, 0, 0), "ball")
    assert not is_visible(scene, (0, 0, 0), "cone")


@pytest.mark.parametrize(("x", "success"), [(0.45, True), (0.8, False)])
def test_with_self_stop_only_a_true_claim_of_arrival_succeeds(x, success):
    run = episode(Thing("ball", x, 0), self_stop=True)
    run.step((0.01, 0, 0))
    assert not run.done
    run.step((0, 0, 0))
    assert run.done and run.success == success


def test_a_policy_gets_frames_and_a_name_and_a_zero_action_spends_a_step():
    policy = Always(0, 0, 0)
    table = fk.run_trials(policy, trials=2, targets=["bin"])
    assert list(table)[:6] == ["target", "trial", "success", "steps", "collided", "distance"]
    assert table.steps.tolist() == [19, 19] and not table.success.any()
    assert policy.told == [[(np.uint8, (128, 128, 3), "bin")] * 19] * 2


def test_the_wrong_name_is_another_target_in_the_room():
    policy, trial = Always(0.3, 0, 0), draw_trial("paper", "bin", 0)
    as_player(policy, wrong_name=True)(Episode(trial))
    assert policy.told[0][0][2] in trial.other_targets


def test_trials_do_not_depend_on_which_others_are_run():
    few = fk.run_trials(Always(0.3, 0, 0), trials=1, targets=["bin"])
    many = fk.run_trials(Always(0.3, 0, 0), trials=2, targets=["cone", "bin"])
    pd.testing.assert_frame_equal(few, many[2:3].reset_index(drop=True))


@pytest.mark.parametrize(
    ("action", "settings", "message"),
    [
        ((0, 0, 0), {"protocol": "maze"}, "protocol"),
        ((0, 0, 0), {"targets": ["moon"]}, "moon"),
        ((0, 0, 0), {"trials": 0}, "trials=0"),
        ((np.nan, 0, 0), {}, "finite"),
        ((0.1, 0), {}, "three"),
    ],
)
def test_bad_input_is_named(action, settings, message):
    with pytest.raises(ValueError, match=message):
        fk.run_trials(Always(*action), **settings)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_scripted_expert_can_win(protocol):
    assert judge(scripted_expert, protocol, trials=1, seed=7, self_stop=True).success.all()


def test_recorded_paths_touch_nothing_and_demonstrations_end_facing_the_target():
    for index, target in enumerate(TARGETS):
        scene, path = demonstration_path(target, index, seed=1)
        assert scene.clearance(np.array(path)[:, :2]).min() > 0.15
        np.testing.assert_allclose(
            relative(path[-1], scene.find(target)[1:])[:2], (0.4, 0), atol=0.07
        )
        assert len(scene.things) == 3 + (index % 3 == 2)
    scene, path = exploration_path(0, 200, seed=1)
    assert len(path) == 200 and scene.clearance(np.array(path)[:, :2]).min() > 0.15


@pytest.mark.parametrize("robot", ["turtlebot3", "turtlebot4"])
@pytest.mark.parametrize("protocol", ["open", "blocked", "hidden", "absent"])
def test_the_scripted_expert_can_win_with_each_preset(protocol, robot):
    table = judge(scripted_expert, protocol, trials=1, seed=7, robot=robot)
    labels = table[["outcome", "trial_seed", "robot", "world", "room"]].drop_duplicates()
    assert labels.to_numpy().tolist() == [["ended well", 7, robot, "office", 0]]


@pytest.mark.parametrize("protocol", ["open", "blocked"])
def test_open_and_blocked_trials_follow_their_protocol(protocol):
    bearings = []
    for index in range(28):
        trial = draw_trial(protocol, TARGETS[index % 7], index, 3, "turtlebot4")
        x, y, _ = relative(trial.start, (*trial.goal, 0))
        bearings.append(abs(np.degrees(np.arctan2(y, x))))
        line, scene = (
            np.linspace(trial.start[:2], trial.goal, 400),
            trial.scene.without(trial.target),
        )
        assert 1.5 <= np.hypot(x, y) <= 3.2 and len(trial.other_targets) == 2
        assert scene.without("box").clearance(line).min() > 0
        assert (scene.clearance(line).min() == 0) == (protocol == "blocked")
    assert max(bearings) > 150 and trial.max_steps == 60


@pytest.mark.parametrize("robot", ["ideal", "turtlebot3", "turtlebot4"])
def test_a_hidden_target_shows_at_no_heading(robot):
    for index in range(3):
        trial = draw_trial("hidden", TARGETS[2 * index], index, 3, robot)
        assert Episode(trial).distance <= 6 and len(trial.other_targets) == 2
        for yaw in np.radians(np.arange(0, 360, 5)):
            assert not is_visible(trial.scene, (*trial.start[:2], yaw), trial.target, trial.robot)
    assert trial.max_steps == 150


def test_new_room_draws_a_room_for_every_trial():
    rooms = {
        draw_trial("new_room", t, i, s).scene.room.style
        for t in TARGETS[:2]
        for i in (0, 1)
        for s in (0, 1)
    }
    assert len(rooms - {0}) == 8


@pytest.mark.parametrize(
    ("protocol", "action", "status", "outcome", "steps"),
    [
        ("absent", (0, 0, 0.5), "not_found", "ended well", 1),
        ("absent", (0, 0, 0.5), "blind", "out of steps", 1),
        ("absent", (0, 0, 0.5), "searching", "out of steps", 150),
        ("absent", (0, 0, 0), "arrived", "false arrival", 1),
        ("open", (0, 0, 0), "arrived", "false arrival", 1),
        ("open", (0, 0, 0.5), "not_found", "out of steps", 1),
        ("paper", (0, 0, 0.5), "not_found", "out of steps", 1),
        ("absent", (0.3, 0, 0), "searching", "collided", None),
    ],
)
def test_outcomes(protocol, action, status, outcome, steps):
    policy = Always(*action)
    policy.status = status
    row = fk.run_trials(policy, protocol, 1, targets="bin").iloc[0]
    assert (row.outcome, row.steps) == (outcome, steps or row.steps)
    assert (row.success, row.collided) == (outcome == "ended well", outcome == "collided")
    assert np.isnan(row.distance) == (protocol == "absent")


@pytest.mark.parametrize(
    ("x", "heading", "outcome"),
    [(0.59, 0, "ended well"), (0.61, 0, "false arrival"), (0.45, 2, "false arrival")],
)
def test_an_own_stop_is_near_the_target_and_in_view_of_it(x, heading, outcome):
    run = Episode(replace(episode(Thing("ball", x, 0), heading=heading).trial, own_stop=True))
    run.step((0, 0, 0.01))
    assert not run.done
    run.step((0, 0, 0))
    assert run.outcome == outcome
