"""The camera's numbers are learned where the pictures determine them, and asked for elsewhere."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from futreg_keras.body import PRESETS, Robot
from futreg_keras.data.clock import synchronised
from futreg_keras.data.run import Run
from futreg_keras.navigator.calibration import calibrate
from futreg_keras.pinhole import Camera, centres
from futreg_keras.poses import arc, compose
from futreg_keras.sim.recorder import exploration_path, film

ROBOT = Robot(0.2, 0.33, 0.0, 8.0, 70.0)
LEFT_OUT = dict(camera_height=None, camera_pitch=None, field_of_view=None)
CEILING = 2.4
TEXTURE = 250 * gaussian_filter(np.random.default_rng(0).normal(size=(256, 256)), 2, mode="wrap")
STRAIGHT, SPIN = ((0.08, 0.0),) * 14, ((0.0, 0.1),) * 16


def hit(start, rays, half):
    """Where rays meet the hall's sides, the texture there, and whether that is the floor."""
    lengths = (np.where(rays > 0, [half, half, CEILING], [-half, -half, 0]) - start) / rays
    x, y, z = np.moveaxis(ends := start + lengths.min(-1, keepdims=True) * rays, -1, 0)
    is_floor, is_wall = z < 1e-6, lengths.argmin(-1) < 2
    place = np.where(is_wall, [x + y, z], [x, y]) * np.where(is_floor, 50, 15)
    return ends, map_coordinates(TEXTURE, place, order=1, mode="grid-wrap"), is_floor


@cache
def hall(pattern=1.0, gloss=0.0, moves=(STRAIGHT + SPIN) * 2, robot=ROBOT, half=4.0):
    """A run through a hall whose floor shows this much of its own pattern and of the hall."""
    camera, rng, poses = Camera.of(robot), np.random.default_rng(0), [np.array([-1, -0.5, 0.1])]
    for move in moves:
        poses.append(compose(poses[-1], arc(*move)))
    right, down = np.meshgrid(centres(128) * camera.spread, centres(96) * camera.spread * 3 / 4)
    (cos, sin), frames = camera.tilt, []
    for x, y, yaw in poses:
        level = (cos - down * sin - 1j * right) * np.exp(1j * yaw)
        rays = np.stack([level.real, level.imag, -sin - down * cos], -1)
        ends, grey, is_floor = hit([x, y, camera.height], rays, half)
        mirrored = hit(ends[is_floor], rays[is_floor] * [1, 1, -1], half)[1]
        grey[is_floor] = pattern * grey[is_floor] + gloss * mirrored
        frames.append(np.clip(128 + grey + rng.normal(0, 2, grey.shape), 0, 255))
    return [Run(np.uint8(frames)[..., None].repeat(3, -1), np.array(poses))]


def objections(runs, robot, **changes):
    """The keys that are asked for, and those that are contradicted."""
    text = " ".join(calibrate(runs, replace(robot, **changes))[1])
    asked = re.findall(r"`(\w+)` is not given[^`]*robot.toml", text)
    return set(asked), set(re.findall(r"`(\w+)` is given as", text))


@pytest.mark.parametrize("name", PRESETS)
def test_a_simulated_robots_camera_is_learned(name):
    robot = PRESETS[name]
    run = synchronised(film(exploration_path(0, 300, 0, robot), robot, "whole", ""))
    camera, objected = calibrate([run], replace(robot, **LEFT_OUT))
    assert not objected
    assert camera.height == pytest.approx(robot.camera_height, rel=0.1)
    assert camera.pitch == pytest.approx(robot.camera_pitch, abs=1)
    assert camera.field_of_view == pytest.approx(robot.field_of_view, rel=0.06)


@pytest.mark.parametrize("key, wrong", [*zip(LEFT_OUT, (0.6, 18, 95), strict=True)])
def test_a_patterned_floor_contradicts_the_wrong_number_alone(key, wrong):
    assert objections(hall(), ROBOT, **{key: wrong}) == (set(), {key})


@pytest.mark.parametrize(
    "floor",
    [dict(pattern=0), dict(pattern=0, gloss=1), dict(pattern=0, gloss=1, half=2.5)],
    ids=["featureless", "mirrors the ceiling", "mirrors the walls"],
)
def test_a_floor_that_shows_nothing_of_its_own_gives_no_height_and_contradicts_none(floor):
    asked = objections(hall(**floor), ROBOT, **LEFT_OUT)[0]
    assert asked == {"camera_height", "camera_pitch"}
    assert calibrate(hall(**floor), ROBOT) == (Camera.of(ROBOT), [])


def test_a_run_with_no_turn_determines_nothing():
    runs = hall(moves=STRAIGHT * 3)
    assert objections(runs, ROBOT, **LEFT_OUT) == (set(LEFT_OUT), set())


def test_turns_on_the_spot_give_no_height():
    assert objections(hall(moves=SPIN * 2), ROBOT, camera_height=None) == ({"camera_height"}, set())


@pytest.mark.parametrize("seed", range(2))
def test_on_any_floor_a_camera_that_draws_no_objection_is_right(seed):
    rng = np.random.default_rng(seed)
    height, pitch, view, gloss, half = rng.uniform((0.12, 0, 55, 0, 1.7), (0.9, 25, 105, 1, 4))
    robot = Robot(0.2, height, 0.0, pitch, view)
    runs = hall(1 - gloss, gloss, robot=robot, half=half)
    camera, objected = calibrate(runs, replace(robot, **LEFT_OUT))
    assert objected or camera == pytest.approx(Camera.of(robot), rel=0.15)
