"""How much data and training each profile gets."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Amounts:
    """For `geometric` and its rivals: how many views each head learns from, and for how long.

    `doubt` is the weight against floor of what was seen and not driven over, and `repaint` the
    share of views that get other colours, for rooms that were not recorded.
    """

    floor_views: int = 3000
    floor_updates: int = 1000
    doubt: float = 0.2
    views_per_target: int = 660
    other_views: int = 2000
    finder_updates: int = 1200
    driver_views: int = 4000
    driver_updates: int = 2000
    repaint: float = 0.0
    floor_bias: float = 0.6  # The doubt leaves a margin round things, which this logit narrows.


@dataclass(frozen=True)
class Profile:
    """Amounts of simulated data, gradient updates for each stage, and trials for each target."""

    name: str
    exploration_runs: int
    exploration_steps: int
    demonstrations: int
    autoencoder_updates: int
    regressor_updates: int
    geometric_updates: int
    decision_updates: int
    joint_updates: int
    rates: Mapping[str, float]  # the learning rate of each policy's last stage
    validation_batches: int
    trials: int
    navigator: Amounts = Amounts()  # never less than `futreg train` uses
    wrong_names: float = 1 / 8  # the share of a demonstration's frames that get a name at random


QUICK = Profile(
    name="quick",
    exploration_runs=4,
    exploration_steps=500,
    demonstrations=9,
    autoencoder_updates=800,
    regressor_updates=400,
    geometric_updates=1_000,
    decision_updates=500,
    joint_updates=200,
    # After so short a warm-up, a higher rate can leave Q blind.
    rates=dict.fromkeys(["cloning", "cloning_labels", "q"], 7e-4)
    | dict.fromkeys(["scene_linear", "scene_conv", "state_conv"], 1e-3),
    validation_batches=3,
    trials=2,
    wrong_names=0.0,  # So few updates cannot learn from them, and do worse.
)

PAPER = Profile(
    name="paper",
    exploration_runs=10,
    exploration_steps=1_750,
    demonstrations=36,
    autoencoder_updates=1_200,
    regressor_updates=3_000,
    geometric_updates=6_000,
    decision_updates=4_000,
    joint_updates=3_000,
    rates={  # the best of scripts/tune.py
        "cloning": 2e-3,
        "cloning_labels": 4e-3,
        "q": 2e-3,
        "scene_linear": 1e-3,
        "scene_conv": 4e-3,
        "state_conv": 2e-3,
    },
    validation_batches=12,
    trials=50,
    navigator=Amounts(
        floor_views=4000,
        floor_updates=1600,
        views_per_target=1200,
        other_views=3000,
        finder_updates=3200,
        driver_views=8000,
        driver_updates=4000,
        repaint=0.6,
    ),
)

PROFILES = {profile.name: profile for profile in (QUICK, PAPER)}
