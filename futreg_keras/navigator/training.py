"""Trains the `geometric` policy. The trunk is frozen, so its features are made only once."""

import json
import sys
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from futreg_keras import pinhole, poses
from futreg_keras.data import augment, batches, continuity, labels, pairs, run
from futreg_keras.data.cache import cached, digest
from futreg_keras.data.clock import synchronised
from futreg_keras.data.dataset import Dataset
from futreg_keras.data.mapped import JoinedFrames
from futreg_keras.data.pairs import to_float
from futreg_keras.layers import losses as common_losses
from futreg_keras.layers import subpixel
from futreg_keras.layers.precision import built_in_float32
from futreg_keras.models import blocks
from futreg_keras.navigator import calibration, heads, losses, places
from futreg_keras.navigator import floor_views as floor
from futreg_keras.navigator import resnet as trunk_model
from futreg_keras.navigator import target_views as targets
from futreg_keras.navigator import trunk as trunks
from futreg_keras.navigator.network import Body, floor_regressor, navigator_network
from futreg_keras.navigator.trunk import Features, Trunk
from futreg_keras.policy import Policy
from futreg_keras.policy.formats.version_2.floor import FloorScan, free_ahead, scan_limits, widened
from futreg_keras.profiles import Amounts
from futreg_keras.training import fitting as training

CODE = (
    *(pinhole, poses, augment, batches, calibration, continuity, labels, pairs, run),
    *(floor, places, targets, common_losses, losses, subpixel, blocks, heads),
    *(trunk_model, trunks, training),
)
KINDS = ("geometric", "q_plus", "cloning_plus")
FEWEST_TO_HOLD_OUT = 3
_FOOT_WITHIN, _USUAL_GAP = 1.2, 0.15  # metres
_AMONG_OTHERS = 3  # For this many views of a target alone, there is one more among the others.
_RIVAL_LOOK_AHEAD, _RIVAL_TURN = 1 / 0.3, 0.6  # their labels' steps, and metres to a radian
_BATCH, _RATE = 32, 4e-3
_ROWS_OVER_HORIZON = 2  # of coarse cells; the floor's head is not trained on any higher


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


def _calibrated(runs: Dataset) -> pinhole.Camera:
    """The camera, unless the pictures contradict it. Adding a target does not measure it again."""

    def measure(folder: Path) -> None:
        camera, objections = calibration.calibrate(runs.exploration, runs.robot)
        if objections:
            raise ValueError(" ".join(objections))
        (folder / "camera.json").write_text(json.dumps(camera))

    folder = cached("camera", (CODE, runs.digest_of()), measure)
    return pinhole.Camera(*json.loads((folder / "camera.json").read_bytes()))


class Trainer:
    """The parts of the policy, each trained when first asked for, or taken from the cache.

    Args:
        runs: the training runs, with whole frames.
        trunk: a ResNet-18's name on the Hugging Face hub, or a folder with its weights.
    """

    def __init__(
        self,
        runs: Dataset,
        amounts: Amounts | None = None,
        trunk: str | Path = trunks.DEFAULT,
        seed: int = 0,
    ) -> None:
        if not runs.expert:
            raise ValueError("A policy needs demonstrations: runs under expert/<target>/.")
        self.runs, self.amounts, self.seed = runs, amounts or Amounts(), seed
        self.camera = _calibrated(runs)
        self.body = Body.of(runs.robot, self.camera)
        self.explored = places.Places(runs.exploration)
        self.trunk = Trunk(trunk, self.explored.frames.shape[1:3])
        versions = (keras.__version__, tf.__version__, np.__version__, self.trunk.version)
        settings = (self.amounts, seed, self.body.radius)
        self._key = digest(CODE, sys.modules[__name__], versions, runs.digest_of(), settings)

    def policy(self, kind: str = "geometric", **settings: dict[str, Any]) -> Policy:
        """One of `KINDS`. `settings` change a rule's numbers: `Steer={"patience": 300}`."""
        if kind not in KINDS:
            raise ValueError(f"`kind` must be one of {list(KINDS)}. Received: {kind!r}")
        driver = None if kind == "geometric" else self.driver(clone=kind == "cloning_plus")
        network = navigator_network(
            self.body, self.trunk.model, self.floor, self.finder, self.foot_gaps, driver, **settings
        )
        # A learned height is good enough to simulate with, but not to arm a robot.
        _, ahead, pitch, view, _ = self.camera
        robot = replace(self.runs.robot, camera_ahead=ahead, camera_pitch=pitch, field_of_view=view)
        regressor = floor_regressor(self.camera, self.explored.frames.shape[1:3])
        return Policy(network, self.runs.targets, regressor, robot, [self.trunk.credit], True)

    @cached_property
    def floor(self) -> keras.Model:
        """It learns from exploration alone."""

        def train() -> keras.Model:
            amounts, height = self.amounts, self.explored.frames.shape[1] // targets.STRIDE
            top = max(int((self.camera.horizon + 1) * height / 2) - _ROWS_OVER_HORIZON, 0)
            options = amounts.floor_views, amounts.repaint, self._rng("floor")
            views = floor.floor_views(self.explored, self.camera, self.body.radius, *options)
            rows = {"coarse": slice(top, None), "fine": slice(2 * top, None)}
            features = self.trunk.features(views, amounts.floor_views, **rows)
            weights = floor.loss_weights(features.pop("labels")[:, rows["fine"]], amounts.doubt)
            head = heads.floor_head(_scale(features["fine"]), _scale(features["coarse"]))
            self._fit(head, losses.floor_loss, features, weights, amounts.floor_updates)
            head.layers[-1].bias.assign_add([amounts.floor_bias])
            return head

        return self._trained("floor", None, train)

    @cached_property
    def finder(self) -> keras.Model:
        def train() -> keras.Model:
            parts = [self._views("", self._other_views)]
            for index, name in enumerate(self.runs.targets):
                alone = self._views(name, partial(self._target_views, name, False))
                among = self._target_views(name, among_others=True)
                alone["labels"][..., targets.TARGET] = among["labels"][..., targets.TARGET] = index
                parts += [alone, among]
            coarse = JoinedFrames([part["coarse"] for part in parts])  # A copy would be 1 GB.
            wanted = np.concatenate([part["labels"] for part in parts])
            head = heads.finder_head(coarse.shape[1:3], _scale(coarse), len(self.runs.targets))
            updates = self.amounts.finder_updates
            return self._fit(head, losses.finder_loss, {"coarse": coarse}, wanted, updates)

        return self._trained("finder", self.runs.digest, train)

    @cached_property
    def foot_gaps(self) -> list[float]:
        """For each target, how far short of its centre the floor was seen to end, from near by."""
        slope, gaps = scan_limits(self.camera, self.body.lens["reach"])[2], []
        for runs in self.runs.expert.values():
            shown = targets.Demonstrations(runs, self.camera, self.runs.robot.stop_distance)
            near = (abs(shown.columns) < 0.8) & (shown.depths > 0) & (shown.depths < _FOOT_WITHIN)
            rows = shown.spread(_BATCH, near + 1e-9)
            logits = self.floor(self.trunk.model(to_float(shown.frames[rows])))[..., 0]
            x, y = np.float32(shown.goals[rows].T[..., None, None])
            ahead, scan = x - self.camera.ahead, widened(FloorScan(**self.body.lens)(logits))
            foot = np.array(free_ahead(scan, ahead, y, slope)[0])
            measured = np.append((ahead - foot)[foot > 0], _USUAL_GAP)
            gaps.append(float(np.clip(np.median(measured), 0, self.body.stop_distance)))
        return gaps

    def driver(self, clone: bool) -> keras.Model:
        """A rival to planning: it values the candidates or, with `clone`, copies the expert."""

        def train() -> keras.Model:
            robot, rng, count = self.runs.robot, self._rng("driver"), self.amounts.driver_views
            examples = labels.make_examples(self.runs.expert, robot, _RIVAL_LOOK_AHEAD)
            odds = examples.odds * np.isfinite(examples.goals[:, 0])
            rows = rng.choice(len(odds), count, p=odds / odds.sum())
            ways = rng.choice([-1, 1], count)
            views = (
                (places.relight(examples.frames[row][:, ::way], rng, self.amounts.repaint), row)
                for row, way in zip(rows, ways, strict=True)
            )
            coarse = self.trunk.features(views, count, coarse=slice(None))["coarse"]
            mirror = np.where(ways[:, None] < 0, augment.MIRRORED_POSE, 1)
            inputs = {"coarse": coarse, "goal": np.float32(examples.goals[rows] * mirror)[:, :2]}
            head = heads.driver_head(coarse.shape[1:3], _scale(coarse), robot.candidates, clone)
            updates = self.amounts.driver_updates
            if clone:
                return self._fit(head, "mae", inputs, examples.actions[rows] * mirror, updates)
            costs = labels.cost(examples.waypoints[rows] * mirror, robot.candidates, _RIVAL_TURN)
            return self._fit(head, common_losses.choice_loss, inputs, costs, updates)

        return self._trained("driver", (clone, self.runs.digest), train)

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def _other_views(self) -> Features:
        count = self.amounts.other_views
        views = targets.other_views(self.explored, count, self.amounts.repaint, self._rng(""))
        return self.trunk.features(views, count, coarse=slice(None))

    def _target_views(self, name: str, among_others: bool) -> Features:
        """Pasted over exploration or, so that it is found beside them, over the other targets."""
        others = [one for key, runs in self.runs.expert.items() if key != name for one in runs]
        backgrounds = places.Places(others) if among_others and others else self.explored
        count = self.amounts.views_per_target // (_AMONG_OTHERS if among_others else 1)
        runs, rng = self.runs.expert[name], self._rng(f"{name}/{among_others}")
        shown = targets.Demonstrations(runs, self.camera, self.runs.robot.stop_distance)
        views = targets.target_views(
            shown, backgrounds, self.camera, count, self.amounts.repaint, rng
        )
        return self.trunk.features(views, count, coarse=slice(None))

    def _views(self, target: str, make: Callable[[], Any]) -> Features:
        """Cached target by target, so that adding one is quick."""
        key = self._key, target, self.runs.digest_of(target)
        folder = cached("views", key, lambda draft: np.savez(draft / "views.npz", **make()))
        with np.load(folder / "views.npz") as arrays:
            return dict(arrays)

    @built_in_float32()
    def _trained(self, name: str, depends_on: Any, train: Callable[[], keras.Model]) -> keras.Model:
        def make(folder: Path) -> None:
            print(f"Training the {name}", file=sys.stderr)
            keras.utils.set_random_seed(self.seed)
            train().save(folder / "head.keras")

        return keras.saving.load_model(cached(name, (self._key, depends_on), make) / "head.keras")

    def _fit(
        self, head: keras.Model, loss: Any, inputs: dict[str, Any], wanted: np.ndarray, updates: int
    ) -> keras.Model:
        def draw(rng: np.random.Generator) -> batches.Batch:
            rows = rng.integers(len(wanted), size=_BATCH)
            batch = {name: one[rows] for name, one in inputs.items()}
            return batch, {"out": np.float32(wanted[rows])}

        schedule = training.Schedule(updates, _RATE)
        named = keras.Model(head.input, {"out": head.output})
        with training.on_all_devices(named) as twin:
            twin.compile(schedule.adam(), {"out": loss}, **schedule.for_compile)
            twin.fit(batches.pipeline(draw, named, self.seed), **schedule.for_fit)
        return head


def _scale(features: np.ndarray | JoinedFrames) -> list[float]:
    """What brings each channel to about one."""
    sizes = np.sqrt(np.square(features[::50], dtype="float32").mean((0, 1, 2)))
    return (1 / (sizes + 0.05)).tolist()
