"""Runs the notebooks, each as soon as those that it follows have finished."""

import contextlib
import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from futreg_keras import runtime
from futreg_keras.data.cache import checksum, digest
from futreg_keras.data.files import write_file
from futreg_keras.profiles import PROFILES
from futreg_keras.study.executing import execute

_AT_ONCE = 2  # notebooks, of which the largest takes about 4 GB

Row = dict[str, Any]


def reproduce(
    profile: str = "paper", data: str | Path | None = None, out: str | Path | None = None
) -> pd.DataFrame:
    """Run every notebook, leaving `notebooks/`, `results/` and `timings.csv` in `out`.

    `out` defaults to the workspace. It also holds the cache, unless $FUTREG_WORKSPACE is set.
    After an interruption it goes on from the notebooks that it was in, unless the settings, the
    data, the code or the saved models have changed. Returns each notebook's time and peak memory.
    """
    if profile not in PROFILES:
        raise ValueError(f"`profile` must be one of {list(PROFILES)}. Received: {profile!r}")
    out = Path(out).expanduser().resolve() if out else runtime.workspace()
    workspace = runtime.workspace() if os.environ.get("FUTREG_WORKSPACE") else out
    if (out / "notebooks").resolve() == runtime.notebooks().resolve():
        raise ValueError(f"{out} holds the original notebooks. Choose another output folder.")
    sources = sorted(runtime.notebooks().glob("[0-9][0-9]_*.ipynb"))
    if not sources:
        raise FileNotFoundError(f"There are no notebooks in {runtime.notebooks()}.")

    # An unattended run must never reach a real robot. Paths are absolute, since a kernel starts
    # in its notebook's folder.
    environment = {k: v for k, v in os.environ.items() if k not in ("FUTREG_ROBOT", "FUTREG_DATA")}
    environment |= {"FUTREG_PROFILE": profile, "FUTREG_WORKSPACE": str(workspace)}
    if data:
        data = Path(data).expanduser().resolve()
        if not data.exists():
            raise FileNotFoundError(f"There is no data set at {data}.")
        environment["FUTREG_DATA"] = str(data)
    if world := environment.get("FUTREG_WORLD"):
        environment["FUTREG_WORLD"] = str(Path(world).expanduser().resolve())

    (out / "notebooks").mkdir(parents=True, exist_ok=True)
    print(
        f"Profile {profile}, on {data or world or 'the simulated office'}, into {out}", flush=True
    )
    settings = {k: v for k, v in sorted(environment.items()) if k.startswith("FUTREG_")}
    inputs = [Path(folder) for folder in (data, environment.get("FUTREG_WORLD")) if folder]
    code = sorted(Path(runtime.__file__).parent.rglob("*.py"))
    key = digest(settings, [_stamps(folder) for folder in inputs], [*map(checksum, code)])
    progress, follows, began = out / ".progress.json", _follows(sources), time.monotonic()
    finished, lock = _finished(progress), threading.Lock()
    rows: dict[Path, Row] = {}

    def run(source: Path, stop: threading.Event) -> None:
        # A run's key is new each time, so what follows a notebook that ran again runs again too.
        own = digest(key, checksum(source), [rows[one]["run"] for one in follows[source]])
        row, models = finished.get(own), _stamps(workspace / "models")
        if row and row["models"].items() <= models.items():
            print(f"{source.stem}: finished before the interruption", flush=True)
        else:
            start = time.monotonic()
            megabytes = execute(source, out / "notebooks", environment, stop)
            seconds, ended = (round(time.monotonic() - since, 1) for since in (start, began))
            row = {"notebook": source.stem, "seconds": seconds, "ended_at": ended}
            row |= {"peak_memory_mb": megabytes, "key": own, "run": uuid.uuid4().hex}
            row["models"] = dict(_stamps(workspace / "models").items() - models.items())
            print(f"{source.stem}: {seconds:.0f} s, peak memory {megabytes} MB", flush=True)
        with lock:
            rows[source] = finished[own] = row
            write_file(progress, json.dumps([*finished.values()]).encode())

    _side_by_side(follows, run)
    if workspace != out and (workspace / "results").is_dir():
        shutil.copytree(workspace / "results", out / "results", dirs_exist_ok=True)
    timings = pd.DataFrame(map(rows.get, sources)).drop(columns=["key", "run", "models"])
    timings.to_csv(out / "timings.csv", index=False)
    progress.unlink()
    print(f"Done in {(time.monotonic() - began) / 60:.1f} minutes.")
    print(f"Executed notebooks: {out / 'notebooks'}\nFigures and tables: {out / 'results'}")
    return timings


def _follows(sources: list[Path]) -> dict[Path, list[Path]]:
    """What each notebook waits for: the numbers in its metadata's "after", or the one before."""
    follows = {}
    for place, source in enumerate(sources):
        after, earlier = nbformat.read(source, 4).metadata.get("after"), sources[:place]
        named = [one for one in earlier if int(one.name[:2]) in (after or ())]
        follows[source] = earlier[-1:] if after is None else named
    return follows


def _side_by_side(
    follows: dict[Path, list[Path]], run: Callable[[Path, threading.Event], None]
) -> None:
    """The lowest numbers go first. A failure or an interruption ends all that are running."""
    order, stop, ready = TopologicalSorter(follows), threading.Event(), list[Path]()
    running: dict[Future[None], Path] = {}
    order.prepare()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            while order.is_active():
                ready = sorted([*ready, *order.get_ready()])
                while ready and len(running) < _AT_ONCE:
                    source = ready.pop(0)
                    running[pool.submit(run, source, stop)] = source
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    done.result()
                    order.done(running.pop(done))
        finally:
            stop.set()


def _stamps(folder: Path) -> dict[str, str]:
    """Each file's size and time of change, also behind links."""
    walk = sorted(os.walk(folder, followlinks=True))
    files = [Path(parent, name) for parent, _, names in walk for name in sorted(names)]
    stats = {str(file): file.stat() for file in files if file.exists()}
    return {file: f"{stat.st_size} {stat.st_mtime_ns}" for file, stat in stats.items()}


def _finished(progress: Path) -> dict[str, dict[str, Any]]:
    """The notebooks that an interrupted run got through, by the key of all that went into each."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        return {row["key"]: row for row in json.loads(progress.read_bytes())}
    return {}
