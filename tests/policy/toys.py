"""Small policies whose right answers are plain."""

import keras
import numpy as np
from keras import layers, ops

import futreg_keras as fk

NAMES = ("cup", "café", "door")
ROBOT = fk.Robot(radius=0.11, camera_height=0.15)


def frame(level=51, shape=(48, 64)):
    return np.full((*shape, 3), level, np.uint8)


def counter(shape=(8, 8), change=dict, **settings):
    """Acts (brightness, the target's index, steps so far). `change` may rewrite the outputs."""
    inputs = {
        "frame": keras.Input((*shape, 3), name="frame"),
        "target": keras.Input((), dtype="int32", name="target"),
        "memory": keras.Input((1,), name="memory"),
    }
    colour = layers.GlobalAveragePooling2D()(inputs["frame"])
    values = layers.Dense(3, kernel_initializer="identity")(colour)
    target = ops.cast(inputs["target"], "float32")[:, None]
    action = ops.concatenate([values[:, :1], target, inputs["memory"]], 1)
    outputs = change({"action": action, "values": values, "memory": inputs["memory"] + 1})
    return fk.Policy(keras.Model(inputs, outputs), NAMES, **settings)


def with_status(outputs):
    """The status is the number of steps so far, and there is one further output."""
    return outputs | {
        "status": ops.cast(outputs["action"][:, 2], "int32"),
        "map": 2 * outputs["values"],
    }


def breaking(name, number):
    """A change after which that output is `number` (inf, -inf or nan) for a white frame."""

    def change(outputs):
        shade = ops.relu(0.9 - outputs["values"][:, :1])
        top = shade if np.isnan(number) else float(np.sign(number))
        return outputs | {name: outputs[name] + top / shade}

    return change
