import numpy as np
import pytest

from futreg_keras import poses
from futreg_keras.body import Robot
from futreg_keras.data import batches
from futreg_keras.data.augment import recolour
from futreg_keras.data.images import crop_resize
from futreg_keras.data.labels import cost, make_examples
from futreg_keras.data.pairs import frame_ahead, make_pairs, without_stops
from futreg_keras.data.run import Run

CANDIDATES = Robot().candidates


def drive(step, count, start=(1, 2, 3), **fields):
    """A run at a steady velocity, whose frames hold their own index."""
    path = [np.array(start, float)]
    for _ in range(count - 1):
        path.append(poses.compose(path[-1], step))
    frames = np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((4, 4, 3), np.uint8)
    return Run(frames, np.array(path), **fields)


def test_an_action_is_forward_left_and_counter_clockwise():
    north = (1, 1, np.pi / 2)
    np.testing.assert_allclose(poses.relative(north, (0, 3, np.pi * 0.75)), (2, 1, np.pi / 4))


def test_compose_undoes_relative_and_turn_drive_turn_is_the_same_move():
    for start, end in np.random.default_rng(0).uniform(-3, 3, (100, 2, 3)):
        action = poses.relative(start, end)
        np.testing.assert_allclose(poses.compose(start, action), end, atol=1e-9)
        first, distance, last = poses.turn_drive_turn(action)
        moved = poses.compose(poses.compose(start, (0, 0, first)), (distance, 0, last))
        np.testing.assert_allclose(moved, end, atol=1e-9)


def test_crop_resize_keeps_the_central_square():
    frame = np.zeros((40, 120, 3), np.uint8)
    frame[:, 35:85] = (200, 100, 0)
    assert (crop_resize(frame, 8) == (200, 100, 0)).all()
    with pytest.raises(ValueError, match="uint8"):
        crop_resize(frame / 255, 8)


@pytest.mark.parametrize("metres", [0.01, 0.03, 0.1, 0.15])
def test_a_step_is_the_same_at_any_frame_rate(metres):
    run = drive((metres, 0, 0), round(2 / metres))
    np.testing.assert_allclose(make_pairs([run], Robot()).actions - (0.3, 0, 0), 0, atol=1e-6)
    examples = make_examples({"door": [run]}, Robot())
    np.testing.assert_allclose(examples.actions[0], (0.3, 0, 0), atol=1e-6)
    np.testing.assert_allclose(examples.waypoints[0], (0.6, 0, 0), atol=1e-6)
    np.testing.assert_allclose(examples.goals[-1], (0.4, 0, 0), atol=1e-6)


def test_the_step_is_the_robots():
    pairs = make_pairs([drive((0.01, 0, 0), 100)], Robot(max_step=0.2))
    np.testing.assert_allclose(pairs.actions - (0.2, 0, 0), 0, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_frame_ahead_finds_the_first_frame_that_is_far_enough(seed):
    rng = np.random.default_rng(seed)
    pace = rng.choice([0.001, 0.05], 8).repeat(rng.integers(1, 300, 8))
    path = np.cumsum(rng.normal(size=(len(pace), 3)) * pace[:, None], axis=0) + (0, 0, 3)
    path[:, 2] = poses.wrap(path[:, 2])
    for start, found in enumerate(frame_ahead(path, 0.3, 0.5)):
        x, y, turn = poses.relative(path[start], path[start:]).T
        far = start + np.flatnonzero((np.hypot(x, y) >= 0.3) | (np.abs(turn) >= 0.5))
        assert np.ceil(found) == far[0] if len(far) else np.isnan(found)


def test_a_long_stop_weighs_as_one_place():
    driving = drive((0.03, 0, 0), 600).poses
    repeats = np.where(np.arange(600) == 300, 60_000, 1)
    path = driving.repeat(repeats, 0) + np.random.default_rng(0).normal(0, 0.001, (60_599, 3))
    assert len(without_stops(path)) == 600
    assert len(without_stops(drive((0.003, 0, 0), 200).poses)) == 200  # Slow is not parked.
    pairs = make_pairs([Run(np.zeros((len(path), 1, 1, 3), np.uint8), path)], Robot())
    assert ((pairs.first >= 300) & (pairs.first < 60_300)).sum() == 1


def test_a_turn_on_the_spot_across_pi_makes_pairs():
    pairs = make_pairs([drive((0, 0, np.radians(3)), 30)], Robot())
    np.testing.assert_allclose(pairs.actions - (0, 0, Robot().max_radians), 0, atol=1e-6)


def test_no_pair_or_label_crosses_a_break_or_joins_two_runs():
    run = drive((0.05, 0, 0), 60, breaks=(25,))
    pairs = make_pairs([run, run], Robot())
    segment = np.searchsorted([25, 60, 85], [pairs.first, pairs.second], side="right")
    assert (segment[0] == segment[1]).all() and set(segment[0]) == {0, 1, 2, 3}
    examples = make_examples({"door": [run]}, Robot())
    assert examples.actions[24, 0] == 0 and examples.waypoints[:25, 0].max() < 1.01
    assert np.isnan(examples.goals[:25]).all() and np.isfinite(examples.goals[25:]).all()


def test_a_robot_that_never_moves_is_refused_by_name():
    with pytest.raises(ValueError, match="never moves.*parked"):
        make_pairs([drive((0, 0, 0), 20, name="parked")], Robot())


def test_the_cheapest_candidate_heads_for_the_waypoint():
    ahead, left, right = CANDIDATES[
        cost(np.array([[1, 0, 0], [1, 1, 0], [1, -1, 0]]), CANDIDATES).argmin(1)
    ]
    np.testing.assert_allclose(ahead, (0.3, 0, 0))
    np.testing.assert_allclose(
        [left[2], right[2]], [Robot().max_radians, -Robot().max_radians], rtol=1e-6
    )


def lit_on_the_left():
    run = drive(poses.arc(0.03, 0.03), 50)
    run.frames[:] = 0
    run.frames[:, :, :2] = 200
    return make_examples({"door": [run]}, Robot())


def test_mirroring_flips_the_frame_and_its_labels_together():
    examples, rng = lit_on_the_left(), np.random.default_rng(0)
    inputs, labels = batches.decisions(examples, 64, rng, cost, CANDIDATES)
    side = np.sign((inputs["frame"][:, :, 0] - inputs["frame"][:, :, -1]).mean((1, 2)))
    assert set(side) == {-1, 1}
    assert (labels["action"][:, 2] * side >= 0).all()
    assert (CANDIDATES[labels["values"].argmin(1), 2] * side >= 0).all()


def test_recolouring_repaints_the_room_and_spares_a_small_object():
    frames = np.full((50, 32, 32, 3), 0.6, np.float32)
    frames[:, :2, :2] = (0.8, 0.1, 0.1)
    change = np.abs(np.log(recolour(frames, np.random.default_rng(0)) / frames))
    assert change[:, 9, 9].mean() > 2 * change[:, 0, 0].mean()
