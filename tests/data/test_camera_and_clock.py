"""A bag's camera, the frames of its poses, and the offset between its clocks."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from test_bags import IMAGE_TIMES, POSE_TIMES, START, Bag, assert_right, elsewhere, truth

from futreg_keras.body import PRESETS
from futreg_keras.data.clock import clock_offset, synchronised
from futreg_keras.data.dataset import read_dataset
from futreg_keras.data.readers import read_run, write_run
from futreg_keras.data.readers.plausibility import check_plausible
from futreg_keras.data.run import Run
from futreg_keras.poses import compose, relative, wrap

OPTICAL = (-90, 0, -90)
PICTURE = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)


def mounted(kind="bag", height=0.14, roll=0, axes=OPTICAL, **camera):
    bag = Bag(kind).camera(**camera).poses().calibration(300).calibration(9, "/depth/camera_info")
    bag.mount("base_footprint", "base_link", (0, 0, 0.01)).mount("camera", "lens", (0, 0, 0), axes)
    return bag.mount("base_link", "camera", (0.07, 0, height), (roll, 10, 0))


@pytest.mark.parametrize("axes", [OPTICAL, (0, 0, 0)])
@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_the_bags_fill_in_what_robot_toml_leaves_out(tmp_path, kind, axes):
    mounted(kind, axes=axes).save(tmp_path / f"exploration/a.{kind}")
    right = dict(camera_height=0.15, camera_ahead=0.07, camera_pitch=10, field_of_view=90)
    assert asdict(read_dataset(tmp_path, 4).robot).items() > {*right.items(), ("aspect", 1.5)}
    (tmp_path / "robot.toml").write_text("camera_pitch = 12\nradius = 0.1")
    robot = read_dataset(tmp_path, 4).robot
    assert (robot.camera_pitch, robot.radius, robot.camera_height) == (12, 0.1, 0.15)


def test_a_blank_calibration_and_a_camera_with_a_base_of_its_own_say_nothing(tmp_path):
    bag = Bag().camera().poses().calibration(0).mount("camera_base", "lens", (0, 0, 0.1), OPTICAL)
    assert read_run(bag.write(tmp_path)).camera == {"aspect": 1.5}


def test_runs_that_contradict_each_other_are_named(tmp_path):
    mounted().save(tmp_path / "exploration/low.bag")
    mounted(height=0.3).save(tmp_path / "expert/mug/high.bag")
    with pytest.raises(ValueError, match="camera_height: it is 0.15 in .*low.bag and 0.31 in"):
        read_dataset(tmp_path, 4)
    (tmp_path / "robot.toml").write_text("camera_height = 0.15")
    assert read_dataset(tmp_path, 4).robot.camera_height == 0.15


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rolled_camera_is_turned_upright(tmp_path, turns):
    # A camera that is rolled clockwise sees the room turned counter-clockwise.
    bag = mounted(roll=90 * turns, encoding="png", picture=lambda t: np.rot90(PICTURE, turns))
    run = read_run(bag.save(tmp_path / "exploration/a.bag"))
    np.testing.assert_array_equal(run.frames[0], PICTURE)
    with pytest.raises(ValueError, match="upside down.*live_frames_upright"):
        read_dataset(tmp_path, 4)
    (tmp_path / "robot.toml").write_text("live_frames_upright = true")
    assert read_dataset(tmp_path, 4).robot.camera_pitch == 10


def test_poses_in_another_frame_become_the_bases(tmp_path):
    bags = [
        Bag().poses("/odom_local_ned", pose=lambda t: truth(t) * [1, -1, -1]),
        Bag().poses(pose=elsewhere).poses("/tf", "tf"),
        Bag().poses("/tf", "tf", pose=lambda t: relative(truth(t), 0), parent="base", child="odom"),
        Bag()
        .poses(pose=lambda t: compose(truth(t), (0.2, 0.1, np.pi / 2)), child="lidar")
        .mount("base_link", "lidar", (0.2, 0.1, 0.3), (0, 0, 90)),
    ]
    for index, bag in enumerate(bags):
        assert_right(read_run(bag.camera().save(tmp_path / f"{index}.mcap")))


def test_sound_poses_with_jitter_steps_or_an_offset_sensor_are_plausible():
    times = np.arange(12_000) / 100
    path = truth(np.minimum(times, 10))
    check_plausible(path + np.random.default_rng(0).normal(0, 0.007, path.shape), times)
    check_plausible(truth(times // 0.25 * 0.25), times)  # Published faster than it is updated.
    check_plausible(compose(np.outer(times, (0, 0, 0.5)), (0.3, 0, 0)), times)
    check_plausible(truth(np.abs(times - 80)), times)  # It backs up for most of the way.


PANORAMA = gaussian_filter(np.random.default_rng(0).normal(size=(24, 720)), 2, mode="wrap")


def swerving(t):
    return np.stack([0 * t, 0 * t, 0.4 * np.sin(1.3 * t) + 0.2 * np.sin(2.9 * t + 1)], -1)


def view(yaw):
    columns = np.arange(96) - np.degrees(yaw) * 2
    rows = [np.interp(columns, np.arange(720), row, period=720) for row in PANORAMA]
    return np.uint8(np.clip(128 + 300 * np.array(rows), 0, 255))[..., None].repeat(3, -1)


def filmed(offset, path=swerving, rate=10):
    times = np.arange(10 * rate) / rate
    return Run(np.stack([view(yaw) for yaw in path(times - offset)[:, 2]]), path(times), times)


@pytest.mark.parametrize("rate", [5, 10, 30])
@pytest.mark.parametrize("offset", [-1.5, -0.73, -0.1, 0, 0.06, 0.4])
def test_the_offset_is_measured_within_30_ms(offset, rate):
    assert clock_offset(filmed(offset, rate=rate)) == pytest.approx(offset, abs=0.03 * bool(offset))


@pytest.mark.parametrize("offset", [-0.9, 0.3])
def test_a_bag_with_a_wrong_camera_clock_keeps_every_frame(tmp_path, offset):
    bag = Bag().poses(pose=swerving, times=POSE_TIMES)
    bag.camera("/a", "png", lambda t: START + t + offset, picture=lambda t: view(swerving(t)[2]))
    run = read_run(bag.write(tmp_path))
    np.testing.assert_allclose(run.poses, swerving(IMAGE_TIMES), atol=0.02)
    assert f"{abs(offset) * 1000:.0f} ms {'late' if offset > 0 else 'early'}" in run.notes[0]


def test_a_folder_of_images_is_corrected_once_and_within_its_segments(tmp_path):
    write_run(tmp_path / "a", replace(filmed(0.25), breaks=(50,)))
    run = read_run(tmp_path / "a")
    np.testing.assert_allclose(run.poses, swerving(run.times - 0.25), atol=0.02)
    assert (run.dropped, run.breaks) == ({"before or after the poses": 6}, (47,))
    assert synchronised(run) is run


@pytest.mark.parametrize("offset", [-0.7, 0, 0.2])
def test_regular_weaving_gets_the_smallest_offset_that_fits(offset):
    run = filmed(offset, lambda t: np.outer(np.sin(np.pi * t), (0, 0, 0.3)))
    assert clock_offset(run) == pytest.approx(offset, abs=0.03)


def test_a_long_stop_does_not_hide_the_offset():
    run = filmed(0.3, lambda t: swerving(np.minimum(t, 8)))
    rows = np.minimum(np.arange(3000), len(run) - 1)
    assert clock_offset(Run(run.frames[rows], run.poses[rows], np.arange(3000) / 10)) == 0.3


def test_nor_does_the_robots_own_body():
    run = filmed(0.3)
    run.frames[:, 16:] = 255 * (np.arange(96) // 7 % 2)[:, None]
    assert clock_offset(run) == pytest.approx(0.3, abs=0.03)


def test_weak_evidence_changes_nothing():
    run, rng = filmed(0.5), np.random.default_rng(0)
    for weak in [
        filmed(0.5, lambda t: np.outer(t, (0, 0, 0.3))),
        filmed(0.5, lambda t: np.outer(t, (0.2, 0, 0))),
        replace(run, frames=0 * run.frames),
        replace(run, frames=rng.integers(0, 256, run.frames.shape, np.uint8)),
        replace(run, times=None),
        run.cut(0, 10),
    ]:
        assert synchronised(weak) is weak


@pytest.mark.parametrize("offset, timed", [(0.4, True), (0, False)])
def test_a_picture_that_turns_against_the_yaw_is_refused(offset, timed):
    run = filmed(offset)
    with pytest.raises(ValueError, match="NED.*upside down"):
        clock_offset(Run(run.frames, -run.poses, run.times if timed else None))


def test_the_simulated_turtlebots_late_frames_are_found(tmp_path):
    from futreg_keras.sim.recorder import exploration_path, film

    robot = PRESETS["turtlebot3"]
    recorded = film(exploration_path(0, 100, 100, robot), robot, 64, "")
    write_run(tmp_path / "a", recorded)
    run = read_run(tmp_path / "a")
    right = np.interp(run.times - 0.06, recorded.times, np.unwrap(recorded.poses[:, 2]))
    assert "late" in run.notes[0] and np.abs(wrap(run.poses[:, 2] - right)).max() < 0.01
