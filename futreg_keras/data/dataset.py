"""A data set: exploration runs, and demonstrations for each target."""

import json
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from futreg_keras.body import Robot
from futreg_keras.data import images, readers
from futreg_keras.data.cache import checksum, digest
from futreg_keras.data.cached_runs import cached_run
from futreg_keras.data.files import staged
from futreg_keras.data.mapped import mapping, release
from futreg_keras.data.readers.camera_info import find_calibration
from futreg_keras.data.readers.consistency import check_aspects, check_distinct, check_ending
from futreg_keras.data.readers.frames import Size
from futreg_keras.data.readers.layout import EXPLORATION, Source, find_runs
from futreg_keras.data.readers.robot_toml import read_robot_toml, robot_of
from futreg_keras.data.run import Run

FORMAT_VERSION = 2  # Version 1 has no robot and no cameras.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Exploration runs, and the expert's runs by target name, and the robot that drove them.

    `held_out` fixes the split: how many runs at the end of each target's list are held out, with
    exploration under the key "". Without it, `split` chooses.
    """

    exploration: list[Run]
    expert: dict[str, list[Run]]
    held_out: dict[str, int] | None = None
    robot: Robot = Robot()

    def __post_init__(self) -> None:
        if not all(isinstance(target, str) and target for target in self.expert):
            raise ValueError(f"Target names must be non-empty text. Received: {self.targets}")

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.expert)

    @property
    def digest(self) -> str:
        """A hash of all that training can depend on; the names of runs are not part of it."""
        groups = [(group, self.digest_of(group)) for group in self._groups()]
        return digest(groups, sorted((self.held_out or {}).items()))

    def digest_of(self, target: str = EXPLORATION) -> str:
        """A hash of the robot and of one target's runs, or by default the exploration runs."""
        return digest(self.robot, [run.digest for run in self._groups()[target]])

    def resized(self, size: int) -> "Dataset":
        """The same runs with the central square of each frame. Mapped frames stay on disk."""

        def squares(run: Run) -> Run:
            frames = np.stack([images.crop_resize(frame, size) for frame in run.frames])
            release(run.frames)
            return replace(run, frames=frames)

        def resize(run: Run) -> Run:
            if run.frames.shape[1:3] == (size, size):
                return run
            if mapping(run.frames) is None:
                return squares(run)
            key = (run.digest, run.details, size, code)
            return cached_run("squares", key, partial(squares, run))

        code = digest(sys.modules[__name__])
        groups = {group: list(map(resize, runs)) for group, runs in self._groups().items()}
        return Dataset(groups.pop(EXPLORATION), groups, self.held_out, self.robot)

    def split(self) -> tuple["Dataset", "Dataset"]:
        """Training and held-out sets with the same targets: the last ninth of each group's runs.

        A lone exploration run is cut in time, and a lone demonstration trains.
        """
        train, held = {}, {}
        for group, runs in self._groups().items():
            count = max(1, round(len(runs) / 9)) if len(runs) > 1 else 0
            if self.held_out is not None:
                count = self.held_out.get(group, 0)
            train[group], held[group] = runs[: len(runs) - count], runs[len(runs) - count :]
        if self.held_out is None and len(self.exploration) == 1:
            train[EXPLORATION], held[EXPLORATION] = _split_in_time(self.exploration[0])
        return (
            Dataset(train.pop(EXPLORATION), train, robot=self.robot),
            Dataset(held.pop(EXPLORATION), held, robot=self.robot),
        )

    def report(self) -> pd.DataFrame:
        """A row for each run: the frames kept, those dropped and why, segments and metres."""
        rows = [
            (
                "expert" if target else "exploration",
                target,
                run.name,
                len(run),
                sum(run.dropped.values()),
                "; ".join(f"{count} {reason}" for reason, count in run.dropped.items()),
                len(run.segments()),
                round(run.metres(), 2),
                "; ".join(run.notes),
            )
            for target, run in self._runs()
        ]
        columns = ["kind", "target", "run", "kept", "dropped", "why", "segments", "metres", "notes"]
        return pd.DataFrame(rows, columns=columns)

    def save(self, path: str | Path) -> None:
        """Write one uncompressed `.npz` file, whole or not at all."""
        runs = [(group, run.details) for group, run in self._runs()]
        header = dict(version=FORMAT_VERSION, targets=self.targets, held_out=self.held_out)
        arrays: dict = {"header": json.dumps(dict(header, robot=asdict(self.robot), runs=runs))}
        for index, (_, run) in enumerate(self._runs()):
            arrays |= {f"frames_{index}": run.frames, f"poses_{index}": run.poses}
            arrays |= {} if run.times is None else {f"times_{index}": run.times}
        with staged(Path(path)) as draft, open(draft, "wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Dataset":
        """Read a file that `save` wrote."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(arrays["header"].item())
                if header["version"] not in (1, FORMAT_VERSION):
                    raise ValueError(f"it is version {header['version']}, from a newer release")
                robot = Robot(**header.get("robot", {}))
                groups: dict = {group: [] for group in [EXPLORATION, *header["targets"]]}
                for index, (group, details) in enumerate(header["runs"]):
                    frames, poses = arrays[f"frames_{index}"], arrays[f"poses_{index}"]
                    groups[group].append(
                        Run(frames, poses, arrays.get(f"times_{index}"), **details)
                    )
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} cannot be read as a saved data set: {error}") from error
        return cls(groups.pop(EXPLORATION), groups, header["held_out"], robot)

    def _groups(self) -> dict[str, list[Run]]:
        return {EXPLORATION: self.exploration, **self.expert}

    def _runs(self) -> Iterator[tuple[str, Run]]:
        return ((group, run) for group, runs in self._groups().items() for run in runs)


def read_dataset(
    folder: str | Path,
    size: Size,
    *,
    image_topic: str | None = None,
    pose_topic: str | None = None,
    cache: bool = False,
) -> Dataset:
    """Read `exploration/<run>`, `expert/<target>/<run>` and any `held_out/`.

    A `robot.toml` or a `camera_info.yaml` in the folder overrides what the runs say.
    """
    folder = Path(folder).expanduser()
    sources, held_out = find_runs(folder)
    stated, camera_info = read_robot_toml(folder), find_calibration(folder)
    shared = digest(sys.modules[__name__], camera_info and checksum(camera_info))
    options: dict[str, Any] = {"size": size, "image_topic": image_topic, "pose_topic": pose_topic}

    def decode(source: Source) -> Run:
        run = readers.read_run(*source.parts, camera_info=camera_info, **options)
        notes = (f"{name} was left out as a backup or copy of this run" for name in source.copies)
        return replace(run, notes=(*run.notes, *notes))

    def recall(source: Source) -> Run:
        key = (list(map(readers.fingerprint, source.parts)), source.copies, options, shared)
        return cached_run("run", key, partial(decode, source))

    jobs = [source for group in sources.values() for source in group]
    with tqdm(jobs, desc="Reading runs", unit="run") as progress:
        runs = {source.parts[0]: (recall if cache else decode)(source) for source in progress}
    robot, groups = robot_of(stated, runs), {}
    if size == "whole":
        check_aspects(runs, robot.aspect, "robot.toml" if "aspect" in stated else jobs[0].parts[0])
    for group in sources:
        own = {source.parts[0]: runs[source.parts[0]] for source in sources[group]}
        check_distinct(own)
        if group != EXPLORATION:
            check_ending(own)
        groups[group] = list(own.values())
    return Dataset(groups.pop(EXPLORATION), groups, held_out or None, robot)


def cached_dataset(folder: str | Path, size: Size, **topics: str | None) -> Dataset:
    """`read_dataset`, with each run decoded once into the workspace and its frames mapped."""
    return read_dataset(folder, size, cache=True, **topics)


def _split_in_time(run: Run) -> tuple[list[Run], list[Run]]:
    # Neighbouring frames are near copies of each other, so some are left out between the parts.
    held, gap = max(2, round(len(run) / 9)), max(1, len(run) // 50)
    if len(run) - held - gap < 2:
        raise ValueError(f"The only exploration run, {run!r}, is too short to hold a part out.")
    return [run.cut(0, -held - gap)], [run.cut(-held, len(run))]
