"""How each model is trained. Every `train_` function returns the model and its history."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import keras
import numpy as np
from keras.callbacks import History

from futreg_keras.data.labels import cost
from futreg_keras.layers.losses import choice_loss, minimise, pixel_error
from futreg_keras.models.blocks import frame_input, target_input
from futreg_keras.models.geometric import geometric_regressor, geometric_trainer
from futreg_keras.models.regressors import autoencoder, future_regressor, state_trainer
from futreg_keras.models.scorers import (
    joint_trainer,
    policy_network,
    state_value,
    value_cnn,
    value_of_futures,
)
from futreg_keras.policy import Policy
from futreg_keras.study.training import Schedule, on_all_devices

if TYPE_CHECKING:
    from futreg_keras.study.study import Study


def train_geometric_regressor(
    study: Study, build: Callable[[], keras.Model] | None = None
) -> tuple[keras.Model, History]:
    """With what is known of the robot's camera, unless `build` makes the regressor."""
    robot, view = study.robot, None
    if robot.field_of_view:  # The central square of a wide frame sees less.
        spread = np.tan(np.radians(robot.field_of_view) / 2) / max(robot.aspect, 1)
        view = float(2 * np.degrees(np.arctan(spread)))
    camera = (view, robot.camera_pitch, robot.camera_height, robot.camera_ahead or 0.0)
    keras.utils.set_random_seed(study.seed)
    regressor = build() if build else geometric_regressor(*camera, study.frame_size)
    trainer = geometric_trainer(regressor)
    train, validation = study.transitions(trainer, batch_size=16, augment=True)
    schedule = Schedule(study.profile.geometric_updates, rate=2e-3)
    losses = {"future": pixel_error, "past_error": minimise, "prior": minimise}
    weights = {"future": 1, "past_error": 1, "prior": 0.01}
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), losses, weights, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return regressor, history


# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def train_autoencoder(study: Study) -> tuple[keras.Model, History]:
    keras.utils.set_random_seed(study.seed)
    coder = autoencoder(study.spec)
    train, validation = study.noisy_frames(coder, batch_size=32)
    schedule = Schedule(study.profile.autoencoder_updates, rate=3e-3)
    with on_all_devices(coder) as model:
        model.compile(schedule.adam(), {"reconstruction": pixel_error}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return coder, history


def train_scene_regressor(
    study: Study, dynamics: Callable, loss: Callable
) -> tuple[keras.Model, History]:
    coder = study.load("autoencoder")
    keras.utils.set_random_seed(study.seed)
    regressor = future_regressor(coder, dynamics, study.spec)
    trainer = keras.Model(regressor.input, {"future": regressor.output})
    train, validation = study.transitions(trainer, batch_size=32)
    schedule = Schedule(study.profile.regressor_updates, rate=2e-3)
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), {"future": loss}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return regressor, history


def train_state_regressor(study: Study, dynamics: Callable) -> tuple[keras.Model, History]:
    coder = study.load("autoencoder")
    keras.utils.set_random_seed(study.seed)
    regressor = future_regressor(coder, dynamics, study.spec)
    trainer = state_trainer(regressor, study.spec)
    train, validation = study.transitions(trainer, batch_size=32)
    schedule = Schedule(study.profile.regressor_updates, rate=2e-3)
    coder.trainable = False
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), {"state_error": minimise}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    coder.trainable = True
    return regressor, history


def train_baseline(study: Study, build: Callable, rate: float = 1e-3) -> tuple[Policy, History]:
    keras.utils.set_random_seed(study.seed)
    scorer = build(study.spec)
    train, validation = study.decisions(scorer, batch_size=32, cost=cost)
    schedule = Schedule(study.profile.decision_updates, rate)
    losses = {"action": "mae"} if "action" in scorer.output else {"values": choice_loss}
    weights = {"action": 10} if "action" in scorer.output else None
    with on_all_devices(scorer) as model:
        model.compile(schedule.adam(), losses, weights, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return Policy(policy_network(scorer, study.spec), study.targets, robot=study.robot), history


def train_value(study: Study) -> tuple[keras.Model, History]:
    keras.utils.set_random_seed(study.seed)
    value = value_cnn(study.spec)
    inputs = {"frame": frame_input(study.frame_size), "target": target_input()}
    trainer = keras.Model(inputs, {"value_now": value([inputs["frame"], inputs["target"]])})
    train, validation = study.decisions(trainer, batch_size=32, cost=cost)
    schedule = Schedule(study.profile.decision_updates, rate=2e-3)
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), {"value_now": "mae"}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return value, history


COMPARED = 4  # candidates for each example


def train_together(
    study: Study, regressor: keras.Model, value: keras.Model, own_losses: dict, rate: float
) -> tuple[Policy, History]:
    trainer = joint_trainer(regressor, value, study.spec, COMPARED)
    train, validation = study.decisions(trainer, batch_size=16, cost=cost, compared=COMPARED)
    schedule = Schedule(study.profile.joint_updates, rate)
    losses = own_losses | {"values": choice_loss, "value_now": "mae"}
    weights = {name: 10 if name in ("future", "reconstruction") else 1 for name in losses}
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), losses, weights, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    network = policy_network(value_of_futures(regressor, value, study.spec), study.spec)
    return Policy(network, study.targets, regressor, study.robot), history


def train_scene_policy(
    study: Study, regressor_name: str, loss: Callable, rate: float = 1e-3
) -> tuple[Policy, History]:
    regressor, value = study.load(regressor_name), study.load("value")
    keras.utils.set_random_seed(study.seed)
    return train_together(study, regressor, value, {"future": loss}, rate)


def train_state_policy(
    study: Study, regressor_name: str, rate: float = 1e-3
) -> tuple[Policy, History]:
    regressor = study.load(regressor_name)
    keras.utils.set_random_seed(study.seed)
    value = state_value(regressor.get_layer("encoder").output_shape[1:], study.spec)
    own_losses = {"reconstruction": pixel_error, "state_error": minimise}
    return train_together(study, regressor, value, own_losses, rate)
