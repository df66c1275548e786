"""Augmentations that need no masks and no simulator."""

import numpy as np

MIRRORED_POSE = np.array([1, -1, -1], np.float32)


def recolour(frames: np.ndarray, rng: np.random.Generator, anchors: int = 6) -> np.ndarray:
    """Repaint float frames [N, H, W, 3] as if they showed other rooms under other lights.

    Everything close in colour to one of a few random pixels takes that pixel's random tint. Such
    pixels mostly fall on floors, walls and furniture, so small objects keep their colours.
    """
    count = len(frames)
    pixels = np.ascontiguousarray(frames.reshape(count, -1, 3).transpose(0, 2, 1))
    picked = rng.integers(pixels.shape[2], size=(count, 1, anchors))
    # Hue counts for more than brightness, so that a surface's shaded side is repainted with it.
    measured = np.float32(np.eye(3) * 22 - 5.8) @ pixels
    centres = np.take_along_axis(measured, picked, 2).transpose(0, 2, 1)
    closeness = 2 * centres @ measured
    closeness -= np.square(centres).sum(2, keepdims=True)
    closeness -= np.square(measured).sum(1, keepdims=True)
    weights = np.exp(np.maximum(closeness, -30, out=closeness), out=closeness)
    tints = rng.normal(0, 0.28, (count, 3, anchors)) + rng.uniform(-0.7, 0.15, (count, 1, anchors))
    light = rng.normal(0, 0.05, (count, 3, 1)) + rng.normal(0, 0.1, (count, 1, 1))
    gain = np.float32(tints) @ weights / (weights.sum(1, keepdims=True) + 0.2) + np.float32(light)
    return np.minimum(pixels * np.exp(gain), 1).transpose(0, 2, 1).reshape(frames.shape)
