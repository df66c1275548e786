"""A folder of images, or a video, with a `poses.csv`, as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from futreg_keras.data.files import check_free, staged
from futreg_keras.data.readers.camera_info import Calibration
from futreg_keras.data.readers.frames import (
    IMAGE_SUFFIXES,
    MAX_FRAMES,
    Size,
    check_count,
    natural_order,
    run_of_images,
)
from futreg_keras.data.readers.timed_video import run_of_video
from futreg_keras.data.readers.video import videos_in
from futreg_keras.data.run import Run

POSE = ("x", "y", "yaw")
REQUIRED = ("image", *POSE)
NANOSECONDS = ("nsec", "nsecs", "nanosec")  # ROS keeps them apart from the whole seconds.
LENGTHS = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}
UNITS = {
    "x": LENGTHS,
    "y": LENGTHS,
    "yaw": dict.fromkeys(["", "rad", "radians"], 1.0)
    | dict.fromkeys(["deg", "degrees", "°"], math.pi / 180),
    "t": {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    "new_segment": {"": 1.0},
    **dict.fromkeys(NANOSECONDS, {"": 1e-9}),
}
TIME_NAME = re.compile(r"(%|ros[_ ]?|header[._]|unix[_ ]?)?(time|(time[_ ]?)?stamp)|secs?|seconds")
EPOCH = (1e9, 4e9)  # Seconds since 1970, from 2001 to 2096: the size of a date gives its unit away.
LONGEST_INTERVAL = 15  # seconds between frames; in milliseconds, that is 67 frames a second
GROUPED_DIGITS = re.compile(r"-?\d{1,3}([\s,.'])\d{3}(\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5
THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # Or is it a decimal comma?
SAVE_AS = 'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8")'
Row = tuple[int, list[str]]  # A line number and its cells.


def read_poses_csv(file: Path, size: Size, calibration: Calibration | None) -> Run:
    header, rows, paths = read_table(file)
    columns = _columns(header, rows)
    poses = np.stack([columns["x"], columns["y"], columns["yaw"]], -1)
    times, notes = _seconds(columns) if "t" in columns else None, []
    if times is None and (unused := [name for name, _ in header if re.search("time|stamp", name)]):
        notes.append(f"the column {unused[0]} was not used, so gaps are not seen; head times 't'")
    order = _frame_order([path.name for path in paths], poses, times)
    if times is not None and len(back := np.flatnonzero(np.diff(times[order]) < 0)):
        raise ValueError(
            f"line {rows[order[back[0] + 1]][0]}: t runs backwards. Sort the rows by t or, "
            "if the clock restarted there, make two runs"
        )
    breaks = tuple(np.flatnonzero(columns.get("new_segment", np.zeros(len(rows)))[order][1:]) + 1)
    if not paths:
        return run_of_video(file, size, calibration, poses, times, breaks, notes)
    unlisted = _count_unlisted(file.parent, paths)
    notes += ["rows sorted as text were put in frame order"] * (order != sorted(order))
    return run_of_images(
        [paths[index] for index in order],
        size,
        calibration,
        poses[order],
        notes,
        times=None if times is None else times[order],
        dropped={f"not listed in {file.name}": unlisted} if unlisted else {},
        breaks=breaks,
    )


def read_table(file: Path) -> tuple[list[tuple[str, str]], list[Row], list[Path]]:
    """The header, the rows, and the image that each row names, unless they go with a video."""
    # A title or a comment in another encoding does no harm, so its bytes are let through.
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:100]:
        raise ValueError(f"it is UTF-16, or no text. {SAVE_AS}")
    header, rows = _table(text, POSE if videos_in(file.parent) else REQUIRED)
    check_count(len(rows))
    used = [index for index, (name, _) in enumerate(header) if name in (*REQUIRED, *UNITS)]
    for cells in [unit for _, unit in header], *(cells for _, cells in rows):
        if odd := [cell for i, cell in enumerate(cells) if "\ufffd" in cell and i in used]:
            raise ValueError(f"{odd[0]!r} is not in UTF-8. {SAVE_AS}")
    if "image" not in dict(header):
        return header, rows, []
    column = [name for name, _ in header].index("image")
    paths = [_locate(file.parent, "".join(cells[column : column + 1]), n) for n, cells in rows]
    return header, rows, paths


def write_run(folder: str | Path, run: Run) -> None:
    """Save `run` as PNGs and a `poses.csv` in a new or empty `folder`, whole or not at all."""
    folder = Path(folder).expanduser()
    check_free(folder)
    columns = {"image": [f"{index:06d}.png" for index in range(len(run))]}
    columns |= zip(POSE, run.poses.T.tolist(), strict=True)
    if run.times is not None:
        columns["t"] = run.times.tolist()
    if run.breaks:
        columns["new_segment"] = [str(int(index in run.breaks)) for index in range(len(run))]
    with staged(folder) as draft:
        draft.mkdir()
        for name, frame in zip(columns["image"], run.frames, strict=True):
            Image.fromarray(frame).save(draft / name, compress_level=1)  # the fastest
        with open(draft / "poses.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def _table(text: str, required: tuple[str, ...]) -> tuple[list[tuple[str, str]], list[Row]]:
    """The header as (name, unit) pairs and the rows below it, by the separator that shows one."""
    closest: list[str] = []
    for separator in ",;\t| ":
        rows = _rows(text, separator)
        for _, cells in islice(rows, 100):
            header = [_heading(cell) for cell in cells]
            found = [name for name in required if name in dict(header)]
            if len(found) == len(required):
                clocks = [i for i, (name, _) in enumerate(header) if TIME_NAME.fullmatch(name)]
                if clocks and "t" not in dict(header):
                    header[clocks[0]] = "t", header[clocks[0]][1]
                return header, list(islice(rows, MAX_FRAMES + 1))
            closest = max(closest, found, key=len)
    missing = ", ".join(name for name in required if name not in closest)
    raise ValueError(f"no header row names the columns {', '.join(required)} (missing: {missing})")


def _rows(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; is a quote left open?") from error


def _heading(cell: str) -> tuple[str, str]:
    name, *unit = re.split(
        r"[(\[]|_(?=(?:[cm]?m|[mun]?s|sec|deg|rad)$)", cell.casefold().lstrip("#"), maxsplit=1
    )
    return name.strip(), "".join(unit).strip(" )]")


def _columns(header: list[tuple[str, str]], rows: list[Row]) -> dict[str, np.ndarray]:
    """The numeric columns, in metres, radians and seconds."""
    names = [name for name, _ in header]
    for name in ("image", *UNITS):
        if names.count(name) > 1:
            raise ValueError(f"the header names the column {name} twice")
    width = max(index for index, name in enumerate(names) if name) + 1
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has {len(cells)} cells, but the header has {len(header)}. "
                "With decimal commas, separate the columns by semicolons"
            )
        cells += [""] * (width - len(cells))
    yaws = [cells[names.index("yaw")] for _, cells in rows]
    has_points = any("." in yaw for yaw in yaws)  # Never large, so a point there is a decimal one.
    columns = {}
    for index, (name, unit) in enumerate(header):
        if name not in UNITS:
            continue
        if unit not in UNITS[name]:
            known = ", ".join(filter(None, UNITS[name]))
            raise ValueError(f"the column {name} has the unit {unit!r}; use one of {known}")
        column = [(line, cells[index]) for line, cells in rows]
        if name in REQUIRED or any(cell for _, cell in column):
            is_date = name == "t" and ":" in column[0][1]
            values = _dates(column) if is_date else _numbers(name, column, has_points)
            columns[name] = values * UNITS[name][unit]
    return columns


def _dates(column: list[tuple[int, str]]) -> np.ndarray:
    seconds = []
    for line, cell in column:
        try:
            date = datetime.fromisoformat(cell)
        except ValueError:
            example = "seconds or a date like 2024-05-01 10:00:00.25"
            raise ValueError(f"line {line}: the time is {cell!r}, not {example}") from None
        seconds.append(date.replace(tzinfo=date.tzinfo or UTC).timestamp())
    return np.array(seconds)


def _seconds(columns: dict[str, np.ndarray]) -> np.ndarray:
    times = columns["t"] + sum(columns.get(name, 0) for name in NANOSECONDS)
    scales = [scale for scale in UNITS["t"].values() if EPOCH[0] < times[0] * scale < EPOCH[1]]
    times = times * (scales[0] if scales else 1)
    if times.max() > EPOCH[1] or (len(times) > 2 and np.median(np.diff(times)) > LONGEST_INTERVAL):
        raise ValueError(f"the time {times[-1]:g} is not in seconds; head the column 't (ms)', say")
    if len(times) > 2 and len(np.unique(times)) <= len(times) / 2:
        raise ValueError(
            "most times are the same as another, as when a spreadsheet has rounded them. Export "
            "them again with all their decimals, or delete the column"
        )
    return times


def _numbers(name: str, column: list[tuple[int, str]], file_has_points: bool) -> np.ndarray:
    has_points = any("." in cell and "," not in cell for _, cell in column)
    values = []
    for line, cell in column:
        number = cell.replace("\N{MINUS SIGN}", "-")
        if grouped := GROUPED_DIGITS.fullmatch(number):
            number = number.replace(grouped[1], "")
        if ("," in number and has_points) or (file_has_points and THOUSANDS.fullmatch(number)):
            raise ValueError(
                f"line {line}: {name} is {cell!r}, in a file with both points and commas. "
                "Use one decimal mark and no thousands separator"
            )
        try:
            values.append(float(number.replace(",", ".")))
        except ValueError:
            raise ValueError(f"line {line}: {name} is {cell!r}, which is not a number") from None
        if not math.isfinite(values[-1]):
            raise ValueError(f"line {line}: {name} is {cell!r}; NaN and infinity cannot be right")
    return np.array(values)


def _locate(folder: Path, cell: str, line: int) -> Path:
    if not cell:
        raise ValueError(f"line {line} names no image")
    windows = PureWindowsPath(cell)
    if windows.drive and not Path(cell).exists():
        # The run was copied from another machine: the end of the path is still right.
        tails = (folder.joinpath(*windows.parts[start:]) for start in range(1, len(windows.parts)))
        return next((tail for tail in tails if tail.is_file()), Path(cell))
    return folder / cell.replace("\\", "/")


def _frame_order(names: list[str], poses: np.ndarray, times: np.ndarray | None) -> list[int]:
    """The rows' own order, unless they were sorted as text (1, 10, 2) with their poses."""
    order = list(range(len(poses)))
    if not names:
        return order
    patterns = {re.sub(r"\d+(?=\D*$)", "", name) for name in names}
    natural = sorted(order, key=lambda index: natural_order(names[index]))
    if natural == order or names != sorted(names) or len(patterns) > 1:
        return order
    track = poses if times is None else times
    if np.abs(np.diff(track[natural], axis=0)).sum() > np.abs(np.diff(track, axis=0)).sum():
        raise ValueError(
            "the image names are sorted as text (1, 10, 2) while the poses are in driving order, "
            "so they are paired wrongly. List the images by number"
        )
    return natural


def _count_unlisted(folder: Path, paths: list[Path]) -> int:
    """Images beside the listed ones. Those outside the run's folder may be other runs'."""
    listed = set(paths)
    return sum(
        path not in listed and path.suffix.lower() in IMAGE_SUFFIXES
        for parent in {path.parent for path in paths}
        if parent.is_dir() and parent.resolve().is_relative_to(folder.resolve())
        for path in parent.glob("[!.]*")
    )
