"""The occupancy grid: positive for floor, negative for an obstacle, and zero where not seen.

Its axes are the x and y of the drive's first pose, which is the frame of `pose` too. It scrolls by
whole cells, so it never blurs, and the robot is always in its middle cell.
"""

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.geometry import hypot, number, rotate
from futreg_keras.navigator.scan import toward
from futreg_keras.navigator.settings import Body

SIDE, CELL = 201, 0.06
FREE, OCCUPIED = 1.0, -1.5
STALE = 0.02  # Floor fades to this: it has been explored, but must be seen again to be driven on.
_GUESSED, _GLIMPSED = 0.1, 0.15  # floor that is taken on trust, and the least that is more than so
_FLOOR_RATE, _OBSTACLE_RATE = 0.45, 0.8  # of the way to FREE and OCCUPIED, from close by
_HALF_RATE_AT = 1.5  # metres
_THICKNESS, _THICKNESS_PER_METRE = 0.15, 0.1  # that an obstacle is taken to have
_HIDDEN_OBSTACLE = 0.45  # the evidence against the floor below the frame, if that beyond is covered
_FLAT = 0.06  # What hides under a line of sight this low is no obstacle.
_START_ROOM = 0.12  # The robot is put down with this much room around it.


def middle_cell(pose: tf.Tensor) -> tf.Tensor:
    """How many cells the grid has scrolled along each axis."""
    return tf.floor(pose[:2] / CELL + 0.5)


def middle(grid: tf.Tensor, side: int) -> tf.Tensor:
    start = (grid.shape[0] - side) // 2
    return grid[start : start + side, start : start + side]


def cells_around(pose: tf.Tensor, side: int, stride: int = 1) -> tuple[tf.Tensor, tf.Tensor]:
    """The x and y, in the robot's frame, of the middle `side` x `side` cells."""
    axis = tf.constant((np.arange(0, side, stride) - side // 2) * CELL, tf.float32)
    offset = pose[:2] - CELL * middle_cell(pose)
    return rotate(axis[:, None] - offset[0], axis[None] - offset[1], -pose[2])


def first_grid(body: Body) -> tf.Tensor:
    distance = hypot(*cells_around(tf.zeros(3), SIDE))
    return _GUESSED * number(distance < body.radius + _START_ROOM)


def scrolled(grid: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    """The grid once the robot has gone from one pose to another."""
    shift = tf.clip_by_value(middle_cell(after) - middle_cell(before), -SIDE // 4, SIDE // 4)
    edge = SIDE // 4 + 1
    padded = tf.pad(grid, [(edge, edge)] * 2)
    return tf.slice(padded, tf.cast(shift, tf.int32) + edge, grid.shape)


def faded(grid: tf.Tensor, loss: tf.Tensor) -> tf.Tensor:
    return tf.where(grid > 0, tf.maximum(grid - loss, STALE), grid)


def with_scan(body: Body, grid: tf.Tensor, pose: tf.Tensor, scan: tf.Tensor) -> tf.Tensor:
    """Near sightings replace what was known, and far ones only sway it.

    The floor just ahead is below the frame. It is guessed to be free if the floor beyond it is, as
    only something flat could hide there. That never outweighs an obstacle seen from further off.
    """
    side = min(2 * int(body.far * np.hypot(1, body.slope) / CELL) + 1, grid.shape[0])
    known, (x, y) = middle(grid, side), cells_around(pose, side)
    ahead = x - body.camera.ahead
    free, across = toward(body, scan, ahead, y)
    behind = tf.maximum(free, body.near) + _THICKNESS + _THICKNESS_PER_METRE * free
    in_view = (across < 1) & (ahead > 0) & (ahead < tf.minimum(behind, body.far - CELL))
    is_floor, open_beyond = ahead < free, free > 1.1 * body.near

    seen = tf.where(is_floor, _FLOOR_RATE * (FREE - known), _OBSTACLE_RATE * (OCCUPIED - known))
    seen /= 1 + tf.square(ahead / _HALF_RATE_AT)
    guessed = tf.nn.relu(_GUESSED - known) * number(known > -_GLIMPSED - _HIDDEN_OBSTACLE)
    suspected = -_HIDDEN_OBSTACLE * tf.where(known > _GLIMPSED, 0.3, 1.0)
    hidden = tf.where(is_floor, guessed * number(open_beyond), suspected)
    grazed = open_beyond & (body.camera.height * (1 - ahead / body.near) < _FLAT)
    change = tf.where((ahead < body.near) & ~grazed, hidden, seen) * number(in_view)

    updated = _without_specks(tf.clip_by_value(known + change, OCCUPIED, FREE))
    updated = tf.where(hypot(x, y) < body.radius, FREE, updated)
    return grid + tf.pad(updated - known, [((grid.shape[0] - side) // 2,) * 2] * 2)


def _without_specks(grid: tf.Tensor) -> tf.Tensor:
    """An obstacle is marked several cells deep, so a lone cell is what is left of a mistake."""
    share = tf.nn.avg_pool2d(number(grid <= 0)[None, ..., None], 3, 1, "SAME")[0, ..., 0]
    return tf.where((share < 1.5 / 9) & (grid <= 0), _GUESSED, grid)
