"""Points and directions on the floor, as tensors."""

import tensorflow as tf

NEVER = 1e3  # A cost or a distance that rules something out, and is still finite.


def number(condition: tf.Tensor) -> tf.Tensor:
    return tf.cast(condition, tf.float32)


def hypot(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(x * x + y * y + 1e-12)


def length(points: tf.Tensor) -> tf.Tensor:
    """Of points, poses or steps, which all begin with x and y."""
    return hypot(points[..., 0], points[..., 1])


def bearing(points: tf.Tensor) -> tf.Tensor:
    return tf.atan2(points[..., 1], points[..., 0] + 1e-6)


def side(value: tf.Tensor) -> tf.Tensor:
    """One for the left, and otherwise minus one."""
    return tf.where(value > 0, 1.0, -1.0)


def rotate(x: tf.Tensor, y: tf.Tensor, angle: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    cos, sin = tf.cos(angle), tf.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def compose(pose: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    return pose + tf.stack([*rotate(step[0], step[1], pose[2]), step[2]])


def seen_after(points: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Where points lie in the robot's frame once it has made a step."""
    x, y = points[..., 0] - steps[..., 0], points[..., 1] - steps[..., 1]
    return tf.stack(rotate(x, y, -steps[..., 2]), -1)


def is_spin(steps: tf.Tensor) -> tf.Tensor:
    """Whether a step stays on the spot."""
    return length(steps) < 1e-4


def best(scores: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """The row with the highest score."""
    return tf.gather(rows, tf.argmax(scores, output_type=tf.int32))
