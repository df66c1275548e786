"""Record the experiments that test the paper's claims fairly, in figures/verdict/.

    python -m scripts.verdict GALLERY [EXPERIMENT ...]

Each experiment writes one file, and is skipped if that is there. All drive the published
trials. What an experiment does not vary is as in the `paper` profile, less its wrong names.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import pandas as pd
from keras import layers, ops

import futreg_keras as fk
from futreg_keras import recipes
from futreg_keras.data.labels import cost
from futreg_keras.layers import ActionMap, SubPixelConv
from futreg_keras.layers.common import Shape
from futreg_keras.layers.losses import choice_loss, pixel_error
from futreg_keras.models.blocks import Spec, action_input, conv
from futreg_keras.models.scorers import policy_network, q_function, scorer_inputs
from futreg_keras.profiles import PAPER
from futreg_keras.sim import read_world
from futreg_keras.sim.world import AnyWorld
from futreg_keras.study.experiments import trials_of
from futreg_keras.study.library import LEARNED, PAPER_MODELS
from futreg_keras.study.training import Schedule, on_all_devices
from scripts.publish import HARDER_TRIALS, SEEDS
from scripts.records import IMITATION, run_missing

# For the conditions that train all five models again.
HALF = replace(
    IMITATION, decision_updates=PAPER.decision_updates // 2, joint_updates=PAPER.joint_updates // 2
)
SCENE_STAGES = ("autoencoder", "conv_regressor", "value", "scene_conv")


def paper_study(seed: int = 0) -> fk.Study:
    return fk.Study(IMITATION, seed=seed, use_saved=False)


def train_on_scene_labels(study: fk.Study, scorer: keras.Model, rate: float) -> None:
    """On the very frames and candidates that a scene model meets in its joint training."""
    train, validation = study.decisions(scorer, 16, cost, recipes.COMPARED)
    schedule = Schedule(study.profile.joint_updates, rate)
    with on_all_devices(scorer) as model:
        model.compile(schedule.adam(), {"values": choice_loss}, **schedule.for_compile)
        model.fit(train, validation_data=validation, **schedule.for_fit)


def as_policy(study: fk.Study, scorer: keras.Model) -> fk.Policy:
    return fk.Policy(policy_network(scorer, study.spec), study.targets, robot=study.robot)


def imitation() -> pd.DataFrame:
    """What the other experiments compare with."""
    parts = []
    for study in map(paper_study, SEEDS):
        for name in LEARNED:
            parts.append(trials_of(study, name))
            parts.append(trials_of(study, name, ["search", "new_room"], trials=HARDER_TRIALS))
    return pd.concat(parts)


def equal_labels() -> pd.DataFrame:
    """Q starts from the value's vision network, so it has every label that a scene model has."""
    parts = []
    for study in map(paper_study, SEEDS):
        keras.utils.set_random_seed(study.seed)
        few = q_function(replace(study.spec, candidates=study.spec.candidates[: recipes.COMPARED]))
        vision = study.load("value").get_layer("vision")
        few.get_layer("vision").set_weights(vision.get_weights())
        train_on_scene_labels(study, few, PAPER.rates["q"])
        scorer = q_function(study.spec)
        scorer.set_weights(few.get_weights())
        parts.append(trials_of(study, "q_equal_labels", policy=as_policy(study, scorer)))
    return pd.concat(parts)


def equal_time() -> pd.DataFrame:
    """Q trains for as long as all four stages of the conv scene model took on this machine."""
    study = paper_study()
    curves = study.curves("q", *SCENE_STAGES)
    allowed = sum(curves[name].seconds.iloc[-1] for name in SCENE_STAGES)
    pace = (curves["q"].updates.diff() / curves["q"].seconds.diff()).median()
    study.profile = replace(IMITATION, decision_updates=round(allowed * pace / 200) * 200)
    policy, history = recipes.train_baseline(study, q_function, PAPER.rates["q"])
    spent = {"seconds": round(history.history["seconds"][-1]), "scene_seconds": round(allowed)}
    trials = trials_of(study, "q_equal_time", policy=policy)
    return trials.assign(updates=study.profile.decision_updates, **spent)


def plain_dynamics(state_shape: Shape, spec: Spec) -> keras.Model:
    """Figure 1b with nothing added. As in the linear dynamics, the map is halved and restored."""
    state, action = keras.Input(state_shape), action_input()
    _, side, channels = state_shape
    action_map = ActionMap(side, side=side, scale=spec.action_scale)(action)
    halved = conv(48, 3, 2)(layers.Concatenate()([state, action_map]))
    moved = conv(48)(conv(48, (3, 7))(halved))  # wide enough for the sharpest turn
    return keras.Model([state, action], SubPixelConv(channels)(moved))


def plain() -> pd.DataFrame:
    study = paper_study()
    regressor, _ = recipes.train_scene_regressor(study, plain_dynamics, pixel_error)
    policy, _ = recipes.train_together(
        study, regressor, study.load("value"), {"future": pixel_error}, PAPER.rates["scene_conv"]
    )
    return trials_of(study, "scene_plain", policy=policy)


def sharp() -> pd.DataFrame:
    """The paper's rule on the frames of the geometric regressor, which stays frozen."""
    study = paper_study()
    regressor, value = study.regressor("geometric"), study.load("value")
    regressor.trainable = False

    def scorer(count: int) -> keras.Model:
        inputs = scorer_inputs(study.spec, count)
        frames, targets = (ops.repeat(inputs[name], count, axis=0) for name in ("frame", "target"))
        futures = regressor({"frame": frames, "action": ops.reshape(inputs["candidates"], (-1, 3))})
        values = value([ops.stop_gradient(futures), targets])
        return keras.Model(inputs, {"values": 5 * ops.reshape(values, (-1, count))})

    train_on_scene_labels(study, scorer(recipes.COMPARED), PAPER.rates["scene_conv"])
    policy = as_policy(study, scorer(len(study.spec.candidates)))
    return trials_of(study, "scene_geometric", policy=policy)


def table2(study: fk.Study) -> pd.DataFrame:
    return pd.concat(trials_of(study, name) for name in PAPER_MODELS)


def few_demonstrations(count: int) -> pd.DataFrame:
    """The first `count` training demonstrations of each target, with the same regressors."""
    study = fk.Study(HALF, use_saved=False)
    expert = {target: runs[:count] for target, runs in study.train.expert.items()}
    study.train = replace(study.train, expert=expert)
    return table2(study).assign(demonstrations=count)


def in_gallery(world: AnyWorld) -> pd.DataFrame:
    return table2(fk.Study(HALF, robot="turtlebot3", world=world, use_saved=False))


def experiments(gallery: AnyWorld) -> dict[str, Callable[[], pd.DataFrame]]:
    made = {one.__name__: one for one in (imitation, equal_labels, equal_time, plain, sharp)}
    made |= {f"demonstrations_{count}": partial(few_demonstrations, count) for count in (4, 8)}
    return made | {"gallery": partial(in_gallery, gallery)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gallery", type=Path, help="the scanned room's folder")
    parser.add_argument("names", nargs="*", help="the experiments; by default all")
    options = parser.parse_args()
    known = experiments(read_world(options.gallery, without=["sugar"]))
    run_missing(known, options.names, fk.runtime.published() / "verdict")
