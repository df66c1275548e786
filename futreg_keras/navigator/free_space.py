"""The head that sees free space in any room. scripts/free_space.py trains it on random scenes."""

import keras
from keras import layers

from futreg_keras.layers.common import Tensor
from futreg_keras.layers.subpixel import SubPixelConv
from futreg_keras.navigator import parallax

# Logits for floor, for what hangs over it and for what lies below it; and the log of the depth.
FLOOR, OVERHANG, DROP, LOG_DEPTH = range(4)
FINE, COARSE = 64, 128  # the ResNet's own channels; the trunk's colours come after them

# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.


def free_space_head(rows: int, columns: int) -> keras.Model:
    """A small U-Net, from the trunk's features and the plane sweep to four numbers for each cell
    of 4 x 4 pixels. `rows` and `columns` are the frame's; its weights fit frames of any shape."""
    fine = keras.Input((rows // 4, columns // 4, FINE), name="fine")
    coarse = keras.Input((rows // 8, columns // 8, COARSE), name="coarse")
    errors = keras.Input((rows // 4, columns // 4, parallax.CHANNELS), name="parallax")

    motion = layers.Conv2D(32, 3, padding="same", activation="relu")(errors)
    by_4 = layers.Conv2D(48, 1, activation="relu")(layers.Concatenate()([fine, motion]))
    by_8 = _block(layers.Concatenate()([coarse, _halved(by_4, 64)]), 64, 1)
    by_16 = _block(_halved(by_8, 96), 96)
    by_16 = _block(by_16 + _doubled(_block(_halved(by_16, 96), 96), by_16), 96)
    by_8 = _block(by_8 + _doubled(by_16, by_8), 64)
    detail = layers.Conv2D(32, 1)(by_4)
    by_4 = layers.ReLU()(detail + _doubled(by_8, detail))
    by_4 = layers.Conv2D(24, 3, padding="same", activation="relu")(by_4)
    inputs = {"fine": fine, "coarse": coarse, "parallax": errors}
    return keras.Model(inputs, layers.Conv2D(4, 1)(by_4), name="free_space")


def _block(features: Tensor, filters: int, kernel: int = 3) -> Tensor:
    return _normalised(layers.Conv2D(filters, kernel, padding="same", use_bias=False)(features))


def _halved(features: Tensor, filters: int) -> Tensor:
    # Keras's "same" would pad odd and even sides differently, and so tie the weights to a shape.
    padded = layers.ZeroPadding2D(1)(features)
    return _normalised(layers.Conv2D(filters, 3, 2, use_bias=False)(padded))


def _doubled(features: Tensor, like: Tensor) -> Tensor:
    _, rows, columns, filters = like.shape
    return SubPixelConv(filters, kernel_size=1)(features)[:, :rows, :columns]


def _normalised(features: Tensor) -> Tensor:
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(features))
