"""How much data and training each profile gets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Amounts:
    """For the navigator: how many views its finder learns from, and for how long.

    `repaint` is the share of views that get other colours, for rooms that were not recorded.
    """

    views_per_target: int = 800
    other_views: int = 2000
    finder_updates: int = 1500
    camera_views: int = 1000
    camera_updates: int = 600
    repaint: float = 0.0


@dataclass(frozen=True)
class Profile:
    """Amounts of simulated data, gradient updates for each stage, and trials for each target."""

    name: str
    exploration_runs: int
    exploration_steps: int
    demonstrations: int
    autoencoder_updates: int
    regressor_updates: int
    decision_updates: int  # for cloning, for Q, and for the value of real frames
    imagined_updates: int  # for the value of imagined futures
    validation_batches: int
    trials: int
    navigator: Amounts = Amounts()  # never less than `futreg train` uses


QUICK = Profile(  # A smoke test: it shows that everything runs, and its models learn little.
    name="quick",
    exploration_runs=4,
    exploration_steps=500,
    demonstrations=9,
    autoencoder_updates=100,
    regressor_updates=200,
    decision_updates=100,
    imagined_updates=40,
    validation_batches=1,
    trials=1,
)

PAPER = Profile(
    name="paper",
    exploration_runs=10,
    exploration_steps=1_750,
    demonstrations=36,
    autoencoder_updates=2_000,
    regressor_updates=7_000,
    decision_updates=3_200,
    imagined_updates=2_800,
    validation_batches=8,
    trials=18,
    navigator=Amounts(views_per_target=1600, other_views=3000, finder_updates=4800, repaint=0.6),
)

PROFILES = {profile.name: profile for profile in (QUICK, PAPER)}
