"""The right answers of recordings from real robots."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from futreg_keras.data.clock import clock_offset
from futreg_keras.data.readers import read_run
from futreg_keras.data.readers.plausibility import check_plausible
from futreg_keras.data.run import Run
from futreg_keras.poses import wrap

RECORDINGS = Path(__file__).resolve().parents[3] / "shared" / "recordings"
BAGS = RECORDINGS / "bags"
pytestmark = pytest.mark.skipif(
    not RECORDINGS.is_dir(), reason="the real recordings (../shared/recordings) are absent"
)


@pytest.fixture(scope="module")
def freiburg():
    return read_run(RECORDINGS / "freiburg")


def test_freiburg_is_one_stretch_of_208_metres(freiburg):
    assert freiburg.frames.shape == (1754, 120, 160, 3)
    assert freiburg.segments() == [slice(0, 1754)]
    assert round(freiburg.metres()) == 208
    assert freiburg.times[0] == 1127373485.322918
    assert not freiburg.dropped and not freiburg.notes


def test_real_pictures_show_a_clock_offset_only_where_there_is_one(freiburg):
    times = np.arange(200) / 10  # As if the camera were fast enough to be measured.
    for start in range(0, 1500, 300):
        frames, poses = freiburg.frames[start:], freiburg.poses[start : start + 200]
        assert clock_offset(Run(frames[:200], poses, times)) == 0
        assert clock_offset(Run(frames[3:203], poses, times)) == pytest.approx(-0.3, abs=0.03)
    with pytest.raises(ValueError, match="NED"):
        clock_offset(Run(freiburg.frames, freiburg.poses * (1, -1, -1)))


@pytest.mark.parametrize("length", [10, 40, 400])
def test_any_part_of_freiburg_is_whole_and_plausible(freiburg, length):
    unwrapped = freiburg.poses.copy()
    unwrapped[:, 2] = np.unwrap(unwrapped[:, 2]) + 4 * np.pi
    for start in range(0, 1754 - length, length):
        part = freiburg.cut(start, start + length)
        assert len(part.segments()) == 1
        for times in part.times, None:
            check_plausible(part.poses, times)
            check_plausible(unwrapped[start : start + length], times)


@pytest.mark.parametrize(
    "scale, cause",
    [((1, 1, 180 / np.pi), "degrees"), ((100, 100, 1), "metres"), ((1, 1, -1), "clockwise")],
)
def test_freiburg_in_other_conventions_is_refused(freiburg, scale, cause):
    for times in freiburg.times, None:
        with pytest.raises(ValueError, match=cause):
            check_plausible(freiburg.poses * scale, times)


@pytest.mark.parametrize("name, count", [("freiburg_compressed", 120), ("freiburg_bgr_tf", 40)])
def test_freiburg_bags_give_their_right_answers(freiburg, name, count):
    run = read_run(BAGS / f"{name}.bag")
    answer = np.loadtxt(BAGS / f"{name}.csv", delimiter=",", skiprows=1)
    assert run.segments() == [slice(0, count)]
    assert not run.dropped and not run.notes
    assert np.abs(run.times - answer[:, 0]).max() < 1e-5
    assert np.hypot(*(run.poses[:, :2] - answer[:, 1:3]).T).max() < 0.005
    assert np.abs(wrap(run.poses[:, 2] - answer[:, 3])).max() < 0.01
    original = freiburg.frames[300 : 300 + count].astype(int)
    error = np.abs(run.frames - original).mean()
    assert error < 3 and error < np.abs(run.frames[..., ::-1] - original).mean() / 2


def test_two_cameras_are_listed_and_either_reads():
    with pytest.raises(ValueError, match="image_topic=.*fisheye1.*fisheye2"):
        read_run(BAGS / "t265.bag")
    run = read_run(BAGS / "t265.bag", image_topic="/camera/fisheye2/image_raw")
    assert run.frames.shape == (2, 800, 848, 3)
    assert run.dropped == {"before or after the poses": 1}


def test_a_bag_with_no_pose_says_so_and_lists_its_topics():
    with pytest.raises(ValueError, match="no pose was found.*/spot/camera/hand_color/image"):
        read_run(BAGS / "spot_no_pose.bag")


def test_vint_clips_pair_image_i_with_row_i():
    clips = sorted(RECORDINGS.glob("vint/*/*/traj_data.pkl"))
    assert len(clips) == 23
    for clip in clips:
        run, answer = read_run(clip.parent), np.load(clip, allow_pickle=True)
        np.testing.assert_array_equal(run.poses, np.c_[answer["position"], answer["yaw"]])
        for index, frame in enumerate(run.frames):
            assert np.array_equal(frame, Image.open(clip.parent / f"{index}.jpg").convert("RGB"))
        assert len(run.segments()) == 1, clip
