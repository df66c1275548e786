"""A trained network that drives, and its folder on disk."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import keras
import numpy as np
from numpy.typing import ArrayLike

import futreg_keras.layers  # noqa: F401  (registers the layers that saved networks name)
from futreg_keras.data.files import staged
from futreg_keras.data.images import crop_resize
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.policy.inference import Arrays, compiled

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "pretrained"


class Policy:
    """Turns frames into actions.

    Args:
        network: a Keras model from {"frame", "target", "memory"} to {"action", "memory",
            "values"}. The memory is all its state, and zeros begin an episode.
        targets: the names, in the order of the network's target indices.
        regressor: a model from {"frame", "action"} to the next frame, for `imagine`.
    """

    def __init__(
        self, network: keras.Model, targets: Sequence[str], regressor: keras.Model | None = None
    ) -> None:
        self.network, self.targets, self.regressor = network, tuple(targets), regressor
        self.image_size: int = network.input["frame"].shape[1]
        self.memory_size: int = network.input["memory"].shape[1]
        self._weights: list[np.ndarray] = []
        self.reset()

    @property
    def candidates(self) -> np.ndarray:
        """The actions [K, 3] that the network's "values" belong to."""
        return np.array(self.network.get_layer("candidates").actions, np.float32)

    def reset(self) -> None:
        """Begin a new episode, with the weights that the network has now."""
        self.memory = np.zeros(self.memory_size, np.float32)
        if not all(map(np.array_equal, self._weights, self.network.get_weights())):
            vars(self).pop("_run", None)

    @cached_property
    def _run(self) -> Callable[..., Arrays]:
        self._weights = self.network.get_weights()
        return compiled(self.network)

    def _prepare(self, frame: np.ndarray) -> np.ndarray:
        return to_float(crop_resize(frame, self.image_size))[None]

    def decide(self, frame: np.ndarray, target: str) -> Arrays:
        """`act`, with its reasons: the "action", the candidates' "values" and the new "memory"."""
        if target not in self.targets:
            raise ValueError(f"`target` must be one of {list(self.targets)}. Received: {target!r}")
        index = np.array([self.targets.index(target)], np.int32)
        outputs = self._run(frame=self._prepare(frame), target=index, memory=self.memory[None])
        decision = {name: value[0] for name, value in outputs.items()}
        self.memory = decision["memory"]
        return decision

    def act(self, frame: np.ndarray, target: str) -> tuple[float, float, float]:
        """One RGB uint8 frame of any size to (dx, dy, dyaw). All zero means "arrived"."""
        dx, dy, turn = self.decide(frame, target)["action"].tolist()
        return dx, dy, turn

    def imagine(self, frame: np.ndarray, actions: ArrayLike) -> np.ndarray | None:
        """The uint8 frame expected after each of `actions` [N, 3]; None without a regressor."""
        if self.regressor is None:
            return None
        actions = np.asarray(actions, np.float32).reshape(-1, 3)
        frames = self._prepare(frame).repeat(len(actions), 0)
        return to_bytes(self.regressor.predict_on_batch({"frame": frames, "action": actions}))

    def save(self, folder: str | Path) -> None:
        """Write a new folder that `load_policy` opens. One that holds anything is left alone."""
        folder = Path(folder)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise ValueError(f"{folder} is in use. Choose another folder, or delete this one.")
        with staged(folder) as draft:
            draft.mkdir()
            self.network.save(draft / "network.keras")
            if self.regressor is not None:
                self.regressor.save(draft / "regressor.keras")
            about = {
                "format_version": FORMAT_VERSION,
                "targets": self.targets,
                "resize": {"crop": "central square", "filter": "bilinear", "size": self.image_size},
            }
            (draft / "policy.json").write_text(json.dumps(about, indent=2) + "\n")


def load_policy(folder: str | Path | None = None) -> Policy:
    """The policy saved in `folder`; by default the shipped one, trained in the simulated office."""
    folder = SHIPPED if folder is None else Path(folder).expanduser()
    description = (folder / "policy.json").read_bytes()
    try:
        about = json.loads(description)
        if about["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"its format is version {about['format_version']}; upgrade futreg-keras"
            )
        network = keras.saving.load_model(folder / "network.keras", compile=False)
        imagines = folder / "regressor.keras"
        regressor = keras.saving.load_model(imagines, compile=False) if imagines.exists() else None
        return Policy(network, about["targets"], regressor)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot open the policy in {folder}: {error}") from error
