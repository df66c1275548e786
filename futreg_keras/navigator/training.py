"""From a robot's runs to a navigator."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from futreg_keras.data.cache import cached
from futreg_keras.data.clock import synchronised
from futreg_keras.data.dataset import Dataset
from futreg_keras.data.pairs import to_float
from futreg_keras.navigator import calibration, parallax
from futreg_keras.navigator import trunk as trunks
from futreg_keras.navigator.eyes import Eyes
from futreg_keras.navigator.free_space import FLOOR
from futreg_keras.navigator.guard import guard as usual_guard
from futreg_keras.navigator.learning import Heads
from futreg_keras.navigator.network import floor_regressor, network
from futreg_keras.navigator.planner import plan as usual_planner
from futreg_keras.navigator.scan import floor_logits, floor_scan, toward, widened
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import State
from futreg_keras.navigator.step import Guard, Planner, Seen, step
from futreg_keras.navigator.target_views import Demonstrations
from futreg_keras.pinhole import Camera
from futreg_keras.policy import Policy
from futreg_keras.policy.inference import Tensors
from futreg_keras.profiles import Amounts

FEWEST_TO_HOLD_OUT = 3
_NEAR, _NEAR_VIEWS, _USUAL_HALF_WIDTH = 1.2, 16, 0.15


def split(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """`dataset.split()`, except that a target with only two demonstrations learns from both."""
    train, held_out = dataset.split()
    if dataset.held_out is None:
        for name, runs in dataset.expert.items():
            if len(runs) < FEWEST_TO_HOLD_OUT:
                train.expert[name], held_out.expert[name] = runs, []
    return train, held_out


def in_step(dataset: Dataset) -> Dataset:
    """The data set with each pose taken at its frame's true time."""
    expert = {name: [*map(synchronised, runs)] for name, runs in dataset.expert.items()}
    return replace(dataset, exploration=[*map(synchronised, dataset.exploration)], expert=expert)


def _calibrated(runs: Dataset) -> Camera:
    """The camera, unless the pictures contradict it. Adding a target does not measure it again."""

    def measure(folder: Path) -> None:
        camera, objections = calibration.calibrate(runs.exploration, runs.robot)
        if objections:
            raise ValueError(" ".join(objections))
        (folder / "camera.json").write_text(json.dumps(camera))

    folder = cached("camera", (calibration, runs.digest_of()), measure)
    return Camera(*json.loads((folder / "camera.json").read_bytes()))


class Trainer:
    """The navigator's parts, and the policy that is made of them.

    Args:
        runs: the training runs, with whole frames.
        trunk: for the finder, another ResNet-18 than the shipped one: its name on the Hugging Face
            hub, or a folder with its weights.
        eyes: in place of the shipped ones.
    """

    def __init__(
        self,
        runs: Dataset,
        amounts: Amounts | None = None,
        trunk: str | Path | None = None,
        seed: int = 0,
        eyes: Eyes | None = None,
    ) -> None:
        if not runs.expert:
            raise ValueError("A policy needs demonstrations: runs under expert/<target>/.")
        self.runs, self.camera = runs, _calibrated(runs)
        self.body = Body.of(runs.robot, self.camera)
        self.eyes = (eyes or Eyes.shipped()).for_frames(*runs.exploration[0].frames.shape[1:3])
        self.trunk, self.credits = self.eyes.trunk, [trunks.CREDIT]
        if trunk:
            self.trunk = trunks.fetch(trunk, "finder_trunk")
            self.credits.append(f"The finder's trunk is from {Path(trunk).name}.")
        self.heads = Heads(runs, self.camera, self.trunk, amounts or Amounts(), seed)

    def policy(
        self,
        settings: Settings | None = None,
        planner: Planner = usual_planner,
        guard: Guard = usual_guard,
    ) -> Policy:
        """The navigator. A `planner` or a `guard` of your own is called as the usual one is."""
        finder, camera_head = self.heads.finder, self.heads.camera_head
        settings, half_widths = settings or Settings(), np.float32(self.half_widths)

        def learned(frame: Any, _: Any, coarse: Any) -> dict[str, Any]:
            if self.trunk is not self.eyes.trunk:
                coarse = self.trunk(frame)["coarse"]
            return {
                "found": finder({"coarse": coarse}),
                "odd": camera_head({"coarse": coarse})[:, 0],
            }

        def rules(state: State, **seen: tf.Tensor) -> tuple[State, Tensors]:
            state = state._replace(half_width=tf.gather(half_widths, seen["target"]))
            return step(self.body, settings, planner, guard, state, Seen(**seen))

        # A learned height is good enough to simulate with, but not to arm a robot.
        _, ahead, pitch, view, _ = self.camera
        robot = replace(self.runs.robot, camera_ahead=ahead, camera_pitch=pitch, field_of_view=view)
        made = network(self.body, self.eyes, learned, rules, settings)
        regressor = floor_regressor(self.camera, self.eyes.shape)
        return Policy(made, self.runs.targets, regressor, robot, self.credits, whole_frame=True)

    @cached_property
    def half_widths(self) -> list[float]:
        """For each target, how far short of its centre the floor was seen to end, from near by."""
        body, lens, widths = self.body, parallax.Projection.of(self.camera), []

        @tf.function
        def floor_toward(frame: tf.Tensor, goal: tf.Tensor) -> tf.Tensor:
            errors = parallax.errors_between(frame, frame, tf.zeros(3), lens)
            logits = self.eyes(frame[None], errors[None])[1][0, ..., FLOOR]
            scan = floor_scan(body, floor_logits(logits))
            return toward(body, widened(scan), goal[0] - body.camera.ahead, goal[1])[0]

        for runs in self.runs.expert.values():
            shown = Demonstrations(runs, self.camera, self.runs.robot.stop_distance)
            near = (abs(shown.columns) < 0.8) & (shown.depths > 0) & (shown.depths < _NEAR)
            rows = shown.spread(_NEAR_VIEWS, near + 1e-9)
            goals = np.float32(shown.goals[rows])
            free = np.array([*map(floor_toward, to_float(shown.frames[rows]), goals)])
            gaps = np.append((goals[:, 0] - body.camera.ahead - free)[free > 0], _USUAL_HALF_WIDTH)
            widths.append(float(np.clip(np.median(gaps), 0, body.stop_distance)))
        return widths
