"""The labels that the heads learn from, against what the simulator knows."""

import numpy as np
import pytest

from futreg_keras.body import PRESETS
from futreg_keras.data.run import Run
from futreg_keras.navigator import places
from futreg_keras.navigator import target_views as targets
from futreg_keras.pinhole import Camera

CAMERA = Camera.of(PRESETS["turtlebot4"])
FLOOR, WALL, RED = (150, 140, 120), (40, 60, 200), (255, 0, 0)


def straight_run(frames):
    times = np.arange(len(frames)) / 10
    return Run(np.uint8(frames), np.outer(0.5 * times, (1, 0, 0)), times, "run")


def room(count):
    frames = np.full((count, 120, 160, 3), FLOOR)
    frames[:, :72] = WALL
    return frames


@pytest.mark.parametrize("seed", range(3))
def test_a_moved_target_is_labelled_in_the_column_where_it_is_drawn(seed):
    frames, rng = room(40), np.random.default_rng(seed)
    for frame, x in zip(frames, 0.4 + 0.05 * np.arange(40)[::-1], strict=True):
        half = round(0.1 * 80 / (CAMERA.depth(x) * CAMERA.spread))
        frame[60 - half : 60 + 2 * half, 80 - half : 80 + half] = RED
    shown = targets.Demonstrations([straight_run(frames)], CAMERA, 0.4)
    empty, misses = places.Places([straight_run(room(5))]), []
    for frame, labels in targets.target_views(shown, empty, CAMERA, 40, 0, rng):
        columns = np.nonzero((frame[..., 0] > 150) & (frame[..., 1:].max(-1) < 30))[1]
        if len(columns):
            misses.append(abs(columns.mean() - 4 - 80 * labels[0, 0, 1]))
    assert len(misses) > 30 and np.median(misses) < 2
