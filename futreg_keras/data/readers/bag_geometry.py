"""Where a bag's messages put the robot's base and its camera."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

BASE_FRAME = re.compile("base(_link|_footprint)?$")
FIXED_FRAME = re.compile("odom|map|world")
OWN_BASE = re.compile("(^|/)base(_link)?$|base_footprint$")  # Not a camera_base or an arm's.
NED = re.compile("(?<![a-z])(?<!link_)ned(?![a-z])", re.IGNORECASE)
UNIT_TOLERANCE = 0.01
HALF_ROLL = RigidTransform.from_rotation(Rotation.from_quat([1, 0, 0, 0]))
# The columns are the picture's right, its down and the line of sight, in a frame with x forward.
OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def numbers(pose: Any) -> tuple[float, ...]:
    """The position and the quaternion of a Pose or a Transform."""
    is_pose = hasattr(pose, "position")
    p, q = (pose.position, pose.orientation) if is_pose else (pose.translation, pose.rotation)
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def _rigid(rows: np.ndarray) -> RigidTransform:
    return RigidTransform.from_components(rows[..., :3], Rotation.from_quat(rows[..., 3:]))


def mounts(links: Iterable[Any]) -> tuple[dict[str, RigidTransform], str]:
    """The pose of each frame that `/tf_static` fixes to the base, and that base: the footprint
    where there is one."""
    rows = {
        (link.header.frame_id.strip("/"), link.child_frame_id.strip("/")): numbers(link.transform)
        for link in links
    }
    usable = {edge: row for edge, row in rows.items() if np.isfinite(row).all() and any(row[3:])}
    edges = {edge: _rigid(np.array(row)) for edge, row in usable.items()}
    edges |= {(child, parent): link.inv() for (parent, child), link in edges.items()}
    bases = sorted(parent for parent, _ in edges if OWN_BASE.search(parent))
    base = min(bases, key=lambda name: ("footprint" not in name, len(name)), default="")
    found = {base: RigidTransform.identity()} if base else {}
    while reached := [edge for edge in edges if edge[0] in found and edge[1] not in found]:
        found |= {child: found[parent] * edges[parent, child] for parent, child in reached}
    return found, base


def planar(rows: np.ndarray, names: Sequence[str], mount: RigidTransform | None) -> np.ndarray:
    """The base's x, y and yaw. `names` are the rows' topic, parent frame and child frame."""
    length = np.linalg.norm(rows[:, 3:], axis=1)
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(1))):
        raise ValueError(f"pose {bad[0]} on {names[0]} is NaN")
    if len(bad := np.flatnonzero(np.abs(length - 1) > UNIT_TOLERANCE)):
        raise ValueError(
            f"the quaternion of pose {bad[0]} on {names[0]} has length {length[bad[0]]:.3g}, not "
            "1. Its z and w must be the sine and cosine of half the yaw"
        )
    poses = _rigid(rows)
    if BASE_FRAME.search(names[1]) and FIXED_FRAME.search(names[2]):  # Published from the base.
        poses = poses.inv()
    elif mount is not None:
        poses = poses * mount.inv()
    if is_ned := NED.search(" ".join(names)):
        poses = HALF_ROLL * poses
    matrices = poses.as_matrix()
    up = np.median(matrices[:, 2, 2])
    if (abs(up) if is_ned else up) < 0.5:
        raise ValueError(
            f"the poses on {names[0]} do not have z up, as in a camera's optical frame or with NED "
            "axes. Record /tf_static too, or pass pose_topic= to choose the base's pose"
        )
    steps = np.diff(matrices[:, 0, 3] + 1j * matrices[:, 1, 3])
    darts = (np.abs(steps[1:]) > 0.05) & (np.abs(steps[1:] + steps[:-1]) < np.abs(steps[1:]) / 2)
    if darts.sum() > max(10, len(darts) / 10):
        raise ValueError(f"the poses on {names[0]} dart back and forth; they need one source")
    return np.c_[matrices[:, :2, 3], np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0])]


def camera_of(frame: str, mount: RigidTransform | None) -> dict[str, float]:
    """The place, pitch and roll of a forward camera; nothing of one that looks elsewhere."""
    if mount is None:
        return {}
    # Many drivers stamp their images with a frame whose x, not z, is the line of sight.
    for axes in [np.eye(3)] if "optical" in frame else [OPTICAL_AXES, np.eye(3)]:
        right, down, sight = (mount.rotation.as_matrix() @ axes).T
        if sight[0] > 0.25 and abs(sight[1]) < 0.2:
            ahead, _, height = mount.translation
            found = {"camera_height": height} if height >= 0.02 else {}
            return found | {
                "camera_ahead": ahead,
                "camera_pitch": np.degrees(np.arcsin(-sight[2])),
                "roll": 90 * (round(np.arctan2(-right[2], -down[2]) / (np.pi / 2)) % 4),
            }
    return {}


def field_of_view(info: Any, aspect: float, on_its_side: bool) -> dict[str, float]:
    """The horizontal angle by a CameraInfo, unless it is blank or is of another picture."""
    matrix = info.K if hasattr(info, "K") else info.k
    width, height = info.roi.width or info.width, info.roi.height or info.height
    if not (height and matrix[0] > 1 and matrix[4] > 1 and abs(width / height / aspect - 1) < 0.02):
        return {}
    half = height / matrix[4] / 2 if on_its_side else width / matrix[0] / 2
    is_fisheye = info.distortion_model in ("equidistant", "fisheye")
    return {"field_of_view": np.degrees(2 * (half if is_fisheye else np.arctan(half)))}
