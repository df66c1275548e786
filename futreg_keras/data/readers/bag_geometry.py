"""Where a bag's messages put the robot's base, and what is fixed to it."""

import re
from collections import defaultdict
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
STEADY = 0.02  # metres, or of a quaternion: what a fixed link or a level floor may vary by
HIGHEST_BASE = 0.5  # metres; a greater z is another storey's, or a map's


def numbers(pose: Any) -> tuple[float, ...]:
    """The position and the quaternion of a Pose or a Transform."""
    is_pose = hasattr(pose, "position")
    p, q = (pose.position, pose.orientation) if is_pose else (pose.translation, pose.rotation)
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def edge_of(message: Any) -> tuple[str, str]:
    """The names of its parent frame and, if it has one, its child frame."""
    return message.header.frame_id.strip("/"), getattr(message, "child_frame_id", "").strip("/")


def _is_steady(values: Any) -> bool:
    return bool((np.ptp(np.quantile(values, [0.05, 0.95], axis=0), axis=0) < STEADY).all())


def _rigid(rows: np.ndarray) -> RigidTransform:
    return RigidTransform.from_components(rows[..., :3], Rotation.from_quat(rows[..., 3:]))


def mounts(static: Iterable[Any], timed: Iterable[Any]) -> tuple[dict[str, RigidTransform], str]:
    """The pose of each frame that is fixed to the base, and that base: the footprint where there
    is one. A link is fixed if it is `static`, or if it is `timed` and never changes."""
    history = defaultdict(list)
    for link in timed:
        history[edge_of(link)].append(numbers(link.transform))
    rows = {
        edge: np.median(seen, 0)
        for edge, seen in history.items()
        if not any(map(FIXED_FRAME.search, edge)) and _is_steady(seen)
    }
    rows |= {edge_of(link): numbers(link.transform) for link in static}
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


def base_height(rows: np.ndarray, mount: RigidTransform) -> float | None:
    """How far up the base is, if these poses of a frame at `mount` say so.

    Most odometry puts z at zero wherever its frame is, so zero says nothing.
    """
    heights = (_rigid(rows) * mount.inv()).translation[:, 2]
    height = float(np.median(heights))
    is_told = _is_steady(heights) and np.median(rows[:, 2]) > STEADY / 4
    return height if is_told and -STEADY < height < HIGHEST_BASE else None
