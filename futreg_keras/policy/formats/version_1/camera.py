"""The geometry of a camera that rides over a flat floor."""

from typing import Any

import keras
import numpy as np
from keras import ops

from futreg_keras.layers.common import Shape, Tensor, arguments, serialisable

# Adam moves every weight at one rate, and these three have far to go.
_PACE = 8.0
_FIRST_FIELD_OF_VIEW, _FIRST_HEIGHT = 70.0, 0.7  # where learning starts
_OPERATIONS = ("floor", "forward", "backward", "obstacles")


def bilinear(images: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Sample square images [B, S, S, C] at (u, v) in -1..1; beyond that, the border repeats."""
    side, channels = images.shape[2:]
    x, y = (ops.clip((axis + 1) * (side / 2) - 0.5, 0, side - 1.001) for axis in (u, v))
    left, top = ops.stop_gradient(ops.floor(x)), ops.stop_gradient(ops.floor(y))
    offsets = ops.arange(ops.shape(images)[0])[:, None, None] * side**2
    corner = ops.cast(top * side + left, "int32") + offsets
    flat = ops.reshape(images, (-1, channels))
    a, b, c, d = (ops.take(flat, corner + shift, axis=0) for shift in (0, 1, side, side + 1))
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper = a + across * (b - a)
    return upper + down * (c + across * (d - c) - upper)


@serialisable
class GroundCamera(keras.layers.Layer):
    """A pinhole camera on a robot, which moves frames by an action.

    Depth enters as *parallax*: how much a pixel's inverse depth, in 1/m, exceeds the bare
    floor's. Images and parallax are [B, S, S, C]; actions [B, 3].

    Args:
        field_of_view, pitch, height: across the square, downward (both in degrees) and in metres.
            Each is learned unless given.
        ahead: the metres from the centre of rotation to the lens.
        obstacle_levels: the heights between which a point is an obstacle, in camera heights.
        obstacle_range: the metres beyond which none is reported.
        obstacle_pixels: how many pixels an obstacle needs.
        obstacle_falloff: how fast, per metre, a pixel's say in an obstacle's place falls.

    Operations:
        "floor": (image) -> the bare floor's inverse depth, negative above the horizon.
        "forward": (frame, parallax, action) -> the next view, and a channel for where it was seen.
        "backward": (next frame, parallax, action) -> the view that `parallax` belongs to, likewise.
        "obstacles": (parallax) -> [B, S / 2, 2], the nearest obstacle in each direction, or zeros.

    Example: `GroundCamera()(frame, parallax, action, operation="forward")`
    """

    def __init__(
        self,
        field_of_view: float | None = None,
        pitch: float | None = None,
        height: float | None = None,
        ahead: float = 0.0,
        obstacle_levels: tuple[float, float] = (0.3, 1.4),
        obstacle_range: float = 2.0,
        obstacle_pixels: float = 2.5,
        obstacle_falloff: float = 4.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if field_of_view is not None and not 10 <= field_of_view <= 170:
            raise ValueError(f"`field_of_view` is 10 to 170 degrees. Received: {field_of_view}")
        self.field_of_view, self.pitch = field_of_view, pitch
        self.height, self.ahead = height, ahead
        self.obstacle_levels, self.obstacle_range = obstacle_levels, obstacle_range
        self.obstacle_pixels, self.obstacle_falloff = obstacle_pixels, obstacle_falloff

    def build(self, shape: Shape) -> None:
        def scalar(start: float, trainable: bool) -> keras.Variable:
            return self.add_weight(
                (), keras.initializers.Constant(start / _PACE), trainable=trainable
            )

        spread = np.tan(np.radians(self.field_of_view or _FIRST_FIELD_OF_VIEW) / 2)
        self.log_spread = scalar(float(np.log(spread)), self.field_of_view is None)
        self.tilt = scalar(float(np.radians(self.pitch or 0)), self.pitch is None)
        self.log_height = scalar(float(np.log(self.height or _FIRST_HEIGHT)), not self.height)

    def _lens(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        spread, height = ops.exp(_PACE * self.log_spread), ops.exp(_PACE * self.log_height)
        return spread, height, ops.cos(_PACE * self.tilt), ops.sin(_PACE * self.tilt)

    def calibration(self) -> dict[str, float]:
        """The field of view and the pitch in degrees, and the height in metres."""
        spread, height, _, sin = map(float, self._lens())
        view, pitch = np.degrees([2 * np.arctan(spread), np.arcsin(sin)]).tolist()
        return {"field_of_view": view, "pitch": pitch, "height": height}

    def _rays(self, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """Forward, left and down for each pixel, per metre along the optical axis."""
        spread, _, cos, sin = self._lens()
        centres = ops.array((np.arange(side) + 0.5) * 2 / side - 1, "float32") * spread
        rows = centres[None, :, None]
        return cos - rows * sin, -centres[None, None, :], sin + rows * cos

    def _floor(self, side: int) -> Tensor:
        return self._rays(side)[2] / self._lens()[1]

    def _inverse_depth(self, parallax: Tensor) -> Tensor:
        return ops.relu(self._floor(parallax.shape[1])) + parallax[..., 0]

    def _project(self, inverse_depth: Tensor, action: Tensor, back: bool) -> tuple[Tensor, ...]:
        """Where each pixel lies after `action`, or before it if `back`, and its depth's ratio."""
        forward, left, down = self._rays(inverse_depth.shape[1])
        spread, _, cos, sin = self._lens()
        dx, dy, turn = (action[:, i, None, None] for i in range(3))
        c, s = ops.cos(turn), ops.sin(turn)
        dx, dy = dx + self.ahead * (c - 1), dy + self.ahead * s  # the lens's own move
        if not back:
            dx, dy, s = -c * dx - s * dy, s * dx - c * dy, -s
        x = c * forward - s * left + inverse_depth * dx
        y = s * forward + c * left + inverse_depth * dy
        ratio = ops.maximum(x * cos + down * sin, 0.05)
        scale = ops.reciprocal(ratio * spread)
        return -y * scale, (down * cos - x * sin) * scale, ratio

    def _moved_parallax(self, parallax: Tensor, action: Tensor) -> Tensor:
        """The next view's parallax, by a z-buffer at half resolution, where few holes open."""
        side = parallax.shape[1] // 2
        spread, height, cos, sin = self._lens()
        inverse_depth = self._inverse_depth(parallax)
        u, v, ratio = self._project(inverse_depth, action, back=False)
        moved = inverse_depth / ratio - ops.relu((sin + v * (spread * cos)) / height)
        # A margin of one cell catches everything that leaves the view.
        column, row = (
            ops.cast(ops.clip((a + 1) * side / 2 + 1, 0, side + 1), "int32") for a in (u, v)
        )
        count, wide = ops.shape(parallax)[0], side + 2
        cells = (ops.arange(count)[:, None, None] * wide + row) * wide + column
        nearest = ops.segment_max(ops.ravel(moved), ops.ravel(cells), count * wide**2)
        nearest = ops.relu(ops.reshape(nearest, (-1, wide, wide, 1))[:, 1:-1, 1:-1])
        return ops.image.resize(nearest, (2 * side, 2 * side))

    def _warp(self, image: Tensor, parallax: Tensor, action: Tensor, back: bool) -> Tensor:
        u, v, _ = self._project(self._inverse_depth(parallax), action, back)
        seen = ops.cast(ops.maximum(ops.abs(u), ops.abs(v)) < 1, image.dtype)
        return ops.concatenate([bilinear(image, u, v), seen[..., None]], -1)

    def _obstacles(self, parallax: Tensor) -> Tensor:
        forward, left, down = self._rays(parallax.shape[1])
        depth = 1 / ops.maximum(self._inverse_depth(parallax), 0.1)
        level = 1 - down * depth / self._lens()[1]  # 0 on the floor, 1 at the camera's height
        # Far-off pixels weigh nothing, and a single stray one cannot outvote a surface.
        (low, high), falloff = self.obstacle_levels, self.obstacle_falloff
        weight = ops.cast((level > low) & (level < high), "float32") * ops.exp(-falloff * depth)
        parts = ops.stack([weight * forward * depth, weight * left * depth, weight], -1)
        sums = ops.sum(ops.reshape(ops.sum(parts, 1), (-1, parallax.shape[2] // 2, 2, 3)), 2)
        points = sums[..., :2] / (sums[..., 2:] + 1e-12)
        support = sums[..., 2:] * ops.exp(falloff * points[..., :1])
        found = (support > self.obstacle_pixels) & (points[..., :1] < self.obstacle_range)
        return points * ops.cast(found, "float32")

    def call(
        self, image: Tensor, parallax: Tensor = None, action: Tensor = None, *, operation: str
    ) -> Tensor:
        if operation == "floor":
            return ops.zeros_like(image[..., :1]) + self._floor(image.shape[1])[..., None]
        if operation == "forward":
            return self._warp(image, self._moved_parallax(parallax, action), action, back=True)
        if operation == "backward":
            return self._warp(image, parallax, action, back=False)
        if operation == "obstacles":
            return self._obstacles(image)
        raise ValueError(f"`operation` must be one of {_OPERATIONS}. Received: {operation!r}")

    def get_config(self) -> dict[str, Any]:
        lens = arguments(self, "field_of_view", "pitch", "height", "ahead")
        names = ("obstacle_levels", "obstacle_range", "obstacle_pixels", "obstacle_falloff")
        return super().get_config() | lens | arguments(self, *names)
