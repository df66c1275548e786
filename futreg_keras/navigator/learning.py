"""Trains the heads that learn from a robot's own runs. The trunk's features are made only once."""

import sys
import zlib
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from futreg_keras.data.cache import cached, digest
from futreg_keras.data.dataset import Dataset
from futreg_keras.data.mapped import JoinedFrames
from futreg_keras.layers.precision import built_in_float32
from futreg_keras.navigator import target_views
from futreg_keras.navigator import trunk as trunks
from futreg_keras.navigator.heads import train_camera_head, train_finder
from futreg_keras.navigator.places import Places
from futreg_keras.navigator.target_views import TARGET, Demonstrations
from futreg_keras.navigator.trunk import Features
from futreg_keras.pinhole import Camera
from futreg_keras.profiles import Amounts

_AMONG_OTHERS = 3  # For this many views of a target alone, there is one more among the others.


class Heads:
    """Each is trained on the frozen `trunk` when first asked for, or taken from the cache."""

    def __init__(
        self, runs: Dataset, camera: Camera, trunk: keras.Model, amounts: Amounts, seed: int
    ) -> None:
        self.runs, self.camera, self.amounts, self.seed = runs, camera, amounts, seed
        self.explored, self._features = Places(runs.exploration), trunks.Extractor(trunk)
        weights = sorted(map(digest, trunk.get_weights()))
        versions = sys.modules[__name__], keras.__version__, tf.__version__, np.__version__
        self._key = digest(versions, weights, runs.digest_of(), camera, amounts, seed)

    @cached_property
    def finder(self) -> keras.Model:
        def train() -> keras.Model:
            return train_finder(*self.finder_examples(), self.amounts.finder_updates, self.seed)

        return self._trained("finder", self.runs.digest, train)

    @cached_property
    def camera_head(self) -> keras.Model:
        def train() -> keras.Model:
            return train_camera_head(
                *self.camera_examples(), self.amounts.camera_updates, self.seed
            )

        return self._trained("check of the camera", None, train)

    def finder_examples(self) -> tuple[JoinedFrames, np.ndarray]:
        """The trunk's features of many views of each target and of none, and their labels."""
        parts = [self._views("", self._other_views)]
        for index, name in enumerate(self.runs.targets):
            alone = self._views(name, partial(self._target_views, name, False))
            among = self._target_views(name, among_others=True)
            alone["labels"][..., TARGET] = among["labels"][..., TARGET] = index
            parts += [alone, among]
        coarse = JoinedFrames([part["coarse"] for part in parts])  # A copy would be 1 GB.
        return coarse, np.concatenate([part["labels"] for part in parts])

    def camera_examples(self) -> tuple[np.ndarray, np.ndarray]:
        count = self.amounts.camera_views
        views = target_views.camera_views(self.explored, count, self._rng("/camera"))
        made = self._features(views, count)
        return made["coarse"], made["labels"]

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def _other_views(self) -> Features:
        count, repaint = self.amounts.other_views, self.amounts.repaint
        return self._features(
            target_views.other_views(self.explored, count, repaint, self._rng("")), count
        )

    def _target_views(self, name: str, among_others: bool) -> Features:
        """Pasted over exploration or, so that it is found beside them, over the other targets."""
        others = [one for key, runs in self.runs.expert.items() if key != name for one in runs]
        backgrounds = Places(others) if among_others and others else self.explored
        count = self.amounts.views_per_target // (_AMONG_OTHERS if among_others else 1)
        runs, rng = self.runs.expert[name], self._rng(f"{name}/{among_others}")
        shown = Demonstrations(runs, self.camera, self.runs.robot.stop_distance)
        views = target_views.target_views(
            shown, backgrounds, self.camera, count, self.amounts.repaint, rng
        )
        return self._features(views, count)

    def _views(self, target: str, make: Callable[[], Any]) -> Features:
        """Cached target by target, so that adding one is quick."""
        key = self._key, target, self.runs.digest_of(target)
        folder = cached("views", key, lambda draft: np.savez(draft / "views.npz", **make()))
        with np.load(folder / "views.npz") as arrays:
            return dict(arrays)

    @built_in_float32()
    def _trained(self, name: str, depends_on: Any, train: Callable[[], keras.Model]) -> keras.Model:
        def make(folder: Path) -> None:
            print(f"Training the {name}", file=sys.stderr)
            train().save(folder / "head.keras")

        folder = cached("head", (name, self._key, depends_on), make)
        return keras.saving.load_model(folder / "head.keras")
