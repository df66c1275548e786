"""What sees free space in any room: the pretrained trunk and its head, which both ship."""

from typing import Any, NamedTuple

import keras

from futreg_keras.layers.precision import built_in_float32
from futreg_keras.navigator.free_space import COARSE, free_space_head
from futreg_keras.policy import load_policy


class Eyes(NamedTuple):
    trunk: keras.Model
    free_space: keras.Model

    @classmethod
    def shipped(cls) -> "Eyes":
        return cls(*map(load_policy().network.get_layer, cls._fields))

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the frames that they take."""
        _, rows, columns, _ = self.free_space.output_shape
        return 4 * rows, 4 * columns

    @built_in_float32()
    def for_frames(self, rows: int, columns: int) -> "Eyes":
        head = free_space_head(rows, columns)
        head.set_weights(self.free_space.get_weights())
        return self._replace(free_space=head)

    def __call__(self, frames: Any, errors: Any) -> tuple[Any, Any]:
        """From frames and their plane sweeps' errors: the coarse features, and the free space."""
        features = self.trunk(frames)
        inputs = {"fine": features["fine"], "coarse": features["coarse"][..., :COARSE]}
        return features["coarse"], self.free_space(inputs | {"parallax": errors})
