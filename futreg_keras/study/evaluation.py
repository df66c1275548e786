"""Offline scores on held-out runs: of predicted frames, and of chosen actions (Table 1)."""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from futreg_keras.data.labels import Lessons
from futreg_keras.data.pairs import Pairs, to_float
from futreg_keras.policy import Policy
from futreg_keras.poses import wrap

_BATCH = 64


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // _BATCH))


def image_scores(predict: Callable[[dict], np.ndarray], pairs: Pairs) -> dict[str, float]:
    """Mean L1, PSNR and SSIM of `predict({"frame", "action"})` against the real futures."""
    scores = []
    for rows in _batches(np.arange(len(pairs))):
        frame, action, future = pairs.take(rows)
        guess = predict({"frame": frame, "action": action})
        psnr = np.minimum(tf.image.psnr(guess, future, 1.0), 100)  # an exact copy scores infinity
        scores.append(
            [abs(guess - future).mean((1, 2, 3)), psnr, tf.image.ssim(guess, future, 1.0)]
        )
    means = np.concatenate(scores, 1).mean(1).tolist()
    return dict(zip(("l1", "psnr", "ssim"), means, strict=True))


def prediction_scores(regressors: Mapping[str, keras.Model], pairs: Pairs) -> pd.DataFrame:
    """Each regressor beside two controls: copying the frame, and another pair's action."""
    shuffled = np.random.default_rng(0).permutation(pairs.actions)
    misled = Pairs(pairs.frames, pairs.first, pairs.second, shuffled)
    rows = [{"model": "copy", "actions": "none", **image_scores(lambda x: x["frame"], pairs)}]
    for name, model in regressors.items():
        for actions, given in (("true", pairs), ("shuffled", misled)):
            scores = image_scores(model.predict_on_batch, given)
            rows.append({"model": name, "actions": actions, **scores})
    return pd.DataFrame(rows)


def chosen_actions(policy: Policy, lessons: Lessons) -> np.ndarray:
    """The policy's action for each frame with a whole step ahead, each met with an empty memory."""
    actions = []
    for rows in _batches(np.flatnonzero(lessons.whole)):
        inputs = {
            "frame": to_float(lessons.frames[rows]),
            "target": lessons.targets[rows],
            "memory": np.zeros((len(rows), policy.memory_size), np.float32),
        }
        actions.append(policy.network.predict_on_batch(inputs)["action"])
    return np.concatenate(actions)


def action_errors(
    policies: Mapping[str, Policy], train: Lessons, held_out: Lessons
) -> pd.DataFrame:
    """Mean centimetres and degrees from the expert's action, beside always its median one."""
    if not held_out.whole.any():
        raise ValueError("No held-out demonstration moves 0.3 m or turns 30 degrees.")
    expert = held_out.actions[held_out.whole]
    chosen = {name: chosen_actions(policy, held_out) for name, policy in policies.items()}
    chosen["constant"] = np.median(train.actions[train.whole], axis=0)
    rows = []
    for name, actions in chosen.items():
        dx, dy, turn = (actions - expert).T
        rows.append((name, 100 * np.hypot(dx, dy).mean(), np.degrees(abs(wrap(turn))).mean()))
    return pd.DataFrame(rows, columns=["model", "cm", "degrees"])
