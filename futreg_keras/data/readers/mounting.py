"""Where a bag's transforms put its camera, and which way it looks."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

# The columns are the picture's right, its down and the line of sight, in a frame with x forward.
OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
HIGHEST_PITCH, LOWEST_PITCH, MAX_YAW = -45, 75, 15  # degrees


class Aim(NamedTuple):
    """Degrees, in the order applied: to the left, downward, and clockwise as seen from behind."""

    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0

    @property
    def quarter_turns(self) -> int:
        """Clockwise, that bring its pictures upright."""
        return round(self.roll / 90) % 4

    @property
    def askew(self) -> float:
        """The yaw or roll that those turns leave."""
        return max(abs(self.yaw), abs((self.roll + 45) % 90 - 45))

    @property
    def rotation(self) -> Rotation:
        """From its optical axes to those of a camera that has only its pitch."""
        actual, ideal = (
            Rotation.from_euler("ZYX", angles, degrees=True) * Rotation.from_matrix(OPTICAL_AXES)
            for angles in (self, (0, self.pitch, 0))
        )
        return ideal.inv() * actual


def aim_of(frame: str, mount: RigidTransform) -> tuple[Aim, list[str]]:
    """How the camera of the images' `frame` is turned, with notes. It must look forward."""
    # Many drivers and hand-written transforms have x, not z, as the line of sight. At most one of
    # the two readings gives an upright camera; if neither does, the name or the view decides.
    by_z = _aim(mount.rotation * Rotation.from_matrix(OPTICAL_AXES.T))
    by_x, is_optical = _aim(mount.rotation), "optical" in frame
    upright = [aim for aim in (by_z, by_x) if _is_level(aim) and not aim.quarter_turns]
    aim = max(upright or ([by_z] if is_optical else [by_z, by_x]), key=_forwardness)
    if not _is_level(aim) or abs(aim.yaw) > MAX_YAW:
        way = f"{abs(aim.yaw):.0f} degrees to the {'left' if aim.yaw > 0 else 'right'}"
        way = "backwards" if abs(aim.yaw) > 180 - MAX_YAW else way
        way = way if _is_level(aim) else "down at the floor" if aim.pitch > 0 else "up"
        raise ValueError(
            f"the camera is not a forward one: by the bag's transforms to {frame}, it looks {way}. "
            "Record one that looks where the robot drives, or correct the transform"
        )
    notes = [f"{frame} lacks an optical frame's axes, so x was taken as the line of sight"]
    notes *= is_optical and aim is by_x
    if aim.quarter_turns:
        mounting = "on its side" if aim.quarter_turns % 2 else "upside down"
        notes.append(f"/tf_static has the camera {mounting}, so the frames were turned upright")
    return aim, notes


def _aim(rotation: Rotation) -> Aim:
    return Aim(*rotation.as_euler("ZYX", degrees=True, suppress_warnings=True))


def _is_level(aim: Aim) -> bool:
    return HIGHEST_PITCH <= round(aim.pitch) <= LOWEST_PITCH


def _forwardness(aim: Aim) -> float:
    return np.cos(np.radians(aim.yaw)) * np.cos(np.radians(aim.pitch))
