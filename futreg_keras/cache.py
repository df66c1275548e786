"""Results stored under a digest of everything they depend on, so that none is ever stale."""

import ast
import dataclasses
import hashlib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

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


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A draft folder that becomes `folder` in one step, and only if all went well."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        yield draft
        draft.replace(folder)


def write_file(path: Path, content: bytes) -> None:
    """Write or replace a file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as scratch:
        draft = Path(scratch) / path.name
        draft.write_bytes(content)
        draft.replace(path)


def cached(name: str, depends_on: Any, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills, made now unless it was made from the same things before."""
    folder = workspace() / "cache" / f"{name}-{digest(depends_on)}"
    if not folder.exists():
        try:
            with staged(folder) as draft:
                make(draft)
        except OSError:
            if not folder.exists():  # otherwise another notebook finished the same work first
                raise
    return folder
