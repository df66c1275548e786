"""What a faultless camera sees. Each thread keeps a GL context of its own."""

import threading
from collections import Counter
from dataclasses import replace

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from futreg_keras import runtime
from futreg_keras.body import IDEAL, Robot
from futreg_keras.data.images import whole_shape
from futreg_keras.poses import relative
from futreg_keras.sim.decor import build_model
from futreg_keras.sim.scene import Part, Room, Scene
from futreg_keras.sim.world import measure

_UNDRAWN = 5  # a group of geoms that the renderer leaves out
_MIRROR = Part("plane", (60, 60, 120), (0, 0, 0.005), (0, 0, 0, 1), look="mirror")
_OVERHEAD = Robot(0.1, 0.4, 0.0, 0.0, 90.0, aspect=1.0)  # Tipped down, it sees 0.4 m each way.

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
        self._floor: tuple[Part, np.ndarray] | None = None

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

    def _add(self, part: Part) -> None:
        """Add a shape to this one frame, so that a trial's props need no model of their own."""
        scene, cos, sin = self.renderer.scene, np.cos(part.yaw), np.sin(part.yaw)
        geom, shape = (
            scene.geoms[scene.ngeom],
            getattr(mujoco.mjtGeom, f"mjGEOM_{part.shape.upper()}"),
        )
        turned = np.array([cos, -sin, 0, sin, cos, 0, 0, 0, 1])
        mujoco.mjv_initGeom(
            geom, shape, np.zeros(3), np.array(part.at), turned, np.float32(part.rgba)
        )
        geom.size, geom.specular, geom.segid = part.size, 0, scene.ngeom
        geom.objtype, geom.objid = mujoco.mjtObj.mjOBJ_UNKNOWN, -1
        geom.rgba[3] = 1 - np.sqrt(1 - part.rgba[3])  # MuJoCo blends what is translucent twice.
        geom.emission, geom.reflectance = part.look == "sun", part.look == "mirror"
        scene.ngeom += 1

    def draw(
        self,
        scene: Scene,
        pose: ArrayLike,
        robot: Robot,
        rocking: float = 0.0,
        lift: float = 0.0,
        mirror: bool = False,
    ) -> np.ndarray:
        """One pass of the renderer, from `lift` metres higher, or with a `mirror` for a floor."""
        if scene is not self._scene:
            self._arrange(scene)
        x, y, yaw = np.asarray(pose, float)
        pitch = np.radians(measure(robot, "camera_pitch") + rocking)
        ahead, up = np.array([np.cos(yaw), np.sin(yaw), 0]), np.array([0, 0, 1])
        lens = measure(robot, "camera_ahead") * ahead + measure(robot, "camera_height") * up
        self.data.cam_xpos[self._eye] = lens + (x, y, lift)
        right = ahead[1], -ahead[0], 0
        top = np.sin(pitch) * ahead + np.cos(pitch) * up
        back = np.sin(pitch) * up - np.cos(pitch) * ahead
        self.data.cam_xmat[self._eye] = np.transpose([right, top, back]).ravel()
        self.renderer.update_scene(self.data, self._eye)
        for part in scene.props + (_MIRROR,) * mirror:
            self._add(part)
        # Both angles are set, since a frame's shape is rounded and its pixels may not be square.
        for eye in self.renderer.scene.camera:
            half = eye.frustum_near * np.tan(np.radians(measure(robot, "field_of_view")) / 2)
            eye.frustum_width = half
            eye.frustum_bottom, eye.frustum_top = -half / robot.aspect, half / robot.aspect
        return self.renderer.render()

    def _points(self) -> np.ndarray:
        """Where in the room each pixel of the last pass lies, as [height, width, 3]."""
        self.renderer.enable_depth_rendering()
        try:
            depth = self.renderer.render()
        finally:
            self.renderer.disable_depth_rendering()
        eye = self.renderer.scene.camera[0]
        down, right = ((2 * np.arange(count) + 1) / count - 1 for count in depth.shape)
        x, y, z = self.data.cam_xmat[self._eye].reshape(3, 3).T / eye.frustum_near
        rows = np.outer(down, -eye.frustum_top * y) - eye.frustum_near * z
        rays = rows[:, None] + np.outer(right, eye.frustum_width * x)
        return self.data.cam_xpos[self._eye] + depth[..., None] * rays

    def _floor_under(self, box: Part) -> np.ndarray:
        """The floor's texture from above, as multiples of the box's own colour."""
        if self._floor is None or self._floor[0] is not box:
            bare, above = Scene(self.key[0]), ((*box.at[:2], box.yaw), _OVERHEAD, 90)
            floor, lid = self.draw(bare, *above), self.draw(replace(bare, props=(box,)), *above)
            self._floor = box, floor / np.maximum(lid[len(lid) // 2, lid.shape[1] // 2], 1)
        return self._floor[1]

    def _wrap_in_floor(self, frame: np.ndarray, box: Part) -> None:
        """Give a box in the last pass the texture of the floor, whatever that is made of."""
        points = self._points()
        x, y, _ = np.moveaxis(relative((*box.at[:2], box.yaw), points), -1, 0)
        depth, width, height = np.add(box.size, 0.001)
        on_box = (
            (abs(x) < depth) & (abs(y) < width) & (abs(points[..., 2] - height) < height - 0.001)
        )
        # The sides show the floor around the lid, as if folded down.
        spread = 1 + (2 * height - points[on_box, 2]) / max(depth, width)
        floor, reach = self._floor_under(box), measure(_OVERHEAD, "camera_height")
        row, column = (
            ((1 - metres[on_box] * spread / reach) * count / 2).astype(int).clip(0, count - 1)
            for metres, count in zip((x, y), floor.shape, strict=False)
        )
        frame[on_box] = np.minimum(frame[on_box] * floor[row, column], 255)

    def photograph(self, scene: Scene, pose: ArrayLike, robot: Robot, rocking: float) -> np.ndarray:
        """A frame with all that takes more than one pass. Each works on any world's floor."""
        view = scene, pose, robot, rocking
        frame = self.draw(*view)
        if scene.drop:
            beyond = scene.drop.distance(self._points()[..., :2]) < 0
            frame[beyond] = self.draw(*view, lift=scene.drop.depth)[beyond]
        for box in scene.props:
            if box.look == "floor":
                self._wrap_in_floor(frame, box)
        if scene.gloss:
            mixed = (1 - scene.gloss) * frame + scene.gloss * self.draw(*view, mirror=True)
            frame = mixed.round().astype(np.uint8)
        return frame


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
    return _stage(scene.room, robot, size).photograph(scene, pose, robot, rocking)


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
