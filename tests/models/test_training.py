"""A fit learns from the right batches, however many steps it runs at once."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from futreg_keras import recipes
from futreg_keras.body import IDEAL
from futreg_keras.data.batches import decisions, goals, pipeline, transitions
from futreg_keras.data.labels import cost, make_examples
from futreg_keras.data.pairs import make_pairs
from futreg_keras.data.run import Run
from futreg_keras.layers import losses
from futreg_keras.models import scorers
from futreg_keras.poses import arc, compose
from futreg_keras.sim import TARGETS
from futreg_keras.sim.recorder import demonstration_path
from futreg_keras.sim.scene import Scene
from futreg_keras.training.fitting import HAS_BFLOAT16, FusedAdam, Schedule, on_all_devices


def fit(draw, updates, **options):
    frame = keras.Input((1,), name="frame")
    echo = keras.Model({"frame": frame}, {"echo": frame + 0 * keras.layers.Dense(1)(frame)})
    schedule = Schedule(updates, 1e-3)
    with on_all_devices(echo) as model:
        model.compile(schedule.adam(), {"echo": losses.minimise}, **schedule.for_compile)
        return model.fit(pipeline(draw, echo, seed=3), **options, **schedule.for_fit).history


@pytest.mark.parametrize("updates", [3, 41, 400, 440, 500])
def test_each_batch_is_used_once_and_in_order(updates):
    def draw(rng):
        return {"frame": rng.random((2, 1), np.float32)}, {}

    curve = fit(draw, updates)
    drawn = [draw(np.random.default_rng([3, number]))[0]["frame"] for number in range(updates)]
    assert curve["updates"][-1] == updates
    assert curve["loss"] == pytest.approx(np.reshape(drawn, (len(curve["loss"]), -1)).mean(1), 1e-4)


def test_a_users_callbacks_run_beside_the_schedule(tmp_path):
    board, table = (
        keras.callbacks.TensorBoard(tmp_path),
        keras.callbacks.CSVLogger(tmp_path / "log"),
    )
    best = keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", "loss")
    curve = fit(lambda rng: ({"frame": np.float32([[1]])}, {}), 4, callbacks=[board, table, best])
    assert curve["updates"] == [1, 2, 3, 4]
    assert len((tmp_path / "log").read_text().splitlines()) == 5
    assert [*tmp_path.glob("train/events.*")] and (tmp_path / "best.keras").exists()


def test_a_fit_that_diverges_stops():
    with pytest.raises(FloatingPointError, match="diverged"):
        fit(lambda rng: ({"frame": np.float32([[np.nan]])}, {}), 2)


def test_the_fused_optimiser_learns_what_keras_adam_does():
    rng, learned = np.random.default_rng(0), []
    names, wanted = rng.permutation(np.arange(40) % 5), rng.normal(size=(40, 2))
    for kind in keras.optimizers.Adam, FusedAdam:
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.Embedding(5, 3), keras.layers.Dense(2)])
        model.compile(kind.from_config(Schedule(20, 0.1).adam().get_config()), "mse")
        model.fit(names, wanted, batch_size=2, shuffle=False, verbose=0)
        learned.append(np.concatenate([weight.ravel() for weight in model.get_weights()]))
    np.testing.assert_allclose(*learned, atol=1e-4)


def test_the_losses_are_the_usual_ones():
    actual, predicted = np.random.default_rng(0).random((2, 5, 8, 6, 3), np.float32)
    expected = np.abs(actual - predicted).mean((1, 2, 3))
    assert np.array(losses.pixel_error(actual, predicted)) == pytest.approx(expected)
    costs, values = actual[:, 0, :, 0], predicted[:, 0, :, 0]
    expected = keras.losses.categorical_crossentropy(keras.ops.softmax(-20 * costs), values, True)
    assert np.array(losses.choice_loss(costs, values)) == pytest.approx(np.array(expected), 1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_compared_candidates_differ_and_hold_the_cheapest(study, seed):
    examples, candidates = study.examples(study.train), study.robot.candidates
    vars(examples)["goal_odds"] = examples.odds  # so that both draw the same frames
    (_, every), (inputs, few) = (
        decisions(examples, 16, np.random.default_rng(seed), cost, candidates, compared)
        for compared in (None, 4)
    )
    assert few["values"].min(1) == pytest.approx(every["values"].min(1))
    assert all(len(np.unique(row, axis=0)) == 4 for row in inputs["candidates"])


@pytest.mark.parametrize("seed", range(3))
def test_a_mirrored_frame_has_mirrored_labels(seed):
    """The robot always turns left, and the left half of each frame is white."""
    frames = np.zeros((40, 4, 4, 3), np.uint8)
    frames[:, :, :2] = 255
    turns = np.arange(40) * 0.05
    run, rng = Run(frames, arc(2 * np.sin(turns / 2), turns)), np.random.default_rng(seed)
    inputs, labels = transitions(make_pairs([run], IDEAL), 16, rng)
    white = inputs["frame"][:, 0, 0, 0] > 0
    assert white.sum() == 8 and (labels["future"] == inputs["frame"]).all()
    assert ((inputs["action"][:, 1:] > 0) == white[:, None]).all()
    examples = make_examples({"door": [run]}, IDEAL)
    inputs, labels = decisions(examples, 16, rng, cost, IDEAL.candidates)
    sign = np.where(inputs["frame"][:, 0, 0, 0] > 0, 1, -1)
    assert (sign * labels["action"][:, 2] >= 0).all()
    assert (sign * IDEAL.candidates[labels["values"].argmin(1), 2] >= 0).all()
    values = goals(examples, 64, rng, lambda left, _: left[:, :1])[1]["value"]
    assert np.isin(-values, np.float32(examples.goals[:, 0])).all()


def test_following_the_labels_goes_round_a_box_as_the_expert_did():
    """The straight way to each waypoint of a detour keeps the robot clear of the box."""
    gaps = []
    for target in TARGETS:
        scene, poses = demonstration_path(target, 2, seed=0)
        poses, box = np.array(poses), Scene(scene.room, (scene.find("box"),))
        run = Run(np.zeros((len(poses), 1, 1, 3), np.uint8), poses)
        waypoints = compose(poses, make_examples({target: [run]}, IDEAL).waypoints)
        ways = np.linspace(poses[:, :2], waypoints[:, :2], 20)
        gaps.append(box.clearance(ways).min() - IDEAL.radius)
    assert min(gaps) > 0


def test_a_rate_that_is_far_too_high_does_not_leave_q_blind(study):
    study.profile = replace(study.profile, decision_updates=200)
    policy, _ = recipes.train_baseline(study, scorers.q_function, rate=0.05)
    examples = study.examples(study.train)
    inputs = {"frame": np.float32(examples.frames[:] / 255), "target": examples.targets}
    values = policy.network(inputs | {"memory": np.zeros((len(examples), 1))})["values"].numpy()
    assert abs(values).max() < 1e4 and np.ptp(values, axis=1).min() > 0.5


def test_only_a_fits_convolutions_are_rounded():
    frame, fine = keras.Input((4, 4, 1)), np.full((1, 4, 4, 1), 1.001, np.float32)
    kinds = (
        keras.layers.Conv2D(1, 1, kernel_initializer="ones"),
        keras.layers.Dense(1, None, True, "ones"),
    )
    both = keras.Model(frame, [layer(frame) for layer in kinds])
    with on_all_devices(both) as model:
        convolved, multiplied = model.predict_on_batch(fine)
    assert (convolved == (1 if HAS_BFLOAT16 else fine)).all() and (multiplied == fine).all()
    assert (both.predict_on_batch(fine)[0] == fine).all()
