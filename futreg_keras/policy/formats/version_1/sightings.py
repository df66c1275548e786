"""Finding targets, learned from nothing but where each demonstration ended."""

from typing import Any

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.common import Shape, Tensor, serialisable

# The logit of "not in view", against which every cell competes.
NOWHERE = 5.0


@serialisable
class Sightings(keras.layers.Layer):
    """Each cell of a feature map proposes a goal: a bearing, a log distance and a logit per target.

    A cell's bearing comes from its column and row through a learned lens, so that what is learned
    in one part of the frame holds in the rest.

    Shapes: [B, H, W, C] -> [B, H * W, 2 + targets].
    """

    def __init__(self, targets: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.targets = targets
        self.detect = keras.layers.Dense(targets)
        self.hidden = keras.layers.Dense(32, "relu")
        self.locate = keras.layers.Dense(2, kernel_initializer="zeros")

    def build(self, shape: Shape) -> None:
        self.detect.build(shape)
        self.hidden.build((None, shape[-1] + 2))
        self.locate.build((None, 32))
        self.lens = self.add_weight((2,), "zeros")

    def call(self, features: Tensor) -> Tensor:
        _, height, width, channels = features.shape
        cells = ops.reshape(features, (-1, height * width, channels))
        grid = np.mgrid[:height, :width].reshape(2, -1).T
        y, x = np.float32((grid + 0.5) * 2 / (height, width) - 1).T
        place = ops.zeros_like(cells[..., :1]) + np.c_[4 * y, x**2]
        nudge, log_depth = ops.unstack(
            self.locate(self.hidden(ops.append(cells, place, -1))), axis=-1
        )
        spread = 0.8 * ops.exp(4 * self.lens[0] + 4 * self.lens[1] * y)
        left = -(x + 0.2 * ops.tanh(nudge)) * spread
        log_distance = log_depth + 0.5 * ops.log1p(left * left)
        bearing = ops.arctan2(left, ops.ones_like(left))  # LiteRT has no plain arctan
        return ops.append(ops.stack([bearing, log_distance], -1), self.detect(cells), -1)


def log_shares(logits: Tensor) -> Tensor:
    """Log probabilities over cells [..., N], with "not in view" added as the last."""
    return ops.log_softmax(ops.append(logits, ops.zeros_like(logits[..., :1]) + NOWHERE, -1))
