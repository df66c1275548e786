"""Runs the notebooks in order, and saves executed copies without losing anyone's edits."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from tqdm import tqdm

from futreg_keras import runtime
from futreg_keras.data.cache import checksum, digest
from futreg_keras.data.files import staged, write_file
from futreg_keras.profiles import PROFILES

_BARS = re.compile(r"\r[^\r\n]*?\[\d+:\d+[^\r\n]*?\]|\r *|\x1b\[A")  # all that tqdm writes


class NotebookFailed(ChildProcessError):
    """A cell raised an exception, or the kernel died."""


def reproduce(
    profile: str = "quick", data: str | Path | None = None, out: str | Path | None = None
) -> pd.DataFrame:
    """Run every notebook, leaving `notebooks/`, `results/` and `timings.csv` in `out`.

    `out` defaults to the workspace. It also holds the cache, unless $FUTREG_WORKSPACE is set.
    After an interruption it goes on from the notebook that it was in, unless the settings, the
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
    progress = out / ".progress.json"
    rows: list[dict[str, Any]] = []
    finished = _finished(progress)
    for source in sources:
        key, models = digest(key, checksum(source)), _stamps(workspace / "models")
        row = finished.get(key)
        if row and row["models"].items() <= models.items():
            print(f"{source.stem}: finished before the interruption", flush=True)
        else:
            finished, start = {}, time.monotonic()  # All later notebooks run again too.
            with _memory_samples() as samples:
                _run(source, out / "notebooks", environment)
            seconds, megabytes = round(time.monotonic() - start, 1), round(max(samples) / 1e6)
            row = {"notebook": source.stem, "seconds": seconds, "peak_memory_mb": megabytes}
            row |= {
                "key": key,
                "models": dict(_stamps(workspace / "models").items() - models.items()),
            }
            write_file(progress, json.dumps([*rows, row]).encode())
            print(f"{source.stem}: {seconds:.0f} s, peak memory {megabytes} MB", flush=True)
        rows.append(row)
    if workspace != out and (workspace / "results").is_dir():
        shutil.copytree(workspace / "results", out / "results", dirs_exist_ok=True)
    timings = pd.DataFrame(rows).drop(columns=["key", "models"])
    timings.to_csv(out / "timings.csv", index=False)
    progress.unlink()
    print(f"Done in {timings.seconds.sum() / 60:.1f} minutes.")
    print(f"Executed notebooks: {out / 'notebooks'}\nFigures and tables: {out / 'results'}")
    return timings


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


def _run(source: Path, folder: Path, environment: dict[str, str]) -> None:
    """Execute one notebook and save it in `folder`, as far as it got if it fails."""
    notebook = nbformat.read(source, as_version=4)
    cells = [(index, cell) for index, cell in enumerate(notebook.cells) if cell.cell_type == "code"]
    for _, cell in cells:  # Or a failed run would show the shipped outputs as its own.
        cell.outputs, cell.execution_count = [], None
    bar = tqdm(
        desc=source.stem,
        total=len(cells),
        bar_format="{desc}: cell {n_fmt}/{total_fmt} [{elapsed}]{postfix}",
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        dynamic_ncols=True,
        leave=False,
    )

    class Client(NotebookClient):
        def process_message(self, msg: dict[str, Any], *args: Any) -> NotebookNode | None:
            """Show a long cell's own progress bar beside ours, and keep it out of the notebook."""
            content = msg["content"]
            if content.get("name") == "stderr":
                if lines := content["text"].replace("\x1b[A", "").strip().splitlines():
                    bar.set_postfix_str(lines[-1], refresh=False)
                    bar.update(0)
                content["text"] = _BARS.sub("", content["text"])
                if not content["text"].strip():
                    return None
            return super().process_message(msg, *args)

    # With no kernel folders to search, Jupyter uses the Python that is running now.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = Client(notebook, manager, coalesce_streams=True, record_timing=False)
    # The kernel has nothing to finish, and ipykernel's own shutdown can print tracebacks.
    client.shutdown_kernel = "immediate"
    try:
        with bar, client.setup_kernel(cwd=str(folder), env=environment, cleanup_kc=True):
            for count, (index, cell) in enumerate(cells, start=1):
                bar.set_postfix_str("", refresh=False)
                bar.update()
                client.execute_cell(cell, index, execution_count=count)
    except (CellExecutionError, DeadKernelError) as error:
        saved = _save(notebook, folder / source.name)
        raise NotebookFailed(f"{error}\n{source.name} failed; see {saved}") from error
    _save(notebook, folder / source.name)


def _save(notebook: NotebookNode, path: Path) -> Path:
    """Write to `path`, or to NAME.2.ipynb, NAME.3.ipynb, ... if that would lose an edit."""
    alternatives = (path.with_suffix(f".{number}.ipynb") for number in itertools.count(2))
    target = next(name for name in itertools.chain([path], alternatives) if not _edited(name))
    if target != path:
        print(f"Kept your edited {path.name}; the original's results are in {target.name}.")
    notebook.metadata["futreg"] = _fingerprint(notebook)
    with staged(target) as draft:
        nbformat.write(notebook, draft)
    return target


def _edited(path: Path) -> bool:
    """Whether a file is there that is not, outputs aside, as `_save` left it."""
    if not path.exists():
        return False
    try:
        notebook = nbformat.read(path, as_version=4)
    except Exception:  # Whatever it is, it is not ours to replace.
        return True
    return notebook.metadata.get("futreg") != _fingerprint(notebook)


def _fingerprint(notebook: NotebookNode) -> dict[str, Any]:
    cells = [
        (cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells
    ]
    return {"version": 1, "cells": hashlib.sha256(json.dumps(cells).encode()).hexdigest()}


@contextlib.contextmanager
def _memory_samples() -> Iterator[list[int]]:
    """Resident bytes of the kernel and the processes it starts, sampled ten times a second."""
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(psutil.Error):  # A process may end as we look.
                children = psutil.Process().children(recursive=True)
                samples.append(sum(child.memory_info().rss for child in children))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
