"""The small networks that learn from a robot's own runs, on the frozen trunk's features."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from futreg_keras.data import batches
from futreg_keras.navigator.losses import finder_loss
from futreg_keras.navigator.target_views import TARGET
from futreg_keras.pinhole import centres
from futreg_keras.training.fitting import Schedule, on_all_devices

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def relu_conv(filters: int, kernel: int = 1) -> layers.Layer:
    return layers.Conv2D(filters, kernel, padding="same", activation="relu")


def finder_head(shape: tuple[int, ...], scale: list[float], targets: int) -> keras.Model:
    """For each coarse cell: its target's offset in u and log depth, and a logit for each name."""
    coarse = keras.Input((*shape, len(scale)), name="coarse")
    local = relu_conv(64)(layers.SpatialDropout2D(0.1)(layers.Rescaling(scale)(coarse)))
    wide = relu_conv(32, 3)(relu_conv(32, 3)(layers.AveragePooling2D(2, padding="same")(local)))
    wide = layers.UpSampling2D(2)(wide)[:, : shape[0], : shape[1]]
    features = relu_conv(64)(
        layers.Concatenate()([local, relu_conv(32, 3)(relu_conv(32)(local)), wide])
    )
    start = keras.initializers.Constant(-6.0)  # Nearly every cell shows no target.
    logits = layers.Conv2D(targets, 1, bias_initializer=start)(features)
    # A cell's row says much of the distance to what stands on the floor there.
    rows = ops.zeros_like(features[..., :1]) + 3 * centres(shape[0])[:, None, None]
    place = layers.Conv2D(2, 1)(relu_conv(32)(layers.Concatenate()([features, rows])))
    place = layers.Rescaling([0.2, 1.0])(place)
    return keras.Model({"coarse": coarse}, layers.Concatenate()([place, logits]), name="finder")


def camera_head(shape: tuple[int, ...], scale: list[float]) -> keras.Model:
    """A logit for "this frame is upside down, or shows this room with red and blue swapped"."""
    coarse = keras.Input((*shape, len(scale)), name="coarse")
    rows = ops.mean(relu_conv(24)(layers.Rescaling(scale)(coarse)), axis=2)
    odd = layers.Dense(1)(layers.Dense(32, "relu")(layers.Flatten()(rows)))
    return keras.Model({"coarse": coarse}, odd, name="camera")


def scales(features: Any) -> list[float]:
    """What brings each channel to about one."""
    sizes = np.sqrt(np.square(features[::50], dtype="float32").mean((0, 1, 2)))
    return (1 / (sizes + 0.05)).tolist()


def fitted(
    head: keras.Model, loss: Any, coarse: Any, labels: np.ndarray, updates: int, seed: int
) -> keras.Model:
    def draw(rng: np.random.Generator) -> batches.Batch:
        rows = rng.integers(len(labels), size=32)
        return {"coarse": coarse[rows]}, {"out": np.float32(labels[rows])}

    schedule, named = Schedule(updates, rate=4e-3), keras.Model(head.input, {"out": head.output})
    with on_all_devices(named) as model:
        model.compile(schedule.adam(), {"out": loss}, **schedule.for_compile)
        model.fit(batches.pipeline(draw, named, seed), **schedule.for_fit)
    return head


def train_finder(coarse: Any, labels: np.ndarray, updates: int, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    targets = int(labels[..., TARGET].max()) + 1
    head = finder_head(coarse.shape[1:3], scales(coarse), targets)
    return fitted(head, finder_loss, coarse, labels, updates, seed)


def train_camera_head(coarse: Any, labels: np.ndarray, updates: int, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    head = camera_head(coarse.shape[1:3], scales(coarse))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    return fitted(head, loss, coarse, labels, updates, seed)
