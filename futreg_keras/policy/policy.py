"""A trained network that drives."""

import copy
import hashlib
import json
import threading
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from futreg_keras.body import IDEAL, Robot, as_robot
from futreg_keras.data.images import checked_frame, crop_resize, resize
from futreg_keras.data.lens import straighten
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.pinhole import Camera
from futreg_keras.policy import folder as folders
from futreg_keras.policy import formats
from futreg_keras.policy.inference import BROKEN, STATUSES, Arrays, compiled, watched
from futreg_keras.policy.traced import Traced

SHIPPED = Path(__file__).parents[1] / "pretrained"
ASPECT_TOLERANCE = 0.05  # 848 x 480 passes for 16:9, but 5:4 does not for 4:3.


@dataclass
class _Episode:
    memory: np.ndarray
    status: str = "searching"
    thread: threading.Thread | None = None  # The one that began it, until another joins in.


class Policy:
    """Turns frames into actions. docs/policies.md has the details.

    Args:
        network: a Keras model from {"frame", "target", "memory"} to {"action", "memory", "values"}
            and, if it likes, "status" and more. The memory is all its state, and begins as zeros.
        targets: the names, in the order of the network's target indices.
        regressor: a model from {"frame", "action"} to the next frame, for `imagine`.
        robot: the one that it was trained for, or a preset's name.
        credits: a sentence for each borrowed model or data set.
        whole_frame: whether the network sees all of a frame, or its central square.
    """

    def __init__(
        self,
        network: keras.Model,
        targets: Sequence[str],
        regressor: keras.Model | None = None,
        robot: Robot | str | None = None,
        credits: Sequence[str] = (),
        whole_frame: bool = False,
    ) -> None:
        self.network, self.regressor, self.whole_frame = network, regressor, whole_frame
        self.targets, self.credits = _texts("targets", targets), _texts("credits", credits)
        self.robot = Robot() if robot is None else as_robot(robot)
        self.frame_shape: tuple[int, int, int] = network.input["frame"].shape[1:]
        self.memory_size: int = network.input["memory"].shape[1]
        self.check: dict[str, Any] | None = None
        if not whole_frame and self.frame_shape[0] != self.frame_shape[1]:
            raise ValueError(f"A network for {self.frame_shape} frames needs `whole_frame=True`.")
        if not self.targets or len(set(self.targets)) < len(self.targets):
            raise ValueError(f"`targets` must name each target once. Received: {targets!r}")
        for layer in network._flatten_layers():
            if isinstance(count := getattr(layer, "targets", 0), int) and 0 < count != len(targets):
                raise ValueError(f"The network knows {count} targets. Received: {targets!r}")
        self.__setstate__({"_latest": _Episode(np.zeros(self.memory_size, np.float32))})

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_latest": replace(self._episode, thread=None)}
        return state | dict.fromkeys(["_lock", "_begun", "_run", "_has_changed"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock, self._begun = threading.Lock(), threading.local()
        self._run: Callable[..., Arrays] | None = None
        self._has_changed: Callable[[], Any] = lambda: False

    @property
    def _episode(self) -> _Episode:
        """The one that this thread began and has had to itself, or else the latest."""
        begun = getattr(self._begun, "episode", None)
        return begun if begun and begun.thread else self._latest

    @property
    def memory(self) -> np.ndarray:
        return self._episode.memory

    @property
    def status(self) -> str:
        """Which of `STATUSES` the last decision came with."""
        return self._episode.status

    @property
    def candidates(self) -> np.ndarray:
        """The actions [K, 3] that the network's "values" belong to."""
        return np.array(self.network.get_layer("candidates").actions, np.float32)

    @property
    def camera(self) -> Camera | None:
        """The camera by which it maps the floor, learned numbers included, if it maps any."""
        return Camera(**self._about["camera"]) if "camera" in self._about else None

    @property
    def _traced(self) -> list[Traced]:
        return [layer for layer in self.network._flatten_layers() if isinstance(layer, Traced)]

    @property
    def _about(self) -> dict[str, Any]:
        """What the network's rules say of themselves."""
        says = {key: value for layer in self._traced for key, value in layer.about.items()}
        return formats.about(self.network) | says

    @property
    def uses_odometry(self) -> bool:
        """Whether it may be asked again before a step is over, given how far it has `moved`.

        Such a network has an output "moved", and keeps its last action at the end of its memory.
        """
        return "moved" in self.network.output

    def reset(self) -> None:
        """Begin a new episode, with the weights that the network has now."""
        episode = _Episode(np.zeros(self.memory_size, np.float32))
        episode.thread = threading.current_thread()
        with self._lock:
            self._latest = self._begun.episode = episode
            if self._has_changed():
                self._run = None

    @property
    def crops(self) -> bool:
        """Whether it sees a frame's central square, which is all that the ideal robot has."""
        return not self.whole_frame or self.robot == IDEAL

    def prepare(self, frame: np.ndarray) -> np.ndarray:
        """The camera's RGB uint8 frame as the network sees it: uint8, of `frame_shape`."""
        frame, lens = checked_frame(frame), self.robot.lens
        is_recorded_size = lens and frame.shape[:2] == (lens.height, lens.width)
        if frame.shape == self.frame_shape and not is_recorded_size:
            return frame
        if lens or not self.crops:
            self.check_camera(frame)
        frame = straighten(frame, lens)
        if self.crops:
            return crop_resize(frame, self.frame_shape[0])
        return resize(frame, self.frame_shape[:2])

    def without_lens(self) -> "Policy":
        """This policy for frames that are already straight, as a run's and the simulator's are."""
        if self.robot.lens is None:
            return self
        twin = copy.copy(self)
        twin.robot = replace(self.robot, lens=None)
        return twin

    def check_camera(self, frame: np.ndarray) -> None:
        """Refuse a frame of another aspect: even its central square shows another field of view."""
        height, width, _ = np.shape(frame)
        if abs(width / height / self.robot.aspect - 1) > ASPECT_TOLERANCE:
            raise ValueError(
                f"This policy's camera gave frames {self.robot.aspect:.2f} times as wide as high. "
                f"Set the camera as it was for the recordings. Received: {width} x {height}"
            )

    def target_index(self, target: str) -> int:
        """The network's number for a name, however its accents are encoded."""
        name = unicodedata.normalize("NFC", str(target))
        if name not in self.targets:
            raise ValueError(f"`target` must be one of {list(self.targets)}. Received: {target!r}")
        return self.targets.index(name)

    def decide(self, frame: np.ndarray, target: str, moved: ArrayLike | None = None) -> Arrays:
        """`act`, with its reasons: the network's outputs by name, and always a "status" index."""
        index = np.array([self.target_index(target)], np.int32)
        image = to_float(self.prepare(frame))[None]
        moved = None if moved is None else _checked_motion(moved)
        with self._lock:
            if self._run is None:
                self._has_changed, self._run = watched(self.network), compiled(self.network)
            episode = self._episode
            memory = episode.memory
            if moved is not None and (self.uses_odometry or self.camera):
                memory = np.append(memory[: -len(moved)], moved)
            outputs = self._run(frame=image, target=index, memory=memory[None])
            decision = {name: value[0] for name, value in outputs.items()}
            if decision["status"] >= len(STATUSES):
                raise ValueError(BROKEN)
            episode.memory, episode.status = decision["memory"], STATUSES[decision["status"]]
            if episode.thread is not threading.current_thread():
                episode.thread = None
        return decision

    def act(
        self, frame: np.ndarray, target: str, moved: ArrayLike | None = None
    ) -> tuple[float, float, float]:
        """One RGB uint8 frame of any size to (dx, dy, dyaw). All zero means "arrived".

        `moved` is odometry's (dx, dy, dyaw) since the last frame; by default, the last action.
        """
        dx, dy, turn = self.decide(frame, target, moved)["action"].tolist()
        return dx, dy, turn

    def imagine(self, frame: np.ndarray, actions: ArrayLike) -> np.ndarray | None:
        """The uint8 frame expected after each of `actions` [N, 3]; None without a regressor."""
        if self.regressor is None:
            return None
        actions = np.asarray(actions, np.float32).reshape(-1, 3)
        frames = to_float(self.prepare(frame))[None].repeat(len(actions), 0)
        return to_bytes(self.regressor.predict_on_batch({"frame": frames, "action": actions}))

    @property
    def problems(self) -> list[str]:
        """Why it should not drive a real robot, in plain sentences. Empty if it may."""
        missing = [name for name in ("radius", "camera_height") if name in self.robot.unknown]
        found = [f"Its robot's `{name}` is not known: give it in robot.toml." for name in missing]
        found += self._about.get("problems", [])
        if self.check is None:
            return [*found, "It has not been checked: run `futreg check`."]
        if self.check["digest"] != self._digest():
            return [*found, "It has changed since it was checked: run `futreg check` again."]
        return found + self.check["problems"]

    def record_check(self, problems: Sequence[str], folder: str | Path | None = None) -> None:
        """Keep a check's verdict (no problems is a pass), also in the `folder` it was saved in."""
        self.check = {"digest": self._digest(), "problems": [*_texts("problems", problems)]}
        if folder is not None:
            folders.write_check(Path(folder).expanduser(), self.check)

    def _digest(self) -> str:
        # Sorted, since a network that is opened again may list its layers in another order.
        weights = sorted(
            hashlib.sha256(w.tobytes()).hexdigest() for w in self.network.get_weights()
        )
        robot = asdict(self.robot)
        for name in "lens", "height":  # A verdict that was stored without these keys still holds.
            if robot[name] is None:
                del robot[name]
        rules = sorted(layer.graph for layer in self._traced)
        checked = [weights, self.targets, robot, self.whole_frame, *rules]
        return hashlib.sha256(json.dumps(checked).encode()).hexdigest()

    def save(self, folder: str | Path) -> None:
        """Write a new folder that `load_policy` opens. One that holds anything is left alone."""
        parts = self.network, self.targets, self.regressor, self.robot, self.credits
        folders.write(
            Path(folder).expanduser(), folders.Parts(*parts, self.whole_frame), self.check
        )


def load_policy(folder: str | Path | None = None) -> Policy:
    """The policy saved in `folder`; by default the shipped one, trained in the simulated office."""
    return folders.read(SHIPPED if folder is None else Path(folder).expanduser(), Policy)


def _checked_motion(moved: ArrayLike) -> np.ndarray:
    motion = np.asarray(moved, np.float32)
    if motion.shape != (3,) or not np.isfinite(motion).all():
        raise ValueError(f"`moved` is three finite numbers: dx, dy and dyaw. Received: {moved!r}")
    return motion


def _texts(name: str, texts: Sequence[str]) -> tuple[str, ...]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"`{name}` must be a list of strings. Received: {texts!r}")
    return tuple(unicodedata.normalize("NFC", str(text)) for text in texts)
