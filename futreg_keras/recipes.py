"""The losses of each stage of training, by output name, with their weights."""

from typing import Any

import keras

from futreg_keras.layers.losses import minimise, pixel_error
from futreg_keras.layers.sightings import SightingLoss

Losses = dict[str, tuple[Any, float]]

_CHOICE = keras.losses.CategoricalCrossentropy(from_logits=True)

AUTOENCODER: Losses = {"reconstruction": (pixel_error, 1)}
SCENE_REGRESSOR: Losses = {"future": (pixel_error, 1)}
STATE_REGRESSOR: Losses = {"state_error": (minimise, 1)}
GEOMETRIC_REGRESSOR: Losses = {
    "future": (pixel_error, 1),
    "past_error": (minimise, 1),
    "prior": (minimise, 0.01),
}

CLONING: Losses = {"action": ("mae", 10)}
VALUES: Losses = {"values": (_CHOICE, 1)}
REAL_VALUE: Losses = {"value_now": ("mae", 1)}
SCENE_AND_VALUE: Losses = {"future": (pixel_error, 10)} | VALUES | REAL_VALUE
STATE_AND_VALUE: Losses = (
    {"reconstruction": (pixel_error, 10), "state_error": (minimise, 1)} | VALUES | REAL_VALUE
)

NAVIGATOR: Losses = {"sightings": (SightingLoss(), 1), "values": (_CHOICE, 0.5)}
CLONING_NAVIGATOR: Losses = {"sightings": (SightingLoss(), 1)} | CLONING
