"""What a faultless camera sees. Each thread keeps a GL context of its own."""

import threading
from collections import Counter

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from futreg_keras import runtime
from futreg_keras.body import IDEAL, Robot
from futreg_keras.data.images import whole_shape
from futreg_keras.sim.decor import build_model
from futreg_keras.sim.scene import Room, Scene
from futreg_keras.sim.world import measure

_UNDRAWN = 5  # a group of geoms that the renderer leaves out

_local = threading.local()


class _Stage:
    def __init__(self, room: Room, shape: tuple[int, int]) -> None:
        self.key = (room, shape)
        self.model = build_model(room)
        self.data = mujoco.MjData(self.model)
        runtime.check_rendering()
        self.renderer = mujoco.Renderer(self.model, *shape, max_geom=self.model.ngeom + 100)
        self._eye = self.model.camera("robot/eye").id
        self._groups = self.model.geom_group.copy()
        self._scene: Scene | None = None

    def _arrange(self, scene: Scene) -> None:
        model, data, self._scene = self.model, self.data, scene
        model.geom_group = np.where(
            model.body_mocapid[model.geom_bodyid] < 0, self._groups, _UNDRAWN
        )
        copies: Counter[str] = Counter()
        for kind, x, y, yaw in scene.things:
            body = model.body(f"{kind}/{copies[kind]}")
            copies[kind] += 1
            model.geom_group[model.geom_bodyid == body.id] = 0
            data.mocap_pos[body.mocapid] = x, y, 0
            data.mocap_quat[body.mocapid] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)

    def draw(self, scene: Scene, pose: ArrayLike, robot: Robot, rocking: float = 0.0) -> np.ndarray:
        if scene is not self._scene:
            self._arrange(scene)
        x, y, yaw = np.asarray(pose, float)
        pitch = np.radians(measure(robot, "camera_pitch") + rocking)
        ahead, up = np.array([np.cos(yaw), np.sin(yaw), 0]), np.array([0, 0, 1])
        lens = measure(robot, "camera_ahead") * ahead + measure(robot, "camera_height") * up
        self.data.cam_xpos[self._eye] = lens + (x, y, 0)
        right = ahead[1], -ahead[0], 0
        top = np.sin(pitch) * ahead + np.cos(pitch) * up
        back = np.sin(pitch) * up - np.cos(pitch) * ahead
        self.data.cam_xmat[self._eye] = np.transpose([right, top, back]).ravel()
        self.renderer.update_scene(self.data, self._eye)
        # Both angles are set, since a frame's shape is rounded and its pixels may not be square.
        for eye in self.renderer.scene.camera:
            half = eye.frustum_near * np.tan(np.radians(measure(robot, "field_of_view")) / 2)
            eye.frustum_width = half
            eye.frustum_bottom, eye.frustum_top = -half / robot.aspect, half / robot.aspect
        return self.renderer.render()


def _stage(room: Room, robot: Robot, size: int | None = None) -> _Stage:
    shape = (size, round(size * robot.aspect)) if size else whole_shape(robot.aspect)
    stage, key = getattr(_local, "stage", None), (room, shape)
    if stage is None or stage.key != key:
        # Closed before the next is made: freeing a context later would damage the current one.
        if stage is not None:
            _local.stage = None
            stage.renderer.close()
        stage = _local.stage = _Stage(*key)
    return stage


def render(
    scene: Scene,
    pose: ArrayLike,
    robot: Robot = IDEAL,
    rocking: float = 0.0,
    size: int | None = None,
) -> np.ndarray:
    """The RGB uint8 frame from `pose`, with the camera tipped down by `rocking` more degrees.

    It is `size` pixels high, or by default has the shape at which whole frames are kept.
    """
    return _stage(scene.room, robot, size).draw(scene, pose, robot, rocking)


def is_visible(scene: Scene, pose: ArrayLike, target: str, robot: Robot = IDEAL) -> bool:
    """Whether the renderer's segmentation of the frame holds a pixel of `target`."""
    stage = _stage(scene.room, robot)
    stage.renderer.enable_segmentation_rendering()
    try:
        seen, kind = np.moveaxis(stage.draw(scene, pose, robot), -1, 0)
    finally:
        stage.renderer.disable_segmentation_rendering()
    geoms = np.unique(seen[kind == int(mujoco.mjtObj.mjOBJ_GEOM)])
    solid = geoms[stage.model.geom_rgba[geoms, 3] == 1]  # not a shadow
    return stage.model.body(f"{target}/0").id in stage.model.geom_bodyid[solid]
