"""All that the navigator remembers. A policy's memory holds it as one vector, which begins as zeros."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.occupancy import SIDE
from futreg_keras.navigator.tracking import REJECTED, Track


class Progress(NamedTuple):
    steps: tf.Tensor
    sweep_steps: tf.Tensor
    last_spin: tf.Tensor  # the last action's turn, if that was on the spot
    spins: tf.Tensor  # such actions in a row, outside a sweep
    reversals: tf.Tensor  # of their direction


class State(NamedTuple):
    grid: tf.Tensor
    pose: tf.Tensor
    track: Track
    half_width: tf.Tensor  # of the target
    progress: Progress
    thumbnail: tf.Tensor
    panorama: tf.Tensor
    camera_fault: tf.Tensor
    moved: tf.Tensor  # the last action, or the odometry that a driver put in its place


def shapes(rows: int, columns: int) -> State:
    """Zeros of the shape of each part, for frames of this size."""
    z = np.zeros
    track = Track(z(2), z(()), z((REJECTED, 2)), z(()))
    progress = Progress(*z(len(Progress._fields)))
    sight = z((rows // 8, columns // 8)), z((6, 128)), z(())
    return State(z((SIDE, SIDE)), z(3), track, z(()), progress, *sight, z(3))


def packed(state: State) -> tf.Tensor:
    parts = [tf.reshape(tf.cast(part, tf.float32), [-1]) for part in tf.nest.flatten(state)]
    return tf.concat(parts, 0)


def unpacked(memory: tf.Tensor, like: State) -> State:
    zeros = tf.nest.flatten(like)
    parts = zip(tf.split(memory, [one.size for one in zeros]), zeros, strict=True)
    return tf.nest.pack_sequence_as(like, [tf.reshape(part, one.shape) for part, one in parts])
