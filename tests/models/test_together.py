"""Trainings that run side by side come out as they would alone, and end together."""

import threading
from dataclasses import replace
from functools import partial

import pytest

from futreg_keras import recipes
from futreg_keras.data.cache import digest
from futreg_keras.models import regressors
from futreg_keras.training.fitting import Progress
from futreg_keras.training.together import side_by_side


def test_fits_overlap_and_give_the_weights_that_they_would_alone(study, monkeypatch):
    jobs = {
        "coder": partial(recipes.train_autoencoder, study),
        "conv": partial(recipes.train_scene_regressor, study, regressors.conv_dynamics),
    }
    alone = {name: digest(job()[0].get_weights()) for name, job in jobs.items()}
    both = threading.Barrier(2, timeout=120)
    monkeypatch.setattr(Progress, "on_epoch_begin", lambda *_: both.wait())
    together = side_by_side(jobs)
    assert {name: digest(model.get_weights()) for name, (model, _) in together.items()} == alone


def test_a_failure_ends_the_fit_beside_it_and_is_the_one_raised(study, monkeypatch):
    study.profile, epochs = replace(study.profile, autoencoder_updates=2000), []
    monkeypatch.setattr(
        Progress, "on_epoch_begin", lambda _, epoch, logs=None: epochs.append(epoch)
    )
    with pytest.raises(ZeroDivisionError):
        side_by_side({"long": partial(recipes.train_autoencoder, study), "bad": lambda: 1 / 0})
    assert len(epochs) < 20
