"""The package's own code as this process runs it, for the keys of the cache.

A file may be edited while a kernel still runs the old text, so each is noted as it is imported.
"""

import ast
import functools
import inspect
import sys
import uuid
from collections.abc import Iterator
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

_PACKAGE, _FOLDER = __name__.partition(".")[0], Path(__file__).parent

_sources: dict[str, bytes] = {}
_originals: dict[str, dict[str, tuple[Any, str]]] = {}


def note_imports() -> None:
    """From now on, note each of the package's modules as it is imported."""
    _sources.update({name: _file(name).read_bytes() for name in (_PACKAGE, __name__)})
    for package in _FOLDER.rglob("__init__.py"):  # Only our own folders get this loader.
        folder = str(package.parent)
        sys.path_importer_cache[folder] = FileFinder(folder, (_Loader, [".py"]))


def code_of(module: ModuleType) -> list[tuple[str, bytes, dict[str, Any]]]:
    """The name, source and patches of `module`, and of all of ours that it imports, however far."""
    if module.__name__.partition(".")[0] != _PACKAGE:
        raise ValueError(f"Only the code of {_PACKAGE} is known. Received: {module.__name__}")
    names, code = [module.__name__], []
    for name in names:
        source = _sources[name] if name in _sources else _file(name).read_bytes()
        code.append((name, source, _patches(name)))
        names += [one for one in _imports(source) if one not in names]
    return code


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        # After a reload, other modules hold a mixture of old and new that no file describes.
        mixture = f"\n# {uuid.uuid4()}" if self.name in _originals else ""
        _sources[self.name] = self.get_data(self.path) + mixture.encode()
        super().exec_module(module)
        _originals[self.name] = dict(_members(module, self.name))


def _file(name: str) -> Path:
    path = _FOLDER.joinpath(*name.split(".")[1:])
    package = path / "__init__.py"
    return package if package.is_file() else path.with_suffix(".py")


@functools.cache
def _imports(source: bytes) -> list[str]:
    """Our modules that the source imports, also within functions. All imports are absolute."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            for member in (f"{node.module}.{alias.name}" for alias in node.names):
                file = _file(member)  # Some file systems would find policy.py under "Policy.py".
                is_module = file.is_file() and member.islower()
                names.append(member if is_module else str(node.module))
    return [name for name in dict.fromkeys(names) if name.partition(".")[0] == _PACKAGE]


def _members(home: Any, module: str, path: str = "") -> Iterator[tuple[str, tuple[Any, str]]]:
    """All that a patch may replace, and the contents of each constant that can change in place."""
    for name, value in list(vars(home).items()):
        if inspect.ismodule(value) or (name.startswith("__") and not inspect.isfunction(value)):
            continue
        is_mutable = name.isupper() and isinstance(value, dict | list | set | np.ndarray)
        yield path + name, (value, repr(value) if is_mutable else "")
        if inspect.isfunction(value) and value.__module__ == module:
            for part in "__code__", "__defaults__", "__kwdefaults__":
                yield f"{path}{name}.{part}", (getattr(value, part), "")
        elif inspect.isclass(value) and value.__module__ == module:
            yield from _members(value, module, f"{path}{name}.")


def _patches(name: str) -> dict[str, Any]:
    """What a program has put in place of the module's own constants, functions and methods."""
    if name not in _originals or name not in sys.modules:
        return {}
    patches = {}
    for path, (value, contents) in _members(sys.modules[name], name):
        original, original_contents = _originals[name].get(path, (None, None))
        if value is not original or contents != original_contents:
            patches[path] = value
    return patches
