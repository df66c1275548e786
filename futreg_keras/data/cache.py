"""Results stored under a digest of everything they depend on, so that none is ever stale."""

import ast
import dataclasses
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from futreg_keras.data.files import staged
from futreg_keras.runtime import workspace


def _code(source: str) -> str:
    """Source without its comments, docstrings and layout, which change no result."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
    return ast.unparse(tree)


def digest(*things: Any) -> str:
    """A hash of plain values, arrays, containers, dataclasses and the code of modules."""
    total = hashlib.sha256()
    for thing in things:
        if isinstance(thing, np.ndarray):
            total.update(f"{thing.dtype}{thing.shape}".encode())
            total.update(np.ascontiguousarray(thing).data)
        elif isinstance(thing, ModuleType):
            total.update(_code(inspect.getsource(thing)).encode())
        elif dataclasses.is_dataclass(thing):
            total.update(digest(*vars(thing).items()).encode())
        elif isinstance(thing, dict):
            total.update(digest(*thing.items()).encode())
        elif isinstance(thing, list | tuple):
            total.update(digest(*thing).encode())
        else:
            total.update(f"{thing!r},".encode())
    return total.hexdigest()[:20]


def cached(name: str, depends_on: Any, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills, made now unless it was made from the same things before."""
    folder = workspace() / "cache" / f"{name}-{digest(depends_on)}"
    if not folder.exists():
        try:
            with staged(folder) as draft:
                draft.mkdir()
                make(draft)
        except OSError:
            if not folder.exists():  # otherwise another notebook finished the same work first
                raise
    return folder
