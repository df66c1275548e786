"""A trained model or a policy in one file, with any code of the user's that it needs.

The file is a zip archive: `about.json`, `curve.csv`, a `.keras` file for each Keras model, and a
pickle of what holds them together. Classes and functions from a notebook's cells are in the pickle.
"""

import inspect
import io
import json
import pickle
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import keras
import numpy as np
import pandas as pd

from futreg_keras.data.cache import digest
from futreg_keras.data.files import staged

FORMAT_VERSION = 1

# For each layer that was saved or loaded: the file, and the versions of all that went into it.
_origins: WeakKeyDictionary[keras.Layer, tuple[Path, str, dict[str, str]]] = WeakKeyDictionary()


class StaleModel(ValueError):
    """A saved model is damaged, or was made from data or models that have changed since."""


def _layers(models: list[keras.Model]) -> list[keras.Layer]:
    return [layer for model in models for layer in model._flatten_layers()]


def _users_code(model: keras.Model) -> dict[str, Any]:
    """The classes and functions that the model's file will name, and that Keras cannot import."""
    found = {}
    for layer in [*_layers([model]), *getattr(model, "operations", ())]:
        for value in [layer, *vars(layer).values()]:
            code = value if inspect.isfunction(value) else type(value)
            if code.__module__.split(".")[0] not in ("keras", "futreg_keras", "builtins"):
                if code.__name__ == "<lambda>":  # Keras would save it without its globals.
                    code.__name__ = f"lambda_{id(code)}"
                found[keras.saving.get_registered_name(code)] = code
    config = model.to_json() if found else ""
    return {name: code for name, code in found.items() if json.dumps(name) in config}


def _answers(models: list[keras.Model]) -> np.ndarray:
    """All that the models say to one fixed, random input."""
    rng, numbers = np.random.default_rng(0), [np.zeros(0)]
    for model in filter(lambda model: hasattr(model, "operations"), models):
        inputs = keras.tree.map_structure(
            lambda one: rng.random([size or 1 for size in one.shape]).astype(one.dtype), model.input
        )
        numbers += map(np.ravel, keras.tree.flatten(model(inputs, training=False)))
    return np.concatenate(numbers)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.models: dict[keras.Model, tuple[int, dict[str, Any]]] = {}

    def persistent_id(self, thing: Any) -> Any:
        if not isinstance(thing, keras.Model):
            return None
        return self.models.setdefault(thing, (len(self.models), _users_code(thing)))

    def reducer_override(self, thing: Any) -> Any:
        reduced = super().reducer_override(thing)
        if isinstance(reduced, tuple) and reduced[0].__name__ == "_make_skeleton_class":
            # With its tracking id, loading would put the saved methods into the user's live class.
            make, (*definition, _, extra), *rest = reduced
            return make, (*definition, None, extra), *rest
        return reduced


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(io.BytesIO(archive.read("pickle")))
        self.archive = archive
        self.models: dict[int, keras.Model] = {}

    def persistent_load(self, reference: tuple[int, dict[str, Any]]) -> keras.Model:
        number, code = reference
        if number not in self.models:
            # Not `custom_objects`: a newer class that is registered under the name would beat it.
            registry = keras.saving.get_custom_objects()
            before = dict(registry)
            try:
                registry.update(code)
                with tempfile.TemporaryDirectory() as scratch:
                    file = self.archive.extract(f"{number}.keras", scratch)
                    self.models[number] = keras.saving.load_model(file, compile=False)
            finally:
                registry.clear()
                registry.update(before)
        return self.models[number]


def _open(path: Path) -> tuple[Any, list[keras.Model]]:
    with zipfile.ZipFile(path) as archive:
        unpickler = _Unpickler(archive)
        return unpickler.load(), [model for _, model in sorted(unpickler.models.items())]


def _check(path: Path, models: list[keras.Model], answers: np.ndarray) -> None:
    """A user's layer may hold something that Keras does not save."""
    repeatable = np.allclose(_answers(models), answers, equal_nan=True)
    reopened = _answers(_open(path)[1])
    if repeatable and not np.allclose(reopened, answers, 1e-3, 1e-4, equal_nan=True):
        raise ValueError(
            "This model answers differently once it is saved. Make each setting of your layers an "
            "argument of `__init__`, and give different classes different names."
        )


def write(
    path: Path, study: Path, name: str, thing: Any, curve: pd.DataFrame, data: dict[str, str]
) -> None:
    """Save `thing`, noting the `data` and those of the `study`'s models whose layers it holds."""
    pickled = io.BytesIO()
    pickler = _Pickler(pickled)
    pickler.dump(thing)
    models, own = list(pickler.models), []
    inputs: dict[str, str] = {}
    for layer in _layers(models):
        home, owner, versions = _origins.get(layer, (None, None, {}))
        inputs |= versions if home == study else {}
        own += [layer] if home != study or owner == name else []
    inputs.pop(name, None)
    answers = _answers(models)
    weights = sorted(digest(weight) for model in models for weight in model.get_weights())
    version, inputs = digest(weights, answers), data | inputs
    acts = hasattr(thing, "reset") and hasattr(thing, "act")
    about = {"format_version": FORMAT_VERSION, "version": version, "inputs": inputs, "acts": acts}
    with staged(path) as draft:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr("about.json", json.dumps(about, indent=2))
            archive.writestr("curve.csv", curve.to_csv())
            archive.writestr("pickle", pickled.getvalue())
            for number, model in enumerate(models):
                model.save(file := draft.with_name(f"{number}.keras"))
                archive.write(file, file.name)
        if any(code for _, code in pickler.models.values()):
            _check(draft, models, answers)
    _origins.update(dict.fromkeys(own, (study, name, inputs | {name: version})))


def describe(path: Path) -> dict[str, Any]:
    """The "version", the versions of its "inputs", whether it "acts", and its learning "curve"."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:
                curve = pd.read_csv(archive.open("curve.csv"), index_col=0)
                return json.loads(archive.read("about.json")) | {"curve": curve}
    except (zipfile.BadZipFile, zlib.error, KeyError, NotImplementedError, ValueError):
        pass
    raise StaleModel(f"{path} is damaged. Run the cell that trains it again, or delete the file.")


def read(path: Path, study: Path, name: str) -> Any:
    """A new copy of what was saved. Whatever is built of its layers will know where from."""
    about, (thing, models) = describe(path), _open(path)
    origin = (study, name, about["inputs"] | {name: about["version"]})
    _origins.update(dict.fromkeys(_layers(models), origin))
    return thing
