"""The resizing that serves both training and driving."""

import numpy as np
from PIL import Image

_WHOLE_PIXELS, _TALLEST = 160 * 120, 128
_CELL = 8  # The pretrained trunk's stride, which must divide both sides.


def checked_frame(frame: np.ndarray) -> np.ndarray:
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise ValueError(
            "`frame` must be an RGB uint8 array of shape [height, width, 3]. "
            f"Received: dtype={frame.dtype}, shape={frame.shape}"
        )
    return frame


def crop_resize(frame: np.ndarray, size: int) -> np.ndarray:
    """The central square of an RGB uint8 frame, averaged down (or blown up) to `size` pixels."""
    picture = Image.fromarray(checked_frame(frame))
    side = min(picture.size)
    left, top = (picture.width - side) / 2, (picture.height - side) / 2
    square = (left, top, left + side, top + side)
    return np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR, square))


def whole_shape(aspect: float) -> tuple[int, int]:
    """The height and width at which a whole frame is kept: 120 x 160 for 4:3."""
    height = min(np.sqrt(_WHOLE_PIXELS / aspect), _TALLEST)
    return _CELL * int(height / _CELL + 0.01), _CELL * int(height * aspect / _CELL + 0.01)


def resize(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """All of an RGB uint8 frame, at this height and width."""
    picture = Image.fromarray(checked_frame(frame))
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR))
