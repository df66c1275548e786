"""The written rules, on maps and frames whose right answers are known."""

import numpy as np
import pytest
import tensorflow as tf

from futreg_keras.body import PRESETS
from futreg_keras.data.images import crop_resize
from futreg_keras.navigator import occupancy, parallax, scan, steering, tracking
from futreg_keras.navigator.detection import Cells, ranged_by_floor
from futreg_keras.navigator.guard import Hazards, guard
from futreg_keras.navigator.guarded import central_square
from futreg_keras.navigator.occupancy import CELL, SIDE
from futreg_keras.navigator.planner import WALLED_IN, plan
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import packed, unpacked, zeros
from futreg_keras.pinhole import Camera, centres
from futreg_keras.poses import arc, compose, relative
from futreg_keras.sim.camera import render
from futreg_keras.sim.scene import OFFICE, Scene

AXIS = (np.arange(SIDE) - SIDE // 2) * CELL
ROBOT = PRESETS["turtlebot3"]
BODY, USUAL = Body.of(ROBOT, Camera.of(ROBOT)), Settings()
HOME, STEPS = tf.zeros(3), tf.constant(ROBOT.candidates)


def tensor(values):
    return tf.constant(np.float32(values))


def state(grid=1.0, pose=(0, 0, 0), goal=(0, 0), belief=0, sure=0, action=(0, 0, 0), **progress):
    first = zeros(120, 160)
    made = first._replace(
        floor=np.broadcast_to(grid, (SIDE, SIDE)),
        pose=np.array(pose),
        track=first.track._replace(goal=np.array(goal), belief=belief, sure=sure),
        progress=first.progress._replace(**progress),
        action=np.array(action),
    )
    return tf.nest.map_structure(tensor, made)


def at(grid, x, y):
    return float(grid[abs(AXIS - x).argmin(), abs(AXIS - y).argmin()])


def ranges(metres):
    return tensor(np.broadcast_to(metres, scan.RAYS))


def scanned(grid, metres, yaw=0):
    return occupancy.with_scan(BODY, grid, tensor((0, 0, yaw)), ranges(metres), ranges(metres))


def test_the_state_survives_the_memory_and_ends_with_the_last_step():
    like = zeros(120, 160)
    memory = tf.random.stateless_normal([len(packed(like))], (0, 0))
    np.testing.assert_array_equal(packed(unpacked(memory, like)), memory)
    np.testing.assert_array_equal(unpacked(memory, like).moved, memory[-3:])


@pytest.mark.parametrize("robot", PRESETS.values())
def test_a_point_of_the_floor_is_found_again_in_any_frame(robot):
    camera, rng = Camera.of(robot), np.random.default_rng(0)
    x, y = rng.uniform(0.8, 3, 50), rng.uniform(-0.3, 0.3, 50)
    u, v = camera.project(x, y)
    np.testing.assert_allclose(camera.locate(u, camera.floor_depth(v)), (x, y), atol=1e-9)
    *point, w = camera.matrix @ [u, v, 1 + 0 * u, 1 / camera.floor_depth(v)]
    np.testing.assert_allclose(point / w, (x, y, 0 * x), atol=1e-5)
    action = np.array([0.2, 0.03, 0.2])
    earlier = camera.project(*compose(action, np.c_[x, y, 0 * x])[:, :2].T)
    np.testing.assert_allclose(np.array(camera.before(u, v, action[None]))[:, 0], earlier)


@pytest.mark.parametrize("metres", [0, 0.3])
@pytest.mark.parametrize("slip", [-0.05, 0.04])
def test_the_sweep_corrects_a_turn_and_prefers_the_floor_where_there_is_floor(metres, slip):
    start, step = (0, 0, 0.3), arc(metres, 0.3)
    frames = (render(Scene(OFFICE), pose, ROBOT) / 255 for pose in (start, compose(start, step)))
    key, now = (parallax.brightness(tensor(frame)) for frame in frames)
    odometry, lens = tensor(step - (0, 0, slip)), parallax.Projection.of(BODY.camera)
    errors, turn = parallax.plane_sweep(key, now, odometry, lens)
    assert float(turn) == pytest.approx(slip, abs=0.012)
    if metres:
        assert np.mean(errors[20:, 20:, : len(parallax.LEVELS)], (0, 1)).argmin() == 0


@pytest.mark.parametrize("robot", PRESETS.values())
@pytest.mark.parametrize("wall", [0.1, 0.7, 1.1])
def test_a_scan_ends_at_a_wall_and_not_at_a_speck(robot, wall):
    camera = Camera.of(robot)
    logits = np.tile(centres(30)[:, None] - camera.project(wall + camera.ahead, 0)[1], 40)
    logits[-1, ::3] = -0.002
    found = scan.floor_scan(Body.of(robot, camera), scan.floor_logits(tensor(3000 * logits)))
    assert np.array(found) == pytest.approx(np.full(48, wall * (wall > 0.5)), abs=0.04)


@pytest.mark.parametrize(
    ("underside", "top", "stops"), [(0.17, 0.19, 1), (0.4, 0.19, 0), (0.4, 1.8, 1)]
)
def test_an_overhang_stops_only_a_robot_that_is_too_tall_for_it(underside, top, stops):
    logits, row = np.full((30, 40), -9.0), 15 - (underside - 0.15) * 20 / BODY.camera.spread
    logits[int(row)] = 9
    found = scan.overhead_scan(
        BODY._replace(top=top), tensor(logits), tf.zeros((30, 40)), ranges(2)
    )
    assert np.all(abs(found - 1) < 0.06) if stops else np.all(found > 100)


def test_a_table_top_is_not_forgotten_once_it_is_above_the_frame():
    tall, grid = BODY._replace(top=1.8), tf.zeros((SIDE, SIDE))
    grid = occupancy.with_overhangs(tall, grid, HOME, ranges(0.8), True)
    for body, remembered in (tall, True), (BODY, False):
        later = grid
        for _ in range(8):
            later = occupancy.with_overhangs(body, later, HOME, ranges(1000), True)
        assert (at(later, 0.96, 0) < -0.2) == remembered


def test_a_step_down_is_fenced_off_far_beyond_the_frame_and_for_good():
    logits = np.where(BODY.camera.floor_depth(centres(30)) > 0.6, 9.0, -9.0)[:, None].repeat(40, 1)
    errors = np.zeros((30, 40, parallax.CHANNELS))
    assert scan.step_down(BODY, tensor(logits), tensor(errors))[0] == 0  # It moves as floor would.
    errors[..., 16] = -2
    evidence, edge = scan.step_down(BODY, tensor(logits), tensor(errors))
    assert np.array(edge) == pytest.approx((0.7, 0), abs=0.06)
    assert evidence > 0.1 and scan.step_down(BODY, tensor(0 * logits - 9), tensor(errors))[0] == 0
    grid = occupancy.with_step_down(BODY, tf.zeros((SIDE, SIDE)), HOME, edge)
    for _ in range(8):
        grid = occupancy.with_overhangs(BODY, grid, HOME, ranges(1000), True)
    assert max(at(grid, 0.66, y) for y in (-3, 0, 3)) < -1 and at(grid, 0.3, 0) == 0


@pytest.mark.parametrize("seed", range(8))
def test_the_guard_allows_no_step_that_nears_an_unseen_or_blocked_cell(seed):
    rng, steps = np.random.default_rng(seed), ROBOT.candidates
    grid = rng.choice([1.0, 0.0, -1.0], (SIDE, SIDE), p=[0.98, 0.01, 0.01])
    pose = np.r_[rng.uniform(-0.02, 0.02, 2), rng.uniform(-3, 3)]
    hazards = guard(BODY, USUAL, state(grid, pose), STEPS)
    struck_out = np.array(hazards.obstacle | hazards.unseen)
    cells = relative(pose, np.c_[AXIS[np.argwhere(grid <= 0)], np.zeros((grid <= 0).sum())])[:, :2]
    for step, struck in zip(steps, struck_out, strict=True):
        gaps = np.linalg.norm(cells - np.linspace((0, 0), step[:2], 60)[:, None], axis=-1)
        gap = gaps.min(0)[gaps.min(0) < gaps[0] - 0.01].min(initial=1)
        assert struck if gap < 0.16 else not struck or gaps.min() < 0.18
    assert not struck_out[:4].any()  # It may always turn on the spot.


@pytest.mark.parametrize(
    ("sure", "half_width", "allowed"), [(0, 0, 0.1), (1, 0.2, 0.15), (1, 0, 0)]
)
def test_the_guard_keeps_a_targets_own_margin_from_it(sure, half_width, allowed):
    grid, steps = np.ones((SIDE, SIDE)), np.outer([0.05, 0.1, 0.15, 0.2], (1, 0, 0))
    grid[abs(AXIS - 0.3) < 0.01] = -1
    near, far = (
        state(grid, goal=(x, 0), sure=sure)._replace(half_width=half_width) for x in (0.45, 1.5)
    )
    blocked = np.array(guard(BODY, USUAL, near, tensor(steps)).obstacle)
    assert steps[~blocked, 0].max(initial=0) == allowed
    assert np.array(guard(BODY, USUAL, far, tensor(steps)).obstacle).tolist() == [0, 0, 1, 1]


def test_only_what_is_in_view_becomes_floor():
    seen = scanned(tf.zeros((SIDE, SIDE)), 0.93)
    assert [np.sign(at(seen, x, 0)) for x in (-0.5, 0.3, 0.8, 1.1, 1.5)] == [0, 1, 1, -1, 0]
    assert not at(seen, 0.5, 0.6)


@pytest.mark.parametrize(("surely", "heads_for_it"), [(1.0, False), (2.4, True)])
def test_it_drives_up_to_what_may_be_only_a_shadow(surely, heads_for_it):
    grid = tf.ones((SIDE, SIDE))
    for _ in range(6):
        grid = occupancy.with_scan(BODY, grid, HOME, ranges(1.0), ranges(surely))
    assert at(grid, 1.14, 0) < 0 and (best_step(grid, (2, 0))[2] == 0) == heads_for_it


@pytest.mark.parametrize(("covered", "stops"), [(48, True), (10, True), (3, False)])
def test_what_steps_in_below_the_frame_blocks_even_the_shortest_step(covered, stops):
    surely = ranges(np.where(np.arange(48) < covered, 0, 2))
    grid = occupancy.with_newcomer(BODY, tf.ones((SIDE, SIDE)), HOME, surely)
    assert np.array(guard(BODY, USUAL, state(grid), 0.2 * STEPS).obstacle)[4:].all() == stops


def test_an_obstacle_stays_in_its_place_however_the_robot_moves():
    rng, grid, pose = np.random.default_rng(0), np.zeros((SIDE, SIDE), "float32"), np.zeros(3)
    grid[105, 97] = -1
    for action in rng.uniform(-0.1, 0.1, (20, 3)) * (1, 1, 5):
        before, pose = pose, compose(pose, action)
        grid = np.array(occupancy.scrolled(grid, tensor(before), tensor(pose)))
    assert grid.sum() == -1
    place = AXIS[np.argwhere(grid == -1)[0]] + CELL * np.round(pose[:2] / CELL)
    assert place == pytest.approx(AXIS[[105, 97]], abs=1e-5)


def test_floor_that_was_seen_long_ago_must_be_seen_again():
    grid = tf.ones((SIDE, SIDE))
    for metres in range(1, 12):
        grid = occupancy.faded(grid, USUAL.fade)
        assert bool(guard(BODY, USUAL, state(grid), STEPS).unseen[14]) == (metres >= 10)
    for yaw in np.linspace(-1.5, 1.5, 7):
        grid = scanned(grid, 1.4, yaw)
    assert not guard(BODY, USUAL, state(grid), STEPS).unseen[14]


def planned(grid, goal):
    return plan(BODY, USUAL, state(grid, goal=goal, belief=6), STEPS)


def best_step(grid, goal):
    return ROBOT.candidates[np.argmax(planned(grid, goal).values)]


@pytest.mark.parametrize("side", [-1, 1])
def test_the_best_step_leads_round_a_wall_by_its_open_end(side):
    grid = np.ones((SIDE, SIDE))
    grid[np.ix_(abs(AXIS - 0.7) < 0.1, side * AXIS < 0.3)] = -1
    assert side * best_step(grid, (1.6, 0))[2] > 0.3


def test_it_turns_round_for_a_route_that_begins_behind_it():
    grid = np.ones((SIDE, SIDE))
    grid[np.ix_(abs(AXIS - 0.5) < 0.1, abs(AXIS) < 0.5)] = -1
    grid[np.ix_(abs(AXIS) < 0.6, abs(abs(AXIS) - 0.5) < 0.1)] = -1
    assert abs(best_step(grid, (1.2, 0))[2]) == pytest.approx(ROBOT.max_radians)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_winding_way_of_thirty_metres_is_found_and_a_closed_one_is_not(side):
    grid = np.ones((SIDE, SIDE))
    for number, x in enumerate((0.6, 1.8, 3.0)):
        grid[np.ix_(abs(AXIS - x) < 0.1, side * (-1) ** number * AXIS < 4.5)] = -1
    assert 25 < planned(grid, (5.5, 0)).remaining < 45
    assert side * best_step(grid, (5.5, 0))[2] > 0.3
    grid[abs(AXIS - 0.6) < 0.1] = -1
    assert planned(grid, (5.5, 0)).remaining > WALLED_IN


def test_it_heads_for_a_far_goal_that_seems_to_lie_behind_a_wall():
    grid = np.ones((SIDE, SIDE))
    grid[AXIS > 1.7] = 0
    grid[np.ix_(abs(AXIS - 1.65) < 0.07, AXIS < 1.4)] = -1
    assert best_step(grid, (2.4, 0)) == pytest.approx((0.3, 0, 0))


@pytest.mark.parametrize("shape", [(120, 160), (128, 128), (128, 96)])
def test_the_central_square_is_the_one_that_the_papers_models_were_trained_on(shape):
    frame = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    assert abs(np.array(central_square(tensor(frame), 64)) - crop_resize(frame, 64)).max() < 1.5


@pytest.mark.parametrize("spins", [0, 10, 10_000])
@pytest.mark.parametrize("obstacle", [True, False])
def test_no_amount_of_waiting_makes_it_take_a_step_that_is_struck_out(spins, obstacle):
    moves = STEPS[:, 0] > 0
    hazards = Hazards(moves & obstacle, moves & (not obstacle), tf.zeros(18))
    stuck = state(action=(0, 0, 0.5), spins=spins, reversals=9)
    action = steering.best_step(BODY, stuck, STEPS, 100 * tensor(moves), hazards)
    assert np.flatnonzero(action).tolist() == [2]


@pytest.mark.parametrize(
    ("distance", "spun", "aims"), [(1, 0, True), (2, 0, False), (1, -1, False)]
)
def test_it_faces_a_near_goal_before_it_closes_in_unless_the_plan_turns_away(distance, spun, aims):
    now = state(goal=(0.8 * distance, 0.6 * distance), belief=6, action=(0, 0, spun))
    assert bool(steering.should_aim(BODY, now, distance)) == aims


def tracked(belief, distance, claim, free, share=1.0):
    """The goal's distance, the belief and whether it is sure, after a frame with one detection."""
    cells = tensor([claim, (3, 3, -20, -20)])
    before, cells = (
        state(goal=(distance, 0), belief=belief),
        Cells(cells[:, :2], *tf.unstack(cells[:, 2:], axis=1)),
    )
    track, _ = tracking.updated(BODY, before.track, cells, ranges(free), share)
    return float(track.goal[0]), float(track.belief), bool(track.sure)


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


@pytest.mark.parametrize("found", [0.55, 0.9])
def test_a_near_target_is_ranged_by_where_the_floor_ends(found):
    cells = Cells(tensor([(found, 0)]), tensor([5]), tensor([-9]))
    ranged = ranged_by_floor(BODY, cells, ranges(0.53), tensor(0.1)).places[0, 0]
    assert float(ranged) == pytest.approx(0.7, abs=0.03)


def test_deciding_more_often_makes_it_neither_surer_nor_less_patient():
    whole, third = (tracked(2, 1.5, (1.5, 0, 3, -9), 1.3, share)[1] for share in (1, 1 / 3))
    assert whole - 2 == pytest.approx(3 * (third - 2))
    asked = state(action=(0.3, 0, 0))._replace(moved=tensor((0.1, 0, 0)))
    share = steering.share_made(BODY, asked)
    progress = steering.counted(asked, STEPS[14], tf.constant(False), share)
    assert float(progress.steps) == pytest.approx(1 / 3, abs=1e-3)
