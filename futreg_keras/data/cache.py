"""What the library has made, kept under a digest of the code, settings and data that made it."""

import dataclasses
import hashlib
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from futreg_keras.data.files import staged
from futreg_keras.runtime import workspace
from futreg_keras.sources import code_of

_CHECKSUMS = ".checksums"


def digest(*things: Any) -> str:
    """A hash of plain values, arrays, containers, dataclasses and this package's modules.

    A module stands for its source, that of all of ours that it imports, and any patches to them.
    Nothing tells whether a function or a class has changed, so with one the hash is always new.
    """
    total = hashlib.sha256()
    for thing in things:
        if isinstance(thing, np.ndarray):
            total.update(f"{thing.dtype}{thing.shape}".encode())
            total.update(np.ascontiguousarray(thing).data)
            continue
        if isinstance(thing, ModuleType):
            text = digest(code_of(thing))
        elif callable(thing) or isinstance(thing, CodeType | property):
            text = uuid.uuid4().hex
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
    key = digest(depends_on)
    folder = workspace() / "cache" / f"{name}-{key}"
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
    else:
        if digest(depends_on) != key:  # The code changed meanwhile, so no key describes this.
            return folder.rename(folder.with_name(f"{name}-{uuid.uuid4().hex}"))
    return folder
