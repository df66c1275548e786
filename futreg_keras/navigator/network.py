"""Policy networks that step only on floor that they have seen: the heads, and the rules round them.

The memory ends with the last step (dx, dy, dyaw). A driver that knows better may overwrite that.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from futreg_keras.body import Robot
from futreg_keras.layers.action import Candidates
from futreg_keras.layers.common import Tensor
from futreg_keras.layers.precision import built_in_float32
from futreg_keras.models.blocks import action_input, target_input
from futreg_keras.pinhole import Camera
from futreg_keras.policy.formats import version_2 as navigation
from futreg_keras.policy.formats.version_2.goal import TRACK_SIZE, moved
from futreg_keras.policy.formats.version_2.sight import PANORAMA, THUMBNAIL
from futreg_keras.policy.formats.version_2.steering import HABIT_SIZE, shortened

MAP_SIDE = 201
_USUAL_RADIUS = 0.2  # where none is given; such a policy is never armed
_LEAST_STOP = 0.27  # metres from the robot's edge to a target's centre, which is not known exactly
_FURTHEST, _FINAL_APPROACH = 3.5, 0.2  # metres
_STOP_SLACK, _LEAST_MARGIN = 0.08, 0.01  # metres, for the guard at a target
_LEAST_DROP = 0.12  # Nearer to the horizon than this, a row says too little of its distance.
_METRES_PER_LOGIT = 0.05  # the temperature at which learned values were trained


class Body(NamedTuple):
    """What the rules need of a `Robot`, with nothing unknown."""

    camera: Camera
    radius: float
    stop_distance: float
    candidates: np.ndarray

    @classmethod
    def of(cls, robot: Robot, camera: Camera) -> "Body":
        radius = robot.radius or _USUAL_RADIUS
        return cls(camera, radius, max(robot.stop_distance, radius + _LEAST_STOP), robot.candidates)

    @property
    def lens(self) -> dict[str, Any]:
        """The camera and how far it maps, as the rules take them."""
        reach = self.camera.floor_depth(self.camera.horizon + _LEAST_DROP)
        return {"camera": self.camera._asdict(), "reach": float(min(reach, _FURTHEST))}


class _Drive:
    """What every such network does: it maps the floor, and takes the best step that stays on it."""

    def __init__(
        self, body: Body, trunk: keras.Model, floor: keras.Model, settings: dict[str, Any]
    ) -> None:
        rules = [name for name, value in vars(navigation).items() if isinstance(value, type)]
        if unknown := set(settings) - set(rules):
            raise ValueError(f"The rules are {rules}. Received: {sorted(unknown)}")
        self.body, self.settings, self.camera = body, settings, body.camera._asdict()
        self.frame, self.target = keras.Input(trunk.input_shape[1:], name="frame"), target_input()
        sizes = {"map": MAP_SIDE**2, "pose": 3, "track": TRACK_SIZE, "habits": HABIT_SIZE}
        sizes["thumbnail"] = self.frame.shape[1] * self.frame.shape[2] // THUMBNAIL**2
        sizes |= {"doubt": 1, "panorama": int(np.prod(PANORAMA)), "step": 3}
        self.memory = keras.Input((sum(sizes.values()),), name="memory")
        parts = ops.split(self.memory, np.cumsum([*sizes.values()])[:-1].tolist(), 1)
        self.state = state = dict(zip(sizes, parts, strict=True))
        self.steps = Candidates(body.candidates.tolist(), name="candidates")(self.memory)
        self.lens = body.lens

        sight = self.frame, state["thumbnail"], state["doubt"], state["step"]
        state["thumbnail"], state["doubt"] = self.rule("CheckSight")(*sight)
        self.trusted = ops.cast(state["doubt"] <= 0, "float32")
        self.features = trunk(self.frame)
        logits = floor(self.features)[..., 0]
        self.scan = self.rule("FloorScan", **self.lens, name="scan")(logits)
        compass = self.rule("Compass", camera=self.camera)
        state["panorama"], step = compass(self.frame, state["panorama"], state["step"], self.scan)
        grid = ops.reshape(state["map"], (-1, MAP_SIDE, MAP_SIDE))
        grid, state["pose"] = self.rule("MoveMap")(grid, state["pose"], step)
        mapping = self.rule("MapFloor", **self.lens, radius=body.radius)
        self.grid = mapping(grid, state["pose"], self.scan, self.trusted)
        state["map"], state["track"] = layers.Flatten()(self.grid), moved(state["track"], step)
        self.shown = {"floor": logits, "map": self.grid, "pose": state["pose"]}

    def rule(self, kind: str, **arguments: Any) -> keras.Layer:
        return getattr(navigation, kind)(**arguments | self.settings.get(kind, {}))

    def network(
        self, values: Tensor, sure: Tensor, prospect: Tensor, margin: Tensor, **steering: Any
    ) -> keras.Model:
        body, state, (max_step, _, max_turn) = self.body, self.state, self.body.candidates.max(0)
        guard = self.rule("Guard", radius=body.radius, max_step=float(max_step))
        goal = ops.append(state["track"][:, :2], margin * sure, 1)
        verdicts = list(guard(self.grid, state["pose"], goal, self.steps))
        steering |= {"stop_distance": body.stop_distance, "max_turn": float(max_turn)}
        known = [state[name] for name in ("pose", "track", "doubt", "habits")]
        steer = self.rule("Steer", **steering)
        state["step"], status, state["habits"] = steer(
            values, self.steps, verdicts, sure, prospect, *known
        )
        inputs = {"frame": self.frame, "target": self.target, "memory": self.memory}
        outputs = {"action": state["step"], "values": values, "status": status}
        outputs["memory"] = ops.concatenate([*state.values()], 1)
        return keras.Model(inputs, outputs | self.shown, name="policy")


@built_in_float32()
def navigator_network(
    body: Body,
    trunk: keras.Model,
    floor: keras.Model,
    finder: keras.Model,
    foot_gaps: list[float],
    driver: keras.Model | None = None,
    **settings: dict[str, Any],
) -> keras.Model:
    """Searches, approaches and stops. A learned `driver` approaches in the planner's place."""
    drive = _Drive(body, trunk, floor, settings)
    state, coarse = drive.state, {"coarse": drive.features["coarse"]}
    locate = drive.rule("LocateTarget", **drive.lens, foot_gaps=foot_gaps)
    claims = locate(finder(coarse), drive.target, drive.scan)
    tracking = drive.rule("TrackGoal", **drive.lens)
    state["track"], sure, sighting = tracking(state["track"], claims, drive.scan, drive.trusted)
    pose, track, final = state["pose"], state["track"], body.stop_distance + _FINAL_APPROACH

    max_step = float(body.candidates[:, 0].max())
    drive.steps = shortened(drive.steps, track, sure, body.stop_distance, max_step)
    cost, rates, prospect = drive.rule("CostToGo", radius=body.radius)(drive.grid, pose, track)
    values = drive.rule("ValueSteps", final=final)(cost, rates, pose, track, drive.steps)
    if driver is not None:
        learned = driver(coarse | {"goal": track[:, :2]})
        if learned.shape[1] == 3:  # An action: the nearer a candidate is to it, the better.
            gaps = (ops.expand_dims(learned, 1) - body.candidates) / body.candidates.max(0)
            learned = -ops.sum(ops.square(gaps), -1) / _METRES_PER_LOGIT / 4
        on_the_way = ops.sum(ops.square(track[:, :2]), 1, keepdims=True) > final**2
        values = ops.where(on_the_way, _METRES_PER_LOGIT * learned, values)
    drive.shown |= {"cost": cost, "goal": track[:, :3], "sighting": sighting}
    # A shadow must not hold the robot too far off, nor a thin target let it come too near.
    room = body.stop_distance - body.radius - _STOP_SLACK - np.float32(foot_gaps)
    margin = ops.take(np.maximum(room, _LEAST_MARGIN), drive.target)[:, None]
    return drive.network(values, sure, prospect, margin)


@built_in_float32()
def guarded_network(
    body: Body, trunk: keras.Model, floor: keras.Model, network: keras.Model
) -> keras.Model:
    """A policy network with no memory, such as the paper's, kept to floor that has been seen."""
    drive = _Drive(body, trunk, floor, {})
    nothing = 0 * drive.state["doubt"]
    square = navigation.CentralSquare(size=network.input["frame"].shape[1])(drive.frame)
    inner = keras.Model(network.input, network.output["values"], name="unguarded")
    values = inner({"frame": square, "target": drive.target, "memory": nothing})
    return drive.network(_METRES_PER_LOGIT * values, nothing, nothing, nothing, sweeps=0)


def floor_regressor(camera: Camera, shape: tuple[int, ...]) -> keras.Model:
    """The future regressor that calibrates the camera: {"frame", "action"} to the next frame."""
    inputs = {"frame": keras.Input((*shape, 3), name="frame"), "action": action_input()}
    future = navigation.WarpFloor(camera=camera._asdict())(*inputs.values())
    return keras.Model(inputs, future, name="regressor")
