"""Looking several steps ahead through the imagined geometry."""

from typing import Any

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.policy.formats.version_1.memory import norm, obstacles_in
from futreg_keras.poses import arc, compose

MAX_DISTANCE, MAX_TURN = 0.3, float(np.radians(30))
_CLEARANCE = 0.34


@serialisable
class Plan(keras.layers.Layer):
    """Values each of `actions` by the best plan of `steps` steps that begins with it.

    After its first action a plan takes whole steps to the left, straight on or to the right. It
    costs the way still to go at its end, plus a penalty wherever it passes near a remembered
    obstacle. All plans are scored at once.

    Shapes: memory [B, M] -> values [B, K], in metres.
    """

    def __init__(self, actions: list[list[float]], steps: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.actions, self.steps = actions, steps

    def _tree(self) -> list[np.ndarray]:
        """The poses after each step: K of them, then 3K, 9K and so on."""
        levels = [np.array(self.actions)]
        moves = arc(MAX_DISTANCE, [-MAX_TURN, 0, MAX_TURN])
        for _ in range(self.steps - 1):
            levels.append(compose(levels[-1][:, None], moves).reshape(-1, 3))
        return [level.astype(np.float32) for level in levels]

    def call(self, memory: Tensor) -> Tensor:
        goal, points = memory[:, None, :2], obstacles_in(memory)
        # The target is solid too, but it is where the robot should go.
        ignored = (norm(points) < 1e-4) | (norm(points - goal) < 0.25 + 0.1 * norm(goal))
        squares = ops.sum(points * points, -1) + 100 * ops.cast(ignored, "float32")

        def penalty(places: np.ndarray) -> Tensor:
            gaps = squares[..., None] - ops.matmul(points, 2 * places.T)
            gap = ops.sqrt(ops.relu(ops.min(gaps, 1) + np.square(places).sum(-1)))
            return ops.square(ops.relu(1 - gap / _CLEARANCE))

        levels = self._tree()
        ahead: Tensor = None
        for depth, poses in reversed(list(enumerate(levels))):
            offset = goal - poses[:, :2]
            distance = norm(offset)
            facing = (
                ops.sum(offset * np.c_[np.cos(poses[:, 2]), np.sin(poses[:, 2])], -1) / distance
            )
            to_go = distance + 0.4 * ops.sqrt(ops.relu(2 - 2 * facing))
            if ahead is not None:
                onward = MAX_DISTANCE + ops.min(ops.reshape(ahead, (-1, len(poses), 3)), -1)
                to_go = ops.where(distance < 0.7, to_go, onward)
            ahead = to_go + 8 * 0.6**depth * penalty(poses[:, :2])
        return -ahead - 4 * penalty(levels[0][:, :2] / 2)
