"""One profile, data set and seed: its data and its trained models, each made once and cached."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import keras
import pandas as pd

from futreg_keras import poses, recipes
from futreg_keras.data import augment, batches, dreams, labels, pairs
from futreg_keras.data.cache import digest
from futreg_keras.data.dataset import read_dataset
from futreg_keras.models import blocks, geometric, navigator, regressors, scorers
from futreg_keras.policy import Policy
from futreg_keras.profiles import PROFILES, Profile
from futreg_keras.runtime import workspace
from futreg_keras.study.training import fingerprint, reseed, train

PAPER_MODELS = ("cloning", "q", "scene_linear", "scene_conv", "state_conv")
BASELINES = {
    "cloning": (scorers.cloning, recipes.CLONING),
    "cloning_labels": (scorers.cloning_labels, recipes.VALUES),
    "q": (scorers.q_function, recipes.VALUES),
}
NAVIGATORS = ("cloning_plus", "q_plus", "geometric")

_BATCH, _SMALL_BATCH, _COMPARED = 32, 16, 4


class Study:
    """The data and the models of one run of the notebooks.

    Args:
        profile: "quick", "paper" or a `Profile` of your own.
        data: the folder of your own data set, in place of the simulated one.
        seed: for training. The simulated data and the trials are the same for every seed.
        image_topic, pose_topic: which topics to read from bags that have several.

    Example: `Study("quick").policy("scene_conv").act(frame, "ball")`
    """

    def __init__(
        self,
        profile: str | Profile = "quick",
        data: str | Path | None = None,
        seed: int = 0,
        image_topic: str | None = None,
        pose_topic: str | None = None,
    ) -> None:
        if isinstance(profile, str) and profile not in PROFILES:
            raise ValueError(f"`profile` must be one of {list(PROFILES)}. Received: {profile!r}")
        self.profile = PROFILES[profile] if isinstance(profile, str) else profile
        self.seed, self.simulated = seed, not data
        self.curves: dict[str, pd.DataFrame] = {}
        if data:
            topics = {"image_topic": image_topic, "pose_topic": pose_topic}
            self.dataset = read_dataset(data, blocks.IMAGE_SIZE, **topics)
        else:
            # Imported here, so that a user's own data needs no renderer.
            from futreg_keras.sim.cached import office_dataset

            self.dataset = office_dataset(self.profile, blocks.IMAGE_SIZE)
        self.train, self.held_out = self.dataset.split()
        if not self.held_out.exploration:
            raise ValueError(f"{data}: held_out/ needs a run in held_out/exploration/ too.")
        self.targets = self.dataset.targets

    @property
    def results(self) -> Path:
        """Where this study's figures and tables go; never among the published ones."""
        name = self.profile.name + ("" if self.simulated else f"-data-{self.dataset.digest[:8]}")
        if self.profile not in PROFILES.values() or self.seed:
            name += f"-seed{self.seed}-{digest(self.profile)[:6]}"
        return workspace() / "results" / name

    @cached_property
    def pairs(self) -> pairs.Pairs:
        """Training pairs from exploration, a third, two thirds and a whole step apart."""
        return pairs.make_pairs(self.train.exploration, self.train.robot, (1 / 3, 2 / 3, 1))

    @cached_property
    def lessons(self) -> labels.Lessons:
        """The labelled frames of the training demonstrations."""
        return labels.make_lessons(self.train.expert)

    @cached_property
    def _data_key(self) -> str:
        layout = [run.segments() for run in self.train.exploration]
        layout += [run.segments() for runs in self.train.expert.values() for run in runs]
        return digest(self.train.digest, layout, poses, pairs, labels, augment, batches)

    def _fit(
        self,
        name: str,
        model: keras.Model,
        losses: recipes.Losses,
        stream: Callable[..., Any],
        updates: int,
        learning_rate: float = 2e-3,
        depends_on: Any = None,
        **options: Any,
    ) -> None:
        self.curves[name] = train(
            name,
            model,
            losses,
            lambda rng: stream(rng=rng, **options),
            (self._data_key, options, depends_on),
            updates,
            self.seed,
            learning_rate,
        )

    def _build(self, build: Callable[..., keras.Model], *arguments: Any) -> keras.Model:
        reseed(self.seed)
        return build(*arguments)

    def autoencoder(self, build: Callable[[], keras.Model] = regressors.autoencoder) -> keras.Model:
        """The denoising autoencoder, trained on the exploration frames."""
        model, stream = self._build(build), partial(batches.noisy_frames, self.pairs)
        updates = self.profile.autoencoder_updates
        self._fit("autoencoder", model, recipes.AUTOENCODER, stream, updates, 3e-3, size=_BATCH)
        return model

    def regressor(self, kind: str, build: Callable[[], keras.Model] | None = None) -> keras.Model:
        """A "linear", "conv", "state" or "geometric" future regressor, trained on exploration.

        `build` makes your own dynamics in place of ours or, for "geometric", the whole regressor.
        """
        name, stream = f"{kind}_regressor", partial(batches.transitions, self.pairs)
        if kind == "geometric":
            model = self._build(build or geometric.geometric_regressor)
            trainer, updates = geometric.geometric_trainer(model), self.profile.geometric_updates
            options: dict[str, Any] = {"size": _SMALL_BATCH, "both_ways": True, "augment": True}
            self._fit(name, trainer, recipes.GEOMETRIC_REGRESSOR, stream, updates, **options)
            return model
        if kind not in ("linear", "conv", "state"):
            raise ValueError(f"`kind` is linear, conv, state or geometric. Received: {kind!r}")
        coder = self.autoencoder()
        enc, dec = coder.get_layer("encoder"), coder.get_layer("decoder")
        ours = regressors.linear_dynamics if kind == "linear" else regressors.conv_dynamics
        model = trainer = regressors.future_regressor(enc, self._build(build or ours), dec)
        losses = recipes.SCENE_REGRESSOR
        if kind == "state":
            enc.trainable = False
            trainer, losses = regressors.state_trainer(model), recipes.STATE_REGRESSOR
        self._fit(name, trainer, losses, stream, self.profile.regressor_updates, size=_BATCH)
        enc.trainable = True
        return model

    def baseline(self, name: str, build: Callable[[int], keras.Model] | None = None) -> Policy:
        """Cloning or Q, by its key. `build(targets)` makes your own network for it."""
        ours, losses = BASELINES[name]
        stream = partial(batches.decisions, self.lessons)
        scorer = self._build(build or ours, len(self.targets))
        updates, rate = self.profile.decision_updates, self.profile.decision_rate
        self._fit(name, scorer, losses, stream, updates, rate, size=_BATCH)
        return Policy(scorers.policy_network(scorer), self.targets)

    def with_value(self, name: str, regressor: keras.Model, in_pixels: bool = True) -> Policy:
        """Train `regressor` on, in place, together with a value of its frames or of its states."""
        stream, profile = partial(batches.decisions, self.lessons), self.profile
        value = self._build(
            blocks.value_cnn if in_pixels else blocks.state_value, len(self.targets)
        )
        if in_pixels:
            warm = scorers.value_of_frames(value)
            self._fit(
                "value", warm, recipes.REAL_VALUE, stream, profile.decision_updates, size=_BATCH
            )
        trainer = scorers.value_of_futures(regressor, value, _COMPARED)
        losses = recipes.SCENE_AND_VALUE if in_pixels else recipes.STATE_AND_VALUE
        options: dict[str, Any] = {"size": _SMALL_BATCH, "compared": _COMPARED}
        self._fit(name, trainer, losses, stream, profile.joint_updates, 1e-3, **options)
        network = scorers.policy_network(scorers.value_of_futures(regressor, value))
        return Policy(network, self.targets, regressor)

    def navigator(
        self,
        name: str,
        regressor: keras.Model | None,
        updates: int,
        clone: bool = False,
        augment: bool = True,
        demonstrations: int | None = None,
    ) -> keras.Model:
        """A finder and a driver, trained on the first `demonstrations` runs of each target and on
        what `regressor`, if given, dreams from them."""

        expert = {target: runs[:demonstrations] for target, runs in self.train.expert.items()}

        def stream(**options: Any) -> Any:
            imagine = regressor.predict_on_batch if regressor else None
            return dreams.practice(labels.make_lessons(expert), imagine=imagine, **options)

        self.lessons  # noqa: B018  (says what is needed if there are no demonstrations)
        model = self._build(navigator.navigator, len(self.targets), clone)
        losses = recipes.CLONING_NAVIGATOR if clone else recipes.NAVIGATOR
        key = (dreams, [*map(len, expert.values())], fingerprint(regressor) if regressor else None)
        count = self.profile.dreams * updates // self.profile.navigator_updates
        options: dict[str, Any] = {"size": _BATCH, "dreams": count, "augment": augment}
        self._fit(name, model, losses, stream, updates, depends_on=key, **options)
        return model

    def policy(self, name: str) -> Policy:
        """The trained policy with this key."""
        if name in BASELINES:
            return self.baseline(name)
        if name in PAPER_MODELS:
            kind = "state" if name == "state_conv" else name.removeprefix("scene_")
            return self.with_value(name, self.regressor(kind), in_pixels=kind != "state")
        if name not in NAVIGATORS:
            known = sorted({*BASELINES, *PAPER_MODELS, *NAVIGATORS})
            raise ValueError(f"`name` must be one of {known}. Received: {name!r}")
        regressor = self.regressor("geometric") if name == "geometric" else None
        updates = self.profile.navigator_updates
        model = self.navigator(name, regressor, updates, clone=name == "cloning_plus")
        return Policy(navigator.navigator_network(model, regressor), self.targets, regressor)
