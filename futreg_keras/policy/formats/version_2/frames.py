"""Layers that make one frame from another."""

import numpy as np
from keras import ops
from PIL import Image

from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.pinhole import Camera, centres
from futreg_keras.policy.formats.version_2.rule import Rule, look_up


@serialisable
class CentralSquare(Rule):
    """`crop_resize`, as two matrix products. Shapes: [B, H, W, 3] -> [B, size, size, 3]."""

    size: int

    def call(self, frame: Tensor) -> Tensor:
        side = min(frame.shape[1:3])
        for length in frame.shape[1:3]:
            box = (length - side) / 2, 0, (length + side) / 2, length
            identity = Image.fromarray(np.eye(length, dtype="float32"))
            weights = np.array(identity.resize((self.size, length), Image.Resampling.BILINEAR, box))
            frame = ops.matmul(ops.moveaxis(frame, 1, -1), weights)
        return ops.moveaxis(frame, 1, -1)


@serialisable
class WarpFloor(Rule):
    """The next frame, if all below the horizon were floor and all above it far away.

    Shapes: frame [B, H, W, 3], action [B, 3] -> frame.
    """

    camera: dict[str, float]

    def call(self, frame: Tensor, action: Tensor) -> Tensor:
        height, width = frame.shape[1:3]
        u, v = np.reshape(np.meshgrid(centres(width), centres(height)), (2, -1))
        u, v = Camera(**self.camera).before(u, v, action, ops)
        row, column = (
            ops.floor(ops.clip(a + 1, 0, 1.999) * n / 2) for a, n in ((v, height), (u, width))
        )
        index = 3 * (row * width + column)[..., None] + np.float32([0, 1, 2])
        return ops.reshape(look_up(frame, index), (-1, height, width, 3))
