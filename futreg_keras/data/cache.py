"""What the library has made, stored under a digest of the code, settings and data that made it."""

import dataclasses
import hashlib
import inspect
import shutil
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from futreg_keras.data.files import staged
from futreg_keras.runtime import workspace

_CHECKSUMS = ".checksums"


def _owner(module: str) -> str:
    """Whose code a module is: "ours", an "installed" package's or the "user"'s."""
    package, file = module.split(".")[0], getattr(sys.modules.get(module), "__file__", None)
    if package == "futreg_keras" or package.startswith("namedtuple_"):  # as Python names its own
        return "ours"
    installed = {"site-packages", "dist-packages"} & set(Path(file or "").parts)
    return "installed" if installed or package in sys.stdlib_module_names else "user"


def _members(home: ModuleType | type) -> dict[str, Any]:
    """The constants, functions and classes that a module or a class holds now."""
    members = {}
    for name, value in vars(home).items():
        if isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        value = value if inspect.isfunction(value) else getattr(value, "__wrapped__", value)
        if name.isupper() or inspect.isfunction(value) or inspect.isclass(value):
            members[name] = value
    return members


def _definition(thing: Any) -> Any:
    """What a function or a class does, as it is loaded, whatever its file says by now."""
    module = thing.__module__ if inspect.isclass(thing) else thing.__globals__.get("__name__", "")
    if _owner(module) == "user":
        return uuid.uuid4()  # Nothing tells whether a user's code has changed, so nothing matches.
    if _owner(module) == "installed":
        return module, thing.__qualname__, getattr(thing, "__wrapped__", None)
    if inspect.isclass(thing):
        return thing.__qualname__, _members(thing)
    return thing.__code__, thing.__defaults__, thing.__kwdefaults__


def digest(*things: Any) -> str:
    """A hash of plain values, arrays, containers, dataclasses and this package's loaded code.

    It is a new one each time if any of them holds a user's function or class.
    """
    total = hashlib.sha256()
    for thing in things:
        if isinstance(thing, np.ndarray):
            total.update(f"{thing.dtype}{thing.shape}".encode())
            total.update(np.ascontiguousarray(thing).data)
            continue
        if isinstance(thing, ModuleType):
            text = digest(_members(thing))
        elif isinstance(thing, FunctionType | type):
            text = digest(_definition(thing))
        elif isinstance(thing, CodeType):
            text = digest(thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames)
        elif dataclasses.is_dataclass(thing):
            # A hidden field counts only once it is set, so that adding one renames no study.
            values = [(one.repr, getattr(thing, one.name)) for one in dataclasses.fields(thing)]
            text = digest([value for shown, value in values if shown or value is not None])
        elif isinstance(thing, dict):
            text = digest(*thing.items())
        elif isinstance(thing, set | frozenset):
            text = digest(*sorted(map(digest, thing)))
        else:
            text = digest(*thing) if isinstance(thing, list | tuple) else repr(thing)
        total.update(f"{text},".encode())
    return total.hexdigest()[:20]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksums(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return "".join(f"{checksum(path)}  {path.relative_to(folder)}\n" for path in files).encode()


def _is_whole(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return (folder / _CHECKSUMS).read_bytes() == _checksums(folder)
    return False


def cached(name: str, depends_on: Any, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills: made now, unless it is there whole, from the same things."""
    folder = workspace() / "cache" / f"{name}-{digest(depends_on)}"
    existed = folder.exists()
    if _is_whole(folder):
        return folder
    if existed:
        shutil.rmtree(folder, ignore_errors=True)
    try:
        with staged(folder) as draft:
            draft.mkdir()
            make(draft)
            (draft / _CHECKSUMS).write_bytes(_checksums(draft))
    except OSError:
        if not _is_whole(folder):  # otherwise another notebook finished the same work first
            raise
    return folder
