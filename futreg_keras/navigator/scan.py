"""A range scan, as a laser's: how far ahead of the lens the floor runs, from right to left."""

import numpy as np
import tensorflow as tf

from futreg_keras.navigator import parallax
from futreg_keras.navigator.geometry import NEVER, number
from futreg_keras.navigator.settings import Body
from futreg_keras.pinhole import centres

RAYS, _SAMPLES = 48, 64
_DOUBT_AT_FOOT = 3.0  # logits
_WIDEN_WITHIN = 0.8  # metres
_OVERHANG_LOGIT, _HEADROOM = 2.0, 0.04  # The second is metres.
_OVER_OPEN_FLOOR = 0.75  # of the floor's range
_DOUBTFUL_DROP, _SURE_DROP = 2.0, 5.0  # logits
_LOWER_LEAD = 0.6  # in the sweep's errors
_DROP_RANGE = 0.8  # metres beyond the nearest floor in view


def floor_logits(logits: tf.Tensor) -> tf.Tensor:
    """The head's logits [H, W], moved so that above zero is what the robot takes for floor."""
    # Whatever stands on the floor covers the cell above its foot too. A speck does not.
    logits = tf.maximum(logits, tf.concat([logits[:1], logits[:-1]], 0))
    # At the foot of an obstacle, what may be floor is not.
    above = tf.pad(logits, [(2, 0), (1, 1)], "SYMMETRIC")[None, ..., None]
    at_foot = tf.sigmoid(2 * tf.nn.max_pool2d(-above, 3, 1, "VALID")[0, ..., 0])
    return logits - _DOUBT_AT_FOOT * at_foot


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
    scan = widened(tf.reduce_max(number(unbroken) * np.float32(ahead), 1))
    return tf.where(widened(scan) < _WIDEN_WITHIN, widened(scan), scan)


def overhead_scan(
    body: Body, logits: tf.Tensor, log_depths: tf.Tensor, floor: tf.Tensor
) -> tf.Tensor:
    """From the overhangs' logits: how far ahead something that it cannot pass under hangs over
    open floor. Where the `floor` scan ends about there, that is the better measure."""
    u, v = np.reshape(np.meshgrid(*map(centres, logits.shape[::-1])), (2, -1))
    x, y, z = body.camera.matrix[:3, :3] @ [u, v, np.ones_like(u)]  # at a depth of one
    depths = tf.exp(tf.reshape(log_depths, [-1]))
    is_low = body.camera.height + z * depths < body.top + _HEADROOM
    ahead = tf.where(is_low & (tf.reshape(logits, [-1]) > _OVERHANG_LOGIT), x * depths, NEVER)
    slopes = np.linspace(-body.slope, body.slope, RAYS)[:, None]
    on_ray = abs(y - slopes * x) <= body.camera.spread / logits.shape[1]
    hanging = tf.reduce_min(tf.where(on_ray, ahead, NEVER), 1)
    return widened(tf.where(hanging < _OVER_OPEN_FLOOR * floor, hanging, NEVER))


def step_down(body: Body, logits: tf.Tensor, errors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """From the drops' logits: the evidence of a step down, from 0 to 1, and the way to its edge.

    The head may be misled by how a floor looks, so the sweep's own `errors` must bear it out.
    """
    u, v = np.reshape(np.meshgrid(*map(centres, logits.shape[::-1])), (2, -1))
    places = np.float32(body.camera.locate(u, body.camera.floor_depth(v))).T
    is_near = np.hypot(*places.T) < body.near + _DROP_RANGE
    places = places[is_near]
    cells = np.argwhere(is_near.reshape(logits.shape))
    logits, errors = tf.gather_nd(logits, cells), tf.gather_nd(errors, cells)
    lower = tf.clip_by_value((logits - _DOUBTFUL_DROP) / (_SURE_DROP - _DOUBTFUL_DROP), 0, 1)
    way = tf.math.l2_normalize(tf.reduce_sum(lower[:, None] * places, 0))
    distances = tf.where(lower > 0, tf.reduce_sum(places * way, 1), NEVER)
    mean = tf.reduce_sum(lower[:, None] * errors, 0) / (tf.reduce_sum(lower) + 1e-6)
    moves_so = parallax.lead_of_lower_planes(mean) > _LOWER_LEAD
    return tf.reduce_mean(lower) * number(moves_so), way * tf.reduce_min(distances)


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
