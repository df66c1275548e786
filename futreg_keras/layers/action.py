"""Layers that represent, propose and pick actions."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.common import Shape, Tensor, arguments, positive, serialisable


@serialisable
class Candidates(keras.layers.Layer):
    """The same `actions` for each example of a batch.

    Shapes: [B, M] (only its length is used) -> [B, K, 3].

    Example: `Candidates([(0.3, 0, 0), (0, 0, 0.5)])(memory)`
    """

    def __init__(self, actions: Sequence[Sequence[float]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if np.ndim(actions) != 2 or np.shape(actions)[1] != 3:
            raise ValueError(f"`actions` must be [K, 3]. Received: shape={np.shape(actions)}")
        self.actions = np.asarray(actions).tolist()

    def call(self, batch: Tensor) -> Tensor:
        return ops.zeros_like(batch[:, :1, None]) + ops.array([self.actions], batch.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"actions": self.actions}


@serialisable
class BestAction(keras.layers.Layer):
    """The candidate with the highest value.

    Shapes: values [B, K] and candidates [B, K, 3] -> [B, 3].

    Example: `BestAction()(values, candidates)`
    """

    def call(self, values: Tensor, candidates: Tensor) -> Tensor:
        return pick(values, candidates)


def pick(scores: Tensor, rows: Tensor) -> Tensor:
    """Of `rows` [B, K, C], the one with the highest of `scores` [B, K]."""
    # `top_k`, because LiteRT cannot convert `argmax` here.
    best = ops.top_k(scores, 1)[1] == ops.arange(scores.shape[-1])
    return ops.sum(ops.cast(best, rows.dtype)[..., None] * rows, 1)


# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


@serialisable
class ActionMap(keras.layers.Layer):
    """The paper's Act(a): a vector (Figure 1a) or, given a `side`, a spatial map (Figure 1b).

    `scale` brings the largest dx, dy and dyaw to about one; the default is for steps of 0.3 m and
    30 degrees. One dense layer of `units` follows.

    Shapes: [..., 3] -> [..., channels], or [B, 3] -> [B, side, side, channels].

    Example: `ActionMap(16, side=8)(actions)`
    """

    def __init__(
        self,
        channels: int,
        side: int | None = None,
        scale: Sequence[float] = (1 / 0.3, 1 / 0.15, 1 / 0.5),
        units: int = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.channels = positive("channels", channels)
        self.side = None if side is None else positive("side", side)
        self.scale, self.units = tuple(map(float, scale)), positive("units", units)
        self.hidden = keras.layers.Dense(units, "relu")
        self.spread = keras.layers.Dense(channels * (side or 1) ** 2)
        self.everywhere = keras.layers.Dense(channels) if side else None

    def build(self, shape: Shape) -> None:
        self.hidden.build(shape)
        for layer in filter(None, (self.spread, self.everywhere)):
            layer.build((*shape[:-1], self.units))

    def call(self, actions: Tensor) -> Tensor:
        hidden = self.hidden(actions * ops.array(tuple(self.scale), self.compute_dtype))
        if self.everywhere is None:
            return self.spread(hidden)
        local = ops.reshape(self.spread(hidden), (-1, self.side, self.side, self.channels))
        return local + self.everywhere(hidden)[:, None, None]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | arguments(self, "channels", "side", "scale", "units")
