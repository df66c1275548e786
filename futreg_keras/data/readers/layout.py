"""The runs in a data set's folder."""

import unicodedata
from pathlib import Path

from futreg_keras.data.readers import is_bag, is_run
from futreg_keras.data.readers.frames import natural_order

EXPLORATION = ""  # Its key among the groups of runs; no target's folder can have this name.


def find_runs(folder: Path) -> tuple[dict[str, list[Path]], dict[str, int]]:
    """Each group's runs, and how many at its end are from `held_out/`."""
    if not folder.exists():
        raise FileNotFoundError(f"There is no data set at {folder}.")
    paths, held = _groups(folder), _groups(folder / "held_out")
    if not paths[EXPLORATION]:
        raise ValueError(
            f"{folder} has no exploration runs. A data set is a folder with exploration/<run> "
            "and, optionally, expert/<target>/<run>."
        )
    for group, extra in held.items():
        if group not in paths:
            raise ValueError(f"{folder}: the target {group!r} has only held-out demonstrations.")
        paths[group] += extra
    return paths, {group: len(extra) for group, extra in held.items() if extra}


def _groups(folder: Path) -> dict[str, list[Path]]:
    groups = {EXPLORATION: folder / "exploration"}
    groups |= {
        unicodedata.normalize("NFC", path.name): path for path in _entries(folder / "expert")
    }
    runs = {}
    for group, parent in groups.items():
        if is_run(parent):
            raise ValueError(
                f"{parent} is itself a run. Runs go in exploration/<run> and expert/<target>/<run>."
            )
        runs[group] = _entries(parent)
        if group and not runs[group]:
            raise ValueError(f"{parent} has no runs. Add demonstrations, or remove the folder.")
    return runs


def _entries(folder: Path) -> list[Path]:
    """Folders and bag files in natural order, without what editors and archivers leave behind."""
    entries = [
        path
        for path in folder.glob("[!.]*")
        if path.name not in ("__MACOSX", "__pycache__") and (not path.is_file() or is_bag(path))
    ]
    return sorted(entries, key=lambda path: natural_order(path.name))
