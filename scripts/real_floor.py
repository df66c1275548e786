"""Record the floor's precision and recall on real frames, in figures/real_floor.csv.

    python -m scripts.real_floor RECORDINGS RELEASE

RELEASE is a checkout of commit 0c14775. Its floor head learned each floor from the robot's own
exploration, so here it is trained on the frames of each recording that are not scored.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from PIL import Image

import futreg_keras as fk
from futreg_keras.data.pairs import to_float
from futreg_keras.navigator import parallax
from futreg_keras.navigator.eyes import Eyes
from futreg_keras.navigator.free_space import FLOOR
from futreg_keras.navigator.scan import floor_logits
from futreg_keras.pinhole import Camera, centres
from futreg_keras.poses import relative
from scripts.floor_outlines import IGNORED, labelled_frames, training_runs

# Estimated from the pictures, since neither recording says. SACSoN's lens is really a fisheye.
ROBOTS = {"sacson": (0.17, 0.33, 0, 3, 115), "freiburg": (0.27, 1.3, 0, -1, 54)}
IN_THE_RELEASE = """
import pickle, sys
import futreg_keras as fk
from futreg_keras.data.dataset import Dataset
from futreg_keras.data.run import Run
from futreg_keras.study.navigator.training import Trainer
robot, runs, frames = pickle.load(open(sys.argv[1], "rb"))
runs = [Run(*parts) for parts in runs]
trainer = Trainer(Dataset(runs, {"unused": runs}, robot=fk.Robot(*robot)))
pickle.dump(trainer.floor(trainer.trunk.model(frames))[..., 0].numpy(), open(sys.argv[1], "wb"))
"""


def released_logits(release, robot, runs, frames):
    with tempfile.TemporaryDirectory() as scratch:
        file, runs = Path(scratch) / "file", [(run.frames, run.poses, run.times) for run in runs]
        file.write_bytes(pickle.dumps((robot, runs, frames)))
        subprocess.run([sys.executable, "-c", IN_THE_RELEASE, file], cwd=release, check=True)
        return pickle.loads(file.read_bytes())


def logits(eyes, camera, run, index):
    """With the frame before as the key frame, as on a drive."""
    before = max(index - 1, 0)
    frames, motion = to_float(run.frames[[before, index]]), relative(*run.poses[[before, index]])
    errors = parallax.errors_between(*frames, np.float32(motion), parallax.Projection.of(camera))
    found = eyes(tf.constant(frames[1:]), errors[None])[1][0, ..., FLOOR]
    return np.array(floor_logits(found))


def counts(cells, masks):
    size = masks.shape[:0:-1]
    said = np.array([Image.fromarray(one).resize(size, Image.BILINEAR) for one in cells]) > 0
    said &= masks != IGNORED
    return {"right": (said & (masks == 1)).sum(), "said": said.sum(), "floor": (masks == 1).sum()}


def scores(recordings, release, eyes, tuning=False):
    rows, labelled = [], [*labelled_frames(recordings, tuning)]
    runs = {folder: fk.read_run(folder) for folder in {one.folder for one in labelled}}
    for source, robot in ROBOTS.items():
        camera, own = Camera.of(fk.Robot(*robot)), [one for one in labelled if one.source == source]
        below = np.tile(centres(120)[:, None] - camera.horizon, (len(own), 1, 160))
        heads = {"all below the horizon": np.float32(below)}
        if release:
            frames = to_float(np.stack([runs[one.folder].frames[one.frame] for one in own]))
            heads["0c14775"] = released_logits(
                release, robot, training_runs(recordings)[source], frames
            )
        heads["shipped"] = [logits(eyes, camera, runs[one.folder], one.frame) for one in own]
        masks = np.stack([one.mask for one in own])
        about = {"source": source, "frames": len(own)}
        rows += [about | {"head": name} | counts(cells, masks) for name, cells in heads.items()]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("release", type=Path)
    options = parser.parse_args()
    table = scores(options.recordings, options.release, Eyes.shipped().for_frames(120, 160))
    table.to_csv(fk.runtime.published() / "real_floor.csv", index=False)
