"""The frozen start of a ResNet-18: its stem and its first two stages, and colours beside them."""

from collections.abc import Mapping
from itertools import product

import keras
import numpy as np
from keras import layers, ops

from futreg_keras.layers.common import Tensor
from futreg_keras.layers.precision import built_in_float32

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # ImageNet's
_EPSILON = 1e-5
_LIGHT, _DIMMEST = 0.6, 0.12
_MOST_CAST = 1.45  # Any stronger colour is that of a thing, and not of the light.
_LEVELS, _BLUR = (0.1, 0.35, 0.6, 0.85), 0.12  # of red, green and blue, in the colours' histogram


def _balanced(frames: Tensor) -> Tensor:
    """Frames as if in one white light: "shades of grey" (Finlayson and Trezzi, 2004)."""
    squares = ops.square(ops.average_pool(frames, 4))
    light = ops.sqrt(ops.sqrt(ops.mean(ops.square(squares), (1, 2), keepdims=True) + _DIMMEST**4))
    grey = ops.mean(light, -1, keepdims=True)
    light = ops.minimum(ops.maximum(light, grey / _MOST_CAST), grey * _MOST_CAST)
    return ops.minimum(frames * (_LIGHT / light), 1.0)


def _colours(frame: Tensor) -> Tensor:
    """A histogram for each coarse cell. Colour tells a target from afar, and from any side."""
    centres = np.array([*product(_LEVELS, repeat=3)]).T
    nearest = layers.Conv2D(centres.shape[1], 1, activation="softmax")
    shares = nearest(layers.AveragePooling2D(2)(frame))
    nearest.set_weights([centres[None, None] / _BLUR**2, -(centres**2).sum(0) / _BLUR**2 / 2])
    return 2 * ops.sqrt(layers.AveragePooling2D(4)(shares))


@built_in_float32()
def resnet_trunk(weights: Mapping[str, np.ndarray], name: str) -> keras.Model:
    """A frame to its "fine" and "coarse" features, at strides of 4 and 8.

    `weights` have timm's and torchvision's names. Batch normalisation is folded into the kernels.
    """

    def conv(features: Tensor, name: str, norm: str, stride: int = 1) -> Tensor:
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        if stride > 1:  # Keras's "same" would pad one side more than PyTorch does.
            features = layers.ZeroPadding2D(len(kernel) // 2)(features)
        layer = layers.Conv2D(len(bias), len(kernel), stride, "valid" if stride > 1 else "same")
        features = layer(features)
        layer.set_weights([kernel * gain, bias])
        return features

    def block(features: Tensor, name: str, stride: int = 1) -> Tensor:
        change = layers.ReLU()(conv(features, f"{name}.conv1", f"{name}.bn1", stride))
        change = conv(change, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            features = conv(features, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return layers.ReLU()(features + change)

    given = keras.Input((None, None, 3))
    frame = _balanced(given)
    features = layers.Rescaling((1 / _DEVIATION).tolist(), (-_MEAN / _DEVIATION).tolist())(frame)
    features = layers.ReLU()(conv(features, "conv1", "bn1", 2))
    features = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(features))
    fine = block(block(features, "layer1.0"), "layer1.1")
    coarse = block(block(fine, "layer2.0", 2), "layer2.1")
    coarse = layers.Concatenate()([coarse, _colours(frame)])
    return keras.Model(given, {"fine": fine, "coarse": coarse}, name=name, trainable=False)
