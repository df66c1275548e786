"""The guard: which steps keep the robot, and a margin round it, on floor that it has seen."""

from typing import NamedTuple

import tensorflow as tf

from futreg_keras.navigator.geometry import hypot, number
from futreg_keras.navigator.occupancy import CELL, STALE, cells_around, middle
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import State

_TARGET_RADIUS, _LEAST_MARGIN, _MOST_MARGIN, _STOP_SLACK = 0.4, 0.01, 0.15, 0.08


class Hazards(NamedTuple):
    """For each step [K]. A step that meets either an obstacle or unseen floor is never taken."""

    obstacle: tf.Tensor
    unseen: tf.Tensor
    unseen_side: tf.Tensor  # where to turn to see that floor: positive is left


def guard(body: Body, settings: Settings, state: State, steps: tf.Tensor) -> Hazards:
    """Cells that a step only moves away from do not count, so it can always leave a tight place."""
    reach = body.radius + max(settings.margin, _MOST_MARGIN) + body.max_step
    side = 2 * int(reach / CELL + 2) + 1
    cells = *cells_around(state.pose, side), middle(state.grid, side)
    x, y, known = (tf.reshape(one, [-1]) for one in cells)

    # A shadow must not hold the robot too far off its target, nor a thin one let it come too near.
    goal, room = state.track.goal, body.stop_distance - body.radius - _STOP_SLACK - state.half_width
    at_target = (hypot(x - goal[0], y - goal[1]) < _TARGET_RADIUS) & (state.track.sure > 0)
    margin = tf.where(
        at_target, tf.clip_by_value(room, _LEAST_MARGIN, _MOST_MARGIN), settings.margin
    )

    dx, dy = steps[:, :1], steps[:, 1:2]
    along = (x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)
    gap = hypot(x - tf.minimum(along, 1.0) * dx, y - tf.minimum(along, 1.0) * dy)
    swept = (along > 0) & (gap < body.radius + margin) & (gap < hypot(x, y) - CELL / 8)
    unseen = swept & (known >= 0) & (known < 1.5 * STALE)
    obstacle = swept & ~(known >= 0)
    sides = tf.reduce_sum(number(unseen) * y, 1)
    return Hazards(tf.reduce_any(obstacle, 1), tf.reduce_any(unseen, 1), sides)
