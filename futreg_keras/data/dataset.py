"""A data set: exploration runs, and demonstrations for each target."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from futreg_keras.data.readers import is_bag, is_run, read_run
from futreg_keras.data.readers.frames import natural_order
from futreg_keras.data.run import Run

FORMAT_VERSION = 1
EXPLORATION = ""  # Its key among the groups of runs; no target's folder can have this name.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Exploration runs, and the expert's runs by target name.

    `held_out` fixes the split: how many runs at the end of each target's list are held out, with
    exploration under the key "". Without it, `split` chooses.
    """

    exploration: list[Run]
    expert: dict[str, list[Run]]
    held_out: dict[str, int] | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(target, str) and target for target in self.expert):
            raise ValueError(f"Target names must be non-empty text. Received: {self.targets}")

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.expert)

    @cached_property
    def digest(self) -> str:
        """A hash of all that training can depend on; the names of runs are not part of it."""
        layout = [[target, len(runs)] for target, runs in self._groups().items()]
        digest = hashlib.sha256(json.dumps([layout, self.held_out], sort_keys=True).encode())
        for _, run in self._runs():
            digest.update(repr((run.frames.shape, run.times is None, run.breaks)).encode())
            for array in _arrays(run).values():
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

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
        return Dataset(train.pop(EXPLORATION), train), Dataset(held.pop(EXPLORATION), held)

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
        arrays: dict = {}
        runs = []
        for index, (group, run) in enumerate(self._runs()):
            arrays |= {f"{key}_{index}": array for key, array in _arrays(run).items()}
            details = {key: getattr(run, key) for key in ("name", "dropped", "notes", "breaks")}
            runs.append([group, details])
        header = dict(
            version=FORMAT_VERSION, targets=self.targets, held_out=self.held_out, runs=runs
        )
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=Path(path).parent) as scratch:
            draft = Path(scratch, "dataset.npz")
            np.savez(draft, header=json.dumps(header), **arrays)
            draft.replace(path)

    @classmethod
    def load(cls, path: str | Path) -> "Dataset":
        """Read a file that `save` wrote."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(arrays["header"].item())
                if header["version"] != FORMAT_VERSION:
                    raise ValueError(f"it is version {header['version']}, not {FORMAT_VERSION}")
                groups: dict = {group: [] for group in [EXPLORATION, *header["targets"]]}
                for index, (group, details) in enumerate(header["runs"]):
                    frames, poses = arrays[f"frames_{index}"], arrays[f"poses_{index}"]
                    groups[group].append(
                        Run(frames, poses, arrays.get(f"times_{index}"), **details)
                    )
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} cannot be read as a saved data set: {error}") from error
        return cls(groups.pop(EXPLORATION), groups, header["held_out"])

    def _groups(self) -> dict[str, list[Run]]:
        return {EXPLORATION: self.exploration, **self.expert}

    def _runs(self) -> Iterator[tuple[str, Run]]:
        return ((group, run) for group, runs in self._groups().items() for run in runs)


def read_dataset(
    folder: str | Path,
    size: int | None,
    *,
    image_topic: str | None = None,
    pose_topic: str | None = None,
) -> Dataset:
    """Read `exploration/<run>`, `expert/<target>/<run>` and, if it is there, `held_out/`."""
    folder = Path(folder).expanduser()
    if not folder.exists():
        raise FileNotFoundError(f"There is no data set at {folder}.")
    paths, held = _find_runs(folder), _find_runs(folder / "held_out")
    if not paths[EXPLORATION]:
        raise ValueError(
            f"{folder} has no exploration runs. A data set is a folder with exploration/<run> "
            "and, optionally, expert/<target>/<run>."
        )
    for group, extra in held.items():
        if group not in paths:
            raise ValueError(f"{folder}: the target {group!r} has only held-out demonstrations.")
        paths[group] += extra
    groups: dict[str, list[Run]] = {group: [] for group in paths}
    jobs = [(group, path) for group in paths for path in paths[group]]
    with tqdm(jobs, desc="Reading runs", unit="run") as progress:
        for group, path in progress:
            run = read_run(path, image_topic=image_topic, pose_topic=pose_topic, size=size)
            groups[group].append(run)
    counts = {group: len(extra) for group, extra in held.items() if extra}
    return Dataset(groups.pop(EXPLORATION), groups, counts or None)


def _arrays(run: Run) -> dict[str, np.ndarray]:
    times = {} if run.times is None else {"times": run.times}
    return {"frames": run.frames, "poses": run.poses, **times}


def _split_in_time(run: Run) -> tuple[list[Run], list[Run]]:
    # Neighbouring frames are near copies of each other, so some are left out between the parts.
    held, gap = max(2, round(len(run) / 9)), max(1, len(run) // 50)
    if len(run) - held - gap < 2:
        raise ValueError(f"The only exploration run, {run!r}, is too short to hold a part out.")
    return [run.cut(0, -held - gap)], [run.cut(-held, len(run))]


def _find_runs(folder: Path) -> dict[str, list[Path]]:
    groups = {EXPLORATION: folder / "exploration"}
    groups |= {target.name: target for target in _entries(folder / "expert")}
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
