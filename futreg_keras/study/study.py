"""One profile, data set and seed: its runs and its batches. Its models are in a `ModelStore`."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from futreg_keras import recipes
from futreg_keras.body import IDEAL, PRESETS, Robot, as_robot
from futreg_keras.data import batches, labels
from futreg_keras.data.cache import digest
from futreg_keras.data.dataset import Dataset, cached_dataset
from futreg_keras.data.pairs import Pairs, make_pairs
from futreg_keras.models.blocks import Spec
from futreg_keras.models.sharing import check_regressor
from futreg_keras.policy import Policy
from futreg_keras.profiles import PROFILES, QUICK, Profile
from futreg_keras.runtime import workspace
from futreg_keras.study.store import DATA_AMOUNTS, ModelStore

Pipelines = tuple[tf.data.Dataset, tf.data.Dataset | None]

_STEP_SIZES = (1 / 2, 1, 1)  # as the candidates, most of which go or turn as far as they may
_FRAME_STRIDE = 16  # The deepest model halves a frame four times.
_ONE_IN = 9  # of the training runs, for validation
_VARIABLES = {"robot": "FUTREG_PRESET"} | {
    key: f"FUTREG_{key.upper()}"
    for key in ("profile", "data", "world", "frame_size", "image_topic", "pose_topic")
}


class Study:
    """The data and the models of one run of the notebooks. docs/method.md has the details.

    Args:
        profile: "paper", "quick" for a smoke test, or a `Profile` of your own.
        data: the folder of your own data set, in place of the simulated one.
        seed: for training. The simulated data and the trials are the same for every seed.
        image_topic, pose_topic: which topics to read from bags that have several.
        robot: a `Robot` or a preset's name; by default the data set's own, or "ideal".
        world: a world to simulate in place of the office, or its folder.
        frame_size: the side of the square that the paper's models see, such as 64, 96 or 128.
        use_saved: whether `load` looks at saved models, or only at the library's own.

    Example: `Study().policy("scene_conv").act(frame, "ball")`
    """

    def __init__(
        self,
        profile: str | Profile = "paper",
        data: str | Path | None = None,
        seed: int = 0,
        image_topic: str | None = None,
        pose_topic: str | None = None,
        robot: Robot | str | None = None,
        world: Any = None,
        frame_size: int = 64,
        use_saved: bool = True,
    ) -> None:
        if isinstance(profile, str) and profile not in PROFILES:
            raise ValueError(f"`profile` must be one of {list(PROFILES)}. Received: {profile!r}")
        if not isinstance(frame_size, int) or frame_size < 1 or frame_size % _FRAME_STRIDE:
            raise ValueError(f"`frame_size` must be a multiple of 16. Received: {frame_size!r}")
        if data and world:
            raise ValueError("`world` is for simulated data. Give either `data` or `world`.")
        self.profile = PROFILES[profile] if isinstance(profile, str) else profile
        self.seed, self.frame_size, self.use_saved = seed, frame_size, use_saved
        self.simulated, self.world, self.models = not data, None, ModelStore(self)
        self._data = Path(data).expanduser().resolve() if data else None
        self._topics = {"image_topic": image_topic, "pose_topic": pose_topic}
        self._robot = None if robot is None else as_robot(robot)
        if world:
            from futreg_keras.sim.world import as_world

            self.world = as_world(world)
        self.dataset = self._read(frame_size)
        self.robot, self.targets = self.dataset.robot, self.dataset.targets
        training, self.held_out = self.dataset.split()
        if not self.held_out.exploration:
            raise ValueError(f"{data}: held_out/ needs a run in held_out/exploration/ too.")
        self.train, self.validation = _set_validation_aside(training)
        self.demonstrated = any(self.held_out.expert.values())

    @classmethod
    def from_environment(cls, **settings: Any) -> "Study":
        """The study that the FUTREG_ variables describe, but for any `settings` that are given."""
        given: dict[str, Any] = {
            key: text for key, name in _VARIABLES.items() if (text := os.environ.get(name))
        }
        if "frame_size" in given and given["frame_size"].isdecimal():
            given["frame_size"] = int(given["frame_size"])
        return cls(**given | settings)

    def _read(self, size: Any) -> Dataset:
        if self._data is None:
            # Imported here, so that a user's own data needs no renderer.
            from futreg_keras.sim.cached import simulated_dataset

            amounts = {name: getattr(self.profile, name) for name in DATA_AMOUNTS}
            return simulated_dataset(self._robot, self.world, size=size, **amounts)
        dataset = cached_dataset(self._data, size, **self._topics)
        robot = (self._robot or dataset.robot).filled_from(dataset.robot)
        return replace(dataset, robot=replace(robot, aspect=dataset.robot.aspect))

    @cached_property
    def whole(self) -> Dataset:
        """`dataset` with whole frames, in place of central squares."""
        return self._read("whole")

    @property
    def name(self) -> str:
        """Tells studies apart by their settings, and stays the same when their data changes."""
        usual: dict[str, Any] = {"profile": PROFILES.get(self.profile.name), "frame_size": 64}
        usual |= {"seed": 0, "robot": IDEAL if self.simulated else None}
        robot = self.robot if self.simulated else self._robot
        if robot and robot in PRESETS.values():  # The preset's other numbers already name it.
            robot = replace(robot, height=None)
        settings = {
            "profile": replace(self.profile, trials=getattr(usual["profile"], "trials", 0)),
            "frame_size": self.frame_size,
            "seed": self.seed,
            "robot": robot,
            "data": self._data and (self._data, self._topics),
            "world": self.world and (self.world.folder or self.world),
        }
        changed = {key: value for key, value in settings.items() if value != usual.get(key)}
        return quote(self.profile.name, safe="") + f"-{digest(changed)[:8]}" * bool(changed)

    @property
    def description(self) -> str:
        """A sentence for the captions of its figures and tables."""
        source = "Simulated" if self.simulated else "From recorded runs"
        smoke = " This is a smoke test, and its results say nothing of the models."
        about = f"{source}, with the {self.profile.name} profile and one training seed."
        return about + smoke * (self.profile.name == QUICK.name)

    @property
    def results(self) -> Path:
        """Where this study's figures and tables go; never among the published ones."""
        return workspace() / "results" / self.name

    @property
    def spec(self) -> Spec:
        step, turn = self.robot.max_step, float(np.sin(self.robot.max_radians))
        scale = [1 / step, 2 / step, 1 / turn]
        return Spec(self.frame_size, len(self.targets), self.robot.candidates.tolist(), scale)

    def pairs(self, runs: Dataset) -> Pairs:
        """Exploration frames a step apart, from `train`, `validation` or `held_out`."""
        return make_pairs(runs.exploration, self.robot)

    def examples(self, runs: Dataset) -> labels.Examples:
        """The labelled frames of the demonstrations in `train`, `validation` or `held_out`."""
        return labels.make_examples(runs.expert, self.robot)

    def noisy_frames(self, model: keras.Model, batch_size: int) -> Pipelines:
        """Training and validation batches of exploration frames, with and without noise."""
        return self._pipelines(model, batches.noisy_frames, self._all_pairs, batch_size)

    def transitions(self, model: keras.Model, batch_size: int) -> Pipelines:
        """The same, of exploration frames half a step and a whole step apart."""
        return self._pipelines(model, batches.transitions, self._all_pairs, batch_size)

    def goals(self, model: keras.Model, batch_size: int, cost: batches.Cost) -> Pipelines:
        """The same, of the demonstrations' frames, with minus the `cost` left to the goal."""
        return self._pipelines(model, partial(batches.goals, cost=cost), self.examples, batch_size)

    def decisions(
        self, model: keras.Model, batch_size: int, cost: batches.Cost, compared: int | None = None
    ) -> Pipelines:
        """The same, of the demonstrations' frames, with the `cost` of each candidate."""
        options: Any = {"cost": cost, "candidates": self.robot.candidates, "compared": compared}
        draw = partial(batches.decisions, **options)
        return self._pipelines(model, draw, self.examples, batch_size)

    def _all_pairs(self, runs: Dataset) -> Pairs:
        return make_pairs(runs.exploration, self.robot, _STEP_SIZES)

    def _pipelines(self, model: keras.Model, draw: Any, source: Any, size: int) -> Pipelines:
        train = batches.pipeline(partial(draw, source(self.train), size), model, self.seed)
        try:
            aside = source(self.validation)
        except ValueError:  # There was too little to set any aside.
            return train, None
        validation = batches.pipeline(partial(draw, aside, size), model, seed=0)
        count = self.profile.validation_batches
        return train, validation.take(count).cache() if count else None

    def save(self, name: str, model: Any, history: Any = None) -> None:
        """Keep a Keras model, or any object with `reset` and `act`, for all later notebooks."""
        self.models.save(name, model, history)

    def load(self, name: str) -> Any:
        """A new copy of what is saved under `name` or, if nothing is, of the library's own.

        Raises `StaleModel` if the data or a model that it was made from has changed since.
        """
        return self.models.load(name)

    def forget(self, name: str) -> None:
        """Delete what is saved under `name`."""
        self.models.forget(name)

    @property
    def saved(self) -> list[str]:
        """The names that something is saved under."""
        return self.models.saved

    def policy(self, name: str) -> Any:
        """`load`, for something that drives."""
        return self.models.load(name, must_act=True)

    def policy_names(self) -> list[str]:
        """The paper's policies and all saved ones, but for the stale, which it reports."""
        return self.models.policy_names()

    def regressor(self, kind: str, build: Callable[[], keras.Model] | None = None) -> keras.Model:
        """The "linear", "conv" or "state" future regressor.

        `build` makes your own dynamics. That is trained at every call, and not saved.
        """
        if kind not in ("linear", "conv", "state"):
            raise ValueError(f"`kind` is linear, conv or state. Received: {kind!r}")
        if build is None:
            return self.load(f"{kind}_regressor")
        train = recipes.train_state_regressor if kind == "state" else recipes.train_scene_regressor
        return train(self, lambda *_: build())[0]

    def policy_from(self, regressor: keras.Model) -> Policy:
        """Any trained model from {"frame", "action"} to the next frame, as a policy.

        It gets the value, the training and the rule of the paper's scene models, and is itself
        left as it is.
        """
        check_regressor(regressor, self.frame_size)
        return recipes.train_scene_policy(self, regressor)[0]

    def curves(self, *names: str) -> dict[str, pd.DataFrame]:
        """The learning curves of those of these models that have one."""
        curves = {name: self.models.curve(name) for name in names}
        return {name: curve for name, curve in curves.items() if len(curve)}


def _set_validation_aside(runs: Dataset) -> tuple[Dataset, Dataset]:
    """The last ninth of each group's runs. Where that is none, as little as will do."""
    counts = {target: round(len(shown) / _ONE_IN) for target, shown in runs.expert.items()}
    if counts and not any(counts.values()):
        most = max(counts, key=lambda target: len(runs.expert[target]))
        counts[most] = int(len(runs.expert[most]) > 1)
    counts[""] = round(len(runs.exploration) / _ONE_IN)
    train, validation = replace(runs, held_out=counts).split()
    if not validation.exploration and len(runs.exploration[-1]) >= _ONE_IN:
        start, end = Dataset(runs.exploration[-1:], {}).split()
        train = replace(train, exploration=runs.exploration[:-1] + start.exploration)
        validation = replace(validation, exploration=end.exploration)
    return train, validation
