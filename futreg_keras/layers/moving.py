"""The layers of the decoder that moves pixels."""

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.common import Tensor, serialisable

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


@serialisable
class Coordinates(keras.layers.Layer):
    """Appends each cell's row and column, from -1 to 1 (Liu et al., 2018).

    A convolution cannot tell where it is, but how far a pixel moves depends on that.

    Shapes: [B, H, W, C] -> [B, H, W, C + 2].
    """

    def call(self, features: Tensor) -> Tensor:
        _, height, width, _ = features.shape
        grid = np.stack(np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j], -1)
        places = ops.zeros_like(features[..., :1]) + ops.array(grid, self.compute_dtype)
        return ops.concatenate([features, places], -1)


@serialisable
class MoveAndPaint(keras.layers.Layer):
    """Fetches each pixel from elsewhere in `source`: the appearance flow of Zhou et al. (2016).

    `flow` says where from, right and down, in widths of the source. What is fetched is mixed with
    `paint` by `mask`, and what would come from outside the source is all paint. These three maps
    may be coarser than the source.

    Shapes: source [B, S, S, C], flow [B, M, M, 2], mask [B, M, M, 1] and paint [B, M, M, C]
    -> [B, S, S, C].
    """

    def call(self, source: Tensor, flow: Tensor, mask: Tensor, paint: Tensor) -> Tensor:
        side, channels = source.shape[2:]
        maps = ops.image.resize(ops.concatenate([flow, mask, paint], -1), (side, side))
        # Channels go first, since arithmetic along a short last axis is slow.
        maps = ops.cast(ops.transpose(maps, (3, 0, 1, 2)), "float32")
        right, down, mask, paint = ops.split(maps, [1, 2, 3])
        rows, columns = np.float32(np.mgrid[:side, :side])
        wanted_x, wanted_y = columns + side * right, rows + side * down
        x, y = ops.clip(wanted_x, 0, side - 1), ops.clip(wanted_y, 0, side - 1)
        outside = ops.abs(wanted_x - x) + ops.abs(wanted_y - y)
        mask = mask * ops.stop_gradient(ops.relu(1 - outside / 2))

        # Bilinear sampling, with the four pixels round a place fetched at once.
        padded = ops.pad(source, ((0, 0), (0, 1), (0, 1), (0, 0)))
        corners = [source, padded[:, :-1, 1:], padded[:, 1:, :-1], padded[:, 1:, 1:]]
        table = ops.reshape(ops.concatenate(corners, -1), (-1, 4 * channels))
        left, top = ops.stop_gradient(ops.floor(x)), ops.stop_gradient(ops.floor(y))
        first = side**2 * ops.arange(ops.shape(source)[0])[:, None, None]
        fetched = ops.take(table, first + ops.cast(top * side + left, "int32")[0], axis=0)
        a, b, c, d = ops.split(ops.cast(ops.transpose(fetched, (3, 0, 1, 2)), "float32"), 4)
        upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
        moved = upper + (y - top) * (lower - upper)
        return ops.transpose(paint + mask * (moved - paint), (1, 2, 3, 0))
