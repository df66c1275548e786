"""Runs in the workspace's cache, so that each is decoded or simulated once."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from futreg_keras.data.cache import cached
from futreg_keras.data.mapped import map_frames
from futreg_keras.data.run import Run


def cached_run(name: str, depends_on: Any, make: Callable[[], Run]) -> Run:
    """The run that `make` gives, kept in the cache, with its frames mapped.

    `depends_on` must hold the calling module, which also stands for the layout of the files here.
    """

    def write(folder: Path) -> None:
        run = make()
        np.save(folder / "frames.npy", run.frames)
        np.save(folder / "hashes.npy", run.frame_hashes)
        times = None if run.times is None else run.times.tolist()
        rest = dict(run.details, poses=run.poses.tolist(), times=times)
        (folder / "run.json").write_text(json.dumps(rest))

    folder = cached(name, depends_on, write)
    run = Run(map_frames(folder / "frames.npy"), **json.loads((folder / "run.json").read_text()))
    vars(run)["frame_hashes"] = np.load(folder / "hashes.npy")
    return run
