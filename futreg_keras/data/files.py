"""Files and folders that appear whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LEAST_FREE = 2**16  # bytes; a disk with fewer is full


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to make the file or folder that becomes `path` in one step, if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as scratch:
        draft = Path(scratch) / path.name
        try:
            yield draft
        except Exception as error:
            # A failed write names no file, and NumPy's and HDF5's may not even give the cause.
            code, named = getattr(error, "errno", None), getattr(error, "filename", None)
            is_full = shutil.disk_usage(scratch).free < _LEAST_FREE
            if (is_full or code in _NO_ROOM) and (not named or scratch in str(named)):
                code = code if code in _NO_ROOM else errno.ENOSPC
                raise OSError(code, os.strerror(code), str(path)) from error
            raise
        draft.replace(path)


def check_free(folder: Path) -> None:
    """Refuse to write a new folder over anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} already exists and is in use. Choose another, or delete it.")


def check_writable(folder: Path) -> None:
    """Before long work: rehearse writing this new folder."""
    check_free(folder)
    existed = folder.exists()
    try:
        with staged(folder) as draft:
            draft.mkdir()
    except OSError as error:
        raise OSError(f"Cannot write {folder}: {error.strerror}. Choose another.") from error
    if not existed:
        folder.rmdir()


def write_file(path: Path, content: bytes) -> None:
    """Write or replace a file in one step."""
    with staged(path) as draft:
        draft.write_bytes(content)
