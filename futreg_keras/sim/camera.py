"""What the robot sees. Each thread keeps a GL context of its own."""

import threading

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.sim.decor import MAX_BOXES, build_model
from futreg_keras.sim.scene import Room, Scene
from futreg_keras.sim.shapes import TARGETS

FRAME_SIZE = 128

_local = threading.local()


class _Stage:
    def __init__(self, room: Room, size: int) -> None:
        self.key = (room, size)
        self.model = build_model(room)
        self.data = mujoco.MjData(self.model)
        self.renderer = mujoco.Renderer(self.model, size, size, max_geom=500)

    def _move(self, body: str, x: float, y: float, yaw: float) -> None:
        index = self.model.body(body).mocapid[0]
        self.data.mocap_pos[index] = x, y, 0
        self.data.mocap_quat[index] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)

    def draw(self, scene: Scene, pose: ArrayLike) -> np.ndarray:
        self.data.mocap_pos[:] = 0, 0, -100  # beyond the far plane
        boxes = iter(range(MAX_BOXES))
        for kind, x, y, yaw in scene.things:
            self._move(kind if kind in TARGETS else f"box{next(boxes)}", x, y, yaw)
        self._move("robot", *np.asarray(pose))
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)
        self.renderer.update_scene(self.data, "eye")
        return self.renderer.render()


def _stage(room: Room, size: int) -> _Stage:
    stage = getattr(_local, "stage", None)
    if stage is None or stage.key != (room, size):
        # Closed before the next is made: freeing a context later would damage the current one.
        if stage is not None:
            stage.renderer.close()
        stage = _local.stage = _Stage(room, size)
    return stage


def render(scene: Scene, pose: ArrayLike, size: int = FRAME_SIZE) -> np.ndarray:
    """The RGB uint8 frame [size, size, 3] from `pose`."""
    return _stage(scene.room, size).draw(scene, pose)


def is_visible(scene: Scene, pose: ArrayLike, target: str) -> bool:
    """Whether the renderer's segmentation of the frame holds a pixel of `target`."""
    stage = _stage(scene.room, FRAME_SIZE)
    stage.renderer.enable_segmentation_rendering()
    try:
        seen = stage.draw(scene, pose)[..., 0]
    finally:
        stage.renderer.disable_segmentation_rendering()
    body = stage.model.body(target)
    first, shadow = body.geomadr[0], body.geomadr[0] + body.geomnum[0] - 1
    return bool(((seen >= first) & (seen < shadow)).any())
