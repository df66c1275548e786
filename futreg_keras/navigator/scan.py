"""A range scan, as a laser's: how far ahead of the lens the floor runs, from right to left."""

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.geometry import number
from futreg_keras.navigator.settings import Body

RAYS, _SAMPLES = 48, 64


def floor_scan(body: Body, logits: tf.Tensor) -> tf.Tensor:
    """From the floor's logits [H, W]. A ray whose nearest floor in view is covered gives zero."""
    camera, (height, width) = body.camera, logits.shape
    ahead = np.linspace(body.near**-0.5, body.far**-0.5, _SAMPLES) ** -2
    slopes = np.linspace(-body.slope, body.slope, RAYS)[:, None]
    u, v = camera.project(ahead + camera.ahead, ahead * slopes)
    rows = np.clip((v + 1) * height / 2 - 0.5, 0, height - 1)
    between_rows = np.float32(np.maximum(1 - abs(rows[:, None] - np.arange(height)), 0))
    columns = np.clip((u + 1) * width / 2, 0, width - 1).astype(int)
    lines = tf.reshape(tf.matmul(between_rows, logits), [-1])
    along_rays = tf.gather(lines, np.int32(np.arange(_SAMPLES) * width + columns))
    unbroken = tf.cumsum(number(along_rays <= 0), axis=1) < 0.5
    # Widened, or a chair's leg could fall between two cells of the map.
    return widened(tf.reduce_max(number(unbroken) * np.float32(ahead), 1))


def widened(scan: tf.Tensor) -> tf.Tensor:
    """The scan, with every obstacle a ray wider on both sides."""
    edged = tf.concat([scan[:1], scan, scan[-1:]], 0)
    return tf.minimum(scan, tf.minimum(edged[2:], edged[:-2]))


def toward(
    body: Body, scan: tf.Tensor, ahead: tf.Tensor, y: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The scan's range toward places, and how far off its middle they lie: one at its edge."""
    across = y / (tf.maximum(ahead, 1e-3) * body.slope)
    ray = (tf.clip_by_value(across, -1, 1) + 1) * ((RAYS - 1) / 2) + 0.5
    return tf.gather(scan, tf.cast(ray, tf.int32)), abs(across)
