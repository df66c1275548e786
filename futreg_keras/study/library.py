"""The models that the library can train by itself, and the code that decides how they come out."""

from collections.abc import Callable
from typing import Any, NamedTuple

from futreg_keras import body, poses, recipes
from futreg_keras.data import augment, batches, labels, mapped, pairs, run
from futreg_keras.layers import action, attention, camera, common, losses, routing, subpixel
from futreg_keras.layers.navigation import floor, frames, goal, routes, rule, sight, steering
from futreg_keras.models import blocks, geometric, navigator, regressors, scorers
from futreg_keras.study import saved, training
from futreg_keras.study.navigator import training as navigation

PAPER_MODELS = ("cloning", "q", "scene_linear", "scene_conv", "state_conv")
LEARNED = (*PAPER_MODELS, "cloning_labels")

CODE = (
    *(body, poses, augment, batches, labels, mapped, pairs, run),
    *(action, attention, camera, common, losses, routing, subpixel),
    *(blocks, geometric, regressors, scorers, recipes, saved, training),
    *(floor, frames, goal, routes, rule, sight, steering, navigator, navigation),
)


class Recipe(NamedTuple):
    """`train` takes a study, loads the models named in `inputs`, and returns (model, history)."""

    train: Callable[[Any], tuple[Any, Any]]
    inputs: tuple[str, ...] = ()
    demonstrations: bool = True  # whether it learns from them


def _regressor(train: Callable[[Any], tuple[Any, Any]]) -> Recipe:
    return Recipe(train, ("autoencoder",), demonstrations=False)


def _baseline(name: str, scorer: str) -> Recipe:
    return Recipe(
        lambda s: recipes.train_baseline(s, getattr(scorers, scorer), s.profile.rates[name])
    )


def _scene(name: str, start: str) -> Recipe:
    return Recipe(
        lambda s: recipes.train_scene_policy(s, start, losses.pixel_error, s.profile.rates[name]),
        (start, "value"),
    )


def _navigator(kind: str) -> Recipe:
    def train(study: Any) -> tuple[Any, None]:
        runs = navigation.split(navigation.in_step(study.whole))[0]
        return navigation.Trainer(runs, study.profile.navigator, seed=study.seed).policy(kind), None

    return Recipe(train)


RECIPES = {
    "autoencoder": Recipe(lambda s: recipes.train_autoencoder(s), demonstrations=False),
    "linear_regressor": _regressor(
        lambda s: recipes.train_scene_regressor(s, regressors.linear_dynamics, losses.pixel_error)
    ),
    "conv_regressor": _regressor(
        lambda s: recipes.train_scene_regressor(s, regressors.conv_dynamics, losses.pixel_error)
    ),
    "state_regressor": _regressor(
        lambda s: recipes.train_state_regressor(s, regressors.conv_dynamics)
    ),
    "geometric_regressor": Recipe(
        lambda s: recipes.train_geometric_regressor(s), demonstrations=False
    ),
    "cloning": _baseline("cloning", "cloning"),
    "cloning_labels": _baseline("cloning_labels", "cloning_labels"),
    "q": _baseline("q", "q_function"),
    "value": Recipe(lambda s: recipes.train_value(s)),
    "scene_linear": _scene("scene_linear", "linear_regressor"),
    "scene_conv": _scene("scene_conv", "conv_regressor"),
    "state_conv": Recipe(
        lambda s: recipes.train_state_policy(s, "state_regressor", s.profile.rates["state_conv"]),
        ("state_regressor",),
    ),
    **{kind: _navigator(kind) for kind in navigation.KINDS},
}
