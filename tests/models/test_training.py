"""A fit learns from the right batches, however many steps it runs at once."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from futreg_keras.body import Robot
from futreg_keras.data.batches import decisions, pipeline
from futreg_keras.data.labels import cost
from futreg_keras.layers import losses
from futreg_keras.study.training import HAS_BFLOAT16, FusedAdam, Schedule, on_all_devices


def fit(draw, updates):
    frame = keras.Input((1,), name="frame")
    echo = keras.Model({"frame": frame}, {"echo": frame + 0 * keras.layers.Dense(1)(frame)})
    schedule = Schedule(updates, 1e-3)
    with on_all_devices(echo) as model:
        model.compile(schedule.adam(), {"echo": losses.minimise}, **schedule.for_compile)
        return model.fit(pipeline(draw, echo, seed=3), **schedule.for_fit).history


@pytest.mark.parametrize("updates", [3, 41, 400, 440, 500])
def test_each_batch_is_used_once_and_in_order(updates):
    def draw(rng):
        return {"frame": rng.random((2, 1), np.float32)}, {}

    curve = fit(draw, updates)
    drawn = [draw(np.random.default_rng([3, number]))[0]["frame"] for number in range(updates)]
    assert curve["updates"][-1] == updates
    assert curve["loss"] == pytest.approx(np.reshape(drawn, (len(curve["loss"]), -1)).mean(1), 1e-4)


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
    (_, every), (inputs, few) = (
        decisions(examples, 16, np.random.default_rng(seed), cost, candidates, compared)
        for compared in (None, 4)
    )
    assert few["values"].min(1) == pytest.approx(every["values"].min(1))
    assert all(len(np.unique(row, axis=0)) == 4 for row in inputs["candidates"])


@pytest.mark.parametrize("max_step", [0.1, 0.3, 1.0])
def test_a_wrong_name_is_labelled_with_a_turn_to_the_left_and_nothing_else_changes(study, max_step):
    examples, robot = study.examples(study.train), Robot(max_step=max_step)
    (right, before), (given, after) = (
        decisions(
            examples, 400, np.random.default_rng(0), cost, robot.candidates, wrong_names=share
        )
        for share in (0, 0.5)
    )
    wrong, others = given["target"] != right["target"], 1 - 1 / len(study.targets)
    assert wrong.mean() == pytest.approx(0.5 * others, abs=0.1)
    assert (given["frame"] == right["frame"]).all()
    assert all((after[name] == before[name])[~wrong].all() for name in after)
    best = robot.candidates[after["values"][wrong].argmin(1)]
    np.testing.assert_allclose(best[:, 2], robot.max_radians)
    np.testing.assert_allclose(after["action"][wrong] - (0, 0, robot.max_radians), 0, atol=1e-6)


def test_a_lone_target_has_no_wrong_name(study):
    runs = replace(study.train, expert=dict([next(iter(study.train.expert.items()))]))
    examples, candidates = study.examples(runs), study.robot.candidates
    (_, before), (_, after) = (
        decisions(examples, 32, np.random.default_rng(0), cost, candidates, wrong_names=share)
        for share in (0, 1)
    )
    np.testing.assert_equal(after, before)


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
