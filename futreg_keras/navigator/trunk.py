"""The pretrained trunk: where its weights come from, and its features of many views."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from safetensors.numpy import load_file
from tqdm import trange

from futreg_keras.data.pairs import to_float
from futreg_keras.navigator.resnet import resnet_trunk
from futreg_keras.training.fitting import bfloat16_convolutions

DEFAULT = "timm/resnet18.a1_in1k"
_REVISIONS = {DEFAULT: "491b427b45c94c7fb0e78b5474cc919aff584bbf"}
CREDIT = (
    f"The trunk is the start of {DEFAULT}, by Ross Wightman (Wightman, Touvron and Jégou, 2021), "
    "trained on ImageNet-1k. Apache License 2.0."
)
_FILE = "model.safetensors"
_BATCH = 25
_CONNECT_SECONDS = 3

Features = dict[str, np.ndarray]


def _download(name: str) -> Path:
    revision = _REVISIONS.get(name)
    if not isinstance(file := try_to_load_from_cache(name, _FILE, revision=revision), str):
        # One try first, since the download would retry a hub that is out of reach for long.
        timeouts: Any = (_CONNECT_SECONDS, constants.HF_HUB_ETAG_TIMEOUT)
        get_hf_file_metadata(hf_hub_url(name, _FILE, revision=revision), timeout=timeouts)
        file = hf_hub_download(name, _FILE, revision=revision)
    return Path(file)


def fetch(source: str | Path, name: str) -> keras.Model:
    """The trunk from a ResNet-18's weights, by name on the Hugging Face hub or in a folder."""
    file = Path(source).expanduser() / _FILE
    try:
        return resnet_trunk(
            load_file(file if file.parent.is_dir() else _download(str(source))), name
        )
    except Exception as error:  # The hub's transports and safetensors each have their own.
        raise ValueError(
            f"Cannot get a ResNet-18 from {str(source)!r}. Give its name on huggingface.co, "
            "and try again if the download was cut off. With no network, give a folder with "
            f"its {_FILE}. {error!r}"
        ) from error


class Extractor:
    """Makes a trunk's coarse features, in half precision."""

    def __init__(self, trunk: keras.Model) -> None:
        self._run = tf.function(lambda frames: tf.cast(trunk(frames)["coarse"], "float16"))

    def __call__(self, views: Iterable[tuple[np.ndarray, Any]], count: int) -> Features:
        """The "coarse" features and the "labels" of `count` views."""
        views = iter(views)
        made: Features = {}
        for start in trange(0, count, _BATCH, desc="Features", unit="batch", leave=False, delay=1):
            frames, labels = map(np.stack, zip(*islice(views, _BATCH), strict=True))
            whole = np.resize(frames, (_BATCH, *frames.shape[1:]))  # One shape needs one graph.
            with bfloat16_convolutions():
                coarse = self._run(to_float(whole)).numpy()[: len(frames)]
            for name, part in {"coarse": coarse, "labels": labels}.items():
                if not start:
                    made[name] = np.empty((count, *part.shape[1:]), part.dtype)
                made[name][start : start + _BATCH] = part
        return made
