"""The runs in a data set's folder. Nothing that looks like a run is passed over without a word."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from futreg_keras.data.readers import is_run
from futreg_keras.data.readers.bag_files import BAG_NAME, is_backup, is_bag, recordings
from futreg_keras.data.readers.frames import natural_order
from futreg_keras.runtime import workspace

EXPLORATION = ""  # Its key among the groups of runs; no target's folder can have this name.
LAYOUT = "Runs go in exploration/<run> and expert/<target>/<run>"
RECORDING_NAME = re.compile(
    r"\.(bag|mcap|db3)\b(?!-(wal|shm|journal)$)|_odom\.txt$|^\d+\.(jpe?g|png)$"
    r"|\.(zip|tar|t?gz|bz2|xz|zst|7z|rar|mp4|avi|mov|mkv|webm|svo2?|h5|hdf5|npz|pkl|tfrecord)$",
    re.IGNORECASE,
)


class Source(NamedTuple):
    """A run's folder, or its bag files, and the names of its copies that are left out."""

    parts: list[Path]
    copies: list[str]


def find_runs(folder: Path) -> tuple[dict[str, list[Source]], dict[str, int]]:
    """Each group's runs, and how many at its end are held out."""
    if not folder.exists():
        raise FileNotFoundError(f"There is no data set at {folder}.")
    top = _sections(folder, "exploration", "expert", "heldout")
    found = _groups(top)
    if not found[EXPLORATION]:
        raise ValueError(f"{folder} has no exploration runs. {LAYOUT}.")
    held = _groups(_sections(top["heldout"], "exploration", "expert")) if "heldout" in top else {}
    for group, extra in held.items():
        if group not in found:
            raise ValueError(f"{folder}: the target {group!r} has only held-out demonstrations.")
        found[group] += extra
    return found, {group: len(extra) for group, extra in held.items() if extra}


def _sections(folder: Path, *names: str) -> dict[str, Path]:
    """The folders with these names, in any letter case and with any separator."""
    sections: dict[str, Path] = {}
    for path in _entries(folder):
        if path.is_dir() and (name := re.sub("[-_ ]", "", path.name.lower())) in names:
            _add(sections, name, path)
        # A saved data set, and the library's own saved drives, may lie beside the recordings.
        elif path.suffix != ".npz" and not (workspace() / "drives").is_relative_to(path.resolve()):
            _refuse_if_recording(path)
    return sections


def _groups(sections: dict[str, Path]) -> dict[str, list[Source]]:
    folders = {EXPLORATION: sections["exploration"]} if "exploration" in sections else {}
    for path in _entries(sections["expert"]) if "expert" in sections else []:
        if path.is_file():
            _refuse_if_recording(path)
        else:
            _add(folders, unicodedata.normalize("NFC", path.name), path)
    groups = {group: _sources(path) for group, path in folders.items()}
    for group, sources in groups.items():
        if group and not sources:
            raise ValueError(f"{folders[group]} has no runs. Add some, or remove the folder.")
    return {EXPLORATION: [], **groups}


def _sources(folder: Path) -> list[Source]:
    if is_run(folder):
        raise ValueError(f"{folder} is itself a run. {LAYOUT}.")
    entries = _entries(folder)
    runs = recordings([path for path in entries if is_bag(path) and not is_backup(path)])
    runs += [[path] for path in entries if not path.is_file()]
    sources = [Source(parts, []) for parts in sorted(runs, key=lambda run: entries.index(run[0]))]
    for path in entries:
        if not any(path in parts for parts in runs) and _looks_like_recording(path):
            owners = [source for source in sources if _is_named_after(path, source.parts)]
            if not owners:
                _refuse_if_recording(path)
            owners[0].copies.append(path.name)
    return sources


def _is_named_after(path: Path, parts: list[Path]) -> bool:
    """As "a.orig.bag" is after "a.bag", and "a.zip" after the folder "a"."""
    return any(path.name.startswith(BAG_NAME.sub(r"\1", part.name) + ".") for part in parts)


def _add(folders: dict[str, Path], name: str, path: Path) -> None:
    if folders.setdefault(name, path) != path:
        raise ValueError(f"{folders[name]} and {path} are one name spelled two ways. Merge them.")


def _looks_like_recording(path: Path) -> bool:
    if path.is_dir():
        return is_run(path) or any(map(is_run, path.rglob("[!.]*")))
    if path.suffix.lower() == ".csv" and path.is_file():
        with open(path, "rb") as table:
            return b"yaw" in table.read(4096).lower()
    return bool(RECORDING_NAME.search(path.name))


def _refuse_if_recording(path: Path) -> None:
    if _looks_like_recording(path):
        raise ValueError(
            f"{path} looks like a recording, but would not be read. {LAYOUT}, each a ROS bag or a "
            "folder of images or a video with a poses.csv. Unpack, convert, rename or move it; to "
            "leave it out, start its name with a dot."
        )


def _entries(folder: Path) -> list[Path]:
    """In natural order, without what editors and archivers leave behind."""
    entries = [
        path for path in folder.glob("[!.]*") if path.name not in ("__MACOSX", "__pycache__")
    ]
    return sorted(entries, key=lambda path: natural_order(path.name))
