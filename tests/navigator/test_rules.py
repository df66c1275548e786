"""The written rules, on maps and frames whose right answers are known."""

import keras
import numpy as np
import pytest

from futreg_keras.body import IDEAL, PRESETS
from futreg_keras.data.images import crop_resize
from futreg_keras.pinhole import Camera, centres
from futreg_keras.policy.formats import version_2 as navigation
from futreg_keras.policy.formats.version_2.floor import CELL
from futreg_keras.poses import compose, relative
from futreg_keras.sim.camera import render
from futreg_keras.sim.scene import OFFICE, Scene

SIDE = 61
AXIS = (np.arange(SIDE) - SIDE // 2) * CELL
ROBOT = PRESETS["turtlebot3"]
LENS = {"camera": Camera.of(ROBOT)._asdict(), "reach": 1.5}


def batch(*arrays):
    return [np.float32(array)[None] for array in arrays]


@pytest.mark.parametrize("robot", PRESETS.values())
def test_a_point_of_the_floor_is_found_again_in_any_frame(robot):
    camera, rng = Camera.of(robot), np.random.default_rng(0)
    x, y = rng.uniform(0.8, 3, 50), rng.uniform(-0.3, 0.3, 50)
    u, v = camera.project(x, y)
    np.testing.assert_allclose(camera.locate(u, camera.floor_depth(v)), (x, y), atol=1e-9)
    action = np.array([0.2, 0.03, 0.2])
    earlier = camera.project(*compose(action, np.c_[x, y, 0 * x])[:, :2].T)
    np.testing.assert_allclose(np.array(camera.before(u, v, action[None]))[:, 0], earlier)


@pytest.mark.parametrize("robot", PRESETS.values())
@pytest.mark.parametrize("wall", [0.1, 0.7, 1.1])
def test_a_scan_ends_at_a_wall(robot, wall):
    camera = Camera.of(robot)
    foot = camera.project(wall + camera.ahead, 0)[1]
    logits = np.tile(centres(30)[:, None] - foot, 40)
    scan = navigation.FloorScan(camera=camera._asdict(), reach=2.5)(*batch(logits))
    assert np.array(scan) == pytest.approx(np.full((1, 48), wall * (wall > 0.5)), abs=0.04)


@pytest.mark.parametrize("seed", range(8))
def test_the_guard_allows_no_step_that_nears_an_unseen_or_blocked_cell(seed):
    rng, steps = np.random.default_rng(seed), ROBOT.candidates
    grid = rng.choice([1.0, 0.0, -1.0], (SIDE, SIDE), p=[0.98, 0.01, 0.01])
    pose = np.r_[rng.uniform(-0.02, 0.02, 2), rng.uniform(-3, 3)]
    guard = navigation.Guard(radius=0.11, max_step=0.3)
    blocked, unseen, _ = (np.array(one)[0] for one in guard(*batch(grid, pose, (0, 0, 0), steps)))
    cells = relative(pose, np.c_[AXIS[np.argwhere(grid <= 0)], np.zeros((grid <= 0).sum())])[:, :2]
    for step, struck in zip(steps, blocked + unseen > 0, strict=True):
        gaps = np.linalg.norm(cells - np.linspace((0, 0), step[:2], 60)[:, None], axis=-1)
        gap = gaps.min(0)[gaps.min(0) < gaps[0] - 0.01].min(initial=1)
        assert struck if gap < 0.16 else not struck or gaps.min() < 0.18
    assert not (blocked + unseen)[:4].any()  # It may always turn on the spot.


def test_only_what_is_in_view_becomes_floor_and_a_doubted_frame_adds_nothing():
    layer, empty = navigation.MapFloor(**LENS, radius=0.11), np.zeros((SIDE, SIDE))
    seen, doubted = (
        np.array(layer(*batch(empty, (0, 0, 0), np.full(48, 0.93), [trust])))[0] for trust in (1, 0)
    )

    def at(x, y):
        return np.sign(seen[abs(AXIS - x).argmin(), abs(AXIS - y).argmin()])

    assert [at(x, 0) for x in (-0.5, 0.3, 0.8, 1.1, 1.5)] == [0, 1, 1, -1, 0] and not at(0.5, 0.6)
    assert not doubted[np.hypot(*np.meshgrid(AXIS, AXIS)) > 0.24].any()


def test_an_obstacle_stays_in_its_place_however_the_robot_moves():
    rng, move = np.random.default_rng(0), navigation.MoveMap()
    grid, pose = batch(np.zeros((SIDE, SIDE)), (0, 0, 0))
    grid[0, 35, 27] = -1
    for action in rng.uniform(-0.1, 0.1, (20, 3)) * (1, 1, 5):
        grid, pose = map(np.array, move(grid, pose, *batch(action)))
    assert grid.sum() == -1
    place = AXIS[np.argwhere(grid[0] == -1)[0]] + CELL * np.round(pose[0, :2] / CELL)
    assert place == pytest.approx(AXIS[[35, 27]], abs=1e-5)


@pytest.mark.parametrize("side", [-1, 1])
def test_the_best_step_leads_round_a_wall_by_its_open_end(side):
    grid = np.ones((SIDE, SIDE))
    grid[np.ix_(abs(AXIS - 0.7) < 0.1, side * AXIS < 0.3)] = -1
    assert side * best_step(grid, (1.6, 0))[2] > 0.3


@pytest.mark.parametrize("error", [-0.05, 0.04])
def test_the_compass_corrects_a_turn(error):
    compass, turn = navigation.Compass(camera=Camera.of(IDEAL)._asdict()), (0, 0, 0.5)
    panorama, scan = np.zeros((1, 768), "float32"), np.full((1, 48), 2.0, "float32")
    for yaw in 0.3, 0.8 + error:
        frame, action = batch(render(Scene(OFFICE), (0, 0, yaw), IDEAL) / 255, turn)
        panorama, action = compass(frame, panorama, action, scan)
    assert float(action[0, 2]) == pytest.approx(0.5 + error, abs=0.012)


@pytest.mark.parametrize("shape", [(120, 160), (128, 128), (128, 96)])
def test_the_central_square_is_the_one_that_the_papers_models_were_trained_on(shape):
    frame = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    square = navigation.CentralSquare(size=64)(*batch(frame))
    assert abs(np.array(square)[0] - crop_resize(frame, 64)).max() < 1.5


def test_a_rule_saves_every_number_even_those_left_at_their_defaults():
    saved = keras.saving.serialize_keras_object(navigation.Guard(radius=0.2, max_step=0.1))
    assert saved["config"]["margin"] == 0.06
    assert keras.saving.deserialize_keras_object(saved).radius == 0.2
    with pytest.raises(ValueError, match="margins"):
        navigation.Guard(radius=0.2, max_step=0.1, margins=1)


@pytest.mark.parametrize("stalled", [0, 10, 10_000])
@pytest.mark.parametrize("struck", [0, 1])
def test_no_amount_of_waiting_makes_it_take_a_step_that_is_struck_out(stalled, struck):
    moves, verdicts = ROBOT.candidates[:, 0] > 0, np.zeros((3, 18))
    verdicts[struck] = moves
    state = batch([0], [0], (0, 0, 0), [2, 0, 6] + [0] * 8, [0], [stalled, 24, 0.5, stalled, 9])
    steer = navigation.Steer(stop_distance=0.4, max_turn=ROBOT.max_radians)
    action, _, _ = steer(*batch(100 * moves, ROBOT.candidates), batch(*verdicts), *state)
    assert np.flatnonzero(action).tolist() == [2]


@pytest.mark.parametrize(("margin", "allowed"), [(0, 0.1), (0.01, 0.15), (0.15, 0.0)])
def test_the_guard_keeps_a_goals_own_margin_from_what_stands_there(margin, allowed):
    grid, steps = np.ones((SIDE, SIDE)), np.outer([0.05, 0.1, 0.15, 0.2], (1, 0, 0))
    grid[abs(AXIS - 0.3) < 0.01] = -1
    guard = navigation.Guard(radius=0.11, max_step=0.3)
    blocked = np.array(guard(*batch(grid, (0, 0, 0), (0.45, 0, margin), steps))[0])[0]
    assert steps[blocked == 0, 0].max(initial=0) == allowed
    elsewhere = np.array(guard(*batch(grid, (0, 0, 0), (1.5, 0, margin), steps))[0])[0]
    assert elsewhere.tolist() == [0, 0, 1, 1]


def best_step(grid, goal):
    grid, pose, track, steps = batch(grid, (0, 0, 0), [*goal, 6] + [0] * 8, ROBOT.candidates)
    cost, rates, _ = navigation.CostToGo(radius=0.11)(grid, pose, track)
    values = navigation.ValueSteps(final=0.6)(cost, rates, pose, track, steps)
    return ROBOT.candidates[np.argmax(values)]


def test_it_turns_round_for_a_route_that_begins_behind_it():
    grid = np.ones((SIDE, SIDE))
    grid[np.ix_(abs(AXIS - 0.5) < 0.1, abs(AXIS) < 0.5)] = -1
    grid[np.ix_(abs(AXIS) < 0.6, abs(abs(AXIS) - 0.5) < 0.1)] = -1
    assert abs(best_step(grid, (1.2, 0))[2]) == pytest.approx(ROBOT.max_radians)


def test_it_heads_for_a_far_goal_that_seems_to_lie_behind_a_wall():
    grid = np.ones((SIDE, SIDE))
    grid[AXIS > 1.7] = 0
    grid[np.ix_(abs(AXIS - 1.65) < 0.07, AXIS < 1.4)] = -1
    assert best_step(grid, (2.4, 0)) == pytest.approx((0.3, 0, 0))


def tracked(belief, distance, claim, free):
    """The goal's distance, the belief and whether it is sure, after a frame with one claim."""
    track = [distance, 0, belief] + [0] * 8
    inputs = batch(track, [claim, (3, 3, -20, -20)], np.full(48, free), [1])
    track, sure, _ = map(np.array, navigation.TrackGoal(**LENS)(*inputs))
    return track[0, 0], track[0, 2], bool(sure[0, 0])


@pytest.mark.parametrize(
    ("belief", "other", "free", "sure"),
    [(6, -9, 0, True), (5, -9, 0, False), (6, 3, 0, False), (6, -9, 1.4, False)],
)
def test_a_target_too_near_to_recognise_counts_if_it_was_certain_and_is_there(
    belief, other, free, sure
):
    assert tracked(belief, 0.42, (0.42, 0, -9, other), free)[2] == sure


def test_only_seen_floor_moves_a_close_goal_back():
    assert tracked(6, 0.5, (0.7, 0, 5, -9), 0)[0] == pytest.approx(0.5)
    assert tracked(6, 0.5, (0.7, 0, 5, -9), 0.6)[0] > 0.6


@pytest.mark.parametrize(
    ("distance", "spun", "aims"), [(1, 0, True), (2, 0, False), (1, -1, False)]
)
def test_it_faces_a_near_goal_before_it_closes_in_unless_the_plan_turns_away(distance, spun, aims):
    track = [0.8 * distance, 0.6 * distance, 6] + [0] * 8
    state = batch([1], [0], (0, 0, 0), track, [0], [9, 24, spun, 0, 0])
    steer = navigation.Steer(stop_distance=0.4, max_turn=ROBOT.max_radians)
    inputs = batch(ROBOT.candidates[:, 0], ROBOT.candidates)
    dx, _, turn = np.array(steer(*inputs, batch(*np.zeros((3, 18))), *state)[0])[0]
    assert (dx == 0 and turn > 0.5) == aims


def test_floor_that_was_seen_long_ago_must_be_seen_again():
    move, guard = navigation.MoveMap(), navigation.Guard(radius=0.11, max_step=0.3)
    grid, pose, ahead = batch(np.ones((SIDE, SIDE)), (0, 0, 0), [(0.3, 0, 0)])

    def is_struck_out():
        return bool(guard(grid, pose, *batch((0, 0, 0)), ahead)[1][0, 0])

    for metres in range(1, 12):
        for way in 0.5, -0.5:
            grid, pose = move(grid, pose, *batch((way, 0, 0)))
        assert is_struck_out() == (metres >= 10)
    mapping = navigation.MapFloor(**LENS, radius=0.11)
    grid = mapping(grid, pose, *batch(np.full(48, 1.4), [0]))
    assert is_struck_out()
    for yaw in np.linspace(-1.5, 1.5, 7):
        grid = mapping(grid, *batch((0, 0, yaw), np.full(48, 1.4), [1]))
    assert not is_struck_out()
