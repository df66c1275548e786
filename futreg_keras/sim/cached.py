"""The simulator's slow products, kept for as long as its code and their settings stay the same."""

from typing import Any

import mujoco
import pandas as pd

from futreg_keras import poses
from futreg_keras.data import images
from futreg_keras.data.cache import cached
from futreg_keras.data.dataset import Dataset
from futreg_keras.profiles import Profile
from futreg_keras.sim import camera, decor, expert, protocols, recorder, scene, shapes, trials

_WORLD = (mujoco.__version__, camera, decor, expert, protocols, scene, shapes, images, poses)


def office_dataset(profile: Profile, size: int) -> Dataset:
    """The profile's amounts of simulated exploration and demonstrations."""
    settings = (
        profile.exploration_runs,
        profile.exploration_steps,
        profile.demonstrations,
        size,
        0,
    )
    folder = cached(
        "office",
        (settings, _WORLD, recorder),
        lambda draft: recorder.record_dataset(*settings).save(draft / "dataset.npz"),
    )
    return Dataset.load(folder / "dataset.npz")


def judged(play: trials.Player, identity: Any, **settings: Any) -> pd.DataFrame:
    """`judge(play, **settings)`, where `identity` holds all that decides how `play` plays."""
    folder = cached(
        "trials",
        (identity, settings, _WORLD, trials),
        lambda draft: trials.judge(play, **settings).to_csv(draft / "trials.csv", index=False),
    )
    return pd.read_csv(folder / "trials.csv")
