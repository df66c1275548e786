"""Writes a policy as one LiteRT file, for a robot that has no TensorFlow."""

import json
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import numpy as np
import tensorflow as tf

from futreg_keras import runtime

if TYPE_CHECKING:
    from futreg_keras.policy import Policy

FORMAT_VERSION = 1


def export_litert(policy: "Policy", path: str | Path) -> Path:
    """Write `policy` to `path`, with LiteRT's built-in float32 operations only.

    The file has three signatures; docs/export.md has a script that drives from them.

    - `describe() -> json`: UTF-8 bytes, with `version`, `targets` and `memory_size`.
    - `crop_resize(frame) -> image`: RGB uint8 [H, W, 3] of any size to float32 [S, S, 3].
    - `act(image, target, memory) -> action, memory, values`: one decision.
    """
    network = getattr(policy, "network", None)
    if not isinstance(network, keras.Model):
        raise ValueError(f"`policy` must be a Policy, as from load_policy(). Received: {policy!r}")
    path = Path(path).expanduser()
    size = policy.image_size
    memory_size = policy.memory_size or 1  # LiteRT has no empty tensors.
    about = {"version": FORMAT_VERSION, "targets": [*policy.targets], "memory_size": memory_size}

    def describe() -> dict[str, tf.Tensor]:
        return {"json": tf.constant(np.frombuffer(json.dumps(about).encode(), np.uint8))}

    # Separate from `act`, since LiteRT's fast kernels need every shape in a graph to be fixed.
    def crop_resize(frame: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"image": _crop_resize(frame, size) / 255}

    def act(image: tf.Tensor, target: tf.Tensor, memory: tf.Tensor) -> dict[str, tf.Tensor]:
        state = memory[None] if policy.memory_size else tf.zeros([1, 0])
        inputs = {"frame": image[None], "target": target[None], "memory": state}
        outputs = network(inputs, training=False)
        memory = outputs["memory"][0] if policy.memory_size else memory
        return {"action": outputs["action"][0], "memory": memory, "values": outputs["values"][0]}

    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_endpoint("describe", describe, [])
    archive.add_endpoint("crop_resize", crop_resize, [tf.TensorSpec([None, None, 3], tf.uint8)])
    specs = [([size, size, 3], tf.float32), ([], tf.int32), ([memory_size], tf.float32)]
    archive.add_endpoint("act", act, [tf.TensorSpec(*spec) for spec in specs])
    with tempfile.TemporaryDirectory() as folder, runtime.silenced():
        archive.write_out(folder, verbose=False)
        signatures = ["act", "crop_resize", "describe"]
        content = tf.lite.TFLiteConverter.from_saved_model(folder, signatures).convert()

    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content)
    return partial.replace(path)


def _crop_resize(frame: tf.Tensor, size: int) -> tf.Tensor:
    """`data.images.crop_resize` as two matrix products: LiteRT's own resize does not average."""
    shape = tf.cast(tf.shape(frame), tf.float32)
    scale = tf.minimum(shape[0], shape[1]) / size
    offsets = (tf.range(size, dtype=tf.float32) + 0.5 - size / 2) * scale

    def resize_last_axis(image: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        pixels = tf.range(length) + 0.5 - length / 2
        weights = tf.nn.relu(1 - tf.abs(pixels[:, None] - offsets) / tf.maximum(scale, 1))
        resized = tf.matmul(image, weights) / tf.reduce_sum(weights, axis=0)
        return tf.floor(resized + 0.5)  # Pillow rounds after each pass.

    rows = resize_last_axis(tf.transpose(tf.cast(frame, tf.float32), [2, 0, 1]), shape[1])
    columns = resize_last_axis(tf.transpose(rows, [0, 2, 1]), shape[0])
    return tf.transpose(columns, [2, 1, 0])
