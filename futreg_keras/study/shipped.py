"""The paper's five models as they were published: the `paper` profile's first training seed."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from futreg_keras.data.cache import checksum, digest
from futreg_keras.data.dataset import Dataset
from futreg_keras.models.regressors import future_regressor
from futreg_keras.policy import Policy, load_policy
from futreg_keras.profiles import PAPER, QUICK
from futreg_keras.study.library import PAPER_MODELS
from futreg_keras.study.study import Study

FOLDER = Path(__file__).parents[1] / "pretrained_paper"
_SCENE_MODELS = ("scene_linear", "scene_conv")
_TRIALS = 18  # of each target, as in the paper
_HELD_OUT = 4  # of each target's demonstrations, in the `paper` profile


def write(policies: dict[str, Policy]) -> None:
    """A scene model's network holds its whole regressor, so that is not saved a second time."""
    for name in PAPER_MODELS:
        policy = copy.copy(policies[name])
        if name in _SCENE_MODELS:
            policy.regressor = None
        policy.save(FOLDER / name)


class ShippedStudy(Study):
    """A study of the shipped weights, which trains nothing.

    It meets the published tables' own held-out demonstrations, and the first of their trials. Its
    other runs are those of the `quick` profile, so it need not record all that the weights saw.
    """

    def __init__(self) -> None:
        from futreg_keras.sim.cached import simulated_dataset

        super().__init__(replace(QUICK, name="shipped", trials=_TRIALS), use_saved=False)
        unseen = simulated_dataset(
            self.robot, None, 1, 1, _HELD_OUT, first_demonstration=PAPER.demonstrations - _HELD_OUT
        )
        self.held_out = Dataset([], unseen.expert, robot=self.robot)

    @property
    def name(self) -> str:
        return "shipped"

    @property
    def description(self) -> str:
        return "Simulated, with the shipped weights of the paper profile and one training seed."

    def policy_names(self) -> list[str]:
        return [*PAPER_MODELS]

    def load(self, name: str) -> Any:
        if name not in PAPER_MODELS:
            raise ValueError(f"`name` must be one of {[*PAPER_MODELS]}. Received: {name!r}")
        policy = load_policy(FOLDER / name)
        if name in _SCENE_MODELS:
            parts = policy.network.get_layer("value_of_futures")
            dynamics = parts.get_layer("dynamics")
            policy.regressor = future_regressor(parts, lambda *_: dynamics, self.spec)
        return policy

    policy = load

    def library_key(self, name: str) -> str:
        return digest(checksum(FOLDER / name / "network.keras"))
