"""Train the free-space head on random scenes, and leave it in the workspace.

    python -m scripts.free_space

It takes about 45 minutes on one core, and 18 GB of disk. `python -m scripts.navigation` then
puts it into the shipped policy, from which `futreg train` takes it.
"""

from itertools import islice

import cv2
import keras
import numpy as np
import tensorflow as tf
from keras import ops
from tqdm import trange

from futreg_keras import runtime
from futreg_keras.data import batches
from futreg_keras.data.pairs import to_float
from futreg_keras.navigator import parallax, trunk
from futreg_keras.navigator.free_space import (
    COARSE,
    DROP,
    FLOOR,
    LOG_DEPTH,
    OVERHANG,
    free_space_head,
)
from futreg_keras.training.fitting import Schedule, bfloat16_convolutions, on_all_devices
from scripts.random_scenes import HEIGHT, WIDTH, random_views

FOLDER = runtime.workspace() / "free_space"
HEAD = FOLDER / "head.keras"
SHARDS, SHARD, AT_ONCE, BATCH = 30, 2000, 20, 24
FIRST_WITH_KERBS = 22  # A kerb looks like a stripe, and is told from one last.
# The shards, the updates and the learning rate of each fit.
FITS = (
    (range(FIRST_WITH_KERBS), 16_000, 5e-3),
    ([*range(SHARDS), *range(FIRST_WITH_KERBS, SHARDS)], 8000, 2.5e-3),
)
BASELINE = 0.06  # metres
RANGE = 3.0  # metres, or so many camera heights for each 0.3 m, within which a cell matters most


def labels(view):
    """For each cell: the head's four numbers, and the weights of its floor and of its drop."""

    def cells(image):
        return image.reshape(HEIGHT // 4, 4, WIDTH // 4, 4).transpose(0, 2, 1, 3)

    # A row of pixels is floor only if all four are, or a thin leg would be outvoted.
    floor = cells(view.floor).all(-1).mean(-1)
    overhang = cells(view.overhang & (view.inverse_depth > 1 / RANGE)).any(-1).mean(-1) ** 0.5
    nearest = cells(view.inverse_depth).max((-2, -1))
    depths = view.camera.floor_depth(parallax.centres(HEIGHT // 4))[:, None]
    near = 1 / (1 + (depths / (RANGE * np.sqrt(view.camera.height / 0.3))) ** 2)
    drop, weight = cells(view.drop).mean((-2, -1)), 0.1 + near + 0 * floor
    # Only motion shows a step down. Asked to guess at one, the head would see it in every shadow.
    weights = weight * (1 - drop), weight * (np.hypot(*view.motion[:2]) > BASELINE)
    return np.stack([floor, overhang, drop, -np.log(nearest), *weights], -1)


def loss(truth, cells):
    _, overhang, drop, log_depth, floor_weight, drop_weight = ops.unstack(truth, axis=-1)
    entropies = ops.binary_crossentropy(truth[..., :3], cells[..., :3], from_logits=True)
    # The hard cells are where floor and what is not floor meet, and they are few.
    mixed = ops.average_pool(truth[..., :1], 5, 1, "same")[..., 0]
    total = 3 * floor_weight * (1 + 6 * mixed * (1 - mixed)) * entropies[..., FLOOR]
    total += (1 + 2 * overhang) * entropies[..., OVERHANG]
    total += 2 * drop_weight * (1 + drop) * entropies[..., DROP]
    ranging = ops.abs(cells[..., LOG_DEPTH] - log_depth) * ops.sigmoid(2 - 3 * log_depth)
    return ops.mean(total + (0.4 + 3 * overhang) * ranging, (1, 2))


def make_shards():
    """The head's inputs and labels, in files that a second run finds made."""
    resnet = trunk.fetch(trunk.DEFAULT, "trunk")
    features = tf.function(lambda frames: resnet(frames))

    def examples(views):
        frames = to_float(np.stack([view.frame for view in views]))
        with bfloat16_convolutions():
            made = dict(features(frames))
        made["coarse"] = made["coarse"][..., :COARSE]
        made["parallax"] = [
            parallax.errors_between(
                to_float(view.key), frame, view.motion, parallax.Projection.of(view.camera)
            )
            for view, frame in zip(views, frames, strict=True)
        ]
        made["labels"] = np.float32([labels(view) for view in views])
        return {name: tf.cast(value, "float16").numpy() for name, value in made.items()}

    for shard in trange(SHARDS, desc="Scenes"):
        if not (FOLDER / f"labels_{shard}.npy").exists():
            views = random_views(seed=shard, kerbs=shard >= FIRST_WITH_KERBS)
            parts = [examples([*islice(views, AT_ONCE)]) for _ in range(SHARD // AT_ONCE)]
            for name in parts[0]:
                np.save(FOLDER / f"{name}_{shard}.npy", np.concatenate([p[name] for p in parts]))


def fit(head, numbers, updates, rate):
    shards = {
        name: [np.load(FOLDER / f"{name}_{shard}.npy", "r") for shard in numbers]
        for name in [*head.input, "labels"]
    }
    rng, count = np.random.default_rng(0), len(numbers) * SHARD
    order = iter(
        np.concatenate([rng.permutation(count) for _ in range(updates * BATCH // count + 2)])
    )

    def draw(_):
        rows = [divmod(row, SHARD) for row in islice(order, BATCH)]
        batch = {name: np.stack([one[i][j] for i, j in rows]) for name, one in shards.items()}
        return batch, {"cells": np.float32(batch["labels"])}

    schedule, named = Schedule(updates, rate), keras.Model(head.input, {"cells": head.output})
    with on_all_devices(named) as twin:
        twin.compile(schedule.adam(), {"cells": loss}, **schedule.for_compile)
        twin.fit(batches.pipeline(draw, named, 0), **schedule.for_fit)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    make_shards()
    keras.utils.set_random_seed(0)
    head = free_space_head(HEIGHT, WIDTH)
    for settings in FITS:
        fit(head, *settings)
    head.save(HEAD)
