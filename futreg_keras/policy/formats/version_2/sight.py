"""What one frame says of the last: whether the camera can be believed, and how far it turned."""

import numpy as np
from keras import ops

from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.pinhole import Camera
from futreg_keras.policy.formats.version_2.rule import Rule, flag, length, look_up

THUMBNAIL = 8  # pixels to a side of a thumbnail's cell
PANORAMA = 6, 128  # elevations and bearings


@serialisable
class CheckSight(Rule):
    """Doubts a frame that is black, has nothing in it, or has not changed since a step.

    A wall can fill a frame, or look the same twice, so only doubt that adds up to one is blindness.

    Shapes: frame, the last thumbnail [B, N], doubt [B, 1], the last action -> thumbnail, doubt.
    """

    black_below: float = 0.06
    blank_below: float = 0.02  # contrast
    frozen_below: float = 0.008  # the largest change in a cell
    frozen_share: float = 0.5
    blank_share: float = 0.25
    least_move: float = 0.1  # metres plus radians

    def call(
        self, frame: Tensor, last: Tensor, doubt: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        cells = ops.mean(ops.average_pool(frame, THUMBNAIL, THUMBNAIL), -1)
        thumbnail = ops.reshape(cells, (-1, last.shape[1]))
        black = ops.max(thumbnail, 1, keepdims=True) < self.black_below
        # From cell to cell, so that the glow through a cover is no contrast.
        edges = [cells[:, 1:] - cells[:, :-1], cells[..., 1:] - cells[..., :-1]]
        contrast = ops.maximum(*(ops.max(ops.abs(edge), (1, 2))[:, None] for edge in edges))
        blank = contrast < self.blank_below
        moved = ops.sum(ops.abs(action), 1, keepdims=True) > self.least_move
        frozen = moved & (ops.max(ops.abs(thumbnail - last), 1, keepdims=True) < self.frozen_below)
        more = ops.where(blank, self.blank_share, self.frozen_share * flag(frozen))
        more = ops.where(black, 1.0, more)
        return thumbnail, (doubt + more) * flag(more > 0)


@serialisable
class Compass(Rule):
    """Corrects a turn on the spot by how far the scene slid, since wheels misjudge turns the most.

    With nothing to match, as before a plain wall, the turn stays as it was commanded.

    Shapes: frame, the last panorama [B, N], the last action, scan -> panorama, the true action.
    """

    camera: dict[str, float]
    spread: float = 0.045  # radians, of the error in a turn
    sharpness: float = 30.0  # log odds for a perfect match
    nearest: float = 0.3  # metres, as which a blocked ray counts
    faint: float = 0.01  # Edges weaker than this are noise.

    def call(
        self, frame: Tensor, last: Tensor, action: Tensor, scan: Tensor
    ) -> tuple[Tensor, Tensor]:
        camera, (height, width), (rows, columns) = Camera(**self.camera), frame.shape[1:3], PANORAMA
        half = np.arctan(0.98 * camera.spread * camera.tilt[0])
        top = np.arctan(camera.spread / camera.aspect * np.cos(half)) - np.radians(camera.pitch)
        bearings, pitch = np.linspace(-half, half, columns + 2, retstep=True)
        u, v = camera.look(bearings, top - np.linspace(0.1, 0.6, rows)[:, None] * half)
        row, column = (
            np.int32(np.clip(a + 1, 0, 1.999) * n / 2) for a, n in ((v, height), (u, width))
        )
        grey = ops.average_pool(ops.mean(frame, -1, keepdims=True), (7, 2), 1, "same")
        seen = ops.take(ops.reshape(grey, (-1, height * width)), row * width + column, axis=1)
        edges = seen[..., 2:] - seen[..., :-2]

        errors = np.arange(-int(3 * self.spread / pitch), int(3 * self.spread / pitch) + 1)
        expected = ops.floor(action[:, 2:] / float(pitch) + 0.5)
        before = expected[..., None] + np.float32(errors[:, None] + np.arange(columns))
        shared = flag((before >= 0) & (before < columns))[:, :, None]
        index = (
            ops.clip(before, 0, columns - 1)[:, :, None]
            + np.float32(np.arange(rows) * columns)[:, None]
        )
        old = look_up(last, ops.reshape(index, (-1, len(errors), rows * columns)))
        old, new = (
            ops.reshape(old, (-1, len(errors), rows, columns)) * shared,
            edges[:, None] * shared,
        )
        energy = ops.sum(old * old + new * new + self.faint**2, (2, 3))
        match = 2 * ops.sum(old * new, (2, 3)) / energy
        # A lens off the axis also moves sideways, which slides near things by more or by less.
        parallax = 1 + camera.ahead * ops.mean(1 / ops.maximum(scan, self.nearest), 1)[:, None]
        offsets = (expected + np.float32(errors)) * float(pitch) / parallax - action[:, 2:]
        odds = ops.softmax(self.sharpness * match - ops.square(offsets / self.spread) / 2)
        on_spot = flag((length(action[:, :1], action[:, 1:2]) < 1e-4) & (action[:, 2:] != 0))
        error = ops.sum(odds * offsets, 1, keepdims=True) * on_spot
        return ops.reshape(edges, (-1, rows * columns)), action + error * np.float32([0, 0, 1])
