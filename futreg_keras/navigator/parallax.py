"""Floor is what moves as floor would: a plane sweep between a key frame and the present one.

For each of several depths, the present frame is predicted from the key frame as if all were that
far away. The errors of those predictions tell a rug from a box, and a floor from a step down.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from futreg_keras.pinhole import Camera, centres

# Inverse depths: of planes below, at and above the floor, as multiples of the floor's; of walls.
LEVELS = np.float32([1, 0.42, 0.62, 0.82, 1.22, 1.6])
WALLS = np.float32([0, 0.4, 0.8, 1.2, 1.7, 2.3, 3.2])
_BACKDROPS = np.float32([0.15, 0.5, 1.1])  # walls that stand on the floor, to align the frames by
CHANNELS = 2 * len(LEVELS) + len(WALLS) + 10
_SHADING, _PATCH = 7, 6  # pixels: a difference wider than the first is one of light, not of shape
_MOST_SHIFT = 1, 5  # pixels down and across, by which odometry may be wrong
_NOISE = 0.008  # of the log of a pixel's brightness
_SHIFT_COST = 0.002  # for a pixel squared: with nothing to match, odometry stands


class Projection(NamedTuple):
    """A camera's `matrix` and its inverse. They may be tensors, so one graph serves any camera."""

    to_robot: np.ndarray
    to_frame: np.ndarray

    @classmethod
    def of(cls, camera: Camera) -> "Projection":
        return cls(camera.matrix, np.linalg.inv(camera.matrix))


def brightness(frame: tf.Tensor) -> tf.Tensor:
    """The log of a frame's grey levels, at half its size: [H / 2, W / 2]."""
    grey = tf.nn.avg_pool2d(frame[None], 2, 2, "VALID") @ np.full((3, 1), 1 / 3, np.float32)
    return tf.math.log(grey[0, ..., 0] + 0.05)


def plane_sweep(
    key: tf.Tensor, now: tf.Tensor, motion: tf.Tensor, lens: Projection
) -> tuple[tf.Tensor, tf.Tensor]:
    """The errors and the geometry [H / 4, W / 4, CHANNELS], and what to add to odometry's turn.

    `key` and `now` are `brightness`, and `motion` is the odometry from one to the other.
    """
    height, width = now.shape
    u, v = centres(width)[None, :, None], centres(height)[:, None, None]
    level = -(lens.to_robot[2, 1] * v + lens.to_robot[2, 2]) / lens.to_robot[2, 3]
    floor, spread = tf.nn.relu(level), -lens.to_robot[1, 0]

    backdrops, inside = _predict(key, u, v, tf.maximum(floor, _BACKDROPS), motion, lens)
    down, across = _misalignment(_detail(backdrops), inside, _detail(now[..., None]))
    turn = 2 * across / width * spread
    motion += turn * np.float32([0, 0, 1])

    planes = tf.concat([floor * LEVELS, 0 * floor + WALLS], -1)
    predicted, inside = _predict(key, u, v - 2 * down / height, planes, motion, lens)
    misses = tf.concat([(now[..., None] - predicted) * inside, now[..., None]], -1)
    sharp, inside = _pool(abs(_detail(misses)), 2, 2), _pool(inside, 2, 2)
    # A floor's pattern is often faint, and broad when it is near.
    broad = _pool(abs(_detail(_pool(misses, 2, 2))), 3, 1)
    errors = [_compared(sharp, inside), _compared(broad, inside[..., : len(LEVELS)])]

    pose = [spread * abs(u[:, 1::2]), tf.tanh(level[1::2] / 2), 4 * motion[0], 10 * abs(motion[1])]
    geometry = [inside[..., :1], *pose, tf.math.log(lens.to_robot[2, 3] / 0.3)]
    return tf.concat(errors + [one + 0 * inside[..., :1] for one in geometry], -1), turn


@tf.function
def errors_between(
    key: tf.Tensor, frame: tf.Tensor, motion: tf.Tensor, lens: Projection
) -> tf.Tensor:
    """The errors of `plane_sweep` for two float frames, outside a drive."""
    errors, _ = plane_sweep(brightness(key), brightness(frame), motion, lens)
    return errors


def lead_of_lower_planes(errors: tf.Tensor) -> tf.Tensor:
    """From one cell's errors: how much better than the floor a plane well below it predicts."""
    floor, *lower = tf.unstack(errors[len(LEVELS) + len(WALLS) + 2 :][:3])
    return floor - tf.minimum(*lower)


def lens_matches(
    key: tf.Tensor, now: tf.Tensor, motion: tf.Tensor, lens: Projection, zooms: np.ndarray
) -> tf.Tensor:
    """How well a turn's upright edges are predicted, up to one, by lenses `zooms` times as wide."""
    u, v = centres(now.shape[1])[None, :, None], centres(now.shape[0])[::2, None, None]
    predicted, inside = _predict(key, u, v, _BACKDROPS[1:2], motion, lens, zooms)
    inside = inside[:, 2:] * inside[:, :-2]
    a, b = ((one[:, 2:] - one[:, :-2]) * inside for one in (predicted, now[::2, :, None]))
    energy = tf.reduce_sum(a * a + b * b + _NOISE**2, (0, 1))
    return 2 * tf.reduce_sum(a * b, (0, 1)) / energy


def _compared(errors: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
    """The log of each plane's error less the mean of them all, that mean, and the contrast.

    The last of `errors` is that of a blank prediction, which stands in for what was not `inside`.
    """
    contrast = errors[..., -1:]
    errors = errors[..., : inside.shape[-1]] * inside + contrast * (1 - inside)
    errors, contrast = (tf.math.log(one / _NOISE + 0.3) for one in (errors, contrast))
    mean = tf.reduce_mean(errors, -1, keepdims=True)
    return tf.concat([3 * (errors - mean), mean, contrast], -1)


def _predict(
    key: tf.Tensor,
    u: np.ndarray,
    v: tf.Tensor,
    inverse_depths: tf.Tensor,
    motion: tf.Tensor,
    lens: Projection,
    zoom: np.ndarray | float = 1.0,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The present frame at each inverse depth [H, W, K], and which of it the key frame showed.

    That is for a lens `zoom` times as wide, and mirrored if that is negative.
    """
    u, v = u * zoom, v * abs(zoom)
    (height, width), cos, sin = key.shape, tf.cos(motion[2]), tf.sin(motion[2])
    step = [[cos, -sin, 0, motion[0]], [sin, cos, 0, motion[1]], [0, 0, 1, 0], [0, 0, 0, 1]]
    back = lens.to_frame @ tf.convert_to_tensor(step) @ lens.to_robot
    x, y, z = (
        back[row, 0] * u + (back[row, 1] * v + back[row, 2] + back[row, 3] * inverse_depths)
        for row in range(3)
    )
    x, y = x / (tf.maximum(z, 1e-3) * zoom), y / (tf.maximum(z, 1e-3) * abs(zoom))
    inside = tf.clip_by_value((1 - tf.maximum(abs(x), abs(y))) * width, 0, 1)
    column = tf.clip_by_value((x + 1) * (width / 2) - 0.5, 0, width - 1.001)
    row = tf.clip_by_value((y + 1) * (height / 2) - 0.5, 0, height - 1.001)
    left, top, flat = tf.floor(column), tf.floor(row), tf.reshape(key, [-1])
    index = tf.cast(top * width + left, tf.int32)
    a, b, c, d = (tf.gather(flat[offset:], index) for offset in (0, 1, width, width + 1))
    upper, lower = a + (column - left) * (b - a), c + (column - left) * (d - c)
    return upper + (row - top) * (lower - upper), inside


def _misalignment(
    predicted: tf.Tensor, inside: tf.Tensor, now: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """How many pixels down and to the right of the best of the predictions the frame lies."""
    down, across = np.mgrid[[slice(-most, most + 1) for most in _MOST_SHIFT]]
    kernel = np.eye(down.size, dtype=np.float32).reshape(*down.shape, 1, -1)
    shifted = tf.nn.conv2d(now[None], kernel, 1, "SAME")[0]
    patches = [
        _pool(tf.square((shifted - predicted[..., k : k + 1]) * inside[..., :1]), _PATCH, _PATCH)
        for k in range(len(_BACKDROPS))
    ]
    costs = tf.reduce_mean(tf.math.log(tf.reduce_min(patches, 0) + _NOISE**2), (0, 1))
    costs = tf.reshape(costs, down.shape) + np.float32(_SHIFT_COST * (down**2 + across**2))
    return _lowest(tf.reduce_min(costs, 1)), _lowest(tf.reduce_min(costs, 0))


def _lowest(costs: tf.Tensor) -> tf.Tensor:
    """Where the parabola through the lowest cost and its neighbours turns, from their middle."""
    best = tf.argmin(costs[1:-1], output_type=tf.int32)
    before, at, after = tf.unstack(tf.gather(costs, best + np.int32([0, 1, 2])))
    between = (before - after) / (2 * tf.maximum(before + after - 2 * at, 1e-6))
    return tf.cast(best + 1 - len(costs) // 2, tf.float32) + tf.clip_by_value(between, -1, 1)


def _pool(image: tf.Tensor, size: int, stride: int) -> tf.Tensor:
    return tf.nn.avg_pool2d(image[None], size, stride, "SAME")[0]


def _detail(image: tf.Tensor) -> tf.Tensor:
    """Without what exposure, vignetting and reflections change from one frame to the next."""
    rows = tf.nn.avg_pool2d(image[None], (1, _SHADING), 1, "SAME")
    return image - tf.nn.avg_pool2d(rows, (_SHADING, 1), 1, "SAME")[0]
