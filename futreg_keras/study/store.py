"""A study's models by name: those that were saved, and else the library's own from the cache."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import keras
import pandas as pd
import tensorflow as tf

from futreg_keras.data.cache import cached, checksum, digest
from futreg_keras.runtime import workspace
from futreg_keras.study import model_file
from futreg_keras.study.library import PAPER_MODELS, RECIPES
from futreg_keras.study.model_file import StaleModel

DATA_AMOUNTS = ("exploration_runs", "exploration_steps", "demonstrations")  # of a profile
_DATA = ("exploration", "demonstrations")
_RESERVED = (*_DATA, "copy", "constant", "straight", "random", "expert", "steady_expert")


class ModelStore:
    """Finds each model's file, and knows whether it still fits the data of its `Study`."""

    def __init__(self, study: Any) -> None:
        self._study, self._code = study, ""

    @property
    def folder(self) -> Path:
        return workspace() / "models" / self._study.name

    @property
    def saved(self) -> list[str]:
        files = sorted(self.folder.glob("*.zip")) if self._study.use_saved else []
        return [unquote(file.stem) for file in files]

    def save(self, name: str, model: Any, history: Any) -> None:
        path = self._path(name)
        if name in _RESERVED or name.endswith("_wrong_name"):
            raise ValueError(f"The name {name!r} belongs to a control. Choose another.")
        self._write(path, name, model, history)

    def load(self, name: str, must_act: bool = False) -> Any:
        file = self._file(name)
        if must_act and not model_file.describe(file)["acts"]:
            raise ValueError(f"{name!r} is not a policy: it has no `reset` and `act`.")
        return model_file.read(file, self.folder, name)

    def forget(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def curve(self, name: str) -> pd.DataFrame:
        return model_file.describe(self._file(name))["curve"]

    def policy_names(self) -> list[str]:
        names = []
        for name in dict.fromkeys([*PAPER_MODELS, *self.saved]):
            try:
                if name in PAPER_MODELS or model_file.describe(self._path(name))["acts"]:
                    self._file(name)
                    names.append(name)
            except StaleModel as error:
                print(f"Leaving out {name}. {error}")
        return names

    def library_key(self, name: str) -> str | None:
        """Names all that made this model, if that was the library alone."""
        if name in self.saved or name not in RECIPES:
            return None
        is_ours = all(map(self.library_key, RECIPES[name].inputs))
        return self._file(name).parent.name if is_ours else None

    def _path(self, name: str) -> Path:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"A model's name must be some text. Received: {name!r}")
        return self.folder / f"{quote(name, safe=' ')}.zip"

    def _data_versions(self, demonstrations: bool = True) -> dict[str, str]:
        # No frame or label depends on the robot's height, so learning it makes no model stale.
        robot = replace(self._study.robot, height=None)
        parts = [replace(part, robot=robot) for part in (self._study.train, self._study.validation)]
        shown = [(name, part.digest_of(name)) for name in self._study.targets for part in parts]
        versions = {"exploration": digest([part.digest_of() for part in parts])}
        return versions | ({"demonstrations": digest(shown)} if demonstrations else {})

    def _write(self, path: Path, name: str, model: Any, history: Any) -> None:
        inputs = getattr(model, "inputs", None) if isinstance(model, keras.Model) else None
        sees_no_target = bool(inputs) and "target" not in [one.name for one in inputs or ()]
        curve = pd.DataFrame(getattr(history, "history", history))
        data = self._data_versions(not sees_no_target)
        model_file.write(path, self.folder, name, model, curve, data)

    def _file(self, name: str) -> Path:
        if name not in self.saved:
            return self._library_file(name)
        path, data = self._path(name), self._data_versions()
        for source, version in model_file.describe(path)["inputs"].items():
            if source in self.saved:
                now = model_file.describe(self._path(source))["version"]
            elif source in RECIPES:
                now = model_file.describe(self._library_file(source))["version"]
            else:
                now = data.get(source, version)
            if now != version:
                raise StaleModel(
                    f"The saved {name} is out of date: its {source} changed after it was trained. "
                    f"Run the cell that trains it again, or drop it with study.forget({name!r})."
                )
        return path

    def _library_file(self, name: str) -> Path:
        if name not in RECIPES:
            known = sorted({*RECIPES, *self.saved})
            raise ValueError(f"`name` must be one of {known}. Received: {name!r}")
        study, recipe, outer = self._study, RECIPES[name], self._code

        def train(folder: Path) -> None:
            self._write(folder / "model.zip", name, *recipe.train(study))

        # Once for a model and all its inputs: with a user's patch, each digest is a new one.
        self._code = outer or _code_of(type(study))
        try:
            files = {one: self._file(one) for one in recipe.inputs}
            inputs = [
                checksum(file) if one in self.saved else file.parent.name
                for one, file in files.items()
            ]
            settings = asdict(study.profile) | dict.fromkeys(["name", "trials", *DATA_AMOUNTS])
            if not recipe.demonstrations:
                settings |= dict.fromkeys(["decision_updates", "imagined_updates"])
            devices = [device.name for device in tf.config.list_logical_devices()]
            key = (
                (name, inputs, self._data_versions(recipe.demonstrations), self._code),
                (settings, study.seed, study.frame_size, study.robot, devices),
                (keras.__version__, tf.__version__, keras.config.dtype_policy().name),
            )
            return cached("model", key, train) / "model.zip"
        finally:
            self._code = outer


def _code_of(kind: type) -> str:
    """`Study`'s module imports all that trains. A user's subclass of it never matches."""
    is_ours = kind.__module__.startswith("futreg_keras.")
    return digest(sys.modules[kind.__module__] if is_ours else kind)
