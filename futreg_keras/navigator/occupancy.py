"""The occupancy grid: positive for floor, negative for an obstacle, and zero where not seen.

Its axes are the x and y of the drive's first pose, which is the frame of `pose` too. It scrolls by
whole cells, so it never blurs, and the robot is always in its middle cell.
"""

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.geometry import hypot, length, number, rotate
from futreg_keras.navigator.scan import RAYS, toward
from futreg_keras.navigator.settings import Body

SIDE, CELL = 201, 0.06
FREE, OCCUPIED = 1.0, -1.5
STALE = 0.02  # Floor fades to this: it has been explored, but must be seen again to be driven on.
_GUESSED, _GLIMPSED = 0.1, 0.15  # floor that is taken on trust, and the least that is more than so
_FLOOR_RATE, _OBSTACLE_RATE = 0.45, 0.8  # of the way to FREE and OCCUPIED, from close by
_HALF_RATE_AT = 1.5  # metres
_THICKNESS, _THICKNESS_PER_METRE = 0.15, 0.1  # that an obstacle is taken to have
_HIDDEN_OBSTACLE = 0.45  # the evidence against the floor below the frame, if that beyond is covered
_DOUBTFUL = 0.4  # and against what may be only a shadow
_FLAT = 0.06  # What hides under a line of sight this low is no obstacle.
_TABLE_HEIGHT = 0.8
_FENCE, _FENCE_RADIUS = -10.0, 6.0  # a value that nothing clears, and metres
_NEWCOMER_RAYS = 7
_STANDING_SHARE = 0.3  # With no motion, an overhang's depth is a guess.
_START_ROOM = 0.12  # The robot is put down with this much room around it.


def middle_cell(pose: tf.Tensor) -> tf.Tensor:
    """How many cells the grid has scrolled along each axis."""
    return tf.floor(pose[:2] / CELL + 0.5)


def middle(grid: tf.Tensor, side: int) -> tf.Tensor:
    start = (grid.shape[0] - side) // 2
    return grid[start : start + side, start : start + side]


def cells_around(pose: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The x and y, in the robot's frame, of the middle `side` x `side` cells."""
    axis = tf.constant((np.arange(side) - side // 2) * CELL, tf.float32)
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


def with_scan(
    body: Body, grid: tf.Tensor, pose: tf.Tensor, scan: tf.Tensor, surely: tf.Tensor
) -> tf.Tensor:
    """Near sightings replace what was known, and far ones only sway it.

    `surely` is a scan of the obstacles that are beyond doubt. Any other may be a shadow, and is
    marked so faintly that the planner drives up to it, for a look on the move.

    The floor just ahead is below the frame. It is guessed to be free if the floor beyond it is, as
    only something flat could hide there. That never outweighs an obstacle seen from further off.
    """
    known, x, y = _within_sight(body, grid, pose)
    ahead = x - body.camera.ahead
    free, across = toward(body, scan, ahead, y)
    behind = tf.maximum(free, body.near) + _THICKNESS + _THICKNESS_PER_METRE * free
    in_view = (across < 1) & (ahead > 0) & (ahead < tf.minimum(behind, body.far - CELL))
    is_floor, open_beyond = ahead < free, free > 1.1 * body.near

    is_sure = toward(body, surely, ahead, y)[0] < behind
    occupied = tf.where(is_sure, OCCUPIED, tf.minimum(known, -_DOUBTFUL))
    seen = tf.where(is_floor, _FLOOR_RATE * (FREE - known), _OBSTACLE_RATE * (occupied - known))
    seen *= _nearness(ahead)

    guessed = tf.nn.relu(_GUESSED - known) * number(known > -_GLIMPSED - _HIDDEN_OBSTACLE)
    suspected = -_HIDDEN_OBSTACLE * tf.where(known > _GLIMPSED, 0.3, 1.0) * number(known > OCCUPIED)
    hidden = tf.where(is_floor, guessed * number(open_beyond), suspected)
    grazed = open_beyond & (body.camera.height * (1 - ahead / body.near) < _FLAT)

    change = tf.where((ahead < body.near) & ~grazed, hidden, seen) * number(in_view)
    updated = tf.where(hypot(x, y) < body.radius, FREE, _without_specks(known + change))
    return _changed(grid, updated - known)


def with_overhangs(
    body: Body, grid: tf.Tensor, pose: tf.Tensor, scan: tf.Tensor, moving: tf.Tensor
) -> tf.Tensor:
    """The barriers after an overhead scan. A table's top leaves the view as the robot nears
    it, so a place is cleared only if a table there, or the robot's own top, would be in view."""
    known, x, y = _within_sight(body, grid, pose)
    ahead = x - body.camera.ahead
    free, across = toward(body, scan, ahead, y)
    forward, _, up, _ = body.camera.matrix @ (0, -0.9, 1, 0)  # along the top of the frame
    in_view = body.camera.height + ahead * up / forward > min(body.top, _TABLE_HEIGHT)
    hangs = (ahead >= free) & (ahead < free + _THICKNESS + _THICKNESS_PER_METRE * free)
    change = _OBSTACLE_RATE * (OCCUPIED - known) * number(hangs) * _nearness(ahead)
    change -= _FLOOR_RATE * known * number(in_view & (ahead < free) & (ahead > body.near / 2))
    change *= number((across < 1) & (ahead > 0)) * _nearness(ahead)
    change *= tf.where(moving, 1.0, _STANDING_SHARE)
    change *= number(known > _FENCE)
    return _changed(grid, tf.where(hypot(x, y) < body.radius, -known, change))


def with_step_down(body: Body, grid: tf.Tensor, pose: tf.Tensor, edge: tf.Tensor) -> tf.Tensor:
    """An edge shows only to a robot that is driving toward it, and most run on far beyond the
    frame. So a long fence is put up before it, for good."""
    x, y = cells_around(pose, grid.shape[0])
    way, distance = edge / length(edge), length(edge) - body.near / 2
    beyond = x * way[0] + y * way[1] - tf.maximum(distance, body.radius + CELL)
    fence = (beyond > 0) & (beyond < 2 * _THICKNESS) & (hypot(x, y) < _FENCE_RADIUS)
    return tf.where(fence, _FENCE, grid)


def with_newcomer(body: Body, grid: tf.Tensor, pose: tf.Tensor, scan: tf.Tensor) -> tf.Tensor:
    """If something covers the nearest floor in view, where the map has floor, then someone has
    stepped in. Their feet may be anywhere below the frame."""
    ahead = np.float32(np.arange(CELL, body.near + 2 * CELL, CELL / 2))
    y = ahead * np.float32(np.linspace(-body.slope, body.slope, RAYS))[:, None]
    places = tf.stack(rotate(ahead + body.camera.ahead, y, pose[2]), -1) + pose[:2]
    cells = tf.floor(places / CELL + 0.5) - middle_cell(pose) + grid.shape[0] // 2
    mapped = tf.gather_nd(grid, tf.cast(tf.clip_by_value(cells, 0, grid.shape[0] - 1), tf.int32))
    is_new = number((scan <= 0) & (tf.reduce_min(mapped, 1) > 0))
    if tf.reduce_sum(is_new) < _NEWCOMER_RAYS:
        return grid
    known, x, y = _within_sight(body, grid, pose)
    ahead = x - body.camera.ahead
    below_frame = (ahead > -CELL) & (hypot(ahead, y) < body.near) & (hypot(x, y) > body.radius)
    return _changed(grid, (OCCUPIED - known) * number(below_frame))


def _within_sight(body: Body, grid: tf.Tensor, pose: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The square of the grid that a scan can reach, and the x and y of its cells."""
    side = min(2 * int(body.far * np.hypot(1, body.slope) / CELL) + 1, grid.shape[0])
    return middle(grid, side), *cells_around(pose, side)


def _changed(grid: tf.Tensor, change: tf.Tensor) -> tf.Tensor:
    return grid + tf.pad(change, [((grid.shape[0] - change.shape[0]) // 2,) * 2] * 2)


def _nearness(ahead: tf.Tensor) -> tf.Tensor:
    return 1 / (1 + tf.square(ahead / _HALF_RATE_AT))


def _without_specks(grid: tf.Tensor) -> tf.Tensor:
    """An obstacle is marked several cells deep, so a cell or two are what is left of a mistake."""
    share = tf.nn.avg_pool2d(number(grid <= 0)[None, ..., None], 3, 1, "SAME")[0, ..., 0]
    most_cells = tf.where(grid > -_HIDDEN_OBSTACLE, 3.5, 1.5)
    return tf.where((share < most_cells / 9) & (grid <= 0), _GUESSED, grid)
