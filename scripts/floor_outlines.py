"""The visible floor in real robots' frames, from the model-labelled outlines beside this file.

The recordings are other people's and are not part of the project. `recordings` is a folder with
`freiburg/` and `vint/sacson/` in it.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.path import Path as Polygon

from futreg_keras.data.readers import read_run
from futreg_keras.data.run import Run

OUTLINES = json.loads(Path(__file__).with_suffix(".json").read_bytes())
FLOOR, NOT_FLOOR, IGNORED = 1, 0, -1


class Labelled(NamedTuple):
    """`mask` is int8 [height, width], and belongs to `read_run(folder).frames[frame]`."""

    source: str
    folder: Path
    frame: int
    mask: np.ndarray


def labelled_frames(recordings: Path, tuning: bool = False) -> Iterator[Labelled]:
    """The frames that are only scored, or else the `tuning` frames, on which choices are made."""
    for frame in OUTLINES["frames"]:
        if frame.get("tuning", False) == tuning:
            yield Labelled(frame["source"], recordings / frame["run"], frame["index"], mask(frame))


def training_runs(recordings: Path) -> dict[str, list[Run]]:
    """By source, the runs that hold no scored frame. They do hold the tuning frames."""
    return {
        name: [read_run(recordings / run).cut(*rows) for run, rows in source["training"].items()]
        for name, source in OUTLINES["sources"].items()
    }


def mask(frame: dict[str, Any]) -> np.ndarray:
    """A pixel takes the value of the last polygon that holds its centre."""
    source = OUTLINES["sources"][frame["source"]]
    width, height = source["size"]
    centres = np.reshape(np.meshgrid(np.arange(width), np.arange(height)), (2, -1)).T + 0.5
    values = np.full(len(centres), NOT_FLOOR, np.int8)
    for polygons, value in (
        (frame["floor"], FLOOR),
        (frame.get("ignored", []), IGNORED),
        (frame.get("not_floor", []), NOT_FLOOR),
        (source["ignored"], IGNORED),
    ):
        for corners in polygons:
            values[Polygon(np.reshape(corners, (-1, 2))).contains_points(centres)] = value
    return values.reshape(height, width)
