"""Record the experiments that test the paper's claims fairly, in figures/verdict/.

    python -m scripts.verdict [EXPERIMENT ...]

Each experiment writes one file, and is skipped if that is there. All drive the published trials.
What an experiment does not vary is as in the `paper` profile, with training seed 0.
"""

import sys
from dataclasses import replace
from functools import partial
from unittest import mock

import keras
import pandas as pd
import tensorflow as tf
from keras import layers

import futreg_keras as fk
from futreg_keras.data.labels import cost
from futreg_keras.layers import TargetAttention
from futreg_keras.layers.common import Tensor
from futreg_keras.layers.losses import choice_loss, pixel_error
from futreg_keras.models import scorers
from futreg_keras.models.blocks import Spec, action_input, conv, frame_input
from futreg_keras.models.scorers import policy_network, q_function, value_of_futures
from futreg_keras.recipes import COMPARED, IMAGINED_BATCH, IMAGINED_RATE, train_baseline
from futreg_keras.study.evaluation import image_scores
from futreg_keras.study.experiments import trials_of
from futreg_keras.training.fitting import Schedule, on_all_devices
from scripts.publish import HARDER_TRIALS, SEEDS, TRIALS
from scripts.records import run_missing

IMAGE_WEIGHT = 10  # which brings a frame's L1 to the size of the choice loss


def drive(study: fk.Study, name: str, scorer: keras.Model) -> pd.DataFrame:
    policy = fk.Policy(policy_network(scorer, study.spec), study.targets, robot=study.robot)
    return trials_of(study, name, policy=policy, trials=TRIALS)


def fit(study: fk.Study, trainer: keras.Model, batches: tf.data.Dataset, **more: object) -> None:
    schedule = Schedule(study.profile.imagined_updates, IMAGINED_RATE)
    losses = {"values": choice_loss} | more
    weights = {name: IMAGE_WEIGHT if name in more else 1 for name in losses}
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), losses, weights, **schedule.for_compile)
        model.fit(batches, **schedule.for_fit)


def joint(study: fk.Study) -> pd.DataFrame:
    """The regressor is not frozen: it learns from the value's loss beside its own."""
    regressor, value = study.regressor("conv"), study.load("value")
    keras.utils.set_random_seed(study.seed)
    scorer = value_of_futures(regressor, value, study.spec, COMPARED)
    pair = {"frame": frame_input(study.frame_size, "explored"), "action": action_input()}
    future = {"future": regressor(pair)}
    explored = {"explored": pair["frame"], "action": pair["action"]}
    trainer = keras.Model(scorer.input | explored, scorer.output | future)

    def joined(choice: tuple, step: tuple) -> tuple[dict, dict]:
        inputs = {"explored": step[0]["frame"], "action": step[0]["action"]}
        return choice[0] | inputs, choice[1] | step[1]

    choices = study.decisions(scorer, IMAGINED_BATCH, cost, COMPARED)[0]
    steps = study.transitions(keras.Model(pair, future), IMAGINED_BATCH)[0]
    fit(study, trainer, tf.data.Dataset.zip(choices, steps).map(joined), future=pixel_error)
    ssim = image_scores(regressor.predict_on_batch, study.pairs(study.held_out))["ssim"]
    trials = drive(study, "scene_conv_joint", value_of_futures(regressor, value, study.spec))
    return trials.assign(ssim=round(ssim, 5))


def equal_labels(study: fk.Study) -> pd.DataFrame:
    """Q starts from the value's vision network, and then meets a scene model's very batches."""
    vision = study.load("value").get_layer("vision")
    keras.utils.set_random_seed(study.seed)
    few = q_function(replace(study.spec, candidates=study.spec.candidates[:COMPARED]))
    few.get_layer("vision").set_weights(vision.get_weights())
    fit(study, few, study.decisions(few, IMAGINED_BATCH, cost, COMPARED)[0])
    scorer = q_function(study.spec)
    scorer.set_weights(few.get_weights())
    return drive(study, "q_equal_labels", scorer)


def small_summary(features: Tensor, target: Tensor, spec: Spec) -> Tensor:
    """`summarise` with free queries, and a quarter of the numbers for what else is in the way."""
    found = layers.Dense(64, "elu")(TargetAttention(spec.targets, heads=8)(features, target))
    around = layers.Dense(16, "elu")(layers.Flatten()(conv(8, 4, 4)(features)))
    return layers.Dense(64, "elu")(layers.Concatenate()([found, around]))


def own_network(_: fk.Study) -> pd.DataFrame:
    """Q with the network and the rate that suited it best on trial seed 100. Every seed."""
    parts = []
    for study in (fk.Study(seed=seed, use_saved=False) for seed in SEEDS):
        with mock.patch.object(scorers, "summarise", small_summary):
            policy, _ = train_baseline(study, q_function, rate=4e-3)
        for protocol, count in ("paper", TRIALS), ("clutter", HARDER_TRIALS):
            parts.append(trials_of(study, "q_own_network", [protocol], policy, count))
    return pd.concat(parts)


def cloning_labels(study: fk.Study) -> pd.DataFrame:
    return trials_of(study, "cloning_labels", trials=TRIALS)


if __name__ == "__main__":
    paper = fk.Study(use_saved=False)
    experiments = joint, equal_labels, own_network, cloning_labels
    known = {one.__name__: partial(one, paper) for one in experiments}
    run_missing(known, sys.argv[1:], fk.runtime.published() / "verdict")
