"""Offline scores on held-out runs: of predicted frames, and of chosen actions (Table 1)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tqdm import tqdm

from futreg_keras.data.labels import Examples
from futreg_keras.data.lens import for_straight_frames
from futreg_keras.data.pairs import Pairs
from futreg_keras.poses import wrap
from futreg_keras.study.study import Study

_BATCH = 64


def image_scores(predict: Callable[[dict], np.ndarray], pairs: Pairs) -> dict[str, float]:
    """Mean L1, PSNR and SSIM of `predict({"frame", "action"})` against the real futures."""
    scores = []
    for rows in np.array_split(np.arange(len(pairs)), -(-len(pairs) // _BATCH)):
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


def chosen_actions(policy: Any, examples: Examples, targets: Sequence[str]) -> np.ndarray:
    """The first action of anything with `reset` and `act`, at each frame with a step ahead."""
    policy = for_straight_frames(policy)
    actions = []
    for row in np.flatnonzero(examples.whole):
        policy.reset()
        actions.append(policy.act(examples.frames[row], targets[examples.targets[row]]))
        if np.shape(actions[-1]) != (3,) or not np.isfinite(actions[-1]).all():
            raise ValueError(f"An action is three finite numbers. Received: {actions[-1]}")
    return np.array(actions)


def _steady_steps(study: Study) -> np.ndarray:
    from futreg_keras.sim.recorder import steady_steps  # A user's own data needs no renderer.
    from futreg_keras.sim.world import as_world

    steps = [
        steady_steps(target, index, 0, study.robot, as_world(study.world))
        for target, runs in study.dataset.expert.items()
        for index in range(len(runs) - len(study.held_out.expert[target]), len(runs))
    ]
    return np.concatenate(steps)


def action_errors(study: Study, policies: Mapping[str, Any]) -> pd.DataFrame:
    """Mean centimetres and degrees from the held-out actions.

    Beside the policies stand always the median action and, in the simulator, the scripted expert
    without its wander, whose error is about the least that any policy can have.

    A policy gets central squares, or whole frames if its `whole_frame` is true.
    """
    train, held_out = study.examples(study.train), study.examples(study.held_out)
    if not held_out.whole.any():
        raise ValueError("No held-out demonstration moves or turns as far as one whole step.")
    chosen = {}
    for name, policy in tqdm(policies.items(), "Table 1", leave=False):
        whole = getattr(policy, "whole_frame", False)
        examples = study.examples(study.whole.split()[1]) if whole else held_out
        chosen[name] = chosen_actions(policy, examples, study.targets)
    chosen["constant"] = np.median(train.actions[train.whole], axis=0)
    if study.simulated:
        chosen["steady_expert"] = _steady_steps(study)[held_out.whole]
    rows = []
    for name, actions in chosen.items():
        dx, dy, turn = (actions - held_out.actions[held_out.whole]).T
        rows.append((name, 100 * np.hypot(dx, dy).mean(), np.degrees(abs(wrap(turn))).mean()))
    return pd.DataFrame(rows, columns=["model", "cm", "degrees"])
