"""Recordings as runs: `read_run` recognises the format, and each format has a file here."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from futreg_keras.data.readers.bag import read_bag
from futreg_keras.data.readers.bag_files import is_backup, is_bag, recordings
from futreg_keras.data.readers.camera_info import find_calibration, read_calibration
from futreg_keras.data.readers.frames import Size, natural_order
from futreg_keras.data.readers.odom_txt import read_odom_txt
from futreg_keras.data.readers.plausibility import check_moves
from futreg_keras.data.readers.poses_csv import read_poses_csv, read_table, write_run
from futreg_keras.data.readers.video import VIDEO_SUFFIXES
from futreg_keras.data.readers.vint import read_vint
from futreg_keras.data.run import Run

__all__ = ["is_run", "read_run", "write_run"]

INDEX_FILES = ("poses.csv", "traj_data.pkl", "*_odom.txt")
READERS = {".csv": read_poses_csv, ".pkl": read_vint, ".txt": read_odom_txt}


def read_run(
    path: str | Path,
    *more_parts: str | Path,
    image_topic: str | None = None,
    pose_topic: str | None = None,
    size: Size = None,
    camera_info: str | Path | None = None,
) -> Run:
    """Read one recording: a ROS bag, or images or a video with poses (see docs/recordings.md).

    `more_parts` are the further files of a split bag. `image_topic` and `pose_topic` choose among
    a bag's topics; other formats ignore them. As each frame is read, `size=64` keeps its central
    square at 64 pixels, and `size="whole"` all of it at about 160x120. `camera_info` is a
    calibration file, in place of the recording's own.
    """
    path = Path(path).expanduser()
    if size not in (None, "whole") and not (isinstance(size, Integral) and size > 0):
        raise ValueError(f'`size` must be a number of pixels, "whole" or None. Received: {size!r}')
    files = [file for part in (path, *more_parts) for file in _sources(Path(part).expanduser())]
    try:
        if not camera_info and not is_bag(path):
            camera_info = find_calibration(files[0].parent)
        calibration = read_calibration(Path(camera_info).expanduser()) if camera_info else None
        if is_bag(files[0]):
            run = read_bag(files, size, calibration, image_topic, pose_topic)
        elif more_parts:
            raise ValueError("only a bag can have further parts")
        else:
            run = READERS[files[0].suffix.lower()](files[0], size, calibration)
        check_moves(run.poses)
    except ValueError as error:
        raise ValueError(f"{files[0]}: {str(error).removeprefix('Run: ').rstrip('.')}.") from error
    whole = path if path.is_dir() or is_bag(path) else path.parent
    return replace(run, name=os.path.basename(os.path.abspath(whole)))


def fingerprint(path: Path) -> list[tuple[str, int, int, int]]:
    """The name, size and dates of every file that `read_run(path)` may read."""
    sources = _sources(path)
    files = {*sources, *path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")}
    files |= {Path(f"{path}-wal"), Path(f"{path}-journal")}
    if sources[0].suffix.lower() == ".csv":
        with suppress(ValueError):  # Reading the run will say what is wrong.
            files |= set(read_table(sources[0])[2])
    found = {os.path.abspath(file): file.stat() for file in files if file.is_file()}
    return sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found.items())


def is_run(path: Path) -> bool:
    """Whether `path` is one recording, as opposed to a folder of them."""
    return is_bag(path) or bool(_index_files(path)) or _is_ros2_folder(path)


def _index_files(folder: Path) -> list[Path]:
    """The files that say how to read `folder`, of the first format that has any."""
    files = sorted(folder.glob("[!.]*"))
    for pattern in INDEX_FILES:
        if found := [file for file in files if Path(file.name.lower()).match(pattern)]:
            return found
    return []


def _is_ros2_folder(path: Path) -> bool:
    return (file := path / "metadata.yaml").is_file() and b"rosbag2" in file.read_bytes()


def _sources(path: Path) -> Sequence[Path]:
    """The bag files, or the one file of poses, that `path` stands for."""
    if not path.exists():
        raise FileNotFoundError(f"There is no recording at {path}.")
    if path.name == "metadata.yaml" or (path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES):
        path = path.parent
    if is_bag(path) or (path.is_file() and path.suffix.lower() in READERS):
        return [path]
    bags = [file for file in path.glob("[!.]*") if is_bag(file) and not is_backup(file)]
    bags.sort(key=lambda file: natural_order(file.name))
    found = [[file] for file in _index_files(path)]
    if not found and _is_ros2_folder(path):
        listed = re.findall(rb"(\d+)\.(?:db3|mcap)", (path / "metadata.yaml").read_bytes())
        if len(bags) < max(len(set(listed)), 1):
            raise ValueError(f"{path}: a file that its metadata.yaml lists is missing.")
        return bags
    if len(found := found or recordings(bags)) > 1:
        names = ", ".join(files[0].name for files in found)
        raise ValueError(f"{path} holds several recordings ({names}); a run is one of them.")
    if not found:
        raise ValueError(
            f"{path} is not a recording. A run is a .bag, .mcap or .db3 file, a ROS 2 bag folder, "
            "a folder of images with a poses.csv, traj_data.pkl or <run>_odom.txt, or a folder "
            "with a video and a poses.csv."
        )
    return found[0]
