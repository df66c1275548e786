"""A policy whose camera is no pinhole sees live frames as it saw those of its recordings."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from scipy.ndimage import gaussian_filter
from toys import ROBOT, counter

import futreg_keras as fk
from futreg_keras.body import Lens
from futreg_keras.data.images import crop_resize, resize
from futreg_keras.data.lens import straighten, widest

BARREL = widest(Lens(320, 240, 70, (1.3, 1.8), (0.1, 0), (-0.3, 0.1, 0, 0), False, (0, 0, 0.1), 0))
FISHEYE = widest(replace(BARREL, focal=(0.7, 0.9), distortion=(0, 0, 0, 0), fisheye=True))


def blotches(height, width):
    noise = np.random.default_rng(0).normal(size=(height, width, 3))
    noise = gaussian_filter(noise, (width / 50, width / 50, 0))
    return np.uint8(np.clip(128 + 50 * noise / noise.std(), 0, 255))


@pytest.mark.parametrize("lens, whole", [(BARREL, True), (FISHEYE, False)])
def test_a_saved_policy_and_its_export_straighten_frames_of_any_resolution(tmp_path, lens, whole):
    shape = (120, 160) if whole else (64, 64)
    counter(shape, robot=replace(ROBOT, lens=lens), whole_frame=whole).save(tmp_path / "policy")
    policy = fk.load_policy(tmp_path / "policy")
    lite = Interpreter(str(fk.export_litert(policy, tmp_path / "a.tflite")))
    prepare = lite.get_signature_runner("crop_resize")
    for frame in blotches(240, 320), blotches(480, 640), blotches(99, 131):
        straight = straighten(frame, lens)
        right = resize(straight, shape) if whole else crop_resize(straight, 64)
        np.testing.assert_array_equal(policy.prepare(frame), right)
        np.testing.assert_array_equal(policy.prepare(right), right)
        np.testing.assert_array_equal(policy.without_lens().prepare(straight), right)
        assert np.abs(np.round(prepare(frame=frame)["image"] * 255) - right).max() <= 3
        assert np.abs(policy.prepare(straight) - right.astype(int)).mean() > 10
    with pytest.raises(ValueError, match="1.33 times"):
        policy.prepare(blotches(90, 160))
    with pytest.raises(RuntimeError, match="gather index"):
        prepare(frame=blotches(90, 160))


def test_a_camera_as_small_as_the_networks_frames_is_straightened_too():
    lens, frame = replace(BARREL, width=160, height=120), blotches(120, 160)
    policy = counter((120, 160), robot=replace(ROBOT, lens=lens), whole_frame=True)
    np.testing.assert_array_equal(policy.prepare(frame), straighten(frame, lens))


def test_another_lens_voids_the_verdict():
    policy = counter(robot=replace(ROBOT, lens=BARREL))
    policy.record_check([])
    policy.robot = replace(ROBOT, lens=replace(BARREL, centre=(0, 0)))
    assert "changed" in policy.problems[0]
