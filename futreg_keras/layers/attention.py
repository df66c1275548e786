"""How the paper's models are told which target to go to."""

from typing import Any

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.common import Shape, Tensor, arguments, positive, serialisable

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


@serialisable
class TargetAttention(keras.layers.Layer):
    """Looks for the named target in a feature map, and says where it found it.

    Each target has `heads` learned queries. A softmax over the map, with one more slot for
    "nowhere", gives each query's mean position and its confidence: the spatial softmax of Levine
    et al. (2016), conditioned on a name. `nowhere` is that slot's logit, and positions run from
    minus to plus `extent`. With `contrast`, the targets' queries sum to zero, so that no feature
    can answer to every name.

    Shapes: features [B, H, W, C] and target indices [B] -> [B, heads * 4].

    Example: `TargetAttention(targets=7)(features, target)`
    """

    def __init__(
        self,
        targets: int,
        heads: int = 4,
        nowhere: float = 4.0,
        extent: float = 3.0,
        contrast: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.targets, self.heads = positive("targets", targets), positive("heads", heads)
        self.nowhere, self.extent, self.contrast = nowhere, extent, contrast

    def build(self, features_shape: Shape, target_shape: Shape = None) -> None:
        shape = (self.targets, features_shape[-1], self.heads)
        self.queries = self.add_weight(shape, keras.initializers.RandomNormal(stddev=0.3))

    def call(self, features: Tensor, target: Tensor) -> Tensor:
        _, height, width, channels = features.shape
        queries = ops.convert_to_tensor(self.queries)
        queries = queries - ops.sum(queries, 0) / self.targets if self.contrast else queries
        queries = ops.take(queries, ops.cast(target, "int32"), axis=0)
        logits = ops.matmul(ops.reshape(features, (-1, height * width, channels)), queries)
        nowhere = ops.zeros_like(logits[:, :1]) + self.nowhere
        weights = ops.softmax(ops.swapaxes(ops.concatenate([logits, nowhere], 1), 1, 2))[..., :-1]
        y, x = self.extent * np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].reshape(2, -1)
        found = ops.matmul(weights, np.float32(np.c_[x, np.abs(x), y, np.ones_like(x)]))
        return ops.reshape(found, (-1, self.heads * 4))

    def get_config(self) -> dict[str, Any]:
        names = ("targets", "heads", "nowhere", "extent", "contrast")
        return super().get_config() | arguments(self, *names)
