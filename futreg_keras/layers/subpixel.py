"""Upsampling for the decoders."""

from typing import Any

import keras
from keras import ops

from futreg_keras.layers.common import Shape, Tensor, arguments, positive, serialisable

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


@serialisable
class SubPixelConv(keras.layers.Layer):
    """Convolves at low resolution, then unfolds channels into pixels (Shi et al., 2016).

    It does the job of `Conv2DTranspose`, faster on a CPU.

    Shapes: [B, H, W, C] -> [B, H * scale, W * scale, filters].

    Example: `SubPixelConv(3, scale=4, activation="sigmoid")(features)`
    """

    def __init__(
        self,
        filters: int,
        scale: int = 2,
        kernel_size: int = 3,
        activation: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.scale = positive("filters", filters), positive("scale", scale)
        self.kernel_size, self.activation = kernel_size, activation
        self.conv = keras.layers.Conv2D(
            filters * scale**2, kernel_size, padding="same", activation=activation
        )

    def build(self, shape: Shape) -> None:
        self.conv.build(shape)

    def call(self, features: Tensor) -> Tensor:
        return ops.depth_to_space(self.conv(features), self.scale)

    def get_config(self) -> dict[str, Any]:
        names = ("filters", "scale", "kernel_size", "activation")
        return super().get_config() | arguments(self, *names)
