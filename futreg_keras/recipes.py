"""How each model is trained. Every `train_` function returns the model and its history."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import keras
from keras.callbacks import History

from futreg_keras.body import Robot
from futreg_keras.data.labels import cost
from futreg_keras.layers.losses import choice_loss, minimise, pixel_error
from futreg_keras.models.blocks import Spec, action_input, frame_input, parts, target_input
from futreg_keras.models.regressors import (
    autoencoder,
    scene_regressor,
    state_regressor,
    state_trainer,
)
from futreg_keras.models.scorers import (
    policy_network,
    state_value,
    value_cnn,
    value_of_futures,
)
from futreg_keras.policy import Policy
from futreg_keras.profiles import Profile
from futreg_keras.training.fitting import Schedule, frozen, on_all_devices


class Study(Protocol):
    """What training needs of an `fk.Study`: its settings, its batches and its earlier models."""

    profile: Profile
    seed: int
    frame_size: int
    robot: Robot
    targets: tuple[str, ...]

    @property
    def spec(self) -> Spec: ...
    def noisy_frames(self, model: keras.Model, batch_size: int) -> Any: ...
    def transitions(self, model: keras.Model, batch_size: int) -> Any: ...
    def goals(self, model: keras.Model, batch_size: int, cost: Any) -> Any: ...
    def decisions(self, model: Any, batch_size: int, cost: Any, compared: Any = None) -> Any: ...
    def load(self, name: str) -> Any: ...


# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def train_autoencoder(study: Study) -> tuple[keras.Model, History]:
    keras.utils.set_random_seed(study.seed)
    coder = autoencoder(study.spec)
    train, validation = study.noisy_frames(coder, batch_size=16)
    schedule = Schedule(study.profile.autoencoder_updates, rate=4e-3)
    with on_all_devices(coder) as model:
        model.compile(schedule.adam(), {"reconstruction": pixel_error}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return coder, history


def train_regressor(
    study: Study, regressor: keras.Model, loss: Callable = pixel_error
) -> tuple[keras.Model, History]:
    inputs = {"frame": frame_input(study.frame_size), "action": action_input()}
    trainer = keras.Model(inputs, {"future": regressor(inputs)})
    train, validation = study.transitions(trainer, batch_size=8)
    schedule = Schedule(study.profile.regressor_updates, rate=3e-3)
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), {"future": loss}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return regressor, history


def train_scene_regressor(
    study: Study, dynamics: Callable, loss: Callable = pixel_error
) -> tuple[keras.Model, History]:
    keras.utils.set_random_seed(study.seed)
    return train_regressor(study, scene_regressor(dynamics, study.spec), loss)


def train_state_regressor(study: Study, dynamics: Callable) -> tuple[keras.Model, History]:
    coder = study.load("autoencoder")
    keras.utils.set_random_seed(study.seed)
    regressor = state_regressor(coder, dynamics, study.spec)
    trainer = state_trainer(regressor, study.spec)
    train, validation = study.transitions(trainer, batch_size=8)
    schedule = Schedule(study.profile.regressor_updates, rate=3e-3)
    with frozen(coder), on_all_devices(trainer) as model:
        model.compile(schedule.adam(), {"state_error": minimise}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return regressor, history


def train_baseline(study: Study, build: Callable, rate: float = 6e-3) -> tuple[Policy, History]:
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


def train_value(study: Study, enc: keras.Model | None = None) -> tuple[keras.Model, History]:
    """V of real frames or, given a frozen encoder, of their states."""
    keras.utils.set_random_seed(study.seed)
    value = state_value(enc.output_shape[1:], study.spec) if enc else value_cnn(study.spec)
    frame, target = frame_input(study.frame_size), target_input()
    seen = enc(frame) if enc else frame
    trainer = keras.Model({"frame": frame, "target": target}, {"value": value([seen, target])})
    train, validation = study.goals(trainer, batch_size=32, cost=partial(cost, per_radian=2.0))
    schedule = Schedule(study.profile.decision_updates, rate=6e-3)
    with on_all_devices(trainer) as model:
        model.compile(schedule.adam(), {"value": "mae"}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return value, history


COMPARED, IMAGINED_BATCH, IMAGINED_RATE = 4, 12, 6e-3


def train_on_futures(
    study: Study, regressor: keras.Model, value: keras.Model, compared: int = COMPARED
) -> tuple[keras.Model, History]:
    """Teaches `value` to rank what `regressor` imagines, and returns the policy's network."""
    keras.utils.set_random_seed(study.seed)
    scorer = value_of_futures(regressor, value, study.spec, compared)
    train, validation = study.decisions(scorer, IMAGINED_BATCH, cost, compared)
    schedule = Schedule(study.profile.imagined_updates, IMAGINED_RATE)
    with frozen(regressor), on_all_devices(scorer) as model:
        model.compile(schedule.adam(), {"values": choice_loss}, **schedule.for_compile)
        history = model.fit(train, validation_data=validation, **schedule.for_fit)
    return policy_network(value_of_futures(regressor, value, study.spec), study.spec), history


def train_scene_policy(study: Study, regressor: keras.Model) -> tuple[Policy, History]:
    network, history = train_on_futures(study, regressor, study.load("value"))
    return Policy(network, study.targets, regressor, study.robot), history


def train_state_policy(study: Study, regressor: keras.Model) -> tuple[Policy, History]:
    enc, predicted = parts(regressor, "encoder", "next_state")
    with frozen(enc):
        value, _ = train_value(study, enc)
    undecoded = keras.Model(regressor.input, predicted.output)
    network, history = train_on_futures(study, undecoded, value)
    return Policy(network, study.targets, regressor, study.robot), history
