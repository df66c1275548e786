"""A policy's folder on disk. docs/policies.md describes each version of the format."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from zipfile import ZipFile

import keras

import futreg_keras.layers  # noqa: F401  (registers the layers that saved networks name)
from futreg_keras.body import Robot
from futreg_keras.data.files import check_free, staged, write_file
from futreg_keras.layers.precision import built_in_float32

FORMAT_VERSION = 3
_CROPS = ("central square", "whole frame")
_UNDEFINED = re.compile(r"Could not locate (\w+) '(.*?)'")  # as Keras says it


Opened = TypeVar("Opened", bound=Any)


class Parts(NamedTuple):
    """The arguments of `Policy`."""

    network: keras.Model
    targets: Sequence[str]
    regressor: keras.Model | None
    robot: Robot
    credits: Sequence[str]
    whole_frame: bool


def write(folder: Path, policy: Parts, check: dict[str, Any] | None) -> None:
    check_free(folder)
    with staged(folder) as draft:
        draft.mkdir()
        policy.network.save(draft / "network.keras")
        with ZipFile(draft / "network.keras", "a") as archive:  # So the names travel with it.
            archive.comment = json.dumps(policy.targets).encode()
        if policy.regressor is not None:
            policy.regressor.save(draft / "regressor.keras")
        shape = policy.network.input["frame"].shape[1:]
        about = {
            "format_version": FORMAT_VERSION,
            "targets": policy.targets,
            "resize": {"crop": _CROPS[policy.whole_frame], "shape": shape},
            "regressor": policy.regressor is not None,
            "robot": asdict(policy.robot),
            "credits": policy.credits,
        }
        _describe(draft, about | {"check": check})


def write_check(folder: Path, check: dict[str, Any]) -> None:
    _describe(folder, json.loads((folder / "policy.json").read_bytes()) | {"check": check})


def _describe(folder: Path, about: dict[str, Any]) -> None:
    write_file(folder / "policy.json", f"{json.dumps(about, indent=2)}\n".encode())


def read(folder: Path, make: Callable[..., Opened]) -> Opened:
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot open the policy: {folder} is not a folder.")
    with _blaming(folder / "policy.json") as path:
        about = json.loads(path.read_bytes())
        if (version := about["format_version"]) not in (1, 2, FORMAT_VERSION):
            raise ValueError(f"its format is version {version!r}; upgrade futreg-keras")
        if version == 1:
            about |= {"robot": {}, "credits": [], "regressor": False}
            about["resize"]["shape"] = [about["resize"]["size"]] * 2 + [3]
        imagines = about["regressor"] or (folder / "regressor.keras").exists()
    network, names = _model(folder / "network.keras")
    regressor = _model(folder / "regressor.keras")[0] if imagines else None
    with _blaming(path, "does not fit network.keras, or is damaged"):
        robot, whole = Robot(**about["robot"]), bool(_CROPS.index(about["resize"]["crop"]))
        policy = make(network, about["targets"], regressor, robot, about["credits"], whole)
        if names and names != [*policy.targets]:
            raise ValueError(f"the network's targets are {names}, in that order")
        if about["resize"]["shape"] != [*policy.frame_shape]:
            raise ValueError(f"the network's frames are {policy.frame_shape}")
        if check := about.get("check"):
            policy.check = {"digest": check["digest"], "problems": [] + check["problems"]}
    return policy


def _model(path: Path) -> tuple[keras.Model, list[str]]:
    """The model, and the target names that it was saved with, if any."""
    with _blaming(path, "is damaged"), ZipFile(path) as archive:
        if member := archive.testzip():  # Keras can read past a wrong checksum.
            raise ValueError(f"its {member} fails its checksum")
        names = json.loads(archive.comment or "[]")
    try:
        with _blaming(path, "cannot be built"), built_in_float32():
            return keras.saving.load_model(path, _own_layers(), compile=False), names
    except ValueError as error:
        if not (missing := _UNDEFINED.search(str(error.__cause__))):
            raise
        raise ValueError(
            f"Cannot open the policy in {path.parent}: {path.name} cannot be built without your "
            f"{missing[1]} {missing[2]!r}. Define or import it, once and with any decorator that "
            "it was saved with, before `load_policy`."
        ) from None  # Keras's error prints the whole network's configuration.


def _own_layers() -> dict[str, type]:
    """The layer classes that the program's modules hold now, but for two of one name."""
    classes: list[type] = [keras.Layer]
    for known in classes:
        classes += known.__subclasses__()
    own = {
        one
        for one in classes
        if one is getattr(sys.modules.get(one.__module__), one.__name__, object)
        and one.__module__.partition(".")[0] not in ("keras", "futreg_keras")
    }
    counts = Counter(one.__name__ for one in own)
    return {one.__name__: one for one in own if counts[one.__name__] == 1}


@contextmanager
def _blaming(path: Path, fault: str = "cannot be read") -> Iterator[Path]:
    opening = f"Cannot open the policy in {path.parent}: {path.name}"
    if not path.is_file():
        raise FileNotFoundError(f"{opening} is missing.")
    try:
        yield path
    except PermissionError:
        raise
    except Exception as error:  # Keras, h5py and zipfile each have many kinds.
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[-500:]
        raise ValueError(f"{opening} {fault}: {cause}") from error
