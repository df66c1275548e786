"""Writes a policy as one LiteRT file, for a robot that has no TensorFlow."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from futreg_keras import runtime
from futreg_keras.body import Lens
from futreg_keras.data.files import write_file
from futreg_keras.data.lens import shifts
from futreg_keras.policy.inference import STATUSES, Tensors, frozen
from futreg_keras.policy.policy import ASPECT_TOLERANCE, Policy

FORMAT_VERSION = 1
_SHIFTS = (120, 160)  # A lens's shifts are stored at this size, and interpolated to the frame's.


def export_litert(policy: Policy, path: str | Path) -> Path:
    """Write `policy` to `path`, with LiteRT's built-in float32 operations only.

    docs/export.md describes the file's signatures, and has a script that drives from them.
    """
    if not isinstance(policy, Policy):
        raise ValueError(f"`policy` must be a Policy, as from load_policy(). Received: {policy!r}")
    path, network = Path(path).expanduser(), frozen(policy.network)
    memory_size = policy.memory_size or 1  # LiteRT has no empty tensors.
    about = {"version": FORMAT_VERSION, "memory_size": memory_size, "statuses": STATUSES}
    about |= {
        name: getattr(policy, name) for name in ("targets", "credits", "problems", "uses_odometry")
    }
    about |= {"robot": asdict(policy.robot), "whole_frame": policy.whole_frame}

    def describe() -> Tensors:
        return {"json": tf.constant(np.frombuffer(json.dumps(about).encode(), np.uint8))}

    # Separate from `act`, since LiteRT's fast kernels need every shape in a graph to be fixed.
    def crop_resize(frame: tf.Tensor) -> Tensors:
        return {"image": _prepare(policy, frame) / 255}

    def act(image: tf.Tensor, target: tf.Tensor, memory: tf.Tensor) -> Tensors:
        state = memory[None] if policy.memory_size else tf.zeros([1, 0])
        outputs = network({"frame": image[None], "target": target[None], "memory": state})
        memory = outputs["memory"][0] if policy.memory_size else memory
        action = _only_if(outputs["status"][0] < len(STATUSES), outputs["action"][0])
        reasons = {name: outputs[name][0] for name in ("values", "status")}
        return {"action": action, "memory": memory} | reasons

    def move(memory: tf.Tensor, moved: tf.Tensor) -> Tensors:
        return {
            "memory": tf.concat([memory[:-3], moved], 0)
            if policy.uses_odometry or policy.camera
            else memory + 0
        }

    archive = keras.export.ExportArchive()
    archive.add_endpoint("describe", describe, [])
    archive.add_endpoint("crop_resize", crop_resize, [tf.TensorSpec([None, None, 3], tf.uint8)])
    specs = [(policy.frame_shape, tf.float32), ([], tf.int32), ([memory_size], tf.float32)]
    archive.add_endpoint("act", act, [tf.TensorSpec(*spec) for spec in specs])
    archive.add_endpoint("move", move, [tf.TensorSpec([memory_size]), tf.TensorSpec([3])])
    with tempfile.TemporaryDirectory() as folder, runtime.silenced():
        archive.write_out(folder, verbose=False)
        signatures = ["act", "crop_resize", "describe", "move"]
        write_file(path, tf.lite.TFLiteConverter.from_saved_model(folder, signatures).convert())
    return path


def _only_if(condition: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """`value`, or an error: LiteRT has no assertions, but it does refuse an index out of bounds."""
    return tf.gather(value[None], tf.where(condition, 0, 1))


def _straighten(lens: Lens, frame: tf.Tensor) -> tf.Tensor:
    """`straighten` for a float frame: each pixel is mixed from the four nearest to its source."""
    size = tf.shape(frame)[:2]
    sides = tf.cast(size, tf.float32)
    down, right = tf.unstack(tf.image.resize(shifts(lens, _SHIFTS)[..., ::-1], size), 2, -1)

    def neighbours(pixels: tf.Tensor, shift: tf.Tensor, side: tf.Tensor) -> list[tuple]:
        source = tf.clip_by_value(pixels + shift * side / 2, 0, side - 1)
        low = tf.floor(source)
        weighted = (low, 1 - (source - low)), (tf.minimum(low + 1, side - 1), source - low)
        return [
            (tf.cast(pixel, tf.int32), tf.expand_dims(weight, -1)) for pixel, weight in weighted
        ]

    flat = tf.reshape(frame, [-1, 3])
    return sum(
        tf.gather(flat, row * size[1] + column) * row_weight * column_weight
        for row, row_weight in neighbours(tf.range(sides[0])[:, None], down, sides[0])
        for column, column_weight in neighbours(tf.range(sides[1]), right, sides[1])
    )


def _prepare(policy: Policy, frame: tf.Tensor) -> tf.Tensor:
    """`policy.prepare` as two matrix products: LiteRT's own resize does not average."""
    shape, (height, width, _) = tf.cast(tf.shape(frame), tf.float32), policy.frame_shape

    def resize_last_axis(image: tf.Tensor, length: tf.Tensor, size: int) -> tf.Tensor:
        scale = (tf.minimum(shape[0], shape[1]) if policy.crops else length) / size
        offsets = (tf.range(size, dtype=tf.float32) + 0.5 - size / 2) * scale
        pixels = tf.range(length) + 0.5 - length / 2
        weights = tf.nn.relu(1 - tf.abs(pixels[:, None] - offsets) / tf.maximum(scale, 1))
        resized = tf.matmul(image, weights) / tf.reduce_sum(weights, axis=0)
        return tf.floor(resized + 0.5)  # Pillow rounds after each pass.

    frame, lens = tf.cast(frame, tf.float32), policy.robot.lens
    frame = _straighten(lens, frame) if lens else frame
    rows = resize_last_axis(tf.transpose(frame, [2, 0, 1]), shape[1], width)
    image = tf.transpose(resize_last_axis(tf.transpose(rows, [0, 2, 1]), shape[0], height))
    fits = tf.abs(shape[1] / shape[0] / policy.robot.aspect - 1) <= ASPECT_TOLERANCE
    if lens:
        return _only_if(fits, image)
    is_prepared = (shape[0] == height) & (shape[1] == width)
    return image if policy.crops else _only_if(fits | is_prepared, image)
