"""A robot's camera and odometry, with a real robot's faults if it has `faults`."""

import io

import numpy as np
from PIL import Image

from futreg_keras.body import Robot
from futreg_keras.poses import compose, interpolate, relative
from futreg_keras.sim.camera import render
from futreg_keras.sim.scene import Scene
from futreg_keras.sim.trial import Optics

SPEED, TURN_RATE = 0.29, np.radians(30)  # a second

_LATENCY = 0.06  # seconds by which a frame is older than its stamp
_ROCKING = 0.3  # degrees, a standard deviation
_MID_GREY, _MAX_GAIN, _EXPOSURE_SECONDS = 118.0, 3.0, 0.5
_ODOMETRY_SCALE, _DRIFT = (1.02, 1.03), np.radians(1)  # drift is for each metre


class Senses:
    """One run's or one trial's senses. Their errors are drawn from `rng`."""

    def __init__(
        self, scene: Scene, robot: Robot, rng: np.random.Generator, optics: Optics | None = None
    ) -> None:
        self.scene, self.robot, self._rng, self._optics = scene, robot, rng, optics
        self._scale = rng.uniform(*_ODOMETRY_SCALE, 2)[[0, 0, 1]]
        self._drift = _DRIFT * rng.choice([-1, 1])
        self._gain: float | None = None

    def frame(self, poses: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The frame stamped at the end of the motion through `poses` since the last frame."""
        if self.robot.faults:
            pose = interpolate(times[-1] - _LATENCY, times, poses)
            light = render(self.scene, pose, self.robot, self._rng.normal(0, _ROCKING))
        else:
            light = render(self.scene, poses[-1], self.robot)
        if self._optics:
            light = self._optics.transmit(light)
        elif not self.robot.faults:
            return light
        optics = self._optics or Optics()
        wanted = _MID_GREY / max(float(light[::4, ::4].mean()), _MID_GREY / _MAX_GAIN)
        unsettled = float(np.exp((times[0] - times[-1]) / _EXPOSURE_SECONDS))
        self._gain = wanted + unsettled * ((self._gain or wanted) - wanted)
        noise = optics.noise * self._rng.standard_normal(light.shape, np.float32)
        exposed = np.clip(light * np.float32(self._gain) + noise, 0, 255).round().astype(np.uint8)
        Image.fromarray(exposed).save(jpeg := io.BytesIO(), "JPEG", quality=optics.jpeg_quality)
        return np.array(Image.open(jpeg))

    def odometry(self, poses: np.ndarray) -> np.ndarray:
        """The poses that the robot reports along its true `poses`."""
        if not self.robot.faults:
            return poses
        reported = [poses[0]]
        for move in relative(poses[:-1], poses[1:]):
            drift = (0, 0, self._drift * np.hypot(*move[:2]))
            reported.append(compose(reported[-1], move * self._scale + drift))
        return np.array(reported)

    def true_motion(self, action: np.ndarray) -> np.ndarray:
        """How the robot has really moved when its odometry says that it has done `action`."""
        if not self.robot.faults:
            return action
        dx, dy, turn = action / self._scale
        veer = -self._drift * np.hypot(dx, dy) / self._scale[2]
        return compose((0, 0, veer / 2), (dx, dy, turn + veer / 2))
