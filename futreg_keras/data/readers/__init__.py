"""Recordings as runs: `read_run` recognises the format, and each format has a file here."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from types import ModuleType

from futreg_keras.data.readers.bag import read_bag
from futreg_keras.data.readers.frames import Size
from futreg_keras.data.readers.odom_txt import read_odom_txt
from futreg_keras.data.readers.plausibility import check_plausible
from futreg_keras.data.readers.poses_csv import read_poses_csv, read_table, write_run
from futreg_keras.data.readers.vint import read_vint
from futreg_keras.data.run import Run

__all__ = ["is_bag", "is_run", "read_run", "write_run"]

# An unfinished `.bag.active` is among them so that it gets an error and is not overlooked.
BAG_ENDINGS = (".bag", ".mcap", ".db3", ".bag.active")
INDEX_FILES = ("poses.csv", "traj_data.pkl", "*_odom.txt", "metadata.yaml")
READERS = {".csv": read_poses_csv, ".pkl": read_vint, ".txt": read_odom_txt}


def read_run(
    path: str | Path,
    *,
    image_topic: str | None = None,
    pose_topic: str | None = None,
    size: Size = None,
) -> Run:
    """Read one recording: a ROS bag, or a folder of images and poses (see docs/recordings.md).

    `image_topic` and `pose_topic` choose among a bag's topics; other formats ignore them. As each
    frame is read, `size=64` keeps its central square at 64 pixels, and `size="whole"` all of it at
    about 160x120.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no recording at {path}.")
    if size not in (None, "whole") and not (isinstance(size, Integral) and size > 0):
        raise ValueError(f'`size` must be a number of pixels, "whole" or None. Received: {size!r}')
    source = _find_source(path)
    try:
        if source.is_dir() or is_bag(source):
            run = read_bag(source, size, image_topic, pose_topic)
        else:
            run = READERS[source.suffix.lower()](source, size)
        check_plausible(run.poses, run.times)
    except ValueError as error:
        raise ValueError(f"{source}: {str(error).removeprefix('Run: ').rstrip('.')}.") from error
    whole = path if path.is_dir() or is_bag(path) else path.parent
    return replace(run, name=os.path.basename(os.path.abspath(whole)))


def fingerprint(path: Path) -> list[tuple[str, int, int, int]]:
    """The name, size and dates of every file that `read_run(path)` may read."""
    source, files = _find_source(path), {path, *path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")}
    if source.suffix.lower() == ".csv":
        with suppress(ValueError):  # Reading the run will say what is wrong.
            files |= set(read_table(source)[2])
    found = {os.path.abspath(file): file.stat() for file in files if file.is_file()}
    return sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found.items())


def modules() -> list[ModuleType]:
    """The code that decides how a recording reads."""
    parts = ("data.readers", "data.continuity", "data.images", "data.ros_images", "poses")
    prefixes = tuple(f"futreg_keras.{part}" for part in parts)
    return [sys.modules[name] for name in sorted(sys.modules) if name.startswith(prefixes)]


def is_bag(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(BAG_ENDINGS)


def is_run(path: Path) -> bool:
    """Whether `path` is one recording, as opposed to a folder of them."""
    return is_bag(path) or bool(_index_files(path))


def _index_files(folder: Path) -> list[Path]:
    """The files that say how to read `folder`, of the first format that has any."""
    files = sorted(folder.glob("[!.]*"))
    for pattern in INDEX_FILES:
        if found := [file for file in files if Path(file.name.lower()).match(pattern)]:
            return found
    return []


def _find_source(path: Path) -> Path:
    """The bag, or the file of poses, that `path` stands for."""
    if path.is_dir():
        found = _index_files(path) or sorted(filter(is_bag, path.glob("[!.]*")))
    else:
        known = is_bag(path) or path.suffix.lower() in READERS or path.name in INDEX_FILES
        found = [path] if known else []
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise ValueError(f"{path} holds several recordings ({names}); a run is one of them.")
    if not found:
        raise ValueError(
            f"{path} is not a recording. A run is a .bag, .mcap or .db3 file, a ROS 2 bag folder, "
            "or a folder of images with a poses.csv, traj_data.pkl or <run>_odom.txt."
        )
    return found[0].parent if found[0].suffix.lower() == ".yaml" else found[0]
