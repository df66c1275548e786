"""The models that the library can train by itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

from futreg_keras import recipes
from futreg_keras.models import regressors, scorers
from futreg_keras.navigator import training as navigation

PAPER_MODELS = ("cloning", "q", "scene_linear", "scene_conv", "state_conv")


class Recipe(NamedTuple):
    """`train` takes a study, loads the models named in `inputs`, and returns (model, history)."""

    train: Callable[[Any], tuple[Any, Any]]
    inputs: tuple[str, ...] = ()
    demonstrations: bool = True  # whether it learns from them


def _scene_regressor(dynamics: str) -> Recipe:
    return Recipe(
        lambda s: recipes.train_scene_regressor(s, getattr(regressors, dynamics)),
        demonstrations=False,
    )


def _baseline(scorer: str) -> Recipe:
    return Recipe(lambda s: recipes.train_baseline(s, getattr(scorers, scorer)))


def _scene(regressor: str) -> Recipe:
    return Recipe(lambda s: recipes.train_scene_policy(s, s.load(regressor)), (regressor, "value"))


def _navigator(study: Any) -> tuple[Any, None]:
    runs = navigation.split(navigation.in_step(study.whole))[0]
    return navigation.Trainer(runs, study.profile.navigator, seed=study.seed).policy(), None


RECIPES = {
    "autoencoder": Recipe(lambda s: recipes.train_autoencoder(s), demonstrations=False),
    "linear_regressor": _scene_regressor("linear_dynamics"),
    "conv_regressor": _scene_regressor("conv_dynamics"),
    "state_regressor": Recipe(
        lambda s: recipes.train_state_regressor(s, regressors.conv_dynamics),
        ("autoencoder",),
        demonstrations=False,
    ),
    "cloning": _baseline("cloning"),
    "cloning_labels": _baseline("cloning_labels"),
    "q": _baseline("q_function"),
    "value": Recipe(lambda s: recipes.train_value(s)),
    "scene_linear": _scene("linear_regressor"),
    "scene_conv": _scene("conv_regressor"),
    "state_conv": Recipe(
        lambda s: recipes.train_state_policy(s, s.load("state_regressor")), ("state_regressor",)
    ),
    "geometric": Recipe(_navigator),
}
