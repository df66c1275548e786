"""The one crop-and-resize that serves both training and driving."""

import numpy as np
from PIL import Image


def crop_resize(frame: np.ndarray, size: int) -> np.ndarray:
    """The central square of an RGB uint8 frame, averaged down (or blown up) to `size` pixels."""
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise ValueError(
            "`frame` must be an RGB uint8 array of shape [height, width, 3]. "
            f"Received: dtype={frame.dtype}, shape={frame.shape}"
        )
    height, width = frame.shape[:2]
    side = min(height, width)
    left, top = (width - side) / 2, (height - side) / 2
    square = (left, top, left + side, top + side)
    return np.asarray(
        Image.fromarray(frame).resize((size, size), Image.Resampling.BILINEAR, square)
    )
