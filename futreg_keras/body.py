"""A robot's size, camera and step, as one value."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.poses import arc

# Wide enough for any indoor robot, and narrow enough to catch centimetres and radians.
_RANGES = {
    "radius": (0.02, 1.0, "metres"),
    "camera_height": (0.02, 2.5, "metres"),
    "camera_ahead": (-1.0, 1.0, "metres"),
    "camera_pitch": (-45.0, 75.0, "degrees"),
    "field_of_view": (10.0, 170.0, "degrees"),
    "stop_distance": (0.05, 3.0, "metres"),
    "max_step": (0.02, 1.5, "metres"),
    "max_turn": (4.0, 90.0, "degrees"),
    "aspect": (0.25, 4.0, "widths to a height"),
    "height": (0.02, 2.5, "metres"),
}
_MEASURED = ("radius", "camera_height", "camera_ahead", "camera_pitch", "field_of_view")
_TALL = 1.8  # metres: the height of a robot that does not know its own
_HEIGHT_TOLERANCE = 0.02  # metres by which a measured camera may seem to be above the top


@dataclass(frozen=True)
class Lens:
    """How a real camera differs from a centred pinhole. The readers make one from a calibration.

    Attributes:
        width, height: of the camera's frames, once upright.
        field_of_view: of the straightened frames, which have the same aspect.
        focal, centre: as (x, y), in halves of the recorded frame and from its middle.
        distortion: OpenCV's coefficients, of its fisheye model if `fisheye`.
        rotation: a rotation vector from the camera's axes to the pinhole's.
        quarter_turns: clockwise, from the recorded frames to upright ones.
    """

    width: int
    height: int
    field_of_view: float
    focal: Any
    centre: Any
    distortion: Any
    fisheye: bool
    rotation: Any
    quarter_turns: int

    def __post_init__(self) -> None:
        for name in "focal", "centre", "distortion", "rotation":  # Hashable, as JSON's are not.
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))


@dataclass(frozen=True)
class Robot:
    """A differential drive with one forward camera. Lengths are metres and angles are degrees.

    The first five and `height` may be `None`, for "not known".

    Attributes:
        radius: of the circle that the robot sweeps as it turns on the spot.
        camera_height: of the lens above the floor.
        camera_ahead: of the lens from the centre of rotation; negative if behind it.
        camera_pitch: downward.
        field_of_view: horizontal, over the whole frame.
        stop_distance: from the robot's centre to the target's, at the end of a demonstration.
        max_step, max_turn: the limits of one action.
        aspect: the frame's width over its height.
        faults: whether the simulator gives it a real robot's faults and a keyboard driver.
        lens: what must be taken out of its camera's frames, if anything. It sets `field_of_view`.
        height: of the robot's highest point above the floor. See `top`.
    """

    radius: float | None = None
    camera_height: float | None = None
    camera_ahead: float | None = None
    camera_pitch: float | None = None
    field_of_view: float | None = None
    stop_distance: float = 0.4
    max_step: float = 0.3
    max_turn: float = 30.0
    aspect: float = 4 / 3
    faults: bool = True
    # Stored labels and names are hashes of the repr, so later fields stay out of it.
    lens: Lens | None = field(default=None, repr=False)
    height: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.lens is not None:
            lens = self.lens if isinstance(self.lens, Lens) else Lens(**self.lens)
            vars(self).update(lens=lens, field_of_view=lens.field_of_view)
        for name, (low, high, unit) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name in (*_MEASURED, "height"):
                continue
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not is_number or not low <= float(value) <= high:
                raise ValueError(f"`{name}` must be {low} to {high} {unit}. Received: {value!r}")
            object.__setattr__(self, name, float(value))
        if not isinstance(self.faults, bool):
            raise ValueError(f"`faults` must be true or false. Received: {self.faults!r}")
        if self.height and self.top > self.height + _HEIGHT_TOLERANCE:
            raise ValueError(
                f"`height` is that of the robot's highest point, so it cannot be less than its "
                f"`camera_height` of {self.camera_height}. Received: {self.height}"
            )

    @property
    def top(self) -> float:
        """It passes under only what is higher than this. Without a `height`, it is a tall robot."""
        return max(self.height or _TALL, self.camera_height or 0.0)

    @property
    def unknown(self) -> tuple[str, ...]:
        """The names of the measurements that are not known, but for the optional `height`."""
        return tuple(name for name in _MEASURED if getattr(self, name) is None)

    def filled_from(self, other: "Robot") -> "Robot":
        """This robot, with `other`'s measurements and lens where its own are not known."""
        missing = {name: getattr(other, name) for name in self.unknown}
        filled = replace(self, lens=self.lens or other.lens, height=None, **missing)
        height = self.height or other.height
        # One robot's camera may be above the other's top.
        return replace(filled, height=height and max(height, filled.camera_height or 0.0))

    @property
    def max_radians(self) -> float:
        return float(np.radians(self.max_turn))

    @property
    def max_action(self) -> np.ndarray:
        """The most that each of dx, dy and dyaw can be, either way."""
        return np.array([self.max_step, self.max_step, self.max_radians], np.float32)

    @property
    def candidates(self) -> np.ndarray:
        """The 18 actions that a policy chooses among: turns on the spot, half and whole steps."""
        spins = arc(0.0, np.array([-1, -0.5, 0.5, 1]) * self.max_radians)
        turns = np.linspace(-1, 1, 7) * self.max_radians
        steps = [arc(share * self.max_step, turns) for share in (0.5, 1)]
        return np.concatenate([spins, *steps]).astype(np.float32)

    def limit(self, action: ArrayLike) -> np.ndarray:
        """`action`, shortened to at most `max_step` and `max_turn`. It must be finite."""
        action = np.asarray(action, float)
        if action.shape != (3,) or not np.isfinite(action).all():
            raise ValueError(f"An action is three finite numbers. Received: {action}")
        dx, dy, turn = action
        scale = self.max_step / max(np.hypot(dx, dy), self.max_step)
        turn = np.clip(turn, -self.max_radians, self.max_radians)
        return np.array([dx * scale, dy * scale, turn])


IDEAL = Robot(0.15, 0.4, 0.0, 12.0, 90.0, aspect=1.0, faults=False)
PRESETS = {
    "ideal": IDEAL,
    "turtlebot3": Robot(0.11, 0.15, 0.07, 0.0, 62.0, height=0.19),
    # Its whole colour sensor. The 250 x 250 preview that it publishes as sold is far narrower.
    "turtlebot4": Robot(0.175, 0.25, -0.06, 0.0, 69.0, height=0.35),
}


def as_robot(robot: Robot | str) -> Robot:
    """The robot itself, or the preset of that name."""
    if isinstance(robot, Robot):
        return robot
    if not isinstance(robot, str) or robot not in PRESETS:
        raise ValueError(f"`robot` must be a Robot or one of {list(PRESETS)}. Received: {robot!r}")
    return PRESETS[robot]
