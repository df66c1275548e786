"""From what the finder says of each cell of a frame to detections of the named target."""

from typing import NamedTuple

import tensorflow as tf

from futreg_keras.navigator.geometry import NEVER, best, length, number
from futreg_keras.navigator.scan import toward, widened
from futreg_keras.navigator.settings import Body
from futreg_keras.pinhole import centres

_FLOOR_RANGE, _FLOOR_WEIGHT = 1.5, 0.9  # within which the floor's end ranges a target, and how much
_MOST_RATIO, _LEAST_NEAR_RATIO, _NEAR = 1.5, 0.6, 1.1  # of the floor's range to the finder's
_ACROSS, _ALONG = 0.12, 0.5  # Cells agree within these shares of their distance, and a little.
_PLAIN_WITHIN = 1.3  # metres, within which a target can be told from its neighbours


class Cells(NamedTuple):
    """Each cell's place for a target [N, 2], its logit, and the highest of any other target."""

    places: tf.Tensor
    own: tf.Tensor
    other: tf.Tensor


class Detection(NamedTuple):
    """A place in the robot's frame, and the log-odds of the named target and of another there."""

    place: tf.Tensor
    own: tf.Tensor
    other: tf.Tensor


def located(body: Body, found: tf.Tensor, target: tf.Tensor) -> Cells:
    """`found` is the finder's [H, W, 2 + targets]: an offset in u, a log depth, and the logits."""
    depth = tf.exp(tf.clip_by_value(found[..., 1], -2, 3))
    x, y = body.camera.locate(centres(found.shape[1]) + found[..., 0], depth)
    places = tf.stack([tf.maximum(x, body.camera.ahead + 0.05), y], -1)
    logits = tf.reshape(found[..., 2:], [-1, found.shape[2] - 2])
    named = tf.one_hot(target, logits.shape[1])
    own, other = tf.reduce_sum(logits * named, 1), tf.reduce_max(logits - NEVER * named, 1)
    return Cells(tf.reshape(places, [-1, 2]), own, other)


def ranged_by_floor(body: Body, cells: Cells, scan: tf.Tensor, half_width: tf.Tensor) -> Cells:
    """If the floor ends about where a near target is found, that ranges it better than the finder.

    `half_width` is from the end of the floor to the target's centre.
    """
    ahead, y = cells.places[:, 0] - body.camera.ahead, cells.places[:, 1]
    free, across = toward(body, widened(scan), ahead, y)
    ratio = (tf.maximum(free, body.near) + half_width) / ahead
    ratio = tf.where(free > 0, ratio, tf.minimum(ratio, 1.0))  # Its foot is below the frame.
    least = tf.where(ahead < _NEAR, _LEAST_NEAR_RATIO, 1 / _MOST_RATIO)
    agrees = (ratio > least) & (ratio < _MOST_RATIO) & (ahead < _FLOOR_RANGE) & (across < 1)
    # The floor often seems to end a little early. If it ends much earlier, it is safer to stop.
    nearer = tf.minimum((1 + ratio) / 2, 1.04 * ratio)
    scale = tf.where(agrees, tf.where(ratio < 1, nearer, 1 + _FLOOR_WEIGHT * (ratio - 1)), 1.0)
    return cells._replace(places=tf.stack([body.camera.ahead + scale * ahead, scale * y], 1))


def detect_at(cells: Cells, place: tf.Tensor) -> Detection:
    """What the cells that agree with `place` say together."""
    distance, offsets = length(place), cells.places - place
    beside = abs(offsets[:, 1] * place[0] - offsets[:, 0] * place[1]) / distance
    beyond = abs(offsets[:, 0] * place[0] + offsets[:, 1] * place[1]) / distance
    agrees = (beside < _ACROSS * (distance + 1)) & (beyond < _ALONG * (distance + 0.3))
    own, other = (logits - NEVER * number(~agrees) for logits in (cells.own, cells.other))
    mean = tf.reduce_sum(tf.nn.softmax(own)[:, None] * cells.places, 0)
    own, other = _log_sum(own), _log_sum(other)
    if length(mean) < _PLAIN_WITHIN:
        own -= 2 * tf.nn.relu(other - own)
    return Detection(mean, own, other)


def strongest(cells: Cells) -> Detection:
    return detect_at(cells, best(cells.own, cells.places))


def _log_sum(logits: tf.Tensor) -> tf.Tensor:
    most = tf.reduce_max(logits)  # LiteRT lacks what `tf.reduce_logsumexp` needs.
    return most + tf.math.log(tf.reduce_sum(tf.exp(logits - most)))
