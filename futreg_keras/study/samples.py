"""The frames behind the picture figures, as plain arrays that can be stored and redrawn."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd

from futreg_keras.data.labels import CANDIDATES, Lessons
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.data.run import Run
from futreg_keras.policy import Policy
from futreg_keras.poses import arc

ACTIONS = arc([0, 0.3, 0.3, 0.3, 0], np.radians([30, 20, 0, -20, -30])).astype(np.float32)


def typical_rows(lessons: Lessons, count: int) -> np.ndarray:
    """Evenly spaced frames among those with the goal about 1.5 m ahead: a rule, not a choice."""
    x, y, _ = lessons.goals.T
    off = np.abs(np.hypot(x, y) - 1.5) + (np.abs(np.arctan2(y, x)) > 0.5)
    near = np.sort(np.argsort(off, kind="stable")[: max(count, len(lessons) // 20)])
    return near[np.linspace(0, len(near) - 1, count + 2)[1:-1].astype(int)]


def futures(regressors: Mapping[str, keras.Model], frame: np.ndarray) -> dict[str, Any]:
    """What each regressor imagines from `frame` after each of a few actions."""
    inputs = {"frame": to_float(frame)[None].repeat(len(ACTIONS), 0), "action": ACTIONS}
    imagined = [to_bytes(model.predict_on_batch(inputs)) for model in regressors.values()]
    return {
        "frame": frame,
        "actions": ACTIONS,
        "models": [*regressors],
        "futures": np.array(imagined),
    }


def values(policies: Mapping[str, Policy], lessons: Lessons) -> dict[str, Any]:
    """Each policy's value of each candidate, at three frames of the demonstrations."""
    rows = typical_rows(lessons, 3)
    names = np.array(next(iter(policies.values())).targets)[lessons.targets[rows]]
    table = np.empty((len(policies), len(rows), len(CANDIDATES)))
    for model, policy in enumerate(policies.values()):
        for number, row in enumerate(rows):
            policy.reset()
            table[model, number] = policy.decide(lessons.frames[row], names[number])["values"]
    return {
        "frames": lessons.frames[rows],
        "targets": names,
        "expert": lessons.actions[rows],
        "candidates": CANDIDATES,
        "models": [*policies],
        "values": table,
    }


def demonstration(run: Run, target: str) -> dict[str, Any]:
    """A recorded run, for Figure 2 where there is no simulator to drive in."""
    title = f"A demonstration: {target}"
    return {"path": run.poses, "frames": run.frames, "title": title, "unit": "frame"}


def _replay(policy: Policy, row: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The path and the frames of the trial in a row of a table of trials."""
    from futreg_keras.sim.camera import render  # here, so that a user's own data needs no renderer
    from futreg_keras.sim.trials import Episode, as_player, draw_trial

    episode = Episode(draw_trial(row.protocol, row.target, row.trial, seed))
    as_player(policy)(episode)
    return np.array(episode.path), np.array([render(episode.trial.scene, p) for p in episode.path])


def trajectory(policy: Policy, trials: pd.DataFrame, seed: int) -> dict[str, Any]:
    """The longest success among these `paper` trials of the cone; else the longest failure."""
    own = trials[(trials.protocol == "paper") & (trials.target == "cone")]
    row = next(own.sort_values(["success", "steps"], ascending=False, kind="stable").itertuples())
    path, frames = _replay(policy, row, seed)
    title = f"A simulated {'success' if row.success else 'failure'} in {row.steps} steps"
    about = {
        "title": title,
        "unit": "step",
        "target": row.target,
        "trial": np.array([row.trial, seed]),
    }
    return {"path": path, "frames": frames, **about}


def failures(policy: Policy, trials: pd.DataFrame, seed: int, most: int = 6) -> dict[str, Any]:
    """The first failure of each protocol, then the second of each, until there are `most`."""
    failed = trials[~trials.success & (trials.protocol != "self_stop")].sort_values(
        "trial", kind="stable"
    )
    order = failed.groupby("protocol").cumcount().sort_values(kind="stable").index[:most]
    rows = list(failed.loc[order].sort_index().itertuples())
    replays = [_replay(policy, row, seed) for row in rows]
    longest = max((len(path) for path, _ in replays), default=0)
    return {
        "captions": [
            f"{row.protocol}: {row.target}\n{'collided' if row.collided else 'out of steps'}"
            for row in rows
        ],
        "settings": [(row.protocol, row.target) for row in rows],
        "trials": np.array([(row.trial, seed) for row in rows]),
        "paths": [np.pad(path, ((0, longest - len(path)), (0, 0)), "edge") for path, _ in replays],
        "frames": np.array([frames[[0, -1]] for _, frames in replays]),
    }
