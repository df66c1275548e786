"""The frames behind the picture figures, as plain arrays that can be recorded and redrawn.

The simulator is imported only where it is used, so that a user's own data needs no renderer.
"""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd

from futreg_keras.body import PRESETS
from futreg_keras.data.images import crop_resize
from futreg_keras.data.labels import Examples, cost
from futreg_keras.data.pairs import to_bytes, to_float
from futreg_keras.data.run import Run
from futreg_keras.policy import Policy
from futreg_keras.poses import arc, compose
from futreg_keras.study.study import Study

_TYPICAL_DISTANCE, _TYPICAL_BEARING = 1.5, 0.5  # metres and radians to the goal


def typical_rows(examples: Examples, count: int) -> np.ndarray:
    """Evenly spaced frames among those with the goal about 1.5 m ahead: a rule, not a choice."""
    x, y, _ = examples.goals.T
    aside = np.abs(np.arctan2(y, x)) > _TYPICAL_BEARING
    off = np.abs(np.hypot(x, y) - _TYPICAL_DISTANCE) + aside
    near = np.sort(np.argsort(off, kind="stable")[: max(count, len(examples) // 20)])
    return near[np.linspace(0, len(near) - 1, count + 2)[1:-1].astype(int)]


def _views(study: Study, actions: np.ndarray) -> dict[str, Any]:
    """A frame that no model has seen and, in the simulator, what each action really leads to."""
    if not study.simulated:
        pairs = study.pairs(study.held_out)
        return {"frame": pairs.frames[pairs.first[len(pairs) // 2]]}
    from futreg_keras.sim.senses import Senses
    from futreg_keras.sim.trials import Episode, draw_trial, scripted_expert
    from futreg_keras.sim.world import as_world

    target = as_world(study.world).targets[0]
    trial = draw_trial("paper", target, 0, 0, study.robot, study.world)
    scripted_expert(episode := Episode(trial))
    distances = np.linalg.norm(np.array(episode.path)[:, :2] - trial.goal, axis=1)
    pose = episode.path[np.abs(distances - _TYPICAL_DISTANCE).argmin()]
    senses = Senses(trial.scene, study.robot, np.random.default_rng(0))
    frame, *truth = (
        crop_resize(senses.frame(place[None], np.zeros(1)), study.frame_size)
        for place in (pose, *compose(pose, actions))
    )
    return {"frame": frame, "truth": np.array(truth)}


def futures(study: Study, regressors: Mapping[str, keras.Model]) -> dict[str, Any]:
    """What each regressor imagines from one frame after each of five actions."""
    lengths = study.robot.max_step * np.array([0, 1, 1, 1, 0])
    actions = np.float32(arc(lengths, study.robot.max_radians * np.array([3, 2, 0, -2, -3]) / 3))
    views = _views(study, np.asarray(actions))
    inputs = {"frame": to_float(views["frame"])[None].repeat(len(lengths), 0), "action": actions}
    imagined = [to_bytes(model.predict_on_batch(inputs)) for model in regressors.values()]
    return views | {"actions": actions, "models": [*regressors], "futures": np.array(imagined)}


def values(study: Study, policies: Mapping[str, Policy]) -> dict[str, Any]:
    """Each policy's value of each candidate, at three frames of the held-out demonstrations."""
    examples, candidates = study.examples(study.held_out), study.robot.candidates
    rows = typical_rows(examples, 3)
    names = np.array(study.targets)[examples.targets[rows]]
    table = np.empty((len(policies), len(rows), len(candidates)))
    for model, policy in enumerate(policies.values()):
        for number, row in enumerate(rows):
            policy.reset()
            table[model, number] = policy.decide(examples.frames[row], names[number])["values"]
    return {
        "frames": examples.frames[rows],
        "targets": names,
        "expert": examples.actions[rows],
        "labels": cost(examples.waypoints[rows], candidates).argmin(axis=1),
        "candidates": candidates,
        "models": [*policies],
        "values": table,
    }


def decision(policy: Policy, frame: np.ndarray, target: str) -> dict[str, Any]:
    """All that a policy with a regressor imagines and weighs at one frame."""
    policy = policy.without_lens()
    policy.reset()
    return {
        "title": f"Target: {target}",
        "frame": policy.prepare(frame),
        "candidates": policy.candidates,
        "futures": policy.imagine(frame, policy.candidates),
        "values": policy.decide(frame, target)["values"],
    }


def demonstration(run: Run, target: str) -> dict[str, Any]:
    """A recorded run, for Figure 2 where there is no simulator to drive in."""
    title = f"A demonstration: {target}"
    return {"path": run.poses, "frames": run.frames, "title": title, "unit": "frame"}


def _replay(study: Study, policy: Any, row: Any) -> tuple[np.ndarray, np.ndarray]:
    """The path and the frames of the trial in a row of a table of trials."""
    from futreg_keras.sim.camera import render
    from futreg_keras.sim.trials import Episode, as_player, draw_trial

    which = (row.protocol, row.target, row.trial, row.trial_seed)
    trial = draw_trial(*which, study.robot, study.world)
    as_player(policy)(episode := Episode(trial))
    frames = [render(trial.scene, pose, study.robot) for pose in episode.path]
    return np.array(episode.path), np.array(frames)


def _place(study: Study) -> dict[str, Any]:
    """What it takes to draw a trial's floor plan, besides the trial's numbers."""
    presets = [name for name, robot in PRESETS.items() if robot == study.robot]
    return {"robot": [*presets, study.robot][0]} | ({"world": study.world} if study.world else {})


def trajectory(study: Study, policy: Any, trials: pd.DataFrame) -> dict[str, Any]:
    """The success of median length among these `paper` trials; with none, such a failure."""
    own = trials[trials.protocol == "paper"]
    own = own[own.success == own.success.any()].sort_values("steps", kind="stable")
    row = own.iloc[len(own) // 2]
    path, frames = _replay(study, policy, row)
    title = f"A simulated {'success' if row.success else 'failure'} in {row.steps} steps"
    sample = {"path": path, "frames": frames, "title": title, "unit": "step", "target": row.target}
    return sample | {"trial": np.array([row.trial, row.trial_seed])} | _place(study)


def failures(study: Study, policy: Any, trials: pd.DataFrame, most: int = 6) -> dict[str, Any]:
    """The first failure of each protocol, then the second of each, until there are `most`."""
    failed = trials[~trials.success & (trials.protocol != "self_stop")].sort_values(
        "trial", kind="stable"
    )
    order = failed.groupby("protocol").cumcount().sort_values(kind="stable").index[:most]
    rows = list(failed.loc[order].sort_index().itertuples())
    replays = [_replay(study, policy, row) for row in rows]
    longest = max((len(path) for path, _ in replays), default=0)
    return {
        "captions": [f"{row.protocol}: {row.target}\n{row.outcome}" for row in rows],
        "settings": [(row.protocol, row.target) for row in rows],
        "trials": np.array([(row.trial, row.trial_seed) for row in rows]),
        "paths": [np.pad(path, ((0, longest - len(path)), (0, 0)), "edge") for path, _ in replays],
        "frames": np.array([frames[[0, -1]] for _, frames in replays]),
        **_place(study),
    }
