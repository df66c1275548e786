import keras
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from futreg_keras import layers
from futreg_keras.body import IDEAL
from futreg_keras.data.images import crop_resize
from futreg_keras.policy.formats.version_1.camera import GroundCamera
from futreg_keras.policy.formats.version_1.memory import HEADER, Navigate, Remember
from futreg_keras.policy.formats.version_1.planner import Plan
from futreg_keras.policy.formats.version_1.routing import RowFilter
from futreg_keras.policy.formats.version_1.sightings import Sightings
from futreg_keras.poses import compose, relative
from futreg_keras.sim.camera import render
from futreg_keras.sim.scene import OFFICE, Scene

CANDIDATES = IDEAL.candidates
ACTIONS = CANDIDATES.tolist()
TARGET = ()
CASES = {
    "subpixel": (lambda: layers.SubPixelConv(3, 4), [(4, 4, 5)], {}),
    "vector": (lambda: layers.ActionMap(6, scale=(1, 2, 3), units=5), [(3,)], {}),
    "map": (lambda: layers.ActionMap(6, side=4), [(3,)], {}),
    "candidates": (lambda: layers.Candidates(ACTIONS), [(1,)], {}),
    "best": (layers.BestAction, [(5,), (5, 3)], {}),
    "rows": (RowFilter, [(4, 4, 5), (4, 4, 4)], {}),
    "attention": (lambda: layers.TargetAttention(2, 3, 1.0, 2.0), [(4, 4, 5), TARGET], {}),
    "contrast": (lambda: layers.TargetAttention(2, contrast=True), [(4, 4, 5), TARGET], {}),
    "coordinates": (layers.Coordinates, [(4, 6, 2)], {}),
    "move": (layers.MoveAndPaint, [(8, 8, 3), (4, 4, 2), (4, 4, 1), (4, 4, 3)], {}),
    "sightings": (lambda: Sightings(2), [(4, 4, 5)], {}),
    "warp": (
        lambda: GroundCamera(60, height=0.2, ahead=0.1),
        [(8, 8, 3), (8, 8, 1), (3,)],
        {"operation": "forward"},
    ),
    "obstacles": (GroundCamera, [(8, 8, 1)], {"operation": "obstacles"}),
    "remember": (Remember, [(HEADER + 8,), (6, 4), TARGET, (2, 2)], {}),
    "plan": (lambda: Plan(ACTIONS, 2), [(HEADER + 8,)], {}),
    "navigate": (lambda: Navigate(0.4), [(HEADER + 8,), (5,), (5, 3)], {}),
}


@pytest.mark.parametrize("case", CASES)
def test_layer_runs_eagerly_and_symbolically_saves_and_fits(case, tmp_path):
    make, shapes, options = CASES[case]
    rng, layer = np.random.default_rng(0), make()
    types = ["float32" if shape else "int32" for shape in shapes]
    data = [rng.random((3, *shape)).astype(kind) for shape, kind in zip(shapes, types, strict=True)]
    inputs = [keras.Input(shape, dtype=kind) for shape, kind in zip(shapes, types, strict=True)]
    model = keras.Model(inputs, keras.tree.flatten(layer(*inputs, **options))[0])
    eager = keras.tree.flatten(layer(*data, **options))[0].numpy()
    assert eager.shape[1:] == model.output.shape[1:] and np.isfinite(eager).all()

    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(reloaded.predict_on_batch(data), eager, atol=1e-5)
    if model.trainable_weights and case != "obstacles":
        before = model.get_weights()
        model.compile("sgd", "mse")
        model.fit(data, eager + 1, verbose=0)
        assert any((a != b).any() for a, b in zip(before, model.get_weights(), strict=True))


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match="scale=0"):
        layers.SubPixelConv(3, 0)
    with pytest.raises(ValueError, match="field_of_view.*1.2"):
        GroundCamera(field_of_view=1.2)


@pytest.mark.parametrize("seed", range(5))
def test_pixels_come_from_along_the_flow_and_what_was_not_seen_is_paint(seed):
    rng = np.random.default_rng(seed)
    source, flow = rng.random((3, 16, 16, 2), np.float32), rng.uniform(-6, 6, (3, 2))
    ones = np.ones((3, 4, 4, 1), np.float32)
    maps = ones * np.float32(flow / 16)[:, None, None], ones, ones * np.float32([7, 9])
    for moved, image, (right, down) in zip(
        layers.MoveAndPaint()(source, *maps).numpy(), source, flow, strict=True
    ):
        y, x = np.mgrid[:16, :16] + np.reshape([down, right], (2, 1, 1))
        outside = np.maximum(abs(x - 7.5), abs(y - 7.5)) - 7.5
        expected = np.stack([map_coordinates(one, [y, x], order=1) for one in image.T.mT], -1)
        np.testing.assert_allclose(moved[outside <= 0], expected[outside <= 0], atol=1e-4)
        assert (moved[outside > 2] == (7, 9)).all()


def test_with_contrast_no_feature_answers_to_every_name():
    layer, features = layers.TargetAttention(3, 1, contrast=True), np.ones((3, 2, 2, 1), "f")
    layer.build(features.shape)
    layer.queries.assign(np.reshape([20, 20, 29], (3, 1, 1)))
    assert (layer(features, np.arange(3))[:, 3].numpy() > 0.5).tolist() == [False, False, True]


def office_camera(ahead=0.0):
    camera = GroundCamera(90, 12, 0.4, ahead)
    camera.build(None)
    assert camera.calibration() == pytest.approx({"field_of_view": 90, "pitch": 12, "height": 0.4})
    return camera


@pytest.mark.parametrize(
    ("action", "rows"), [((0, 0, 0.4), slice(None)), ((0.25, 0.1, -0.2), slice(36, None))]
)
def test_the_warp_agrees_with_the_renderer(action, rows):
    """A turn needs no depth, and neither does the bare floor."""
    start = (0, 0, 2.5)
    now, later = (
        np.float32(crop_resize(render(Scene(OFFICE), pose), 64)[None] / 255)
        for pose in (start, compose(start, action))
    )
    flat, action = np.zeros((1, 64, 64, 1), np.float32), np.float32([action])
    for source, truth, operation in (now, later, "forward"), (later, now, "backward"):
        warped = office_camera()(source, flat, action, operation=operation).numpy()
        seen = warped[0, rows, :, 3] > 0
        error, copied = (abs(x[..., :3] - truth)[0, rows][seen].mean() for x in (warped, source))
        assert error < 0.35 * copied


def test_a_camera_ahead_of_the_centre_swings_as_the_robot_turns():
    frame = np.random.default_rng(0).random((1, 64, 64, 3), np.float32)
    flat, turn = np.zeros((1, 64, 64, 1), np.float32), (0, 0, 0.4)
    swing = relative((0.2, 0, 0), compose(turn, (0.2, 0, 0)))
    ahead, centred = (
        office_camera(metres)(frame, flat, np.float32([action]), operation="backward")
        for metres, action in ((0.2, turn), (0, swing))
    )
    np.testing.assert_allclose(ahead[..., :3], centred[..., :3], atol=1e-3)


def test_a_wall_becomes_obstacles_at_its_distance_and_a_bare_floor_none():
    camera, flat = office_camera(), np.zeros((1, 64, 64, 1), np.float32)
    assert not camera(flat, operation="obstacles").numpy().any()
    rows = ((np.arange(64) + 0.5) / 32 - 1)[None, :, None, None]
    wall = (np.cos(np.radians(12)) - rows * np.sin(np.radians(12))) / 0.8
    parallax = np.float32(np.maximum(wall - np.maximum(camera(flat, operation="floor"), 0), 0))
    points = camera(parallax, operation="obstacles").numpy()[0]
    np.testing.assert_allclose(points[:, 0], 0.8, atol=0.01)
    assert points[0, 1] > 0.6 and points[-1, 1] < -0.6


def memory(goal=(0, 0), belief=0, spun=0, obstacles=((0, 0),)):
    return np.float32([[*goal, belief, 0, spun, *np.ravel(obstacles)]])


def navigate(state, values):
    action, state = Navigate(0.4)(state, np.float32(values).reshape(1, -1), CANDIDATES[None])
    return action.numpy()[0], state.numpy()


def test_the_search_glances_left_then_sweeps_right():
    state, turns = memory(), []
    for _ in range(13):
        action, state = navigate(state, np.zeros(18))
        turns.append(round(np.degrees(action[2])))
    assert turns == [30] + [-30] * 12


def test_the_memory_moves_with_the_action_and_empty_slots_stay_empty():
    action, state = navigate(memory((2, 1), 1, obstacles=[(1, -1), (0, 0)]), np.arange(18))
    np.testing.assert_allclose(action, CANDIDATES[-1])
    np.testing.assert_allclose(state[0, :2], relative(action, (2, 1, 0))[:2], atol=1e-5)
    np.testing.assert_allclose(
        state[0, HEADER:], [*relative(action, (1, -1, 0))[:2], 0, 0], atol=1e-5
    )


def test_it_stops_at_a_believed_goal_only_and_never_undoes_a_turn():
    assert not navigate(memory((0.42, 0), 1), np.arange(18))[0].any()
    assert navigate(memory((0.42, 0), 0.3), np.arange(18))[0].any()
    assert navigate(memory((0.6, 0), 1), np.arange(18))[0][0] < 0.2
    assert navigate(memory((2, 0), 1, spun=0.5), -np.arange(18))[0][2] > 0


def test_the_plan_goes_straight_unless_something_is_in_the_way():
    def best(obstacles):
        return CANDIDATES[np.argmax(Plan(ACTIONS)(memory((3, 0), 1, obstacles=obstacles)))]

    np.testing.assert_allclose(best([(0, 0)]), (0.3, 0, 0))
    assert best([(0.7, y) for y in (-0.05, 0.1, 0.25)])[2] < 0
    assert best([(0.7, y) for y in (0.05, -0.1, -0.25)])[2] > 0


def test_a_sighting_of_the_named_target_becomes_the_goal():
    sightings = np.float32([[[0.5, np.log(2), 12, 0], [-0.5, 0, 0, 0]]])
    found, missed = (Remember()(memory(), sightings, np.int32([t]))[0] for t in (0, 1))
    np.testing.assert_allclose(found[:3], (2 * np.cos(0.5), 2 * np.sin(0.5), 1), atol=0.01)
    assert not missed.numpy().any()
