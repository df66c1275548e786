"""The navigator's explicit memory, and the rules by which it searches and stops.

The memory is one vector, all zero in a new episode: the goal's x and y, the belief in it, the
number of turns spent searching, the last turn on the spot, and then obstacle points (x, y). All
positions are in the robot's frame, and move by the robot's own actions.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.action import pick
from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.policy.formats.version_1.sightings import log_shares

HEADER = 5
_BELIEVED = 0.25
_FULL_SWEEP = 13


def norm(points: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(points * points, -1) + 1e-12)


def obstacles_in(memory: Tensor) -> Tensor:
    return ops.reshape(memory[:, HEADER:], (-1, (memory.shape[1] - HEADER) // 2, 2))


def _flat(points: Tensor) -> Tensor:
    return ops.reshape(points, (-1, 2 * points.shape[1]))


def _after(action: Tensor, points: Tensor) -> Tensor:
    """Points [B, N, 2] as seen after `action`. The zero point marks an empty slot, and stays."""
    x, y = points[..., 0] - action[:, :1], points[..., 1] - action[:, 1:2]
    cos, sin = ops.cos(action[:, 2:]), ops.sin(action[:, 2:])
    moved = ops.stack([cos * x + sin * y, cos * y - sin * x], -1)
    return moved * ops.cast(norm(points) > 1e-4, "float32")[..., None]


@serialisable
class Remember(keras.layers.Layer):
    """Folds what this frame shows of the named target, and of obstacles, into the memory.

    Shapes: memory [B, M], sightings [B, N, 2 + targets], target [B] and, optionally, obstacle
    points [B, P, 2], which push out the oldest -> [B, M].
    """

    def call(
        self, memory: Tensor, sightings: Tensor, target: Tensor, obstacles: Tensor = None
    ) -> Tensor:
        goal, belief, searched = memory[:, :2], memory[:, 2:3], memory[:, 3:4]
        named = ops.cast(target[:, None] == ops.arange(sightings.shape[-1] - 2), "float32")
        shares = ops.exp(log_shares(ops.sum(sightings[..., 2:] * named[:, None], -1)))[:, :-1]
        bearings, distances = sightings[..., 0], ops.exp(sightings[..., 1])
        points = ops.stack([ops.cos(bearings), ops.sin(bearings)], -1) * distances[..., None]

        def agreement(points: Tensor) -> Tensor:
            near = norm(points - goal[:, None]) < 0.25 + 0.25 * norm(goal)[:, None]
            return ops.cast(near, "float32") * belief

        peak = pick(shares * (1 + 8 * agreement(points)), bearings[..., None])
        weights = shares * ops.cast(ops.abs(bearings - peak) < 0.15, "float32")
        confidence = ops.sum(weights, 1, keepdims=True)
        seen = ops.sum(weights[..., None] * points, 1) / (confidence + 1e-20)

        # A goal that should be in view and is not fades fast; one out of view, slowly.
        ahead = goal[:, :1] > 1.5 * ops.abs(goal[:, 1:])
        faded = belief * ops.where(ahead, 0.7, 0.95)
        confirms = (agreement(seen[:, None]) > _BELIEVED) & (confidence > 0.1)
        # A distant target is a few pixels, and worth a closer look; a near one should be plain.
        doubt = ops.where(norm(seen)[:, None] > 2, 0.08, 0.6)
        doubt = ops.where(faded > _BELIEVED, ops.maximum(faded, doubt), doubt)
        # After a whole sweep it follows its best guess, and so looks again from somewhere else.
        accept = confirms | (confidence > doubt) | (searched >= _FULL_SWEEP)
        belief = ops.where(accept, ops.maximum(ops.maximum(confidence, faded), 0.4), faded)
        parts = [ops.where(accept, seen, goal), belief, memory[:, 3:HEADER]]
        if obstacles is not None:
            parts += [_flat(obstacles), memory[:, HEADER : -2 * obstacles.shape[1]]]
        return ops.concatenate(parts, -1)


@serialisable
class Navigate(keras.layers.Layer):
    """Searches while there is no goal, takes the best candidate while there is, and stops at it.

    The search is one glance to the left and then a steady sweep to the right. A turn on the spot
    is never undone by the next. The last steps shrink so as to end `reach` from the goal.

    Shapes: memory [B, M], values [B, K], candidates [B, K, 3] -> action [B, 3], memory [B, M].
    """

    def __init__(self, reach: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reach = reach

    def call(self, memory: Tensor, values: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        goal, belief = memory[:, :2], memory[:, 2:3]
        searched, spun = memory[:, 3:4], memory[:, 4:5]
        undoes = (norm(candidates[..., :2]) < 1e-4) & (candidates[..., 2] * spun < 0)
        best = pick(values - 1e4 * ops.cast(undoes, "float32"), candidates)
        left, length = norm(goal)[:, None] - self.reach, norm(best[:, :2])[:, None]
        best = best * ops.clip(ops.maximum(0.7 * left, 0.04) / length, 0, 1)

        lost = belief < _BELIEVED
        sweep = ops.where(searched < 0.5, 1.0, -1.0) * np.float32([0, 0, np.radians(30)])
        arrived = (left < 0.05) & (belief > 0.5) & (goal[:, :1] > ops.abs(goal[:, 1:]))
        action = ops.where(lost, sweep, ops.where(arrived, 0.0, best))

        # A false sighting resumes the sweep instead of starting it again.
        searched = ops.where(searched >= _FULL_SWEEP, 1.0, searched + ops.cast(lost, "float32"))
        spun = ops.where(lost | (length > 1e-4), 0.0, action[:, 2:])
        parts = [_flat(_after(action, goal[:, None])), belief, searched, spun]
        if memory.shape[1] > HEADER:
            parts.append(_flat(_after(action, obstacles_in(memory))))
        return action, ops.concatenate(parts, -1)
