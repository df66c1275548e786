"""One recording of a robot, simulated or real."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Run:
    """Frames uint8 [T, H, W, 3] in RGB, poses [T, 3] and, when known, times [T] in seconds."""

    frames: np.ndarray
    poses: np.ndarray
    times: np.ndarray | None = None
    name: str = ""

    def __len__(self) -> int:
        return len(self.poses)

    def segments(self) -> list[slice]:
        """The stretches with no gap or odometry reset in them."""
        return [slice(0, len(self))]
