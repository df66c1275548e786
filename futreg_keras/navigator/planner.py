"""The cheapest way over the map: to the goal or, with none, to a frontier.

Costs are in metres of open floor, on a grid half as fine as the map. A route may cross what has
not been seen, since the robot will look before it steps there.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.geometry import (
    NEVER,
    bearing,
    hypot,
    is_spin,
    length,
    number,
    rotate,
    seen_after,
)
from futreg_keras.navigator.occupancy import CELL, cells_around, middle, middle_cell
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import State

_PITCH = 2 * CELL
_DISCOMFORT, _OBSTACLE, _UNSEEN = 6.0, 40.0, 1.0  # added to the cost of a metre
_WALL, WALLED_IN = 600.0, 70.0  # the same inside an obstacle, and a route that must cross one
_FAINT = (
    0.5  # A route may lead through obstacles that were seen only from afar, until it nears them.
)
_SOFTNESS = 0.012  # metres, of the soft minimum that measures the distance to obstacles
_TARGET_RADIUS, _RADIUS_PER_METRE = 0.25, 0.1
# A far goal may be misplaced into a wall, so a route may end short of it, at a cost.
_SHORT_PER_METRE, _SHORT_COST = 0.55, 2.5
_GLIMPSED, _SECOND_LOOK = 0.25, 3.0  # Floor seen from afar is worth a look, for want of better.
_SURROUNDINGS, _DETOUR = 25, 8.0  # cells, and what a frontier with floor all round it is worth
_TURN_COST, _VIEW_COST = 0.35, 0.25  # of a radian turned, and of one between heading and goal
_LEG, _HEADINGS = 0.25, 36
_WRONG_WAY = 3.0  # A poor leg costs this many times over, or it would beat turning round.
_SLACK = (
    2.0  # The cost is worked out for all cells that are up to this much dearer than the robot's.
)
_FINAL_APPROACH = 0.2  # metres from the stop


class Plan(NamedTuple):
    values: tf.Tensor  # of the steps [K], in metres: the higher the better
    remaining: tf.Tensor  # the cost of the way from here
    cost: tf.Tensor  # the same from each cell of a square grid, for pictures


def plan(body: Body, settings: Settings, state: State, steps: tf.Tensor) -> Plan:
    """Value iteration, and then the value of each of `steps` [K, 3] by the way on from its end."""
    grid, pose, (goal, belief, _, _) = state.grid, state.pose, state.track
    unseen = _share(grid == 0, 3) > 0.95  # A smaller patch could not hide a target.
    axis = np.float32(np.arange(grid.shape[0]) - grid.shape[0] // 2) * CELL
    obstacles = grid < -_FAINT * number(hypot(axis[:, None], axis) > body.radius + body.max_step)
    if belief > 0:
        x, y = cells_around(pose, grid.shape[0])
        from_goal = hypot(x - goal[0], y - goal[1])
        # The target is solid too, but it is where the robot should go.
        obstacles &= from_goal > _TARGET_RADIUS + _RADIUS_PER_METRE * (length(goal) + 1)
        rates = _rates(body, settings, obstacles) + _UNSEEN * number(unseen)
        ends = _ends_at_goal(from_goal[::2, ::2], length(goal))
    else:
        # A search only has to see into a narrow place, not to fit into it.
        rates = tf.where(unseen, 1.0, _rates(body, settings, obstacles))
        ends = _ends_at_frontiers(grid, pose, unseen)
    cost = cost_to_go(tf.minimum(ends, NEVER), rates)

    costs, left = _step_costs(cost, rates, pose, steps), seen_after(goal, steps)
    if (belief > 0) & (length(goal) < body.stop_distance + _FINAL_APPROACH):
        costs = length(left) + _TURN_COST * abs(bearing(left))
    elif belief > 0:
        costs += _VIEW_COST * abs(bearing(left))
    return Plan(-costs, tf.reduce_min(middle(cost, 3)), cost)


def cost_to_go(ends: tf.Tensor, rates: tf.Tensor) -> tf.Tensor:
    """From the cost of ending a route in each cell, and that of a metre in it."""
    straight, diagonal = rates * _PITCH, rates * float(np.sqrt(2) * _PITCH)
    cost, cheapest_change = ends, tf.constant(0.0)
    # As in Dijkstra's method, no later change can be cheaper than the cheapest of the last.
    while cheapest_change < tf.minimum(middle(cost, 1)[0, 0] + _SLACK, NEVER):
        before = cost
        for _ in range(4):
            edged = tf.pad(cost, [(1, 1), (1, 1)], constant_values=NEVER)
            rows = tf.minimum(edged[2:], edged[:-2])
            corners = tf.minimum(rows[:, 2:], rows[:, :-2])
            sides = tf.minimum(rows[:, 1:-1], tf.minimum(edged[1:-1, 2:], edged[1:-1, :-2]))
            cost = tf.minimum(cost, tf.minimum(sides + straight, corners + diagonal))
        cheapest_change = tf.reduce_min(tf.where(cost < before, cost, NEVER))
    return cost


def _share(mask: tf.Tensor, side: int) -> tf.Tensor:
    """At every second cell, the share of the `side` x `side` cells round it that `mask` marks."""
    index = np.arange(mask.shape[0])
    window = np.float32(abs(index[::2, None] - index) <= side // 2) / side
    return tf.matmul(window, number(mask)) @ window.T


def _rates(body: Body, settings: Settings, obstacles: tf.Tensor) -> tf.Tensor:
    """The cost of a metre, by the clearance between the robot's edge and the nearest obstacle."""
    reach = int((body.radius + settings.comfort) / CELL) + 1
    distances = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) * CELL
    kernel = np.exp(np.clip((body.radius - distances) / _SOFTNESS, -60, np.log(1e6)))
    kernel = np.float32(kernel)[..., None, None]
    nearness = tf.nn.conv2d(number(obstacles)[None, ..., None], kernel, 2, "SAME")[0, ..., 0]
    clearance = -_SOFTNESS * tf.math.log(nearness + 1e-20)
    discomfort = _DISCOMFORT * tf.square(tf.nn.relu(1 - clearance / settings.comfort))
    too_near = _OBSTACLE * tf.sigmoid((settings.margin - clearance) / _SOFTNESS)
    return 1 + discomfort + too_near + _WALL * number(_share(obstacles, 3) > 0.3)


def _ends_at_goal(from_goal: tf.Tensor, distance: tf.Tensor) -> tf.Tensor:
    short = from_goal - _TARGET_RADIUS
    too_short = short > _SHORT_PER_METRE * tf.nn.relu(distance - 1)
    return from_goal + (_SHORT_COST - 1) * tf.nn.relu(short) + NEVER * number(too_short)


def _ends_at_frontiers(grid: tf.Tensor, pose: tf.Tensor, unseen: tf.Tensor) -> tf.Tensor:
    """Unseen floor near the start comes first, and that behind things which stand in the open."""
    glimpsed = _share((grid > 0) & (grid < _GLIMPSED), 3) > 0.95
    cost = tf.where(glimpsed, _DETOUR + _SECOND_LOOK, NEVER)
    cost = tf.where(unseen, _DETOUR * (1 - _share(grid > 0, _SURROUNDINGS)), cost)
    axis = np.float32((np.arange(0, grid.shape[0], 2) - grid.shape[0] // 2) * CELL)
    return cost + hypot(pose[0] + axis[:, None], pose[1] + axis)


def _step_costs(cost: tf.Tensor, rates: tf.Tensor, pose: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Of each step itself, the best turn and straight leg after it, and the route from there."""
    dx, dy = rotate(steps[:, :1], steps[:, 1:2], pose[2])
    offset = pose[:2] - CELL * middle_cell(pose)
    x, y = offset[0] + dx, offset[1] + dy
    # Any step takes a turn to decide, so over open floor a long one costs no more than none.
    stepped = hypot(dx, dy) * (_along(rates, x, y, -dx, -dy) - 1) + _at(cost, x, y)

    turns = np.linspace(-np.pi, np.pi, _HEADINGS, endpoint=False, dtype="float32")
    heading = pose[2] + steps[:, 2:] + turns
    dx, dy = _LEG * tf.cos(heading), _LEG * tf.sin(heading)
    legs = _LEG * _along(rates, x, y, dx, dy) + _at(cost, x + dx, y + dy)
    least = tf.reduce_min(legs, 1, keepdims=True)
    turned = tf.reduce_min(_WRONG_WAY * (legs - least) + _TURN_COST * abs(turns), 1)
    # Near things, the grid's cost and a leg's disagree. Were a turn on the spot valued by the
    # more hopeful of them, the robot would put off every step through a tight place.
    return turned + tf.where(is_spin(steps), tf.maximum(stepped, least)[:, 0], stepped[:, 0])


def _along(grid: tf.Tensor, x: tf.Tensor, y: tf.Tensor, dx: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    shares = np.float32([0.2, 0.5, 0.8])[:, None, None]
    return tf.reduce_mean(_at(grid, x + dx * shares, y + dy * shares), 0)


def _at(grid: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """The grid between its cells, this far from the middle one."""
    side, flat = grid.shape[0], tf.reshape(grid, [-1])
    x, y = x / _PITCH + side // 2, y / _PITCH + side // 2
    row, column = tf.floor(x), tf.floor(y)
    index = tf.cast(row * side + column, tf.int32)
    a, b, c, d = (tf.gather(flat, index + offset) for offset in (0, 1, side, side + 1))
    upper, lower = a + (y - column) * (b - a), c + (y - column) * (d - c)
    return upper + (x - row) * (lower - upper)
