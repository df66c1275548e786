"""A picture that does not follow the robot stops it, and one that has little to show does not."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import futreg_keras as fk
from futreg_keras.robot.camera import has_changed
from futreg_keras.robot.rosbridge import RobotError

FREIBURG = Path(__file__).parents[3] / "shared/recordings/freiburg"
PLAIN_WALL = np.full((48, 64, 3), 150, np.uint8)


def spoiled(frame, rng, noise=8):
    noisy = np.clip(frame + rng.normal(0, noise, frame.shape), 0, 255).astype(np.uint8)
    Image.fromarray(noisy).save(jpeg := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 95)))
    return np.array(Image.open(jpeg))


def show(server, frame, noise=8):
    rng, large = np.random.default_rng(0), frame.repeat(3, 0).repeat(3, 1)
    server.episode.observe = lambda: spoiled(large, rng, noise)


def steps_taken(robot, action, most):
    robot.look()
    for count in range(1, most + 1):
        robot.move(action)
        try:
            robot.look()
        except RobotError as error:
            assert "frozen" in str(error) and not robot.armed
            return count
    return None


@pytest.mark.parametrize(
    ("action", "steps"), [((0.3, 0, 0), 1), ((0, 0, 0.26), 1), ((0.1, 0, 0), 3), ((0, 0, 0.06), 3)]
)
def test_a_frozen_picture_stops_the_robot(server, connect, action, steps):
    show(server, server.episode.observe())
    assert steps_taken(connect(server.address), action, most=5) == steps


def test_tiny_steps_are_not_taken_for_a_frozen_picture(server, connect):
    assert steps_taken(connect(server.address), (0.012, 0, 0.012), most=4) is None


def test_a_plain_wall_may_be_turned_past_but_not_for_ever(server, connect):
    show(server, PLAIN_WALL)
    assert steps_taken(connect(server.address), (0, 0, np.radians(30)), most=6) == 5


def test_the_robot_does_not_drive_on_at_a_blank_picture(server, connect):
    show(server, PLAIN_WALL, noise=25)
    assert steps_taken(connect(server.address), (0.3, 0, 0), most=2) == 1


@pytest.mark.skipif(not FREIBURG.exists(), reason="../shared/recordings is absent")
def test_real_frames_change_with_motion_and_not_with_noise_or_a_printed_clock():
    run, rng = fk.read_run(FREIBURG), np.random.default_rng(0)
    moved = np.hypot(*(run.poses[3:, :2] - run.poses[:-3, :2]).T) > 0.25
    for index in rng.choice(np.flatnonzero(moved), 40):
        frame, noise = run.frames[index], rng.uniform(0, 20)
        before, frozen = spoiled(frame, rng, noise), spoiled(frame, rng, noise)
        frozen[:8, :40] = 255
        assert not has_changed(before, frozen)
        assert has_changed(before, spoiled(run.frames[index + 3], rng, noise))
