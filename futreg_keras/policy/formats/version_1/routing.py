"""Moving features across a map, which plain convolutions learn only slowly."""

import keras
from keras import ops

from futreg_keras.layers.common import Tensor, serialisable


@serialisable
class RowFilter(keras.layers.Layer):
    """A dynamic filter (De Brabandere et al., 2016) one row high and the whole map wide.

    Each cell takes a softmax-weighted mix of the features in its row. The weights are an input,
    so they can depend on the action; nothing here knows of cameras or depth.

    Shapes: features [B, H, W, C] and logits [B, H, W, W] -> [B, H, W, C].

    Example: `RowFilter()(features, keras.layers.Dense(16)(joined))`
    """

    def call(self, features: Tensor, logits: Tensor) -> Tensor:
        return ops.matmul(ops.softmax(logits), features)
