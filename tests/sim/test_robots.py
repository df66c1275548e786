from dataclasses import replace

import numpy as np
import pytest

import futreg_keras as fk
from futreg_keras.body import IDEAL, PRESETS
from futreg_keras.data.dataset import Dataset
from futreg_keras.data.readers.robot_toml import read_robot_toml, robot_of
from futreg_keras.poses import relative
from futreg_keras.sim import TARGETS
from futreg_keras.sim.camera import render
from futreg_keras.sim.protocols import Trial, draw_trial
from futreg_keras.sim.recorder import demonstration_path, exploration_path, film
from futreg_keras.sim.scene import OFFICE, Room, Scene, Thing
from futreg_keras.sim.senses import Senses
from futreg_keras.sim.trials import Episode
from futreg_keras.sim.world import robot_label, simulated_robot

ROBOT = PRESETS["turtlebot3"]
EMPTY = Room((3.5, 3.0), ())


def cone(frame):
    """The rows and the columns of the cone's orange pixels."""
    red, green, blue = np.moveaxis(frame.astype(int), -1, 0)
    return np.nonzero((red > 1.9 * green) & (red > 6 * blue))


def test_what_is_not_known_is_as_on_the_ideal_robot():
    assert simulated_robot(None) == simulated_robot(fk.Robot()) == IDEAL
    assert simulated_robot(fk.Robot(camera_height=0.2)) == fk.Robot(0.15, 0.2, 0, 12, 90)
    with pytest.raises(ValueError, match=r"`stop_distance` of at least 0\.5"):
        simulated_robot(fk.Robot(radius=0.3))


def test_a_robot_without_a_height_is_tall_and_keeps_its_label():
    assert (fk.Robot().top, fk.Robot(camera_height=2).top, ROBOT.top) == (1.8, 2, 0.19)
    assert IDEAL.height is None and not IDEAL.unknown
    assert robot_label(replace(ROBOT, height=None)) == "turtlebot3"
    assert robot_label(fk.Robot(0.2, 0.3, 0, 10, 70)) == "robot-2dcfde1561"


def test_a_height_is_filled_in_and_is_never_below_the_camera():
    assert fk.Robot().filled_from(ROBOT) == ROBOT
    assert fk.Robot(camera_height=0.5).filled_from(ROBOT).top == 0.5
    assert simulated_robot(fk.Robot(height=0.19)) == fk.Robot(0.15, 0.19, 0, 12, 90, height=0.19)
    for height in 0.1, 19, True:
        with pytest.raises(ValueError, match="`height`"):
            replace(ROBOT, height=height)


def test_a_height_is_read_from_robot_toml_and_kept_in_a_data_set(tmp_path):
    (tmp_path / "robot.toml").write_text("height = 0.19")
    run = film(exploration_path(0, 5, 0, ROBOT), ROBOT, 16, "")
    robot = robot_of(read_robot_toml(tmp_path), {tmp_path: run})
    Dataset([run], {}, robot=robot).save(tmp_path / "data.npz")
    assert Dataset.load(tmp_path / "data.npz").robot.height == 0.19


def test_each_difference_between_robots_changes_the_label():
    changed = [
        replace(ROBOT, **{name: value + 1e-6})
        for name, value in vars(ROBOT).items()
        if name not in ("faults", "lens")
    ]
    labels = [robot_label(robot) for robot in (ROBOT, replace(ROBOT, faults=False), *changed)]
    assert labels[0] == "turtlebot3" and len(set(labels)) == len(labels) == 12


@pytest.mark.parametrize("robot", [*PRESETS.values(), fk.Robot(0.2, 0.7, 0.2, 20, 100, aspect=2.1)])
def test_the_camera_is_the_pinhole_that_the_robot_describes(robot):
    frame = render(Scene(EMPTY, (Thing("cone", 1.6, 0.6),)), (0, 0, 0), robot)
    height, width, _ = frame.shape
    # The corners of the cone's base plate.
    x, y = np.reshape(np.meshgrid([1.495, 1.705], [0.495, 0.705]), (2, 4))
    ahead, pitch = x - robot.camera_ahead, np.radians(robot.camera_pitch)
    depth = ahead * np.cos(pitch) + robot.camera_height * np.sin(pitch)
    down = robot.camera_height * np.cos(pitch) - ahead * np.sin(pitch)
    half = np.tan(np.radians(robot.field_of_view) / 2)
    rows, columns = cone(frame)
    expected = (
        width / 2 * (1 - y / depth / half),
        height / 2 * (1 + down / depth / half * robot.aspect),
    )
    assert columns.min() == pytest.approx(expected[0].min(), abs=1.5)
    assert rows.max() + 1 == pytest.approx(expected[1].max(), abs=1.5)


@pytest.mark.parametrize(("name", "collides"), [("turtlebot3", False), ("turtlebot4", True)])
def test_the_radius_decides_a_collision(name, collides):
    scene = Scene(EMPTY, (Thing("ball", 3, 0), Thing("cone", 0.2, 0.3)))
    run = Episode(Trial(scene, np.zeros(3), "ball", 19, 0, PRESETS[name]))
    run.step((0.3, 0, 0))
    assert run.collided == collides


def test_a_step_has_the_robots_limits_and_is_closed_on_its_odometry():
    robot, ends = replace(ROBOT, max_step=1.0, max_turn=60), []
    for seed in range(40):
        runs = [
            Episode(
                Trial(Scene(EMPTY), np.zeros(3), "ball", 19, seed, replace(robot, faults=faults))
            )
            for faults in (False, True)
        ]
        for run in runs:
            run.step((5, 0, 3))
        exact, true = (run.pose for run in runs)
        assert 1.02 <= np.hypot(*exact[:2]) / np.hypot(*true[:2]) <= 1.03
        assert abs(np.degrees(np.arctan2(true[1], true[0]))) == pytest.approx(0.48, abs=0.08)
        ends.append(exact)
    np.testing.assert_allclose(np.mean(ends, 0), (1, 0, np.radians(60)), atol=0.03)


def test_odometry_is_long_and_drifts():
    for seed in range(10):
        senses = Senses(Scene(EMPTY), ROBOT, np.random.default_rng(seed))
        x, y, yaw = senses.odometry(np.linspace(0, (2, 0, 0), 50))[-1]
        assert 2.039 < np.hypot(x, y) < 2.06 and abs(np.degrees(yaw)) == pytest.approx(2)
        assert 1.02 < senses.odometry(np.linspace(0, (0, 0, 1), 50))[-1, 2] < 1.03


def test_frames_are_late_rock_and_find_their_exposure():
    scene = Scene(EMPTY, (Thing("cone", 1.5, 0),))
    senses, times = Senses(scene, ROBOT, np.random.default_rng(0)), np.array([0, 0.1])
    late = senses.frame(np.array([(0, 0, -0.5), (0, 0, 0)]), times)
    expected = cone(render(scene, (0, 0, -0.3), ROBOT))[1].mean()
    assert cone(late)[1].mean() == pytest.approx(expected, abs=2)
    still = [senses.frame(np.zeros((2, 3)), times) for _ in range(60)]
    # The dark skirting board is near the horizon, and keeps its edge through JPEG.
    darkness = np.clip(95 - np.mean(still, axis=3)[:, 50:75, :40].mean(axis=2), 0, None)
    rocking = np.std(darkness @ np.arange(25) / darkness.sum(axis=1))
    assert rocking == pytest.approx(80 / np.tan(np.radians(31)) * np.radians(0.3), rel=0.4)
    assert abs(render(scene, (0, 0, 0), ROBOT).mean() - 118) > 10 > 3 > abs(still[-1].mean() - 118)


def test_faults_are_seeded():
    trial = draw_trial("open", "cone", 0, robot=ROBOT)
    first = Episode(trial).observe()
    np.testing.assert_array_equal(first, Episode(trial).observe())
    assert (first != Episode(replace(trial, seed=1)).observe()).mean() > 0.5
    drive = exploration_path(0, 30, 0, ROBOT)
    run, again = (film(drive, ROBOT, "whole", "") for _ in range(2))
    assert run.digest == again.digest and not np.allclose(run.poses, drive[1])


@pytest.mark.parametrize("name", ["turtlebot3", "turtlebot4"])
def test_the_keyboard_driver(name):
    robot, pauses = PRESETS[name], []
    for index, target in enumerate(TARGETS * 2):
        scene, path = demonstration_path(target, index, 1, robot)
        poses = np.array(path)
        x, y, _ = relative(poses[-1], scene.find(target)[1:])
        assert 0.34 <= np.hypot(x, y) <= 0.48 and abs(np.arctan2(y, x)) < 0.15
        assert scene.clearance(poses[:, :2]).min() > robot.radius
        moves = relative(poses[:-1], poses[1:])
        keys = np.stack([np.hypot(*moves.T[:2]) / 0.029, moves[:, 2] / np.radians(3)], -1)
        np.testing.assert_allclose(keys, np.clip(keys.round(), -1, 1), atol=0.01)
        first, last = np.flatnonzero(keys.round().any(axis=1))[[0, -1]]
        assert not np.ptp(keys[first : last + 1].round().reshape(-1, 3, 2), axis=1).any()
        pauses += [first, len(keys) - 1 - last]
    assert 5 < max(pauses) <= 10
    scene, path = exploration_path(0, 400, 1, robot, OFFICE)
    assert len(path) == 400 and scene.clearance(np.array(path)[:, :2]).min() > robot.radius
