"""Runs one notebook, and saves the executed copy without losing anyone's edits."""

import contextlib
import hashlib
import itertools
import json
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from tqdm import tqdm

from futreg_keras.data.files import staged

_BARS = re.compile(r"\r[^\r\n]*?\[\d+:\d+[^\r\n]*?\]|\r *|\x1b\[A")  # all that tqdm writes


class NotebookFailed(ChildProcessError):
    """A cell raised an exception, or the kernel died."""


def execute(source: Path, folder: Path, environment: dict[str, str], stop: threading.Event) -> int:
    """Save `source` in `folder`, as far as it got, and return its peak memory in megabytes."""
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
        with (
            bar,
            client.setup_kernel(cwd=str(folder), env=environment, cleanup_kc=True),
            _watched(psutil.Process(manager.provisioner.pid), stop) as samples,
        ):
            for count, (index, cell) in enumerate(cells, start=1):
                bar.set_postfix_str("", refresh=False)
                bar.update()
                client.execute_cell(cell, index, execution_count=count)
    except (CellExecutionError, DeadKernelError) as error:
        saved = _save(notebook, folder / source.name)
        raise NotebookFailed(f"{error}\n{source.name} failed; see {saved}") from error
    _save(notebook, folder / source.name)
    return round(max(samples) / 1e6)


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
def _watched(kernel: psutil.Process, stop: threading.Event) -> Iterator[list[int]]:
    """Resident bytes of the kernel and its children, ten times a second. `stop` kills them."""
    samples, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(psutil.Error):  # A process may end as we look.
                family = [*kernel.children(recursive=True), kernel]
                samples.append(sum(process.memory_info().rss for process in family))
                for process in family if stop.is_set() else ():
                    process.kill()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
