"""All that the navigator remembers. A policy's memory holds it as one vector, at first of zeros."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.occupancy import SIDE
from futreg_keras.navigator.sight import Sight
from futreg_keras.navigator.tracking import REJECTED, Track

_LEAST_BARRIER = 0.2  # One far or standing sighting is less than this.


class Progress(NamedTuple):
    """Counts are of whole steps, so that deciding more often changes none of them."""

    steps: tf.Tensor
    sweep_steps: tf.Tensor
    metres: tf.Tensor
    spins: tf.Tensor  # turns on the spot in a row, outside a sweep
    reversals: tf.Tensor  # of their direction
    setback: tf.Tensor  # metres further from its goal than it has been
    stalled: tf.Tensor  # steps since it was nearest
    remaining: tf.Tensor  # the cost of the last plan
    saw_floor: tf.Tensor  # the largest share of a frame's rays that began with floor
    drop: tf.Tensor  # the recent evidence of a step down


class State(NamedTuple):
    floor: tf.Tensor  # the occupancy grid of what stands on the floor
    barriers: tf.Tensor  # and of what hangs too low over it, or fences off a step down
    pose: tf.Tensor
    track: Track
    half_width: tf.Tensor  # of the target
    sight: Sight
    progress: Progress
    action: tf.Tensor  # the last
    moved: tf.Tensor  # the same, unless a driver has put its odometry here, at the memory's end

    @property
    def grid(self) -> tf.Tensor:
        """Positive where the robot can go, negative where it cannot, and zero where not seen."""
        return tf.where(
            self.barriers < -_LEAST_BARRIER, tf.minimum(self.floor, self.barriers), self.floor
        )


def zeros(rows: int, columns: int) -> State:
    """The first state, for frames of this size."""
    none, grid, pose = np.zeros(()), np.zeros((SIDE, SIDE)), np.zeros(3)
    track = Track(np.zeros(2), none, np.zeros((REJECTED, 2)), none)
    sight = Sight(np.zeros((rows // 2, columns // 2)), pose, *[none] * 5)
    progress = Progress(*[none] * len(Progress._fields))
    state = State(grid, grid, pose, track, none, sight, progress, pose, pose)
    return tf.nest.map_structure(lambda part: part.astype(np.float32), state)


def packed(state: State) -> tf.Tensor:
    return tf.concat([tf.reshape(part, [-1]) for part in tf.nest.flatten(state)], 0)


def unpacked(memory: tf.Tensor, like: State) -> State:
    shapes = tf.nest.flatten(like)
    parts = zip(tf.split(memory, [one.size for one in shapes]), shapes, strict=True)
    return tf.nest.pack_sequence_as(like, [tf.reshape(part, one.shape) for part, one in parts])
