"""Files and folders that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to make the file or folder that becomes `path` in one step, if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)


def check_free(folder: Path) -> None:
    """Refuse to write a new folder over anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} already exists and is in use. Choose another, or delete it.")


def write_file(path: Path, content: bytes) -> None:
    """Write or replace a file in one step."""
    with staged(path) as draft:
        draft.write_bytes(content)
